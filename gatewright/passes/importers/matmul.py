"""Gemm and MatMul. By a constant, they are 1x1 convolutions."""

from math import prod
from string import ascii_uppercase

import numpy as np

from gatewright.compiler.ir import layers
from gatewright.passes.importers.arithmetic import affine
from gatewright.passes.importers.attention import multiplied
from gatewright.passes.importers.einsum import contracted
from gatewright.passes.importers.importer import Importer, imports
from gatewright.passes.importers.node import LayoutError, SourceNode, UnsupportedError
from gatewright.passes.importers.view import View, offsets


@imports("MatMul")
def matmul(importer: Importer, node: SourceNode) -> View:
    """By a constant matrix or a stack of them, on either side, it becomes a Conv.
    Of two tensors, ahead of a Conv or Gemm and with up to 64 heads, it becomes a MatMul for each head."""
    return _product(importer, node, [False, False]).reshaped(importer.shape(node.outputs[0]))


@imports("Gemm")
def gemm(importer: Importer, node: SourceNode) -> View:
    """As MatMul."""
    if any(len(importer.shape(name)) != 2 for name in node.inputs[:2]):
        raise UnsupportedError("its operands are not matrices", "use MatMul")
    product = _product(importer, node, [bool(node.attribute(name)) for name in ("transA", "transB")])
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    bias = np.zeros(1) if node.optional(2, "bias") is None else node.constant(2, "bias")
    return affine(importer, product, alpha, beta * bias.astype(np.float64))


def _product(importer: Importer, node: SourceNode, transposed: list[bool]) -> View:
    """With the constant on the left, it is the transpose of the product of the transposes."""
    if all(name in node.variables for name in node.inputs[:2]):
        return _of_two(importer, node, transposed)
    is_left = node.inputs[0] not in node.variables
    variable, constant = (1, 0) if is_left else (0, 1)
    view, matrix = importer.view(node.inputs[variable]), node.constant(constant, "second operand")
    view = view.swapped() if transposed[variable] != is_left else view
    matrix = matrix.swapaxes(-1, -2) if matrix.ndim > 1 and transposed[constant] != is_left else matrix
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    product = _along_channels(importer, view, matrix)
    if product is None:
        stack = ascii_uppercase[: max(len(view.axes), matrix.ndim) - 2]
        view, matrix = view.with_rank(len(stack) + 2), matrix[(None,) * (len(stack) + 2 - matrix.ndim)]
        product = contracted(importer, view, f"{stack}ij", matrix, f"{stack}jk", f"{stack}ik")
    return product.swapped() if is_left else product


def _of_two(importer: Importer, node: SourceNode, transposed: list[bool]) -> View:
    importer.require_layer_after()
    views = list(map(importer.view, node.inputs[:2]))
    stack = ascii_uppercase[: max(0, *(len(view.axes) - 2 for view in views))]
    terms = [
        (stack + (own[::-1] if is_transposed else own))[-len(view.axes) :] if len(view.axes) > 1 else "j"
        for view, own, is_transposed in zip(views, ("ij", "jk"), transposed, strict=True)
    ]
    return multiplied(
        importer, views, terms, stack + "".join(each for each in "ik" if each in "".join(terms))
    )


def _along_channels(importer: Importer, view: View, matrix: np.ndarray) -> View | None:
    """If one matrix weighs all the channels of each pixel, once the feature map is in order."""
    if prod(matrix.shape[:-2]) > 1:
        return None
    *outer, inner = view.axes
    if not any(outer):
        tensor = importer.arrange(view, "N" * len(outer) + "C")
    elif all(part.letter == "C" for part in inner) and view.shape[-1] == view.tensor.channels:
        tensor = importer.select(view.tensor, offsets(inner))
    else:
        try:
            if all(part.letter != "C" for part in inner) or not view.layout().endswith("C"):
                return None
            tensor = importer.arrange(view, view.layout())
        except LayoutError:
            return None
        *outer, _ = View.plain(tensor, view.layout()).axes
    result = importer.add(layers.Conv, tensor, matrix.reshape(view.shape[-1], -1).T[:, :, None, None])
    return View(result, (*outer, *View.plain(result, "C").axes))
