"""Quantizes convolutions: fitted to the data for a float model, and kept as they are for a quantized one."""

from dataclasses import replace
from math import ceil

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.ir.layers import Activation
from gatewright.passes.quantize.encoding import WIDE_TOP, Encoding, QuantizedTensor
from gatewright.passes.quantize.grid import WEIGHT_LIMIT, find_grid, fit_bias
from gatewright.passes.quantize.rounding import round_weights
from gatewright.passes.quantize.scaling import cheap_ratios, requantizer
from gatewright.passes.quantize.state import State, quantize_layer
from gatewright.passes.quantize.sums import add, recode

LARGEST_BIAS, LARGEST_SUM = 2**22, 3 * 2**29
FINEST_WEIGHT_BITS, SURE_DEVIATIONS, LEAST_SLOPE = 15.9, 4, 2.0**-7
FEWEST_ROWS, ROWS_PER_TAP, MOST_PATCH_VALUES = 32768, 32, 2**23
KEPT_WEIGHT_DIGITS = 10
# In codes: a channel that no input can move this far is a constant, and gets this step.
DEAD_REACH, DEAD_STEP = 2.0**-7, 2.0**-12


@quantize_layer.register
def quantize_conv(layer: layers.Conv, state: State) -> QuantizedTensor:
    source = state.coded[layer.inputs[0]]
    if layer.is_padded and not source.encoding.holds(0):
        source = recode(state, source, 0)
    encoding = state.encoding_for(layer)
    is_wide = source.tensor.is_wide
    # Unpadded, the zero point is only a constant, which the bias takes unless it is that of 16 bits.
    input_zero = (
        source.encoding.code_of(0)
        if layer.is_padded or is_wide
        else np.zeros(source.tensor.channels, np.int64)
    )
    weights = layer.scaled_weights() * layer.per_weight(source.encoding.scale)
    offset = layer.bias + (weights * layer.per_weight(input_zero - source.encoding.zero)).sum(axis=(1, 2, 3))
    rows = weights.reshape(len(weights), -1)

    grid = find_grid(rows) if layer.is_average or state.network.is_quantized else None
    if grid and np.abs(grid[0]).sum(axis=1).max() * source.encoding.top > LARGEST_SUM:
        grid = None
    if grid is None and state.network.is_quantized and (is_wide or encoding.is_wide):
        return _in_digits(state, layer, source, input_zero, rows, offset, encoding)
    if grid is None:
        state.rounded.append(layer.name)
        whole, step, offset = _fit(state, layer, source, input_zero, rows, offset, encoding)
        scaling = requantizer(step, offset, layer.activation, encoding)
    else:
        whole, step = grid
        is_live = np.abs(whole).sum(axis=1) * source.encoding.top * step > encoding.scale * DEAD_REACH
        whole, step = whole * is_live[:, None], np.where(is_live, step, encoding.scale * DEAD_STEP)
        if layer.activation.rounds and not (is_wide or encoding.is_wide):
            whole, step, offset = fit_bias(whole, step, offset, layer.activation)
            scaling = requantizer(step, offset, layer.activation, encoding)
        else:
            centre = _mean_accumulator(state, layer, source, input_zero, whole)
            scaling = requantizer(
                step, offset + centre * step, layer.activation, encoding, centre, KEPT_WEIGHT_DIGITS
            )
    whole, tensor = whole.reshape(weights.shape), source.tensor
    copies = ceil(max(whole.max() / WEIGHT_LIMIT, -whole.min() / (WEIGHT_LIMIT + (not is_wide))))
    if copies > 1:
        # Weights wider than int8 stay exact as the sum of narrower ones on copies of the input.
        channels = np.tile(np.arange(tensor.channels).reshape(layer.groups, -1), copies).ravel()
        select = ops.SelectChannels(state.network.fresh_name(tensor.name), (tensor,), channels)
        tensor, input_zero = state.emit(select, source.encoding.select(channels)).tensor, input_zero[channels]
        whole = np.concatenate([(whole + part) // copies for part in range(copies)], axis=1)
    return state.emit(_integer_conv(layer, layer.name, tensor, scaling, whole, input_zero), encoding)


def _integer_conv(
    layer: layers.Conv,
    name: str,
    source: Tensor,
    scaling: ops.Requantize,
    whole: np.ndarray,
    input_zero: np.ndarray,
) -> ops.Conv:
    return ops.Conv(name, (source,), scaling, whole.astype(np.int8), input_zero, layer.window, layer.groups)


def _in_digits(
    state: State,
    layer: layers.Conv,
    source: QuantizedTensor,
    input_zero: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray,
    encoding: Encoding,
) -> QuantizedTensor:
    """Weights of 16 bits, as the sum of convolutions each of which takes what those before it left over."""
    limit = int(np.clip(LARGEST_SUM // (source.encoding.top * weights.shape[1]), 1, WEIGHT_LIMIT))
    digits = []
    for _ in range(ceil(FINEST_WEIGHT_BITS / np.log2(2 * limit))):
        step = np.maximum(
            np.abs(weights).max(axis=1) / limit, encoding.scale * DEAD_STEP / source.encoding.top
        )
        digits.append((np.rint(weights / step[:, None]), step))
        weights = weights - digits[-1][0] * step[:, None]
    # What rounding left over has random signs, so its sum stays within a few times its norm.
    reaches = [
        SURE_DEVIATIONS * np.linalg.norm(whole, axis=1) * step * source.encoding.top
        for whole, step in digits[1:]
    ]
    low, high = np.clip(encoding.bounds, layer.activation.low, layer.activation.high)
    if (slope := layer.activation.slope) is not None:
        low = np.where(slope < 0, high, low) / np.where(np.abs(slope) < LEAST_SLOPE, LEAST_SLOPE, slope)
    margin, parts = sum(reaches), []
    spans = [(low - margin, high + margin, offset), *((-reach, reach, 0 * offset) for reach in reaches)]
    for (whole, step), (least, most, constant) in zip(digits, spans, strict=True):
        own = Encoding.spanning(least, most).widened()
        scaling = requantizer(step, constant, Activation(), own)
        values = whole.reshape(layer.weights.shape)
        op = _integer_conv(layer, state.name_after(source), source.tensor, scaling, values, input_zero)
        parts.append(state.emit(op, own))
    return add(state, layer.name, parts, [np.ones(1)] * len(parts), np.zeros(1), layer.activation, encoding)


def _mean_accumulator(
    state: State, layer: layers.Conv, source: QuantizedTensor, input_zero: np.ndarray, whole: np.ndarray
) -> np.ndarray:
    means = state.codes[source.tensor].mean(axis=(0, 2, 3)) - input_zero
    return np.rint((whole.reshape(layer.weights.shape) * layer.per_weight(means)).sum(axis=(1, 2, 3)))


def _fit(
    state: State,
    layer: layers.Conv,
    source: QuantizedTensor,
    input_zero: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray,
    encoding: Encoding,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whole weights, the real value of their unit, and the offset that leaves no mean error."""
    largest_bias = LARGEST_BIAS * (128 if source.tensor.is_wide else 1)
    limits = (
        np.abs(weights).max(axis=1) / WEIGHT_LIMIT,
        np.abs(weights).sum(axis=1) * source.encoding.top / LARGEST_SUM,
        np.abs(offset) / largest_bias,
        encoding.scale * (WIDE_TOP + 1 if encoding.is_wide else 256) / largest_bias,
    )
    step = (
        cheap_ratios(np.max(limits, axis=0) / encoding.scale, layer.activation.slope is not None)
        * encoding.scale
    )

    if not state.fits_weights:
        return np.rint(weights / step[:, None]).astype(np.int64), step, offset

    def by_group(values: np.ndarray) -> np.ndarray:
        return values.reshape(layer.groups, len(values) // layer.groups, -1)

    codes = state.codes[source.tensor]
    real = (
        state.real[layer.inputs[0]]
        if state.undoes_errors and not layer.is_average
        else source.encoding.decode(codes)
    )
    real, codes = _patches(layer, real, codes, input_zero)
    wanted = real @ by_group(layer.scaled_weights() / step.reshape(-1, 1, 1, 1)).mT.astype(np.float32)
    mean_code, mean_wanted = (
        values.mean(axis=1, keepdims=True, dtype=np.float64) for values in (codes, wanted)
    )
    codes -= mean_code
    wanted -= mean_wanted
    ideal = by_group(weights / step[:, None])
    whole = round_weights(ideal, codes, wanted)
    corrected = layer.bias + step * (mean_wanted - mean_code @ whole.mT).ravel()
    return whole.reshape(weights.shape).astype(np.int64), step, corrected


def _patches(
    layer: layers.Conv, real: np.ndarray, codes: np.ndarray, input_zero: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same random windows of the float data and of the codes, each as [groups, windows, taps]."""
    samples, channels, *size = codes.shape
    tile = replace(layer, inputs=(replace(layer.inputs[0], height=size[0], width=size[1]),))
    window, taps = layer.window, layer.weights[0].size
    total = samples * tile.output.pixels
    count = min(
        total, max(FEWEST_ROWS, ROWS_PER_TAP * taps), max(MOST_PATCH_VALUES // (taps * layer.groups), 256)
    )
    places = np.sort(np.random.default_rng(0).choice(total, count, replace=False))
    sample, *corner = np.unravel_index(places, (samples, *tile.output.shape[:2]))
    rows, columns = (
        np.add.outer(
            corner[axis] * window.strides[axis], np.arange(window.kernel[axis]) * window.dilations[axis]
        )
        - window.pads[axis]
        for axis in (0, 1)
    )
    rows, columns = rows[:, :, None], columns[:, None, :]
    inside = ((rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1]))[..., None]
    index = np.s_[sample[:, None, None], :, rows.clip(0, size[0] - 1), columns.clip(0, size[1] - 1)]

    def arranged(values: np.ndarray) -> np.ndarray:
        grouped = (values * inside).reshape(count, window.taps, layer.groups, channels // layer.groups)
        return np.ascontiguousarray(grouped.transpose(2, 0, 3, 1)).reshape(layer.groups, count, taps)

    return arranged(real[index]), arranged(codes[index] - input_zero.astype(np.float32))
