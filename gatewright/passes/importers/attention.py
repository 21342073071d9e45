"""Products of two tensors, as in attention. Each head becomes a MatMul of its own."""

from functools import reduce
from itertools import chain
from math import prod

import numpy as np

from gatewright.compiler.ir import layers
from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.ir.ops.matmul import LONGEST_WIDE_SUM
from gatewright.passes.importers.axes import (
    channel_axis,
    channel_table,
    in_one_row,
    is_all_pixels,
    numbered,
    runs_over,
)
from gatewright.passes.importers.importer import Importer
from gatewright.passes.importers.node import UnsupportedError
from gatewright.passes.importers.resize import pick_pixels
from gatewright.passes.importers.view import View

MOST_HEADS = 64


def multiplied(importer: Importer, views: list[View], terms: list[str], result: str) -> View:
    """np.einsum(f"{terms[0]},{terms[1]}->{result}", *views)"""
    sizes = [dict(zip(term, view.shape, strict=True)) for term, view in zip(terms, views, strict=True)]
    heads, summed = (
        [letter for letter in terms[0] if letter in terms[1] and (letter in result) == is_kept]
        for is_kept in (True, False)
    )
    free = [[letter for letter in term if letter not in heads + summed] for term in terms]
    order = [*heads, *free[0], *free[1]]
    if sorted(order) != sorted(result) or any(len(set(term)) < len(term) for term in terms):
        raise UnsupportedError("it is not a product of matrices")

    def matrices(view: View, term: str, own: list[str]) -> View:
        groups = [*([letter] for letter in heads), own, summed]
        return View(
            view.tensor,
            tuple(tuple(chain(*(view.axes[term.index(each)] for each in group))) for group in groups),
        )

    product = _stack_product(importer, *map(matrices, views, terms, free, strict=True))
    shape = tuple(max(each.get(letter, 1) for each in sizes) for letter in order)
    return product.reshaped(shape).transposed([order.index(letter) for letter in result])


def _stack_product(importer: Importer, left: View, right: View) -> View:
    """left @ right.mT. One side stays on its pixels, and the other becomes the weights."""
    if _is_source(right) and _is_matrix(left) and not (_is_source(left) and _is_matrix(right)):
        return _stack_product(importer, right, left).swapped()
    heads = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    if prod(heads) > MOST_HEADS:
        raise UnsupportedError(f"it has {prod(heads)} heads, and the hardware takes {MOST_HEADS}")
    (left, left_gain), (right, right_gain) = (_unscaled(importer, view) for view in (left, right))
    left = left if _is_source(left) else in_one_row(importer, left, -2)
    right = right if _is_matrix(right) else in_one_row(importer, right, -2)
    transposes = runs_over(right.axes[-1], "C") and is_all_pixels(right.axes[-2], right.tensor)

    def of_each_head(view: View) -> list[Tensor]:
        table = channel_table(view)
        channels = np.broadcast_to(table, heads + table.shape[-2:]).reshape(prod(heads), -1)
        return [importer.select(view.tensor, each) for each in channels]

    pairs = zip(of_each_head(left), of_each_head(right), strict=True)
    tensor = importer.joined(
        [_product(importer, *pair, transposes, left_gain * right_gain) for pair in pairs]
    )
    return numbered(tensor, [*map(channel_axis, heads), left.axes[-2], channel_axis(right.shape[-2])])


def _is_source(view: View) -> bool:
    *heads, own, summed = view.axes
    return runs_over(own, "HW") and all(runs_over(axis, "C") for axis in (*heads, summed))


def _is_matrix(view: View) -> bool:
    return all(runs_over(axis, "C") for axis in view.axes[:-2]) and any(
        is_all_pixels(each.axes[-2], view.tensor) and runs_over(each.axes[-1], "C")
        for each in (view, view.swapped())
    )


def _unscaled(importer: Importer, view: View) -> tuple[View, float]:
    """A scale on the queries costs nothing once it is on the product."""
    layer = importer.producer(view.tensor)
    if not isinstance(layer, layers.Affine) or not layer.activation.is_identity or layer.bias.any():
        return view, 1
    is_scale = layers.is_uniform(layer.gain) and layer.gain[0] > 0
    return (view.on(layer.inputs[0]), layer.gain[0]) if is_scale else (view, 1)


def _product(importer: Importer, source: Tensor, matrix: Tensor, transposes: bool, gain: float) -> Tensor:
    def weighed(*inputs: Tensor) -> Tensor:
        return importer.add(layers.MatMul, inputs, transposes, gain=np.full(1, gain))

    if transposes or matrix.pixels <= LONGEST_WIDE_SUM:
        return weighed(source, matrix)
    # In parts, so that probabilities can have 16 bits.
    parts, (height, width, _) = [], matrix.shape
    down, across = max(LONGEST_WIDE_SUM // width, 1), min(width, LONGEST_WIDE_SUM)
    for rows in np.split(np.arange(height), range(down, height, down)):
        for columns in np.split(np.arange(width), range(across, width, across)):
            channels = importer.select(source, np.add.outer(rows * width, columns).ravel())
            parts.append(weighed(channels, pick_pixels(importer, matrix, rows, columns)))
    return reduce(lambda *pair: importer.add(layers.Sum, pair), parts)
