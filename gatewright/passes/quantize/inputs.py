"""Decides what the codes that enter the hardware mean."""

from dataclasses import replace
from typing import TypeGuard

import numpy as np

from gatewright.compiler.ir import Graph, Op, Tensor
from gatewright.compiler.onnx_builder import OnnxBuilder
from gatewright.passes import layers
from gatewright.passes.network import Boundary, users_of
from gatewright.passes.quantize.calibration import Calibration
from gatewright.passes.quantize.encoding import TOP_CODE, Encoding
from gatewright.pictures import Preprocess

LEAST_SHARE_OF_RANGE = 0.5
BYTES_SLACK = 0.05


def own_quantizer(graph: Graph, tensor: Tensor) -> layers.Affine | None:
    """The source model's quantizer of an input, which then runs on the host."""
    first, *others = users_of(graph)[tensor]
    return first if _is_quantizer(first) and not others else None


def _is_quantizer(layer: Op) -> TypeGuard[layers.Affine]:
    if not (isinstance(layer, layers.Affine) and layer.activation.rounds):
        return False
    return layer.activation.slope is None and bool(layer.gain.min() > 0)


def later_encoding(graph: Graph, tensor: Tensor, as_bytes: Encoding) -> Encoding:
    """For an input that is sliced or pooled before it is quantized: what those quantizers' codes mean.

    Where they differ, bytes are rounded only once, and so are better if they reach about as far.
    """
    users, waiting, found = users_of(graph), [tensor], []
    while waiting:
        for layer in users[waiting.pop()]:
            if _is_quantizer(layer) and (encoding := quantizer_encoding(layer)).is_uniform:
                found.append(encoding.select(np.zeros(tensor.channels, int)))
            elif isinstance(layer, layers.Scaled | layers.Function):
                return as_bytes
            else:
                waiting.append(layer.output)
    widest = max(found, key=lambda encoding: encoding.scale[0] * encoding.top, default=as_bytes)
    are_alike = all(np.array_equal(other.bounds, widest.bounds) for other in found)
    reach = (np.array(widest.bounds) / as_bytes.scale + as_bytes.zero) / TOP_CODE
    if are_alike:
        return widest
    return replace(widest, is_exact=False) if np.abs(reach - 0.5).max() > 0.5 + BYTES_SLACK else as_bytes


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
