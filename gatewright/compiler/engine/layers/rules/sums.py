"""Layers for tables, sums and products of values, and for sums over pixels."""

from operator import itemgetter

import numpy as np

from gatewright.compiler.engine.layers.axes import (
    Axis,
    Phase,
    resampled_axis,
)
from gatewright.compiler.engine.layers.builder import LayerBuilder, fuse
from gatewright.compiler.engine.layers.layer import Layer, Matrix, PostStage
from gatewright.compiler.engine.layers.maps import MapView, joined
from gatewright.compiler.engine.layers.weights import weight_tiles
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.ir.ops.elementwise import Elementwise

STEPS_BY_COPY = 10  # for one term of a sum: its copy, and then each digit of its weights


@fuse.register
def _(op: ops.Lookup, builder: LayerBuilder) -> None:
    layer = builder.join(op, op.inputs[0], lambda layer: layer.pool_taps == 1 and layer.table is None)
    layer.stages[-1].table = op.table


@fuse.register
def _(op: Elementwise, builder: LayerBuilder) -> None:
    # A second stage takes just two bytes, and pays for its second trip only by joining a layer.
    spreads = not op.needs_whole_frame and any(each.channels < op.output.channels for each in op.inputs)
    if isinstance(op, ops.Add) and (
        len(op.inputs) != 2 or spreads or any(each.is_wide for each in op.inputs)
    ):
        _add_in_array(builder, op)
        return

    # The operand passes the array unchanged, so the input that needs the array's help is the other.
    def need(index: int) -> tuple[bool, ...]:
        tensor = op.inputs[index]
        is_latest = bool(builder.open) and tensor == next(reversed(builder.open))
        is_full, is_narrow = tensor.pixels == op.output.pixels, tensor.channels < op.output.channels
        return is_full, is_narrow, is_latest, tensor in builder.open, tensor not in builder.maps

    index = max(0, 1, key=need)
    source, other = op.inputs[index], op.inputs[1 - index]
    spread = np.zeros(op.output.channels, int)
    if other.channels < op.output.channels:
        operand = builder.copied(builder.view(other).selected(spread), other, "spread")
    else:
        operand = builder.aligned(other)
    if source.channels < op.output.channels:
        layer = builder.start(op, builder.view(source).selected(spread))
    else:
        layer = builder.join(op, source, lambda layer: layer.is_plain)
    layer.operand, layer.operand_index = operand, 1 - index
    layer.stages.append(PostStage(op))


def _add_in_array(builder: LayerBuilder, op: ops.Add) -> None:
    """Upper bytes come first and lower ones last, so that each digit of the weights reads few blocks."""
    terms = []
    for tensor, weights in zip(op.inputs, op.weights, strict=True):
        if tensor.is_wide:
            upper, lower = builder.planes[tensor]
            terms += [(0, upper, 256 * weights), (2, lower, weights)]
        else:
            terms.append((1, tensor, weights))
    terms.sort(key=itemgetter(0))
    views = [_spread(builder, tensor, op.output) for _, tensor, _ in terms]
    layer = builder.start(op, joined(views))
    layer.matrix, layer.stages = Matrix.of_sum([weights for *_, weights in terms]), [PostStage(op)]
    tiles = weight_tiles(layer, layer.matrix, builder.config.channels)
    if sum(tile.steps for tile in tiles) > STEPS_BY_COPY * len(tiles) * len(views):
        # The array steps at one pitch, so it would walk through all that lies between uneven terms.
        layer.source = joined([builder.copied(view, op.output, "term") for view in views])


def _spread(builder: LayerBuilder, tensor: Tensor, like: Tensor) -> MapView:
    """Broadcast to that shape."""
    view = builder.aligned(tensor) if tensor.channels > 1 else builder.view(tensor)
    if tensor.pixels < like.pixels:
        layer = builder.identity(view, tensor)
        rows, columns = (Axis(1, [Phase(size, source_step=0)]) for size in like.shape[:2])
        layer.axes = rows, columns
        view = builder.next_step(layer, "spread")
    return view.selected(np.arange(like.channels) % tensor.channels)


@fuse.register
def _(op: ops.GlobalSum, builder: LayerBuilder) -> None:
    (source,) = op.inputs
    rows, columns = (Axis(size, [Phase(1)], size) for size in source.shape[:2])
    layer = _weigh_pixels(builder, op)
    layer.axes, layer.sums_pixels = (rows, columns), True


@fuse.register
def _(op: ops.Resample, builder: LayerBuilder) -> None:
    (source,) = op.inputs
    layer = _weigh_pixels(builder, op)
    layer.axes = resampled_axis(source.height, op.rows), resampled_axis(source.width, op.columns)


def _weigh_pixels(builder: LayerBuilder, op: ops.Accumulating) -> Layer:
    (source,) = op.inputs
    layer = builder.start(op, builder.aligned(source))
    if source.is_wide:
        layer.matrix = Matrix.diagonal(np.ones(source.channels, np.int8)).on_planes(source.channels)
    layer.stages = [PostStage(op)]
    return layer
