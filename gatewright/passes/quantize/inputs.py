"""Decides what the codes that enter the hardware mean."""

from dataclasses import replace
from typing import TypeGuard

import numpy as np

from gatewright.compiler.ir import layers
from gatewright.compiler.ir.graph import Graph, Op, Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.compiler.ir.traits import Trait
from gatewright.compiler.ir.use_def import UseDef
from gatewright.errors import GatewrightError
from gatewright.passes.partition.network import Boundary
from gatewright.passes.quantize.calibration import Calibration
from gatewright.passes.quantize.encoding import TOP_CODE, WIDE_TOP, Encoding
from gatewright.vision.pictures import Preprocess

LEAST_SHARE_OF_RANGE = 0.5
BYTES_SLACK = 0.05
DARKEST, OVERSHOOT = 1 / 16, 0.25  # as shares of the pixels' range, for arrays to pass as pictures


def own_quantizer(graph: Graph, tensor: Tensor) -> layers.Affine | None:
    """The source model's quantizer of an input, which then runs on the host."""
    first, *others = UseDef(graph).users(tensor)
    return first if _is_quantizer(first) and not others else None


def is_quantized_first(graph: Graph, tensor: Tensor) -> bool:
    """Whether an input meets a quantizer on every path, before any arithmetic."""
    return (
        all(
            _is_quantizer(layer)
            or (Trait.MOVES_DATA in layer.traits and is_quantized_first(graph, layer.output))
            for layer in graph.ops
            if tensor in layer.inputs
        )
        and tensor not in graph.outputs
    )


def _is_quantizer(layer: Op) -> TypeGuard[layers.Affine]:
    if not (isinstance(layer, layers.Affine) and layer.activation.rounds):
        return False
    return layer.activation.slope is None and bool(layer.gain.min() > 0)


def later_encoding(graph: Graph, tensor: Tensor, as_bytes: Encoding) -> Encoding:
    """For an input that is sliced or pooled before it is quantized: what those quantizers' codes mean.

    Where they differ, bytes are rounded only once, and so are better if they reach about as far.
    """
    users, waiting, found = UseDef(graph).users, [tensor], []
    while waiting:
        for layer in users(waiting.pop()):
            if _is_quantizer(layer) and (encoding := quantizer_encoding(layer)).is_uniform:
                found.append(encoding.select(np.zeros(tensor.channels, int)))
            elif Trait.MOVES_DATA not in layer.traits:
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
        codes = onnx.node("Sub", rounded, np.float32(quantizer.activation.low))
        return onnx.cast(codes, quantizer_encoding(quantizer).type.dtype)

    return formula


def byte_encoding(entry: Boundary, preprocess: Preprocess) -> Encoding:
    """Codes that are the camera's bytes."""
    channels = entry.view.tensor.channels
    if entry.dtype.itemsize == 1:
        return Encoding(np.ones(channels), np.full(channels, 128.0 * (entry.dtype == np.int8)), is_exact=True)
    mean, std = preprocess.per_channel(channels)
    return Encoding(1 / std, mean, is_exact=True)


def depth_of(entry: Boundary, preprocess: Preprocess, pictures: np.ndarray | None) -> int | None:
    """The bits of an input whose own whole numbers have more than 8."""
    if entry.dtype in (np.int16, np.uint16):
        return 16
    if pictures is None or entry.dtype.itemsize == 1 or preprocess.bit_depth == 8:
        return None
    is_bytes = _lies_on_grid(byte_encoding(entry, preprocess), pictures)
    return preprocess.bit_depth or (None if is_bytes else 16)


def deep_encoding(entry: Boundary, preprocess: Preprocess, depth: int) -> Encoding:
    """Codes that are those numbers, in the upper `depth` bits of 16."""
    channels = entry.view.tensor.channels
    if entry.dtype in (np.int16, np.uint16):
        return Encoding(
            np.ones(channels), np.full(channels, -float(np.iinfo(entry.dtype).min)), WIDE_TOP, True
        )
    return byte_encoding(entry, preprocess).widened((2**depth - 1 << 16 - depth) / TOP_CODE)


def _lies_on_grid(encoding: Encoding, data: np.ndarray) -> bool:
    codes = np.moveaxis(data, 1, -1) / encoding.scale + encoding.zero
    return bool(np.abs(codes - np.rint(codes)).max() < 0.01)


def suits(encoding: Encoding, calibration: Calibration, name: str, data: np.ndarray) -> bool:
    """Whether the data lies in the bytes' range, and either on their grid or over a fair share of them."""
    low, high = (
        extreme / encoding.scale + encoding.zero
        for extreme in (calibration.lows[name].min(axis=0), calibration.highs[name].max(axis=0))
    )
    if low.min() < -0.5 or high.max() > TOP_CODE + 0.5:
        return False
    is_on_grid = _lies_on_grid(encoding, data) and ((high == low) | (high - low > 0.5)).all()
    return bool((high - low).min() >= LEAST_SHARE_OF_RANGE * TOP_CODE or is_on_grid)


def preprocess_behind(asked: Preprocess, seen: np.ndarray) -> Preprocess:
    """How pictures give the values of calibration arrays, whose ends in each channel are `seen`."""
    raw = replace(asked, mean=(0,), std=(1,))
    for preprocess in (asked, raw) if asked.is_default else (asked,):
        mean, std = preprocess.per_channel(seen.shape[1])
        low, high = (seen * std + mean) / TOP_CODE
        is_inside = low.min() >= -OVERSHOOT and high.max() <= 1 + OVERSHOOT
        if is_inside and (high - low).max() >= (LEAST_SHARE_OF_RANGE if preprocess is raw else DARKEST):
            return preprocess
    if not asked.is_default and not is_inside:
        raise GatewrightError(
            f"the calibration arrays have values from {seen.min():.4g} to {seen.max():.4g}, which no picture "
            "gives with this --mean and --std. An array of floats holds what the model takes: normalise it, "
            "or save pixels as uint8"
        )
    return replace(asked, is_known=False)
