"""The hardware of the IR's `Requantize`."""

import numpy as np

from gatewright.compiler.datapath.builder import Datapath, Table
from gatewright.compiler.datapath.multiply import multiply
from gatewright.compiler.datapath.nodes import Operand, Signal, Sum
from gatewright.compiler.ir.ops import Requantize
from gatewright.compiler.targets.cells import Cells
from gatewright.compiler.targets.target import Target


def requantize(
    path: Datapath, accumulator: Sum, scaling: Requantize, channels: np.ndarray, address: Signal | None
) -> Signal:
    """The code of `accumulator`, which belongs to the channel that `address` picks from `channels`."""
    accumulator = path.collect(accumulator)
    stage = max((term.signal.stage for term in accumulator.terms), default=0)
    bias = scaling.bias[channels] + accumulator.constant
    variable = Sum(accumulator.terms)
    multiplier, shift = scaling.multiplier[channels], scaling.shift
    negative = multiplier if scaling.negative_multiplier is None else scaling.negative_multiplier[channels]

    # Zeros at the end of every multiplier would only make the product wider.
    while shift > 1 and not ((multiplier | negative) & 1).any():
        multiplier, negative, shift = multiplier >> 1, negative >> 1, shift - 1
    to_even = scaling.ties_to_even and shift > 0
    rounding = (scaling.zero[channels] << shift) + ((1 << shift) >> 1) * (not scaling.is_wide) - to_even
    # The parity that breaks a tie is read before the rounding constant goes in.
    early = np.zeros_like(rounding) if to_even else rounding

    def read(values: np.ndarray, at: int, name: str) -> Operand:
        return path.read(Table(address, values), at, name)

    if (negative == multiplier).all():
        offset = read(bias * multiplier + early, stage + 1, "offset")
        scaled = multiply(path, variable, read(multiplier, stage, "scale"), offset)
    else:
        biased = as_signal(path, path.total(variable + read(bias, stage, "bias")))
        stage = biased.stage
        slopes = read(negative, stage, "slope"), read(multiplier, stage, "scale")
        sign = bit(path, biased, biased.bits)
        offset = read(early, stage + 2, "offset")
        if isinstance(slopes[0], int) and isinstance(slopes[1], int):
            products = (path.total(multiply(path, Sum() + biased, slope)) for slope in slopes)
            scaled = Sum() + path.choose(sign, *products) + offset
        else:
            scaled = multiply(path, Sum() + biased, path.choose(sign, *slopes), offset)

    if to_even:
        exact = as_signal(path, path.total(scaled))
        scaled = Sum() + exact + bit(path, exact, shift) + read(rounding, exact.stage, "rounding")
    # A whole number of steps in the last term's shift needs no wires at all.
    scaled = path.collect(scaled)
    spare = min([shift, *(term.shift for term in scaled.terms)])
    scaled = Sum([term.scaled(-spare) for term in scaled.terms], scaled.constant >> spare)
    return path.saturate(as_signal(path, path.total(scaled)), shift - spare, scaling.low, scaling.high)


def requantizer_cells(target: Target, channels: int) -> Cells:
    """A quick guess at one requantizer that serves `channels` channels in turn."""
    if channels == 1:
        return Cells(lut=28, ff=45)
    return (
        Cells(lut=12, ff=12, dsp=1) + target.rom(min(36, 2**channels) if channels < 6 else 36, channels).cells
    )


def as_signal(path: Datapath, value: Operand) -> Signal:
    return value if isinstance(value, Signal) else path.constant(value, stage=1)


def bit(path: Datapath, value: Signal, position: int) -> Signal:
    """One bit of a value, whose sign fills all positions above its width."""
    if position >= value.bits and not value.signed:
        return path.constant(0, value.stage)
    return path.field(value, min(position, value.bits - 1), 0, 1)
