"""Schedules every beat of a design, which gives its speed and the depth of each FIFO.

Running every kernel as early as it can, with endless FIFOs, gives the clock of each output beat. The kernels
are then moved as late as those clocks allow, and a FIFO gets the depth that it reaches in that schedule.
The hardware never waits without need, so it is at least as fast. It cannot deadlock under any stalls,
because the first step of the schedule that it has not taken yet is always possible.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import lcm

import numpy as np

from gatewright.compiler.cells import ceil_div
from gatewright.compiler.stream.kernel import Kernel
from gatewright.compiler.stream.movers import Sink
from gatewright.compiler.stream.steps import Steps
from gatewright.errors import DoesNotFitError

# These three follow from gw_fifo.sv.
PUSH_TO_VALID = 2
POP_TO_ROOM = 3
UNUSABLE_PLACES = 3

MOST_BEATS = 150_000_000

Link = tuple[Kernel, int]  # a kernel and one of its inputs


@dataclass(frozen=True)
class Timing:
    frame_cycles: int
    interval_cycles: int
    depths: dict[Link, int]


@dataclass(frozen=True)
class Clocks:
    """When a kernel needs and pops the beats of each input, and when it starts its own."""

    needs: list[np.ndarray]
    pops: list[np.ndarray]
    emits: np.ndarray


class Schedule:
    def __init__(self, kernels: Sequence[Kernel], frames: int, cut: int) -> None:
        self.kernels = kernels
        self.sinks = [kernel for kernel in kernels if isinstance(kernel, Sink)]
        self.steps = {kernel: kernel.steps(frames, cut) for kernel in kernels}
        self.users: dict[Kernel, list[Link]] = defaultdict(list)
        self.clocks: dict[Kernel, Clocks] = {}
        for kernel in kernels:
            for index, feed in enumerate(kernel.inputs):
                self.users[feed.kernel].append((kernel, index))
            self.clocks[kernel] = self.earliest(kernel)

    def finish(self, sink: Kernel) -> int:
        return int(self.clocks[sink].emits[-1]) + sink.latency + 1

    def earliest(self, kernel: Kernel) -> Clocks:
        steps = self.steps[kernel]
        if not kernel.inputs:
            return Clocks([], [], steps[0].emits)
        waits = [
            np.maximum.accumulate(self.clocks[feed.kernel].emits + flight(feed.kernel) - own.needs)
            for feed, own in zip(kernel.inputs, steps, strict=True)
        ]

        def delay(clocks: np.ndarray) -> np.ndarray:
            so_far = (
                np.append(0, wait)[np.searchsorted(own.needs, clocks, "right")]
                for wait, own in zip(waits, steps, strict=True)
            )
            return np.maximum.reduce(list(so_far))

        needs = [own.needs + delay(own.needs) for own in steps]
        pops = [
            need if own.pops is own.needs else own.pops + delay(own.pops)
            for need, own in zip(needs, steps, strict=True)
        ]
        return Clocks(needs, pops, steps[0].emits + delay(steps[0].anchors))

    def latest(self, kernel: Kernel, users: dict[Kernel, Clocks]) -> Clocks | None:
        """As late as those of its users that are in `users` allow, or None if there are none."""
        deadlines = [users[user].needs[index] for user, index in self.users[kernel] if user in users]
        if not deadlines:
            return None
        steps, now = self.steps[kernel], self.clocks[kernel]
        slack = np.minimum.reduce(deadlines) - flight(kernel) - steps[0].emits
        slack = np.minimum.accumulate(slack[::-1])[::-1]

        def moved(clocks: np.ndarray, at_least: np.ndarray) -> np.ndarray:
            # Input that no output waits for, such as cropped rows, follows the last output.
            following = np.minimum(np.searchsorted(steps[0].anchors, clocks), len(slack) - 1)
            return np.maximum(clocks + slack[following], at_least)

        inputs: list[Steps] = steps[: len(kernel.inputs)]
        needs = [moved(own.needs, early) for own, early in zip(inputs, now.needs, strict=True)]
        pops = [moved(own.pops, early) for own, early in zip(inputs, now.pops, strict=True)]
        return Clocks(
            needs, pops, steps[0].emits + slack[np.searchsorted(steps[0].anchors, steps[0].anchors)]
        )

    def pulled_by(self, sinks: Sequence[Kernel]) -> dict[Kernel, Clocks]:
        late = {sink: self.clocks[sink] for sink in sinks}
        for kernel in reversed(self.kernels):
            if clocks := self.latest(kernel, late):
                late[kernel] = clocks
        return late

    def depth(self, link: Link) -> int:
        kernel, index = link
        claims = self.clocks[kernel.inputs[index].kernel].emits
        freed = np.searchsorted(self.clocks[kernel].pops[index], claims - POP_TO_ROOM, "right")
        return int((np.arange(1, len(claims) + 1) - freed).max()) + UNUSABLE_PLACES

    def bits_around(self, kernel: Kernel) -> int:
        links = [(kernel, index) for index in range(len(kernel.inputs))] + self.users[kernel]
        return sum(self.depth(link) * link[0].inputs[link[1]].stored_bits for link in links)

    def least_depths(self) -> dict[Link, int]:
        """Rearranges the schedule to need little memory, keeping the clocks of the slowest output."""
        if len(self.sinks) > 1:
            # An output that does not pass the slowest kernel must not run whole frames ahead of the others.
            paced = self.pulled_by([max(self.sinks, key=self.finish)])
            for kernel in self.kernels:
                self.clocks[kernel] = (
                    self.earliest(kernel) if kernel.inputs else paced.get(kernel, self.clocks[kernel])
                )
        self.clocks = self.pulled_by(self.sinks)
        # Where a kernel has slack, it runs early if that moves the waiting to a narrower stream.
        for kernel in self.kernels:
            if kernel.inputs and self.users[kernel]:
                late, late_bits = self.clocks[kernel], self.bits_around(kernel)
                self.clocks[kernel] = self.earliest(kernel)
                if self.bits_around(kernel) >= late_bits:
                    self.clocks[kernel] = late
        return {link: self.depth(link) for links in self.users.values() for link in links}


def flight(kernel: Kernel) -> int:
    """Clocks from starting a beat until the next kernel can take it."""
    return kernel.latency + PUSH_TO_VALID


def row_period(kernels: Sequence[Kernel]) -> int:
    """The input rows after which every stream has made whole rows."""
    return lcm(*(kernel.output.row_scale.denominator for kernel in kernels))


def analyse(kernels: Sequence[Kernel], rows_repeat: bool) -> Timing:
    """If `rows_repeat`, the middle of a tall frame is all alike, and is left out of the schedule."""
    cut = _rows_to_cut(kernels) if rows_repeat else 0
    frame_beats = sum(kernel.busy(cut) for kernel in kernels)
    if frame_beats > MOST_BEATS:
        raise DoesNotFitError(
            f"A frame takes {frame_beats:,} steps of all kernels together, and the limit is {MOST_BEATS:,}. "
            "Choose a smaller input, or more pixels a clock."
        )
    saved = max(kernel.busy() for kernel in kernels) - max(kernel.busy(cut) for kernel in kernels)

    lone = Schedule(kernels, 1, cut)
    frame_cycles = max(map(lone.finish, lone.sinks))
    lengths = {kernel: steps[0].emits[-1] for kernel, steps in lone.steps.items()}
    depths = lone.least_depths()
    del lone

    # Enough frames to fill the design, and one more.
    frames = ceil_div(frame_cycles, max(kernel.busy(cut) for kernel in kernels)) + (0 if cut else 1)
    run = Schedule(kernels, max(frames, 2), cut)
    interval = max(
        (steps[0].emits[-1] - lengths[kernel]) // (max(frames, 2) - 1) for kernel, steps in run.steps.items()
    )
    depths = {link: max(depth, depths[link]) for link, depth in run.least_depths().items()}
    return Timing(frame_cycles + saved, int(interval) + saved, depths)


def _rows_to_cut(kernels: Sequence[Kernel]) -> int:
    """What remains is the rows that one output row depends on, and as many again."""
    period = row_period(kernels)
    reach: dict[Kernel, float] = {}
    for kernel in kernels:
        above = max((reach[feed.kernel] for feed in kernel.inputs), default=0)
        slides = [slide for slide in getattr(kernel, "slides", ()) if slide.vertical]
        rows = sum(
            slide.span + abs(slide.pad) + abs(slide.cells - slide.windows * slide.stride) for slide in slides
        )
        reach[kernel] = above + (rows / kernel.inputs[0].stream.row_scale if rows else 0)
    keep = int(max(reach.values())) + 4 * period
    return max(0, kernels[0].output.rows - keep) // period * period
