"""The weights, settings and tables beside the array are rings, in which the oldest give way first."""

from collections.abc import Hashable

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.hardware.isa import CopyTarget


class Ring:
    def __init__(self, words: int) -> None:
        self._words, self._next = words, 0
        self._held: dict[Hashable, range] = {}

    def find(self, data: bytes) -> range | None:
        """Where the same constants still stand from an earlier use."""
        return self._held.get(data)

    def place(self, data: Hashable, words: int) -> range:
        start = self._next if self._next + words <= self._words else 0
        self._next = start + words
        self._held = {
            other: span
            for other, span in self._held.items()
            if span.stop <= start or span.start >= self._next
        }
        self._held[data] = range(start, self._next)
        return self._held[data]


def ring_words(config: EngineConfig) -> dict[CopyTarget, int]:
    return {
        CopyTarget.WEIGHTS: config.weight_rows * config.channels,
        CopyTarget.SETTINGS: isa.SETTINGS_WORDS << isa.SETTINGS_BITS,
        CopyTarget.TABLES: isa.TABLE_WORDS << isa.TABLE_BITS,
    }
