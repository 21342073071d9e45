"""From the integer IR to layers."""

from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.layers import rules  # noqa: F401  (they register)
from gatewright.compiler.engine.layers.builder import LayerBuilder, fuse
from gatewright.compiler.ir.graph import Graph
from gatewright.compiler.targets.shell import Space


class Fusion:
    """`layers` are in the order in which they run. `inputs` and `outputs` follow the graph's."""

    def __init__(self, graph: Graph, config: EngineConfig) -> None:
        builder = LayerBuilder(graph, config)
        self.inputs = [builder.enter(tensor) for tensor in graph.inputs]
        for op in graph.ops:
            fuse(op, builder)
            if op.output in graph.outputs:
                builder.own_map(op.output).space = Space.FRAME
        self.outputs = [builder.maps[tensor] for tensor in graph.outputs]

        # A selection of channels may leave out all that a layer made.
        needed = set(self.outputs)
        for layer in reversed(builder.layers):
            needed.update(layer.needs if layer.result in needed else ())
        self.layers = [layer for layer in builder.layers if layer.result in needed]
