"""Softmax, attention and the normalisations, composed of reductions, tables and products."""

from collections.abc import Collection

import numpy as np

from gatewright.compiler.ir import layers
from gatewright.compiler.ir.layers import Activation
from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.passes.importers.arithmetic import affine, combined, masked
from gatewright.passes.importers.attention import MOST_HEADS, multiplied
from gatewright.passes.importers.axes import channel_table, numbered, runs_over
from gatewright.passes.importers.importer import Importer, imports
from gatewright.passes.importers.node import SourceNode, UnsupportedError
from gatewright.passes.importers.reduce import reduced
from gatewright.passes.importers.unary import mapped, power
from gatewright.passes.importers.view import View

LONG_SOFTMAX = 16  # From this many values on, each head gets layers of its own, as its MatMuls have.


@imports("Softmax")
def softmax(importer: Importer, node: SourceNode) -> View:
    """Ahead of a Conv or Gemm. Becomes a maximum, a mean, three Lookups and three Adds."""
    importer.require_layer_after()
    view = importer.view(node.inputs[0])
    return _softmax_by_heads(importer, view, range(len(view.axes))[node.attribute("axis", -1)])


@imports("Attention")
def attention(importer: Importer, node: SourceNode) -> View:
    """Ahead of a Conv or Gemm, with an axis of heads, and no cache. It may be causal or have a constant
    mask. Becomes two MatMuls and a Softmax."""
    importer.require_layer_after()
    queries, keys, values = map(importer.view, node.inputs[:3])
    if len(queries.axes) != 4 or any(node.inputs[4:]):
        raise UnsupportedError("it has a cache, or no axis of heads", "export the model at opset 22 or below")
    node.choice("softcap", 0)
    # The shapes say the heads, and the scores are no output.
    node.attributes(("q_num_heads", "kv_num_heads", "softmax_precision", "qk_matmul_output_mode"))
    scores = multiplied(importer, [queries, keys], ["nhqd", "nhkd"], "nhqk")
    scores = affine(importer, scores, node.attribute("scale", queries.shape[-1] ** -0.5))
    mask = np.zeros(1) if (given := node.optional(3, "mask")) is None else given
    mask = np.where(mask, 0, -np.inf) if mask.dtype == np.bool_ else mask
    if node.attribute("is_causal"):
        mask = mask + np.triu(np.full(scores.shape[2:], -np.inf), 1)
    shares = _softmax_by_heads(importer, masked(importer, scores, mask) if mask.any() else scores, 3)
    return multiplied(importer, [shares, values], ["nhqk", "nhkd"], "nhqd")


def _softmax_by_heads(importer: Importer, view: View, axis: int) -> View:
    size, greatest = view.shape[axis], reduced(importer, view, [axis], is_maximum=True)
    if not runs_over(view.axes[axis], "C") or not LONG_SOFTMAX <= size >= view.tensor.channels / MOST_HEADS:
        return _softmax(importer, [view], [greatest], axis)[0]
    order = [*range(axis), *range(axis + 1, len(view.axes)), axis]

    def heads(whole: View) -> list[View]:
        runs = channel_table(whole.transposed(order)).reshape(-1, whole.shape[axis])
        return [View.plain(importer.select(whole.tensor, run), "HWC") for run in runs]

    results = _softmax(importer, heads(view), heads(greatest), 2)
    tensor = importer.joined([each.tensor for each in results])
    return numbered(tensor, view.transposed(order).axes).transposed(np.argsort(order).tolist())


def _softmax(importer: Importer, heads: list[View], maxima: list[View], axis: int) -> list[View]:
    """exp(x - log(sum(exp(x)))). No product rounds the result again, so a table can give it in 16 bits.

    The heads take each step in turn, so that no layer waits for the one just before it.
    """

    def powers(head: View, offset: View) -> View:
        below = combined(importer, layers.Sum, head, offset, subtracts=True, activation=Activation(high=0.0))
        return below.on(importer.add(layers.Function, below.tensor, exponential, is_shared=True))

    def exponential(onnx: OnnxBuilder, values: str) -> str:
        return onnx.node("Exp", values)

    def log_of_sum(onnx: OnnxBuilder, means: str) -> str:
        return onnx.node("Log", onnx.node("Mul", means, np.float32(heads[0].shape[axis])))

    terms = list(map(powers, heads, maxima, strict=True))
    excesses = [mapped(importer, reduced(importer, each, [axis]), log_of_sum) for each in terms]
    offsets = [combined(importer, layers.Sum, *pair) for pair in zip(maxima, excesses, strict=True)]
    return list(map(powers, heads, offsets, strict=True))


@imports("LayerNormalization", "RMSNormalization")
def layer_norm(importer: Importer, node: SourceNode) -> View:
    """Ahead of a Conv or Gemm. Becomes means, two Lookups, an Add and a Mul."""
    view = importer.view(node.inputs[0])
    axes = range(len(view.axes))[node.attribute("axis", -1) :]
    result = _standardised(importer, node, view, axes, is_centred=node.op_type == "LayerNormalization")
    bias = 0.0 if node.optional(2, "bias") is None else node.constant(2, "bias")
    return affine(importer, result, node.constant(1, "scale"), bias)


@imports("InstanceNormalization", "GroupNormalization")
def group_norm(importer: Importer, node: SourceNode) -> View:
    """As LayerNormalization."""
    view = importer.view(node.inputs[0])
    batch, channels, *_ = shape = view.shape
    groups = node.attribute("num_groups", channels)
    grouped = importer.reshaped(view, (batch, groups, np.prod(shape[1:]) // groups))
    result = _standardised(importer, node, grouped, [2]).reshaped(shape)
    # Before opset 21 each group had one scale and bias.
    scale, bias = (
        values.repeat(channels // len(values)).reshape(-1, *[1] * (len(shape) - 2))
        for values in (node.constant(1, "scale"), node.constant(2, "bias"))
    )
    return affine(importer, result, scale, bias)


def _standardised(
    importer: Importer, node: SourceNode, view: View, axes: Collection[int], is_centred: bool = True
) -> View:
    importer.require_layer_after()
    node.attribute("stash_type")  # It is the precision of float sums.
    if is_centred:
        view = combined(importer, layers.Sum, view, reduced(importer, view, axes), subtracts=True)
    variance = reduced(importer, power(importer, view, 2), axes)
    return combined(
        importer, layers.Product, view, power(importer, variance, -0.5, node.attribute("epsilon", 1e-5))
    )
