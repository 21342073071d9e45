"""Quantizes global means and resampling."""

from dataclasses import replace

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.ops import Taps
from gatewright.passes.quantize.encoding import Encoding, QuantizedTensor
from gatewright.passes.quantize.scaling import LARGEST_BIAS, requantizer
from gatewright.passes.quantize.sharing import keeps_codes
from gatewright.passes.quantize.state import State, quantize_layer
from gatewright.passes.quantize.wide import narrowed

AVERAGE_DIGITS = 11
TAP_UNITS, EXACT_TAP_UNITS = 128, 2048


@quantize_layer.register
def quantize_global_mean(layer: layers.GlobalMean, state: State) -> QuantizedTensor:
    source, encoding = state.coded[layer.inputs[0]], state.encoding_for(layer)
    if source.tensor.pixels * source.encoding.top > 2 * LARGEST_BIAS:
        source = narrowed(state, source)
    scaling = _average(state, layer, source, source.tensor.pixels, encoding)
    return state.emit(ops.GlobalSum(layer.name, (source.tensor,), scaling), encoding)


@quantize_layer.register
def quantize_resample(layer: layers.Resample, state: State) -> QuantizedTensor:
    source = state.coded[layer.inputs[0]]
    limit = EXACT_TAP_UNITS if layer.activation.rounds else TAP_UNITS
    rows, columns = (taps and _whole_taps(taps, limit) for taps in (layer.rows, layer.columns))
    if source.tensor.is_wide and rows and columns:
        bare = layers.Resample(state.name_after(source), layer.inputs, layer.rows, None, layer.formula)
        scaling = _average(state, bare, source, int(rows.weights[0].sum()), source.encoding)
        source, rows = (
            state.emit(ops.Resample(bare.name, (source.tensor,), scaling, rows, None), source.encoding),
            None,
        )
    total = int(np.prod([taps.weights[0].sum() for taps in (rows, columns) if taps]))
    if keeps_codes(layer):
        encoding = replace(source.encoding, is_exact=source.encoding.is_exact and total == 1)
    else:
        encoding = state.encoding_for(layer)
    scaling = _average(state, layer, source, total, encoding)
    return state.emit(ops.Resample(layer.name, (source.tensor,), scaling, rows, columns), encoding)


def _average(
    state: State, layer: layers.Scaled, source: QuantizedTensor, count: int, encoding: Encoding
) -> ops.Requantize:
    """The requantizer of a sum of `count` codes."""
    scale, zero = source.encoding.scale * layer.gain, source.encoding.zero
    pivot = zero if layer.activation.rounds else np.rint(state.codes[source.tensor].mean(axis=(0, 2, 3)))
    offset = layer.bias + (pivot - zero) * scale
    return requantizer(scale / count, offset, layer.activation, encoding, pivot * count, AVERAGE_DIGITS)


def _whole_taps(taps: Taps, limit: int) -> Taps:
    """Weights with the least common sum that holds them, or else rounded to a sum of `limit`."""
    edges = np.cumsum(taps.weights, axis=1)
    distinct = np.unique(edges.round(5))
    units = next(
        (n for n in range(1, limit) if np.abs(distinct * n - np.rint(distinct * n)).max() < n * 2e-5), limit
    )
    return Taps(taps.indices, np.diff(np.rint(edges * units), axis=1, prepend=0).astype(np.int64))
