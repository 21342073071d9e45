"""Writes the tile ops of planned segments. Each load stands just before the first op that needs it."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, product

import numpy as np

from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.hardware.isa import CopyTarget
from gatewright.compiler.engine.layers.axes import Phase
from gatewright.compiler.engine.layers.chunks import Chunk, LayerChunks
from gatewright.compiler.engine.layers.layer import ComputedWeights, Layer
from gatewright.compiler.engine.layers.maps import FeatureMap, MapView, Storage, overlap
from gatewright.compiler.engine.tiles.ir import (
    ONE,
    Access,
    Buffer,
    Compute,
    Copy,
    LoadConstant,
    LoadMap,
    LoadWeights,
    Region,
    Slots,
    Store,
    Tile,
)
from gatewright.compiler.engine.tiles.planner import SegmentPlan, piece_words
from gatewright.compiler.engine.tiles.rings import Ring, ring_words
from gatewright.compiler.engine.tiles.segment import Segment, Splits
from gatewright.compiler.targets.cells import ceil_div

MOST_STRIPS = 8
SHORTEST_SHARED_LOAD = 192  # in words. A longer one is cut into a run for each port.


def tiles_of(
    plans: Sequence[SegmentPlan],
    layers: Sequence[LayerChunks],
    last_reads: dict[FeatureMap, int],
    config: EngineConfig,
) -> list[Tile]:
    rings = {target: Ring(words) for target, words in ring_words(config).items()}
    tiles = []
    for number, plan in enumerate(plans, 1):
        segment = Segment(layers, last_reads, plan.stop, (Splits(plan.grid[:1]), Splits(plan.grid[1:])))
        while segment.start > plan.start:
            segment.prepend()
        for row, column in product(*map(range, plan.grid)):
            tiles.append(Tile(f"segment {number}, tile {row + 1}, {column + 1}"))
            writer = _TileWriter(tiles[-1], segment, (row, column), rings, config)
            for chunks in layers[plan.start : plan.stop]:
                writer.add_layer(chunks)
    return tiles


class _TileWriter:
    def __init__(
        self,
        tile: Tile,
        segment: Segment,
        place: tuple[int, int],
        rings: dict[CopyTarget, Ring],
        config: EngineConfig,
    ) -> None:
        self._ops, self._segment, self._place, self._rings, self._config = (
            tile.ops,
            segment,
            place,
            rings,
            config,
        )
        self._piece = piece_words(config)
        self._residents: dict[Storage, Buffer] = {
            storage: Buffer(Region(use.blocks, *use.area.of_tile(*place)), is_resident=True)
            for storage, use in segment.uses.items()
            if use.is_resident
        }
        # For each block of a resident map from DDR, the first row that is not there yet.
        self._unloaded = {each: np.full(each.blocks, self._needed(each)[0].start) for each in segment.loaded}

    def add_layer(self, chunks: LayerChunks) -> None:
        layer = chunks.layer
        wanted = self._needed(layer.result)
        rows, columns = (
            [part for phase in axis.phases if (part := phase.within(span)).length]
            for axis, span in zip(layer.axes, wanted, strict=True)
        )
        most_blocks = self._most_blocks(chunks)
        for row, column in product(rows, columns):
            found = chunks.chunks(row, column, most_blocks)
            for chunk in found:
                constants = {
                    target: self._constant(layer, target, data) for target, data in chunk.constants.items()
                }
                if layer.weights:
                    constants[CopyTarget.WEIGHTS] = self._computed_weights(layer, layer.weights, chunk)
                # So that the array starts on the first rows that arrive, and few are stored after it.
                in_strips = (
                    chunk is found[0] and any(each in self._segment.loaded for each in layer.source.maps)
                ) or (chunk is found[-1] and layer.result in self._segment.stored)
                earlier = None
                for strip in self._strips(chunks, chunk, row, column) if in_strips else [row]:
                    first = len(self._ops)
                    compute = self._compute(chunks, chunk, (strip, column), constants)
                    if earlier:
                        earlier.loading = sum(
                            op.access.region.words for op in self._ops[first:] if isinstance(op, LoadMap)
                        )
                    earlier = compute
        if layer.has_phases:
            self._store(layer, self._access(layer.result.storage, Region(layer.result.span, *wanted)))

    def _needed(self, feature_map: FeatureMap) -> tuple[range, range]:
        return self._segment.needs[feature_map].of_tile(*self._place)

    def _most_blocks(self, chunks: LayerChunks) -> int:
        """Of a chunk, so that the maps that stream through the buffer for it take about one piece."""
        layer = chunks.layer
        uses = [
            self._segment.uses[storage] for storage in {each.storage for each in (layer.result, *layer.reads)}
        ]
        words = sum(use.streamed_blocks * use.area.heights.max() * use.area.widths.max() for use in uses)
        return max(1, self._piece // max(1, int(words)))

    def _strips(self, chunks: LayerChunks, chunk: Chunk, row: Phase, column: Phase) -> Iterator[Phase]:
        words = max(
            self._source_region(chunks.layer, chunk, (row, column)).words,
            len(chunk.blocks) * row.length * column.length,
        )
        count = (
            1 if chunks.layer.has_phases else min(ceil_div(words, self._piece // 2), row.length, MOST_STRIPS)
        )
        edges = [row.first + len(row.span) * index // count for index in range(count + 1)]
        return (row.within(range(*each)) for each in pairwise(edges))

    def _constant(self, layer: Layer, target: CopyTarget, data: bytes) -> Slots:
        ring, lanes = self._rings[target], self._config.channels
        if found := ring.find(data):
            return Slots(target, found)
        words = ring.place(data, len(data) // lanes)
        for first in range(0, len(words), self._piece):
            piece = words[first : first + self._piece]
            own = data[first * lanes : (first + len(piece)) * lanes]
            runs = self._config.load_ports if len(piece) >= SHORTEST_SHARED_LOAD else 1
            if target == CopyTarget.WEIGHTS and self._config.loads_weights:
                is_even = len(piece) % (runs * self._config.post_pixels) == 0
                self._ops.append(LoadConstant(layer, own, Slots(target, piece), runs if is_even else 1))
            else:
                region = Region(ONE, ONE, range(ceil_div(len(piece), runs) * runs))
                staging = Access(Buffer(region), region)
                self._ops += [
                    LoadConstant(layer, own, staging, runs),
                    Copy(layer, staging, Slots(target, piece)),
                ]
        return Slots(target, words)

    def _computed_weights(self, layer: Layer, weights: ComputedWeights, chunk: Chunk) -> Slots:
        runs, source = chunk.weight_runs(weights.transposes), weights.map
        words = self._rings[CopyTarget.WEIGHTS].place(chunk, len(runs) * len(runs[0][1]))
        for index, (block, pixels) in enumerate(runs):
            slots = Slots(CopyTarget.WEIGHTS, words[index * len(pixels) :][: len(pixels)])
            if weights.is_loaded:
                self._ops.append(LoadWeights(layer, source, block, pixels.start, slots))
            else:
                region = Region(range(block, block + 1), *map(range, source.size))
                staging = self._read(layer, source.view(), region)
                self._ops.append(Copy(layer, staging, slots, pixels.start))
        return Slots(CopyTarget.WEIGHTS, words)

    def _compute(
        self,
        chunks: LayerChunks,
        chunk: Chunk,
        phases: tuple[Phase, Phase],
        constants: dict[CopyTarget, Slots],
    ) -> Compute:
        layer, operand, result = chunks.layer, None, None
        spans = phases[0].span, phases[1].span
        source = self._read(layer, layer.source, self._source_region(layer, chunk, phases))
        if chunk.is_last_slice:
            if layer.operand:
                blocks = _shifted(chunk.blocks, layer.operand.span.start)
                operand = self._read(
                    layer, layer.operand, Region(blocks, *((ONE, ONE) if layer.broadcasts else spans))
                )
            blocks = _shifted(chunk.blocks, layer.result.first_block)
            result = self._access(layer.result.storage, Region(blocks, *spans))
        self._ops.append(compute := Compute(layer, chunks, chunk, phases, constants, source, operand, result))
        if result and not layer.has_phases:
            self._store(layer, result)
        return compute

    @staticmethod
    def _source_region(layer: Layer, chunk: Chunk, phases: tuple[Phase, Phase]) -> Region:
        (down, across), box = layer.axes, chunk.tile.box
        return Region(
            _shifted(chunk.inputs, layer.source.span.start),
            down.source_span(phases[0], box.rows),
            across.source_span(phases[1], box.columns),
        )

    def _access(self, storage: Storage, region: Region) -> Access:
        return Access(self._residents.get(storage) or Buffer(region), region)

    def _read(self, layer: Layer, view: MapView, region: Region) -> Access:
        access = self._access(view.anchor.storage, region)
        for each in view.maps:
            if each in self._segment.loaded and (blocks := overlap(each.span, region.blocks)):
                parts = (
                    self._missing(each, blocks, region.rows)
                    if access.buffer.is_resident
                    else [region._replace(blocks=blocks)]
                )
                self._ops += [LoadMap(layer, each, Access(access.buffer, part)) for part in parts]
        return access

    def _missing(self, feature_map: FeatureMap, blocks: range, rows: range) -> list[Region]:
        """What a resident map lacks of these blocks, up to the last of these rows. It is then loaded."""
        unloaded, columns = self._unloaded[feature_map], self._needed(feature_map)[1]
        parts = []
        for first_row, run in groupby(blocks, lambda block: int(unloaded[block - feature_map.first_block])):
            if first_row < rows.stop:
                alike = list(run)
                parts.append(Region(range(alike[0], alike[-1] + 1), range(first_row, rows.stop), columns))
                unloaded[np.array(alike) - feature_map.first_block] = rows.stop
        return parts

    def _store(self, layer: Layer, access: Access) -> None:
        if share := self._segment.stored.get(layer.result):
            rows, columns = map(overlap, share.of_tile(*self._place), access.region[1:], strict=True)
            if rows and columns:
                self._ops.append(
                    Store(
                        layer,
                        layer.result,
                        Access(access.buffer, Region(access.region.blocks, rows, columns)),
                    )
                )


def _shifted(blocks: range, first: int) -> range:
    return range(blocks.start + first, blocks.stop + first)
