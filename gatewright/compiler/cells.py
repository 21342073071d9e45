"""Counts of the cells that an FPGA is made of."""

from collections.abc import Iterable
from dataclasses import dataclass

RESOURCE_NAMES = {"lut": "LUTs", "ff": "flip-flops", "dsp": "DSPs", "bram18": "BRAM18"}


@dataclass(frozen=True, slots=True)
class Cells:
    lut: float = 0
    ff: float = 0
    dsp: float = 0
    bram18: float = 0

    def __add__(self, other: "Cells") -> "Cells":
        return Cells(
            self.lut + other.lut, self.ff + other.ff, self.dsp + other.dsp, self.bram18 + other.bram18
        )

    def __mul__(self, copies: float) -> "Cells":
        return Cells(self.lut * copies, self.ff * copies, self.dsp * copies, self.bram18 * copies)

    def dot(self, prices: "Cells") -> float:
        return (
            self.lut * prices.lut + self.ff * prices.ff + self.dsp * prices.dsp + self.bram18 * prices.bram18
        )

    def shares(self, budget: "Cells") -> dict[str, float]:
        """The part of each resource of `budget` that these cells take."""
        return {name: getattr(self, name) / max(getattr(budget, name), 1e-3) for name in RESOURCE_NAMES}

    def to_dict(self) -> dict[str, int]:
        return {name: round(getattr(self, name)) for name in RESOURCE_NAMES}


def total(counts: Iterable[Cells]) -> Cells:
    return sum(counts, Cells())


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def index_bits(count: int) -> int:
    """The width of a register that holds 0..count - 1."""
    return max(1, (count - 1).bit_length())
