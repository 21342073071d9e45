"""Ops that only rearrange channels, or give a frame another shape."""

from dataclasses import dataclass

import numpy as np

from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, int64s
from gatewright.compiler.ir.ops.requantize import is_integer_array
from gatewright.compiler.ir.traits import Trait


@dataclass(frozen=True, eq=False)
class Concat(Op, traits=Trait.MOVES_DATA | Trait.CHEAP_ON_HOST):
    """The inputs' channels, one after another. Codes pass unchanged."""

    def infer(self) -> Tensor:
        first = self.inputs[0]
        self.require(all(t.shape[:2] == first.shape[:2] for t in self.inputs), "its inputs differ in size")
        self.require(all(t.is_wide == first.is_wide for t in self.inputs), "only some inputs have 16 bits")
        channels = sum(tensor.channels for tensor in self.inputs)
        widest = max(self.inputs, key=lambda tensor: tensor.bits)
        return Tensor(self.name, first.height, first.width, channels, widest.type)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        return onnx.node("Concat", *(tensor.name for tensor in self.inputs), axis=1)


@dataclass(frozen=True, eq=False)
class SelectChannels(Op, traits=Trait.MOVES_DATA | Trait.CHEAP_ON_HOST):
    """Output channel i is input channel indices[i]: Split, Slice and channel shuffle."""

    indices: np.ndarray

    def infer(self) -> Tensor:
        (source,) = self.inputs
        self.require(
            self.indices.size > 0 and is_integer_array(self.indices, self.indices.size), "needs indices"
        )
        self.require(
            0 <= self.indices.min() <= self.indices.max() < source.channels, "selects no such channel"
        )
        return Tensor(self.name, source.height, source.width, len(self.indices), source.type)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        return onnx.node("Gather", self.inputs[0].name, self.indices, axis=1)


@dataclass(frozen=True, eq=False)
class Flatten(Op, traits=Trait.MOVES_DATA | Trait.CHEAP_ON_HOST | Trait.WHOLE_FRAME):
    """The frame as one pixel, its channels in stream order: (row, column, channel)."""

    def infer(self) -> Tensor:
        (source,) = self.inputs
        return Tensor(self.name, 1, 1, source.size, source.type)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        channels_last = onnx.node("Transpose", self.inputs[0].name, perm=(0, 2, 3, 1))
        return onnx.node("Reshape", channels_last, int64s(1, -1, 1, 1))


@dataclass(frozen=True, eq=False)
class JoinRows(Op, traits=Trait.MOVES_DATA | Trait.CHEAP_ON_HOST | Trait.WHOLE_FRAME):
    """The frame as one row, as a transformer's patches become a sequence."""

    def infer(self) -> Tensor:
        (source,) = self.inputs
        return Tensor(self.name, 1, source.pixels, source.channels, source.type)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        return onnx.node("Reshape", self.inputs[0].name, int64s(1, self.output.channels, 1, -1))
