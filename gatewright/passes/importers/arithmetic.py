"""Sums, products, BatchNorm and the piecewise-linear activations."""

from functools import reduce
from typing import Any

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.ir.layers import Activation
from gatewright.passes.importers.axes import aligned
from gatewright.passes.importers.importer import Importer, imports
from gatewright.passes.importers.node import LayoutError, SourceNode, UnsupportedError
from gatewright.passes.importers.unary import find_formula, power, table
from gatewright.passes.importers.view import View

Constant = float | np.ndarray
HIDDEN, MASKED = -1000, -32.0


def affine(
    importer: Importer,
    view: View,
    gain: Constant = 1.0,
    bias: Constant = 0.0,
    slope: Constant | None = None,
    **finish: Any,
) -> View:
    """activation(gain * view + bias), broadcast as in ONNX. `finish` has the activation's other fields."""
    constants = [np.asarray(value, np.float64) for value in (gain, bias, 1.0 if slope is None else slope)]
    view = view.with_rank(max(constant.ndim for constant in constants))
    if any(view.per_channel(constant) is None for constant in constants) and len(view.axes) <= 2:
        view = View.plain(importer.arrange(view, view.layout()), view.layout())
    gains, biases, slopes = (view.per_channel(constant) for constant in constants)
    if slopes is None:
        raise LayoutError("its slope differs from pixel to pixel, and the hardware keeps one a channel")
    if gains is None:
        return affine(
            importer, _with_map(importer, layers.Product, view, constants[0]), 1.0, bias, slope, **finish
        )
    if biases is None:
        scaled = view if (gains == 1).all() else affine(importer, view, gain)
        return affine(
            importer, _with_map(importer, layers.Sum, scaled, constants[1]), 1.0, 0.0, slope, **finish
        )
    activation = Activation(None if slope is None else slopes, **finish)
    return view.on(importer.add(layers.Affine, view.tensor, gain=gains, bias=biases, activation=activation))


def _with_map(importer: Importer, kind: type[layers.Pairwise], view: View, constant: np.ndarray) -> View:
    if np.broadcast_shapes(view.shape, constant.shape) != view.shape:
        raise LayoutError("its constant is larger than the tensor that it meets")
    importer.require_layer_after()
    values = importer.add(ops.Constant, view.tensor, view.per_position(constant).astype(np.float32))
    return view.on(importer.add(kind, [view.tensor, values]))


@imports("Add", "Sub", "Mul", "Div", "Sum", "Mean")
def arithmetic(importer: Importer, node: SourceNode) -> View | None:
    """By a constant with one value a channel, it is fused. Of two tensors, either may broadcast.
    Div by a tensor, and a constant that differs from pixel to pixel, only ahead of a Conv or Gemm.
    Becomes Add or Mul."""
    is_integer = importer.dtype(node.outputs[0]).kind != "f"
    divides_by_tensor = node.op_type == "Div" and node.inputs[1] in node.variables
    if is_integer or ((divides_by_tensor or len(node.variables) > 1) and find_formula(importer, node)):
        return table(importer, node)
    views = list(map(importer.view, node.variables))
    if divides_by_tensor:
        importer.require_layer_after()
        views[-1] = power(importer, views[-1], -1)
    kind = layers.Product if node.op_type in ("Mul", "Div") else layers.Sum
    fields = {"subtracts": True} if node.op_type == "Sub" else {}
    view = reduce(lambda left, right: combined(importer, kind, left, right, **fields), views)
    for index, name in enumerate(node.inputs):
        if name not in node.variables:
            view = _with_constant(importer, node, view, index)
    return affine(importer, view, 1 / len(node.inputs)) if node.op_type == "Mean" else view


def _with_constant(importer: Importer, node: SourceNode, view: View, index: int) -> View:
    readers = {user.op_type for user in importer.graph.consumers(node.outputs[0])}
    if node.op_type == "Add" and readers == {"Softmax"}:
        return masked(importer, view, importer.constants[node.inputs[index]])
    constant = node.constant(index, "constant").astype(np.float64)
    divides = node.op_type == "Div" and index == 1
    if divides and not constant.all():
        raise UnsupportedError("it divides by zero", "check the model")
    if node.op_type in ("Mul", "Div"):
        return affine(importer, view, 1 / constant if divides else constant)
    if node.op_type == "Sub":
        return affine(importer, view, 1.0, -constant) if index else affine(importer, view, -1.0, constant)
    return affine(importer, view, 1.0, constant)


def masked(importer: Importer, scores: View, mask: np.ndarray) -> View:
    """A Softmax gives nothing to what lies far below the rest, so no code is spent on minus infinity."""
    if not (mask < np.inf).all():
        raise UnsupportedError("there is NaN or infinity in its mask", "export the model again")
    return affine(importer, scores, 1.0, np.where(mask < HIDDEN, MASKED, mask))


def combined(importer: Importer, kind: type[layers.Pairwise], left: View, right: View, **fields: Any) -> View:
    """A sum or product, broadcast as in ONNX."""
    rank = max(len(left.axes), len(right.axes))
    views = [left.with_rank(rank), right.with_rank(rank)]
    largest = max(views, key=lambda view: (view.tensor.pixels, view.tensor.channels))
    layout, tensors = None, [view.tensor for view in views]
    try:
        if views[0].axes != views[1].axes:
            layout = largest.layout()
            tensors = [importer.arrange(view, layout) for view in views]
    except LayoutError:
        # Channels are spread over several axes, as in heads or groups.
        if np.broadcast_shapes(left.shape, right.shape) != largest.shape:
            raise
        layout, tensors = None, [_aligned(importer, view, largest) for view in views]
    height, width, channels = np.max([tensor.shape for tensor in tensors], axis=0).tolist()
    tensors = [_broadcastable(importer, tensor, height, width, channels) for tensor in tensors]
    result = importer.add(kind, tensors, **fields)
    return largest.on(result) if layout is None else View.plain(result, layout)


def _aligned(importer: Importer, view: View, whole: View) -> Tensor:
    try:
        return aligned(importer, view, whole)
    except LayoutError:
        if view.shape != whole.shape:
            raise
        return importer.laid_like(view, whole)


def _broadcastable(importer: Importer, tensor: Tensor, height: int, width: int, channels: int) -> Tensor:
    """The hardware broadcasts one pixel of every channel, or one channel of every pixel."""
    if tensor.pixels == 1:
        return importer.select(tensor, np.zeros(channels)) if tensor.channels == 1 else tensor
    block = (height // tensor.height, width // tensor.width)
    return tensor if block == (1, 1) else importer.add(layers.Upsample, tensor, block)


@imports("Neg")
def negate(importer: Importer, node: SourceNode) -> View:
    """Fused, or an Add."""
    return affine(importer, importer.view(node.inputs[0]), -1.0)


@imports("BatchNormalization")
def batch_norm(importer: Importer, node: SourceNode) -> View:
    """Fused, or an Add."""
    view = importer.view(node.inputs[0])
    node.choice("training_mode", 0)
    node.attribute("momentum")  # Only training uses it.
    scale, offset, mean, variance = (
        node.constant(index, what).astype(np.float64).reshape(-1, *[1] * (len(view.axes) - 2))
        for index, what in enumerate(("scale", "bias", "mean", "variance"), start=1)
    )
    variance += node.attribute("epsilon", 1e-5)
    if variance.min() <= 0:
        raise UnsupportedError("its variance is not above zero", "check the model's training")
    gain = scale / np.sqrt(variance)
    return affine(importer, view, gain, offset - mean * gain)


@imports("Relu")
def relu(importer: Importer, node: SourceNode) -> View:
    """Fused, or an Add."""
    return affine(importer, importer.view(node.inputs[0]), low=0.0)


@imports("LeakyRelu", "PRelu")
def leaky_relu(importer: Importer, node: SourceNode) -> View:
    """One slope a channel. Fused, or an Add."""
    slope = node.constant(1, "slope") if node.op_type == "PRelu" else node.attribute("alpha", 0.01)
    return affine(importer, importer.view(node.inputs[0]), slope=slope)


def clip_bounds(node: SourceNode) -> tuple[float, float]:
    bounds = []
    for index, absent in ((1, -np.inf), (2, np.inf)):
        given = node.optional(index, "bounds")
        # Exporters write the largest float for a bound that is absent.
        bounds.append(absent if given is None or abs(float(given.item())) > 1e30 else float(given.item()))
    return min(bounds), bounds[1]


@imports("Clip")
def clip(importer: Importer, node: SourceNode) -> View:
    """Between constants. Fused, or an Add."""
    view = importer.view(node.inputs[0])
    if node.outputs[0] in importer.absorbed:
        return view
    low, high = clip_bounds(node)
    return affine(importer, view, low=low, high=high)


@imports("Min", "Max")
def bound(importer: Importer, node: SourceNode) -> View | None:
    """With a scalar it is fused, or an Add. Of two tensors, ahead of a Conv or Gemm, it is two Adds."""
    if len(node.inputs) == len(node.variables) > 1 and not find_formula(importer, node):
        importer.require_layer_after()
        excess = Activation(low=0.0) if node.op_type == "Max" else Activation(high=0.0)

        def extreme(left: View, right: View) -> View:
            beyond = combined(importer, layers.Sum, right, left, subtracts=True, activation=excess)
            return combined(importer, layers.Sum, left, beyond)

        return reduce(extreme, map(importer.view, node.variables))
    if len(node.inputs) != 2 or len(node.variables) != 1 or not find_formula(importer, node):
        return table(importer, node)
    view = importer.view(node.variables[0])
    limit = float(node.constant(1 - node.inputs.index(node.variables[0]), "bound").flat[0])
    return affine(importer, view, low=limit) if node.op_type == "Max" else affine(importer, view, high=limit)


@imports("Cast")
def cast(importer: Importer, node: SourceNode) -> View | None:
    """To float, or of a quantizer's codes. Free."""
    if importer.dtype(node.outputs[0]).char not in "efd" or node.inputs[0] not in importer.views:
        return table(importer, node)
    node.attributes(("to", "saturate"))
    return importer.view(node.inputs[0])
