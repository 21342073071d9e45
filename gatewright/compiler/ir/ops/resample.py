"""Separable filtering whose weights depend on the position.

It carries bilinear and fractional Resize, edge and reflect Pad, and averages that leave out the border.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.compiler.ir.ops.requantize import Accumulating, is_integer_array
from gatewright.compiler.ir.traits import Trait


@dataclass(frozen=True, eq=False)
class Taps:
    """Along one axis, output[i] = sum over t of weights[i, t] * input[indices[i, t]], with weights >= 0."""

    indices: np.ndarray
    weights: np.ndarray

    def to_onnx(self, onnx: OnnxBuilder, values: str, axis: int) -> str:
        shape = [-1 if dimension == axis else 1 for dimension in range(4)]
        terms = [
            onnx.node(
                "Mul",
                onnx.node("Gather", values, indices, axis=axis),
                weights.astype(np.int32).reshape(shape),
            )
            for indices, weights in zip(self.indices.T, self.weights.T, strict=True)
        ]
        return reduce(lambda left, right: onnx.node("Add", left, right), terms)

    def __str__(self) -> str:
        return "{}x{} taps".format(*self.indices.shape)


@dataclass(frozen=True, eq=False)
class Resample(Accumulating, traits=Trait.ARITHMETIC | Trait.MIXES_VALUES):
    """accumulator = the input filtered by `rows`, then by `columns`. None leaves an axis as it is."""

    rows: Taps | None
    columns: Taps | None

    @property
    def needs_whole_frame(self) -> bool:
        return self.rows is not None

    def output_shape(self) -> tuple[int, int, int]:
        (source,) = self.inputs
        self.require(not (source.is_wide and self.rows and self.columns), "takes 16 bits along one axis only")
        sizes = [source.height, source.width]
        for axis, taps in enumerate((self.rows, self.columns)):
            if taps is not None:
                shape = taps.indices.shape
                well_formed = is_integer_array(taps.indices, *shape) and is_integer_array(
                    taps.weights, *shape
                )
                self.require(well_formed and len(shape) == 2 and taps.indices.size > 0, "needs int64 taps")
                self.require(0 <= taps.indices.min() <= taps.indices.max() < sizes[axis], "reads outside")
                self.require(taps.weights.min() >= 0, "has a negative weight")
                sizes[axis] = shape[0]
        return sizes[0], sizes[1], source.channels

    def accumulator_range(self) -> tuple[np.ndarray, np.ndarray]:
        gains = [int(taps.weights.sum(axis=1).max()) for taps in (self.rows, self.columns) if taps]
        zeros = np.zeros(self.inputs[0].channels, np.int64)
        return zeros, zeros + self.inputs[0].max_code * int(np.prod(gains))

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        values = onnx.cast(self.inputs[0].name, np.int32)
        for axis, taps in ((2, self.rows), (3, self.columns)):
            values = taps.to_onnx(onnx, values, axis) if taps else values
        return values
