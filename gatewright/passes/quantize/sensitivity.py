"""Measures how much the rounding of some tensors disturbs the hardware's outputs."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from gatewright.compiler.ir.graph import Graph, Tensor
from gatewright.compiler.ir.layers import Scaled, channel_constant
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, int64s
from gatewright.passes.model.protos import session_of
from gatewright.passes.quantize.calibration import work_of
from gatewright.passes.quantize.encoding import Encoding

FEWEST_SAMPLES, MOST_SAMPLES, WORK = 2, 4, 1e8


class Sensitivity:
    """The float graph with a switch on the rounding of each tensor, run on a few calibration tiles.

    `graph` may be a copy of the network at the size of a tile, so tensors go by their names.
    """

    def __init__(
        self,
        graph: Graph,
        encodings: Mapping[Tensor, Encoding],
        inputs: Sequence[np.ndarray],
        opset: int,
        most_samples: int = MOST_SAMPLES,
    ) -> None:
        steps = {tensor.name: encoding.scale for tensor, encoding in encodings.items()}
        self._results = [tensor.name for tensor in last_sums(graph)]
        self.maps = [
            layer.name
            for layer in graph.ops
            if layer.name in steps and layer.output.pixels > 1 and layer.name not in self._results
        ]
        self.tensors = [tensor.name for tensor in graph.tensors() if tensor.name in steps]
        builder = OnnxBuilder(tensor.name for tensor in graph.tensors())
        self._switches, places = (
            builder.fresh_name("switches"),
            {name: index for index, name in enumerate(self.tensors)},
        )
        fed = {tensor: builder.fresh_name("input") for tensor in graph.inputs}
        layers = {layer.output: layer for layer in graph.ops}
        for tensor in graph.tensors():
            values = fed.get(tensor) or layers[tensor].to_onnx(builder)
            if tensor.name in places:
                switch = builder.node("Gather", self._switches, int64s(places[tensor.name]))
                error = _rounding_error(
                    builder, values, channel_constant(steps[tensor.name]), tensor.pixels == 1
                )
                values = builder.node("Add", values, builder.node("Mul", error, switch))
            builder.node("Identity", values, output=tensor.name)
        count = int(np.clip(WORK / work_of(graph), FEWEST_SAMPLES, most_samples))
        self._feeds = [
            {fed[tensor]: data[[index]] for tensor, data in zip(graph.inputs, inputs, strict=True)}
            for index in np.unique(np.linspace(0, len(inputs[0]) - 1, count).astype(int))
        ]
        example = self._feeds[0] | {self._switches: np.zeros(len(self.tensors), np.float32)}
        self._session = session_of(builder, example, self._results, opset, optimise=True)
        self.exact = self._run(())  # by the names of `last_sums`

    def noise(self, rounded: Collection[str]) -> float:
        """The power of the outputs' error with only these tensors rounded, over that of their variation."""
        error = signal = 0.0
        for exact, noisy in zip(self.exact.values(), self._run(rounded).values(), strict=True):
            if (count := exact[:, 0].size) > 1:
                error += np.square(noisy - exact, dtype=np.float64).sum()
                signal += exact.var(axis=(0, 2, 3), dtype=np.float64, ddof=1).sum() * count
        return float(error / signal) if signal > 0 and np.isfinite(error) else 0.0

    def _run(self, rounded: Collection[str]) -> dict[str, np.ndarray]:
        switches = {self._switches: np.array([name in rounded for name in self.tensors], np.float32)}
        results = list(self._session.run_all(feed | switches for feed in self._feeds))
        return {name: np.concatenate([result[name] for result in results]) for name in self._results}


def _rounding_error(builder: OnnxBuilder, values: str, step: np.ndarray, is_vector: bool) -> str:
    """A map's is without its mean, which the bias correction of the next layer removes."""
    rounded = builder.node("Mul", builder.node("Round", builder.node("Div", values, step)), step)
    error = builder.node("Sub", rounded, values)
    return error if is_vector else builder.node("Sub", error, builder.node("GlobalAveragePool", error))


def last_sums(graph: Graph) -> list[Tensor]:
    """The outputs as they are before any last table, such as the logits of a final sigmoid."""
    wanted, found = set(graph.outputs), []
    for layer in reversed(graph.ops):
        if layer.output in wanted and isinstance(layer, Scaled):
            found.append(layer.output)
        elif layer.output in wanted:
            wanted.update(layer.inputs)
    return found
