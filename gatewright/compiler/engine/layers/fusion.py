"""From the integer IR to layers: each op joins the layer before it, becomes a view, or starts a layer."""

from collections.abc import Callable
from dataclasses import replace
from functools import singledispatchmethod
from math import prod
from operator import itemgetter

import numpy as np

from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.layers import windows
from gatewright.compiler.engine.layers.axes import (
    Axis,
    Phase,
    enlarged_axis,
    resampled_axis,
    same_axis,
    whole_squares,
)
from gatewright.compiler.engine.layers.layer import ComputedWeights, Layer, Matrix, PostStage
from gatewright.compiler.engine.layers.maps import FeatureMap, MapView, joined
from gatewright.compiler.engine.layers.planes import BYTE_NAMES, Planes, byte_of
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.graph import Graph, Op, Tensor
from gatewright.compiler.ir.ops import Window
from gatewright.compiler.ir.ops.elementwise import Elementwise
from gatewright.compiler.ir.ops.matmul import MIDDLE
from gatewright.compiler.ir.use_def import UseDef
from gatewright.compiler.targets.cells import ceil_div
from gatewright.compiler.targets.shell import Space
from gatewright.element_type import UINT8
from gatewright.errors import GatewrightError

POOL_SPLIT = 4  # Past this many taps more than its two axes have together, a pool is cheaper as two.
SIGNED = (np.arange(256).clip(1) - MIDDLE).astype(np.uint8)  # the weight that each code stands for


class Fusion:
    """`layers` are in the order in which they run. `inputs` and `outputs` follow the graph's."""

    def __init__(self, graph: Graph, config: EngineConfig) -> None:
        self.layers: list[Layer] = []
        self._graph, self._config, self._uses = graph, config, UseDef(graph)
        self._open: dict[Tensor, Layer] = {}  # layers that their one user may still join
        self._views: dict[Tensor, MapView] = {}
        self._maps: dict[Tensor, FeatureMap] = {}
        self._planes: dict[Tensor, tuple[Tensor, ...]] = {}  # of 16-bit tensors
        self._viewed: dict[Tensor, list[Op]] = {}  # the free ops behind a view, until a layer lists them

        self.inputs = [self._enter(tensor) for tensor in graph.inputs]
        for op in graph.ops:
            self._add(op)
            if op.output in graph.outputs:
                self._own_map(op.output).space = Space.FRAME
        self.outputs = [self._maps[tensor] for tensor in graph.outputs]

        # A selection of channels may leave out all that a layer made.
        needed = set(self.outputs)
        for layer in reversed(self.layers):
            needed.update(layer.needs if layer.result in needed else ())
        self.layers = [layer for layer in self.layers if layer.result in needed]

    def _enter(self, tensor: Tensor) -> FeatureMap:
        users = self._uses.users(tensor)
        fold = (1, 1) if tensor in self._graph.outputs else windows.choose_fold(tensor, users, self._config)
        entered = self._maps[tensor] = FeatureMap(tensor, self._config.channels, fold, Space.FRAME)
        self._views[tensor] = entered.view()
        return entered

    @singledispatchmethod
    def _add(self, op: Op) -> None:
        raise GatewrightError(f"The engine cannot run {type(op).__name__} {op.name!r}.")

    @_add.register
    def _(self, op: ops.Conv) -> None:
        op, (source,) = op.without_idle_taps(), op.inputs
        flatten = self._uses.private_producer(source)
        if (
            isinstance(flatten, ops.Flatten)
            and source in self._open
            and op.groups == 1
            and not any(op.window.pads)
        ):
            # The whole map is this layer's window.
            layer = self._join(op, source, lambda _: True)
            taps = layer.matrix.channels.T, layer.matrix.rows.T, layer.matrix.columns.T
            layer.matrix = Matrix(op.weights.reshape(len(op.weights), -1), *taps)
        elif windows.gains_from_im2col(op, self._view(source), self._config):
            im2col = Matrix.of_im2col(op.window.kernel, source.channels)
            gathering = self._slide(op, self._without_repeats(source), im2col, op.window, op.input_zero)
            layer = self._start(op, self._step_result(gathering, "windows"))
            layer.fused, gathering.fused = gathering.fused, []
            origin, weights = (
                np.zeros((1, 1), int),
                op.weights.transpose(0, 2, 3, 1).reshape(len(op.weights), -1),
            )
            layer.matrix = Matrix(weights, np.arange(weights.shape[1])[None], origin, origin)
        else:
            view = self._aligned(source) if op.groups > 1 else self._without_repeats(source)
            matrix, fill = Matrix.of_conv(op), op.input_zero
            if source.is_wide:
                matrix = matrix.on_planes(source.channels)
                fill = np.concatenate([byte_of(fill, byte) for byte in BYTE_NAMES])
            layer = self._slide(op, view, matrix, op.window, fill)
        layer.stages = [PostStage(op)]

    @_add.register
    def _(self, op: ops.MatMul) -> None:
        (source, matrix), lanes = op.inputs, self._config.channels
        signing = self._identity(self._view(matrix), matrix)
        signing.axes, signing.fill = whole_squares(*matrix.shape[:2], lanes), np.full(matrix.channels, MIDDLE)
        # Lanes past the last channel must weigh nothing, as they do under a table for each channel.
        is_ragged = op.transposes and matrix.channels % lanes
        signing.stages = [PostStage(table=np.tile(SIGNED, (matrix.channels, 1)) if is_ragged else SIGNED)]
        weights = self._step_result(signing, f"weights {len(self.layers)}").anchor
        layer = self._start(op, self._aligned(source))
        layer.matrix = Matrix.diagonal(np.zeros(op.output.channels, np.int8))
        layer.weights = ComputedWeights(weights, matrix.pixels, op.transposes, self._config.loads_weights)
        layer.stages = [PostStage(op)]

    @_add.register
    def _(self, op: ops.Constant) -> None:
        self._rename(op, FeatureMap.constant(op.output, self._config.channels, op.values).view())

    @_add.register
    def _(self, op: Planes) -> None:
        self._planes[op.output] = op.inputs

    @_add.register
    def _(self, op: ops.Im2col) -> None:
        (source,), window = op.inputs, op.window
        view = self._without_repeats(source)
        if window == Window(view.fold, view.fold):
            self._rename(op, replace(view, fold=(1, 1)))
        else:
            self._slide(op, view, Matrix.of_im2col(window.kernel, source.channels), window, op.fill)

    @_add.register
    def _(self, op: ops.Flatten) -> None:
        (source,) = op.inputs
        view, window = self._without_repeats(source), Window(source.shape[:2])
        if source.pixels == 1:
            self._rename(op, view)
        else:
            self._slide(op, view, Matrix.of_im2col(window.kernel, source.channels), window, np.zeros(0))

    @_add.register
    def _(self, op: ops.JoinRows) -> None:
        """The rows become channels first, since a layer's phases can differ in those but not in their rows."""
        (source,), (height, width, channels) = op.inputs, op.inputs[0].shape
        window, view = Window((height, 1)), self._without_repeats(source)
        stacking = self._slide(op, view, Matrix.of_im2col(window.kernel, channels), window, np.zeros(0))
        stacking.axes = stacking.axes[0], same_axis(width)
        layer = self._start(op, self._step_result(stacking, "rows"))
        layer.fused, stacking.fused = stacking.fused, []
        layer.matrix = Matrix.diagonal(np.ones(channels, np.int8))
        phases = [Phase(width, row * width, channel_offset=row * channels) for row in range(height)]
        layer.axes = same_axis(1), Axis(width, phases)

    @_add.register
    def _(self, op: ops.Lookup) -> None:
        layer = self._join(op, op.inputs[0], lambda layer: layer.pool_taps == 1 and layer.table is None)
        layer.stages[-1].table = op.table

    @_add.register
    def _(self, op: Elementwise) -> None:
        # A second stage takes just two bytes, and pays for its second trip only by joining a layer.
        spreads = not op.needs_whole_frame and any(each.channels < op.output.channels for each in op.inputs)
        if isinstance(op, ops.Add) and (
            len(op.inputs) != 2 or spreads or any(each.is_wide for each in op.inputs)
        ):
            self._add_in_array(op)
            return

        # The operand passes the array unchanged, so the input that needs the array's help is the other.
        def need(index: int) -> tuple[bool, ...]:
            tensor = op.inputs[index]
            is_latest = bool(self._open) and tensor == next(reversed(self._open))
            is_full, is_narrow = tensor.pixels == op.output.pixels, tensor.channels < op.output.channels
            return is_full, is_narrow, is_latest, tensor in self._open, tensor not in self._maps

        index = max(0, 1, key=need)
        source, other = op.inputs[index], op.inputs[1 - index]
        spread = np.zeros(op.output.channels, int)
        if other.channels < op.output.channels:
            operand = self._copied(self._view(other).selected(spread), other, "spread")
        else:
            operand = self._aligned(other)
        if source.channels < op.output.channels:
            layer = self._start(op, self._view(source).selected(spread))
        else:
            layer = self._join(op, source, _is_plain)
        layer.operand, layer.operand_index = operand, 1 - index
        layer.stages.append(PostStage(op))

    def _add_in_array(self, op: ops.Add) -> None:
        """Upper bytes come first and lower ones last, so that each digit of the weights reads few blocks."""
        terms = []
        for tensor, weights in zip(op.inputs, op.weights, strict=True):
            if tensor.is_wide:
                upper, lower = self._planes[tensor]
                terms += [(0, upper, 256 * weights), (2, lower, weights)]
            else:
                terms.append((1, tensor, weights))
        terms.sort(key=itemgetter(0))
        views = [self._spread(tensor, op.output) for _, tensor, _ in terms]
        layer = self._start(op, joined(views))
        layer.matrix, layer.stages = Matrix.of_sum([weights for *_, weights in terms]), [PostStage(op)]

    def _spread(self, tensor: Tensor, like: Tensor) -> MapView:
        """Broadcast to that shape."""
        view = self._aligned(tensor) if tensor.channels > 1 else self._view(tensor)
        if tensor.pixels < like.pixels:
            layer = self._identity(view, tensor)
            rows, columns = (Axis(1, [Phase(size, source_step=0)]) for size in like.shape[:2])
            layer.axes = rows, columns
            view = self._step_result(layer, f"spread {len(self.layers)}")
        return view.selected(np.arange(like.channels) % tensor.channels)

    @_add.register
    def _(self, op: ops.ChannelMax) -> None:
        view, runs, lanes = self._view(op.inputs[0]), op.output.channels, self._config.channels
        if 1 < runs < lanes and op.size > 2 * lanes:
            # Long runs, such as heads, are shortened where they lie. Then they share the steps.
            parts = [view.selected(run) for run in np.arange(runs * op.size).reshape(runs, -1)]
            view = joined([self._next_step(self._pool_channels(op, part, 1)) for part in parts])
        while len((layer := self._pool_channels(op, view, runs)).matrix.weights) > runs:
            view = self._next_step(layer)
        self._open[op.output], layer.fused = layer, self._free_ops(op)

    def _pool_channels(self, op: Op, view: MapView, runs: int) -> Layer:
        """It lays the candidates for a result in one lane of neighbouring blocks, and pools those."""
        lanes = self._config.channels
        candidates, kept = windows.channel_pool(runs, len(view.places) // runs, lanes)
        if not self._lies_so(view, candidates.ravel()):
            view = self._copied(view.selected(candidates.ravel()), op.output, "candidates")
        layer = self._identity(view, op.output)
        layer.pooled_blocks = candidates.shape[1]
        block, lane = divmod(np.arange(runs * kept)[:, None], lanes)
        channels = block * layer.pooled_blocks * lanes + lane
        layer.matrix = replace(Matrix.diagonal(np.ones(len(channels), np.int8)), channels=channels)
        return layer

    def _next_step(self, layer: Layer) -> MapView:
        return self._step_result(layer, f"step {len(self.layers)}")

    def _lies_so(self, view: MapView, candidates: np.ndarray) -> bool:
        """A layer without a table leaves its least code in the spare lanes, which is as good as a repeat."""
        count = len(view.places)
        if not view.is_aligned or not np.array_equal(
            candidates, np.arange(len(candidates)).clip(max=count - 1)
        ):
            return False
        makers = (layer for layer in reversed(self.layers) if view.maps == [layer.result])
        return count == len(candidates) or any(
            each.table is None and each.result.channels == count for each in makers
        )

    @_add.register
    def _(self, op: ops.MaxPool) -> None:
        window, (source,) = op.window, op.inputs
        if self._can_join(source, lambda layer: self._takes_pool(layer, window)):
            layer = self._join(op, source, lambda _: True)
            layer.axes = windows.pooled_axes(layer.axes, window)
            return
        # The pools of a spatial pyramid grow from one another.
        for other in self._uses.users(source):
            is_made = other.output in self._open or other.output in self._views
            if (
                is_made
                and isinstance(other, ops.MaxPool)
                and (rest := windows.pool_after(other.window, op.window))
            ):
                source, window = min((source, window), (other.output, rest), key=lambda each: each[1].taps)
        is_split = window.taps > sum(window.kernel) + POOL_SPLIT
        self._pool(op, source, [window.one_axis(axis) for axis in (0, 1)] if is_split else [window])

    @_add.register
    def _(self, op: ops.GlobalMax) -> None:
        steps = []
        for axis, size in enumerate(op.inputs[0].shape[:2]):
            while size > 1:
                taps = min(size, windows.LONGEST_POOL)
                pads = 0, 0, -size % taps, -size % taps
                steps.append(Window((taps, taps), (taps, taps), pads=pads).one_axis(axis))
                size = ceil_div(size, taps)
        self._pool(op, op.inputs[0], steps or [Window()])

    @_add.register
    def _(self, op: ops.GlobalSum) -> None:
        (source,) = op.inputs
        rows, columns = (Axis(size, [Phase(1)], size) for size in source.shape[:2])
        layer = self._weigh_pixels(op)
        layer.axes, layer.sums_pixels = (rows, columns), True

    @_add.register
    def _(self, op: ops.Resample) -> None:
        (source,) = op.inputs
        layer = self._weigh_pixels(op)
        layer.axes = resampled_axis(source.height, op.rows), resampled_axis(source.width, op.columns)

    def _weigh_pixels(self, op: ops.Accumulating) -> Layer:
        (source,) = op.inputs
        layer = self._start(op, self._aligned(source))
        if source.is_wide:
            layer.matrix = Matrix.diagonal(np.ones(source.channels, np.int8)).on_planes(source.channels)
        layer.stages = [PostStage(op)]
        return layer

    @_add.register
    def _(self, op: ops.Upsample) -> None:
        (source,), (down, across) = op.inputs, op.block
        layer = self._start(op, self._view(source))
        layer.axes = enlarged_axis(source.height, down), enlarged_axis(source.width, across)

    @_add.register
    def _(self, op: ops.DepthToSpace) -> None:
        (source,), (down, across), channels = op.inputs, op.block, op.output.channels
        layer = self._start(op, self._view(source))
        layer.matrix = Matrix.diagonal(np.ones(channels, np.int8))
        rows = enlarged_axis(source.height, down, across * channels)
        layer.axes = rows, enlarged_axis(source.width, across, channels)

    @_add.register
    def _(self, op: ops.SelectChannels) -> None:
        self._rename(op, self._view(op.inputs[0]).selected(op.indices))

    @_add.register
    def _(self, op: ops.Concat) -> None:
        views = list(map(self._view, op.inputs))
        for index, (tensor, view) in enumerate(zip(op.inputs, views, strict=True)):
            # Readers step through every block in between, so a storage that is mostly of no use stays out.
            storage = view.anchor.storage
            used = sum(len(each.places) for each in views if each.anchor.storage is storage)
            if 3 * ceil_div(used, self._config.channels) < 2 * (storage.blocks - len(storage.maps) // 2):
                views[index] = self._copied(view, tensor, "gathered")
        self._rename(op, joined(views))

    def _slide(self, op: Op, view: MapView, matrix: Matrix, window: Window, fill: np.ndarray) -> Layer:
        (source,), border = op.inputs, None
        if max(window.pads) > 0:
            border = np.tile(fill, prod(view.fold))
            is_depthwise = isinstance(op, ops.Conv) and op.groups == source.channels == op.output.channels
            lanes = view.places % self._config.channels
            # One word is the border of every block that a result reads.
            if (source.is_wide or not is_depthwise) and len(set(zip(lanes, border, strict=True))) > len(
                set(lanes)
            ):
                return self._slide_over_padded(op, view, matrix, window, border)
        layer = self._start(op, view)
        layer.matrix, layer.fill = windows.folded_matrix(matrix, window, view), border
        layer.axes = windows.window_axes(window, view, op.output)
        return layer

    def _slide_over_padded(
        self, op: Op, view: MapView, matrix: Matrix, window: Window, fill: np.ndarray
    ) -> Layer:
        """A layer of its own writes the border out."""
        (source,), axes = op.inputs, windows.window_axes(window, view, op.output)
        padding = self._identity(view if view.is_aligned else self._copied(view, source, "gathered"), source)
        down, across = (
            replace(each, phases=[Phase(span, source_first=phase.source_first)], taps=1)
            for each in axes
            for phase in each.phases
            for span in [(phase.length - 1) * phase.source_step + each.reach(each.taps)]
        )
        padding.axes, padding.fill = (down, across), fill
        layer = self._start(op, self._step_result(padding, "padded"))
        down, across = (
            replace(each, source_size=size, phases=[each.phases[0]._replace(source_first=0)])
            for each, size in zip(axes, padding.result.size, strict=True)
        )
        layer.matrix, layer.axes = windows.folded_matrix(matrix, window, view), (down, across)
        return layer

    def _takes_pool(self, layer: Layer, window: Window) -> bool:
        """If no sum is made twice, pixels still go side by side, and the sums take one instruction."""
        if not _is_plain(layer) or any(window.pads) or layer.weights:
            return False
        rows, columns = windows.pooled_axes(layer.axes, window)
        words = len(layer.source.span) * rows.reach(rows.taps) * columns.reach(columns.taps)
        return (
            all(window.span(axis) <= window.strides[axis] for axis in (0, 1))
            and columns.phases[0].source_step <= windows.LONGEST_WIDE_STEP
            and words <= min(self._config.weight_rows // 2, self._config.buffer_words // 8)
        )

    def _pool(self, op: Op, source: Tensor, steps: list[Window]) -> None:
        view = self._aligned(source)
        for window in steps[:-1]:
            layer = self._identity(view, op.output)
            layer.axes = windows.pooled_axes(layer.axes, window)
            view = self._next_step(layer)
        layer = self._start(op, view)
        layer.axes = windows.pooled_axes(layer.axes, steps[-1])

    def _identity(self, view: MapView, result: Tensor) -> Layer:
        """A layer whose array only hands codes on."""
        height, width = view.anchor.size
        matrix = Matrix.diagonal(np.ones(len(view.places), np.int8))
        return Layer(view, matrix, (same_axis(height), same_axis(width)), result, [])

    def _start(self, op: Op, view: MapView) -> Layer:
        layer = self._open[op.output] = self._identity(view, op.output)
        layer.fused = self._free_ops(op)
        return layer

    def _can_join(self, source: Tensor, suits: Callable[[Layer], bool]) -> bool:
        return source in self._open and self._uses.use_count(source) == 1 and suits(self._open[source])

    def _join(self, op: Op, source: Tensor, suits: Callable[[Layer], bool]) -> Layer:
        """The layer that makes `source`, now ending in `op`, or else a new one."""
        if not self._can_join(source, suits):
            return self._start(op, self._view(source))
        layer = self._open[op.output] = self._open.pop(source)
        layer.tensor = op.output
        layer.fused += self._free_ops(op)
        return layer

    def _rename(self, op: Op, view: MapView) -> None:
        self._views[op.output], self._viewed[op.output] = view, self._free_ops(op)

    def _free_ops(self, op: Op) -> list[Op]:
        """The op, after those behind its inputs that no layer has listed yet."""
        return [*(each for tensor in op.inputs for each in self._viewed.pop(tensor, [])), op]

    def _view(self, tensor: Tensor) -> MapView:
        if tensor in self._planes:
            return joined(list(map(self._aligned, self._planes[tensor])))
        return self._own_map(tensor).view() if tensor in self._open else self._views[tensor]

    def _aligned(self, tensor: Tensor) -> MapView:
        view = self._view(tensor)
        return view if view.is_aligned or tensor.is_wide else self._own_map(tensor).view()

    def _without_repeats(self, tensor: Tensor) -> MapView:
        view = self._view(tensor)
        return self._own_map(tensor).view() if view.has_repeats else view

    def _own_map(self, tensor: Tensor) -> FeatureMap:
        if tensor not in self._maps:
            layer = self._open.pop(tensor, None) or self._identity(self._views[tensor], tensor)
            layer.fused += self._viewed.pop(tensor, [])
            self._maps[tensor] = self._close(layer)
            self._views[tensor] = layer.result.view()
        return self._maps[tensor]

    def _copied(self, view: MapView, tensor: Tensor, purpose: str) -> MapView:
        return self._step_result(self._identity(view, tensor), f"{purpose} {len(self.layers)}")

    def _step_result(self, layer: Layer, purpose: str) -> MapView:
        """Closes a layer whose result is no tensor of the model."""
        height, width = (axis.phases[0].length for axis in layer.axes)
        name, channels = f"{layer.tensor.name} ({purpose})", len(layer.matrix.weights)
        layer.tensor, layer.is_in_model = Tensor(name, height, width, channels, UINT8), False
        return self._close(layer).view()

    def _close(self, layer: Layer) -> FeatureMap:
        layer.result = FeatureMap(layer.tensor, self._config.channels)
        self.layers.append(layer)
        return layer.result


def _is_plain(layer: Layer) -> bool:
    """Whether each group of sums makes neighbouring pixels of the result, in one stage."""
    is_resampled = any(phase.weights != (1,) for axis in layer.axes for phase in axis.phases)
    return not (layer.has_phases or is_resampled or layer.sums_pixels or layer.pool_taps > 1 or layer.operand)
