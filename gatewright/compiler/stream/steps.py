"""When a kernel takes and starts beats if nothing holds it up, counted in clocks."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Steps:
    """Input beat i must be there at `needs[i]` and leaves its FIFO at `pops[i]`.

    Output beat j starts at `emits[j]`, and is held up by every input beat needed up to `anchors[j]`.
    """

    needs: np.ndarray
    pops: np.ndarray
    emits: np.ndarray
    anchors: np.ndarray

    @staticmethod
    def simple(takes: np.ndarray, emits: np.ndarray) -> "Steps":
        return Steps(takes, takes, emits, emits)

    def then(self, after: "Steps") -> "Steps":
        """This controller feeding another through a handshake with no buffer.

        Between two handshakes both run on by themselves, and the slower one sets the next handshake.
        """
        holds = after.pops - after.needs
        gaps = np.maximum(np.diff(self.emits, prepend=-1), after.needs - np.append(-1, after.pops[:-1]))
        handed = np.cumsum(gaps + holds) - 1
        offered = handed - holds

        def before_handshake(clocks: np.ndarray, at_handshake: np.ndarray) -> np.ndarray:
            following = np.minimum(np.searchsorted(self.emits, clocks), len(handed) - 1)
            distance = clocks - self.emits[following]
            return (
                np.where(
                    distance < 0, offered[following], np.where(distance, handed[-1], at_handshake[following])
                )
                + distance
            )

        previous = np.searchsorted(after.needs, after.emits, side="right") - 1
        awaited = np.searchsorted(after.needs, after.anchors, side="right") - 1
        return Steps(
            before_handshake(self.needs, offered),
            before_handshake(self.pops, handed),
            offered[previous] + after.emits - after.needs[previous],
            before_handshake(self.anchors[awaited], offered),
        )


def spread(starts: np.ndarray, offsets: np.ndarray | int) -> np.ndarray:
    """Every start plus every offset, in order. A number stands for the offsets below it."""
    return (starts[:, None] + (offsets if isinstance(offsets, np.ndarray) else np.arange(offsets))).ravel()
