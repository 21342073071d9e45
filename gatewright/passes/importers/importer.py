"""What every op's importer works with: the views of the tensors so far, and the layers behind them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import onnx

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.onnx_builder import unique_name
from gatewright.compiler.ir.ops import Window
from gatewright.element_type import FLOAT
from gatewright.errors import GatewrightError
from gatewright.passes.importers.node import LayoutError, SourceNode, UnsupportedError
from gatewright.passes.importers.view import MIXES_PIXELS, AxisFactor, View, offsets, sizes_of
from gatewright.passes.model import protos
from gatewright.passes.model.geometry import WindowGeometry
from gatewright.passes.model.macs import WEIGHTED_OPS
from gatewright.passes.model.onnx_graph import OnnxGraph
from gatewright.vision.pictures import Shape

type Handler = Callable[[Importer, SourceNode], View | list[View] | None]
HANDLERS: dict[str, Handler] = {}
HARDWARE_SUFFIX = ".hw"


def imports[H: Handler](*op_types: str) -> Callable[[H], H]:
    """Register the importer of some ONNX ops. It returns a view of each of the node's outputs."""

    def register(handler: H) -> H:
        HANDLERS.update(dict.fromkeys(op_types, handler))
        return handler

    return register


@dataclass(frozen=True)
class Image:
    """A feature map, and the letter of each axis of the ONNX tensor that it stands for."""

    tensor: Tensor
    layout: str

    @property
    def sizes(self) -> list[int]:
        """The sizes after the batch and channel axes."""
        return [sizes_of(self.tensor)[letter] for letter in self.layout[2:]]

    def view(self, tensor: Tensor) -> View:
        return View.plain(tensor, self.layout)

    def pair[T](self, values: Sequence[T], default: T) -> tuple[T, T]:
        """Values for the tensor's last axes, as (rows, columns)."""
        by_letter = dict(zip(self.layout[::-1], values[::-1], strict=False))
        return by_letter.get("H", default), by_letter.get("W", default)

    def window(self, sliding: WindowGeometry) -> Window:
        after = [pad + more for pad, more in zip(sliding.after, sliding.overhang, strict=True)]
        pads = self.pair(sliding.before, 0) + self.pair(after, 0)
        return Window(
            self.pair(sliding.kernel, 1), self.pair(sliding.strides, 1), self.pair(sliding.dilations, 1), pads
        )


class Importer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = graph = OnnxGraph(model.graph)
        self.opset, self.constants, self.taken = protos.opset_of(model), graph.constants, graph.names
        self._weighted = {index for index, node in enumerate(graph.nodes) if node.op_type in WEIGHTED_OPS}
        self._inner = graph.upstream(name for index in self._weighted for name in graph.nodes[index].input)
        self.views: dict[str, View] = {}
        self.layers: list[Op] = []
        self.absorbed: set[str] = set()  # results of nodes whose work an earlier layer has taken on
        self._result = ""  # of the node that is being imported

    def shape(self, name: str) -> Shape:
        shape = self.graph.shape(name)
        if shape is None:
            raise UnsupportedError(f"the shape of {name!r} depends on the data")
        return shape

    def dtype(self, name: str) -> np.dtype:
        return self.graph.dtype(name)

    def fresh_name(self, stem: str) -> str:
        return unique_name(stem, self.taken)

    def declare(self, name: str, layout: str) -> None:
        """Take a tensor as given, with one letter of `layout` for each axis."""
        sizes = dict(zip(layout, self.shape(name), strict=True))
        height, width, channels = (sizes.get(letter, 1) for letter in "HWC")
        tensor = Tensor(self.fresh_name(name + HARDWARE_SUFFIX), height, width, channels, FLOAT)
        self.views[name] = View.plain(tensor, layout)

    def import_node(self, proto: onnx.NodeProto) -> None:
        """Add the node's layers and the views of its outputs, or raise `UnsupportedError`."""
        if proto.domain or proto.op_type not in HANDLERS:
            raise UnsupportedError(f"the hardware has no {proto.op_type}")
        node = SourceNode(proto, self.constants)
        self._result = node.outputs[0]
        try:
            result = HANDLERS[node.op_type](self, node)
        except GatewrightError as error:
            raise UnsupportedError(
                str(error).split(": ", 1)[-1], "check the model and its input shape"
            ) from error
        except (ValueError, IndexError, KeyError, TypeError, ZeroDivisionError) as error:
            # ONNX's shape inference lets many contradictory attributes and operands through.
            raise UnsupportedError(
                f"its attributes and inputs do not fit together ({error})", "export the model again"
            ) from error
        if node.unread:
            raise UnsupportedError(f"its attribute {min(node.unread)} is not supported")
        if result is None:
            return
        views = result if isinstance(result, list) else [result]
        for name in node.outputs[len(views) :]:
            if self.graph.consumers(name) or name in self.graph.outputs:
                raise UnsupportedError(f"its extra output {name!r} is not supported")
        for name, view in zip(node.outputs, views, strict=False):
            if view.shape != self.shape(name):
                raise UnsupportedError(f"its attributes give the shape {view.shape}, not {self.shape(name)}")
        self.views.update(zip(node.outputs, views, strict=False))

    def add(
        self, kind: Callable[..., Op], inputs: Tensor | Sequence[Tensor], *args: Any, **fields: Any
    ) -> Tensor:
        """Append a layer that is named after the node's output."""
        inputs = (inputs,) if isinstance(inputs, Tensor) else tuple(inputs)
        layer = kind(self.layer_name(), inputs, *args, **fields)
        output = layer.output
        self.layers.append(layer)
        return output

    def require_layer_after(self) -> None:
        """For an op that is costly or loses precision in hardware, so that the host takes it if it can."""
        if self.graph.position(self._result) not in self._inner:
            raise UnsupportedError("the hardware takes it only ahead of a Conv or Gemm")

    def layer_name(self) -> str:
        return self.fresh_name(self._result + HARDWARE_SUFFIX)

    def producer(self, tensor: Tensor) -> Op | None:
        return next((layer for layer in reversed(self.layers) if layer.name == tensor.name), None)

    def joined(self, tensors: Sequence[Tensor]) -> Tensor:
        return self.add(ops.Concat, tensors) if len(tensors) > 1 else tensors[0]

    def view(self, name: str) -> View:
        if name not in self.views:
            kind = "a constant" if name in self.constants else "not a feature map"
            raise UnsupportedError(f"its input {name!r} is {kind}")
        return self.views[name]

    def any_layout(self, name: str) -> Image:
        """The tensor as a feature map, for an op that names its axes by number."""
        view = self.view(name)
        layout = view.layout()
        return Image(self.arrange(view, layout), layout)

    def channels_first(self, name: str) -> Image:
        """The tensor as a feature map, for an op that takes (batch, channels, spatial axes)."""
        view = self.view(name)
        if len(view.axes) not in (3, 4):
            raise UnsupportedError(f"it has {len(view.axes) - 2} spatial axes, and the hardware has 1 or 2")
        if view.leads_with(2, "W") or view.leads_with(-1, "H"):
            layout = "NCWH" if len(view.axes) == 4 else "NCW" if view.leads_with(2, "W") else "NCH"
        else:
            layout = "NCHW" if len(view.axes) == 4 else "NCW"
        return Image(self.arrange(view, layout), layout)

    def reshaped(self, view: View, shape: Shape) -> View:
        """A second shuffle may cut across the first one's parts, which must then be carried out."""
        try:
            return view.reshaped(shape)
        except UnsupportedError:
            layout = view.layout()
            return View.plain(self.arrange(view, layout), layout).reshaped(shape)

    def select(self, tensor: Tensor, indices: np.ndarray) -> Tensor:
        if np.array_equal(indices, np.arange(tensor.channels)):
            return tensor
        return self.add(ops.SelectChannels, tensor, indices.astype(np.int64))

    def arrange(self, view: View, layout: str) -> Tensor:
        """The feature map that `view` is under `layout`.

        This is where a spelled-out flatten, channel shuffle, pixel shuffle or unshuffle becomes layers.
        """
        tensor = view.tensor
        if any(axis for axis, letter in zip(view.axes, layout, strict=True) if letter == "N"):
            raise LayoutError("it works on a batch of more than 1", "give --input-shape a batch of 1")
        gathered, inner = sizes_of(tensor), {}
        for letter in "HWC":
            axis = view.axes[layout.index(letter)] if letter in layout else ()
            if letter != "C" and axis and view.leads_with(layout.index(letter), letter):
                gathered[letter], axis = axis[0].stride, axis[1:]
            inner[letter] = axis
        block = (gathered["H"], gathered["W"])
        spread = (prod(part.size for part in inner["H"]), prod(part.size for part in inner["W"]))
        if block != (1, 1) and spread != (1, 1):
            sizes = dict(zip(layout, view.shape, strict=True))
            wanted = replace(
                tensor, height=sizes.get("H", 1), width=sizes.get("W", 1), channels=sizes.get("C", 1)
            )
            return self.laid_like(view, View.plain(wanted, layout))
        strides = {"H": block[1] * tensor.channels, "W": tensor.channels, "C": 1}
        parts: list[AxisFactor] = [*inner["H"], *inner["W"], *inner["C"]]
        if block != (1, 1):
            whole = block == tensor.shape[:2]
            tensor = (
                self.add(ops.Flatten, tensor)
                if whole
                else self.add(layers.Im2col, tensor, Window(block, block))
            )
        tensor = self.select(tensor, offsets(replace(p, stride=p.stride * strides[p.letter]) for p in parts))
        return tensor if spread == (1, 1) else self.add(ops.DepthToSpace, tensor, spread)

    def laid_like(self, view: View, like: View) -> Tensor:
        """Any order of the values, by way of one long pixel. After the last layer the host does that."""
        if self.graph.position(self._result) not in self._inner | self._weighted:
            raise LayoutError(MIXES_PIXELS)
        order, block = like.per_position(view.flat_places()).ravel(), like.tensor.shape[:2]
        if block == (1, view.tensor.pixels) and np.array_equal(order, np.arange(len(order))):
            return self.add(ops.JoinRows, view.tensor)
        pixel = self.select(self.add(ops.Flatten, view.tensor), order)
        return pixel if block == (1, 1) else self.add(ops.DepthToSpace, pixel, block)
