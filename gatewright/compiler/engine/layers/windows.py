"""Sliding windows as axes and a matrix, also over an input that the host has folded."""

from collections.abc import Sequence
from itertools import product
from math import ceil, prod

import numpy as np

from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.layers.axes import Axis, Phase
from gatewright.compiler.engine.layers.layer import Matrix
from gatewright.compiler.engine.layers.maps import MapView
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.ops import Window
from gatewright.compiler.targets.cells import ceil_div

LONGEST_WIDE_STEP = 2  # The buffer reads and writes many pixels at once only at steps up to this.
WORTHWHILE = 0.9  # of the clocks, for a layer more
LONGEST_POOL, SHORT_POOL = 32, 4  # of the steps in which a maximum over many values is taken


def choose_fold(tensor: Tensor, users: Sequence[Op], config: EngineConfig) -> tuple[int, int]:
    """A picture's three channels leave most of a word empty. Where windows stride, neighbours can fill it."""
    windows = [
        op.window
        for op in users
        if isinstance(op, ops.Im2col) or (isinstance(op, ops.Conv) and op.groups == 1)
    ]
    if len(windows) < len(users) or any(window.dilations != (1, 1) for window in windows):
        return 1, 1

    def factors(axis: int) -> list[int]:
        sizes = [tensor.shape[axis], *(window.strides[axis] for window in windows)]
        return [factor for factor in range(min(sizes), 0, -1) if not any(size % factor for size in sizes)]

    def steps(fold: tuple[int, int]) -> int:
        return ceil_div(tensor.channels * prod(fold), config.channels) * sum(
            prod(_folded_taps(window, axis, fold[axis]) for axis in (0, 1))
            * (config.pixels if window.strides[1] > LONGEST_WIDE_STEP * fold[1] else 1)
            for window in windows
        )

    return min(product(factors(0), factors(1)), key=steps)


def _folded_taps(window: Window, axis: int, fold: int) -> int:
    return ceil_div(-window.pads[axis] % fold + window.kernel[axis], fold)


def window_axes(window: Window, source: MapView, result: Tensor) -> tuple[Axis, Axis]:
    rows, columns = (
        Axis(
            source.anchor.size[axis],
            [Phase(result.shape[axis], 0, 1, -window.pads[axis] // fold, window.strides[axis] // fold)],
            _folded_taps(window, axis, fold),
            window.dilations[axis],
        )
        for axis, fold in enumerate(source.fold)
    )
    return rows, columns


def folded_matrix(matrix: Matrix, window: Window, source: MapView) -> Matrix:
    if source.fold == (1, 1):
        return matrix
    rows, row_phases = divmod(matrix.rows + -window.pads[0] % source.fold[0], source.fold[0])
    columns, column_phases = divmod(matrix.columns + -window.pads[1] % source.fold[1], source.fold[1])
    inputs = len(source.places) // prod(source.fold)
    channels = (row_phases * source.fold[1] + column_phases) * inputs + matrix.channels
    return Matrix(matrix.weights, channels, rows, columns)


def pooled_axes(axes: tuple[Axis, Axis], window: Window) -> tuple[Axis, Axis]:
    """The axes of a layer whose results then go through a max pool."""

    def pooled(index: int, axis: Axis) -> Axis:
        (phase,) = axis.phases
        phase = Phase(
            window.count(phase.length, index),
            source_first=phase.source_first - window.pads[index] * phase.source_step,
            source_step=phase.source_step * window.strides[index],
        )
        step = axis.phases[0].source_step * window.dilations[index]
        return Axis(axis.source_size, [phase], axis.taps, axis.dilation, window.kernel[index], step)

    return pooled(0, axes[0]), pooled(1, axes[1])


def pool_after(first: Window, whole: Window) -> Window | None:
    """The max pool that makes `whole` of the result of `first`, where both keep a map's size."""

    def centred(rows: int, columns: int) -> Window:
        return Window((2 * rows + 1, 2 * columns + 1), pads=(rows, columns) * 2)

    rest = whole.pads[0] - first.pads[0], whole.pads[1] - first.pads[1]
    are_centred = all(each == centred(*each.pads[:2]) for each in (first, whole))
    return centred(*rest) if are_centred and min(rest) >= 0 else None


def channel_pool(runs: int, size: int, lanes: int) -> tuple[np.ndarray, int]:
    """One step towards the greatest of each run of channels, after which so many are left of each.

    The array has the channels that compete for each result, as [block of results, candidate, lane].
    """
    room = lanes // runs  # in one block
    kept = room if size >= 2 * lanes else min(room, ceil(size**0.5)) if size > SHORT_POOL else 1
    kept = max(kept, ceil_div(size, LONGEST_POOL))
    run, first = divmod(np.arange(ceil_div(runs * kept, lanes) * lanes).clip(max=runs * kept - 1), kept)
    members = np.add.outer(first, np.arange(0, size, kept)).clip(max=size - 1)
    return (members + run[:, None] * size).reshape(-1, lanes, members.shape[1]).swapaxes(1, 2), kept


def gains_from_im2col(op: ops.Conv, source: MapView, config: EngineConfig) -> bool:
    """With strides, a group of pixels runs on into the next row only if its windows are written out."""
    (rows, columns, outputs), window, lanes = op.output.shape, op.window, config.channels
    if op.groups > 1 or op.inputs[0].is_wide or source.fold != (1, 1) or window.strides == (1, 1):
        return False
    side_by_side = min(columns, config.pixels if window.strides[1] <= LONGEST_WIDE_STEP else 1)
    groups, blocks = rows * ceil_div(columns, side_by_side), ceil_div(op.weights[0].size, lanes)
    # Were the windows cut into tiles, each would load the weights again.
    if min(blocks * rows * columns, op.weights.size // lanes) > config.buffer_words // 4:
        return False
    copy_clocks = max(
        ceil_div(side_by_side, config.post_pixels), window.taps if len(source.places) % lanes else 1
    )
    direct = groups * window.taps * len(source.span) * ceil_div(outputs, lanes)
    packed = ceil_div(rows * columns, config.pixels) * blocks * ceil_div(outputs, lanes)
    return packed + groups * blocks * copy_clocks < WORTHWHILE * direct
