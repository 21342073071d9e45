"""How an ONNX tensor's axes lie on a feature map, so that Reshape and Transpose cost nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import gcd, prod

import numpy as np

from gatewright.compiler.ir.graph import Tensor
from gatewright.passes.importers.node import LayoutError, UnsupportedError
from gatewright.vision.pictures import Shape

MIXES_PIXELS = "it mixes the pixels and channels of a feature map in a way that no stream can follow"


@dataclass(frozen=True)
class AxisFactor:
    """`size` positions, `stride` apart, along the feature map's H, W or C."""

    letter: str
    size: int
    stride: int = 1


Axis = tuple[AxisFactor, ...]


@dataclass(frozen=True)
class View:
    """Each axis of the ONNX tensor runs over some parts of `tensor`, the outermost first."""

    tensor: Tensor
    axes: tuple[Axis, ...]

    @classmethod
    def plain(cls, tensor: Tensor, layout: str) -> View:
        sizes = sizes_of(tensor)
        return cls(tensor, tuple(_join([AxisFactor(letter, sizes.get(letter, 1))]) for letter in layout))

    @property
    def shape(self) -> Shape:
        return tuple(prod(part.size for part in axis) for axis in self.axes)

    @property
    def parts(self) -> list[AxisFactor]:
        return [part for axis in self.axes for part in axis]

    def on(self, tensor: Tensor) -> View:
        return replace(self, tensor=tensor)

    def transposed(self, order: Sequence[int]) -> View:
        return replace(self, axes=tuple(self.axes[axis] for axis in order))

    def swapped(self) -> View:
        """With its last two axes exchanged."""
        return replace(self, axes=(*self.axes[:-2], *self.axes[-2:][::-1]))

    def reshaped(self, shape: Shape) -> View:
        if prod(shape) != prod(self.shape):
            raise UnsupportedError(
                f"it reshapes {self.shape} to {shape}",
                "the model has a fixed size built in: keep its input shape, or export it at the new one",
            )
        waiting, axes = list(_join(self.parts)), []
        for size in shape:
            axis = []
            while size > 1:
                part = waiting.pop(0)
                taken = gcd(part.size, size)
                if taken not in (part.size, size):
                    raise LayoutError(MIXES_PIXELS)
                axis.append(AxisFactor(part.letter, taken, part.stride * part.size // taken))
                if taken < part.size:
                    waiting.insert(0, replace(part, size=part.size // taken))
                size //= taken
            axes.append(tuple(axis))
        return replace(self, axes=tuple(axes))

    def with_rank(self, rank: int) -> View:
        """Leading axes added, as broadcasting adds them."""
        return replace(self, axes=((),) * (rank - len(self.axes)) + self.axes)

    def stacked(self, tensor: Tensor, axis: int) -> View:
        """The view of `tensor`, whose channels are several maps like this one, with `axis` across them."""
        channels, axes = self.tensor.channels, list(self.axes)
        axes[axis] = _join([AxisFactor("C", tensor.channels // channels, channels), *axes[axis]])
        return View(tensor, tuple(axes))

    def leads_with(self, axis: int, letter: str) -> bool:
        """Whether the axis steps through all of the rows or columns, with only channels in between."""
        if not self.axes[axis]:
            return False
        first, *rest = self.axes[axis]
        spans = first.letter == letter and first.size * first.stride == sizes_of(self.tensor)[letter]
        return spans and all(part.letter == "C" for part in rest)

    def layout(self) -> str:
        """A letter for each axis, under which the tensor is a feature map again."""
        letters = [
            next((letter for letter in "HW" if self.leads_with(index, letter)), "C") if axis else "N"
            for index, axis in enumerate(self.axes)
        ]
        if letters.count("C") > 1:
            raise LayoutError(MIXES_PIXELS)
        spare = [letter for letter in {2: "C", 3: "CW"}.get(len(letters), "CHW") if letter not in letters]
        for index in range(1, len(letters)):
            if letters[index] == "N" and spare:
                letters[index] = spare.pop(0)
        return "".join(letters)

    def plain_layout(self) -> str | None:
        """The layout, if the tensor is the feature map itself with its axes in some order."""
        if any(len(axis) > 1 for axis in self.axes) or len({p.letter for p in self.parts}) < len(self.parts):
            return None
        return self.layout()

    def describe(self) -> str:
        """The letters of every axis, as in "N(HW)C"."""
        letters = ("".join(part.letter for part in axis) or "N" for axis in self.axes)
        return "".join(f"({axis})" if len(axis) > 1 else axis for axis in letters)

    def per_channel(self, constant: np.ndarray) -> np.ndarray | None:
        """The value that a broadcast constant has in each channel, or None if it differs between pixels."""
        constant = constant.reshape((1,) * (len(self.axes) - constant.ndim) + constant.shape)
        if any(size not in (1, own) for size, own in zip(constant.shape, self.shape, strict=True)):
            return None
        sizes = zip(self.axes, constant.shape, strict=True)
        split = constant.reshape([part.size if size > 1 else 1 for axis, size in sizes for part in axis])
        corner = split[tuple(slice(None if part.letter == "C" else 1) for part in self.parts)]
        if (split != corner).any():
            return None
        channel_parts = [part if part.letter == "C" else replace(part, size=1) for part in self.parts]
        values = np.empty(self.tensor.channels)
        values[offsets(channel_parts)] = np.broadcast_to(corner, [p.size for p in channel_parts]).ravel()
        return values

    def per_position(self, constant: np.ndarray) -> np.ndarray:
        """A broadcast constant as [row, column, channel] of the feature map."""
        values = np.empty(self.tensor.size, constant.dtype)
        values[self.flat_places()] = np.broadcast_to(constant, self.shape)
        return values.reshape(self.tensor.shape)

    def flat_places(self) -> np.ndarray:
        """Where each of the ONNX tensor's values lies in the flattened feature map."""
        _, width, channels = self.tensor.shape
        steps = {"H": width * channels, "W": channels, "C": 1}
        return offsets(replace(part, stride=part.stride * steps[part.letter]) for part in self.parts).reshape(
            self.shape
        )


def sizes_of(tensor: Tensor) -> dict[str, int]:
    return dict(zip("HWC", tensor.shape, strict=True))


def offsets(parts: Iterable[AxisFactor]) -> np.ndarray:
    """The positions that nested loops over the parts visit."""
    found = np.zeros(1, np.int64)
    for part in parts:
        found = np.add.outer(found, np.arange(part.size) * part.stride).ravel()
    return found


def _join(parts: Iterable[AxisFactor]) -> Axis:
    joined: list[AxisFactor] = []
    for part in parts:
        if joined and (joined[-1].letter, joined[-1].stride) == (part.letter, part.size * part.stride):
            joined[-1] = replace(part, size=joined[-1].size * part.size)
        elif part.size > 1:
            joined.append(part)
    return tuple(joined)
