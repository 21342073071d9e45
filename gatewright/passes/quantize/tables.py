"""Quantizes functions of one value, and constant maps."""

from dataclasses import replace

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.layers import Activation
from gatewright.compiler.ir.ops.matmul import MIDDLE
from gatewright.passes.quantize.encoding import WIDE_TOP, Encoding, QuantizedTensor
from gatewright.passes.quantize.execute import run_formula
from gatewright.passes.quantize.products import whole_product
from gatewright.passes.quantize.state import State, quantize_layer
from gatewright.passes.quantize.sums import add, converted
from gatewright.passes.quantize.wide import both_bytes, is_wanted_whole, narrowed


@quantize_layer.register
def quantize_constant(layer: ops.Constant, state: State) -> QuantizedTensor:
    encoding = state.encoding_for(layer)
    codes = encoding.code_of(layer.values).astype(encoding.type.dtype)
    return state.emit(ops.Constant(layer.name, (state.coded[layer.inputs[0]].tensor,), codes), encoding)


@quantize_layer.register
def quantize_function(layer: layers.Function, state: State) -> QuantizedTensor:
    source, encoding = state.coded[layer.inputs[0]], state.encoding_for(layer)
    if is_wanted_whole(state, layer.inputs[0]):
        return _interpolated(state, layer, source, encoding)
    source = narrowed(state, source)
    codes = np.minimum(np.arange(source.tensor.max_code + 1), source.encoding.top)
    values = _values(state, layer, source.encoding, codes)
    is_square = np.allclose(values, np.square(source.encoding.decode(codes)[:, 0]), atol=0)
    if is_square and encoding.is_wide and not layer.rounding:
        return _square(state, layer.name, source)
    return _table(state, layer.name, source, values, encoding)


def _square(state: State, name: str, source: QuantizedTensor) -> QuantizedTensor:
    """Around one zero point, one table serves all channels, and 16 bits hold it exactly."""
    centred = converted(state, source, Encoding.around_middle(*source.encoding.bounds))
    scale = centred.encoding.scale
    values = np.square(np.outer(scale, np.arange(256) - MIDDLE))
    return _table(state, name, centred, values, Encoding(scale**2 / 4, 0 * scale, WIDE_TOP))


def _values(state: State, layer: layers.Function, encoding: Encoding, codes: np.ndarray) -> np.ndarray:
    """[channel, code]"""
    values = run_formula(layer.formula, encoding.decode(codes)[None], state.network.opset)[0, :, 0].astype(
        np.float64
    )
    for row in values if np.isnan(values).any() else ():
        # Codes outside the function's domain take the result of the nearest one inside.
        defined = np.flatnonzero(~np.isnan(row))
        row[:] = (
            row[defined[np.abs(np.arange(len(row))[:, None] - defined).argmin(axis=1)]] if defined.size else 0
        )
    return values


def _table(
    state: State, name: str, source: QuantizedTensor, values: np.ndarray, encoding: Encoding
) -> QuantizedTensor:
    table = encoding.code_of(values.T).T.astype(encoding.type.dtype)
    table = table[0] if (table == table[0]).all() else table
    return state.emit(ops.Lookup(name, (source.tensor,), table, encoding.type), encoding)


def _interpolated(
    state: State, layer: layers.Function, source: QuantizedTensor, encoding: Encoding
) -> QuantizedTensor:
    """The upper byte picks a straight piece of the function, and the lower byte a point on it."""
    upper, lower = both_bytes(state, source)
    points = np.add.outer(256 * np.arange(256), [0, 128, 255]).ravel()
    values = _values(state, layer, source.encoding, points).clip(*(end[:, None] for end in encoding.bounds))
    first, middle, last = np.moveaxis(values.reshape(len(values), -1, 3), 2, 0)
    heights, slopes = (first + 4 * middle + last) / 6, (last - first) / 255
    height = _table(state, state.name_after(source), upper, heights, encoding.widened())
    span = Encoding.spanning(slopes.min(axis=1).clip(max=0), slopes.max(axis=1).clip(min=0))
    slope = _table(state, state.name_after(source), upper, slopes, span)
    ones = np.ones(len(values))
    rise = whole_product(state, slope, replace(lower, encoding=Encoding(ones, 128 * ones)))
    return add(
        state, layer.name, [height, rise], [ones, ones], np.zeros(1), layer.rounding or Activation(), encoding
    )
