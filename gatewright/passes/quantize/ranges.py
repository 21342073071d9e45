"""The range of real values that each channel's codes should cover."""

from dataclasses import dataclass

import numpy as np

from gatewright.compiler.ir import Op, Tensor
from gatewright.passes.layers import Function, Scaled, rounding_of
from gatewright.passes.network import Network, users_of
from gatewright.passes.quantize.calibration import Calibration
from gatewright.passes.quantize.encoding import TOP_CODE
from gatewright.passes.quantize.execute import run_formula

HEADROOM = 0.5
POOLING = 0.5
TAIL = 6.0
SMALL = 16
PROBES = 4097
# A sigmoid is within half a code of 0 or 1 well inside this.
SATURATION_REACH = 32.0


@dataclass
class Range:
    low: np.ndarray
    high: np.ndarray
    is_centred: bool = False  # Its middle is a decision threshold, which must lie between two codes.


def choose_ranges(network: Network, calibration: Calibration, margin: float = 1.0) -> dict[Tensor, Range]:
    """For the inputs and the results of arithmetic. `margin` widens them all."""
    graph = network.graph
    users = users_of(graph)
    ranges = {}
    for tensor in graph.tensors():
        pixels = calibration.pixels[tensor.name]
        low, high = _expected(calibration.lows[tensor.name], calibration.highs[tensor.name], pixels, margin)
        ranges[tensor] = Range(low, high)
    for layer in graph.ops:
        span = ranges[layer.output]
        if isinstance(layer, Scaled):
            span.low, span.high = np.clip([span.low, span.high], layer.activation.low, layer.activation.high)
        elif isinstance(layer, Function) and not rounding_of(layer):
            (source,) = layer.inputs
            is_private = len(users[source]) == 1 and source not in graph.outputs
            _fit_function(layer, ranges[source], span, is_private, _is_final(layer, users), network.opset)
    return ranges


def _expected(
    lows: np.ndarray, highs: np.ndarray, pixels: int, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """The range with the least error on new data, from the extremes of each calibration tile."""
    low, high = lows.min(axis=0), highs.max(axis=0)
    anchor = np.where((low <= 0) & (high >= 0), 0, (low + high) / 2)
    if (low == high).all():
        return low - 1.0, high + 1.0  # The data says nothing of a tensor that never changed.
    room = margin * (1 + HEADROOM / np.sqrt(len(lows)))
    return anchor - _reach(anchor - lows, pixels) * room, anchor + _reach(highs - anchor, pixels) * room


def _reach(peaks: np.ndarray, pixels: int) -> np.ndarray:
    """How far each channel's codes should reach to one side, from its peak in each tile.

    The peaks are fitted by a Gumbel law. Reaching further then lowers the expected clipping error, and
    raises the rounding error of every pixel, and the sum is least where the two slopes meet.
    """
    seen = np.maximum(peaks.max(axis=0), 1e-30)
    spread = peaks.std(axis=0) * np.sqrt(6) / np.pi
    mode = peaks.mean(axis=0) - np.euler_gamma * spread
    balance = np.log1p(12 * TOP_CODE**2 * spread / (pixels * seen))
    reach = np.maximum(seen, mode + spread * np.minimum(balance, TAIL)) * (peaks.max(axis=0) > 0)
    # A channel that was quiet on these tiles may be as loud as its neighbours on others.
    usual = np.quantile(reach[reach > 0], 0.9) if reach.any() else 0.0
    return np.maximum(reach, np.maximum(reach, usual / SMALL) ** (1 - POOLING) * usual**POOLING)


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
        result.low, result.high = np.clip([result.low, result.high], values.min(), values.max())
    if is_private:
        half_step = (result.high.max() - result.low.min()) / TOP_CODE / 2
        moved = [np.abs(values - end) > half_step * 0.9 for end in (values[0], values[-1])]
        if moved[0].any() and moved[1].any():
            first, last = np.flatnonzero(moved[0])[0] - 1, np.flatnonzero(moved[1])[-1] + 1
            source.low[:], source.high[:] = points[first], points[last]
