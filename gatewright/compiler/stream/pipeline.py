"""The kernel that computes: up to two sliding windows, a fold, and datapaths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

from gatewright.compiler.codegen.verilog import Value
from gatewright.compiler.stream.body import Body
from gatewright.compiler.stream.controllers import Fold, SlidingWindow
from gatewright.compiler.stream.kernel import Kernel
from gatewright.compiler.stream.steps import Steps
from gatewright.compiler.targets.cells import Cells
from gatewright.compiler.targets.target import Target

# Fills a body, given the values of each input's beat, and returns the values of the output's beat.
BodyBuilder = Callable[[Body, list[list[Value]]], Sequence[Value]]


@dataclass(eq=False)
class Pipeline(Kernel):
    """Takes a beat from all its inputs at once. `build` must add the `sliding_windows` in their order.

    `guess` stands in for the estimate of a body that is slow to build.
    """

    target: Target
    summary: str
    build: BodyBuilder
    sliding_windows: Sequence[SlidingWindow] = ()
    fold: Fold = field(default_factory=Fold)
    guess: Callable[[], Cells] | None = None

    @cached_property
    def body(self) -> Body:
        body = Body(self.target)
        beats = [body.bus(f"in{i}", feed.stream.beat, feed.stream.bits) for i, feed in enumerate(self.inputs)]
        body.result = self.build(body, beats)
        return body

    @property
    def latency(self) -> int:
        return self.body.stage

    @property
    def overlaps_frames(self) -> bool:
        return any(
            sliding.vertical and sliding.overlap and not sliding.endless for sliding in self.sliding_windows
        )

    def sliding_windows_after(self, cut: int) -> list[SlidingWindow]:
        """The windows over a frame that is `cut` input rows shorter."""
        rows = self.inputs[0].stream.rows_after(cut)
        return [sliding.with_cells(rows) if sliding.vertical else sliding for sliding in self.sliding_windows]

    def steps(self, frames: int, cut: int) -> list[Steps]:
        source = self.inputs[0].stream
        rows, beats = source.rows_after(cut), frames * source.beats(cut)
        # While the rows wait for another frame, the columns already finish the last row.
        finishing = sum(
            sliding.overlap * sliding.beats for sliding in self.sliding_windows if not sliding.vertical
        )
        hidden = finishing * (self.fold.clocks_per_beat - 1)
        controllers = []
        for sliding in self.sliding_windows_after(cut):
            if sliding.vertical:
                sliding = replace(sliding, patience=max(0, sliding.patience - hidden))
            controllers.append(sliding.steps(frames if sliding.vertical else frames * rows))
            rows, beats = sliding.windows if sliding.vertical else rows, len(controllers[-1].emits)
        fold = (
            replace(self.fold, outer=beats // frames // self.fold.inner)
            if self.fold.sums_frame
            else self.fold
        )
        if fold != Fold() or not controllers:
            controllers.append(fold.steps(beats))
        return [reduce(Steps.then, controllers)] * len(self.inputs)

    def busy(self, cut: int = 0) -> int:
        source, hold = self.inputs[0].stream, self.fold.clocks_per_beat
        sliding_windows = {sliding.vertical: sliding for sliding in self.sliding_windows_after(cut)}
        down, along = sliding_windows.get(True), sliding_windows.get(False)
        row = along.run_clocks(hold) if along else source.row_beats * hold
        if down is None:
            return source.rows_after(cut) * row
        passes_along = down.windows if self.sliding_windows[0].vertical else down.cells
        return passes_along * row + (down.shifts - passes_along) * down.beats

    def cells(self) -> Cells:
        return self.body.cells() + self.fold.estimate(self.target) + Cells(ff=self.latency)

    def rough_cells(self) -> Cells:
        return self.guess() if self.guess else self.cells()
