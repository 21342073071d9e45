"""A pass that spells some nodes out in standard operators."""

from abc import abstractmethod

import onnx

from gatewright.compiler.ir.onnx_builder import OnnxBuilder, unique_name
from gatewright.passes.base import ModelPass
from gatewright.passes.model import protos
from gatewright.passes.model.onnx_graph import Constants, OnnxGraph
from gatewright.passes.prepare.upgrade_opset import UpgradeOpset


class Expansion(ModelPass):
    @abstractmethod
    def matches(self, node: onnx.NodeProto) -> bool: ...

    @abstractmethod
    def expand(self, node: onnx.NodeProto, builder: OnnxBuilder, constants: Constants) -> None:
        """Write nodes whose last computes the node's result."""

    def run(self, model: onnx.ModelProto) -> onnx.ModelProto:
        if not any(map(self.matches, model.graph.node)):
            return model
        model = UpgradeOpset().run(model)
        graph = model.graph
        taken, constants = OnnxGraph(graph).names, Constants(graph)
        builder = OnnxBuilder(taken)
        for node in graph.node:
            if not self.matches(node):
                builder.nodes.append(node)
                continue
            first = len(builder.nodes)
            self.expand(node, builder, constants)
            # The steps are named after the node, so that reports on them can be traced to it.
            names = {
                step.output[0]: unique_name(f"{node.output[0]}/{step.op_type}", taken)
                for step in builder.nodes[first:-1]
            }
            names[builder.nodes[-1].output[0]] = node.output[0]
            for step in builder.nodes[first:]:
                step.input[:] = [names.get(name, name) for name in step.input]
                step.output[0] = names[step.output[0]]
        protos.replace_all(graph.node, builder.nodes)
        graph.initializer.extend(builder.initializers)
        protos.remove_unused(graph)
        return model
