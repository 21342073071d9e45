"""From the integer IR to layers."""

from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.layers import rules  # noqa: F401  (they register)
from gatewright.compiler.engine.layers.builder import LayerBuilder, fuse
from gatewright.compiler.engine.layers.layer import Layer
from gatewright.compiler.ir.graph import Graph
from gatewright.compiler.targets.shell import Space

LOOK_AHEAD = 40  # layers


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
        self.layers = _interleaved([layer for layer in builder.layers if layer.result in needed])


def _interleaved(layers: list[Layer]) -> list[Layer]:
    """A layer on a sequence is short, and waits for the pipeline if it reads the one before.

    So a later layer whose inputs are ready goes in between.
    """
    waiting, order = list(layers), list[Layer]()
    unready = {layer.result for layer in layers}  # with the latest result, which is still on its way
    while waiting:
        nearby = waiting[: LOOK_AHEAD if waiting[0].tensor.height == 1 < waiting[0].tensor.width else 1]
        chosen = next((layer for layer in nearby if unready.isdisjoint(layer.needs)), waiting[0])
        unready.difference_update(layer.result for layer in order[-1:])
        waiting.remove(chosen)
        order.append(chosen)
    return order
