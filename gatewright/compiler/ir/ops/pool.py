"""Pools. A windowed average is a depthwise `Conv` or a `Resample`."""

from dataclasses import dataclass

import numpy as np

from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, int64s
from gatewright.compiler.ir.ops.im2col import Im2col
from gatewright.compiler.ir.ops.requantize import Accumulating
from gatewright.compiler.ir.ops.window import Window
from gatewright.compiler.ir.traits import Trait


@dataclass(frozen=True, eq=False)
class MaxPool(Op, traits=Trait.MOVES_DATA | Trait.TAKES_MAXIMUM):
    """The greatest code in each window. The border is padded with code 0, which never wins."""

    window: Window

    def infer(self) -> Tensor:
        (source,) = self.inputs
        return Tensor(self.name, *self.window.output_size(self), source.channels, source.type)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        window, (source,) = self.window, self.inputs
        if source.is_wide:  # ONNX pools no such integers.
            taps = Im2col(self.name, self.inputs, window, np.zeros(source.channels, np.int64)).taps(onnx)
            return onnx.cast(onnx.node("Max", *(onnx.cast(tap, np.int32) for tap in taps)), np.uint16)
        padded = window.pad(onnx, self.inputs[0], np.zeros(1))
        # onnxruntime moves a Pad into the pool after it and then rejects pads as large as the kernel.
        fenced = onnx.node("Max", padded, self.output.type.dtype.type(0)) if max(window.pads) > 0 else padded
        return onnx.node(
            "MaxPool", fenced, kernel_shape=window.kernel, strides=window.strides, dilations=window.dilations
        )


@dataclass(frozen=True, eq=False)
class GlobalMax(Op, traits=Trait.MOVES_DATA | Trait.TAKES_MAXIMUM | Trait.REDUCES_PIXELS | Trait.WHOLE_FRAME):
    """The greatest code of each channel."""

    def infer(self) -> Tensor:
        (source,) = self.inputs
        return Tensor(self.name, 1, 1, source.channels, source.type)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        (source,) = self.inputs
        if source.is_wide:
            return _reduce_max(onnx, source.name, source, 2, 3)
        return onnx.node("MaxPool", source.name, kernel_shape=source.shape[:2])


@dataclass(frozen=True, eq=False)
class ChannelMax(Op, traits=Trait.MOVES_DATA):
    """The greatest code in each run of `size` neighbouring channels."""

    size: int

    def infer(self) -> Tensor:
        (source,) = self.inputs
        self.require(
            self.size > 1 and source.channels % self.size == 0, "its runs do not divide its channels"
        )
        return Tensor(self.name, source.height, source.width, source.channels // self.size, source.type)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        (source,), channels = self.inputs, self.output.channels
        runs = onnx.node("Reshape", source.name, int64s(channels, self.size, -1, source.width))
        return onnx.node("Reshape", _reduce_max(onnx, runs, source, 1), int64s(1, channels, -1, source.width))


def _reduce_max(onnx: OnnxBuilder, values: str, like: Tensor, *axes: int) -> str:
    if like.type.is_float:
        return onnx.node("ReduceMax", values, int64s(*axes))
    return onnx.cast(onnx.node("ReduceMax", onnx.cast(values, np.int32), int64s(*axes)), like.type.dtype)


@dataclass(frozen=True, eq=False)
class GlobalSum(
    Accumulating,
    traits=Trait.ARITHMETIC
    | Trait.MIXES_VALUES
    | Trait.MULTILINEAR
    | Trait.REDUCES_PIXELS
    | Trait.WHOLE_FRAME,
):
    """accumulator = the sum of a channel's codes. The requantizer turns it into an average."""

    def output_shape(self) -> tuple[int, int, int]:
        (source,) = self.inputs
        return 1, 1, source.channels

    def accumulator_range(self) -> tuple[np.ndarray, np.ndarray]:
        zeros = np.zeros(self.inputs[0].channels, np.int64)
        return zeros, zeros + self.inputs[0].pixels * self.inputs[0].max_code

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        return onnx.node("ReduceSum", onnx.cast(self.inputs[0].name, np.int32), int64s(2, 3))
