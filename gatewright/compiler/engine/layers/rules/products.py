"""Layers for convolutions and products of matrices."""

import numpy as np

from gatewright.compiler.engine.layers import windows
from gatewright.compiler.engine.layers.axes import (
    whole_squares,
)
from gatewright.compiler.engine.layers.builder import LayerBuilder, fuse
from gatewright.compiler.engine.layers.layer import ComputedWeights, Matrix, PostStage
from gatewright.compiler.engine.layers.planes import BYTE_NAMES, byte_of
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.ops.matmul import MIDDLE

SIGNED = (np.arange(256).clip(1) - MIDDLE).astype(np.uint8)  # the weight that each code stands for


@fuse.register
def _(op: ops.Conv, builder: LayerBuilder) -> None:
    op, (source,) = op.without_idle_taps(), op.inputs
    flatten = builder.uses.private_producer(source)
    if (
        isinstance(flatten, ops.Flatten)
        and source in builder.open
        and op.groups == 1
        and not any(op.window.pads)
    ):
        # The whole map is this layer's window.
        layer = builder.join(op, source, lambda _: True)
        taps = layer.matrix.channels.T, layer.matrix.rows.T, layer.matrix.columns.T
        layer.matrix = Matrix(op.weights.reshape(len(op.weights), -1), *taps)
    elif windows.gains_from_im2col(op, builder.view(source), builder.config):
        im2col = Matrix.of_im2col(op.window.kernel, source.channels)
        gathering = builder.slide(op, builder.without_repeats(source), im2col, op.window, op.input_zero)
        layer = builder.start(op, builder.step_result(gathering, "windows"))
        layer.fused, gathering.fused = gathering.fused, []
        origin, weights = (
            np.zeros((1, 1), int),
            op.weights.transpose(0, 2, 3, 1).reshape(len(op.weights), -1),
        )
        layer.matrix = Matrix(weights, np.arange(weights.shape[1])[None], origin, origin)
    else:
        view = builder.aligned(source) if op.groups > 1 else builder.without_repeats(source)
        matrix, fill = Matrix.of_conv(op), op.input_zero
        if source.is_wide:
            matrix = matrix.on_planes(source.channels)
            fill = np.concatenate([byte_of(fill, byte) for byte in BYTE_NAMES])
        layer = builder.slide(op, view, matrix, op.window, fill)
    layer.stages = [PostStage(op)]


@fuse.register
def _(op: ops.MatMul, builder: LayerBuilder) -> None:
    (source, matrix), lanes = op.inputs, builder.config.channels
    signing = builder.identity(builder.view(matrix), matrix)
    signing.axes, signing.fill = whole_squares(*matrix.shape[:2], lanes), np.full(matrix.channels, MIDDLE)
    # Lanes past the last channel must weigh nothing, as they do under a table for each channel.
    is_ragged = op.transposes and matrix.channels % lanes
    signing.stages = [PostStage(table=np.tile(SIGNED, (matrix.channels, 1)) if is_ragged else SIGNED)]
    weights = builder.next_step(signing, "weights").anchor
    layer = builder.start(op, builder.aligned(source))
    layer.matrix = Matrix.diagonal(np.zeros(op.output.channels, np.int8))
    layer.weights = ComputedWeights(weights, matrix.pixels, op.transposes, builder.config.loads_weights)
    layer.stages = [PostStage(op)]
