"""A segment is a run of layers that go depth first: each tile passes them all before the next one starts.

Maps between its layers stay in the buffer. Neighbouring tiles both compute the pixels that they both need.
This file works out what each tile needs of each map, for many grids of tiles at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gatewright.compiler.engine.layers.chunks import LayerChunks
from gatewright.compiler.engine.layers.maps import FeatureMap, MapView, Storage


class Splits:
    """Ways to cut an axis into that many equal parts. An array over them has every part of every way."""

    def __init__(self, counts: Sequence[int]) -> None:
        self.counts = np.array(counts)
        self._starts = np.cumsum(self.counts) - self.counts
        self._wholes = np.repeat(self.counts, self.counts)
        self._indices = np.arange(len(self._wholes)) - np.repeat(self._starts, self.counts)

    def spans(self, size: int) -> np.ndarray:
        """[start or stop, part]. A way with more parts than pixels has parts that overlap."""
        starts = self._indices * size // self._wholes
        return np.array([starts, np.maximum((self._indices + 1) * size // self._wholes, starts + 1)])

    def wholes(self, size: int) -> np.ndarray:
        """As `spans`, where each part takes everything."""
        return np.outer([0, size], np.ones_like(self._indices))

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._starts)

    def most(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self._starts)


class Area(NamedTuple):
    """The rows and the columns that each tile takes of a map, as spans."""

    rows: np.ndarray
    columns: np.ndarray

    @property
    def heights(self) -> np.ndarray:
        return self.rows[1] - self.rows[0]

    @property
    def widths(self) -> np.ndarray:
        return self.columns[1] - self.columns[0]

    def hull(self, other: Area | None) -> Area:
        if other is None:
            return self
        rows, columns = (
            np.array([np.minimum(one[0], two[0]), np.maximum(one[1], two[1])])
            for one, two in zip(self, other, strict=True)
        )
        return Area(rows, columns)

    def of_tile(self, row: int, column: int) -> tuple[range, range]:
        return range(*self.rows[:, row].tolist()), range(*self.columns[:, column].tolist())


@dataclass(frozen=True)
class Use:
    """What a segment does with a storage."""

    area: Area
    blocks: range
    first: int  # of the layers that touch it
    last: int
    is_read: bool
    streamed_blocks: int  # that one block of results needs, if the storage can pass through in such pieces

    @property
    def is_resident(self) -> bool:
        return not self.streamed_blocks

    def joined(self, later: Use | None) -> Use:
        if later is None:
            return self
        blocks = range(min(self.blocks.start, later.blocks.start), max(self.blocks.stop, later.blocks.stop))
        is_read = self.is_read or later.is_read
        streamed = 0 if is_read else min(self.streamed_blocks, later.streamed_blocks)
        return Use(self.area.hull(later.area), blocks, self.first, later.last, is_read, streamed)


class Segment:
    """It grows backwards from its last layer, as the pixels that a tile needs follow from its results."""

    def __init__(
        self,
        layers: Sequence[LayerChunks],
        last_reads: dict[FeatureMap, int],
        stop: int,
        grid: tuple[Splits, Splits],
    ) -> None:
        self.layers, self._last_reads, self.grid = layers, last_reads, grid
        self.start = self.stop = stop
        self.needs: dict[FeatureMap, Area] = {}
        self.stored: dict[FeatureMap, Area] = {}  # each tile's own share of what later segments read
        self.loaded: dict[FeatureMap, None] = {}
        self.uses: dict[Storage, Use] = {}

    def prepend(self) -> None:
        self.start -= 1
        chunks = self.layers[self.start]
        layer, result = chunks.layer, chunks.layer.result
        self.loaded.pop(result, None)
        if self._last_reads[result] >= self.stop:
            share = self.stored[result] = Area(*map(Splits.spans, self.grid, result.size, strict=True))
            self.needs[result] = share.hull(self.needs.get(result))
        area = self.needs[result]
        self._use(result.storage, area, result.span, False, not layer.has_phases)

        down, across = layer.axes
        source = Area(down.source_spans(area.rows), across.source_spans(area.columns))
        self._read(layer.source, source, chunks.widest_inputs if chunks.is_grouped or chunks.is_sliced else 0)
        if layer.operand:
            one_pixel = Area(*(splits.spans(1) for splits in self.grid))
            self._read(layer.operand, one_pixel if layer.broadcasts else area, 1)
        if layer.weights and not layer.weights.is_loaded:
            whole = Area(*map(Splits.wholes, self.grid, layer.weights.map.size, strict=True))
            self._read(layer.weights.map.view(), whole, 0)

    def _read(self, view: MapView, area: Area, streamed_blocks: int) -> None:
        for each in view.maps:
            self.needs[each], self.loaded[each] = area.hull(self.needs.get(each)), None
        self._use(view.anchor.storage, area, view.span, True, streamed_blocks)

    def _use(self, storage: Storage, area: Area, blocks: range, is_read: bool, streamed_blocks: int) -> None:
        use = Use(area, blocks, self.start, self.start, is_read, streamed_blocks)
        self.uses[storage] = use.joined(self.uses.get(storage))
