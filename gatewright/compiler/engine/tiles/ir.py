"""The tile IR: ops on rectangles of maps in the on-chip buffer. Each op becomes one instruction.

Tiling writes the ops, allocation gives their buffers addresses, and dependencies give them waits.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.hardware.isa import CopyTarget, Format
from gatewright.compiler.engine.layers.axes import Phase
from gatewright.compiler.engine.layers.chunks import Chunk, LayerChunks
from gatewright.compiler.engine.layers.layer import Layer
from gatewright.compiler.engine.layers.maps import FeatureMap

ONE = range(1)


class Region(NamedTuple):
    """Blocks count in the map's storage, and rows and columns in the whole map."""

    blocks: range
    rows: range
    columns: range

    @property
    def words(self) -> int:
        return len(self.blocks) * len(self.rows) * len(self.columns)

    def __str__(self) -> str:
        return f"[{', '.join(f'{each.start}:{each.stop}' for each in self)}]"


@dataclass(eq=False)
class Buffer:
    """A piece of the on-chip buffer that holds a region as [block, row, column].

    One that is resident serves several ops of a tile. Any other is filled, used once and given up.
    """

    region: Region
    is_resident: bool = False
    address: int = -1

    @property
    def pitches(self) -> tuple[int, int]:
        """From block to block, and from row to row."""
        return len(self.region.rows) * len(self.region.columns), len(self.region.columns)

    def address_of(self, block: int, row: int, column: int) -> int:
        first, (block_pitch, row_pitch) = self.region, self.pitches
        rows = (block - first.blocks.start) * block_pitch + (row - first.rows.start) * row_pitch
        return self.address + rows + column - first.columns.start


class Access(NamedTuple):
    buffer: Buffer
    region: Region

    @property
    def address(self) -> int:
        return self.buffer.address_of(*(each.start for each in self.region))

    def __str__(self) -> str:
        return f"@{self.buffer.address}{self.region}"


class Slots(NamedTuple):
    """Words in one of the memories beside the array."""

    target: CopyTarget
    words: range

    def __str__(self) -> str:
        return f"{self.target.name.lower()}[{self.words.start}:{self.words.stop}]"


@dataclass(eq=False)
class TileOp:
    format: ClassVar[Format]

    layer: Layer  # that it serves
    waits: list[int] = field(init=False)  # how many ops of each unit must have ended first

    def reads(self) -> list[Access | Slots]:
        return []

    def writes(self) -> list[Access | Slots]:
        return []

    def buffers(self) -> Iterator[Buffer]:
        return (each.buffer for each in (*self.reads(), *self.writes()) if isinstance(each, Access))

    def describe(self) -> str:
        raise NotImplementedError


@dataclass(eq=False)
class LoadConstant(TileOp):
    format = isa.LOAD

    data: bytes
    place: Access | Slots
    runs: int  # of one length, so that several ports share the work

    def writes(self) -> list[Access | Slots]:
        return [self.place]

    def describe(self) -> str:
        place = self.place if isinstance(self.place, Slots) else f"@{self.place.address}"
        return f"{place} = {len(self.data)} bytes of constants"


@dataclass(eq=False)
class LoadWeights(TileOp):
    """Computed weights, from a run of pixels in one block of their map."""

    format = isa.LOAD

    map: FeatureMap
    block: int
    first_pixel: int
    slots: Slots

    def writes(self) -> list[Access | Slots]:
        return [self.slots]

    def describe(self) -> str:
        return f"{self.slots} = {self.map.tensor.name!r}, block {self.block}, from pixel {self.first_pixel}"


@dataclass(eq=False)
class MapTransfer(TileOp):
    map: FeatureMap
    access: Access


@dataclass(eq=False)
class LoadMap(MapTransfer):
    format = isa.LOAD

    def writes(self) -> list[Access | Slots]:
        return [self.access]

    def describe(self) -> str:
        return f"{self.access} = {self.map.tensor.name!r}"


@dataclass(eq=False)
class Store(MapTransfer):
    format = isa.STORE

    def reads(self) -> list[Access | Slots]:
        return [self.access]

    def describe(self) -> str:
        return f"{self.map.tensor.name!r} = {self.access}"


@dataclass(eq=False)
class Copy(TileOp):
    format = isa.COPY

    staging: Access
    slots: Slots
    skipped: int = 0  # words at the start of `staging`

    def reads(self) -> list[Access | Slots]:
        return [self.staging]

    def writes(self) -> list[Access | Slots]:
        return [self.slots]

    def describe(self) -> str:
        return f"{self.slots} = @{self.staging.address + self.skipped}"


@dataclass(eq=False)
class Compute(TileOp):
    format = isa.COMPUTE

    chunks: LayerChunks
    chunk: Chunk
    phases: tuple[Phase, Phase]  # the rows and the columns of the results
    constants: dict[CopyTarget, Slots]
    source: Access
    operand: Access | None
    result: Access | None  # None for a slice whose sums the next one carries on
    loading: int = 0  # the words of its source that are to arrive for the next op while it runs

    def reads(self) -> list[Access | Slots]:
        return [self.source, *filter(None, [self.operand]), *self.constants.values()]

    def writes(self) -> list[Access | Slots]:
        return [self.result] if self.result else []

    def describe(self) -> str:
        return f"{self.result or 'sums'} = {self.layer.tensor.name!r}({', '.join(map(str, self.reads()))})"


@dataclass(eq=False)
class Tile:
    """One part of the maps, taken through all the layers of a segment."""

    title: str
    ops: list[TileOp] = field(default_factory=list)


def printed(tiles: list[Tile]) -> str:
    """Each op has its unit's name and count, and lists the waits that are new to its unit."""
    lines, counts = [], dict.fromkeys(isa.UNITS, 0)
    waited = {unit: [0] * len(isa.UNITS) for unit in isa.UNITS}
    for tile in tiles:
        lines.append(f"{tile.title}:")
        for op in tile.ops:
            counts[op.format] += 1
            pairs = list(zip(op.waits, waited[op.format], strict=True))
            new = [
                f"{unit.name} {now}"
                for unit, (now, before) in zip(isa.UNITS, pairs, strict=True)
                if now > before
            ]
            waited[op.format] = list(map(max, pairs))
            after = f"  after {', '.join(new)}" if new else ""
            lines.append(f"  {op.format.name} {counts[op.format]}: {op.describe()}{after}")
    return "\n".join(lines) + "\n"
