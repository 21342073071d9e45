"""hls4ml's fixed-point types, and sums on their way through them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.ir.ops import Accumulating, Requantize
from gatewright.element_type import UINT8
from gatewright.hls4ml_bridge.qonnx_graph import InexactError

ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "TRN": np.floor,
    "RND": lambda values: np.floor(values + 0.5),
    "RND_CONV": np.rint,
}


@dataclass(frozen=True)
class Fixed:
    """Whole multiples of `step`, from `least` to `most` steps."""

    text: str
    step: float
    least: int
    most: int
    rounding: str
    saturates: bool

    @staticmethod
    def of(precision: Any) -> Fixed:
        if type(precision).__name__ not in ("FixedPrecisionType", "IntegerPrecisionType"):
            raise InexactError(f"its type {precision} is not fixed-point")
        rounding, overflow = precision.rounding_mode.name, precision.saturation_mode.name
        if rounding not in ROUNDINGS or overflow == "SAT_ZERO" or precision.saturation_bits:
            raise InexactError(
                f"its type {precision} must round by {', '.join(ROUNDINGS)}, and wrap or saturate"
            )
        most = 2 ** (precision.width - precision.signed) - 1
        least = -(most + (overflow != "SAT_SYM")) * precision.signed
        return Fixed(str(precision), 2.0**-precision.fractional, least, most, rounding, overflow != "WRAP")

    @property
    def is_narrow(self) -> bool:
        return self.most - self.least < 1 << UINT8.bits

    def steps(self, values: Any) -> np.ndarray:
        return ROUNDINGS[self.rounding](np.asarray(values, np.float64) / self.step)

    def cast(self, values: np.ndarray) -> np.ndarray:
        steps = self.steps(values)
        wrapped = (steps - self.least) % (self.most - self.least + 1) + self.least
        return (steps.clip(self.least, self.most) if self.saturates else wrapped) * self.step


@dataclass(frozen=True)
class CodeRange:
    """value = (code - zero) * step"""

    tensor: Tensor
    step: float
    zero: int


@dataclass(frozen=True, eq=False)
class Sums:
    """value = clip(steps * accumulator + offsets, low, high), perhaps cut to a multiple of `floored_to`.

    `steps` are powers of two. The op is built once a type of eight bits or fewer says how to round.
    """

    make: Callable[[Requantize], Accumulating]
    steps: np.ndarray
    offsets: np.ndarray
    low: float = -np.inf
    high: float = np.inf
    floored_to: float = 0

    @property
    def is_linear(self) -> bool:
        return (self.low, self.high, self.floored_to) == (-np.inf, np.inf, 0)

    @property
    def bounds(self) -> np.ndarray:
        zeros = np.zeros(len(self.steps), np.int64)
        ends = (
            np.array(self.make(Requantize(zeros, zeros + 1, 0, zeros)).accumulator_range()) * self.steps
            + self.offsets
        )
        return np.clip([ends.min(), ends.max()], self.low, self.high)

    def is_on_grid(self, step: float) -> bool:
        return self.floored_to >= step or not (np.concatenate([self.steps, self.offsets]) % step).any()

    def fits(self, kind: Fixed) -> bool:
        low, high = kind.steps(self.bounds)
        return bool(kind.least <= low and high <= kind.most)

    def through(self, kind: Fixed) -> Sums:
        """After a cast to a type that is too wide for codes."""
        result = self._saturated(kind)
        if self.is_on_grid(kind.step):
            return result
        if kind.rounding != "TRN":
            raise InexactError(f"its type {kind.text} rounds, and is wider than {UINT8.bits} bits")
        return replace(result, floored_to=kind.step)

    def _saturated(self, kind: Fixed) -> Sums:
        if self.fits(kind):
            return self
        if not kind.saturates:
            low, high = self.bounds
            raise InexactError(f"values from {low:g} to {high:g} can wrap around in its type {kind.text}")
        low, high = np.clip([self.low, self.high], kind.least * kind.step, kind.most * kind.step)
        return replace(self, low=low, high=high)

    def rounded(self, kind: Fixed) -> Accumulating:
        """The op whose codes are this value in `kind`, less its least."""
        rounding = kind.rounding
        if self.floored_to > kind.step / (1 if rounding == "TRN" else 2) or (
            self.floored_to and rounding == "RND_CONV"
        ):
            raise InexactError(
                f"it is rounded twice on the way to {kind.text}. Give the type before more fractional bits"
            )
        sums = self._saturated(kind)
        ratios, offsets = self.steps / kind.step, self.offsets / kind.step - 0.5 * (rounding == "TRN")
        # Where the sum's step is under a code, thresholds lie on its grid, and the bias can be cut to it.
        is_fine = ratios < 1
        bias = np.where(is_fine, np.floor(offsets / ratios), 0)
        zero = np.where(is_fine, 0, np.floor(offsets + 0.5))
        has_ties = np.where(is_fine, offsets % ratios == 0, offsets % 1 == 0.5) & (rounding == "RND_CONV")
        if has_ties.any() and (has_ties != is_fine).any():
            raise InexactError(
                f"only some channels have ties for {kind.text} to round to even. Give its bias fewer bits"
            )
        shift = max(int(-np.log2(ratios.min())), 0)
        low, high = kind.steps([sums.low, sums.high]).clip(kind.least, kind.most).astype(int) - kind.least
        integers = (values.astype(np.int64) for values in (bias, ratios * 2.0**shift, zero - kind.least))
        bias, multiplier, zero = integers
        return self.make(
            Requantize(bias, multiplier, shift, zero, int(low), int(high), ties_to_even=bool(has_ties.any()))
        )
