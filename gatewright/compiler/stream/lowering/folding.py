"""A convolution's arithmetic, spread over multipliers and clocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gatewright.compiler.codegen.verilog import Value
from gatewright.compiler.datapath import Datapath, Signal, Sum
from gatewright.compiler.datapath.matrix import matrix_cells, matrix_product
from gatewright.compiler.datapath.requantizer import requantize, requantizer_cells
from gatewright.compiler.ir.ops import Conv
from gatewright.compiler.stream.body import Body
from gatewright.compiler.stream.controllers import Fold
from gatewright.compiler.stream.lowering.context import divisors
from gatewright.compiler.stream.semantics import Products
from gatewright.compiler.targets.cells import Cells
from gatewright.compiler.targets.target import Target


@dataclass(frozen=True)
class Folding:
    """Each clock multiplies `inputs` values of a window into `outputs` channels."""

    op: Conv
    inputs: int
    outputs: int
    dsp_share: float = 1

    @staticmethod
    def choices(op: Conv, inputs: int) -> list[Folding]:
        """The slowest first."""
        group_inputs, group_outputs = op.weights[0].size, len(op.weights) // op.groups
        if group_inputs % inputs == 0:
            return [Folding(op, inputs, outputs) for outputs in divisors(group_outputs)]
        return (
            [Folding(op, inputs, inputs // group_inputs * group_outputs)]
            if inputs % group_inputs == 0
            else []
        )

    @cached_property
    def groups_at_once(self) -> int:
        return max(1, self.inputs // self.op.weights[0].size)

    @cached_property
    def multipliers(self) -> int:
        return self.inputs * self.outputs // self.groups_at_once

    @cached_property
    def steps(self) -> int:
        return self.op.weights.size // self.multipliers

    @cached_property
    def fold(self) -> Fold:
        group_outputs = len(self.op.weights) // self.op.groups
        return Fold(
            inner=max(1, group_outputs // self.outputs), outer=max(1, self.op.weights[0].size // self.inputs)
        )

    def blocks(self) -> np.ndarray:
        """[step, output, input of the output's group]."""
        fold, together = self.fold, self.groups_at_once
        blocks = self.op.weights.reshape(
            -1, together, fold.inner, self.outputs // together, fold.outer, self.inputs // together
        )
        return np.einsum("sgfmrn->srfgmn", blocks).reshape(self.steps, self.outputs, -1)

    def weights(self) -> np.ndarray:
        """[step, input, output]. Groups that share a step form a block-diagonal matrix."""
        together = self.groups_at_once
        blocks = self.blocks().reshape(self.steps, together, self.outputs // together, -1)
        diagonal = np.einsum("sgmn,gh->sgnhm", blocks, np.eye(together, dtype=np.int8))
        return diagonal.reshape(self.steps, self.inputs, self.outputs)

    def labels(self) -> list[str]:
        """What each input is. A folded layer takes other channels or taps at each step."""
        rows, columns = self.op.window.kernel
        if self.inputs % (rows * columns):
            return [f"value {index} of this step's piece of the window" for index in range(self.inputs)]
        step = " of this step" * (self.inputs < self.op.inputs[0].channels * rows * columns)
        return [
            f"row {row}, column {column}, channel {channel}{step}"
            for channel, row, column in np.ndindex(self.inputs // (rows * columns), rows, columns)
        ]

    def build(self, body: Body, lanes: Sequence[Sequence[Value]]) -> list[Value]:
        op, fold, compute = self.op, self.fold, body.compute()
        path, inputs = compute.path, compute.data(lanes, self.labels())
        step = compute.counter("step", "stepped", self.steps)
        sums = matrix_product(path, inputs, self.weights(), step, self.dsp_share)

        channels = np.arange(len(op.weights)).reshape(-1, self.outputs)
        if fold.outer > 1:
            strobes = compute.strobe("stepped"), compute.strobe("opened")
            low, high = (bound - op.zero_offset() for bound in op.accumulator_range())
            for output, partial in enumerate(sums):
                own = channels[:, output]
                sums[output] = accumulate(
                    path, partial, strobes, fold, int(low[own].min()), int(high[own].max())
                )
        address = compute.counter("channel", "reserved", len(channels))
        scaling = replace(op.requantize, bias=op.requantize.bias + op.zero_offset())
        codes = [
            requantize(path, value, scaling, own, address)
            for value, own in zip(sums, channels.T, strict=True)
        ]
        return compute.finish("math", codes, Products(self.blocks(), scaling))

    def guess(self, target: Target) -> Cells:
        op, fold = self.op, self.fold
        cells = matrix_cells(target, self.weights(), op.inputs[0].bits, self.dsp_share)
        cells += requantizer_cells(target, len(op.weights) // self.outputs) * self.outputs
        if fold.outer > 1:
            cells += (Cells(lut=32, ff=22) + target.family.ring(22, fold.inner)) * self.outputs
        return cells + Cells(lut=10, ff=10) * (self.steps > 1)

    def __str__(self) -> str:
        if self.steps > 1:
            return f"{self.inputs}x{self.outputs} products a clock on DSPs, {self.steps} clocks a pixel"
        return f"unrolled, {self.dsp_share:.0%} on DSPs"


def accumulate(
    path: Datapath, partial: Sum, strobes: tuple[Signal, Signal], fold: Fold, low: int, high: int
) -> Sum:
    """The sum over a fold's rounds. `low` and `high` bound it, and constants stay outside."""
    variable = path.total(Sum(partial.terms))
    if isinstance(variable, int):
        return Sum(constant=partial.constant * fold.outer)
    constant = partial.constant * fold.outer
    exact = min(low - constant, variable.low), max(high - constant, variable.high)
    return Sum(constant=constant) + path.accumulate(variable, *strobes, fold.inner, exact)
