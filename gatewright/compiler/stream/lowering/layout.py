"""Ops that move values without changing them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from gatewright.compiler.codegen.verilog import Value, resized
from gatewright.compiler.ir.ops import (
    Concat,
    DepthToSpace,
    Flatten,
    Im2col,
    JoinRows,
    SelectChannels,
    Upsample,
)
from gatewright.compiler.stream.body import Body
from gatewright.compiler.stream.kernel import Feed, Stream
from gatewright.compiler.stream.lowering.context import Context, chunks, implementations
from gatewright.compiler.stream.lowering.windows import im2col
from gatewright.compiler.stream.movers import Interleave, Repeat
from gatewright.compiler.stream.pipeline import Pipeline

LONG_PIXEL = 256  # channels


def repeat(feed: Feed, output: Stream, item_beats: int, counts: int | np.ndarray, context: Context) -> Feed:
    if np.all(counts == 1):
        return feed.view(output)
    if isinstance(counts, np.ndarray) and (counts == counts[0]).all():
        counts = int(counts[0])
    return Repeat([feed], output, context.target, item_beats, counts).feed


def select_channels(feed: Feed, indices: np.ndarray) -> Feed:
    """For a feed of whole pixels."""
    source = feed.stream
    picks = (np.arange(source.lanes)[:, None] * source.channels + indices).ravel()
    return feed.view(replace(source, channels=len(indices), beat=len(picks)), picks.tolist())


def _taller(stream: Stream, times: int) -> Stream:
    return replace(
        stream,
        rows=stream.rows * times,
        row_scale=stream.row_scale * times,
        lag=stream.lag * times,
        lead=stream.lead * times,
    )


def _wider(stream: Stream, times: int) -> Stream:
    return replace(stream, width=stream.width * times)


@implementations.register
def _(op: SelectChannels, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    sizes = context.beat_sizes(feeds[0].stream, feeds[0].stream.rows, whole_pixels=True)
    return context.narrowest(
        feeds, sizes, lambda size: select_channels(context.convert_width(feeds[0], size), op.indices)
    )


@implementations.register
def _(op: Flatten | JoinRows, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    source = feeds[0].stream
    vector = replace(
        source, rows=1, width=op.output.width, channels=op.output.channels, row_scale=Fraction(0)
    )
    # A row must not end in a short beat.
    sizes = {*context.beat_sizes(source, source.rows), source.width * source.channels}
    whole = sorted(size for size in sizes if source.width * source.channels % size == 0)
    return context.narrowest(
        feeds, whole, lambda size: context.convert_width(feeds[0], size).view(replace(vector, beat=size))
    )


@implementations.register
def _(op: Concat, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    first, bits = feeds[0].stream, op.output.bits

    def way(size: int) -> Feed:
        lanes = size // first.channels

        def build(body: Body, beats: list[list[Value]]) -> list[Value]:
            pixels = zip(*(chunks(beat, lanes) for beat in beats), strict=True)
            return [resized(value, bits) for pixel in pixels for part in pixel for value in part]

        inputs = [context.convert_width(feed, lanes * feed.stream.channels) for feed in feeds]
        lag, lead = max(feed.stream.lag for feed in feeds), max(feed.stream.lead for feed in feeds)
        output = replace(
            first, channels=op.output.channels, bits=bits, beat=lanes * op.output.channels, lag=lag, lead=lead
        )
        return Pipeline(inputs, output, context.target, "concat", build).feed

    return context.narrowest(feeds, context.beat_sizes(first, first.rows, whole_pixels=True), way)


@implementations.register
def _(op: Im2col, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    source, taps = feeds[0].stream, op.window.taps

    def way(size: int) -> Feed | None:
        patches = im2col(context.convert_width(feeds[0], size), op.window, op.fill, context)
        if patches is None or taps == 1:
            return patches
        return select_channels(patches, np.arange(op.output.channels).reshape(-1, taps).T.ravel())

    rows = source.rows + max(0, op.output.height - op.inputs[0].height)
    return context.narrowest(feeds, context.beat_sizes(source, rows, whole_pixels=taps > 1), way)


@implementations.register
def _(op: DepthToSpace, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    source, (rows, columns) = feeds[0].stream, op.block

    def way(size: int) -> Feed:
        pixels = context.convert_width(feeds[0], size)
        phases = [
            select_channels(pixels, indices) for indices in np.arange(source.channels).reshape(rows, -1)
        ]
        output = replace(_wider(_taller(phases[0].stream, rows), columns), channels=op.output.channels)
        return Interleave(phases, output, context.target).feed if rows > 1 else phases[0].view(output)

    if rows == 1 and source.channels > LONG_PIXEL:
        # The values are in order already, so a long pixel need not be held whole.
        wider = replace(_wider(source, columns), channels=op.output.channels)
        sizes = [size for size in context.beat_sizes(wider, wider.rows) if source.channels % size == 0]
        return context.narrowest(
            feeds, sizes, lambda size: context.convert_width(feeds[0], size).view(replace(wider, beat=size))
        )
    return context.narrowest(feeds, context.beat_sizes(source, source.rows * rows, whole_pixels=True), way)


@implementations.register
def _(op: Upsample, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    source, (rows, columns) = feeds[0].stream, op.block

    def tall(size: int) -> Feed:
        feed = context.convert_width(feeds[0], size)
        return repeat(feed, _taller(feed.stream, rows), feed.stream.row_beats, rows, context)

    def by_wiring(size: int) -> Feed:
        doubled = select_channels(tall(size), np.tile(np.arange(source.channels), columns))
        return doubled.view(replace(_wider(doubled.stream, columns), channels=source.channels))

    def by_repeating(size: int) -> Feed:
        feed = tall(size)
        return repeat(feed, _wider(feed.stream, columns), feed.stream.pixel_beats, columns, context)

    yield from context.narrowest(
        feeds, context.beat_sizes(source, source.rows * rows, whole_pixels=True), by_wiring
    )
    if sizes := [size for size in context.beat_sizes(source, source.rows * rows) if size <= source.channels]:
        yield from context.narrowest(feeds, sizes, by_repeating)
