"""Concat, and the ops that pick parts of a tensor: Split, Slice, Gather and Tile."""

from functools import partial, reduce
from itertools import accumulate

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Tensor
from gatewright.passes.importers.arithmetic import affine, combined
from gatewright.passes.importers.axes import in_one_row, picked, runs_over
from gatewright.passes.importers.importer import Image, Importer, imports
from gatewright.passes.importers.node import LayoutError, SourceNode, UnsupportedError
from gatewright.passes.importers.resize import pick_pixels
from gatewright.passes.importers.view import MIXES_PIXELS, View


@imports("Concat")
def concat(importer: Importer, node: SourceNode) -> View:
    """Along the channels or a new axis. Ahead of a Conv or Gemm, also along rows or columns, and with
    constants such as a class token."""
    axis = node.attribute("axis") % len(importer.shape(node.outputs[0]))
    if len(node.variables) < len(node.inputs):
        return _with_constants(importer, node, axis)
    views = [importer.view(name) for name in node.inputs]
    if len(views) == 1:
        return views[0]
    first = views[0]
    if _is_spare(first, axis) and all(view.axes == first.axes for view in views):
        return first.stacked(importer.add(ops.Concat, [view.tensor for view in views]), axis)
    layout = max(views, key=lambda view: view.shape[axis]).layout()
    tensors = [importer.arrange(view, layout) for view in views]
    if layout[axis] == "C":
        return View.plain(importer.add(ops.Concat, tensors), layout)
    if layout[axis] == "N" or not all(view.plain_layout() for view in views):
        raise LayoutError("it joins tensors along an axis other than the channels, rows or columns")
    importer.require_layer_after()
    return View.plain(_side_by_side(importer, tensors, "HW".index(layout[axis])), layout)


def _with_constants(importer: Importer, node: SourceNode, axis: int) -> View:
    """The maps get zeros around them, and the constants are added."""
    importer.require_layer_after()
    shape, placed, constants = importer.shape(node.outputs[0]), list[View](), list[np.ndarray]()
    for index, name in enumerate(node.inputs):
        before = sum(each.shape[axis] for each in constants)
        is_variable = name in node.variables
        constants.append(np.zeros(importer.shape(name)) if is_variable else node.constant(index, "constant"))
        if is_variable:
            placed.append(_padded(importer, importer.view(name), axis, before, shape[axis]))
    joined = reduce(partial(combined, importer, layers.Sum), placed)
    return affine(importer, joined, bias=np.concatenate(constants, axis))


def _padded(importer: Importer, view: View, axis: int, before: int, size: int) -> View:
    """With zeros along the axis, up to that size."""
    own = view.shape[axis]
    if view.axes[axis] and runs_over(view.axes[axis], "C"):
        places = np.arange(size) - before
        is_own = ((places >= 0) & (places < own)).reshape(-1, *[1] * (len(view.axes) - 1 - axis))
        return affine(importer, picked(importer, view, axis, places.clip(0, own - 1)), is_own)
    if not (view.plain_layout() and view.axes[axis]):
        view = in_one_row(importer, view, axis)
    letter = view.axes[axis][0].letter if view.axes[axis] else "W"
    tensor = _pad_pixels(importer, view.tensor, "HW".index(letter), before, size)
    return View(tensor, (*view.axes[:axis], *View.plain(tensor, letter).axes, *view.axes[axis + 1 :]))


def _pad_pixels(importer: Importer, tensor: Tensor, axis: int, before: int, size: int) -> Tensor:
    after = size - before - tensor.shape[axis]
    return importer.add(layers.Im2col, tensor, ops.Window(pads=(before, before, after, after)).one_axis(axis))


def _is_spare(view: View, axis: int) -> bool:
    """Whether the axis was added to a feature map's own, as `stack` and `repeat_interleave` add one."""
    return len(view.axes) > 4 and not view.axes[axis]


def _side_by_side(importer: Importer, tensors: list[Tensor], axis: int) -> Tensor:
    """Each map is padded with zeros to where it lies in the result, and they are added up."""
    *starts, size = accumulate((tensor.shape[axis] for tensor in tensors), initial=0)
    placed = [
        _pad_pixels(importer, each, axis, start, size) for each, start in zip(tensors, starts, strict=True)
    ]
    return reduce(lambda *pair: importer.add(layers.Sum, pair), placed)


@imports("Split")
def split(importer: Importer, node: SourceNode) -> list[View]:
    """At constant positions. Becomes SelectChannels or Im2col."""
    view, axis = _pickable(importer, node), node.attribute("axis", 0)
    node.attribute("num_outputs")  # The outputs' shapes say it.
    sizes = [importer.shape(name)[axis] for name in node.outputs]
    spans = zip(accumulate(sizes), sizes, strict=True)
    return [pick(importer, view, {axis: np.arange(end - size, end)}) for end, size in spans]


@imports("Slice")
def slice_(importer: Importer, node: SourceNode) -> View:
    """At constant positions. Becomes SelectChannels, Im2col or Resample."""
    starts, ends = node.integers(1, "starts"), node.integers(2, "ends")
    axes, steps = node.integers(3, "axes", range(len(starts))), node.integers(4, "steps", [1] * len(starts))
    shape = importer.shape(node.inputs[0])
    spans = zip(axes, starts, ends, steps, strict=True)
    kept = {axis: np.arange(shape[axis])[start:end:step] for axis, start, end, step in spans}
    return pick(importer, _pickable(importer, node), kept)


@imports("Gather")
def gather(importer: Importer, node: SourceNode) -> View:
    """At constant positions. Becomes SelectChannels, Im2col or Resample."""
    view, axis = _pickable(importer, node), node.attribute("axis", 0)
    indices, size = node.constant(1, "indices").ravel(), importer.shape(node.inputs[0])[axis]
    if not -size <= indices.min() <= indices.max() < size:
        raise UnsupportedError("its indices lie outside its input", "check the model and its input shape")
    return pick(importer, view, {axis: indices % size}).reshaped(importer.shape(node.outputs[0]))


@imports("Tile", "Expand")
def tile(importer: Importer, node: SourceNode) -> View:
    """By constant counts. Becomes SelectChannels, Upsample or Resample."""
    shape = importer.shape(node.outputs[0])
    view = importer.view(node.inputs[0]).with_rank(len(shape))
    for axis, size in enumerate(shape):
        if _is_spare(view, axis):
            copies = np.tile(np.arange(view.tensor.channels), size)
            view = view.stacked(importer.select(view.tensor, copies), axis)
    if view.shape == shape:
        return view
    image = Image(importer.arrange(view, view.layout()), view.layout())
    sizes = enumerate(zip(view.shape, shape, strict=True))
    return pick(importer, image, {axis: np.arange(new) % old for axis, (old, new) in sizes})


def _pickable(importer: Importer, node: SourceNode) -> Image | View:
    """A plain feature map, unless its channels are spread over several axes."""
    try:
        return importer.any_layout(node.inputs[0])
    except LayoutError:
        return importer.view(node.inputs[0])


def pick(importer: Importer, image: Image | View, indices: dict[int, np.ndarray]) -> View:
    """Keep the given positions along each of the ONNX tensor's axes."""
    if isinstance(image, View):
        for axis, kept in indices.items():
            if not kept.size or not runs_over(image.axes[axis], "C"):
                raise LayoutError(MIXES_PIXELS)
            image = picked(importer, image, axis % len(image.axes), kept)
        return image
    by_letter = {}
    for axis, kept in indices.items():
        if not kept.size or (image.layout[axis] == "N" and kept.size > 1):
            raise LayoutError("its result is empty, or a batch of more than 1")
        by_letter[image.layout[axis]] = kept.astype(np.int64)
    tensor = importer.select(image.tensor, by_letter["C"]) if "C" in by_letter else image.tensor
    return image.view(pick_pixels(importer, tensor, by_letter.get("H"), by_letter.get("W")))
