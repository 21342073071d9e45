from dataclasses import dataclass, replace

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Op
from gatewright.compiler.ir.layers import Activation, Affine, Conv, Function, Scaled, is_uniform
from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.compiler.ir.traits import Trait
from gatewright.passes.rewrite.base import Links, Rewrite


@dataclass(frozen=True)
class Fuse(Rewrite):
    """Fold BatchNorm, biases, activations and quantizers into the layers beside them.

    They also move up past ops that enlarge or pool a map, to reach a layer or to run on fewer values.
    """

    name = "fuse"

    def rewrite(self, layer: Op, links: Links) -> list[Op] | None:
        before = links.private_producer(layer.inputs[0])
        fused: Op | None = None
        if isinstance(layer, Affine) and isinstance(before, Scaled):
            fused = _into_scaled(before, layer)
        elif isinstance(layer, Affine | Function) and isinstance(before, Function):
            fused = _into_function(before, layer)
        elif isinstance(layer, Conv) and isinstance(before, Affine) and not links.is_quantized:
            # The quantizer reads an input's normalisation into its codes, which keeps the border right.
            fused = _into_conv(before, layer) if links.producer(before.inputs[0]) else None
        elif isinstance(layer, layers.Sum) and (merged := _into_constant(layer, links)):
            return merged
        elif isinstance(layer, Affine) and isinstance(before, ops.Concat):
            return _share_out(before, layer, links)
        elif isinstance(layer, Affine | Function) and before:
            return _hoist(before, layer, links)
        return [fused] if fused else None


def _into_scaled(first: Scaled, second: Affine) -> Scaled | None:
    gain, bias = second.gain, second.bias
    # Only weights can take a sign: the other accumulators have positive multipliers.
    if gain.min() <= 0 and not (
        isinstance(first, Affine | Conv | layers.Sum) and first.activation.is_identity
    ):
        return None
    activation = second.activation if first.activation.is_identity else _chain(first.activation, second)
    if activation is None:
        return None
    return replace(
        first, name=second.name, gain=first.gain * gain, bias=first.bias * gain + bias, activation=activation
    )


def _chain(first: Activation, second: Affine) -> Activation | None:
    """One activation that does both, once the second's gain and bias have moved ahead of the first."""
    gain, bias, last = second.gain, second.bias, second.activation
    if first.rounds:
        # Its results must stay whole numbers, so it only takes in a clip between whole numbers.
        is_whole = all(np.rint(bound) == bound for bound in (last.low, last.high))
        if (gain != 1).any() or bias.any() or not is_whole:
            return None
    lows, highs = (bound * gain + bias for bound in (first.low, first.high))
    if (first.slope is not None and bias.any()) or (last.slope is not None and lows.min() < 0):
        return None
    if not (is_uniform(lows) and is_uniform(highs)):
        return None
    bounds = np.clip([lows[0], highs[0]], last.low, last.high)
    if last.rounds:
        bounds = np.floor(bounds + 0.5) if last.ties_up else np.rint(bounds)
    return replace(
        first if first.rounds else last, slope=first.slope, low=float(bounds[0]), high=float(bounds[1])
    )


def _into_function(first: Function, second: Affine | Function) -> Function | None:
    if isinstance(second, Affine) and not _is_alike(second):
        return None
    # What follows a quantizer only says what its codes mean, unless it quantizes again.
    if first.rounding and not layers.rounding_of(second):
        return None

    def formula(onnx: OnnxBuilder, values: str) -> str:
        between = replace(first.output, name=first.formula(onnx, values))
        return replace(second, inputs=(between,)).to_onnx(onnx)

    return Function(second.name, first.inputs, formula, layers.rounding_of(second), first.is_shared)


def _into_conv(first: Affine, conv: Conv) -> Conv | None:
    if not first.activation.is_identity or conv.is_average or (conv.is_padded and first.bias.any()):
        return None
    shift = (conv.weights * conv.per_weight(first.bias)).sum(axis=(1, 2, 3))
    weights = conv.weights * conv.per_weight(first.gain)
    return replace(conv, inputs=first.inputs, weights=weights, bias=conv.bias + conv.gain * shift)


def _into_constant(second: layers.Sum, links: Links) -> list[Op] | None:
    """Two constant maps that are added in turn, as a class token and the positions are."""
    first = links.producer(second.inputs[0])
    if not isinstance(first, layers.Sum) or first.subtracts or second.subtracts:
        return None
    one, other = (links.private_producer(each.inputs[1]) for each in (first, second))
    is_plain = first.activation.is_identity and (first.gain == 1).all() and not first.bias.any()
    if not (is_plain and isinstance(one, ops.Constant) and isinstance(other, ops.Constant)):
        return None
    both = replace(one, name=links.fresh_name(one.name), values=one.values + other.values)
    return [both, replace(second, inputs=(first.inputs[0], both.output))]


def _hoist(mover: Op, layer: Affine | Function, links: Links) -> list[Op] | None:
    source = mover.inputs[0]
    if Trait.TAKES_MAXIMUM in mover.traits:
        producer = links.private_producer(source)
        if not (isinstance(layer, Affine) and isinstance(producer, Scaled) and _never_falls(layer)):
            return None
        if _into_scaled(producer, replace(layer, inputs=(source,))) is None:
            return None
    elif isinstance(mover, layers.Im2col):
        if mover.window.taps > 1 or max(mover.window.pads) > 0 or not links.private_producer(source):
            return None
    elif isinstance(mover, ops.SelectChannels | ops.Flatten):
        if not (
            isinstance(layer, Affine)
            and _is_alike(layer)
            and isinstance(links.private_producer(source), Scaled)
        ):
            return None
    elif not isinstance(mover, ops.Upsample | ops.DepthToSpace):
        return None
    name = links.fresh_name(layer.name)
    if isinstance(layer, Affine):
        moved: Op = layer.with_channels(
            np.arange(source.channels) % layer.channels, name=name, inputs=(source,)
        )
    else:
        moved = replace(layer, name=name, inputs=(source,))
    return [moved, replace(mover, name=layer.name, inputs=(moved.output,))]


def _share_out(concat: ops.Concat, layer: Affine, links: Links) -> list[Op] | None:
    """Apply the layer to each input of the Concat before it, if it quantizes or if each can take it in."""
    parts, first = [], 0
    for source in concat.inputs:
        channels = slice(first, first := first + source.channels)
        part = layer.with_channels(channels, inputs=(source,))
        producer = links.private_producer(source)
        if not (layer.activation.rounds or (isinstance(producer, Scaled) and _into_scaled(producer, part))):
            return None
        parts.append(part)
    parts = [replace(part, name=links.fresh_name(part.inputs[0].name)) for part in parts]
    return [*parts, ops.Concat(layer.name, tuple(part.output for part in parts))]


def _is_alike(layer: Affine) -> bool:
    """Whether it treats every channel the same."""
    return all(
        values is None or is_uniform(values) for values in (layer.gain, layer.bias, layer.activation.slope)
    )


def _never_falls(layer: Affine) -> bool:
    slope = layer.activation.slope
    return bool(layer.gain.min() > 0 and (slope is None or slope.min() >= 0))
