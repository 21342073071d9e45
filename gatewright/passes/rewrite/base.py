"""Passes on float layers. Most replace one at a time."""

from abc import abstractmethod
from dataclasses import replace

import onnx
import onnx_ir
from onnx_ir.passes.common import IdentityEliminationPass

from gatewright.compiler.ir.graph import Op
from gatewright.compiler.ir.use_def import UseDef, trimmed_graph
from gatewright.errors import InvalidGraphError
from gatewright.passes.base import ModelPass
from gatewright.passes.partition.assemble import float_model
from gatewright.passes.partition.host_split import refusal, split_model
from gatewright.passes.partition.network import Network
from gatewright.passes.prepare import prepared


class Links(UseDef):
    """What a rewrite may ask of the network around its layer."""

    def __init__(self, network: Network) -> None:
        super().__init__(network.graph)
        self.is_quantized, self.fresh_name = network.is_quantized, network.fresh_name


class NetworkPass(ModelPass):
    @abstractmethod
    def sweep(self, network: Network) -> Network:
        """The same object, if there is nothing to change."""

    def apply(self, network: Network) -> Network:
        """Rewrite until no layer changes."""
        try:
            while (changed := self.sweep(network)) is not network:
                network = changed
            network.graph.verify()
        except InvalidGraphError as error:
            raise InvalidGraphError(f"{error} (in the pass {self.name})") from error
        return network

    def run(self, model: onnx.ModelProto) -> onnx.ModelProto:
        written = onnx_ir.from_proto(float_model(self.apply(import_network(model))))
        return onnx_ir.to_proto(IdentityEliminationPass()(written).model)


class Rewrite(NetworkPass):
    @abstractmethod
    def rewrite(self, layer: Op, links: Links) -> list[Op] | None:
        """Layers to take this one's place, the last with its name. Those left unused are removed."""

    def sweep(self, network: Network) -> Network:
        graph, links, layers = network.graph, Links(network), list[Op]()
        for layer in graph.ops:
            if made := self.rewrite(layer, links):
                links.replace(layer, made)
            layers += made or [layer]
        if layers == graph.ops:
            return network
        return replace(network, graph=trimmed_graph(graph.inputs, layers, graph.outputs))


def import_network(model: onnx.ModelProto) -> Network:
    split = split_model(prepared(model))
    if split.refused:
        raise refusal(split.refused)
    return split.network
