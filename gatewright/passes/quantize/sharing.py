"""Gives each channel its own scale, except where the ops after it need channels to agree."""

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Graph, Op, Tensor
from gatewright.compiler.ir.traits import Trait
from gatewright.passes.quantize.encoding import FEW_CODES, TOP_CODE, Encoding
from gatewright.passes.quantize.ranges import Range


def keeps_codes(layer: Op) -> bool:
    """Whether the layer's result has the encoding of its input."""
    if isinstance(layer, layers.Resample):
        return layer.activation.is_identity and (layer.gain == 1).all() and not layer.bias.any()
    return Trait.MOVES_DATA in layer.traits


def origins(layer: Op) -> np.ndarray:
    """The channels of the joined inputs whose codes each output channel can hold: [choices, channels]."""
    channels = np.arange(sum(tensor.channels for tensor in layer.inputs))
    if isinstance(layer, ops.SelectChannels):
        return layer.indices[None]
    if isinstance(layer, ops.DepthToSpace):
        return channels.reshape(-1, layer.output.channels)
    if isinstance(layer, ops.ChannelMax):
        return channels.reshape(-1, layer.size).T
    return np.resize(channels, (1, layer.output.channels))


def choose_encodings(
    graph: Graph, ranges: dict[Tensor, Range], most_tables: int | None
) -> dict[Tensor, Encoding]:
    """An encoding for every input, and for the result of every layer that computes new codes."""
    sources = [*graph.inputs, *(layer.output for layer in graph.ops if not keeps_codes(layer))]
    ends = np.cumsum([tensor.channels for tensor in sources])
    ids = {tensor: np.arange(end - tensor.channels, end) for tensor, end in zip(sources, ends, strict=True)}
    owner = np.repeat(np.arange(len(sources)), [tensor.channels for tensor in sources])
    low, high = (np.concatenate([getattr(ranges[t], end) for t in sources]) for end in ("low", "high"))
    # Channels with one label share a scale and a zero point, or only a zero point.
    scale_label, zero_label = np.arange(ends[-1]), np.arange(ends[-1])
    is_padded, is_clipped, is_factor = np.zeros((3, ends[-1]), bool)

    for layer in graph.ops:
        read = np.concatenate([ids[tensor] for tensor in layer.inputs])
        if keeps_codes(layer):
            choices = read[origins(layer)]
            ids[layer.output] = choices[0]
            for merged in choices.T if len(choices) > 1 else ():
                _join(scale_label, merged)
        if isinstance(layer, layers.Function) and (layer.is_shared or len(read) > (most_tables or len(read))):
            _join(scale_label, read)
            _join(scale_label, ids[layer.output])
        if _clips_off_zero(layer):
            _join(scale_label, ids[layer.output])
            is_clipped[ids[layer.output]] = True
        if isinstance(layer, layers.Product):
            is_factor[read] = True
        if isinstance(layer, layers.Conv | layers.Im2col) and max(layer.window.pads) > 0:
            fill = layer.fill if isinstance(layer, layers.Im2col) else 0
            low[read], high[read] = np.minimum(low[read], fill), np.maximum(high[read], fill)
            whole_tensors = np.flatnonzero(np.isin(owner, owner[read]))
            is_padded[whole_tensors] = True
            _join(zero_label, whole_tensors)
            if fill:
                _join(scale_label, whole_tensors)

    for label in np.flatnonzero(np.bincount(scale_label) > 1):
        members = np.flatnonzero(scale_label == label)
        low[members], high[members] = low[members].min(), high[members].max()
        for flags in (is_padded, is_clipped, is_factor):
            flags[members] = flags[members].any()
        _join(zero_label, members)
    free = Encoding.spanning(low, high)
    # A bound that keeps a Log or a Div defined must be met exactly. Only a product needs a whole zero point.
    is_beside_zero = (low * high > 0) & (np.minimum(np.abs(low), np.abs(high)) < FEW_CODES * free.scale)
    scale, zero = (
        free.scale,
        np.where((is_clipped | is_beside_zero) & ~is_factor, -low / free.scale, free.zero),
    )
    for tensor in sources:
        if ranges[tensor].is_centred:
            alike = np.isin(scale_label, scale_label[ids[tensor]])
            zero[alike] = np.floor(-low / scale)[alike] + 0.5
    for label in np.unique(zero_label[is_padded]):
        members = zero_label == label
        scale[members], zero[members] = _around_one_zero(low[members], high[members])
    products = [layer for layer in graph.ops if isinstance(layer, layers.MatMul)]
    if products:
        factors = np.concatenate([ids[tensor] for layer in products for tensor in layer.inputs])
        tied = np.isin(zero_label, zero_label[factors])
        middle = Encoding.around_middle(low[tied], high[tied])
        scale[tied], zero[tied] = middle.scale, middle.zero
    for layer in products:
        _even_out(scale, ids[layer.inputs[0]], ids[layer.inputs[1]], layer.transposes)
    return {tensor: Encoding(scale[ids[tensor]], zero[ids[tensor]]) for tensor in sources}


def _even_out(scale: np.ndarray, source: np.ndarray, matrix: np.ndarray, transposes: bool) -> None:
    """Each product in a MatMul's sum must have the same worth. Both factors give way, if they can."""
    if transposes:
        worth = scale[source] * scale[matrix]
        coarser = np.sqrt(worth.max() / worth)
        scale[source], scale[matrix] = scale[source] * coarser, scale[matrix] * coarser
    else:
        scale[source] = scale[source].max()


def _join(labels: np.ndarray, members: np.ndarray) -> None:
    found = np.unique(labels[members])
    if len(found) > 1:
        labels[np.isin(labels, found)] = found[0]


def _clips_off_zero(layer: Op) -> bool:
    """One pair of codes clips all channels. Only a Relu's or Relu6's bounds suit scales that differ."""
    return isinstance(layer, layers.Scaled) and layer.activation.clips and layer.activation.low != 0


def _around_one_zero(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, int]:
    """The zero point that leaves the finest steps, and those steps."""
    zeros = np.arange(TOP_CODE + 1)[:, None]
    below, above = np.maximum(-low, 0), np.maximum(high, 0)
    scales = np.maximum(below / np.maximum(zeros, 1e-9), above / np.maximum(TOP_CODE - zeros, 1e-9)).clip(
        1e-20
    )
    best = int(np.argmin(np.square(scales / np.maximum(below + above, 1e-20)).sum(axis=1)))
    return scales[best], best
