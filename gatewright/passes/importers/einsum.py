"""Einsum. Of a tensor and a constant, it is a grouped 1x1 convolution."""

from math import prod
from string import ascii_letters

import numpy as np

from gatewright.compiler.ir import layers
from gatewright.passes.importers.attention import multiplied
from gatewright.passes.importers.axes import channel_axis, channel_table, in_channels, numbered
from gatewright.passes.importers.importer import Importer, imports
from gatewright.passes.importers.node import SourceNode, UnsupportedError
from gatewright.passes.importers.view import View


@imports("Einsum")
def einsum(importer: Importer, node: SourceNode) -> View:
    """Of a tensor and a constant, or a matrix product of two tensors. As MatMul."""
    if len(node.inputs) != 2:
        raise UnsupportedError("it is not a product of two operands")
    *terms, result = _terms(node.attribute("equation"), [len(importer.shape(name)) for name in node.inputs])
    if all(name in node.variables for name in node.inputs):
        importer.require_layer_after()
        return multiplied(importer, list(map(importer.view, node.inputs)), terms, result)
    index = node.inputs.index(node.variables[0])
    view, constant = importer.view(node.inputs[index]), node.constant(1 - index, "constant")
    return contracted(importer, view, terms[index], constant, terms[1 - index], result)


def _terms(equation: str, ranks: list[int]) -> list[str]:
    """A letter for each axis of each operand and of the result, with nothing left implicit."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    counts = [
        rank + 3 - len(term) if "..." in term else 0
        for term, rank in zip(left.split(","), ranks, strict=True)
    ]
    dots = spare[: max(counts)]
    if not arrow:
        result = "..." + "".join(
            sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
        )
    terms = [
        term.replace("...", dots[len(dots) - count :])
        for term, count in zip(left.split(","), counts, strict=True)
    ]
    return [*terms, result.replace("...", dots)]


def contracted(
    importer: Importer, view: View, own: str, constant: np.ndarray, other: str, result: str
) -> View:
    """np.einsum(f"{own},{other}->{result}", view, constant)"""
    if len(set(own)) < len(own):
        raise UnsupportedError("it takes a diagonal of its input")
    sizes = dict(zip(own, view.shape, strict=True))
    weighed = {letter for letter, size in zip(other, constant.shape, strict=True) if size > 1}
    summed = [letter for letter in own if letter not in result]
    kept = [letter for letter in own if letter in result and (sizes[letter] > 1 or letter not in weighed)]
    new = [letter for letter in result if letter not in kept]
    view = in_channels(
        importer, view, [own.index(letter) for letter in own if letter in summed or letter in weighed]
    )

    # Each channel of the kept axes is a group, which gets its own part of the constant.
    table = channel_table(view)
    order = "".join([*kept, *new, *summed])
    weights = np.einsum(f"{own},{other}->{order}", np.ones(table.shape), constant.astype(np.float64))
    groups, inputs = prod(weights.shape[: len(kept)]), prod(weights.shape[len(kept) + len(new) :])
    table = np.einsum(f"{own}->{''.join([*kept, *summed])}", table)
    table = np.broadcast_to(table, weights.shape[: len(kept)] + weights.shape[len(kept) + len(new) :])
    source = importer.select(view.tensor, table.ravel())
    tensor = importer.add(layers.Conv, source, weights.reshape(-1, inputs, 1, 1), groups=groups)
    axes = [view.axes[own.index(letter)] for letter in kept] + [
        channel_axis(weights.shape[order.index(letter)]) for letter in new
    ]
    return numbered(tensor, axes).transposed([order.index(letter) for letter in result])
