from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.layers import Affine, Conv, Function
from gatewright.compiler.ir.ops import Concat, SelectChannels
from gatewright.passes.rewrite.base import Links, Rewrite


@dataclass(frozen=True)
class FoldSelections(Rewrite):
    """Reorder a convolution's weights in place of the channels before or after it."""

    name = "fold-selections"

    def rewrite(self, layer: Op, links: Links) -> list[Op] | None:
        parts = tuple(_part_behind(tensor, links) for tensor in layer.inputs)
        if parts != layer.inputs:
            return [replace(layer, inputs=parts)]
        source = layer.inputs[0]
        before, private = links.producer(source), links.private_producer(source)
        if isinstance(layer, Conv) and isinstance(before, SelectChannels):
            order = np.argsort(before.indices)
            if layer.groups == 1 and np.array_equal(
                before.indices[order], np.arange(before.inputs[0].channels)
            ):
                return [replace(layer, inputs=before.inputs, weights=layer.weights[:, order])]
        if not isinstance(layer, SelectChannels):
            return None
        indices = layer.indices
        if isinstance(before, SelectChannels):
            return [replace(layer, inputs=before.inputs, indices=before.indices[indices])]
        if len(np.unique(indices)) < len(indices) or private is None:
            return None
        if isinstance(private, Conv) and private.groups == 1:
            return [private.with_channels(indices, name=layer.name, weights=private.weights[indices])]
        if isinstance(private, Affine | Function) and _follows_conv(private, links):
            earlier = replace(layer, name=links.fresh_name(layer.name), inputs=private.inputs)
            if isinstance(private, Affine):
                private = private.with_channels(indices, inputs=(earlier.output,))
            return [earlier, replace(private, name=layer.name, inputs=(earlier.output,))]
        return None


def _part_behind(tensor: Tensor, links: Links) -> Tensor:
    """The input of a Concat, if the tensor only picks that out again. Heads pass from op to op that way."""
    selection = links.producer(tensor)
    if isinstance(selection, SelectChannels) and isinstance(
        concat := links.producer(selection.inputs[0]), Concat
    ):
        starts = accumulate((part.channels for part in concat.inputs), initial=0)
        for part, start in zip(concat.inputs, starts, strict=False):
            if np.array_equal(selection.indices, start + np.arange(part.channels)):
                return part
    return tensor


def _follows_conv(layer: Op | None, links: Links) -> bool:
    while isinstance(layer, Affine | Function):
        layer = links.private_producer(layer.inputs[0])
    return isinstance(layer, Conv) and layer.groups == 1
