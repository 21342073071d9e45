from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from gatewright.compiler.ir.onnx_builder import unique_name
from gatewright.errors import GatewrightError
from gatewright.passes.base import ModelPass
from gatewright.passes.model import protos
from gatewright.passes.model.onnx_graph import OnnxGraph
from gatewright.passes.prepare import FixShapes, FoldConstants
from gatewright.passes.tailor.anatomy import Anatomy

ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Pow"}
# Other ops may pick or mix boxes by their position, which dropping a head changes.
KEEPS_BOXES_APART = ELEMENTWISE | {
    *("Concat", "Slice", "Split", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze"),
    *("Identity", "Cast", "Sigmoid", "Exp", "Softmax", "Clip", "QuantizeLinear", "DequantizeLinear"),
}


@dataclass(frozen=True)
class DropHead(ModelPass):
    """Remove the head with this stride, the layers that only it needs, and its part of the decoding."""

    name = "drop-head"
    stride: int

    def run(self, model: onnx.ModelProto) -> onnx.ModelProto:
        graph, heads = model.graph, Anatomy.of(model).heads
        if self.stride not in heads or len(heads) < 2:
            raise GatewrightError(
                f"cannot drop a head of stride {self.stride}: the strides are {list(heads)}"
            )
        joined = _Joined(graph)
        fed_by = defaultdict(set, {name: {stride} for stride, names in heads.items() for name in names})
        for node in graph.node:
            for name in node.output:
                fed_by[name].update(*(fed_by[source] for source in joined.known.reads(node)))
        own = {name for name, strides in fed_by.items() if strides == {self.stride}}
        shared = [
            node for node in graph.node if self.stride in fed_by[node.output[0]] and node.output[0] not in own
        ]
        for node in shared:
            if node.op_type == "Concat" and own.intersection(node.input):
                joined.leave_out(node, own)
            elif own.intersection(node.input):
                raise GatewrightError(f"{node.op_type} {node.output[0]!r} mixes the head with the others")
            else:
                joined.shorten(node)
        protos.replace_all(graph.output, [value for value in graph.output if value.name not in own])
        protos.remove_unused(graph)
        return FoldConstants()(FixShapes()(model))


class _Joined:
    """The tail after a Concat has joined the heads. Its grids and shapes must lose the same boxes."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.known = OnnxGraph(graph)
        self.constants, self.names = self.known.constants, self.known.names
        self.kept = np.ones(0, bool)  # for each box

    def leave_out(self, concat: onnx.NodeProto, dropped: set[str]) -> None:
        axis = protos.attributes_of(concat)["axis"]
        lengths = [self._shape(name)[axis] for name in concat.input]
        self.kept = np.repeat([name not in dropped for name in concat.input], lengths)
        concat.input[:] = [name for name in concat.input if name not in dropped]

    def shorten(self, node: onnx.NodeProto) -> None:
        count = len(self.kept)
        picks_boxes = node.op_type in ("Slice", "Split") and count not in self._shape(node.output[0])
        # An anchor-free head takes the mean of its bins with a convolution over one box at a time.
        is_pointwise = node.op_type == "Conv" and self._shape(node.input[1])[2:] in ((1,), (1, 1))
        if picks_boxes or not (is_pointwise or node.op_type in KEEPS_BOXES_APART):
            raise GatewrightError(
                f"cannot drop a head before {node.op_type} {node.output[0]!r}, which may pick or mix boxes: "
                "export the model without it and without NMS, or give --no-drop-head"
            )
        for index, name in enumerate(node.input):
            if name not in self.constants:
                continue
            values = self.constants[name]
            if node.op_type == "Reshape" and count in values:
                values = np.where(values == count, self.kept.sum(), values)
            elif node.op_type in ELEMENTWISE and count in values.shape:
                values = values.compress(self.kept, values.shape.index(count))
            else:
                continue
            node.input[index] = unique_name(name, self.names)
            self.graph.initializer.append(numpy_helper.from_array(values, node.input[index]))

    def _shape(self, name: str) -> tuple[int, ...]:
        return self.known.shape(name) or ()
