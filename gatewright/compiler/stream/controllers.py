"""The two controllers of a pipeline: a sliding window, and a fold over time."""

from dataclasses import dataclass, replace

import numpy as np

from gatewright.compiler.stream.steps import Steps, spread
from gatewright.compiler.targets.cells import Cells, ceil_div, index_bits
from gatewright.compiler.targets.target import Memory, Target


@dataclass(frozen=True)
class SlidingWindow:
    """A window along one axis. The fields are the parameters of gw_sliding_window.sv, which explains them."""

    vertical: bool
    lanes: int
    beats: int
    cells: int
    windows: int
    span: int
    pad: int
    stride: int
    may_overlap: bool
    endless: bool = False
    patience: int = 0

    @property
    def items(self) -> int:
        return ceil_div(self.cells, self.lanes)

    @property
    def first(self) -> int:
        """The item that completes window 0."""
        return (self.span - 1 - self.pad) // self.lanes

    @property
    def kept(self) -> int:
        """Items in memory."""
        return self.first - (-self.pad) // self.lanes

    @property
    def head(self) -> int:
        return max(0, -self.first)

    @property
    def tail(self) -> int:
        return max(0, self.first + (self.windows - 1) * self.stride + 1 - self.items)

    @property
    def overlap(self) -> int:
        return max(0, min(self.tail, self.first, self.items)) if self.may_overlap else 0

    @property
    def shifts(self) -> int:
        return self.head + self.items + self.tail - self.overlap

    def with_cells(self, cells: int) -> SlidingWindow:
        return replace(self, cells=cells, windows=self.windows - (self.cells - cells) // self.stride)

    def steps(self, runs: int) -> Steps:
        starts = np.arange(runs) * self.shifts
        pops = spread((starts + self.head) * self.beats, self.items * self.beats)
        needs = pops.copy()
        needs[:: self.items * self.beats] = starts * self.beats
        complete = spread(starts + self.head + self.first, np.arange(self.windows) * self.stride)
        emits = spread(complete * self.beats, self.beats)
        emits[emits >= runs * self.shifts * self.beats] += self.patience
        return Steps(needs, pops, emits, emits)

    def run_clocks(self, hold: int) -> int:
        """The clocks of a run when each beat of a window is held for `hold` clocks."""
        inside = self.windows * (self.beats - 1) * hold
        between = (self.windows - 1) * max(hold, (self.stride - 1) * self.beats + 1)
        wrap = (self.shifts - (self.windows - 1) * self.stride - 1) * self.beats + 1
        return inside + between + max(hold, wrap)

    def memory(self, target: Target, cell_bits: int) -> Memory:
        return target.ram(self.kept * self.lanes * cell_bits, self.beats)

    def parameters(self) -> dict[str, int]:
        # An endless run only has to count the windows that reach into the padding.
        windows = max(ceil_div(self.pad, self.stride), 0) + 1 if self.endless else self.windows
        return {
            "LANES": self.lanes,
            "BEATS": self.beats,
            "CELLS": 0 if self.endless else self.cells,
            "WINDOWS": windows,
            "SPAN": self.span,
            "PAD": self.pad,
            "STRIDE": self.stride,
            "OVERLAP": 0 if self.endless else self.overlap,
            "PATIENCE": self.patience if self.overlap else 0,
        }

    def estimate(self, target: Target, cell_bits: int, cells_used: int) -> Cells:
        counter = target.family.counter
        edges = min(
            self.span, max(self.pad, 0) + self.tail * self.lanes + self.items * self.lanes - self.cells
        )
        cells = (
            counter(self.beats) + Cells(lut=3, ff=cells_used * cell_bits + 4) + Cells(lut=1.5, ff=1) * edges
        )
        cells += counter(self.windows) + Cells(lut=4, ff=3) * (self.stride > 1 or self.first > self.overlap)
        if self.head or self.tail:
            cells += counter(self.shifts) + counter(self.patience) + Cells(lut=8, ff=5 + self.overlap)
        if self.beats == 1:
            # Of the oldest item, only the cells that the window shows are kept.
            return cells + Cells(ff=max(0, self.kept * self.lanes - (-self.pad) % self.lanes) * cell_bits)
        return cells + (self.memory(target, cell_bits).cells + Cells(ff=index_bits(self.beats))) * (
            self.kept > 0
        )


@dataclass(frozen=True)
class Fold:
    """See gw_fold.sv."""

    inner: int = 1
    outer: int = 1
    hold: bool = True
    sums_frame: bool = False  # `outer` then follows the frame's height.

    @property
    def clocks_per_beat(self) -> int:
        return self.inner if self.hold else 1

    def steps(self, beats: int) -> Steps:
        takes = np.arange(beats) * self.clocks_per_beat
        sweeps = np.arange(0, beats * self.clocks_per_beat, self.inner * self.outer)
        return Steps.simple(takes, spread(sweeps + self.inner * (self.outer - 1), self.inner))

    def estimate(self, target: Target) -> Cells:
        return target.family.counter(self.inner) + target.family.counter(self.outer) + Cells(lut=1, ff=2)
