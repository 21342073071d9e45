"""Spends more codes on small values where a table after them is steep, as on a variance.

The layer's result gets a slope below a knee, which costs nothing, and the table undoes that.
"""

from dataclasses import replace

import numpy as np

from gatewright.compiler.ir.graph import Op
from gatewright.compiler.ir.layers import Activation, Function, channel_constant, is_mean
from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.compiler.ir.use_def import UseDef
from gatewright.passes.partition.network import Network
from gatewright.passes.quantize.calibration import Calibration
from gatewright.passes.quantize.execute import run_formula

LEAST_STEEPNESS = 8  # of the function at the least value, over that at the greatest
MOST_SLOPE = 32


def bend_means(network: Network, calibration: Calibration) -> tuple[Network, Calibration]:
    uses, changed = UseDef(network.graph), dict[Op, Op]()
    lows, highs = dict(calibration.lows), dict(calibration.highs)
    for table in network.graph.ops:
        mean = uses.private_producer(table.inputs[0])
        if not isinstance(table, Function) or not is_mean(mean):
            continue
        low, high = calibration.seen(mean.output)
        if not mean.activation.is_identity or low.min() < 0 or not _is_steep(table, low, high, network.opset):
            continue
        slope = float(np.median(np.sqrt(high / np.maximum(low, high / MOST_SLOPE**2))))
        knee = high / slope
        bent = Activation(np.full(1, slope), -slope)
        changed[mean] = replace(mean, gain=mean.gain / knee, bias=mean.bias / knee - 1, activation=bent)
        changed[table] = _unbending(table, knee, slope)
        lows[mean.name], highs[mean.name] = (ends[mean.name] / knee - 1 for ends in (lows, highs))
    graph = replace(network.graph, ops=[changed.get(layer, layer) for layer in network.graph.ops])
    return replace(network, graph=graph), replace(calibration, lows=lows, highs=highs)


def _is_steep(table: Function, low: np.ndarray, high: np.ndarray, opset: int) -> bool:
    step = (high - low) / 256
    points = np.stack([low, low + step, high - step, high], axis=1)
    first, second, last_but_one, last = run_formula(table.formula, points[None, :, None], opset)[0, :, 0].T
    return bool(
        high.min() > 0
        and np.median(np.abs(second - first) - LEAST_STEEPNESS * np.abs(last - last_but_one)) > 0
    )


def _unbending(table: Function, knee: np.ndarray, slope: float) -> Function:
    def formula(onnx: OnnxBuilder, bent: str) -> str:
        straight = onnx.node("Add", onnx.node("LeakyRelu", bent, alpha=1 / slope), np.float32(1))
        return table.formula(onnx, onnx.node("Mul", straight, channel_constant(knee)))

    return replace(table, formula=formula)
