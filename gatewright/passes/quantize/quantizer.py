"""Quantizes a network layer by layer, each on the codes that the integer layers before it really give."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from gatewright.compiler.ir import layers
from gatewright.compiler.ir.graph import Graph, Tensor
from gatewright.compiler.ir.use_def import trimmed_graph
from gatewright.element_type import UINT8, UINT16
from gatewright.passes.partition.assemble import assemble
from gatewright.passes.partition.network import Network
from gatewright.passes.quantize import averages, conv, inputs, movement, products, sums, tables  # noqa: F401  (they register rules)
from gatewright.passes.quantize.calibration import Calibration
from gatewright.passes.quantize.encoding import Encoding, QuantizedTensor
from gatewright.passes.quantize.execute import run_formula, run_op
from gatewright.passes.quantize.state import State, quantize_layer
from gatewright.passes.quantize.wide import clipped_above
from gatewright.progress import Progress, silent


@dataclass
class Quantized:
    graph: Graph
    encoders: list[layers.Formula]  # from each real input to its codes
    inputs: list[QuantizedTensor]
    outputs: list[QuantizedTensor]  # one for each of the network's
    coded: dict[str, QuantizedTensor]  # by the name of each float tensor
    rounded: list[str]  # tensors whose codes are not the source model's own values

    def model(self, network: Network) -> onnx.ModelProto:
        """`quantized.onnx`."""
        return assemble(network, self.graph, self.encoders, [coded.decode_onnx for coded in self.outputs])


def quantize(
    network: Network,
    calibration: Calibration,
    given: Sequence[Encoding | None],
    planned: dict[Tensor, Encoding],
    fits_weights: bool = True,
    progress: Progress = silent,
) -> Quantized:
    """`given` has the encoding of each input, or None for the one in `planned`."""
    graph = network.graph
    state = State(network, planned, fits_weights)
    entries = [_enter(state, *entry) for entry in zip(graph.inputs, calibration.inputs, given, strict=True)]
    uses = Counter({tensor: state.uses.use_count(tensor) for tensor in graph.tensors()})
    for index, layer in enumerate(graph.ops):
        if index % 20 == 0:
            progress(f"quantizing layer {index + 1} of {len(graph.ops)}")
        if layer.output not in state.coded:
            state.coded[layer.output] = clipped_above(state, layer, quantize_layer(layer, state))
        state.real[layer.output] = run_op(layer, [state.real[t] for t in layer.inputs], network.opset)
        result = state.coded[layer.output]
        if not result.encoding.is_exact and all(state.coded[t].encoding.is_exact for t in layer.inputs):
            state.rounded.append(layer.name)
        uses.subtract(layer.inputs)
        state.real = {tensor: data for tensor, data in state.real.items() if uses[tensor]}
        alive = {state.coded[tensor].tensor for tensor in state.real}
        alive |= {narrow for (whole, _), narrow in state.narrowed.items() if whole in alive}
        state.codes = {tensor: data for tensor, data in state.codes.items() if tensor in alive}

    entering = [coded for coded, _ in entries]
    outputs: list[QuantizedTensor] = []
    for entry in network.outputs:
        result = state.coded[entry.view.tensor]
        is_taken = any(result.tensor == other.tensor for other in (*entering, *outputs))
        outputs.append(state.copy(result) if is_taken else result)
    integer = trimmed_graph(
        (coded.tensor for coded in entering), state.ops, (coded.tensor for coded in outputs)
    )
    integer.verify()
    coded = {tensor.name: result for tensor, result in state.coded.items()}
    return Quantized(integer, [encoder for _, encoder in entries], entering, outputs, coded, state.rounded)


def _enter(
    state: State, tensor: Tensor, data: np.ndarray, given: Encoding | None
) -> tuple[QuantizedTensor, layers.Formula]:
    quantizer = inputs.own_quantizer(state.network.graph, tensor)
    if quantizer:
        rounded = state.encoding_for(quantizer)
        codes = replace(tensor, type=rounded.type)
        state.coded[quantizer.output] = QuantizedTensor(codes, rounded)
        coded = QuantizedTensor(codes, inputs.quantizer_encoding(quantizer))
        encoder = inputs.quantizer_formula(quantizer)
    else:
        encoding = given or replace(state.planned[tensor], is_exact=True)
        coded = QuantizedTensor(replace(tensor, type=UINT16 if encoding.is_wide else UINT8), encoding)
        encoder = coded.encoding.encode_onnx
        if not coded.encoding.is_exact:
            state.rounded.append(tensor.name)
    state.coded[tensor], state.real[tensor] = coded, data
    state.codes[coded.tensor] = run_formula(encoder, data, state.network.opset)
    return coded, encoder
