"""Small edits on ONNX protos, and ways to run them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.compiler.ir.reference import Session
from gatewright.passes.model.onnx_graph import Constants, OnnxGraph
from gatewright.vision.pictures import Shape


def opset_of(model: onnx.ModelProto) -> int:
    return max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def has_subgraph(node: onnx.NodeProto) -> bool:
    return any(attribute.HasField("g") for attribute in node.attribute)


def static_shape(value_type: onnx.TypeProto) -> Shape | None:
    dims = value_type.tensor_type.shape.dim
    known = value_type.tensor_type.HasField("shape") and all(dim.HasField("dim_value") for dim in dims)
    return tuple(dim.dim_value for dim in dims) if known else None


def replace_all(field: Any, items: Iterable[Any]) -> None:
    """Set a repeated protobuf field."""
    items = list(items)
    del field[:]
    field.extend(items)


def remove_unused(graph: onnx.GraphProto) -> None:
    known = OnnxGraph(graph)
    nodes = known.needed(known.outputs)
    used = {*known.outputs, *(name for node in nodes for name in (*known.reads(node), *node.output))}
    used.update(value.name for value in graph.input if value.name not in known.constants)
    replace_all(graph.node, nodes)
    for field in (graph.initializer, graph.value_info, graph.input):
        for index in reversed(range(len(field))):
            if field[index].name not in used:
                del field[index]


def random_feeds(model: onnx.ModelProto, count: int, seed: int = 0) -> Iterator[dict[str, np.ndarray]]:
    """Uniform in 0..1 and standard normal by turns, or any byte, for a model with static inputs."""
    random, constants = np.random.default_rng(seed), Constants(model.graph)
    for index in range(count):
        feeds = {}
        for value in model.graph.input:
            if value.name not in constants:
                dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
                shape = static_shape(value.type) or ()
                draw = random.standard_normal if index % 2 else random.random
                feeds[value.name] = (
                    draw(shape) if dtype.kind == "f" else random.integers(256, size=shape)
                ).astype(dtype)
        yield feeds


def without_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that onnxruntime runs at whatever size its nodes allow."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for value in (*copy.graph.input, *copy.graph.output, *copy.graph.value_info):
        if value.HasField("type"):
            value.type.tensor_type.ClearField("shape")
    return copy


def extract(
    model: onnx.ModelProto, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[str]
) -> onnx.ModelProto:
    """The part of the model that computes `outputs` from `inputs`."""
    known = OnnxGraph(model.graph)
    nodes = known.needed(outputs, [value.name for value in inputs])
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "part", inputs, results, known.constants_of(nodes, outputs))
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def make_model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])


def session_of(
    builder: OnnxBuilder,
    inputs: Mapping[str, np.ndarray],
    outputs: Iterable[str],
    opset: int,
    optimise: bool = False,
) -> Session:
    """The builder's nodes, ready for feeds like `inputs`. One thread keeps float sums repeatable."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)
        for name, values in inputs.items()
    ]
    graph = helper.make_graph(builder.nodes, "part", declared, [], builder.initializers)
    return Session(make_model(graph, opset), outputs, optimise, threads=1)
