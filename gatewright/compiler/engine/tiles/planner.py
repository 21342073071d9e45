"""Chooses where segments end and how each is tiled, by dynamic programming over a rough cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, prod
from typing import NamedTuple

import numpy as np

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.layers.chunks import WEIGHT_SHARE, LayerChunks, side_by_side
from gatewright.compiler.engine.layers.maps import FeatureMap, Storage
from gatewright.compiler.engine.tiles.segment import Area, Segment, Splits, Use
from gatewright.compiler.targets.cells import ceil_div
from gatewright.driver.manifest import MemoryModel
from gatewright.errors import DoesNotFitError

# In a deep model only every few layers may end a long segment, which keeps planning linear.
# The last segment may have any length.
LONG_SEGMENT, SHORT_SEGMENT, MOST_LONG_ENDS = 128, 8, 160
LAYER_CLOCKS, CHUNK_CLOCKS, SEGMENT_CLOCKS = 50, 8, 300  # lost to latency at each
OVERLAP_LOSS = 0.1  # of the lesser of the array's and the memory's time, since neither is spread evenly
HOPELESS = 0.3  # A segment that loses this share of its time to a better plan is not tried longer.


class SegmentPlan(NamedTuple):
    start: int
    stop: int
    grid: tuple[int, int]  # tiles down and across


def piece_words(config: EngineConfig) -> int:
    """Constants and streamed maps pass through the buffer in pieces of about this size."""
    return min(4096, config.buffer_words // 16 // isa.WIDEST_WORD * isa.WIDEST_WORD)


def first_free_word(config: EngineConfig) -> int:
    """A read that starts in the border has an address below its map, which must not be negative."""
    return 2 * config.pixels


@dataclass(frozen=True)
class _LayerCost:
    """For one group of pixels, or for one tile."""

    steps: int
    writes: int  # trips through the post-processing unit, for each pixel
    lanes: int
    can_wrap: bool
    constant_words: int
    fixed_clocks: int

    @staticmethod
    def of(chunks: LayerChunks, config: EngineConfig) -> _LayerCost:
        layer, tiles, (row, column) = chunks.layer, chunks.usual_tiles, chunks.usual_phases
        steps = sum(map(chunks.sum_steps, tiles)) + len(tiles) * (layer.operand is not None)
        rows = sum(tile.steps / tile.steps_per_row for tile in tiles)
        tables = 0 if layer.table is None else len(tiles) if layer.table.ndim > 1 else 1
        slots = len(tiles) * len(layer.stages) * isa.SETTINGS_WORDS + tables * isa.TABLE_WORDS
        words = round(rows * config.channels + slots)
        instructions = prod(len(axis.phases) for axis in layer.axes) * max(
            1, min(len(tiles), rows * WEIGHT_SHARE // config.weight_rows)
        )
        is_same_size = layer.source.anchor.size[1] == layer.tensor.width and not layer.has_phases
        return _LayerCost(
            steps * layer.pool_taps,
            len(tiles) * layer.pool_taps * len(layer.stages),
            side_by_side(column, config),
            is_same_size and row.source_step == column.source_step == 1,
            words,
            round(
                LAYER_CLOCKS
                + CHUNK_CLOCKS * instructions
                + (slots if config.loads_weights else words) / config.copied_words
            ),
        )


class _Draft:
    """A segment as it grows, with its cost for every grid. Those arrays are [tiles down, tiles across]."""

    def __init__(self, planner: Planner, stop: int, longest: int) -> None:
        self._planner, self._config = planner, planner.config
        height, width = planner.layers[stop - 1].layer.result.size
        self.down, self.across = Splits(_counts(height, 1.12)), Splits(_counts(width, 1.5))
        self.segment = Segment(planner.layers, planner.last_reads, stop, (self.down, self.across))
        self._tiles = np.outer(self.down.counts, self.across.counts)
        self._array, self._written, self._constants = np.zeros((3, *self._tiles.shape))
        self._is_possible = np.ones(self._tiles.shape, bool)
        self._live = np.zeros((longest, *self._tiles.shape))  # the words in use, by layers from the end
        self._held: dict[Storage, tuple[slice, np.ndarray]] = {}
        self._loads: dict[FeatureMap, np.ndarray] = {}
        self._loaded, self._stored = np.zeros((2, *self._tiles.shape))

    def prepend(self) -> np.ndarray:
        """The clocks with one more layer, which are infinite for a grid that does not fit."""
        segment, config = self.segment, self._config
        segment.prepend()
        layer, cost = segment.layers[segment.start].layer, self._planner.costs[segment.start]
        area = segment.needs[layer.result]
        groups = np.outer(self.down.total(area.heights), self.across.total(ceil_div(area.widths, cost.lanes)))
        if cost.can_wrap:
            groups[:, 0] = self.down.total(ceil_div(area.heights * layer.tensor.width, cost.lanes))
        writes = self._pixels(area) / min(cost.lanes, config.post_pixels)
        self._array += np.maximum(groups * cost.steps, writes * cost.writes) + self._tiles * cost.fixed_clocks
        self._written += writes * layer.result.blocks
        self._constants += self._tiles * cost.constant_words

        self._loaded -= self._loads.pop(layer.result, 0)
        for each in layer.reads:
            words = each.blocks * self._pixels(segment.needs[each], self._planner.jump_words)
            self._loaded += words - self._loads.get(each, 0)
            self._loads[each] = words
        if share := segment.stored.get(layer.result):
            self._stored += layer.result.blocks * self._pixels(share, self._planner.jump_words)
            self._is_possible &= np.outer(
                *map(np.less_equal, (self.down.counts, self.across.counts), layer.result.size, strict=True)
            )
        for storage in {each.storage for each in (layer.result, *layer.reads)}:
            self._hold(storage, segment.uses[storage])
        return self._clocks(segment.uses[layer.source.anchor.storage])

    def _pixels(self, area: Area, jump_words: float = 0) -> np.ndarray:
        """Of all tiles. Unless a tile is as wide as the map, each of its rows starts with a jump."""
        jumps = jump_words * self.across.counts * (self.across.counts > 1)
        return np.outer(self.down.total(area.heights), self.across.total(area.widths) + jumps)

    def _hold(self, storage: Storage, use: Use) -> None:
        if storage in self._held:
            layers, words = self._held[storage]
            self._live[layers] -= words
        heights, widths = self.down.most(use.area.heights), self.across.most(use.area.widths)
        self._is_possible &= np.outer(heights <= isa.LONGEST_SIDE, widths <= isa.LONGEST_SIDE)
        blocks = len(use.blocks) if use.is_resident else min(len(use.blocks), 2 * use.streamed_blocks)
        layers = slice(self.segment.stop - 1 - use.last, self.segment.stop - use.first)
        self._held[storage] = layers, blocks * np.outer(heights, widths)
        self._live[layers] += self._held[storage][1]

    def _clocks(self, first_source: Use) -> np.ndarray:
        planner, segment = self._planner, self.segment
        loaded = self._loaded + self._constants
        memory = np.maximum((loaded + self._stored) / planner.words_per_clock, self._stored)
        array = np.maximum(self._array, self._written + loaded / self._config.post_pixels)
        clocks = np.maximum(array, memory) + OVERLAP_LOSS * np.minimum(array, memory) + SEGMENT_CLOCKS

        spare = planner.room - self._live[: segment.stop - segment.start].max(axis=0)
        if first_source.is_resident:
            # The array waits for a tile's source, unless there is room to load it during the tile before.
            words = self._held[segment.layers[segment.start].layer.source.anchor.storage][1]
            waits = np.where(spare >= words, 0.5, self._tiles - 0.5) * words / planner.words_per_clock
            clocks = np.maximum(clocks, array + waits)
        return np.where(self._is_possible & (spare >= 0), clocks, inf)


class Planner:
    """`filling` is the share of the buffer that maps may take. Less leaves room for gaps between them."""

    def __init__(
        self,
        layers: Sequence[LayerChunks],
        last_reads: dict[FeatureMap, int],
        config: EngineConfig,
        memory: MemoryModel,
        filling: float,
    ) -> None:
        self.layers, self.last_reads, self.config = layers, last_reads, config
        self.costs = [_LayerCost.of(each, config) for each in layers]
        self.words_per_clock = memory.bytes_per_clock / config.channels
        self.jump_words = memory.jump_bytes / config.channels
        self.room = filling * (config.buffer_words - first_free_word(config) - 2 * piece_words(config))

    def plans(self) -> list[SegmentPlan]:
        best: list[tuple[float, SegmentPlan]] = [(0, SegmentPlan(0, 0, (1, 1)))]
        for stop in range(1, len(self.layers) + 1):
            best.append(self._best_ending(stop, [clocks for clocks, _ in best]))
        plans = [best[-1][1]]
        while plans[0].start:
            plans.insert(0, best[plans[0].start][1])
        return plans

    def _best_ending(self, stop: int, before: list[float]) -> tuple[float, SegmentPlan]:
        """The clocks of the layers up to `stop`, and the last segment of them."""
        last = self.layers[stop - 1]
        if last.is_sliced:
            # Its sums stay in the accumulators from slice to slice, so a tile is one group of pixels.
            groups = ceil_div(last.layer.tensor.width, self.costs[stop - 1].lanes)
            return before[-1], SegmentPlan(stop - 1, stop, (last.layer.tensor.height, groups))
        may_be_long = (len(self.layers) - stop) % ceil_div(len(self.layers), MOST_LONG_ENDS) == 0
        # Wherever a segment starts, the maps that are alive there go through DDR.
        spill = self.config.buffer_words / self.words_per_clock
        longest = stop if stop == len(self.layers) else LONG_SEGMENT if may_be_long else SHORT_SEGMENT
        draft, least, plan = _Draft(self, stop, longest), inf, None
        from_memory: set[FeatureMap] = set()  # weights that an earlier segment must store
        for start in range(stop - 1, -1, -1)[:longest]:
            layer = self.layers[start].layer
            if self.layers[start].is_sliced or layer.result in from_memory:
                break
            if layer.weights and layer.weights.is_loaded:
                from_memory.add(layer.weights.map)
            clocks = draft.prepend()
            down, across = np.unravel_index(clocks.argmin(), clocks.shape)
            own = clocks[down, across]
            if before[start] + own < least:
                grid = int(draft.down.counts[down]), int(draft.across.counts[across])
                least, plan = before[start] + own, SegmentPlan(start, stop, grid)
            elif own == inf or before[start] + own - least > HOPELESS * (own + spill):
                break
        if plan is None:
            raise DoesNotFitError(f"One window of {last.layer.tensor.name!r} outgrows the engine's buffer.")
        return least, plan


def _counts(size: int, ratio: float) -> list[int]:
    """From one tile to one for each pixel, each about `ratio` times the last."""
    counts = [1]
    while counts[-1] < size:
        counts.append(min(size, max(counts[-1] + 1, int(counts[-1] * ratio))))
    return counts
