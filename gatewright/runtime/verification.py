"""Compares the simulated RTL with onnxruntime, at the outputs and at every layer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from itertools import chain, islice
from math import ceil
from typing import Any

import numpy as np

from gatewright.compiler.cells import ceil_div
from gatewright.runtime.simulation import Layout, Simulator, Trace
from gatewright.runtime.tools import Progress, silent

Codes = Sequence[np.ndarray]  # [row, column, channel] for each input
Frame = tuple[str, Codes]
Reference = Callable[[Codes], dict[str, np.ndarray]]

RANDOM_FRAMES = 2
# The first frame fills the pipeline and the last one drains it, so the interval is taken between them.
TIMED_FRAMES = 4
MOST_IN_FLIGHT = 16
QUICK_CYCLES = 20_000  # frames this short are run twice as often
BATCH_BYTES = 2**28


@dataclass(frozen=True)
class Mismatch:
    layer: str
    frame: str
    row: int
    column: int
    channel: int
    expected: int
    actual: int

    def __str__(self) -> str:
        return (
            f"The first difference is in layer {self.layer!r} on {self.frame}, at row {self.row}, column "
            f"{self.column}, channel {self.channel}: "
            f"the RTL gives {self.actual} and onnxruntime {self.expected}."
        )


@dataclass
class Verification:
    """`values` and `mismatches` count the outputs, and missing values count as wrong."""

    frames: int = 0
    values: int = 0
    mismatches: int = 0
    inner_values: int = 0
    inner_mismatches: int = 0
    constant_fraction: float = 0  # the share of outputs that equal their commonest code
    frame_cycles: int | None = None
    interval_cycles: int | None = None
    line_latency_cycles: int | None = None
    stalled: bool = False
    first_mismatch: Mismatch | None = None
    problems: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not (self.mismatches or self.inner_mismatches or self.problems)

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}


def verify(
    simulator: Simulator,
    reference: Reference,
    frames: Iterable[Frame],
    count: int,
    stall: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> Verification:
    """Runs the `count` frames, then random ones. Cycles are always measured without stalls."""
    estimate = simulator.build.manifest["estimate"]
    in_flight = min(estimate["frame_cycles"] // estimate["interval_cycles"], MOST_IN_FLIGHT)
    timed = (2 if estimate["interval_cycles"] < QUICK_CYCLES else 1) * (TIMED_FRAMES - 1 + max(in_flight, 1))
    total = max(count + RANDOM_FRAMES, timed)
    stream = chain(frames, random_frames(simulator.inputs, total - count, seed))

    check = Checker(simulator, reference, Verification(frames=total, stalled=stall))

    done = 0
    while check.result.ok and (
        batch := list(islice(stream, max(timed, BATCH_BYTES // simulator.frame_values)))
    ):
        progress(f"Simulating frames {done + 1} to {done + len(batch)} of {total}")
        expected = check.prepare(batch)
        if not done:
            check.measure_latency(batch[:1])
            if stall:
                check.measure_interval(
                    check.compare(check.prepare(batch[:timed]), None, counted=False), timed
                )
        trace = check.compare(expected, seed + done if stall else None)
        if not done and not stall:
            check.measure_interval(trace, len(batch))
        done += len(batch)
    check.result.frames = done
    return check.result


def random_frames(inputs: Sequence[Layout], count: int, seed: int) -> Iterator[Frame]:
    """Noise, and noise in blocks, which pools and wide filters do not average away."""
    random = np.random.default_rng(seed)
    for index in range(count):
        size = 1 + 4 * (index % 2) * (1 + index // 2)
        codes = []
        for layout in inputs:
            shape = ceil_div(layout.height, size), ceil_div(layout.width, size), layout.channels
            blocks = random.integers(0, 1 << layout.bits, shape, np.uint8)
            codes.append(blocks.repeat(size, 0).repeat(size, 1)[: layout.height, : layout.width])
        yield f"random frame {index}", codes


def endless_strip(simulator: Simulator, rows: Codes) -> list[np.ndarray]:
    """`rows`, and enough copies of the last one to push all their results out."""
    first, period = simulator.inputs[0], simulator.build.manifest["row_period"]
    lag = max(ceil(output.lag_rows / output.rows_per_input_row) for output in simulator.outputs)
    extra = lag + period + (first.height - len(rows[0]) - lag) % period
    return [
        np.pad(codes, ((0, int(extra * layout.rows_per_input_row)), (0, 0), (0, 0)), "edge")
        for codes, layout in zip(rows, simulator.inputs, strict=True)
    ]


@dataclass(frozen=True)
class Batch:
    names: list[str]
    inputs: list[np.ndarray]
    expected: dict[str, np.ndarray]


@dataclass
class Checker:
    simulator: Simulator
    reference: Reference
    result: Verification
    histograms: dict[str, np.ndarray] = field(default_factory=dict)

    def prepare(self, frames: Sequence[Frame]) -> Batch:
        names = [name for name, _ in frames]
        inputs = [np.concatenate(rows) for rows in zip(*(codes for _, codes in frames), strict=True)]
        if self.simulator.endless:
            inputs = endless_strip(self.simulator, inputs)
            strips = self.reference(inputs)
            # The last rows would need rows that are never sent.
            lags = {
                layout.tensor: layout.lag_rows for layout in self.simulator.layers + self.simulator.outputs
            }
            return Batch(
                names,
                inputs,
                {name: strips[name][: max(0, len(strips[name]) - lag)] for name, lag in lags.items()},
            )
        results = [self.reference(codes) for _, codes in frames]
        return Batch(
            names, inputs, {name: np.concatenate([result[name] for result in results]) for name in results[0]}
        )

    def compare(self, batch: Batch, stall_seed: int | None, counted: bool = True) -> Trace:
        """Frames that run a second time are not `counted` again, unless they fail."""
        simulator, result = self.simulator, self.result
        trace = simulator.run(
            batch.inputs, [len(batch.expected[layout.tensor]) for layout in simulator.outputs], stall_seed
        )
        inner = [self._differences(batch, *pair) for pair in zip(simulator.layers, trace.layers, strict=True)]
        outer = [
            self._differences(batch, *pair) for pair in zip(simulator.outputs, trace.outputs, strict=True)
        ]
        problems = trace.problems + list(self._framing_problems(batch, trace))
        if result.ok and (counted or problems or sum(inner + outer)):
            result.inner_values += sum(batch.expected[layout.tensor].size for layout in simulator.layers)
            result.values += sum(batch.expected[layout.tensor].size for layout in simulator.outputs)
            result.inner_mismatches += sum(inner)
            result.mismatches += sum(outer)
            result.problems += problems
            for layout in simulator.outputs:
                counts = np.bincount(batch.expected[layout.tensor].ravel(), minlength=256)
                self.histograms[layout.tensor] = self.histograms.get(layout.tensor, 0) + counts
            result.constant_fraction = round(
                sum(int(counts.max()) for counts in self.histograms.values()) / result.values, 4
            )
        return trace

    def _differences(self, batch: Batch, layout: Layout, actual: np.ndarray) -> int:
        expected = batch.expected[layout.tensor]
        rows = min(len(expected), len(actual))
        wrong = expected[:rows] != actual[:rows]
        count = int(np.count_nonzero(wrong))
        if count and not self.result.first_mismatch:
            place = row, column, channel = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            frame = min(row // layout.height, len(batch.names) - 1)
            values = int(expected[place]), int(actual[place])
            self.result.first_mismatch = Mismatch(
                layout.tensor, batch.names[frame], row - frame * layout.height, column, channel, *values
            )
        return count + expected[rows:].size

    def _framing_problems(self, batch: Batch, trace: Trace) -> Iterator[str]:
        if trace.length_errors:
            yield "The design raised length_error on input of the right length."
        for layout, traffic in zip(self.simulator.outputs, trace.received, strict=True):
            if not np.array_equal(traffic.lasts, self.simulator.packet_ends(layout, len(traffic.lasts))):
                yield f"The output {layout.tensor!r} has TLAST on the wrong beats."
            if (
                not self.simulator.endless
                and len(traffic.lasts) > len(batch.expected[layout.tensor]) * layout.row_beats
            ):
                yield f"The output {layout.tensor!r} has too many beats."

    def measure_latency(self, frames: Sequence[Frame]) -> None:
        """Of one frame, through a design that was idle."""
        trace = self.compare(self.prepare(frames), None, counted=False)
        if not self.result.ok:
            return
        source = self.simulator.inputs[0]
        row_starts = trace.sent[0].clocks[:: source.row_beats]
        ends, latencies = [], []
        for layout, traffic in zip(self.simulator.outputs, trace.received, strict=True):
            clocks = traffic.clocks[: layout.height * layout.row_beats]
            ends.append(clocks[-1])
            latencies.append(
                (
                    clocks[:: layout.row_beats]
                    - row_starts[np.arange(layout.height) * source.height // layout.height]
                ).max()
            )
        self.result.frame_cycles = int(max(ends) - min(traffic.clocks[0] for traffic in trace.sent)) + 1
        self.result.line_latency_cycles = int(max(latencies))

    def measure_interval(self, trace: Trace, frames: int) -> None:
        if not self.result.ok:
            return
        gaps = []
        for layout, traffic in zip(self.simulator.outputs, trace.received, strict=True):
            if self.simulator.endless:
                # The rows of a frame need not be whole here, so the time of a row is scaled up.
                period = int(self.simulator.build.manifest["row_period"] * layout.rows_per_input_row)
                ends = traffic.clocks[:: period * layout.row_beats]
                ends, share = (
                    ends[(len(ends) - 2) // 2 :],
                    self.simulator.inputs[0].height * layout.rows_per_input_row / period,
                )
            else:
                beats = layout.height * layout.row_beats
                ends, share = traffic.clocks[beats - 1 :: beats][(frames - 1) // 2 : frames - 1], Fraction(1)
            gaps.append(int(ends[-1] - ends[0]) * share / max(len(ends) - 1, 1))
        self.result.interval_cycles = round(max(gaps))
