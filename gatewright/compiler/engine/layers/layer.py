"""What the engine does between reading a map and writing one."""

from dataclasses import dataclass, field

import numpy as np

from gatewright.compiler.engine.layers.axes import Axis, Phase
from gatewright.compiler.engine.layers.maps import FeatureMap, MapView
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.graph import Op, Tensor


@dataclass(frozen=True, eq=False)
class Matrix:
    """output[o] = the sum over t of weights[o, t] * window[rows[o, t], columns[o, t], channels[o, t]].

    An index array with one row serves all outputs. Rows and columns count taps, whatever the dilation.
    """

    weights: np.ndarray
    channels: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @staticmethod
    def of_conv(op: ops.Conv) -> Matrix:
        outputs, inputs, *kernel = op.weights.shape
        channels, rows, columns = np.indices((inputs, *kernel)).reshape(3, 1, -1)
        if op.groups > 1:
            channels = channels + np.arange(outputs)[:, None] // (outputs // op.groups) * inputs
        return Matrix(op.weights.reshape(outputs, -1), channels, rows, columns)

    @staticmethod
    def of_im2col(kernel: tuple[int, int], inputs: int) -> Matrix:
        rows, columns, channels = np.indices((*kernel, inputs)).reshape(3, -1, 1)
        return Matrix(np.ones(channels.shape, np.int8), channels, rows, columns)

    @staticmethod
    def diagonal(weights: np.ndarray) -> Matrix:
        origin = np.zeros((1, 1), int)
        return Matrix(weights[:, None], np.arange(len(weights))[:, None], origin, origin)

    @staticmethod
    def of_sum(weights: list[np.ndarray]) -> Matrix:
        """Of tensors with the result's channels, which follow each other in the source."""
        channels = np.arange(len(weights) * len(weights[0])).reshape(len(weights), -1).T
        return Matrix(np.transpose(weights), channels, *np.zeros((2, 1, 1), int))

    def on_planes(self, inputs: int) -> Matrix:
        """For 16-bit codes, whose `inputs` upper bytes are followed by as many lower ones."""
        weights, taps = self.weights.astype(np.int64), self.weights.shape[1]
        rows, columns = (
            np.tile(np.broadcast_to(each, (len(each), taps)), 2) for each in (self.rows, self.columns)
        )
        channels = np.hstack([self.channels, self.channels + inputs])
        return Matrix(np.hstack([256 * weights, weights]), channels, rows, columns)

    def in_phase(self, row: Phase, column: Phase) -> Matrix:
        """Only a matrix on one pixel has phases with weights of their own."""
        channels = self.channels + row.channel_offset + column.channel_offset
        if row.weights == column.weights == (1,):
            return Matrix(self.weights, channels, self.rows, self.columns)
        kernel = np.outer(row.weights, column.weights)
        rows, columns = np.tile(np.indices(kernel.shape).reshape(2, 1, -1), self.weights.shape[1])
        return Matrix(
            np.kron(self.weights, kernel.ravel()), channels.repeat(kernel.size, axis=1), rows, columns
        )


@dataclass(frozen=True)
class ComputedWeights:
    """A map of signed bytes in place of a matrix. A row of the weight buffer is as many pixels as lanes."""

    map: FeatureMap
    pixels: int  # The map's further pixels are zeros, which fill the last row.
    transposes: bool
    is_loaded: bool  # from DDR, on an engine that cannot copy weights from its buffer


@dataclass
class PostStage:
    """One way through the post-processing unit. Without an op, codes pass unchanged."""

    op: ops.Accumulating | None = None
    table: np.ndarray | None = None


@dataclass(eq=False)
class Layer:
    """The array slides `matrix` over `source`. A second stage joins the codes of the first with `operand`."""

    source: MapView
    matrix: Matrix
    axes: tuple[Axis, Axis]
    tensor: Tensor  # the result
    fused: list[Op]
    fill: np.ndarray | None = None  # the border's code in each channel of the source, if it has a border
    stages: list[PostStage] = field(default_factory=lambda: [PostStage()])
    operand: MapView | None = None
    operand_index: int = 1  # among the inputs of the second stage's op
    sums_pixels: bool = False  # The matrix weighs every pixel of the source alike.
    weights: ComputedWeights | None = None  # The matrix is then all zeros.
    pooled_blocks: int = 1  # Each block of results is the greatest of this many neighbours in the source.
    is_in_model: bool = True  # or else `tensor` is only a step on the way to one
    result: FeatureMap = field(init=False)

    @property
    def has_phases(self) -> bool:
        return any(len(axis.phases) > 1 for axis in self.axes)

    @property
    def pool_taps(self) -> int:
        return self.axes[0].pool * self.axes[1].pool * self.pooled_blocks

    @property
    def is_plain(self) -> bool:
        """Whether each group of sums makes neighbouring pixels of the result, in one stage."""
        is_resampled = any(phase.weights != (1,) for axis in self.axes for phase in axis.phases)
        return not (self.has_phases or is_resampled or self.sums_pixels or self.pool_taps > 1 or self.operand)

    @property
    def broadcasts(self) -> bool:
        return self.operand is not None and self.operand.anchor.size != self.tensor.shape[:2]

    @property
    def table(self) -> np.ndarray | None:
        """A layer holds one."""
        return next((stage.table for stage in self.stages if stage.table is not None), None)

    @property
    def reads(self) -> list[FeatureMap]:
        """In the buffer."""
        weights = [self.weights.map] if self.weights and not self.weights.is_loaded else []
        return self.source.maps + (self.operand.maps if self.operand else []) + weights

    @property
    def needs(self) -> list[FeatureMap]:
        """All that must be made before it."""
        return self.reads + ([self.weights.map] if self.weights else [])
