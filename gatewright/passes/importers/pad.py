"""Pad, in every mode."""

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.ir.ops import Window
from gatewright.passes.importers.channels import pick
from gatewright.passes.importers.importer import Importer, imports
from gatewright.passes.importers.node import LayoutError, SourceNode, UnsupportedError
from gatewright.passes.importers.view import View


@imports("Pad")
def pad(importer: Importer, node: SourceNode) -> View:
    """Every mode. Folds into a window, or becomes Im2col or Resample."""
    try:
        image = importer.any_layout(node.inputs[0])
    except LayoutError:
        image = importer.channels_first(node.inputs[0])
    shape = importer.shape(node.inputs[0])
    mode = node.choice("mode", "constant", "edge", "reflect", "wrap")
    amounts = np.zeros((2, len(shape)), np.int64)
    amounts[:, node.integers(3, "axes", range(len(shape)))] = node.constant(1, "pads").reshape(2, -1)
    if mode != "constant":
        indices = {}
        for axis, (first, last) in enumerate(amounts.T.tolist()):
            kept = np.arange(max(-first, 0), shape[axis] - max(-last, 0))
            indices[axis] = np.pad(kept, (max(first, 0), max(last, 0)), mode) if kept.size else kept
        return pick(importer, image, indices)
    value = node.optional(2, "value")
    fill = 0.0 if value is None else float(value.item())
    if not abs(fill) < 1e30:
        raise UnsupportedError("it pads with infinity", "let the pool after it do the padding")
    tensor, (before, after) = image.tensor, amounts.tolist()
    pads = image.pair(before, 0) + image.pair(after, 0)
    if any(pads):
        tensor = importer.add(layers.Im2col, tensor, Window(pads=pads), fill)
    if "C" in image.layout:
        axis = image.layout.index("C")
        tensor = _pad_channels(importer, tensor, before[axis], after[axis], fill)
    return image.view(tensor)


def _pad_channels(importer: Importer, tensor: Tensor, before: int, after: int, fill: float) -> Tensor:
    indices = np.arange(-before, tensor.channels + after)
    outside = (indices < 0) | (indices >= tensor.channels)
    if outside.any():
        first = importer.select(tensor, np.zeros(1))
        filler = importer.add(layers.Affine, first, gain=np.zeros(1), bias=np.full(1, fill))
        indices[outside] = tensor.channels
        tensor = importer.add(ops.Concat, (tensor, filler))
    return importer.select(tensor, indices)
