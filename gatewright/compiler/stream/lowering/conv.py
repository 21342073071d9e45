"""Convolution: a window, then a matrix product that is unrolled or folded over time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from gatewright.compiler.cells import Cells
from gatewright.compiler.datapath import Datapath, Signal, Sum
from gatewright.compiler.datapath.matrix import matrix_cells, matrix_product
from gatewright.compiler.datapath.requantizer import requantize, requantizer_cells
from gatewright.compiler.ops import Conv, Window
from gatewright.compiler.stream.body import Body
from gatewright.compiler.stream.controllers import Fold
from gatewright.compiler.stream.kernel import Feed
from gatewright.compiler.stream.lowering.context import Context, chunks, divisors, ways_to_build
from gatewright.compiler.stream.lowering.windows import Scan, extract_patches
from gatewright.compiler.stream.pipeline import Pipeline
from gatewright.compiler.target import Target
from gatewright.compiler.verilog import Value

DSP_SHARES = tuple(eighths / 8 for eighths in range(9))
# Plans with more multipliers than this, and several times more than they need, are not worth a look.
ALWAYS_AFFORDABLE = 256
MOST_WASTE = 20


@dataclass(frozen=True)
class Folding:
    """Each clock multiplies `inputs` values of a window into `outputs` channels."""

    op: Conv
    inputs: int
    outputs: int
    dsp_share: float = 1

    @staticmethod
    def choices(op: Conv, inputs: int) -> list["Folding"]:
        """The slowest first."""
        group_inputs, group_outputs = op.weights[0].size, len(op.weights) // op.groups
        if group_inputs % inputs == 0:
            return [Folding(op, inputs, outputs) for outputs in divisors(group_outputs)]
        return (
            [Folding(op, inputs, inputs // group_inputs * group_outputs)]
            if inputs % group_inputs == 0
            else []
        )

    @property
    def groups_at_once(self) -> int:
        return max(1, self.inputs // self.op.weights[0].size)

    @property
    def multipliers(self) -> int:
        return self.inputs * self.outputs // self.groups_at_once

    @property
    def steps(self) -> int:
        return self.op.weights.size // self.multipliers

    @property
    def fold(self) -> Fold:
        group_outputs = len(self.op.weights) // self.op.groups
        return Fold(
            inner=max(1, group_outputs // self.outputs), outer=max(1, self.op.weights[0].size // self.inputs)
        )

    def weights(self) -> np.ndarray:
        """[step, input, output]. Groups that share a step form a block-diagonal matrix."""
        fold, together = self.fold, self.groups_at_once
        blocks = self.op.weights.reshape(
            -1, together, fold.inner, self.outputs // together, fold.outer, self.inputs // together
        )
        diagonal = np.einsum("sgfmrn,gh->srfgnhm", blocks, np.eye(together, dtype=np.int8))
        return diagonal.reshape(self.steps, self.inputs, self.outputs)

    def build(self, body: Body, lanes: Sequence[Sequence[Value]]) -> list[Value]:
        op, fold, compute = self.op, self.fold, body.compute()
        path, inputs = compute.path, compute.data(lanes)
        step = compute.counter("step", "stepped", self.steps)
        sums = matrix_product(path, inputs, self.weights(), step, self.dsp_share)

        channels = np.arange(len(op.weights)).reshape(-1, self.outputs)
        if fold.outer > 1:
            strobes = compute.strobe("stepped"), compute.strobe("opened")
            low, high = (bound - op.zero_offset() for bound in op.accumulator_range())
            for output, partial in enumerate(sums):
                own = channels[:, output]
                sums[output] = _accumulate(
                    path, partial, strobes, fold, int(low[own].min()), int(high[own].max())
                )
        address = compute.counter("channel", "claimed", len(channels))
        scaling = replace(op.requantize, bias=op.requantize.bias + op.zero_offset())
        codes = [
            requantize(path, value, scaling, own, address)
            for value, own in zip(sums, channels.T, strict=True)
        ]
        return compute.finish("math", codes)

    def guess(self, target: Target) -> Cells:
        op, fold = self.op, self.fold
        cells = matrix_cells(target, self.weights(), op.inputs[0].bits, self.dsp_share)
        cells += requantizer_cells(target, len(op.weights) // self.outputs) * self.outputs
        if fold.outer > 1:
            cells += (Cells(lut=32, ff=22) + target.family.shift_register(22, fold.inner - 1)) * self.outputs
        return cells + Cells(lut=10, ff=10) * (self.steps > 1)

    def __str__(self) -> str:
        if self.steps > 1:
            return f"{self.inputs}x{self.outputs} products a clock on DSPs, {self.steps} clocks a pixel"
        return f"unrolled, {self.dsp_share:.0%} on DSPs"


def _accumulate(
    path: Datapath, partial: Sum, strobes: tuple[Signal, Signal], fold: Fold, low: int, high: int
) -> Sum:
    """The sum over a fold's rounds. `low` and `high` bound it, and constants stay outside."""
    variable = path.total(Sum(partial.terms))
    if isinstance(variable, int):
        return Sum(constant=partial.constant * fold.outer)
    constant = partial.constant * fold.outer
    exact = min(low - constant, variable.low), max(high - constant, variable.high)
    return Sum(constant=constant) + path.accumulate(variable, *strobes, fold.inner, exact)


@ways_to_build.register
def _(op: Conv, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    source, op = feeds[0].stream, op.without_idle_taps(axes=(1,) if context.endless else (0, 1))
    sizes = context.beat_sizes(
        source, max(source.rows, op.output.height * source.rows // op.inputs[0].height)
    )
    kernels = [
        kernel
        for size in sizes
        for kernel in _kernels(op, context.regroup(feeds[0], size), op.window, context)
    ]

    # A FIFO of windows evens out the rows that a stride skips, and lets a window be taken in pieces.
    if op.window != Window():

        def windows(size: int) -> Feed | None:
            return extract_patches(context.regroup(feeds[0], size), op.window, op.input_zero, context)

        for patches in islice(context.narrow_ways(feeds, sizes, windows), 2):
            for size in context.beat_sizes(patches.stream, patches.stream.rows):
                if size <= patches.stream.beat or size % patches.stream.beat == 0:
                    kernels += _kernels(op, context.regroup(patches, size), Window(), context)

    fast = [pair for pair in kernels if context.fast_enough(pair[0])] or kernels
    least = min(kernel.output.lanes * folding.multipliers for kernel, folding in fast)
    affordable = max(ALWAYS_AFFORDABLE, MOST_WASTE * least)
    return (
        kernel.feed for kernel, folding in fast if kernel.output.lanes * folding.multipliers <= affordable
    )


def _kernels(op: Conv, feed: Feed, window: Window, context: Context) -> Iterator[tuple[Pipeline, Folding]]:
    """The few slowest foldings that keep up, and the one that is not folded."""
    scans = list(Scan.variants(feed.stream, window, context.endless))
    if window != Window() and not scans[0].can_fill(op.input_zero):
        return
    foldings = Folding.choices(op, feed.stream.lane_values * window.taps)
    found = 0
    for folding in foldings if scans[0].output.lanes == 1 else foldings[-1:]:
        last = folding is foldings[-1]
        if found >= 3 and not last:
            continue
        scan = next(
            (scan for scan in scans if context.fast_enough(_kernel(feed, scan, folding, context))), None
        )
        found += scan is not None
        if scan or last:
            for share in DSP_SHARES if folding.steps == 1 else (1,):
                chosen = replace(folding, dsp_share=share)
                yield _kernel(feed, scan or scans[-1], chosen, context), chosen


def _kernel(feed: Feed, scan: Scan, folding: Folding, context: Context) -> Pipeline:
    op, target, lanes = folding.op, context.target, scan.output.lanes

    def build(body: Body, beats: list[list[Value]]) -> list[Value]:
        if scan.slides:
            return folding.build(body, scan.patches(body, beats[0], op.input_zero))
        return folding.build(body, chunks(body.hold(beats[0]) if folding.fold.inner > 1 else beats[0], lanes))

    def guess() -> Cells:
        key = op.name, folding.inputs, folding.outputs, folding.dsp_share
        if key not in context.guesses:
            context.guesses[key] = folding.guess(target)
        return context.guesses[key] * lanes + scan.patches_cells(target)

    output = replace(scan.output, channels=len(op.weights), bits=op.output.bits, beat=lanes * folding.outputs)
    return Pipeline([feed], output, target, str(folding), build, scan.slides, folding.fold, guess)
