"""What the chips of a family offer, and what Yosys makes of memories and registers on them."""

from dataclasses import dataclass
from functools import cache

from gatewright.compiler.cells import Cells, ceil_div, index_bits

DSP_B_BITS = 18
DSP_SUM_BITS = 48
# (depth, width) of one BRAM18 with a read port and a write port.
BRAM_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))


@dataclass(frozen=True)
class Family:
    name: str
    lut_inputs: int
    lut_rams: tuple[tuple[int, int, int], ...]  # (depth, width, LUTs) of each cell
    has_shift_luts: bool
    dsp_a_bits: int
    dsp_has_adder: bool  # or else a sum of products is added up in LUTs
    vendor_rtl: str  # whose gw_mac it takes: see `kernel_library`
    adder_graph_price: float  # above 1 where adder graphs route badly
    longest_cascade: int = 16  # of DSPs. Longer ones save adders, but each DSP delays its input by a clock
    slow_block_ram: bool = False  # a read leaves no time for arithmetic in the same clock
    easy_fabric: float = 1  # the share of the usable LUTs and flip-flops that routes in minutes

    def mux_luts(self, choices: int) -> float:
        """LUTs for one bit of a multiplexer."""
        return ceil_div(choices - 1, 3) if self.lut_inputs == 6 else choices - 1

    def shift_register(self, width: int, length: int) -> Cells:
        if self.has_shift_luts and length >= 3:
            return Cells(lut=width * ceil_div(length, 32))
        return Cells(ff=width * length)

    def rom_clocks(self, depth: int) -> int:
        """From an address to its word. A ROM that one LUT can hold is never in block RAM."""
        if not self.slow_block_ram or depth <= 1 << self.lut_inputs:
            return 1
        # Each choice between two banks takes a clock of its own.
        return 2 + (ceil_div(depth, BRAM_SHAPES[0][0]) - 1).bit_length()

    def ring_in_ram(self, depth: int) -> bool:
        return not self.has_shift_luts and depth >= 6

    def ring(self, width: int, depth: int) -> Cells:
        """What gw_accumulate.sv needs to hold all its sums but the newest."""
        if self.ring_in_ram(depth):
            return self.lut_ram(width, depth - 2) + self.counter(depth - 2)
        return self.shift_register(width, depth - 1)

    def counter(self, length: int) -> Cells:
        bits = index_bits(length)
        return Cells(lut=1.5 + bits / 3 if self.lut_inputs == 6 else 3 + 1.5 * bits, ff=bits + 1) * (
            length > 1
        )

    def lut_ram(self, width: int, depth: int) -> Cells:
        options = []
        for cell_depth, cell_width, luts in self.lut_rams:
            banks = ceil_div(depth, cell_depth)
            options.append(banks * ceil_div(width, cell_width) * luts + width * self.mux_luts(banks))
        return Cells(lut=min(options), ff=width)

    def block_ram(self, width: int, depth: int) -> Cells:
        banks, blocks, _ = block_ram_shape(width, depth)
        return Cells(lut=width * self.mux_luts(banks) + 2 * (banks - 1), bram18=blocks)

    def ultra_ram(self, width: int, depth: int) -> Cells:
        banks = ceil_div(depth, 4096)
        return Cells(
            lut=width * self.mux_luts(banks) + 2 * (banks - 1), uram=ceil_div(banks * ceil_div(width, 9), 8)
        )

    def lut_rom(self, width: int, depth: int) -> Cells:
        banks = ceil_div(depth, 1 << self.lut_inputs)
        # Up to four LUTs join through the multiplexers of their slice.
        return Cells(lut=width * (banks + self.mux_luts(ceil_div(banks, 4))), ff=width)


@cache
def block_ram_shape(width: int, depth: int, written: bool = True) -> tuple[int, int, int]:
    """The banks, the BRAM18 count and a bank's depth, as Yosys chooses: blocks weigh against multiplexers."""
    options = []
    for block_depth, block_width in BRAM_SHAPES:
        banks = ceil_div(depth, block_depth)
        lane = min(block_width, 9) if written else 1  # banks share a block in whole write lanes
        blocks = ceil_div(banks * ceil_div(width, lane) * lane, block_width)
        options.append((129 * blocks + (banks - 1) * width / 2, banks, blocks, block_depth))
    return min(options)[1:]


def rom_bank_depth(width: int, depth: int) -> int:
    """The depth to fold a ROM to, with its banks side by side, so that Yosys puts no multiplexer after it."""
    banks, _, bank_depth = block_ram_shape(width, depth, written=False)
    return rom_bank_depth(width * banks, bank_depth) if banks > 1 else depth


FAMILIES = {
    family.name: family
    for family in (
        Family("xcup", 6, ((32, 14, 8), (64, 7, 8)), True, 27, True, "xcup", 1),
        Family("xc7", 6, ((32, 6, 4), (64, 3, 4)), True, 25, True, "portable", 1),
        Family("ecp5", 4, ((16, 4, 6),), False, 18, False, "ecp5", 4, 3, True, 0.35),
    )
}
