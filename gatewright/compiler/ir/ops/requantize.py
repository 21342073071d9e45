"""From a wide accumulator back to a code: scale, round, offset and clip."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, per_channel
from gatewright.element_type import UINT8, UINT16, ElementType

INT32_LIMIT = 2**31
MAX_SHIFT = 56


@dataclass(frozen=True, eq=False)
class Requantize:
    """code = clip(round(sum * multiplier / 2**shift) + zero, low, high), where sum = accumulator + bias.

    The arrays have one integer per channel. A negative sum takes `negative_multiplier` where there is one,
    which makes LeakyRelu and PRelu. Ties round up, or to even before `zero` is added.

    A code of 16 bits is rounded down and clipped to all of 0..65535, and its `zero` is a multiple of 256.
    The engine can then make each of its bytes with the arithmetic that it has for one.
    """

    bias: np.ndarray
    multiplier: np.ndarray
    shift: int
    zero: np.ndarray
    low: int = 0
    high: int = 255
    negative_multiplier: np.ndarray | None = None
    ties_to_even: bool = False

    @property
    def type(self) -> ElementType:
        return ElementType.holding(self.low, self.high)

    @staticmethod
    def identity(channels: int, high: int = UINT8.high) -> Requantize:
        """It only clips, to 0..high."""
        ones = np.ones(channels, np.int64)
        return Requantize(0 * ones, ones, 0, 0 * ones, 0, high)

    @property
    def is_wide(self) -> bool:
        return self.high > UINT8.high

    @property
    def half(self) -> int:
        """What rounding adds to the product."""
        return 0 if self.is_wide else 1 << self.shift >> 1

    def largest_product(self, low: np.ndarray, high: np.ndarray) -> int:
        """A bound on |sum * multiplier| for accumulators from `low` to `high`."""
        reach = np.maximum(np.abs(low + self.bias), np.abs(high + self.bias)).astype(object)
        slopes = [m for m in (self.multiplier, self.negative_multiplier) if m is not None]
        return int(max((reach * np.abs(slope).astype(object)).max() for slope in slopes))

    def to_onnx(self, onnx: OnnxBuilder, accumulator: str, largest_product: int) -> str:
        step = 1 << self.shift
        # Div truncates, so an even number of whole steps lifts its operand above zero.
        lift = 2 * (largest_product // (2 * step) + 1)
        wide = np.int32 if 2 * (lift + 1) * step < INT32_LIMIT else np.int64
        total = onnx.node("Add", accumulator, per_channel(self.bias))
        multiplier: str | np.ndarray = per_channel(self.multiplier, wide)
        if self.negative_multiplier is not None:
            negative = onnx.node("Less", total, np.int32(0))
            multiplier = onnx.node("Where", negative, per_channel(self.negative_multiplier, wide), multiplier)
        product = onnx.node("Mul", total if wide is np.int32 else onnx.cast(total, wide), multiplier)
        if self.ties_to_even and self.shift:
            lifted = onnx.node("Add", product, wide(lift * step))
            odd = onnx.node("Mod", onnx.node("Div", lifted, wide(step)), wide(2))
            lifted = onnx.node("Add", onnx.node("Add", lifted, odd), wide(step // 2 - 1))
        else:
            lifted = onnx.node("Add", product, wide(lift * step + self.half))
        rounded = onnx.node("Add", onnx.node("Div", lifted, wide(step)), per_channel(self.zero - lift, wide))
        if lift >= INT32_LIMIT // 2:  # The cast would wrap around.
            for beyond, end in (("Less", wide(self.low)), ("Greater", wide(self.high))):
                rounded = onnx.node("Where", onnx.node(beyond, rounded, end), end, rounded)
        narrow = rounded if wide is np.int32 else onnx.cast(rounded, np.int32)
        return onnx.cast(onnx.node("Clip", narrow, np.int32(self.low), np.int32(self.high)), self.type.dtype)

    def __str__(self) -> str:
        slope = "" if self.negative_multiplier is None else " sloped"
        ties = " even" if self.ties_to_even else ""
        multipliers = f"x{self.multiplier.min()}..{self.multiplier.max()}"
        return f"({multipliers}{slope} >>{self.shift}{ties} in {self.low}..{self.high})"


@dataclass(frozen=True, eq=False)
class Accumulating(Op, ABC):
    """An op that computes a wide integer for each output value and requantizes it."""

    requantize: Requantize

    @abstractmethod
    def output_shape(self) -> tuple[int, int, int]:
        """Check the op's own fields and return height, width and channels."""

    @abstractmethod
    def accumulator_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest accumulator of each channel, over all inputs, without the bias."""

    @abstractmethod
    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        """The int32 accumulator."""

    def infer(self) -> Tensor:
        height, width, channels = self.output_shape()
        scaling = self.requantize
        for values in (scaling.bias, scaling.multiplier, scaling.zero, scaling.negative_multiplier):
            self.require(values is None or is_integer_array(values, channels), "needs one int64 per channel")
        self.require(0 <= scaling.low <= scaling.high, "clips to no codes")
        if scaling.is_wide:
            self.require(
                (scaling.low, scaling.high) == (0, UINT16.high), "clips outside 0..255, and not to 16 bits"
            )
            self.require(not (scaling.ties_to_even or (scaling.zero % 256).any()), "cannot round 16 bits so")
        most_shift = MAX_SHIFT - 8 * scaling.is_wide
        self.require(0 <= scaling.shift <= most_shift, f"shifts by more than {most_shift} bits")
        low, high = self.accumulator_range()
        reach = max(np.abs(values).max() for values in (low, high, low + scaling.bias, high + scaling.bias))
        self.require(max(reach, np.abs(scaling.bias).max()) < INT32_LIMIT, "its sum can overflow 32 bits")
        product = scaling.largest_product(low, high)
        zero = int(np.abs(scaling.zero).max())
        self.require(
            product + (zero << scaling.shift) < 2**61 and zero < INT32_LIMIT // 2,
            "its scaled sum can overflow",
        )
        return Tensor(self.name, height, width, channels, scaling.type)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        largest = self.requantize.largest_product(*self.accumulator_range())
        return self.requantize.to_onnx(onnx, self.accumulator_to_onnx(onnx), largest)


def is_integer_array(values: np.ndarray, *shape: int) -> bool:
    return values.dtype == np.int64 and values.shape == shape
