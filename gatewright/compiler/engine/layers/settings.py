"""A layer's rescaling and table in the form that the post-processing unit takes."""

import numpy as np

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.layers.layer import Layer
from gatewright.compiler.engine.layers.planes import ByteOf
from gatewright.compiler.ir import ops
from gatewright.compiler.targets.cells import ceil_div
from gatewright.errors import DoesNotFitError

LARGEST_MULTIPLIER, LARGEST_ZERO = (1 << isa.WEIGHT_BITS - 1) - 1, (1 << isa.ZERO_BITS - 1) - 1
UNCHANGED: dict[str, np.ndarray | int] = {"bias": 0, "multiplier": 16, "negative_multiplier": 16}


def stage_fields(layer: Layer) -> dict[str, int]:
    """What a `compute` says of the layer's post-processing."""
    fields: dict[str, int] = {
        "sums_pixels": layer.sums_pixels,
        "combines": layer.operand is not None,
        "multiplies": isinstance(layer.stages[-1].op, ops.Mul),
        "broadcasts": layer.broadcasts,
    }
    for stem, stage in zip(("", "second_"), layer.stages, strict=False):
        own = {"high": 255, "looks_up": stage.table is not None}
        if stage.op:
            scaling = stage.op.requantize
            own |= {"low": scaling.low, "high": scaling.high, "rounding": _rounding(scaling)}
        fields |= {stem + name: value for name, value in own.items()}
    return fields


def _rounding(scaling: ops.Requantize) -> isa.Rounding:
    if isinstance(scaling, ByteOf):
        return scaling.rounding
    return isa.Rounding.TIES_TO_EVEN if scaling.ties_to_even else isa.Rounding.TIES_UP


def settings_slots(layer: Layer, weight_sums: np.ndarray, lanes: int) -> np.ndarray:
    """[block, byte] with a slot for each stage. `weight_sums` are those of each channel's whole window."""
    first, *second = (_rescaling(stage.op) if stage.op else dict(UNCHANGED) for stage in layer.stages)
    first["bias"] = first["bias"] + isa.CODE_OFFSET * weight_sums
    if isinstance(conv := layer.stages[0].op, ops.Conv):
        first["bias"] = first["bias"] + conv.zero_offset()
    if second:
        op = layer.stages[1].op
        assert isinstance(op, ops.Add | ops.Mul)
        # Multiplied out, a product weighs each input by the other's zero.
        weights = op.weights if isinstance(op, ops.Add) else -op.input_zeros[::-1]
        if np.abs(weights).max() > LARGEST_MULTIPLIER - 255:
            raise _too_wide(op, "weights")
        if isinstance(op, ops.Mul):
            second[0]["bias"] += weights.prod(axis=0)
        first["weight"], second[0]["weight"] = weights[layer.operand_index], weights[1 - layer.operand_index]

    channels = len(weight_sums)
    bits = np.zeros((len(layer.stages), ceil_div(channels, lanes) * lanes, 8 * isa.SETTINGS_WORDS), np.uint8)
    for slot, values in zip(bits, (first, *second), strict=True):
        for name, value in values.items():
            lsb, field = isa.SETTING.places[name]
            slot[:channels, lsb : lsb + field.bits] = np.reshape(value, (-1, 1)) >> np.arange(field.bits) & 1
    slots = np.packbits(bits, axis=2, bitorder="little").reshape(len(bits), -1, lanes * isa.SETTINGS_WORDS)
    return np.concatenate(slots, axis=1)


def table_slots(table: np.ndarray, channels: int, lanes: int) -> np.ndarray:
    """[block, byte], where each block is [code // 4, channel, code % 4]."""
    entries = np.zeros((ceil_div(channels, lanes) * lanes, isa.TABLE_WORDS), np.uint8)
    entries[: channels if table.ndim > 1 else None, : table.shape[-1]] = table
    return (
        entries.reshape(-1, lanes, isa.TABLE_WORDS // 4, 4)
        .swapaxes(1, 2)
        .reshape(-1, lanes * isa.TABLE_WORDS)
    )


def _rescaling(op: ops.Accumulating) -> dict[str, np.ndarray | int]:
    scaling, zero = op.requantize, op.requantize.zero
    slopes = [
        scaling.multiplier,
        scaling.multiplier if scaling.negative_multiplier is None else scaling.negative_multiplier,
    ]
    if np.abs(zero).max() > LARGEST_ZERO:
        # So large a zero belongs to a channel that never leaves one end of its range.
        reach = np.abs(np.array(op.accumulator_range()) + scaling.bias).max(axis=0)
        is_stuck = reach * np.abs(slopes).max(axis=0).astype(float) / 2.0**scaling.shift + 256 < np.abs(zero)
        if (np.abs(zero[~is_stuck]) > LARGEST_ZERO).any():
            raise _too_wide(op, "zero points")
        slopes, zero = [slope * ~is_stuck for slope in slopes], zero.clip(-LARGEST_ZERO, LARGEST_ZERO)
    values: dict[str, np.ndarray | int] = {"bias": scaling.bias.copy(), "zero": zero}
    for prefix, slope in zip(("", "negative_"), slopes, strict=True):
        values[f"{prefix}multiplier"], values[f"{prefix}nibbles"] = _in_nibbles(op, slope)
    return values


def _in_nibbles(op: ops.Accumulating, multiplier: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same ratios under shifts that are multiples of four."""
    ratio = multiplier / 2.0**op.requantize.shift
    zeros_below = np.log2(np.maximum(multiplier & -multiplier, 1)).astype(np.int64)
    nibbles = np.maximum((op.requantize.shift - zeros_below - 1) // 4, 0) * (multiplier != 0)
    # At a ratio this large, any sum but zero is clipped.
    is_huge = np.abs(ratio) >= 2**12
    scaled = np.where(is_huge, np.sign(ratio) * 2**16, ratio * 16.0 ** (nibbles + 1))
    if np.abs(scaled).max() > LARGEST_MULTIPLIER:
        raise _too_wide(op, "multipliers")
    return scaled.astype(np.int64), nibbles * ~is_huge


def _too_wide(op: ops.Accumulating, what: str) -> DoesNotFitError:
    return DoesNotFitError(
        f"The {what} of {type(op).__name__} {op.name!r} have more digits than the engine takes."
    )
