"""The product of two maps. The second is kept whole, and runs past each pixel of the first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from gatewright.compiler.codegen.verilog import Value
from gatewright.compiler.datapath import Sum
from gatewright.compiler.datapath.multiply import multiply
from gatewright.compiler.datapath.requantizer import requantize
from gatewright.compiler.ir.ops import MatMul
from gatewright.compiler.ir.ops.matmul import MIDDLE
from gatewright.compiler.stream.body import Body
from gatewright.compiler.stream.controllers import Fold
from gatewright.compiler.stream.kernel import Feed
from gatewright.compiler.stream.lowering.context import Context, chunks, divisors, implementations
from gatewright.compiler.stream.lowering.folding import accumulate
from gatewright.compiler.stream.lowering.layout import repeat
from gatewright.compiler.stream.pipeline import Pipeline
from gatewright.compiler.stream.semantics import DotProducts


@implementations.register
def _(op: MatMul, feeds: Sequence[Feed], context: Context) -> Iterator[Feed]:
    matrix = op.inputs[1]
    sizes = sorted(
        {*divisors(matrix.channels), *(lanes * matrix.channels for lanes in divisors(matrix.width))}
    )
    fast = [size for size in sizes if op.macs // size <= context.interval]
    return (_product(op, feeds, size, context) for size in islice(fast or sizes[-1:], 2))


def _product(op: MatMul, feeds: Sequence[Feed], size: int, context: Context) -> Feed:
    """`size` weights take part in each clock."""
    (source, matrix), weights = op.inputs, context.convert_width(feeds[1], size)
    lanes, values, steps = weights.stream.lanes, weights.stream.lane_values, weights.stream.beats()
    reach, outputs = (values, lanes) if op.transposes else (lanes, values)
    rounds = source.channels // reach
    fold = Fold(1 if op.transposes else steps // rounds, rounds, hold=False)

    codes = context.convert_width(feeds[0], reach)
    item = rounds if op.transposes else 1
    codes = repeat(codes, replace(codes.stream, channels=steps * reach), item, steps // rounds, context)
    paced = replace(codes.stream, channels=matrix.size, bits=matrix.bits, beat=size)
    weights = repeat(weights, paced, steps, source.pixels, context)

    def build(body: Body, beats: list[list[Value]]) -> list[Value]:
        compute, pixels = body.compute(), chunks(beats[1], lanes)
        path = compute.path
        centred = [path.total(Sum() + code + -op.input_zero) for code in compute.data([beats[0]])]
        sums = []
        for own in pixels if op.transposes else zip(*pixels, strict=True):
            signed = (Sum() + path.saturate(code, 0, 1, 255) + -MIDDLE for code in compute.data([own]))
            sums.append(sum((multiply(path, *pair) for pair in zip(signed, centred, strict=True)), Sum()))
        if rounds > 1:
            strobes, high = (
                (compute.strobe("stepped"), compute.strobe("opened")),
                int(op.accumulator_range()[1][0]),
            )
            sums = [accumulate(path, each, strobes, fold, -high, high) for each in sums]
        channels = np.arange(op.output.channels).reshape(-1, outputs)
        address = compute.counter("channel", "reserved", len(channels))
        results = [
            requantize(path, each, op.requantize, own, address)
            for each, own in zip(sums, channels.T, strict=True)
        ]
        return compute.finish("math", results, DotProducts(op.input_zero, op.requantize))

    output = replace(codes.stream, channels=op.output.channels, bits=op.output.bits, beat=outputs)
    summary = f"{size} products a clock"
    return Pipeline(
        [codes, weights], output, context.target, summary, build, fold=fold, knows_height=True
    ).feed
