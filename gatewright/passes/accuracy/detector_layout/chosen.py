"""The layout of a detector that chooses its own boxes, by NMS or by rank.

Such a tail cannot be followed node by node. So it is run on made-up scores, and each column is told by
what it then holds.
"""

from dataclasses import replace

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

from gatewright.compiler.ir.onnx_builder import unique_name
from gatewright.compiler.ir.reference import Session
from gatewright.errors import GatewrightError
from gatewright.passes.model import protos
from gatewright.passes.model.onnx_graph import OnnxGraph
from gatewright.vision.row_layout import ChosenLayout
from gatewright.vision.rows import OBJECTNESS, WANTED, holds_corners, is_in_pixels, table_of

CHOOSING_OPS = frozenset({"NonMaxSuppression", "TopK", "ArgMax"})
LEARNT_OPS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
NO_CHANCE = -30.0  # as a logit


def chosen_layout(model: onnx.ModelProto, class_names: tuple[str, ...]) -> ChosenLayout:
    graph = OnnxGraph(model.graph)
    logits = _last_sigmoids(graph)
    # A mask has no such sigmoid or no such outputs, and should not cost a run of the model.
    if not logits or all(graph.rank(name) > 3 for name in graph.outputs):
        raise GatewrightError(f"The model's choice is not among boxes that a sigmoid has scored. {WANTED}")
    session, feeds = Session(_fed_at(model, logits), optimise=False), next(protos.random_feeds(model, 1))
    random = np.random.default_rng(0)
    lively = session.run(feeds | {name: random.normal(0, 2, shape) for name, shape in logits.values()})
    dead = session.run(feeds | {name: np.full(shape, NO_CHANCE) for name, shape in logits.values()})

    layout = ChosenLayout(outputs=_widths(lively), box_column=0, score_column=0, class_column=None)
    table = table_of(lively, layout).astype(np.float64)
    table = table[(table != np.rint(table)).any(axis=1)]  # without the rows that only pad it
    is_whole = (table == np.rint(table)).all(axis=0)
    is_chance = ~is_whole & ((table >= 0) & (table <= 1)).all(axis=0)
    is_chance &= table_of(dead, layout).max(axis=0, initial=0) < 1e-6
    is_number = is_whole & (table >= 0).all(axis=0) & table.any(axis=0)
    starts = sliding_window_view(np.pad(~is_chance, (0, OBJECTNESS - 1)), OBJECTNESS).min(axis=1)
    # Boxes may lie on whole pixels, but no class or number of the batch comes straight before them.
    starts &= table.any(axis=0)
    if len(table) < 2 or not is_chance.any() or not starts.any():
        raise GatewrightError(f"The model's chosen rows hold no box with a score. {WANTED}")
    box, score = int(starts.argmax()), int(is_chance.argmax())
    numbers = [int(column) for column in np.flatnonzero(is_number) if not box <= column < box + OBJECTNESS]
    boxes = table[:, box : box + OBJECTNESS]
    if len(numbers) > 1 or (is_whole[box] and not is_whole[box + 1]):
        raise GatewrightError(f"The model's chosen rows do not show which column is the class. {WANTED}")
    if not is_in_pixels(boxes):
        raise GatewrightError("The model's boxes are not in pixels. Export it with its grids and strides.")
    return replace(
        layout,
        box_column=box,
        score_column=score,
        class_column=next(iter(numbers), None),
        has_corners=holds_corners(boxes),
        class_names=class_names,
    )


def _last_sigmoids(graph: OnnxGraph) -> dict[int, tuple[str, tuple[int, ...]]]:
    """By the position of each that feeds no layer: a fresh name for its input, and that input's shape."""
    inner = graph.upstream(node.output[0] for node in graph.nodes if node.op_type in LEARNT_OPS)
    return {
        position: (unique_name("logits", names), shape)
        for names in [graph.names]
        for position, node in enumerate(graph.nodes)
        if node.op_type == "Sigmoid" and position not in inner and (shape := graph.shape(node.input[0]))
    }


def _fed_at(model: onnx.ModelProto, logits: dict[int, tuple[str, tuple[int, ...]]]) -> onnx.ModelProto:
    fed = onnx.ModelProto()
    fed.CopyFrom(model)
    for position, (name, shape) in logits.items():
        fed.graph.node[position].input[0] = name
        fed.graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    return fed


def _widths(outputs: dict[str, np.ndarray]) -> dict[str, int]:
    """The outputs that have a row for each box. A count of the boxes, or a stack of masks, has not."""
    shapes = {name: values.shape[values.shape[:1] == (1,) :] for name, values in outputs.items()}
    count = next((shape[0] for shape in shapes.values() if len(shape) == 2 and shape[1] >= OBJECTNESS), None)
    if count is None:
        raise GatewrightError(f"The model's outputs have the shapes {list(shapes.values())}. {WANTED}")
    return {
        name: (*shape, 1)[1] for name, shape in shapes.items() if len(shape) < 3 and shape[:1] == (count,)
    }
