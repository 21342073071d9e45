"""Convolution, which also carries Gemm, MatMul, transposed convolution and average pools."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gatewright.compiler.ir.onnx_builder import OnnxBuilder, by_bytes, per_channel
from gatewright.compiler.ir.ops.requantize import Accumulating, is_integer_array
from gatewright.compiler.ir.ops.window import Window
from gatewright.compiler.ir.traits import Trait
from gatewright.element_type import ElementType

# uint8 x int8 saturates on CPUs without VNNI, so weights are stored as uint8 around this zero point.
WEIGHT_ZERO = 128


@dataclass(frozen=True, eq=False)
class Conv(Accumulating, traits=Trait.ARITHMETIC):
    """accumulator = sum of weights * (code - input_zero). The border is padded with `input_zero`.

    `weights` is [outputs, inputs / groups, rows, columns], from -128 to 127. On 16-bit codes none is -128.
    """

    weights: np.ndarray
    input_zero: np.ndarray
    window: Window
    groups: int = 1

    @property
    def macs(self) -> int:
        return self.output.pixels * self.weights.size

    @cached_property
    def weight_type(self) -> ElementType:
        """The narrowest that holds the weights."""
        return ElementType.of(self.weights)

    def zero_offset(self) -> np.ndarray:
        """What `input_zero` adds to each channel's plain sum of weights * code."""
        per_input = self.weights.sum(axis=(2, 3), dtype=np.int64)
        zeros = np.repeat(self.input_zero.reshape(self.groups, -1), len(self.weights) // self.groups, axis=0)
        return -(per_input * zeros).sum(axis=1)

    def without_idle_taps(self, axes: tuple[int, ...] = (0, 1)) -> Conv:
        """The same op without the outer rows and columns of the kernel that only ever see the border."""
        window, weights, pads = self.window, self.weights, list(self.window.pads)
        for axis in axes:
            taps = np.arange(window.kernel[axis]) * window.dilations[axis]
            places = taps[:, None] + np.arange(self.output.shape[axis]) * window.strides[axis] - pads[axis]
            used = np.flatnonzero(((places >= 0) & (places < self.inputs[0].shape[axis])).any(axis=1))
            if len(used):
                weights = weights.take(range(used[0], used[-1] + 1), axis=axis + 2)
                pads[axis] -= int(taps[used[0]])
                pads[axis + 2] -= int(taps[-1] - taps[used[-1]])
        top, left, bottom, right = pads
        return replace(
            self,
            weights=weights,
            window=replace(window, kernel=weights.shape[2:], pads=(top, left, bottom, right)),
        )

    def output_shape(self) -> tuple[int, int, int]:
        (source,) = self.inputs
        outputs, group_inputs, *kernel = self.weights.shape
        self.require(self.weights.dtype == np.int8, "needs int8 weights")
        self.require(not source.is_wide or self.weights.min() > -128, "weighs 16-bit codes by -128")
        self.require(tuple(kernel) == self.window.kernel, "its weights do not match its window")
        self.require(group_inputs * self.groups == source.channels, "its weights do not match its input")
        self.require(outputs % self.groups == 0, "its groups do not divide its outputs")
        self.require(is_integer_array(self.input_zero, source.channels), "needs one zero per input channel")
        self.require(
            0 <= self.input_zero.min() <= self.input_zero.max() <= source.max_code, "zero is no code"
        )
        return (*self.window.output_size(self), outputs)

    def accumulator_range(self) -> tuple[np.ndarray, np.ndarray]:
        weights, top = self.weights.reshape(len(self.weights), -1), self.inputs[0].max_code
        low = np.minimum(weights, 0).sum(axis=1, dtype=np.int64) * top
        high = np.maximum(weights, 0).sum(axis=1, dtype=np.int64) * top
        offset = self.zero_offset()
        return low + offset, high + offset

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        padded = self.window.pad(onnx, self.inputs[0], self.input_zero)
        convolved = partial(self._convolved, onnx)
        plain = by_bytes(onnx, padded, convolved) if self.inputs[0].is_wide else convolved(padded)
        return onnx.node("Add", plain, per_channel(self.zero_offset())) if self.input_zero.any() else plain

    def _convolved(self, onnx: OnnxBuilder, codes: str) -> str:
        return onnx.node(
            "ConvInteger",
            codes,
            (self.weights.astype(np.int16) + WEIGHT_ZERO).astype(np.uint8),
            np.uint8(0),
            np.uint8(WEIGHT_ZERO),
            group=self.groups,
            kernel_shape=self.window.kernel,
            strides=self.window.strides,
            dilations=self.window.dilations,
        )
