"""Windows without arithmetic: constant Pad, spatial Slice and SpaceToDepth."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.compiler.ir.ops.requantize import is_integer_array
from gatewright.compiler.ir.ops.window import Window, slice_pixels
from gatewright.compiler.ir.traits import Trait


@dataclass(frozen=True, eq=False)
class Im2col(Op, traits=Trait.MOVES_DATA | Trait.CHEAP_ON_HOST):
    """Each window becomes a pixel, its channels ordered (row, column, channel). `fill` pads the border."""

    window: Window
    fill: np.ndarray

    def infer(self) -> Tensor:
        (source,) = self.inputs
        self.require(is_integer_array(self.fill, source.channels), "needs one fill per channel")
        self.require(0 <= self.fill.min() <= self.fill.max() <= source.max_code, "its fill is no code")
        channels = source.channels * self.window.taps
        return Tensor(self.name, *self.window.output_size(self), channels, source.type)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        return onnx.node("Concat", *self.taps(onnx), axis=1)

    def taps(self, onnx: OnnxBuilder) -> list[str]:
        """For each place in the window, the map of the pixels that pass under it."""
        window = self.window
        padded = window.pad(onnx, self.inputs[0], self.fill)
        taps = []
        for tap in product(*map(range, window.kernel)):
            before = [tap[axis] * window.dilations[axis] for axis in (0, 1)]
            after = [window.span(axis) - 1 - before[axis] for axis in (0, 1)]
            taps.append(slice_pixels(onnx, padded, before, after, window.strides))
        return taps
