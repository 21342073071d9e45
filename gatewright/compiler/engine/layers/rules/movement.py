"""Ops that only move values. Many are just a view of a map."""

from dataclasses import replace

import numpy as np

from gatewright.compiler.engine.layers.axes import (
    Axis,
    Phase,
    enlarged_axis,
    same_axis,
)
from gatewright.compiler.engine.layers.builder import LayerBuilder, fuse
from gatewright.compiler.engine.layers.layer import Matrix
from gatewright.compiler.engine.layers.maps import FeatureMap, joined
from gatewright.compiler.engine.layers.planes import Planes
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.ops import Window
from gatewright.compiler.targets.cells import ceil_div


@fuse.register
def _(op: ops.Constant, builder: LayerBuilder) -> None:
    builder.rename(op, FeatureMap.constant(op.output, builder.config.channels, op.values).view())


@fuse.register
def _(op: Planes, builder: LayerBuilder) -> None:
    builder.planes[op.output] = op.inputs


@fuse.register
def _(op: ops.Im2col, builder: LayerBuilder) -> None:
    (source,), window = op.inputs, op.window
    view = builder.without_repeats(source)
    if window == Window(view.fold, view.fold):
        builder.rename(op, replace(view, fold=(1, 1)))
    else:
        builder.slide(op, view, Matrix.of_im2col(window.kernel, source.channels), window, op.fill)


@fuse.register
def _(op: ops.Flatten, builder: LayerBuilder) -> None:
    (source,) = op.inputs
    view, window = builder.without_repeats(source), Window(source.shape[:2])
    if source.pixels == 1:
        builder.rename(op, view)
    else:
        builder.slide(op, view, Matrix.of_im2col(window.kernel, source.channels), window, np.zeros(0))


@fuse.register
def _(op: ops.JoinRows, builder: LayerBuilder) -> None:
    """The rows become channels first, since phases can differ in those but not in their rows."""
    (source,), (height, width, channels) = op.inputs, op.inputs[0].shape
    window, view = Window((height, 1)), builder.without_repeats(source)
    stacking = builder.slide(op, view, Matrix.of_im2col(window.kernel, channels), window, np.zeros(0))
    stacking.axes = stacking.axes[0], same_axis(width)
    layer = builder.start(op, builder.step_result(stacking, "rows"))
    layer.fused, stacking.fused = stacking.fused, []
    layer.matrix = Matrix.diagonal(np.ones(channels, np.int8))
    phases = [Phase(width, row * width, channel_offset=row * channels) for row in range(height)]
    layer.axes = same_axis(1), Axis(width, phases)


@fuse.register
def _(op: ops.Upsample, builder: LayerBuilder) -> None:
    (source,), (down, across) = op.inputs, op.block
    layer = builder.start(op, builder.view(source))
    layer.axes = enlarged_axis(source.height, down), enlarged_axis(source.width, across)


@fuse.register
def _(op: ops.DepthToSpace, builder: LayerBuilder) -> None:
    (source,), (down, across), channels = op.inputs, op.block, op.output.channels
    layer = builder.start(op, builder.view(source))
    layer.matrix = Matrix.diagonal(np.ones(channels, np.int8))
    rows = enlarged_axis(source.height, down, across * channels)
    layer.axes = rows, enlarged_axis(source.width, across, channels)


@fuse.register
def _(op: ops.SelectChannels, builder: LayerBuilder) -> None:
    builder.rename(op, builder.view(op.inputs[0]).selected(op.indices))


@fuse.register
def _(op: ops.Concat, builder: LayerBuilder) -> None:
    views = list(map(builder.view, op.inputs))
    for index, (tensor, view) in enumerate(zip(op.inputs, views, strict=True)):
        # Readers step through every block in between, so a storage that is mostly of no use stays out.
        storage = view.anchor.storage
        used = sum(len(each.places) for each in views if each.anchor.storage is storage)
        if 3 * ceil_div(used, builder.config.channels) < 2 * (storage.blocks - len(storage.maps) // 2):
            views[index] = builder.copied(view, tensor, "gathered")
    builder.rename(op, joined(views))
