"""The type of a tensor's or a weight's values. The driver carries a copy."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ElementType:
    """An integer of any width, or a float."""

    bits: int
    signed: bool = False
    is_float: bool = False

    @staticmethod
    def holding(low: int, high: int) -> "ElementType":
        """The narrowest integer for these values. It is signed only if it must be."""
        if low < 0:
            return ElementType(max(max(int(high), 0).bit_length(), (~int(low)).bit_length()) + 1, True)
        return ElementType(max(1, int(high).bit_length()))

    @staticmethod
    def of(values: np.ndarray) -> "ElementType":
        if values.dtype.kind == "f":
            return FLOAT
        return ElementType.holding(values.min(initial=0), values.max(initial=0))

    @property
    def low(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def high(self) -> int:
        return (1 << self.bits - self.signed) - 1

    @property
    def bytes(self) -> int:
        """What one value takes in memory and on a port."""
        return 1 << max((self.bits - 1).bit_length() - 3, 0)

    @property
    def dtype(self) -> np.dtype:
        """What holds it in numpy, in ONNX and in memory."""
        return np.dtype(f"<{self._letter}{self.bytes}")

    @property
    def _letter(self) -> str:
        return "f" if self.is_float else "i" if self.signed else "u"

    def __str__(self) -> str:
        return f"{self._letter}{self.bits}"


FLOAT, UINT8, UINT16 = ElementType(32, signed=True, is_float=True), ElementType(8), ElementType(16)
