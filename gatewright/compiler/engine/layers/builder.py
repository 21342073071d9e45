"""The layers so far, and the ways in which an op can add to them."""

from collections.abc import Callable
from dataclasses import replace
from functools import singledispatch
from math import prod

import numpy as np

from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.layers import windows
from gatewright.compiler.engine.layers.axes import (
    Phase,
    same_axis,
)
from gatewright.compiler.engine.layers.layer import Layer, Matrix
from gatewright.compiler.engine.layers.maps import FeatureMap, MapView, joined
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.graph import Graph, Op, Tensor
from gatewright.compiler.ir.ops import Window
from gatewright.compiler.ir.use_def import UseDef
from gatewright.compiler.targets.shell import Space
from gatewright.element_type import UINT8
from gatewright.errors import GatewrightError


class LayerBuilder:
    def __init__(self, graph: Graph, config: EngineConfig) -> None:
        self.layers: list[Layer] = []  # in the order in which they run
        self._graph, self.config, self.uses = graph, config, UseDef(graph)
        self.open: dict[Tensor, Layer] = {}  # layers that their one user may still join
        self.views: dict[Tensor, MapView] = {}
        self.maps: dict[Tensor, FeatureMap] = {}
        self.planes: dict[Tensor, tuple[Tensor, ...]] = {}  # of 16-bit tensors
        self._viewed: dict[Tensor, list[Op]] = {}  # the free ops behind a view, until a layer lists them

    def enter(self, tensor: Tensor) -> FeatureMap:
        users = self.uses.users(tensor)
        fold = (1, 1) if tensor in self._graph.outputs else windows.choose_fold(tensor, users, self.config)
        entered = self.maps[tensor] = FeatureMap(tensor, self.config.channels, fold, Space.FRAME)
        self.views[tensor] = entered.view()
        return entered

    def next_step(self, layer: Layer, purpose: str = "step") -> MapView:
        """As `step_result`, numbered, for a tensor that may take several such steps."""
        return self.step_result(layer, f"{purpose} {len(self.layers)}")

    def slide(self, op: Op, view: MapView, matrix: Matrix, window: Window, fill: np.ndarray) -> Layer:
        (source,), border = op.inputs, None
        if max(window.pads) > 0:
            border = np.tile(fill, prod(view.fold))
            is_depthwise = isinstance(op, ops.Conv) and op.groups == source.channels == op.output.channels
            lanes = view.places % self.config.channels
            # One word is the border of every block that a result reads.
            if (source.is_wide or not is_depthwise) and len(set(zip(lanes, border, strict=True))) > len(
                set(lanes)
            ):
                return self._slide_over_padded(op, view, matrix, window, border)
        layer = self.start(op, view)
        layer.matrix, layer.fill = windows.folded_matrix(matrix, window, view), border
        layer.axes = windows.window_axes(window, view, op.output)
        return layer

    def _slide_over_padded(
        self, op: Op, view: MapView, matrix: Matrix, window: Window, fill: np.ndarray
    ) -> Layer:
        """A layer of its own writes the border out."""
        (source,), axes = op.inputs, windows.window_axes(window, view, op.output)
        padding = self.identity(view if view.is_aligned else self.copied(view, source, "gathered"), source)
        down, across = (
            replace(each, phases=[Phase(span, source_first=phase.source_first)], taps=1)
            for each in axes
            for phase in each.phases
            for span in [(phase.length - 1) * phase.source_step + each.reach(each.taps)]
        )
        padding.axes, padding.fill = (down, across), fill
        layer = self.start(op, self.step_result(padding, "padded"))
        down, across = (
            replace(each, source_size=size, phases=[each.phases[0]._replace(source_first=0)])
            for each, size in zip(axes, padding.result.size, strict=True)
        )
        layer.matrix, layer.axes = windows.folded_matrix(matrix, window, view), (down, across)
        return layer

    def identity(self, view: MapView, result: Tensor) -> Layer:
        """A layer whose array only hands codes on."""
        height, width = view.anchor.size
        matrix = Matrix.diagonal(np.ones(len(view.places), np.int8))
        return Layer(view, matrix, (same_axis(height), same_axis(width)), result, [])

    def start(self, op: Op, view: MapView) -> Layer:
        layer = self.open[op.output] = self.identity(view, op.output)
        layer.fused = self.free_ops(op)
        return layer

    def can_join(self, source: Tensor, suits: Callable[[Layer], bool]) -> bool:
        return source in self.open and self.uses.use_count(source) == 1 and suits(self.open[source])

    def join(self, op: Op, source: Tensor, suits: Callable[[Layer], bool]) -> Layer:
        """The layer that makes `source`, now ending in `op`, or else a new one."""
        if not self.can_join(source, suits):
            return self.start(op, self.view(source))
        layer = self.open[op.output] = self.open.pop(source)
        layer.tensor = op.output
        layer.fused += self.free_ops(op)
        return layer

    def rename(self, op: Op, view: MapView) -> None:
        self.views[op.output], self._viewed[op.output] = view, self.free_ops(op)

    def free_ops(self, op: Op) -> list[Op]:
        """The op, after those behind its inputs that no layer has listed yet."""
        return [*(each for tensor in op.inputs for each in self._viewed.pop(tensor, [])), op]

    def view(self, tensor: Tensor) -> MapView:
        if tensor in self.planes:
            return joined(list(map(self.aligned, self.planes[tensor])))
        return self.own_map(tensor).view() if tensor in self.open else self.views[tensor]

    def aligned(self, tensor: Tensor) -> MapView:
        view = self.view(tensor)
        return view if view.is_aligned or tensor.is_wide else self.own_map(tensor).view()

    def without_repeats(self, tensor: Tensor) -> MapView:
        view = self.view(tensor)
        return self.own_map(tensor).view() if view.has_repeats else view

    def own_map(self, tensor: Tensor) -> FeatureMap:
        if tensor not in self.maps:
            layer = self.open.pop(tensor, None) or self.identity(self.views[tensor], tensor)
            layer.fused += self._viewed.pop(tensor, [])
            self.maps[tensor] = self._close(layer)
            self.views[tensor] = layer.result.view()
        return self.maps[tensor]

    def copied(self, view: MapView, tensor: Tensor, purpose: str) -> MapView:
        return self.next_step(self.identity(view, tensor), purpose)

    def step_result(self, layer: Layer, purpose: str) -> MapView:
        """Closes a layer whose result is no tensor of the model."""
        height, width = (axis.phases[0].length for axis in layer.axes)
        name, channels = f"{layer.tensor.name} ({purpose})", len(layer.matrix.weights)
        layer.tensor, layer.is_in_model = Tensor(name, height, width, channels, UINT8), False
        return self._close(layer).view()

    def _close(self, layer: Layer) -> FeatureMap:
        layer.result = FeatureMap(layer.tensor, self.config.channels)
        self.layers.append(layer)
        return layer.result


@singledispatch
def fuse(op: Op, builder: LayerBuilder) -> None:
    raise GatewrightError(f"The engine cannot run {type(op).__name__} {op.name!r}.")
