"""Quantizes the layers that only move data: their codes keep their meaning."""

from dataclasses import replace

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Op
from gatewright.compiler.ir.traits import Trait
from gatewright.passes.quantize.encoding import Encoding, QuantizedTensor
from gatewright.passes.quantize.sharing import origins
from gatewright.passes.quantize.state import State, quantize_layer
from gatewright.passes.quantize.sums import converted, recode


@quantize_layer.register
def quantize_movement(layer: Op, state: State) -> QuantizedTensor:
    """The rule for every layer that has none of its own."""
    layer.require(Trait.MOVES_DATA in layer.traits, "the quantizer has no rule for it")
    sources = [state.coded[tensor] for tensor in layer.inputs]
    if any(source.tensor.is_wide for source in sources):
        sources = [
            each if each.tensor.is_wide else converted(state, each, each.encoding.widened())
            for each in sources
        ]
    choices = origins(layer)
    needed = [layer.fill] if isinstance(layer, layers.Im2col) and max(layer.window.pads) > 0 else []
    first = sources[0].encoding
    disagree = len(choices) > 1 and any(
        (v[choices] != v[choices[0]]).any() for v in (first.scale, first.zero)
    )
    if disagree or not all(first.holds(value) for value in needed):
        sources = [recode(state, sources[0], *needed)]
    joined = Encoding(
        np.concatenate([source.encoding.scale for source in sources]),
        np.concatenate([source.encoding.zero for source in sources]),
        max(source.encoding.top for source in sources),
        all(source.encoding.is_exact for source in sources),
    )
    inputs = tuple(source.tensor for source in sources)
    if isinstance(layer, layers.Im2col):
        op: Op = layer.on_codes(inputs[0], joined.code_of(layer.fill) * len(needed))
    elif isinstance(layer, layers.MaxPool):
        op = ops.MaxPool(layer.name, inputs, layer.window)
    elif isinstance(layer, layers.Upsample):
        op = ops.Upsample(layer.name, inputs, layer.block)
    else:
        op = replace(layer, inputs=inputs)
    return state.emit(op, joined.select(choices[0]))
