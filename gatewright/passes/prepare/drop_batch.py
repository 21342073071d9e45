from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np
import onnx
from onnx import numpy_helper

from gatewright.compiler.ir.onnx_builder import unique_name
from gatewright.compiler.ir.reference import Session
from gatewright.errors import GatewrightError
from gatewright.passes.base import ModelPass
from gatewright.passes.model import protos
from gatewright.passes.model.onnx_graph import OnnxGraph
from gatewright.passes.options import InputShape
from gatewright.passes.prepare.fold_constants import FoldConstants
from gatewright.vision.pictures import Shape

# These broadcast or join a constant, which an exporter may have repeated for each sample.
JOINING_OPS = {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Where", "Concat"}
TOLERANCE = 1e-3
REMEDY = "export it with a batch of 1, or with a batch of any size"


@dataclass(frozen=True)
class DropBatch(ModelPass):
    """Turn a model with a fixed batch into one that takes a sample at a time.

    Exporters write the batch into the constants of Reshape and its kin, so those change with it. The
    result is checked against the model in onnxruntime.
    """

    name = "drop-batch"
    input_shape: InputShape = None

    def run(self, model: onnx.ModelProto) -> onnx.ModelProto:
        shapes = {value.name: protos.static_shape(value.type) or () for value in model.graph.input}
        batch = next((shape[0] for name, shape in shapes.items() if self._is_batched(model, name, shape)), 1)
        if batch == 1:
            return model
        batched = [name for name, shape in shapes.items() if shape[:1] == (batch,) and len(shape) > 1]
        model = FoldConstants().run(model)
        try:
            single = FoldConstants().run(_single(model, batched, batch))
            is_right = _agree(model, single, batched, batch)
        except GatewrightError, ValueError:
            is_right = False
        if not is_right:
            raise GatewrightError(
                f"the model is built for a batch of {batch}, and cannot run one sample: {REMEDY}"
            )
        return single

    def _is_batched(self, model: onnx.ModelProto, name: str, shape: Shape) -> bool:
        """The first of fewer than four axes may be rows or channels."""
        asked = self.input_shape.get(name) if isinstance(self.input_shape, Mapping) else self.input_shape
        is_convolved = any("Conv" in node.op_type for node in OnnxGraph(model.graph).consumers(name))
        return (
            len(shape) > 1
            and shape[0] > 1
            and (len(shape) == 4 or is_convolved or bool(asked and asked[0] == 1))
        )


def _single(model: onnx.ModelProto, batched: list[str], batch: int) -> onnx.ModelProto:
    single = onnx.ModelProto()
    single.CopyFrom(model)
    graph = single.graph
    known = OnnxGraph(model.graph)
    constants, taken = known.constants, known.names
    shapes = {name: known.shape(name) or () for name in taken}
    # For each tensor that holds the batch: how many values lie on the axes ahead of it.
    ahead = dict.fromkeys(batched, 1)

    def axis_of(name: str) -> int:
        sizes = shapes.get(name, ())
        axes = [i for i, size in enumerate(sizes) if prod(sizes[:i]) == ahead[name] and size % batch == 0]
        return axes[0] if axes else 0

    def define(node: onnx.NodeProto, index: int, values: np.ndarray) -> None:
        node.input[index] = unique_name(node.input[index], taken)
        graph.initializer.append(numpy_helper.from_array(values, node.input[index]))

    for node in graph.node:
        source = next((name for name in node.input if name in ahead), None)
        if source is None:
            continue
        axis, result = axis_of(source), node.output[0]
        ahead |= dict.fromkeys(node.output, ahead[source])
        if node.op_type == "Transpose" and shapes.get(result):
            order = protos.attributes_of(node).get("perm", range(len(shapes[result]))[::-1])
            ahead[result] = prod(shapes[result][: list(order).index(axis)])
        sizes = {"Reshape": 1, "Expand": 1, "Resize": 3}.get(node.op_type, len(node.input))
        if sizes < len(node.input) and node.input[sizes] in constants and shapes.get(result):
            if len(constants[node.input[sizes]]) == len(shape := list(shapes[result])):
                shape[axis_of(result)] //= batch
                define(node, sizes, np.array(shape, np.int64))
        elif node.op_type in JOINING_OPS:
            for index, name in enumerate(node.input):
                shape = list(shapes.get(name, ()))
                if name in constants and len(shape) == len(shapes[source]) and shape[axis] == batch:
                    define(node, index, constants[name].take([0], axis))
    for value in graph.input:
        if value.name in batched:
            value.type.tensor_type.shape.dim[0].dim_value = 1
    del graph.value_info[:]
    for value in graph.output:
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()
    return single


def _agree(model: onnx.ModelProto, single: onnx.ModelProto, batched: list[str], batch: int) -> bool:
    """Whether the first and the last sample of a random batch get the same results alone."""
    (feeds,), session = protos.random_feeds(model, 1), Session(single, optimise=False)
    together = Session(model, optimise=False).run(feeds)
    for index in (0, batch - 1):
        for name, alone in session.run(feeds | {name: feeds[name][[index]] for name in batched}).items():
            axes = np.flatnonzero(np.not_equal(together[name].shape, alone.shape))
            own = np.split(together[name], batch, axes[0])[index] if len(axes) else together[name]
            scale = np.abs(own[np.isfinite(own)].astype(np.float64)).max(initial=0)
            if own.shape != alone.shape or not np.allclose(own, alone, 0, TOLERANCE * scale, equal_nan=True):
                return False
    return True
