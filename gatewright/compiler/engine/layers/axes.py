"""Which pixels of its source a layer reads for each pixel of its result, along the rows or the columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gatewright.compiler.ir.ops import Taps
from gatewright.compiler.targets.cells import ceil_div

LONGEST_PERIOD = 16  # of a resampling's weights that is looked for


class Phase(NamedTuple):
    """Results at even steps whose windows lie at even steps and have the same weights.

    A convolution has one phase on each axis, and an upsampling by two has two.
    """

    length: int
    first: int = 0
    step: int = 1
    source_first: int = 0  # negative in the border
    source_step: int = 1
    weights: tuple[int, ...] = (1,)  # of neighbouring pixels, on top of the layer's matrix
    channel_offset: int = 0  # added to the matrix's input channels

    @property
    def span(self) -> range:
        """From its first result to its last."""
        return range(self.first, self.first + (self.length - 1) * self.step + 1)

    def within(self, wanted: range) -> Phase:
        skipped = max(0, ceil_div(wanted.start - self.first, self.step))
        return self._replace(
            length=max(0, min(self.length, ceil_div(wanted.stop - self.first, self.step)) - skipped),
            first=self.first + skipped * self.step,
            source_first=self.source_first + skipped * self.source_step,
        )


@dataclass(frozen=True, eq=False)
class Axis:
    source_size: int
    phases: list[Phase]
    taps: int = 1  # of the layer's matrix
    dilation: int = 1
    pool: int = 1  # The result is the greatest of this many windows,
    pool_step: int = 0  # which lie this far apart in the source.

    def source_span(self, phase: Phase, taps: range) -> range:
        """The pixels that those taps read. Where all are border, the nearest one stands in."""
        first = phase.source_first + taps.start * self.dilation
        last = first + (phase.length - 1) * phase.source_step + self.reach(len(taps)) - 1
        return range(min(max(first, 0), self.source_size - 1), min(max(last, 0), self.source_size - 1) + 1)

    def reach(self, taps: int) -> int:
        """The source pixels from the first to the last that one result reads."""
        return (taps - 1) * self.dilation + (self.pool - 1) * self.pool_step + 1

    @cached_property
    def _bounds(self) -> np.ndarray:
        bounds = np.zeros((2, sum(phase.length for phase in self.phases)), np.int64)
        for phase in self.phases:
            first = phase.source_first + phase.source_step * np.arange(phase.length)
            last = first + self.reach(self.taps * len(phase.weights)) - 1
            bounds[:, phase.first : phase.span.stop : phase.step] = first, last
        first, last = bounds.clip(0, self.source_size - 1)
        return np.stack([np.minimum.accumulate(first[::-1])[::-1], np.maximum.accumulate(last) + 1])

    def source_spans(self, spans: np.ndarray) -> np.ndarray:
        """For many spans of results at once. Both are [start or stop, span]."""
        return np.array([self._bounds[0, spans[0]], self._bounds[1, spans[1] - 1]])

    @cached_property
    def widest_window(self) -> int:
        return int(np.diff(self._bounds, axis=0).max())


def same_axis(size: int) -> Axis:
    return Axis(size, [Phase(size)])


def whole_squares(height: int, width: int, lanes: int) -> tuple[Axis, Axis]:
    """A map with enough border after it that its pixels fill whole runs of `lanes`."""
    pixels = ceil_div(height * width, lanes) * lanes
    rows, columns = (1, pixels) if height == 1 else (ceil_div(pixels, width), width)
    return Axis(height, [Phase(rows)]), Axis(width, [Phase(columns)])


def enlarged_axis(size: int, factor: int, channel_step: int = 0) -> Axis:
    """Each source pixel makes `factor` results, from channels that lie `channel_step` apart."""
    return Axis(size, [Phase(size, i, factor, channel_offset=i * channel_step) for i in range(factor)])


def resampled_axis(size: int, taps: Taps | None) -> Axis:
    """In as few phases as any period gives."""
    if taps is None:
        return same_axis(size)
    windows = []
    for indices, weights in zip(taps.indices, taps.weights, strict=True):
        used = weights > 0 if weights.any() else np.arange(len(weights)) == 0
        first = int(indices[used].min())
        windows.append((first, tuple(np.bincount(indices[used] - first, weights[used]).astype(int).tolist())))
    return Axis(size, min((_phases(windows, period) for period in range(1, LONGEST_PERIOD + 1)), key=len))


def _phases(windows: list[tuple[int, tuple[int, ...]]], period: int) -> list[Phase]:
    phases: list[Phase] = []
    for residue in range(period):
        for index in range(residue, len(windows), period):
            first, weights = windows[index]
            if index > residue and (latest := phases[-1]).weights == weights:
                step = first - windows[index - period][0]
                if step >= 0 and (latest.length == 1 or step == latest.source_step):
                    phases[-1] = latest._replace(length=latest.length + 1, source_step=step)
                    continue
            phases.append(Phase(1, index, period, first, weights=weights))
    return phases
