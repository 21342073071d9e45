"""Chooses the integers with which an accumulator becomes a code."""

import numpy as np

from gatewright.compiler.ir.layers import Activation
from gatewright.compiler.ir.ops import Requantize
from gatewright.compiler.ir.ops.requantize import MAX_SHIFT
from gatewright.passes.quantize.encoding import Encoding
from gatewright.passes.quantize.grid import is_whole

MULTIPLIER_BITS, MOST_MULTIPLIER_BITS = 15, 30
DIGITS = 8  # significant bits of one multiplier
# Following a model's own quantizer takes more, since one wrong code spreads through the layers after it.
EXACT_DIGITS, EXACT_MULTIPLIER_BITS = 18, 26
LARGEST_BIAS, WIDEST_ZERO = 2**29, 2**17
ZERO_SEARCH = np.array(sorted(range(-32, 33), key=abs))[:, None]
# A power of two saves an adder, and is taken when it coarsens the weights by no more than this.
POWER_OF_TWO_SLACK = 8 / 6


def cheap_ratios(least: np.ndarray, is_sloped: bool) -> np.ndarray:
    """The next ratios up that are 4, 5, 6 or 7 times a power of two, and that fit under one shift."""
    spread = 2.0 ** (DIGITS - 1 if is_sloped else MULTIPLIER_BITS - 4)
    least = np.maximum(least, least.max() / spread)
    unit = 2.0 ** (np.floor(np.log2(least)) - 2)
    mantissa = np.ceil(least / unit)
    return np.where(8 * unit <= least * POWER_OF_TWO_SLACK, 8, mantissa) * unit


def requantizer(
    step: np.ndarray,
    offset: np.ndarray,
    activation: Activation,
    encoding: Encoding,
    centre: np.ndarray | float = 0.0,
    digits: int = DIGITS,
) -> Requantize:
    """For the real value activation(step * (accumulator - centre) + offset), with `step` above zero."""
    if encoding.is_wide:
        return _wide_requantizer(step, offset, activation, encoding, centre)
    exact = activation.rounds
    ratio = step / encoding.scale
    slopes = [ratio] if activation.slope is None else [ratio, ratio * activation.slope]
    # Where one count of the sum spans all codes, as under a dead channel's tiny scale, only its sign matters.
    span = 2.0 ** (encoding.top.bit_length() + 1)
    is_switch = ratio > 2 * span
    switch_bias, switch_zero = _switch(offset / step - centre, ratio, encoding)
    slopes = [np.where(np.abs(slope) > 2 * span, np.sign(slope) * span, slope) for slope in slopes]
    ratio = slopes[0]
    offset = np.where(is_switch, centre * ratio * encoding.scale, offset)
    digits, bits = (EXACT_DIGITS, EXACT_MULTIPLIER_BITS) if exact else (digits, MULTIPLIER_BITS)
    # Ratios far apart, as of a dead channel beside a live one, are worth a longer multiplier.
    bits = min(max(bits, int(np.log2(np.abs(slopes).max() / ratio.min())) + 3), MOST_MULTIPLIER_BITS)
    multipliers, shift = _fixed_point(np.array(slopes), digits, bits)
    multipliers[0] = np.maximum(multipliers[0], 1)
    # The bias makes up for a short multiplier. Beside a full one, the model's own bias stays whole.
    actual = multipliers[0] / 2.0**shift
    ratio = np.where(exact & (np.abs(actual / ratio - 1) <= 2.0**-digits), ratio, actual)

    zero = np.rint(encoding.zero)
    steps = offset / encoding.scale + (encoding.zero - zero)
    if activation.slope is None:
        # Whole steps can sit on either side of the multiplier. A float layer is cheapest with none after it.
        moved = np.zeros_like(zero) if exact else -zero
        moved = np.where(np.abs(steps - moved) > ratio * LARGEST_BIAS, 2 * np.rint(steps / 2), moved)
        if exact or ratio.max() > 0.25:
            moved = moved + _best_split((steps - moved) - centre * ratio, ratio, 1e-4 if exact else 0.1)
        steps, zero = steps - moved, zero + moved
    bias = steps / ratio - centre
    has_ties = exact and not activation.ties_up and bool(is_whole(bias).all())
    # A fraction added to a sum breaks every tie upwards, so rounding it down and ties up is exact.
    is_shift = exact and not has_ties and (np.log2(ratio) % 1 == 0) & (ratio < 1) & ~is_whole(bias)
    bias = np.where(is_switch, switch_bias, np.where(is_shift, np.floor(bias), np.rint(bias)))
    return Requantize(
        bias.clip(-2 * LARGEST_BIAS, 2 * LARGEST_BIAS).astype(np.int64),
        multipliers[0],
        shift,
        np.where(is_switch, switch_zero, zero).astype(np.int64),
        int(encoding.code_of(activation.low).min()),
        int(encoding.code_of(activation.high).max()),
        multipliers[1] if len(multipliers) > 1 else None,
        has_ties and shift > 0,
    )


def _wide_requantizer(
    step: np.ndarray,
    offset: np.ndarray,
    activation: Activation,
    encoding: Encoding,
    centre: np.ndarray | float,
) -> Requantize:
    """It rounds down, so the bias takes half a step more."""
    ratio = np.minimum(step / encoding.scale, WIDEST_ZERO)
    slopes = [ratio] if activation.slope is None else [ratio, ratio * activation.slope]
    multipliers, shift = _fixed_point(np.array(slopes), EXACT_DIGITS, MOST_MULTIPLIER_BITS, MAX_SHIFT - 8)
    multipliers[0] = np.maximum(multipliers[0], 1)
    steps = offset / encoding.scale + encoding.zero
    zero = (
        (np.rint(steps / 256) * 256).clip(-WIDEST_ZERO, WIDEST_ZERO)
        if activation.slope is None
        else encoding.zero
    )
    bias = np.floor((steps + 0.5 - zero) / (multipliers[0] / 2.0**shift) - centre + 0.499)
    return Requantize(
        bias.clip(-2 * LARGEST_BIAS, 2 * LARGEST_BIAS).astype(np.int64),
        multipliers[0],
        shift,
        zero.astype(np.int64),
        0,
        encoding.top,
        multipliers[1] if len(multipliers) > 1 else None,
    )


def _switch(bias: np.ndarray, ratio: np.ndarray, encoding: Encoding) -> tuple[np.ndarray, np.ndarray]:
    """The whole bias that brings the one sum between the codes' ends to 0, and the code of that sum."""
    whole = np.rint(bias)
    rest = np.where(is_whole(bias), 0, bias - whole)
    return whole, np.rint(encoding.zero + rest * ratio).clip(-1, encoding.top + 1)


def _fixed_point(
    ratios: np.ndarray, digits: int, bits: int, most_shift: int = MAX_SHIFT
) -> tuple[np.ndarray, int]:
    """Multipliers under 2**bits and the least shift that give the ratios to `digits` significant bits."""
    mantissas, exponents = np.frexp(ratios)
    ratios = np.ldexp(np.rint(mantissas * 2**digits), exponents - digits)
    shift = int(np.clip(bits - np.frexp(np.abs(ratios).max())[1], 0, most_shift))
    multipliers = np.rint(ratios * 2.0**shift).astype(np.int64)
    while shift and not (multipliers & 1).any():
        multipliers, shift = multipliers >> 1, shift - 1
    return multipliers, shift


def _best_split(steps: np.ndarray, ratio: np.ndarray, good_enough: float) -> np.ndarray:
    """How many whole steps to add after the multiplier, so that the rest is nearest to a whole bias."""
    bias = (steps - ZERO_SEARCH) / ratio
    error = np.where(is_whole(bias), 0, np.abs(bias - np.rint(bias)) * ratio)
    return ZERO_SEARCH[np.argmin(np.maximum(error.round(6), good_enough), axis=0), 0]
