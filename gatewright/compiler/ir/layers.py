"""The hardware's part of a model before quantization: the integer IR's ops, on real numbers.

A float network is a `Graph` of these layers and of the IR's own data movement, so it is verified,
printed and written as ONNX in the same way as an integer one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self, TypeGuard

import numpy as np

from gatewright.compiler.ir import ops
from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, int64s, per_channel
from gatewright.compiler.ir.ops import Taps, Window
from gatewright.compiler.ir.ops.matmul import as_matrix, product_shape
from gatewright.compiler.ir.ops.window import slice_pixels
from gatewright.compiler.ir.traits import Trait
from gatewright.element_type import FLOAT

Formula = Callable[[OnnxBuilder, str], str]


def is_uniform(values: np.ndarray) -> bool:
    return bool((values == values.flat[0]).all())


def channel_constant(values: np.ndarray) -> np.ndarray:
    return np.array(values.flat[0], np.float32) if is_uniform(values) else per_channel(values, np.float32)


@dataclass(frozen=True, eq=False)
class Activation:
    """Negative values take `slope`. Then the value is rounded, if it `rounds`, and clipped.

    Rounding is a quantizer of the source model: its results are the whole numbers from `low` to `high`.
    """

    slope: np.ndarray | None = None
    low: float = -np.inf
    high: float = np.inf
    rounds: bool = False
    ties_up: bool = False  # or else to even

    @property
    def clips(self) -> bool:
        return self.low > -np.inf or self.high < np.inf

    @property
    def is_identity(self) -> bool:
        return self.slope is None and not self.clips

    def to_onnx(self, onnx: OnnxBuilder, values: str) -> str:
        if self.slope is not None:
            values = onnx.node("PRelu", values, channel_constant(self.slope))
        if self.rounds:
            lifted = onnx.node("Add", values, np.float32(0.5)) if self.ties_up else values
            values = onnx.node("Floor" if self.ties_up else "Round", lifted)
        if (self.low, self.high) == (0, np.inf):
            return onnx.node("Relu", values)
        return (
            onnx.node("Clip", values, np.float32(self.low), np.float32(self.high)) if self.clips else values
        )

    def __str__(self) -> str:
        steps = ["slope"] * (self.slope is not None) + ["round"] * self.rounds
        return f"({', '.join([*steps, f'in {self.low:g}..{self.high:g}'])})"


@dataclass(frozen=True, eq=False, kw_only=True)
class Scaled(Op, ABC):
    """activation(gain * accumulator + bias). `gain` and `bias` have one value, or one for each channel."""

    gain: np.ndarray = field(default_factory=lambda: np.ones(1))
    bias: np.ndarray = field(default_factory=lambda: np.zeros(1))
    activation: Activation = Activation()

    @property
    def channels(self) -> int:
        return self.output.channels

    @abstractmethod
    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str: ...

    def linear_to_onnx(self, onnx: OnnxBuilder) -> str:
        values = self.accumulator_to_onnx(onnx)
        if (self.gain != 1).any():
            # A quantizer divides by its scale, and the last bit decides its ties.
            divides = self.activation.rounds and self.gain.all()
            factor = channel_constant(1 / self.gain if divides else self.gain)
            values = onnx.node("Div" if divides else "Mul", values, factor)
        return onnx.node("Add", values, channel_constant(self.bias)) if self.bias.any() else values

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        return self.activation.to_onnx(onnx, self.linear_to_onnx(onnx))

    def each_channel(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, self.channels).astype(np.float64)

    def with_channels(self, indices: np.ndarray | slice, **changes: object) -> Self:
        """The layer with the gain, bias and slope of the channels at `indices`."""
        slope = self.activation.slope
        return replace(
            self,
            gain=self.each_channel(self.gain)[indices],
            bias=self.each_channel(self.bias)[indices],
            activation=replace(
                self.activation, slope=None if slope is None else self.each_channel(slope)[indices]
            ),
            **changes,  # type: ignore[arg-type]
        )


@dataclass(frozen=True, eq=False)
class Affine(Scaled, traits=Trait.ARITHMETIC):
    """The accumulator is the input: BatchNorm, a bias, a Relu or a quantizer, until it is fused."""

    def infer(self) -> Tensor:
        return Tensor(self.name, *self.inputs[0].shape, FLOAT)

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        return self.inputs[0].name


@dataclass(frozen=True, eq=False)
class Conv(Scaled, traits=Trait.ARITHMETIC):
    weights: np.ndarray
    window: Window = field(default_factory=Window)
    groups: int = 1
    is_average: bool = False

    @property
    def channels(self) -> int:
        return len(self.weights)

    @property
    def macs(self) -> int:
        return self.output.pixels * self.weights.size

    @property
    def is_padded(self) -> bool:
        return max(self.window.pads) > 0

    def scaled_weights(self) -> np.ndarray:
        return self.weights * self.gain.reshape(-1, 1, 1, 1)

    def per_weight(self, values: np.ndarray) -> np.ndarray:
        """One value for each input channel, shaped to broadcast over the weights."""
        by_group = np.broadcast_to(values, self.inputs[0].channels).reshape(self.groups, -1, 1, 1)
        return np.repeat(by_group, len(self.weights) // self.groups, axis=0)

    def infer(self) -> Tensor:
        taken = self.weights.shape[1] * self.groups
        self.require(
            taken == self.inputs[0].channels, f"it takes {taken} channels, not {self.inputs[0].channels}"
        )
        self.require(len(self.weights) % self.groups == 0, "its groups do not divide its outputs")
        return Tensor(self.name, *self.window.output_size(self), len(self.weights), FLOAT)

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        return self._convolve(onnx, self.weights, np.zeros(1))

    def linear_to_onnx(self, onnx: OnnxBuilder) -> str:
        return self._convolve(onnx, self.scaled_weights(), self.bias)

    def _convolve(self, onnx: OnnxBuilder, weights: np.ndarray, bias: np.ndarray) -> str:
        window, values = self.window, self.inputs[0].name
        pads = window.pads
        if min(pads) < 0:
            values, pads = _pad(onnx, values, window, 0), (0, 0, 0, 0)
        return onnx.node(
            "Conv",
            values,
            weights.astype(np.float32),
            self.each_channel(bias).astype(np.float32),
            group=self.groups,
            kernel_shape=window.kernel,
            strides=window.strides,
            dilations=window.dilations,
            pads=pads,
        )


@dataclass(frozen=True, eq=False)
class Pairwise(Scaled, ABC):
    needs_whole_frame = ops.Add.needs_whole_frame

    def infer(self) -> Tensor:
        return Tensor(self.name, *ops.Add.broadcast_shape(self), FLOAT)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Sum(Pairwise, traits=Trait.ARITHMETIC | Trait.MIXES_VALUES):
    subtracts: bool = False

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        return onnx.node("Sub" if self.subtracts else "Add", *(tensor.name for tensor in self.inputs))


@dataclass(frozen=True, eq=False)
class Product(Pairwise, traits=Trait.ARITHMETIC | Trait.MIXES_VALUES | Trait.MULTILINEAR):
    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        return onnx.node("Mul", *(tensor.name for tensor in self.inputs))


@dataclass(frozen=True, eq=False)
class MatMul(Scaled, traits=Trait.ARITHMETIC | Trait.MIXES_VALUES | Trait.WHOLE_FRAME):
    transposes: bool

    macs = ops.MatMul.macs

    def infer(self) -> Tensor:
        return Tensor(self.name, *product_shape(self, self.transposes), FLOAT)

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        source, matrix = self.inputs
        weights = as_matrix(onnx, matrix.name, matrix, not self.transposes)
        sums = onnx.node(
            "Transpose", onnx.node("MatMul", as_matrix(onnx, source.name, source, True), weights)
        )
        return onnx.node("Reshape", sums, int64s(1, -1, source.height, source.width))


@dataclass(frozen=True, eq=False)
class GlobalMean(
    Scaled,
    traits=Trait.ARITHMETIC
    | Trait.MIXES_VALUES
    | Trait.MULTILINEAR
    | Trait.REDUCES_PIXELS
    | Trait.WHOLE_FRAME,
):
    def infer(self) -> Tensor:
        return Tensor(self.name, 1, 1, self.inputs[0].channels, FLOAT)

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        return onnx.node("GlobalAveragePool", self.inputs[0].name)


@dataclass(frozen=True, eq=False)
class Resample(Scaled, traits=Trait.ARITHMETIC | Trait.MIXES_VALUES):
    """`formula` writes it as the op that it came from. The real weights of each output's taps add up to 1."""

    rows: Taps | None
    columns: Taps | None
    formula: Formula

    @property
    def needs_whole_frame(self) -> bool:
        return self.rows is not None

    def infer(self) -> Tensor:
        height, width, channels = self.inputs[0].shape
        height = len(self.rows.indices) if self.rows else height
        return Tensor(
            self.name, height, len(self.columns.indices) if self.columns else width, channels, FLOAT
        )

    def accumulator_to_onnx(self, onnx: OnnxBuilder) -> str:
        return self.formula(onnx, self.inputs[0].name)


@dataclass(frozen=True, eq=False)
class Function(Op, traits=Trait.TABLE | Trait.CHEAP_ON_HOST):
    """Any function of one value and its channel. `formula` writes it as ONNX nodes.

    If it ends in a quantizer of the source model, `rounding` is that quantizer's activation.
    """

    formula: Formula
    rounding: Activation | None = None
    is_shared: bool = (
        False  # Its channels are alike and will be summed, as in a Softmax. One table serves them.
    )

    def infer(self) -> Tensor:
        return Tensor(self.name, *self.inputs[0].shape, FLOAT)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        return self.formula(onnx, self.inputs[0].name)


@dataclass(frozen=True, eq=False)
class MaxPool(ops.MaxPool, traits=Trait.MOVES_DATA | Trait.TAKES_MAXIMUM):
    def to_onnx(self, onnx: OnnxBuilder) -> str:
        window, values = self.window, self.inputs[0].name
        pads = window.pads
        if not all(0 <= pad < size for pad, size in zip(pads, window.kernel * 2, strict=True)):
            values, pads = _pad(onnx, values, window, np.finfo(np.float32).min), (0, 0, 0, 0)
        return onnx.node(
            "MaxPool",
            values,
            kernel_shape=window.kernel,
            strides=window.strides,
            dilations=window.dilations,
            pads=pads,
        )


@dataclass(frozen=True, eq=False)
class Im2col(Op, traits=Trait.MOVES_DATA | Trait.CHEAP_ON_HOST):
    window: Window
    fill: float = 0.0

    def on_codes(self, source: Tensor, fill: np.ndarray) -> ops.Im2col:
        return ops.Im2col(self.name, (source,), self.window, fill)

    def infer(self) -> Tensor:
        (source,) = self.inputs
        return Tensor(self.name, *self.window.output_size(self), source.channels * self.window.taps, FLOAT)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        padded = replace(self.inputs[0], name=_pad(onnx, self.inputs[0].name, self.window, self.fill))
        bare = replace(self.window, pads=(0, 0, 0, 0))
        return ops.Im2col(self.name, (padded,), bare, np.zeros(1)).to_onnx(onnx)


@dataclass(frozen=True, eq=False)
class Upsample(ops.Upsample, traits=Trait.MOVES_DATA):
    def to_onnx(self, onnx: OnnxBuilder) -> str:
        scales = np.array([1, 1, *self.block], np.float32)
        sampling = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return onnx.node("Resize", self.inputs[0].name, "", scales, output=None, **sampling)


def is_mean(layer: Op | None) -> TypeGuard[Conv | GlobalMean]:
    return isinstance(layer, GlobalMean) or (isinstance(layer, Conv) and layer.is_average)


def rounding_of(layer: Op) -> Activation | None:
    """The source model's quantizer that ends the layer, if one does."""
    if isinstance(layer, Scaled):
        return layer.activation if layer.activation.rounds else None
    return layer.rounding if isinstance(layer, Function) else None


def _pad(onnx: OnnxBuilder, values: str, window: Window, fill: float | np.floating) -> str:
    top, left, bottom, right = (max(pad, 0) for pad in window.pads)
    if top or left or bottom or right:
        values = onnx.node("Pad", values, int64s(0, 0, top, left, 0, 0, bottom, right), np.float32(fill))
    crops = [max(-pad, 0) for pad in window.pads]
    return slice_pixels(onnx, values, crops[:2], crops[2:], (1, 1)) if any(crops) else values
