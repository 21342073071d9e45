"""The range of real values that each channel's codes should cover."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from gatewright.compiler.ir.graph import Graph, Op, Tensor
from gatewright.compiler.ir.layers import Activation, Conv, Function, Product, Scaled, is_mean, rounding_of
from gatewright.compiler.ir.ops import Constant
from gatewright.compiler.ir.traits import Trait
from gatewright.compiler.ir.use_def import UseDef
from gatewright.passes.partition.network import Network
from gatewright.passes.quantize.calibration import Calibration
from gatewright.passes.quantize.encoding import TOP_CODE
from gatewright.passes.quantize.execute import run_formula
from gatewright.passes.quantize.readers import USER, host_readers

# Beyond its highest peak, a channel reaches at most this many times the mean excess of its top peaks.
# A clipped output is off by its excess only, where a clipped feature misleads every layer after it.
INNER_TAIL, OUTPUT_TAIL = 3.0, 2.0
# Deep features answer to one kind of picture each. Many tiles show how far apart their peaks lie.
LONG_TAIL, MANY_TILES = 8.0, 48
FEWEST_TOP_PEAKS = 3
LEAST_EXCESS = 0.07  # of the channel's range, since a few peaks can lie close by chance
LONE_EXCESS = 0.3  # the same for a single tile, falling with their number
# Later layers amplify rounding noise, which is everywhere, more than a rare clipped peak.
WEIGHT_OF_CLIPPING = 0.25
TELLING_PIXELS = 10_000  # In a smaller map one peak can stand for a whole object, so it weighs more.
MOST_WIDENING = 4.0  # of a quiet channel, towards its neighbours
TRUSTED_VALUES = 16_384  # A channel that was seen this often needs less of that.
LOUD_CHANNELS = 0.9  # the quantile of a layer's peaks that each of its channels can reach after a norm
LEAST_SHARE = 1 / 8  # of a channel's range before its activation
NARROWEST = 2.0**-14  # of the widest channel
# With fewer values a channel borrows range from the others: it may detect what no sample showed.
FEWEST_INNER_VALUES, FEWEST_OUTPUT_VALUES = 256, 16
PROBES = 513
# In output codes. Where a function moves less, it is flat. The error there has one sign, so it adds up.
FLAT = 0.05
# A sigmoid is within half a code of 0 or 1 well inside this.
SATURATION_REACH = 32.0
SURE_LOGIT, FLAT_LOGIT = 4.0, 9.0  # probabilities of 0.98 and 0.9999
COMPETING_OPS = {"Softmax", "LogSoftmax", "ArgMax"}
POSITIVE_OPS = {"Log", "Sqrt", "Reciprocal", "Div", "Pow"}


@dataclass
class Range:
    low: np.ndarray
    high: np.ndarray
    is_centred: bool = False  # Its middle is a decision threshold, which must lie between two codes.

    @property
    def ends(self) -> np.ndarray:
        return np.array([self.low, self.high])


def choose_ranges(
    network: Network, calibration: Calibration, headroom: Mapping[str, float]
) -> dict[Tensor, Range]:
    """For the inputs and the results of arithmetic. `headroom` has a factor for those to be widened."""
    graph = network.graph
    users = UseDef(graph).users
    ranges = {tensor: _input_range(calibration, tensor) for tensor in graph.inputs}
    producers = {layer.output: layer for layer in graph.ops}
    normalised = after_norms(graph)
    for tensor, layer in producers.items():
        activation = layer.activation if isinstance(layer, Scaled) else Activation()
        extremes = _extremes(calibration, tensor, bool(users(tensor)), tensor in normalised)
        if tensor in normalised and _is_rectified(layer, users(tensor)):
            # A channel that is silent on some samples detects something, which none may have shown.
            is_silent = calibration.highs[tensor.name].min(axis=0) < 0
            extremes.high[is_silent] = extremes.high[is_silent].clip(
                np.quantile(extremes.high, LOUD_CHANNELS)
            )
        doubt = _doubt(calibration, tensor) * (1 - _experience(calibration, tensor) / 2)
        ranges[tensor] = _activated(extremes, activation, doubt, headroom.get(tensor.name, 1.0))
        if isinstance(layer, Constant):
            ranges[tensor] = Range(*calibration.seen(tensor))
        if isinstance(layer, Scaled) and Trait.REDUCES_PIXELS in layer.traits and activation.is_identity:
            _keep_within(ranges[tensor], _scaled(layer, ranges[layer.inputs[0]].ends))
        if isinstance(layer, Product) and activation.is_identity:
            _fit_gate(layer, ranges, calibration)
        if isinstance(layer, Function) and not rounding_of(layer):
            (source,) = layer.inputs
            is_private = len(users(source)) == 1 and source not in graph.outputs
            if source in normalised and _is_rectified(producers[source], users(source)):
                reached = _probe(layer, ranges[source].low, ranges[source].high, network.opset)[1][:, -1]
                ranges[tensor].high = np.fmax(ranges[tensor].high, reached)
            _fit_function(
                layer, ranges[source], ranges[tensor], is_private, is_final(layer, users), network.opset
            )
            if tensor.pixels == 1 and is_probability(layer, network.opset):
                _open_gate(layer, ranges, _experience(calibration, tensor), network.opset)
    for tensor, readers in host_readers(network).items():
        producer = producers[tensor]
        _keep_positive(ranges[tensor], readers, calibration.seen(tensor)[0])
        if isinstance(producer, Scaled) and producer.activation.is_identity:
            _let_compete(
                ranges[tensor], readers, calibration.highs[tensor.name].max(axis=0), tensor.pixels == 1
            )
            _fit_logits(ranges[tensor], readers, is_private=not users(tensor))
    return ranges


def norms(graph: Graph) -> dict[Op, Op]:
    """Each product with a function of a mean, as ends a LayerNorm, and that mean."""
    producers = {layer.output: layer for layer in graph.ops}
    return {
        layer: mean
        for layer in graph.ops
        if isinstance(layer, Product)
        for factor in map(producers.get, layer.inputs)
        if isinstance(factor, Function) and is_mean(mean := producers.get(factor.inputs[0]))
    }


def after_norms(graph: Graph) -> set[Tensor]:
    """There, no picture is far louder than the others."""
    found = {layer.output for layer in norms(graph)}
    for layer in graph.ops:
        found.update([layer.output] if found.intersection(layer.inputs) else [])
    return found


def _is_rectified(layer: Op, users: list[Op]) -> bool:
    """Whether it is a layer with weights and an activation."""
    if not isinstance(layer, Conv) or layer.is_average:
        return False
    return not layer.activation.is_identity or (len(users) == 1 and isinstance(users[0], Function))


def _scaled(layer: Scaled, accumulators: np.ndarray) -> np.ndarray:
    return accumulators * layer.gain + layer.bias


def _keep_within(span: Range, possible: np.ndarray) -> None:
    span.low, span.high = np.clip(span.ends, possible.min(axis=0), possible.max(axis=0))


def _fit_gate(layer: Product, ranges: dict[Tensor, Range], calibration: Calibration) -> None:
    """A squeeze-excite gate has one value a frame, and may open a channel that calibration saw shut."""
    gate, gated = sorted(layer.inputs, key=lambda tensor: tensor.pixels)
    if gate.pixels > 1 or gated.pixels == 1:
        return
    doubt, seen = _doubt(calibration, gated), calibration.seen(gated)
    openings = doubt * ranges[gate].ends + (1 - doubt) * calibration.seen(gate)
    opened, possible = (
        _scaled(layer, np.concatenate([ends * end for end in gates]))
        for ends, gates in ((seen, openings), (ranges[gated].ends, ranges[gate].ends))
    )
    span = ranges[layer.output]
    span.low, span.high = np.minimum(span.low, opened.min(axis=0)), np.maximum(span.high, opened.max(axis=0))
    _keep_within(span, possible)


def _open_gate(layer: Function, ranges: dict[Tensor, Range], experience: float, opset: int) -> None:
    """After few samples, a gate must be able to open as far as its input can drive it."""
    span, source = ranges[layer.output], ranges[layer.inputs[0]]
    _, values = _probe(layer, source.low, source.high, opset)
    span.high = np.maximum(span.high, experience * span.high + (1 - experience) * values[:, -1])


def _keep_positive(span: Range, readers: list[set[str]], least: np.ndarray) -> None:
    """What was always positive ahead of a Log or a Div stays so, or the host would make infinities."""
    at_risk = np.array([bool(ops & POSITIVE_OPS) for ops in readers]) & (span.low <= 0) & (least > 0)
    span.low[at_risk] = least[at_risk]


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


def _experience(calibration: Calibration, tensor: Tensor) -> float:
    """From 0 up to 1, as there are enough tiles to show how each channel varies between them."""
    return min(len(calibration.lows[tensor.name]) / MANY_TILES, 1) ** 2


def _doubt(calibration: Calibration, tensor: Tensor) -> float:
    """From 1 down to 0: how little the calibration data says about each channel."""
    values = calibration.pixels[tensor.name] * len(calibration.lows[tensor.name])
    return float(1 / np.hypot(1, values / TRUSTED_VALUES))


def _input_range(calibration: Calibration, tensor: Tensor) -> Range:
    """Features may have different units, so only one that hardly ever changed borrows from the others."""
    lows, highs = calibration.lows[tensor.name], calibration.highs[tensor.name]
    weight = WEIGHT_OF_CLIPPING / calibration.pixels[tensor.name]
    low, high = -_reach(-lows, highs, weight, INNER_TAIL), _reach(highs, -lows, weight, INNER_TAIL)
    usual = np.median(lows, axis=0)
    is_still = ((lows == usual) & (highs == usual)).mean(axis=0) > 0.5
    below, above = (low.min(), high.max()) if is_still.all() else np.median([low, high], axis=1)
    low[is_still], high[is_still] = np.minimum(low, below)[is_still], np.maximum(high, above)[is_still]
    return Range(low, high)


def _extremes(calibration: Calibration, tensor: Tensor, is_inner: bool, is_normalised: bool) -> Range:
    """The range with the least error on new data, before any activation, from the peaks of each tile."""
    lows, highs = calibration.lows[tensor.name], calibration.highs[tensor.name]
    pixels = calibration.pixels[tensor.name]
    values, weight, tail = len(lows) * pixels, WEIGHT_OF_CLIPPING / pixels, OUTPUT_TAIL
    experience = _experience(calibration, tensor)
    if is_inner and not is_normalised:
        weight *= 1 + experience * TELLING_PIXELS / pixels
        tail = INNER_TAIL + experience * (LONG_TAIL - INNER_TAIL)
    low, high = -_reach(-lows, highs, weight, tail), _reach(highs, -lows, weight, tail)
    if values < (FEWEST_INNER_VALUES if is_inner else FEWEST_OUTPUT_VALUES):
        room = (high.max() - low.min()) / (values + 1)
        # An output's channels may be classes.
        own = 1 - (1 - experience * 0.75) / np.cbrt(values) if is_inner else 0
        low, high = own * low + (1 - own) * (low.min() - room), own * high + (1 - own) * (high.max() + room)
    return Range(low, high)


def _activated(extremes: Range, activation: Activation, doubt: float, headroom: float) -> Range:
    low, high = extremes.ends
    # A tensor that never changed gets some range all the same.
    before = high - low if (high > low).any() else np.maximum(np.abs(high), 1.0)
    if activation.slope is not None:
        ends = [np.where(end < 0, end * activation.slope, end) for end in (low, high, np.clip(0, low, high))]
        low, high = np.min(ends, axis=0), np.max(ends, axis=0)
    low, high = np.clip([low, high], activation.low, activation.high)
    width = _widen(np.maximum(high - low, before * LEAST_SHARE), doubt) * headroom
    # A range grows away from zero, so that a side that is never used stays unused.
    share_below = np.where((low <= 0) & (high >= 0), -low / np.maximum(high - low, 1e-30), 0.5)
    low = low - (width - (high - low)) * share_below
    low = np.maximum(np.minimum(low, activation.high - width), activation.low)
    return Range(low, np.minimum(low + width, activation.high))


def _widen(width: np.ndarray, doubt: float) -> np.ndarray:
    """A channel that was quiet on these tiles may be nearly as loud as its neighbours on others."""
    least = width.max() * NARROWEST
    usual = np.quantile(width[width >= least], 0.9)
    width = np.maximum(width, least)
    return width * ((usual / width) ** (doubt / 2)).clip(1, MOST_WIDENING)


def _reach(peaks: np.ndarray, opposite: np.ndarray, weight: float, tail: float) -> np.ndarray:
    """How far up each channel's codes should reach, from its peak in each tile.

    What was seen is never clipped. Beyond it the peaks are taken to thin out exponentially, at the rate of
    the highest ones. Reaching further lowers the expected clipping error and raises the rounding error of
    every pixel, and their sum is least where the two slopes meet. `weight` is that of a clipped peak
    against the rounding of a whole tile.
    """
    ranked = -np.sort(-peaks, axis=0)
    span = ranked[0] + opposite.max(axis=0)
    top = min(max(round(np.sqrt(len(peaks))), FEWEST_TOP_PEAKS), len(peaks) - 1)
    excess = (
        (ranked[:top] - ranked[top]).mean(axis=0) / np.maximum(span, 1e-30) if top else np.zeros_like(span)
    )
    excess = np.maximum((excess + excess.mean()) / 2, max(LEAST_EXCESS, LONE_EXCESS / len(peaks)))
    balance = np.log1p(weight * 12 * TOP_CODE**2 * excess / len(peaks))
    return ranked[0] + span * excess * np.minimum(balance, tail)


def is_final(layer: Op, users: Callable[[Tensor], list[Op]]) -> bool:
    return not any(isinstance(user, Scaled) or not is_final(user, users) for user in users(layer.output))


def is_probability(layer: Function, opset: int) -> bool:
    """Whether the function rises from 0 to 1, as a sigmoid does."""
    _, values = _probe(layer, -SATURATION_REACH, SATURATION_REACH, opset)
    return bool(np.allclose(values[:, [0, -1]], (0, 1), atol=1e-4) and (np.diff(values) > -1e-6).all())


def _probe(
    layer: Function, low: np.ndarray | float, high: np.ndarray | float, opset: int
) -> tuple[np.ndarray, np.ndarray]:
    """Points from `low` to `high` and the function's values, as [channel, point]. NaN if not finite."""
    points = np.broadcast_to(np.linspace(low, high, PROBES, axis=-1), (layer.output.channels, PROBES))
    values = run_formula(layer.formula, points[None, :, None], opset)[0, :, 0]
    return points, np.where(np.isfinite(values), values, np.nan)


def _fit_function(
    layer: Function, source: Range, result: Range, is_private: bool, is_last: bool, opset: int
) -> None:
    """Spend no codes where the function is flat, nor on results that it cannot have."""
    if is_last and is_probability(layer, opset):
        # Calibration pictures may hold nothing to detect, and a detection must still get through.
        result.low[:], result.high[:] = 0, 1
        source.is_centred, flat = is_private, 0.45
        points, values = _probe(layer, -SATURATION_REACH, SATURATION_REACH, opset)
    else:
        (points, values), flat = _probe(layer, source.low, source.high, opset), FLAT
        if np.isnan(values).all(axis=1).any():
            return
        _keep_within(result, np.array([np.nanmin(values, axis=1), np.nanmax(values, axis=1)]))
    if is_private:
        tolerance = (result.high - result.low)[:, None] / TOP_CODE * flat
        tolerance /= layer.output.channels if layer.is_shared else 1
        from_low, from_high = (np.abs(values - values[:, [end]]) > tolerance for end in (0, -1))
        channels = np.flatnonzero(from_low.any(axis=1) & from_high.any(axis=1))
        source.low[channels] = points[channels, from_low[channels].argmax(axis=1) - 1]
        source.high[channels] = points[channels, -from_high[channels, ::-1].argmax(axis=1)]
