"""Runs the float network on calibration data, within a fixed budget of time and memory."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from gatewright.compiler.ir.graph import Graph, Tensor
from gatewright.compiler.ir.layers import Scaled
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, int64s
from gatewright.compiler.ir.use_def import trimmed_graph
from gatewright.errors import GatewrightError
from gatewright.passes.model.protos import session_of
from gatewright.passes.partition.network import Network
from gatewright.passes.quantize.tiles import Tile, pick_tiles, tile_graph, variations

# Work is counted in values computed, with this many multiply-accumulates as one.
MACS_PER_VALUE = 40
RANGE_WORK = 3e8
FIT_WORK = 1e8
MOST_WORK = 1e10  # A large network may exceed the budgets to see a few frames, but not this.
HUGE, VALUES_FOR_SPREAD = 1e30, 2**18
MOST_VALUES_HELD, LARGEST_TENSOR = 2**26, 2**27
FEWEST_FOR_RANGES, FEWEST_FOR_FIT, MOST_TILES = 96, 8, 512
VARIED_TILES = 8  # Fewer tiles than this are made up to it with variations.


@dataclass
class Calibration:
    """`lows` and `highs` hold each tensor's extremes as [tiles, channels], by name, before any activation.

    `inputs` is the smaller set that weights are fitted on: [tiles, channels, height, width] for each input.
    """

    lows: dict[str, np.ndarray]
    highs: dict[str, np.ndarray]
    pixels: dict[str, int]  # of each tensor in one tile
    inputs: list[np.ndarray]
    not_finite: list[str]  # tensors that held NaN or infinity, as noise can cause
    families: list[list[Tile]]  # each tile with its variations
    spreads: list[np.ndarray]  # for each input, the variance within each whole sample: [samples, channels]

    def seen(self, tensor: Tensor) -> np.ndarray:
        """The least and the greatest value of each channel."""
        return np.array([self.lows[tensor.name].min(axis=0), self.highs[tensor.name].max(axis=0)])

    def updated(self, network: Network, changed: Collection[str]) -> Calibration:
        """For a rewritten network, in which the tensors of these names are new or different."""
        graph = tile_graph(network.graph)
        tensors = [tensor for tensor in graph.tensors() if tensor.name in changed]
        lows, highs = _extremes(
            Graph(graph.inputs, trimmed_graph([], graph.ops, tensors).ops), self.families, network.opset
        )
        pixels = {tensor.name: tensor.pixels for tensor in graph.tensors()}
        return replace(self, lows=self.lows | lows, highs=self.highs | highs, pixels=pixels)

    def is_blank(self, tensor: Tensor) -> bool:
        """Whether it has one colour everywhere or, if it is a vector, one value."""
        axis = 0 if tensor.pixels > 1 else None
        return bool(np.all(self.lows[tensor.name].min(axis) == self.highs[tensor.name].max(axis)))


def work_of(graph: Graph) -> float:
    return sum(tensor.size for tensor in graph.tensors()) + graph.macs / MACS_PER_VALUE


def calibrate(network: Network, frames: Iterable[Tile], count: int) -> Calibration:
    graph = tile_graph(network.graph)
    values = [tensor.size for tensor in graph.tensors()]
    if max(values) > LARGEST_TENSOR:
        raise GatewrightError(
            f"at this input size a tensor has {max(values):,} values, and a model that works on whole frames "
            f"can have {LARGEST_TENSOR:,}: give --input-shape a smaller size"
        )
    work = work_of(graph)

    def affordable(budget: float, fewest: int, held: int) -> int:
        return max(
            1, int(min(max(budget / work, fewest), MOST_WORK / work, MOST_VALUES_HELD / held, MOST_TILES))
        )

    wanted = affordable(RANGE_WORK, FEWEST_FOR_RANGES, values[0])
    variances: list[list[np.ndarray]] = []

    def watched(frame: Tile) -> Tile:
        variances.append([part[:, :: part.size // VALUES_FOR_SPREAD + 1].var(axis=(1, 2)) for part in frame])
        return frame

    tiles, typical = pick_tiles(map(watched, frames), count, graph, wanted)
    copies = max(min(VARIED_TILES, wanted) // len(tiles), 1)
    families = [variations(tile, copies) for tile in tiles]
    lows, highs = _extremes(graph, families, network.opset)
    # A reduction over nothing but NaN gives the largest float.
    not_finite = [name for name in highs if not (np.abs([lows[name], highs[name]]) < HUGE).all()]
    for name in not_finite:
        lows[name], highs[name] = np.full_like(lows[name], -1), np.full_like(highs[name], 1)

    # The fit needs ordinary tiles, and some on which the outputs are at their strongest.
    wanted = affordable(FIT_WORK, FEWEST_FOR_FIT, max(values))
    strength = sum((highs[tensor.name] - lows[tensor.name]).sum(axis=1) for tensor in graph.outputs)
    strongest = np.argsort(-np.asarray(strength), kind="stable")[: wanted // 4]
    spread = np.linspace(0, typical - 1, wanted - len(strongest)).astype(int)
    chosen = range(len(tiles)) if len(tiles) <= wanted else np.union1d(strongest, spread)
    inputs = [np.stack(parts) for parts in zip(*(tiles[index] for index in chosen), strict=True)]
    pixels = {tensor.name: tensor.pixels for tensor in graph.tensors()}
    spreads = [np.array(each) for each in zip(*variances, strict=True)]
    return Calibration(lows, highs, pixels, inputs, not_finite, families, spreads)


def _extremes(
    graph: Graph, families: list[list[Tile]], opset: int
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """A tile and its variations count as one, since they say little about other samples."""
    names = [tensor.name for tensor in graph.tensors()]
    builder = OnnxBuilder(names)
    reductions, producers = {}, {layer.output: layer for layer in graph.ops}
    for tensor in graph.tensors():
        # Each reduction follows its tensor at once, so that onnxruntime can free the tensor.
        layer, watched = producers.get(tensor), tensor.name
        if isinstance(layer, Scaled):
            watched = layer.linear_to_onnx(builder)
            builder.node("Identity", layer.activation.to_onnx(builder, watched), output=tensor.name)
        elif layer:
            builder.node("Identity", layer.to_onnx(builder), output=tensor.name)
        for kind in ("ReduceMin", "ReduceMax"):
            reductions[kind, tensor.name] = builder.node(kind, watched, int64s(0, 2, 3), keepdims=0)
    tiles = [tile for family in families for tile in family]
    feeds = [{t.name: part[None] for t, part in zip(graph.inputs, tile, strict=True)} for tile in tiles]
    session = session_of(builder, feeds[0], reductions.values(), opset, optimise=True)
    results = list(session.run_all(feeds))

    def by_family(kind: str, name: str) -> np.ndarray:
        values = np.array([result[reductions[kind, name]] for result in results], np.float64)
        return values.reshape(len(families), len(families[0]), -1)

    return (
        {name: by_family("ReduceMin", name).min(axis=1) for name in names},
        {name: by_family("ReduceMax", name).max(axis=1) for name in names},
    )
