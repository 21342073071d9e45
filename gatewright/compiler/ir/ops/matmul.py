"""The matrix product of two maps, as in attention."""

from dataclasses import dataclass

import numpy as np

from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, by_bytes, int64s
from gatewright.compiler.ir.ops.requantize import Accumulating
from gatewright.compiler.ir.traits import Trait

MIDDLE = 128  # of a byte
LARGEST_WEIGHT = 127
LONGEST_WIDE_SUM = 496  # of 16-bit codes, so that 32 bits hold it and a bias


@dataclass(frozen=True, eq=False)
class MatMul(Accumulating, traits=Trait.ARITHMETIC | Trait.MIXES_VALUES | Trait.WHOLE_FRAME):
    """A 1x1 convolution of the first input, whose weights are the second input's max(code, 1) - 128.

    Those have a pixel for each input channel or, if it `transposes`, for each output channel.
    The first input's codes count from `input_zero`.
    """

    transposes: bool

    @property
    def input_zero(self) -> int:
        """It has 128 in each of its bytes."""
        return MIDDLE * 257 if self.inputs[0].is_wide else MIDDLE

    @property
    def macs(self) -> int:
        return self.inputs[0].pixels * self.inputs[1].size

    def output_shape(self) -> tuple[int, int, int]:
        self.require(self.inputs[0].bits >= self.inputs[1].bits == 8, "needs codes of 8 or 16 bits, and of 8")
        return product_shape(self, self.transposes)

    def accumulator_range(self) -> tuple[np.ndarray, np.ndarray]:
        reach = np.full(self.output_shape()[2], self.inputs[0].channels * self.input_zero * LARGEST_WEIGHT)
        return -reach, reach

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        (source, matrix), middle = self.inputs, np.uint8(MIDDLE)
        weights = as_matrix(onnx, onnx.node("Max", matrix.name, np.uint8(1)), matrix, self.transposes)

        def weighed(codes: str) -> str:
            return onnx.node("MatMulInteger", weights, codes, middle, middle)

        codes = as_matrix(onnx, source.name, source)
        sums = by_bytes(onnx, codes, weighed) if source.is_wide else weighed(codes)
        return onnx.node("Reshape", sums, int64s(1, -1, source.height, source.width))


def product_shape(op: Op, transposes: bool) -> tuple[int, int, int]:
    source, matrix = op.inputs
    inputs, outputs = (matrix.channels, matrix.pixels) if transposes else (matrix.pixels, matrix.channels)
    op.require(inputs == source.channels, f"it takes {inputs} channels, not {source.channels}")
    return source.height, source.width, outputs


def as_matrix(onnx: OnnxBuilder, values: str, tensor: Tensor, transposes: bool = False) -> str:
    """[channel, pixel], or its transpose."""
    matrix = onnx.node("Reshape", values, int64s(tensor.channels, -1))
    return onnx.node("Transpose", matrix) if transposes else matrix
