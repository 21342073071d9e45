"""Sums and products of tensors. An input that is one pixel, or one channel, is broadcast."""

from abc import ABC
from dataclasses import dataclass
from functools import reduce

import numpy as np

from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, per_channel
from gatewright.compiler.ir.ops.requantize import Accumulating, Requantize, is_integer_array
from gatewright.compiler.ir.traits import Trait


@dataclass(frozen=True, eq=False)
class Elementwise(Accumulating, ABC):
    @property
    def needs_whole_frame(self) -> bool:
        return any(tensor.pixels != self.output.pixels for tensor in self.inputs)

    def broadcast_shape(self) -> tuple[int, int, int]:
        height, width, channels = map(max, zip(*(tensor.shape for tensor in self.inputs), strict=True))
        allowed = {(height, width, channels), (1, 1, channels), (height, width, 1)}
        self.require(all(tensor.shape in allowed for tensor in self.inputs), "its inputs do not broadcast")
        return height, width, channels


@dataclass(frozen=True, eq=False)
class Add(Elementwise, traits=Trait.ARITHMETIC | Trait.MIXES_VALUES):
    """accumulator = sum of weights[i] * inputs[i], with `weights` as [inputs, channels].

    With one input it rescales a tensor, or applies an affine map or a PRelu to it.
    """

    weights: np.ndarray

    @staticmethod
    def upper_byte(name: str, source: Tensor) -> Add:
        """Of 16-bit codes."""
        ones = np.ones(source.channels, np.int64)
        return Add(name, (source,), Requantize(-128 * ones, ones, 8, 0 * ones), ones[None])

    @property
    def is_upper_byte(self) -> bool:
        own, wanted = vars(self.requantize), vars(Add.upper_byte(self.name, self.inputs[0]).requantize)
        is_alike = all(np.array_equal(own[key], value) for key, value in wanted.items())
        return (
            is_alike and len(self.inputs) == 1 and self.inputs[0].is_wide and bool((self.weights == 1).all())
        )

    def output_shape(self) -> tuple[int, int, int]:
        shape = self.broadcast_shape()
        self.require(
            is_integer_array(self.weights, len(self.inputs), shape[2]), "needs [inputs, channels] weights"
        )
        return shape

    def accumulator_range(self) -> tuple[np.ndarray, np.ndarray]:
        extremes = self.weights * np.array([[tensor.max_code] for tensor in self.inputs])
        return np.minimum(extremes, 0).sum(axis=0), np.maximum(extremes, 0).sum(axis=0)

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        terms = [
            onnx.node("Mul", onnx.cast(tensor.name, np.int32), per_channel(weights))
            for tensor, weights in zip(self.inputs, self.weights, strict=True)
        ]
        return reduce(lambda left, right: onnx.node("Add", left, right), terms)


@dataclass(frozen=True, eq=False)
class Mul(Elementwise, traits=Trait.ARITHMETIC | Trait.MIXES_VALUES | Trait.MULTILINEAR):
    """accumulator = (inputs[0] - input_zeros[0]) * (inputs[1] - input_zeros[1]), zeros as [2, channels]."""

    input_zeros: np.ndarray

    def output_shape(self) -> tuple[int, int, int]:
        shape = self.broadcast_shape()
        self.require(len(self.inputs) == 2, "needs two inputs")
        self.require(not any(tensor.is_wide for tensor in self.inputs), "takes codes of at most 8 bits")
        self.require(is_integer_array(self.input_zeros, 2, shape[2]), "needs [2, channels] zeros")
        return shape

    def accumulator_range(self) -> tuple[np.ndarray, np.ndarray]:
        left, right = (
            (-zero, tensor.max_code - zero)
            for tensor, zero in zip(self.inputs, self.input_zeros, strict=True)
        )
        corners = np.array([a * b for a in left for b in right])
        return corners.min(axis=0), corners.max(axis=0)

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        factors = [
            onnx.node("Sub", onnx.cast(tensor.name, np.int32), per_channel(zero))
            for tensor, zero in zip(self.inputs, self.input_zeros, strict=True)
        ]
        return onnx.node("Mul", *factors)
