"""Max pools, one axis after the other, and global pools."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from gatewright.compiler.codegen.verilog import Value
from gatewright.compiler.datapath import Sum, Term
from gatewright.compiler.datapath.requantizer import as_signal, requantize
from gatewright.compiler.ir.ops import ChannelMax, GlobalMax, GlobalSum, MaxPool
from gatewright.compiler.stream.body import Body
from gatewright.compiler.stream.controllers import Fold, SlidingWindow
from gatewright.compiler.stream.kernel import Feed
from gatewright.compiler.stream.lowering.context import Context, chunks, implementations
from gatewright.compiler.stream.lowering.windows import Window2d
from gatewright.compiler.stream.pipeline import Pipeline
from gatewright.compiler.stream.semantics import Greatest, Total


@implementations.register
def _(op: MaxPool, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    def way(size: int) -> Feed:
        feed = context.convert_width(feeds[0], size)
        kernels = [
            _max_pool(feed, scan, context)
            for scan in Window2d.variants(feed.stream, op.window, context.endless)
        ]
        return next(filter(context.fast_enough, kernels), kernels[-1]).feed

    return context.narrowest(feeds, context.beat_sizes(feeds[0].stream, feeds[0].stream.rows), way)


def _max_pool(feed: Feed, scan: Window2d, context: Context) -> Pipeline:
    """Columns go first, so that the line buffer holds the narrower rows."""
    down, lanes = scan.down(scan.output.row_beats), scan.output.lanes
    if down and not down.endless and scan.along and scan.along.shifts > scan.along.windows:
        # Gaps between the columns' results look like the end of the input, so frames would not overlap.
        down = replace(down, may_overlap=False)

    def build(body: Body, beats: list[list[Value]]) -> Sequence[Value]:
        columns = scan.column_taps(body, chunks(beats[0], feed.stream.lanes), [0] * feed.stream.lane_values)
        beat = _maxima(body, "across", columns)
        rows = [chunks(row, lanes) for row in scan.row_taps(body, down, beat, [0] * len(beat))]
        return _maxima(body, "down", [[row[lane] for row in rows] for lane in range(lanes)])

    sliding_windows = [sliding for sliding in (scan.along, down) if sliding]
    return Pipeline([feed], scan.output, context.target, f"max pool {scan.window}", build, sliding_windows)


def _maxima(body: Body, name: str, lanes: Sequence[Sequence[Sequence[Value]]]) -> list[Value]:
    """The greatest tap of each lane and channel, from values indexed [lane][tap][channel]."""
    if len(lanes[0]) == 1:
        return [value for (tap,) in lanes for value in tap]
    compute = body.compute()
    taps = [
        compute.data(tap, [f"tap {index}, value {value}" for value in range(len(tap[0]))])
        for index, tap in enumerate(zip(*lanes, strict=True))
    ]
    return compute.finish(
        name, [compute.path.maximum(channel) for channel in zip(*taps, strict=True)], Greatest()
    )


@implementations.register
def _(op: ChannelMax, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    source = feeds[0].stream

    def way(size: int) -> Feed:
        feed = context.convert_width(feeds[0], size)
        output = replace(feed.stream, channels=op.output.channels, beat=size // op.size)

        def build(body: Body, beats: list[list[Value]]) -> list[Value]:
            return _maxima(
                body, "math", [[[value] for value in run] for run in chunks(beats[0], output.beat)]
            )

        return Pipeline([feed], output, context.target, "channel max", build).feed

    sizes = context.beat_sizes(source, source.rows)
    return context.narrowest(feeds, [size for size in sizes if size % op.size == 0], way)


@implementations.register
def _(op: GlobalSum | GlobalMax, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    sizes = context.beat_sizes(feeds[0].stream, feeds[0].stream.rows)
    return context.narrowest(
        feeds, sizes, lambda size: _global_pool(op, context.convert_width(feeds[0], size), context)
    )


def _global_pool(op: GlobalSum | GlobalMax, feed: Feed, context: Context) -> Feed:
    source = feed.stream
    fold = Fold(
        inner=source.pixel_beats, outer=source.beats() // source.pixel_beats, hold=False, sums_frame=True
    )
    # This window only blanks the lanes past the end of a row.
    blank = SlidingWindow(False, source.lanes, 1, source.width, source.row_beats, source.lanes, 0, 1, False)
    sliding_windows = [blank] if source.width % source.lanes else []

    def build(body: Body, beats: list[list[Value]]) -> list[Value]:
        lanes = (
            body.window(blank, beats[0], [0] * source.channels, source.lanes)
            if sliding_windows
            else chunks(beats[0], source.lanes)
        )
        compute = body.compute()
        path, inputs = compute.path, list(zip(*(compute.data([lane]) for lane in lanes), strict=True))
        strobes, top = (compute.strobe("stepped"), compute.strobe("opened")), op.inputs[0].max_code
        if isinstance(op, GlobalMax):
            maxima = [
                path.accumulate(path.maximum(same), *strobes, fold.inner, (0, top), maximum=True)
                for same in inputs
            ]
            return compute.finish("math", maxima, Total(None))
        address = compute.counter("channel", "reserved", fold.inner)
        codes = []
        for same, channels in zip(inputs, np.arange(source.channels).reshape(fold.inner, -1).T, strict=True):
            beat_sum = as_signal(path, path.total(Sum(list(map(Term, same)))))
            frame_sum = path.accumulate(beat_sum, *strobes, fold.inner, (0, top * op.inputs[0].pixels))
            codes.append(requantize(path, Sum() + frame_sum, op.requantize, channels, address))
        return compute.finish("math", codes, Total(op.requantize))

    output = replace(
        source, rows=1, width=1, bits=op.output.bits, beat=source.lane_values, row_scale=Fraction(0)
    )
    return Pipeline([feed], output, context.target, "global pool", build, sliding_windows, fold).feed
