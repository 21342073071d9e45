"""Cuts a layer into chunks: blocks of results whose weights, settings and tables are at hand together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.hardware.isa import CopyTarget
from gatewright.compiler.engine.layers.axes import Phase
from gatewright.compiler.engine.layers.layer import Layer
from gatewright.compiler.engine.layers.settings import settings_slots, stage_fields, table_slots
from gatewright.compiler.engine.layers.weights import (
    Box,
    WeightTile,
    computed_tiles,
    weight_bytes,
    weight_tiles,
)
from gatewright.compiler.engine.layers.windows import LONGEST_WIDE_STEP
from gatewright.compiler.targets.cells import ceil_div
from gatewright.errors import DoesNotFitError

# A chunk takes this share of the weight buffer, so that the next ones arrive while it is at work.
WEIGHT_SHARE = 4


@dataclass(frozen=True, eq=False)
class Chunk:
    """One `compute` for each piece of the map. A window too large for that is cut into slices."""

    blocks: range  # of the result
    tile: WeightTile  # of the first block. The others differ in their values and their input blocks.
    input_step: int  # from one block's input blocks to the next one's
    constants: dict[CopyTarget, bytes]
    pitches: dict[CopyTarget, int]  # from one block's constants to the next one's, in steps or slots
    is_first_slice: bool = True
    is_last_slice: bool = True

    @property
    def inputs(self) -> range:
        """The blocks of the source that it reads."""
        first = self.tile.box.inputs
        return range(first.start, first.stop + (len(self.blocks) - 1) * self.input_step)

    def weight_runs(self, transposes: bool) -> list[tuple[int, range]]:
        """For computed weights: the blocks and the pixels of their map, as they fill the weight buffer."""
        digits, inputs, *_, lanes = self.tile.values.shape
        if transposes:
            pixels = range(self.blocks.start * lanes, self.blocks.stop * lanes)
            return [(block, pixels) for block in range(inputs)] * digits
        return [(block, range(inputs * lanes)) for block in self.blocks for _ in range(digits)]


def side_by_side(column: Phase, config: EngineConfig) -> int:
    """How many results of a row the array can make at once."""
    is_wide = 0 < column.source_step <= LONGEST_WIDE_STEP and column.step <= LONGEST_WIDE_STEP
    return config.pixels if is_wide else 1


class LayerChunks:
    """The constants of one layer, made once for all its tiles."""

    def __init__(self, layer: Layer, config: EngineConfig) -> None:
        self.layer, self.config = layer, config
        self.fields = stage_fields(layer)
        self._tiles: dict[object, tuple[list[WeightTile], np.ndarray]] = {}
        self._chunks: dict[object, list[Chunk]] = {}
        table = layer.table
        self._tables = None if table is None else table_slots(table, layer.tensor.channels, config.channels)
        # The longest phases stand for the layer in estimates.
        rows, columns = (max(axis.phases, key=lambda phase: phase.length) for axis in layer.axes)
        self.usual_phases = rows, columns
        self.usual_tiles = self._tiles_and_settings(rows, columns)[0]

    @cached_property
    def widest_inputs(self) -> int:
        return max(len(tile.box.inputs) for tile in self.usual_tiles)

    @cached_property
    def is_grouped(self) -> bool:
        """Whether a chunk reads so few of the source's blocks that it can load them for itself."""
        read, blocks = sum(len(tile.box.inputs) for tile in self.usual_tiles), len(self.layer.source.span)
        return not self.layer.has_phases and self.widest_inputs < blocks and read <= 2 * blocks

    @cached_property
    def is_sliced(self) -> bool:
        """Whether the window of one result outgrows the buffer or the weight buffer."""
        rows, columns = (axis.widest_window for axis in self.layer.axes)
        blocks = self.widest_inputs if self.is_grouped else len(self.layer.source.span)
        return (
            blocks * rows * columns > self.config.buffer_words // 4
            or max(rows, columns) > isa.LONGEST_SIDE
            or max(tile.buffer_rows for tile in self.usual_tiles) > self.config.weight_rows
        )

    def chunks(self, row: Phase, column: Phase, most_blocks: int) -> list[Chunk]:
        key = _pattern(row, column), most_blocks
        if key not in self._chunks:
            tiles, settings = self._tiles_and_settings(row, column)
            cut = (
                self._sliced(tiles, settings, column)
                if self.is_sliced
                else self._runs(tiles, settings, most_blocks)
            )
            self._chunks[key] = list(cut)
        return self._chunks[key]

    def _tiles_and_settings(self, row: Phase, column: Phase) -> tuple[list[WeightTile], np.ndarray]:
        if (key := _pattern(row, column)) not in self._tiles:
            layer, lanes = self.layer, self.config.channels
            matrix = layer.matrix.in_phase(row, column)
            sums = matrix.weights.sum(axis=1, dtype=np.int64)
            sums *= prod(layer.source.anchor.size) if layer.sums_pixels else 1
            tiles = (
                computed_tiles(layer, layer.weights, lanes)
                if layer.weights
                else weight_tiles(layer, matrix, lanes)
            )
            across = layer.axes[1]
            are_neighbours = column.source_step == across.dilation == across.pool == 1
            if self.config.pairs_taps and are_neighbours and not layer.sums_pixels:
                tiles = [tile.paired() for tile in tiles]
            self._tiles[key] = tiles, settings_slots(layer, sums, lanes)
        return self._tiles[key]

    def _runs(self, tiles: list[WeightTile], settings: np.ndarray, most_blocks: int) -> Iterator[Chunk]:
        """Neighbouring blocks share an instruction if its loop over blocks can step through them."""
        most_blocks = min(most_blocks, (1 << isa.SETTINGS_BITS) // 2 // len(self.layer.stages))
        if (table := self.layer.table) is not None and table.ndim > 1:
            most_blocks = min(most_blocks, (1 << isa.TABLE_BITS) // 2)
        first = 0
        while first < len(tiles):
            head, count = tiles[first], 1
            room = self.config.weight_rows // WEIGHT_SHARE * head.steps_per_row // head.steps
            following = tiles[first + 1 : first + max(1, min(most_blocks, room))]
            step = max(0, following[0].box.inputs.start - head.box.inputs.start) if following else 0
            for tile in following:
                inputs = range(head.box.inputs.start + count * step, head.box.inputs.stop + count * step)
                if tile.box != head.box._replace(inputs=inputs) or tile.kind != head.kind:
                    break
                count += 1
            blocks = range(first, first + count)
            yield Chunk(blocks, head, step, *self._constants(tiles[first : blocks.stop], settings, blocks))
            first = blocks.stop

    def _sliced(self, tiles: list[WeightTile], settings: np.ndarray, column: Phase) -> Iterator[Chunk]:
        for block, tile in enumerate(tiles):
            blocks, slices = range(block, block + 1), list(self._slices(tile, column))
            for each in slices:
                constants = self._constants([each], settings, blocks)
                yield Chunk(blocks, each, 0, *constants, each is slices[0], each is slices[-1])

    def _slices(self, tile: WeightTile, column: Phase) -> Iterator[WeightTile]:
        inputs, rows, columns = self._source_shape(tile.box, column)
        if (
            inputs * rows * columns <= self.config.buffer_words // 4
            and max(rows, columns) <= isa.LONGEST_SIDE
            and tile.buffer_rows <= self.config.weight_rows // 2
        ):
            yield tile
            return
        axis = next((axis for axis, span in enumerate(tile.box) if len(span) > 1), None)
        if axis is None or self.layer.weights or self.layer.pool_taps > 1:
            raise DoesNotFitError(f"One window of {self.layer.tensor.name!r} outgrows the engine's buffer.")
        for part in tile.halves(axis) if tile.is_plain else tile.plain_parts():
            yield from self._slices(part, column)

    def _source_shape(self, box: Box, column: Phase) -> tuple[int, int, int]:
        """What one group of results reads."""
        down, across = self.layer.axes
        others = min(side_by_side(column, self.config), self.layer.tensor.width) - 1
        width = across.reach(len(box.columns)) + others * column.source_step
        return len(box.inputs), down.reach(len(box.rows)), width

    def _constants(
        self, tiles: list[WeightTile], settings: np.ndarray, blocks: range
    ) -> tuple[dict[CopyTarget, bytes], dict[CopyTarget, int]]:
        """What all the blocks have in common is sent once."""
        if computed := self.layer.weights:
            constants, pitches = {}, {CopyTarget.WEIGHTS: 1 if computed.transposes else tiles[0].steps}
        else:
            are_alike = all(np.array_equal(tile.values, tiles[0].values) for tile in tiles[1:])
            constants = {CopyTarget.WEIGHTS: weight_bytes(tiles[:1] if are_alike else tiles)}
            pitches = {CopyTarget.WEIGHTS: 0 if are_alike else tiles[0].steps}
        for target, slots, pitch in (
            (CopyTarget.SETTINGS, settings, len(self.layer.stages)),
            (CopyTarget.TABLES, self._tables, 1),
        ):
            if slots is not None:
                own = slots[blocks.start : blocks.stop]
                are_alike = bool((own == own[0]).all())
                constants[target] = (own[0] if are_alike else own).tobytes()
                pitches[target] = 0 if are_alike else pitch
        return constants, pitches

    def sum_steps(self, tile: WeightTile) -> int:
        """The clocks in which the array adds up one group of sums."""
        if self.layer.sums_pixels:
            return ceil_div(len(tile.box.rows) * len(tile.box.columns), self.config.pixels) * tile.form.digits
        return tile.steps


def _pattern(row: Phase, column: Phase) -> object:
    return (
        row.weights,
        column.weights,
        row.channel_offset + column.channel_offset,
        column.source_step,
        column.step,
    )
