"""What a tensor's codes mean."""

from dataclasses import dataclass, replace

import numpy as np

from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.ir.layers import Activation, channel_constant, is_uniform
from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.compiler.ir.ops.matmul import LARGEST_WEIGHT, MIDDLE
from gatewright.element_type import UINT8, UINT16, ElementType

TOP_CODE, WIDE_TOP = UINT8.high, UINT16.high
FEW_CODES = 8


@dataclass(frozen=True, eq=False)
class Encoding:
    """real = (code - zero) * scale, for each channel, with codes from 0 to `top`.

    `zero` need not be whole or a code. `is_exact` says that the real values are those of the source
    model itself: camera bytes, or the results of its own quantizer.
    """

    scale: np.ndarray
    zero: np.ndarray
    top: int = TOP_CODE
    is_exact: bool = False

    @classmethod
    def spanning(cls, low: np.ndarray, high: np.ndarray) -> Encoding:
        # The floor keeps a constant's zero point inside what float32 and the accumulators hold.
        scale = np.maximum(high - low, np.maximum(np.abs(high) * 2**-12, 1e-20)) / TOP_CODE
        # The small dip of a SiLU holds most of its values, so it must not be rounded away.
        below = -low / scale
        return cls(scale, np.where((below > 0) & (below < FEW_CODES), np.ceil(below - 1e-3), np.rint(below)))

    @classmethod
    def around_middle(cls, low: np.ndarray, high: np.ndarray) -> Encoding:
        """As a MatMul takes its inputs."""
        return cls(np.maximum(-low, high).clip(1e-20) / LARGEST_WEIGHT, np.full(len(low), float(MIDDLE)))

    @classmethod
    def of_rounding(cls, rounding: Activation, channels: int) -> Encoding:
        steps = int(rounding.high - rounding.low)
        return cls(
            np.ones(channels), np.full(channels, -rounding.low), WIDE_TOP if steps > TOP_CODE else steps, True
        )

    @property
    def is_wide(self) -> bool:
        return self.top > TOP_CODE

    def widened(self, factor: float = 257, lift: int = 0) -> Encoding:
        """With 16 bits, in which code c becomes factor * c + lift. By default a byte stands twice."""
        return (
            self
            if self.is_wide
            else Encoding(self.scale / factor, self.zero * factor + lift, WIDE_TOP, self.is_exact)
        )

    def for_activation(self, activation: Activation) -> Encoding:
        """16 bits clip only at their ends, and change their slope only at a multiple of 256."""
        if not self.is_wide:
            return self
        zero = self.zero - self.code_of(activation.low)
        return replace(self, zero=zero if activation.slope is None else np.rint(zero / 256) * 256)

    @property
    def type(self) -> ElementType:
        return ElementType.holding(0, self.top)

    @property
    def is_uniform(self) -> bool:
        return is_uniform(self.scale) and is_uniform(self.zero)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return -self.zero * self.scale, (self.top - self.zero) * self.scale

    def code_of(self, real: float | np.ndarray) -> np.ndarray:
        """The nearest code of each channel."""
        return np.rint(real / self.scale + self.zero).clip(0, self.top).astype(np.int64)

    def holds(self, real: float) -> bool:
        return bool((np.abs(real / self.scale + self.zero - self.top / 2) <= self.top / 2 + 0.5).all())

    def mapped(self, gain: np.ndarray, bias: np.ndarray) -> Encoding:
        """The same codes, read as gain * real + bias."""
        scale = self.scale * gain
        zero = self.zero - bias / scale
        return replace(
            self, scale=scale, zero=np.where(abs(zero - np.rint(zero)) < 1e-4, np.rint(zero), zero)
        )

    def select(self, indices: np.ndarray) -> Encoding:
        return replace(self, scale=self.scale[indices], zero=self.zero[indices])

    def decode(self, codes: np.ndarray) -> np.ndarray:
        scale, zero = (values.astype(np.float32)[:, None, None] for values in (self.scale, self.zero))
        return (codes - zero) * scale

    def encode_onnx(self, onnx: OnnxBuilder, real: str) -> str:
        steps = onnx.node(
            "Add", onnx.node("Div", real, channel_constant(self.scale)), channel_constant(self.zero)
        )
        return onnx.cast(
            onnx.node("Clip", onnx.node("Round", steps), np.float32(0), np.float32(self.top)), self.type.dtype
        )

    def decode_onnx(self, onnx: OnnxBuilder, codes: str) -> str:
        centred = onnx.node("Sub", onnx.cast(codes, np.float32), channel_constant(self.zero))
        return onnx.node("Mul", centred, channel_constant(self.scale))


@dataclass(frozen=True, eq=False)
class QuantizedTensor:
    """A tensor of the integer graph that stands for a feature map of the float one."""

    tensor: Tensor
    encoding: Encoding

    def decode_onnx(self, onnx: OnnxBuilder) -> str:
        return self.encoding.decode_onnx(onnx, self.tensor.name)
