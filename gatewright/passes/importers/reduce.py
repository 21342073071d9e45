"""Means, sums and maxima along any axes."""

from collections.abc import Collection
from math import prod

import numpy as np

from gatewright.compiler.ir import layers
from gatewright.compiler.ir.ops import Window
from gatewright.passes.importers import pool
from gatewright.passes.importers.axes import between_blocks, block_of, channel_table, numbered
from gatewright.passes.importers.importer import Importer, imports
from gatewright.passes.importers.node import LayoutError, SourceNode
from gatewright.passes.importers.view import View


@imports("ReduceMean", "ReduceSum", "ReduceMax")
def reduction(importer: Importer, node: SourceNode) -> View:
    """A maximum across channels only ahead of a Conv or Gemm. Becomes a pool, a ChannelMax or a Conv."""
    view = importer.view(node.inputs[0])
    node.attribute("keepdims")  # The output's shape says it.
    every_axis = () if node.attribute("noop_with_empty_axes") else range(len(view.axes))
    axes = {range(len(view.axes))[axis] for axis in node.integers(1, "axes", every_axis)}
    if node.op_type == "ReduceMax" and any(part.letter == "C" for axis in axes for part in view.axes[axis]):
        importer.require_layer_after()
    result = reduced(importer, view, axes, is_maximum=node.op_type == "ReduceMax")
    if node.op_type == "ReduceSum":
        count = prod(view.shape[axis] for axis in axes)
        result = result.on(importer.add(layers.Affine, result.tensor, gain=np.full(1, float(count))))
    return result.reshaped(importer.shape(node.outputs[0]))


def reduced(importer: Importer, view: View, axes: Collection[int], is_maximum: bool = False) -> View:
    """The mean or the maximum, with a size of 1 along those axes."""
    try:
        block = block_of(view, axes)
    except LayoutError:
        view = View.plain(importer.arrange(view, view.layout()), view.layout())
        block = block_of(view, axes)
    down, across = (
        side if side < whole else 1 for side, whole in zip(block, view.tensor.shape, strict=False)
    )
    tensor = (pool.greatest if is_maximum else pool.average)(
        importer, view.tensor, Window(block, (down, across))
    )

    table = channel_table(view)
    members = prod(table.shape[axis] for axis in axes)
    groups = np.moveaxis(table, sorted(axes), range(-len(axes), 0)).reshape(-1, members)
    if members > 1 and is_maximum:
        tensor = pool.greatest_of_channels(importer, tensor, groups)
    else:
        tensor = importer.select(tensor, np.sort(groups).ravel())
        if members > 1:
            tensor = pool.mean_conv(
                importer, tensor, np.ones((len(groups), members, 1, 1)), Window(), len(groups)
            )
    return numbered(
        tensor, [() if index in axes else between_blocks(axis, block) for index, axis in enumerate(view.axes)]
    )
