"""Tables and products take bytes, so these take 16-bit tensors apart for them."""

from dataclasses import replace

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.passes.quantize.encoding import WIDE_TOP, Encoding, QuantizedTensor
from gatewright.passes.quantize.state import State


def is_wanted_whole(state: State, tensor: Tensor) -> bool:
    """Whether a table or product should read all 16 bits. They may be there for a sum that reads them too."""
    coded = state.coded[tensor]
    is_for_sums = any(isinstance(user, layers.Sum | layers.Conv) for user in state.uses.users(tensor))
    return coded.tensor.is_wide and (coded.encoding.is_exact or not is_for_sums)


def narrowed(state: State, source: QuantizedTensor) -> QuantizedTensor:
    """Rounded to 8 bits, around a whole zero point."""
    if not source.tensor.is_wide:
        return source
    zero = np.rint(source.encoding.zero)
    bias = (128 - zero) % 256 - 128
    return _shifted(
        state, source, bias.astype(np.int64), Encoding(source.encoding.scale * 256, (zero + bias) / 256)
    )


def both_bytes(state: State, source: QuantizedTensor) -> list[QuantizedTensor]:
    """Two tensors whose real values add up to the source's."""
    scale, ones = source.encoding.scale, np.ones(source.tensor.channels, np.int64)
    upper_zero, lower_zero = np.divmod(source.encoding.zero, 256)
    upper = _shifted(state, source, -128 * ones, Encoding(scale * 256, upper_zero))
    unchanged = ops.Requantize.identity(len(ones))
    lower = ops.Add(
        state.name_after(source), (source.tensor, upper.tensor), unchanged, np.array([ones, -256 * ones])
    )
    return [upper, state.emit(lower, Encoding(scale, lower_zero))]


def _shifted(state: State, source: QuantizedTensor, bias: np.ndarray, encoding: Encoding) -> QuantizedTensor:
    """round((code + bias) / 256), made once for all who read it."""
    key = source.tensor, bias.tobytes()
    if state.narrowed.get(key) not in state.codes:
        op = ops.Add.upper_byte(state.name_after(source), source.tensor)
        state.narrowed[key] = state.emit(
            replace(op, requantize=replace(op.requantize, bias=bias)), encoding
        ).tensor
    return QuantizedTensor(state.narrowed[key], encoding)


def clipped_above(state: State, layer: Op, result: QuantizedTensor) -> QuantizedTensor:
    """16 bits clip only at their ends, so the layer's upper bound is moved there."""
    if not (isinstance(layer, layers.Scaled) and result.tensor.is_wide):
        return result
    spare = WIDE_TOP - result.encoding.code_of(layer.activation.high)
    if not spare.any():
        return result
    lifting = replace(ops.Requantize.identity(len(spare), WIDE_TOP), bias=spare)
    op = ops.Add(state.name_after(result), (result.tensor,), lifting, np.ones_like(spare)[None])
    return state.emit(op, replace(result.encoding, zero=result.encoding.zero + spare))
