"""The hardware's part of a model as float layers, and where it joins the rest."""

from dataclasses import dataclass
from functools import cached_property
from string import digits

import numpy as np
import onnx

from gatewright.compiler.ir import layers
from gatewright.compiler.ir.graph import Graph, Op
from gatewright.compiler.ir.onnx_builder import unique_name
from gatewright.passes.importers import View
from gatewright.passes.importers.importer import HARDWARE_SUFFIX
from gatewright.passes.model import protos
from gatewright.passes.model.onnx_graph import OnnxGraph


@dataclass(frozen=True)
class Boundary:
    """A tensor of the source model that enters or leaves the hardware."""

    name: str
    view: View
    layout: str
    dtype: np.dtype


@dataclass
class Network:
    source: onnx.ModelProto
    graph: Graph
    inputs: list[Boundary]
    outputs: list[Boundary]
    tail: list[onnx.NodeProto]  # the source's nodes that run on the host
    taken_names: set[str]
    most_tables: int | None = None  # as in `Options`
    is_frugal: bool = False  # No tensor is split or widened for the sake of its noise.

    @cached_property
    def source_graph(self) -> OnnxGraph:
        return OnnxGraph(self.source.graph)

    @property
    def opset(self) -> int:
        return protos.opset_of(self.source)

    @cached_property
    def is_quantized(self) -> bool:
        """Whether the source model brings quantizers of its own."""
        return any(layers.rounding_of(layer) for layer in self.graph.ops)

    @property
    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of all the model's inputs, some of which only the host may read."""
        return {value.name: protos.static_shape(value.type) or () for value in self.source.graph.input}

    def fresh_name(self, like: str) -> str:
        return unique_name(like.rstrip(digits), self.taken_names)

    def node_behind(self, layer: Op) -> onnx.NodeProto:
        """The source's node that the layer is named after."""
        name = layer.name.rstrip(digits).removesuffix(HARDWARE_SUFFIX)
        return next(node for node in self.source.graph.node if name in node.output)
