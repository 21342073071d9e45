"""A pass from outside Gatewright. Install this folder, and `gatewright opt --passes pool-first` runs it."""

from collections import Counter
from dataclasses import dataclass

import onnx

from gatewright.passes import ModelPass


@dataclass(frozen=True)
class PoolFirst(ModelPass):
    """Swap a rising activation with the MaxPool after it, so that it runs on fewer values."""

    name = "pool-first"
    activations: tuple[str, ...] = ("Sigmoid", "Tanh", "HardSigmoid", "Softplus")

    def run(self, model: onnx.ModelProto) -> onnx.ModelProto:
        graph = model.graph
        makers = {node.output[0]: node for node in graph.node}
        uses = Counter(name for node in graph.node for name in node.input)
        uses.update(value.name for value in graph.output)
        for second in graph.node:
            if second.op_type != "MaxPool" or len(second.output) > 1 or uses[second.input[0]] > 1:
                continue
            first = makers.get(second.input[0])
            if first and first.op_type in self.activations:
                activation, pool = _rewired(first, like=second), _rewired(second, like=first)
                first.CopyFrom(pool)
                second.CopyFrom(activation)
        del graph.value_info[:]  # The tensors between the swapped nodes have new shapes.
        return model


def _rewired(node: onnx.NodeProto, like: onnx.NodeProto) -> onnx.NodeProto:
    moved = onnx.helper.make_node(node.op_type, like.input, like.output, node.name)
    moved.attribute.extend(node.attribute)
    return moved
