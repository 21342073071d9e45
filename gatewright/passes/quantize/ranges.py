"""The range of real values that each channel's codes should cover."""

from dataclasses import dataclass

import numpy as np

from gatewright.compiler.ir import Op, Tensor
from gatewright.passes.layers import Activation, Function, GlobalMean, Product, Scaled, rounding_of
from gatewright.passes.network import Network, users_of
from gatewright.passes.quantize.calibration import Calibration
from gatewright.passes.quantize.encoding import TOP_CODE
from gatewright.passes.quantize.execute import run_formula
from gatewright.passes.quantize.readers import USER, host_readers

# Beyond its highest peak, a channel reaches at most this many times the mean excess of its top peaks.
# A clipped output is off by its excess only, where a clipped feature misleads every layer after it.
INNER_TAIL, OUTPUT_TAIL = 3.0, 2.0
FEWEST_TOP_PEAKS = 3
LEAST_EXCESS = 0.07  # of the channel's range, since a few peaks can lie close by chance
LONE_EXCESS = 0.3  # the same for a single tile, falling with their number
# Later layers amplify rounding noise, which is everywhere, more than a rare clipped peak.
WEIGHT_OF_CLIPPING = 0.25
# A map at a table has the range of its loudest channel, so only that one can clip, and all are coarse.
WEIGHT_OF_SHARED_ROUNDING = 64
MOST_WIDENING = 4.0  # of a quiet channel, towards its neighbours
TRUSTED_PIXELS = 2048  # Larger maps show each channel enough to need less of that.
LEAST_SHARE = 1 / 8  # of a channel's range before its activation
NARROWEST = 2.0**-14  # of the widest channel
# With fewer values a channel borrows range from the others: it may detect what no sample showed.
FEWEST_INNER_VALUES, FEWEST_OUTPUT_VALUES = 256, 16
PROBES = 4097
# A sigmoid is within half a code of 0 or 1 well inside this.
SATURATION_REACH = 32.0
SURE_LOGIT, FLAT_LOGIT = 4.0, 9.0  # probabilities of 0.98 and 0.9999
COMPETING_OPS = {"Softmax", "LogSoftmax", "ArgMax"}


@dataclass
class Range:
    low: np.ndarray
    high: np.ndarray
    is_centred: bool = False  # Its middle is a decision threshold, which must lie between two codes.

    @property
    def ends(self) -> np.ndarray:
        return np.array([self.low, self.high])


def choose_ranges(network: Network, calibration: Calibration, margin: float = 1.0) -> dict[Tensor, Range]:
    """For the inputs and the results of arithmetic. `margin` widens them all."""
    graph = network.graph
    users = users_of(graph)
    makers = {layer.output: layer for layer in graph.ops}
    ranges = {}
    for tensor in graph.tensors():
        layer = makers.get(tensor)
        activation = layer.activation if isinstance(layer, Scaled) else Activation()
        is_at_table = any(isinstance(other, Function) for other in (layer, *users[tensor]))
        extremes = _extremes(calibration, tensor, bool(users[tensor]), is_at_table)
        ranges[tensor] = _activated(extremes, activation, calibration.pixels[tensor.name], margin)
        if isinstance(layer, GlobalMean) and activation.is_identity:
            _keep_within(ranges[tensor], _scaled(layer, ranges[layer.inputs[0]].ends))
        if isinstance(layer, Product) and activation.is_identity:
            _fit_gate(layer, ranges, calibration)
        if isinstance(layer, Function) and not rounding_of(layer):
            (source,) = layer.inputs
            is_private = len(users[source]) == 1 and source not in graph.outputs
            _fit_function(
                layer, ranges[source], ranges[tensor], is_private, _is_final(layer, users), network.opset
            )
    for tensor, readers in host_readers(network).items():
        maker = makers[tensor]
        if isinstance(maker, Scaled) and maker.activation.is_identity:
            _let_compete(
                ranges[tensor], readers, calibration.highs[tensor.name].max(axis=0), tensor.pixels == 1
            )
            _fit_logits(ranges[tensor], readers, is_private=not users[tensor])
    return ranges


def _scaled(layer: Scaled, accumulators: np.ndarray) -> np.ndarray:
    return accumulators * layer.gain + layer.bias


def _keep_within(span: Range, possible: np.ndarray) -> None:
    span.low, span.high = np.clip(span.ends, possible.min(axis=0), possible.max(axis=0))


def _fit_gate(layer: Product, ranges: dict[Tensor, Range], calibration: Calibration) -> None:
    """A squeeze-excite gate has one value a frame, and may open a channel that calibration saw shut."""
    gate, gated = sorted(layer.inputs, key=lambda tensor: tensor.pixels)
    if gate.pixels > 1 or gated.pixels == 1:
        return
    seen = np.array([calibration.lows[gated.name].min(axis=0), calibration.highs[gated.name].max(axis=0)])
    opened, possible = (
        _scaled(layer, np.concatenate([ends * end for end in ranges[gate].ends]))
        for ends in (seen, ranges[gated].ends)
    )
    span = ranges[layer.output]
    span.low, span.high = np.minimum(span.low, opened.min(axis=0)), np.maximum(span.high, opened.max(axis=0))
    _keep_within(span, possible)


def _let_compete(span: Range, readers: list[set[str]], seen: np.ndarray, is_vector: bool) -> None:
    """A class that never won on the calibration data must be able to score as the winners did.

    A vector that leaves the model as it is may hold something else, so it is widened only so far.
    """
    low, high = span.low, span.high
    competes = np.array([bool(ops & COMPETING_OPS) or (is_vector and ops == {USER}) for ops in readers])
    if competes.any():
        is_sure = np.array([USER not in ops for ops in readers])
        furthest = np.where(is_sure, np.inf, high + (MOST_WIDENING - 1) * (high - low))
        high[competes] = np.maximum(high, np.minimum(seen[competes].max(), furthest))[competes]


def _fit_logits(span: Range, readers: list[set[str]], is_private: bool) -> None:
    """A sigmoid on the host must be able to say yes and no, and needs no codes where it is flat."""
    low, high = span.low, span.high
    is_logit = np.array(["Sigmoid" in ops for ops in readers])
    high[is_logit], low[is_logit] = (
        np.maximum(high[is_logit], SURE_LOGIT),
        np.minimum(low[is_logit], -SURE_LOGIT),
    )
    only_logit = np.array([is_private and ops == {"Sigmoid"} for ops in readers])
    low[only_logit], high[only_logit] = np.clip([low[only_logit], high[only_logit]], -FLAT_LOGIT, FLAT_LOGIT)


def _extremes(calibration: Calibration, tensor: Tensor, is_inner: bool, is_at_table: bool) -> Range:
    """The range with the least error on new data, before any activation, from the peaks of each tile."""
    lows, highs = calibration.lows[tensor.name], calibration.highs[tensor.name]
    pixels = calibration.pixels[tensor.name]
    values, tail = len(lows) * pixels, INNER_TAIL if is_inner else OUTPUT_TAIL
    if is_at_table:
        lows, highs = lows.min(axis=1, keepdims=True), highs.max(axis=1, keepdims=True)
        pixels *= tensor.channels * (WEIGHT_OF_SHARED_ROUNDING if pixels > 1 else 1)
    low, high = -_reach(-lows, highs, pixels, tail), _reach(highs, -lows, pixels, tail)
    if values < (FEWEST_INNER_VALUES if is_inner else FEWEST_OUTPUT_VALUES):
        room = (high.max() - low.min()) / (values + 1)
        own = 1 - 1 / np.cbrt(values) if is_inner else 0  # An output's channels may be classes.
        low, high = own * low + (1 - own) * (low.min() - room), own * high + (1 - own) * (high.max() + room)
    return Range(np.resize(low, tensor.channels), np.resize(high, tensor.channels))


def _activated(extremes: Range, activation: Activation, pixels: int, margin: float) -> Range:
    low, high = extremes.ends
    # A tensor that never changed gets some range all the same.
    before = high - low if (high > low).any() else np.maximum(np.abs(high), 1.0)
    if activation.slope is not None:
        ends = [np.where(end < 0, end * activation.slope, end) for end in (low, high, np.clip(0, low, high))]
        low, high = np.min(ends, axis=0), np.max(ends, axis=0)
    low, high = np.clip([low, high], activation.low, activation.high)
    width = _widen(np.maximum(high - low, before * LEAST_SHARE), pixels) * margin
    # A range grows away from zero, so that a side that is never used stays unused.
    share_below = np.where((low <= 0) & (high >= 0), -low / np.maximum(high - low, 1e-30), 0.5)
    low = low - (width - (high - low)) * share_below
    low = np.maximum(np.minimum(low, activation.high - width), activation.low)
    return Range(low, np.minimum(low + width, activation.high))


def _widen(width: np.ndarray, pixels: int) -> np.ndarray:
    """A channel that was quiet on these tiles may be nearly as loud as its neighbours on others."""
    least = width.max() * NARROWEST
    usual = np.quantile(width[width >= least], 0.9)
    width = np.maximum(width, least)
    doubt = 0.5 / np.sqrt(1 + pixels / TRUSTED_PIXELS)
    return width * ((usual / width) ** doubt).clip(1, MOST_WIDENING)


def _reach(peaks: np.ndarray, opposite: np.ndarray, pixels: int, tail: float) -> np.ndarray:
    """How far up each channel's codes should reach, from its peak in each tile.

    What was seen is never clipped. Beyond it the peaks are taken to thin out exponentially, at the rate of
    the highest ones. Reaching further lowers the expected clipping error and raises the rounding error of
    every pixel, and their sum is least where the two slopes meet.
    """
    ranked = -np.sort(-peaks, axis=0)
    span = ranked[0] + opposite.max(axis=0)
    top = min(max(round(np.sqrt(len(peaks))), FEWEST_TOP_PEAKS), len(peaks) - 1)
    excess = (
        (ranked[:top] - ranked[top]).mean(axis=0) / np.maximum(span, 1e-30) if top else np.zeros_like(span)
    )
    excess = np.maximum((excess + excess.mean()) / 2, max(LEAST_EXCESS, LONE_EXCESS / len(peaks)))
    balance = np.log1p(WEIGHT_OF_CLIPPING * 12 * TOP_CODE**2 * excess / (pixels * len(peaks)))
    return ranked[0] + span * excess * np.minimum(balance, tail)


def _is_final(layer: Op, users: dict[Tensor, list[Op]]) -> bool:
    return not any(isinstance(user, Scaled) or not _is_final(user, users) for user in users[layer.output])


def _fit_function(
    layer: Function, source: Range, result: Range, is_private: bool, is_final: bool, opset: int
) -> None:
    """Spend no codes where the function is flat, nor on results that it cannot have."""

    def probe(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
        points = np.linspace(low, high, PROBES)
        values = run_formula(layer.formula, points, opset)
        return points[np.isfinite(values)], values[np.isfinite(values)]

    points, values = probe(-SATURATION_REACH, SATURATION_REACH)
    is_probability = len(values) == PROBES and np.allclose(values[[0, -1]], (0, 1), atol=1e-4)
    if is_final and is_probability and (np.diff(values) > -1e-6).all():
        # Calibration pictures may hold nothing to detect, and a detection must still get through.
        result.low[:], result.high[:] = 0, 1
        source.is_centred = is_private
    else:
        points, values = probe(source.low.min(), source.high.max())
        if not values.size:
            return
        _keep_within(result, values)
    if is_private:
        half_step = (result.high.max() - result.low.min()) / TOP_CODE / 2
        moved = [np.abs(values - end) > half_step * 0.9 for end in (values[0], values[-1])]
        if moved[0].any() and moved[1].any():
            first, last = np.flatnonzero(moved[0])[0] - 1, np.flatnonzero(moved[1])[-1] + 1
            source.low[:], source.high[:] = points[first], points[last]
