from dataclasses import dataclass

import onnx
from onnx import helper

from gatewright.compiler.ir.onnx_builder import unique_name
from gatewright.passes.base import ModelPass
from gatewright.passes.model import protos
from gatewright.passes.model.onnx_graph import OnnxGraph
from gatewright.passes.model.op_sets import LAYOUT_OPS


@dataclass(frozen=True)
class HoistQuantizers(ModelPass):
    """Repeat a QuantizeLinear ahead of the reshapes and Concat before it, which changes no value.

    A detector's heads are quantized only once they are joined, which is the host's work. The copies
    give each head's last layer its exact codes.
    """

    name = "hoist-quantizers"

    def run(self, model: onnx.ModelProto) -> onnx.ModelProto:
        graph = model.graph
        known = OnnxGraph(graph)
        constants, taken = known.constants, known.names
        # For each tensor that only moves on to a per-tensor quantizer: that quantizer, and whether it is far.
        bound_for: dict[str, tuple[onnx.NodeProto, bool]] = {}
        nodes: list[onnx.NodeProto] = []

        def is_private(name: str) -> bool:
            return (
                len(known.consumers(name)) == 1
                and name not in known.outputs
                and bool(known.data_type(name))
                and name not in constants
            )

        for node in reversed(graph.node):
            quantizer, is_far = bound_for.get(node.output[0], (None, False))
            if node.op_type == "QuantizeLinear":
                if is_private(node.input[0]) and all(
                    n in constants and constants[n].size == 1 for n in node.input[1:]
                ):
                    bound_for[node.input[0]] = node, False
            elif quantizer and node.op_type in (*LAYOUT_OPS, "Concat"):
                bound_for |= {name: (quantizer, True) for name in node.input if is_private(name)}
            elif quantizer and is_far and node.op_type != "DequantizeLinear":
                result = node.output[0]
                raw, codes = (unique_name(f"{result}/{step}", taken) for step in ("raw", "codes"))
                node.output[0] = raw
                early = onnx.NodeProto()
                early.CopyFrom(quantizer)
                early.name, early.input[0], early.output[0] = "", raw, codes
                nodes += [
                    helper.make_node("DequantizeLinear", [codes, *quantizer.input[1:]], [result]),
                    early,
                ]
                code_type = known.data_type(quantizer.output[0])
                graph.value_info.append(helper.make_value_info(raw, known.value_info(result).type))
                graph.value_info.append(helper.make_tensor_value_info(codes, code_type, known.shape(result)))
            nodes.append(node)
        protos.replace_all(graph.node, reversed(nodes))
        return model
