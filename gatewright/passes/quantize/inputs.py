"""Decides what the codes that enter the hardware mean."""

from dataclasses import replace

import numpy as np

from gatewright.compiler.ir import Graph, Tensor
from gatewright.compiler.onnx_builder import OnnxBuilder
from gatewright.passes import layers
from gatewright.passes.network import Boundary, users_of
from gatewright.passes.quantize.calibration import Calibration
from gatewright.passes.quantize.encoding import TOP_CODE, Encoding
from gatewright.pictures import Preprocess

LEAST_SHARE_OF_RANGE = 0.5


def own_quantizer(graph: Graph, tensor: Tensor) -> layers.Affine | None:
    """The source model's quantizer of an input, which then runs on the host."""
    first, *others = users_of(graph)[tensor]
    if isinstance(first, layers.Affine) and not others and first.activation.rounds:
        return first if first.activation.slope is None and first.gain.min() > 0 else None
    return None


def quantizer_encoding(quantizer: layers.Affine) -> Encoding:
    """What the quantizer's codes mean as values of its input."""
    rounded = Encoding.of_rounding(quantizer.activation, quantizer.channels)
    return rounded.mapped(1 / quantizer.gain, -quantizer.bias / quantizer.gain)


def quantizer_formula(quantizer: layers.Affine) -> layers.Formula:
    def formula(onnx: OnnxBuilder, values: str) -> str:
        rounded = replace(quantizer, inputs=(replace(quantizer.inputs[0], name=values),)).to_onnx(onnx)
        return onnx.cast(onnx.node("Sub", rounded, np.float32(quantizer.activation.low)), np.uint8)

    return formula


def byte_encoding(entry: Boundary, preprocess: Preprocess) -> Encoding:
    """Codes that are the camera's bytes."""
    channels = entry.view.tensor.channels
    if entry.dtype.itemsize == 1:
        return Encoding(np.ones(channels), np.full(channels, 128.0 * (entry.dtype == np.int8)), is_exact=True)
    mean, std = preprocess.per_channel(channels)
    return Encoding(1 / std, mean, is_exact=True)


def suits(encoding: Encoding, calibration: Calibration, name: str, data: np.ndarray) -> bool:
    """Whether the data lies in the bytes' range, and either on their grid or over a fair share of them."""
    low, high = (
        extreme / encoding.scale + encoding.zero
        for extreme in (calibration.lows[name].min(axis=0), calibration.highs[name].max(axis=0))
    )
    if low.min() < -0.5 or high.max() > TOP_CODE + 0.5:
        return False
    codes = np.moveaxis(data, 1, -1) / encoding.scale + encoding.zero
    return bool(
        (high - low).min() >= LEAST_SHARE_OF_RANGE * TOP_CODE or np.abs(codes - np.rint(codes)).max() < 0.01
    )
