"""Layers that take the greatest of pixels or of channels."""

from dataclasses import replace

import numpy as np

from gatewright.compiler.engine.layers import windows
from gatewright.compiler.engine.layers.builder import LayerBuilder, fuse
from gatewright.compiler.engine.layers.layer import Layer, Matrix
from gatewright.compiler.engine.layers.maps import MapView, joined
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.ops import Window
from gatewright.compiler.targets.cells import ceil_div

POOL_SPLIT = 4  # Past this many taps more than its two axes have together, a pool is cheaper as two.


@fuse.register
def _(op: ops.ChannelMax, builder: LayerBuilder) -> None:
    view, runs, lanes = builder.view(op.inputs[0]), op.output.channels, builder.config.channels
    if 1 < runs < lanes and op.size > 2 * lanes:
        # Long runs, such as heads, are shortened where they lie. Then they share the steps.
        parts = [view.selected(run) for run in np.arange(runs * op.size).reshape(runs, -1)]
        view = joined([builder.next_step(_pool_channels(builder, op, part, 1)) for part in parts])
    while len((layer := _pool_channels(builder, op, view, runs)).matrix.weights) > runs:
        view = builder.next_step(layer)
    builder.open[op.output], layer.fused = layer, builder.free_ops(op)


def _pool_channels(builder: LayerBuilder, op: Op, view: MapView, runs: int) -> Layer:
    """It lays the candidates for a result in one lane of neighbouring blocks, and pools those."""
    lanes = builder.config.channels
    candidates, kept = windows.channel_pool(runs, len(view.places) // runs, lanes)
    if not _lies_so(builder, view, candidates.ravel()):
        view = builder.copied(view.selected(candidates.ravel()), op.output, "candidates")
    layer = builder.identity(view, op.output)
    layer.pooled_blocks = candidates.shape[1]
    block, lane = divmod(np.arange(runs * kept)[:, None], lanes)
    channels = block * layer.pooled_blocks * lanes + lane
    layer.matrix = replace(Matrix.diagonal(np.ones(len(channels), np.int8)), channels=channels)
    return layer


def _lies_so(builder: LayerBuilder, view: MapView, candidates: np.ndarray) -> bool:
    """A layer without a table leaves its least code in the spare lanes, which is as good as a repeat."""
    count = len(view.places)
    if not view.is_aligned or not np.array_equal(candidates, np.arange(len(candidates)).clip(max=count - 1)):
        return False
    makers = (layer for layer in reversed(builder.layers) if view.maps == [layer.result])
    return count == len(candidates) or any(
        each.table is None and each.result.channels == count for each in makers
    )


@fuse.register
def _(op: ops.MaxPool, builder: LayerBuilder) -> None:
    window, (source,) = op.window, op.inputs
    if builder.can_join(source, lambda layer: _takes_pool(builder, layer, window)):
        layer = builder.join(op, source, lambda _: True)
        layer.axes = windows.pooled_axes(layer.axes, window)
        return
    # The pools of a spatial pyramid grow from one another.
    for other in builder.uses.users(source):
        is_made = other.output in builder.open or other.output in builder.views
        if (
            is_made
            and isinstance(other, ops.MaxPool)
            and (rest := windows.pool_after(other.window, op.window))
        ):
            source, window = min((source, window), (other.output, rest), key=lambda each: each[1].taps)
    is_split = window.taps > sum(window.kernel) + POOL_SPLIT
    _pool(builder, op, source, [window.one_axis(axis) for axis in (0, 1)] if is_split else [window])


@fuse.register
def _(op: ops.GlobalMax, builder: LayerBuilder) -> None:
    steps = []
    for axis, size in enumerate(op.inputs[0].shape[:2]):
        while size > 1:
            taps = min(size, windows.LONGEST_POOL)
            pads = 0, 0, -size % taps, -size % taps
            steps.append(Window((taps, taps), (taps, taps), pads=pads).one_axis(axis))
            size = ceil_div(size, taps)
    _pool(builder, op, op.inputs[0], steps or [Window()])


def _takes_pool(builder: LayerBuilder, layer: Layer, window: Window) -> bool:
    """If no sum is made twice, pixels still go side by side, and the sums take one instruction."""
    if not layer.is_plain or any(window.pads) or layer.weights:
        return False
    rows, columns = windows.pooled_axes(layer.axes, window)
    words = len(layer.source.span) * rows.reach(rows.taps) * columns.reach(columns.taps)
    return (
        all(window.span(axis) <= window.strides[axis] for axis in (0, 1))
        and columns.phases[0].source_step <= windows.LONGEST_WIDE_STEP
        and words <= min(builder.config.weight_rows // 2, builder.config.buffer_words // 8)
    )


def _pool(builder: LayerBuilder, op: Op, source: Tensor, steps: list[Window]) -> None:
    view = builder.aligned(source)
    for window in steps[:-1]:
        layer = builder.identity(view, op.output)
        layer.axes = windows.pooled_axes(layer.axes, window)
        view = builder.next_step(layer)
    layer = builder.start(op, view)
    layer.axes = windows.pooled_axes(layer.axes, steps[-1])
