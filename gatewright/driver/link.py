"""What carries frames to the hardware and back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from gatewright.errors import GatewrightError

Codes = list[np.ndarray]  # [row, column, channel] for each port, in the manifest's order


class AcceleratorError(GatewrightError):
    """The hardware failed, or is not the one that the build folder describes."""


class AcceleratorTimeoutError(AcceleratorError, TimeoutError):
    """The hardware did not finish in time."""


class Link(ABC):
    """After an error, the next frame starts from a clean state."""

    @abstractmethod
    def run(self, frames: Iterable[Codes]) -> Iterator[Codes]:
        """The outputs for each frame, in arrays of their own."""

    @abstractmethod
    def close(self) -> None: ...
