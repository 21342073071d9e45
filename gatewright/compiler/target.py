"""A chip family together with the worth of its cells, which decides between ways to build a thing."""

from dataclasses import dataclass

from gatewright.compiler.cells import Cells, ceil_div
from gatewright.compiler.families import Family

# Deeper LUT memories need more than two levels of logic to read.
MAX_LUT_MEMORY_DEPTH = 256


@dataclass(frozen=True)
class Memory:
    width: int
    depth: int
    block: bool
    cells: Cells


@dataclass(frozen=True)
class Target:
    family: Family
    prices: Cells  # of one cell of each kind, in LUTs

    def ram(self, width: int, depth: int) -> Memory:
        return self._cheaper(width, depth, self.family.lut_ram(width, depth))

    def rom(self, width: int, depth: int) -> Memory:
        return self._cheaper(width, depth, self.family.lut_rom(width, depth))

    def fifo_ram(self, width: int, least_depth: int) -> Memory:
        """A RAM of at least that depth, rounded up to what its cells hold anyway."""
        smallest = self.family.lut_rams[0][0]
        ram = self.ram(width, max(smallest, least_depth))
        unit = 512 if ram.block else smallest
        depth = ceil_div(ram.depth, unit) * unit
        # A deeper memory can be the cheaper one, because it needs no multiplexer between banks.
        options = (self.ram(width, depth), self.ram(width, 1 << (depth - 1).bit_length()))
        return min(options, key=lambda option: option.cells.dot(self.prices))

    def _cheaper(self, width: int, depth: int, in_luts: Cells) -> Memory:
        in_blocks = self.family.block_ram(width, depth)
        shallow = depth <= self.family.lut_rams[0][0]
        block = depth > MAX_LUT_MEMORY_DEPTH or (
            not shallow and in_blocks.dot(self.prices) < in_luts.dot(self.prices)
        )
        return Memory(width, depth, block, in_blocks if block else in_luts)
