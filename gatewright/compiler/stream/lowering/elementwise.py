"""Ops that work on each value by itself: tables, sums and products."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gatewright.compiler.codegen.verilog import Value, resized
from gatewright.compiler.datapath import Datapath, Signal, Sum
from gatewright.compiler.datapath.builder import Table
from gatewright.compiler.datapath.multiply import multiply
from gatewright.compiler.datapath.requantizer import as_signal, requantize
from gatewright.compiler.ir.ops import Add, Constant, Lookup, Mul
from gatewright.compiler.stream.body import Body
from gatewright.compiler.stream.kernel import Feed, Stream
from gatewright.compiler.stream.lowering.context import Context, chunks, implementations
from gatewright.compiler.stream.lowering.layout import repeat
from gatewright.compiler.stream.pipeline import Pipeline
from gatewright.compiler.stream.semantics import Combination, Entries, StoredBeats


@implementations.register
def _(op: Lookup, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    def way(size: int) -> Feed:
        feed = context.convert_width(feeds[0], size)
        values = feed.stream.lane_values if op.table.ndim > 1 else 1
        tables = op.table.reshape(-1, values, op.table.shape[-1])

        def build(body: Body, beats: list[list[Value]]) -> list[Value]:
            compute = body.compute()
            path, codes = compute.path, compute.data(chunks(beats[0], size // values))
            turn = compute.counter("channel", "reserved", len(tables))
            entries = []
            for code, own in zip(codes, tables.swapaxes(0, 1), strict=True):
                # One ROM holds the tables of all the channels that take turns at this place in the beat.
                address = path.join(turn, code, code.bits, (0, own.size - 1)) if turn else code
                entries.append(as_signal(path, path.read(Table(address, own.ravel()), name="entry")))
            return [
                resized(value, op.output.bits)
                for value in compute.finish("entries", entries, Entries(tables))
            ]

        return Pipeline(
            [feed], replace(feed.stream, bits=op.output.bits), context.target, "table", build
        ).feed

    return context.narrowest(feeds, context.beat_sizes(feeds[0].stream, feeds[0].stream.rows), way)


@implementations.register
def _(op: Constant, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    def way(size: int) -> Feed:
        feed = context.convert_width(feeds[0], size)
        output, rows = replace(feed.stream, bits=op.output.bits), op.values.reshape(len(op.values), -1)
        values = np.pad(rows, ((0, 0), (0, -rows.shape[1] % size))).reshape(-1, size)

        def build(body: Body, beats: list[list[Value]]) -> list[Value]:
            compute = body.compute()
            path, beat = compute.path, compute.counter("beat", "reserved", len(values))
            codes = [as_signal(path, path.read(Table(beat, column), name="code")) for column in values.T]
            return [
                resized(value, output.bits) for value in compute.finish("codes", codes, StoredBeats(values))
            ]

        return Pipeline([feed], output, context.target, "constant", build, knows_height=True).feed

    return context.narrowest(feeds, context.beat_sizes(feeds[0].stream, feeds[0].stream.rows), way)


@implementations.register
def _(op: Add | Mul, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    largest = max((feed.stream for feed in feeds), key=lambda stream: stream.rows * stream.width)
    full = replace(
        largest,
        channels=op.output.channels,
        lag=max(feed.stream.lag for feed in feeds),
        lead=max(feed.stream.lead for feed in feeds),
    )

    def way(size: int) -> Feed:
        output = replace(full, beat=size, bits=op.output.bits)

        def build(body: Body, beats: list[list[Value]]) -> list[Value]:
            compute = body.compute()
            inputs = zip(*(compute.data(chunks(beat, output.lanes)) for beat in beats), strict=True)
            address = compute.counter("channel", "reserved", output.pixel_beats)
            channels = np.arange(output.channels).reshape(output.pixel_beats, -1).T
            codes = [
                requantize(
                    compute.path,
                    _accumulator(op, compute.path, operands, own, address),
                    op.requantize,
                    own,
                    address,
                )
                for operands, own in zip(inputs, channels, strict=True)
            ]
            constants = op.weights if isinstance(op, Add) else -op.input_zeros
            return compute.finish("math", codes, Combination(constants, isinstance(op, Mul), op.requantize))

        inputs = [_broadcast(feed, output, context) for feed in feeds]
        name = type(op).__name__.lower()
        return Pipeline(inputs, output, context.target, name, build, knows_height=op.needs_whole_frame).feed

    return context.narrowest(feeds, context.beat_sizes(full, full.rows), way)


def _accumulator(
    op: Add | Mul, path: Datapath, inputs: Sequence[Signal], channels: np.ndarray, address: Signal | None
) -> Sum:
    def read(values: np.ndarray) -> Signal | int:
        return path.read(Table(address, values[channels]), inputs[0].stage)

    if isinstance(op, Add):
        return sum(
            (multiply(path, Sum() + x, read(weights)) for x, weights in zip(inputs, op.weights, strict=True)),
            Sum(),
        )
    left, right = (
        path.total(Sum() + x + read(-zeros)) for x, zeros in zip(inputs, op.input_zeros, strict=True)
    )
    return multiply(path, Sum() + left, right)


def _broadcast(feed: Feed, like: Stream, context: Context) -> Feed:
    """`feed` repeated to the shape and beat of `like`."""
    source, wanted = feed.stream, replace(like, bits=feed.stream.bits)
    if (source.rows, source.width) != (like.rows, like.width):
        vector = context.convert_width(feed, like.lane_values)
        pixels = like.beats() // like.pixel_beats
        repeated = repeat(
            vector,
            replace(wanted, width=pixels, rows=1, beat=like.lane_values),
            like.pixel_beats,
            pixels,
            context,
        )
        return repeated.view(wanted, list(range(like.lane_values)) * like.lanes)
    if source.channels != like.channels:
        plane = context.convert_width(feed, like.lanes)
        repeated = repeat(
            plane, replace(plane.stream, channels=like.pixel_beats), 1, like.pixel_beats, context
        )
        return repeated.view(wanted, np.repeat(range(like.lanes), like.lane_values).tolist())
    return context.convert_width(feed, like.beat)
