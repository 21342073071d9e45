"""Quantizes sums of tensors, and the affine maps and activations that no layer took in."""

from dataclasses import replace

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.layers import Activation, is_uniform
from gatewright.passes.quantize.encoding import TOP_CODE, WIDE_TOP, Encoding, QuantizedTensor
from gatewright.passes.quantize.grid import is_whole
from gatewright.passes.quantize.scaling import LARGEST_BIAS, requantizer
from gatewright.passes.quantize.state import State, quantize_layer

# The error in codes, at the end of an input's range, that shorter weights may cause.
TOLERANCE, EXACT_TOLERANCE = 0.4, 1e-3
LARGEST_WEIGHT, TWO_BYTES = 2**21, 127 * 257


@quantize_layer.register
def quantize_sum(layer: layers.Sum, state: State) -> QuantizedTensor:
    gain = layer.each_channel(layer.gain)
    terms = [state.coded[tensor] for tensor in layer.inputs]
    gains = [gain, -gain if layer.subtracts else gain]
    return add(state, layer.name, terms, gains, layer.bias, layer.activation, state.encoding_for(layer))


@quantize_layer.register
def quantize_affine(layer: layers.Affine, state: State) -> QuantizedTensor:
    source, activation = state.coded[layer.inputs[0]], layer.activation
    gain = layer.each_channel(layer.gain)
    encoding = state.encoding_for(layer)
    if gain.min() > 0 and activation.slope is None:
        kept = source.encoding.mapped(gain, layer.bias)
        if kept.is_exact and (codes := _clipped_codes(kept, activation)):
            # A normalisation or a dequantizer only changes what exact codes mean.
            kept = replace(kept, scale=np.ones_like(gain)) if activation.rounds else kept
            if codes == (0, kept.top):
                return QuantizedTensor(source.tensor, kept)
            encoding = encoding if activation.rounds else kept.for_activation(activation)
        elif not (kept.is_wide or encoding.is_wide) and _only_subtracts(kept, activation, encoding):
            encoding = replace(kept, zero=encoding.zero)
    return add(state, layer.name, [source], [gain], layer.bias, activation, encoding)


def _clipped_codes(encoding: Encoding, activation: Activation) -> tuple[int, int] | None:
    """The codes between which the activation clips, if that is all it does to them."""
    if activation.rounds and not (np.allclose(encoding.scale, 1, 0, 1e-6) and is_whole(encoding.zero).all()):
        return None
    low, high = (
        np.clip(end / encoding.scale + encoding.zero, 0, encoding.top)
        for end in (activation.low, activation.high)
    )
    if not all(is_whole(codes).all() and is_uniform(np.rint(codes)) for codes in (low, high)):
        return None
    return round(low[0]), round(high[0])


def _only_subtracts(source: Encoding, activation: Activation, planned: Encoding) -> bool:
    """Whether this is a Relu that can keep its input's steps, and so round nothing a second time."""
    is_relu = (activation.low, activation.high) == (0, np.inf)
    is_free = not planned.zero.any() and (source.is_uniform or not planned.is_uniform)
    return is_relu and is_free and bool(is_whole(source.zero).all()) and source.zero.min() >= 0


def recode(state: State, source: QuantizedTensor, *needed: float) -> QuantizedTensor:
    """The tensor with one scale and zero point for all channels, and with codes for the `needed` values."""
    low, high = source.encoding.bounds
    ends = [np.full(len(low), end) for end in (min([*low, *needed]), max([*high, *needed]))]
    encoding = Encoding.spanning(*ends)
    return converted(state, source, encoding.widened() if source.tensor.is_wide else encoding)


def converted(state: State, source: QuantizedTensor, encoding: Encoding) -> QuantizedTensor:
    """The same values in other codes."""
    return add(state, state.name_after(source), [source], [np.ones(1)], np.zeros(1), Activation(), encoding)


def add(
    state: State,
    name: str,
    terms: list[QuantizedTensor],
    gains: list[np.ndarray],
    bias: np.ndarray,
    activation: Activation,
    encoding: Encoding,
) -> QuantizedTensor:
    ratios = np.array(
        [gain * term.encoding.scale / encoding.scale for gain, term in zip(gains, terms, strict=True)]
    )
    zeros = np.array([np.broadcast_to(term.encoding.zero, ratios.shape[1]) for term in terms])
    offset = bias / encoding.scale - (ratios * zeros).sum(axis=0)
    # Rounded weights are right at these codes, and a little off on either side.
    means = np.array(
        [np.broadcast_to(state.codes[t.tensor].mean(axis=(0, 2, 3)), len(offset)) for t in terms]
    )
    pivots = zeros if activation.rounds else np.rint(means)
    reach = np.array([[term.encoding.top] for term in terms])
    tolerance = EXACT_TOLERANCE if activation.rounds else TOLERANCE
    is_wide = encoding.is_wide or any(term.tensor.is_wide for term in terms)
    unit = _wide_unit(ratios, reach > TOP_CODE, offset) if is_wide else np.ones(1)
    # The engine's array adds such terms, a step for each byte of their weights.
    in_bytes = not (is_wide or activation.rounds) and any(t.tensor.channels < len(offset) for t in terms)
    unit = np.abs(ratios).max(axis=0).clip(2.0**-12) / 127 if in_bytes else unit
    while True:
        weights = np.rint(ratios / unit)
        weights += is_wide & (weights % 256 == 128)  # Such a byte would cost the engine a second step.
        constant = offset + ((ratios - weights * unit) * pivots).sum(axis=0)
        whole = (constant + encoding.zero) / unit
        error = (np.abs(ratios - weights * unit) * reach).max() + (
            np.abs(whole - np.rint(whole)) * unit
        ).max()
        is_longest = max(np.abs(weights).max(), np.abs(whole).max() / 256) * 2 > LARGEST_WEIGHT
        if is_wide or in_bytes or is_longest or error <= tolerance:
            break
        unit /= 2
    inputs = tuple(term.tensor for term in terms)
    centre = (weights * pivots).sum(axis=0).round() if is_wide else 0.0
    real = (constant + centre * unit) * encoding.scale
    scaling = requantizer(unit * encoding.scale, real, activation, encoding, centre)
    return state.emit(ops.Add(name, inputs, scaling, weights.astype(np.int64)), encoding)


def _wide_unit(ratios: np.ndarray, is_wide: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """What a weight of 1 is worth in each channel. The heaviest 16-bit term gets a whole weight.

    The engine takes a step for each byte of a weight, so a lone such term gets one byte, and the others two.
    """
    wide, narrow = ((np.abs(ratios) * mask).max(axis=0) for mask in (is_wide, ~is_wide))
    finest = np.maximum(narrow / TWO_BYTES, np.abs(offset) / LARGEST_BIAS).clip(2.0**-24)
    most = 127 if is_wide.sum() == 1 else LARGEST_BIAS // WIDE_TOP
    weight = np.minimum(wide // finest, most)
    return np.where(weight > 0, wide / np.maximum(weight, 1), finest)
