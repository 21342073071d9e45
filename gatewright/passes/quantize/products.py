"""Quantizes products of two tensors, value by value and as matrices."""

from itertools import product

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.layers import Activation
from gatewright.compiler.ir.ops.matmul import LONGEST_WIDE_SUM, MIDDLE
from gatewright.passes.quantize.encoding import WIDE_TOP, Encoding, QuantizedTensor
from gatewright.passes.quantize.scaling import requantizer
from gatewright.passes.quantize.state import State, quantize_layer
from gatewright.passes.quantize.sums import add, converted, recode
from gatewright.passes.quantize.wide import both_bytes, is_wanted_whole, narrowed

LARGEST_PRODUCT = 2**30
MATRIX_DIGITS = 12


@quantize_layer.register
def quantize_product(layer: layers.Product, state: State) -> QuantizedTensor:
    lefts, rights = (
        both_bytes(state, state.coded[each])
        if is_wanted_whole(state, each)
        else [narrowed(state, state.coded[each])]
        for each in layer.inputs
    )
    finish = layer.gain, layer.bias, layer.activation, state.encoding_for(layer)
    if len(lefts) == len(rights) == 1:
        return _multiply(state, layer.name, lefts[0], rights[0], *finish)
    # That of two lower bytes is under a code.
    terms = [whole_product(state, *pair) for pair in list(product(lefts, rights))[:3]]
    return add(state, layer.name, terms, [layer.each_channel(layer.gain)] * len(terms), *finish[1:])


def whole_product(state: State, left: QuantizedTensor, right: QuantizedTensor) -> QuantizedTensor:
    """Of two bytes, in 16 bits that hold all that it can be."""
    corners = np.array([one * other for one in left.encoding.bounds for other in right.encoding.bounds])
    low, high = corners.min(axis=0), corners.max(axis=0)
    scale = np.maximum((high - low) / WIDE_TOP, left.encoding.scale * right.encoding.scale)
    encoding = Encoding(scale, np.rint(-low / scale), WIDE_TOP)
    return _multiply(
        state, state.name_after(left), left, right, np.ones(1), np.zeros(1), Activation(), encoding
    )


def _multiply(
    state: State,
    name: str,
    left: QuantizedTensor,
    right: QuantizedTensor,
    gain: np.ndarray,
    bias: np.ndarray,
    activation: Activation,
    encoding: Encoding,
) -> QuantizedTensor:
    # A factor that hardly varies has its zero far outside its codes.
    if (_reach(left) * _reach(right)).max() > LARGEST_PRODUCT:
        left, right = (
            recode(state, term, 0) if _reach(term).max() ** 2 > LARGEST_PRODUCT else term
            for term in (left, right)
        )
    step, *zeros = np.broadcast_arrays(
        gain * left.encoding.scale * right.encoding.scale, left.encoding.zero, right.encoding.zero
    )
    scaling = requantizer(step, bias, activation, encoding)
    op = ops.Mul(name, (left.tensor, right.tensor), scaling, np.rint(zeros).astype(np.int64))
    return state.emit(op, encoding)


def _reach(factor: QuantizedTensor) -> np.ndarray:
    return np.abs(factor.encoding.zero) + factor.encoding.top


@quantize_layer.register
def quantize_matmul(layer: layers.MatMul, state: State) -> QuantizedTensor:
    """The ranges were planned to suit it. The codes of a quantized model may not, and are converted."""
    source, matrix = (state.coded[tensor] for tensor in layer.inputs)
    if matrix.tensor.bits != 8 or (matrix.encoding.zero != MIDDLE).any():
        state.rounded.append(layer.name)
        matrix = converted(state, matrix, Encoding.around_middle(*matrix.encoding.bounds))
    # Each product in a sum must have the same worth.
    weight = matrix.encoding.scale if layer.transposes else np.ones(source.tensor.channels)
    may_be_wide = source.tensor.channels <= LONGEST_WIDE_SUM
    worth, middle = source.encoding.scale * weight, MIDDLE * (257 if source.tensor.is_wide else 1)
    suits = source.tensor.bits == 8 or (source.tensor.is_wide and may_be_wide)
    if not (suits and np.allclose(worth, worth[0], 1e-6, 0) and (source.encoding.zero == middle).all()):
        scale = (Encoding.around_middle(*source.encoding.bounds).scale * weight).max() / weight
        encoding = Encoding(scale, np.full(len(scale), float(MIDDLE)))
        source = converted(state, source, encoding.widened() if may_be_wide else encoding)
    step = source.encoding.scale[0] * (
        matrix.encoding.scale[0] if layer.transposes else matrix.encoding.scale
    )
    encoding = state.encoding_for(layer)
    scaling = requantizer(
        layer.each_channel(step * layer.gain), layer.bias, layer.activation, encoding, digits=MATRIX_DIGITS
    )
    return state.emit(
        ops.MatMul(layer.name, (source.tensor, matrix.tensor), scaling, layer.transposes), encoding
    )
