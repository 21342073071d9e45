"""Gemm and MatMul by a constant, as 1x1 convolutions."""

import numpy as np

from gatewright.passes import layers
from gatewright.passes.importers.arithmetic import affine
from gatewright.passes.importers.importer import Importer, imports
from gatewright.passes.importers.node import Node, UnsupportedError
from gatewright.passes.importers.view import View, offsets


@imports("MatMul")
def matmul(importer: Importer, node: Node) -> View:
    view, matrix = importer.view(node.inputs[0]), node.constant(1, "second operand")
    if any(size > 1 for size in matrix.shape[:-2]):
        raise UnsupportedError("it multiplies by a stack of matrices")
    product = _multiply(importer, view, matrix.reshape(view.shape[-1], -1))
    return product.reshaped(importer.shape(node.outputs[0]))


@imports("Gemm")
def gemm(importer: Importer, node: Node) -> View:
    view, matrix = importer.view(node.inputs[0]), node.constant(1, "second operand")
    if (len(view.axes), matrix.ndim) != (2, 2):
        raise UnsupportedError("its operands are not matrices", "use MatMul")
    view = view.transposed((1, 0)) if node.attribute("transA") else view
    product = _multiply(importer, view, matrix.T if node.attribute("transB") else matrix)
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    bias = np.zeros(1) if node.optional(2, "bias") is None else node.constant(2, "bias")
    return affine(importer, product, alpha, beta * bias.astype(np.float64))


def _multiply(importer: Importer, view: View, matrix: np.ndarray) -> View:
    *outer, inner = view.axes
    if not any(outer):
        tensor = importer.arrange(view, "N" * len(outer) + "C")
    elif all(part.letter == "C" for part in inner) and view.shape[-1] == view.tensor.channels:
        tensor = importer.select(view.tensor, offsets(inner))
    else:
        raise UnsupportedError("it multiplies along the pixels of a feature map, not along its channels")
    result = importer.add(layers.Conv, tensor, matrix.T[:, :, None, None])
    return View(result, (*outer, *View.plain(result, "C").axes))
