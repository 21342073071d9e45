"""Work along any axes of a view, judged by which pixels and channels of the feature map they run over."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.ir.ops import Window
from gatewright.passes.importers.importer import Importer
from gatewright.passes.importers.node import LayoutError
from gatewright.passes.importers.view import MIXES_PIXELS, Axis, AxisFactor, View, offsets


def places(axis: Axis, letter: str) -> np.ndarray:
    """For each position along the axis, what it adds to the row, column or channel."""
    return offsets(part if part.letter == letter else replace(part, stride=0) for part in axis)


def channel_table(view: View) -> np.ndarray:
    """The map's channels, with an axis for each of the view's. Parts that are pixels are left out."""
    steps = [offsets(part for part in axis if part.letter == "C") for axis in view.axes]
    return np.sum(np.broadcast_arrays(*np.ix_(*steps)), axis=0)


def channel_axis(size: int) -> Axis:
    return (AxisFactor("C", size),) * (size > 1)


def numbered(tensor: Tensor, axes: Sequence[Axis]) -> View:
    """The view of a tensor whose channels are in the order in which these axes run over them."""
    stride, found = tensor.channels, []
    for axis in axes:
        parts = []
        for part in axis:
            stride //= part.size if part.letter == "C" else 1
            parts.append(replace(part, stride=stride) if part.letter == "C" else part)
        found.append(tuple(parts))
    return View(tensor, tuple(found))


def block_of(view: View, axes: Collection[int]) -> tuple[int, int]:
    """The rows and columns that the axes run over together. They must be neighbours."""
    sides = []
    for letter in "HW":
        parts = [part for axis in axes for part in view.axes[axis] if part.letter == letter]
        sides.append(prod(part.size for part in parts))
        if any(part.size * part.stride > sides[-1] for part in parts):
            raise LayoutError(MIXES_PIXELS)
    return sides[0], sides[1]


def between_blocks(axis: Axis, block: tuple[int, int]) -> Axis:
    """The axis on a map with one pixel for each block."""
    sides = {"H": block[0], "W": block[1], "C": 1}
    return tuple(replace(part, stride=part.stride // sides[part.letter]) for part in axis)


def in_channels(importer: Importer, view: View, axes: Collection[int]) -> View:
    """The same values, with these axes over channels alone."""
    block, tensor = block_of(view, axes), view.tensor
    if block == (1, 1):
        return view
    strides = {"H": block[1] * tensor.channels, "W": tensor.channels, "C": 1}
    moved = tuple(
        tuple(AxisFactor("C", part.size, part.stride * strides[part.letter]) for part in axis)
        if index in axes
        else between_blocks(axis, block)
        for index, axis in enumerate(view.axes)
    )
    if block == tensor.shape[:2]:
        return View(importer.add(ops.Flatten, tensor), moved)
    return View(importer.add(layers.Im2col, tensor, Window(block, block)), moved)


def runs_over(axis: Axis, letters: str) -> bool:
    return all(part.letter in letters for part in axis)


def is_all_pixels(axis: Axis, tensor: Tensor) -> bool:
    """Whether the axis runs over them in their order."""
    return np.array_equal(places(axis, "H") * tensor.width + places(axis, "W"), np.arange(tensor.pixels))


def in_one_row(importer: Importer, view: View, axis: int) -> View:
    """The same values on a map of one row, along which this axis runs. The others run over its channels."""
    if is_all_pixels(view.axes[axis], view.tensor):
        tensor, axes = view.tensor, list(view.axes)
        tensor = importer.add(ops.JoinRows, tensor) if tensor.height > 1 else tensor
        axes[axis] = View.plain(tensor, "W").axes[0]
        return View(tensor, tuple(axes))
    flat = in_channels(importer, view, range(len(view.axes)))
    tensor, size = (
        importer.select(flat.tensor, np.moveaxis(channel_table(flat), axis, 0).ravel()),
        view.shape[axis],
    )
    tensor = importer.add(ops.DepthToSpace, tensor, (1, size)) if size > 1 else tensor
    axes = list(map(channel_axis, view.shape))
    axes[axis] = View.plain(tensor, "W").axes[0]
    return numbered(tensor, axes)


def picked(importer: Importer, view: View, axis: int, indices: np.ndarray) -> View:
    """Some positions along an axis that runs over channels alone."""
    tensor = importer.select(view.tensor, channel_table(view).take(indices, axis).ravel())
    return numbered(tensor, [*view.axes[:axis], channel_axis(len(indices)), *view.axes[axis + 1 :]])


def aligned(importer: Importer, view: View, whole: View) -> Tensor:
    """The values of `view` in the channels in which they meet those of `whole`, to which it broadcasts."""
    sources, targets = np.zeros((2, 1), np.int64)
    for own, other, size in zip(view.axes, whole.axes, whole.shape, strict=True):
        for letter, length in zip("HW", view.tensor.shape, strict=False):
            if length > 1 and (np.broadcast_to(places(own, letter), size) != places(other, letter)).any():
                raise LayoutError(MIXES_PIXELS)
        pairs = np.unique([np.broadcast_to(places(own, "C"), size), places(other, "C")], axis=1)
        sources, targets = np.add.outer(sources, pairs[0]).ravel(), np.add.outer(targets, pairs[1]).ravel()
    if len(targets) != whole.tensor.channels:
        raise LayoutError(MIXES_PIXELS)
    return (
        view.tensor
        if view.tensor.channels == 1
        else importer.select(view.tensor, sources[np.argsort(targets)])
    )
