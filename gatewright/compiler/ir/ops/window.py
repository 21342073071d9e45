"""The sliding window that convolution, pooling and patch extraction share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, int64s, per_channel


@dataclass(frozen=True)
class Window:
    """Pairs are (rows, columns). Pads are (top, left, bottom, right), and a negative pad crops."""

    kernel: tuple[int, int] = (1, 1)
    strides: tuple[int, int] = (1, 1)
    dilations: tuple[int, int] = (1, 1)
    pads: tuple[int, int, int, int] = (0, 0, 0, 0)

    @property
    def taps(self) -> int:
        return self.kernel[0] * self.kernel[1]

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def count(self, size: int, axis: int) -> int:
        """The windows along an axis of `size` pixels."""
        return (size + self.pads[axis] + self.pads[axis + 2] - self.span(axis)) // self.strides[axis] + 1

    def one_axis(self, axis: int) -> Window:
        """The part of it that lies along the rows or the columns."""

        def only(pair: tuple[int, ...], other: int) -> tuple[int, int]:
            return (pair[0], other) if axis == 0 else (other, pair[1])

        pads = only(self.pads[:2], 0) + only(self.pads[2:], 0)
        return Window(only(self.kernel, 1), only(self.strides, 1), only(self.dilations, 1), pads)

    def each_tap(self) -> Iterator[Window]:
        """Windows of one pixel, each of which sees what one of its taps does."""
        top, left, bottom, right = self.pads
        rows, columns = (range(0, self.span(axis), self.dilations[axis]) for axis in (0, 1))
        for row, column in product(rows, columns):
            pads = top - row, left - column, bottom - rows[-1] + row, right - columns[-1] + column
            yield Window(strides=self.strides, pads=pads)

    def output_size(self, op: Op) -> tuple[int, int]:
        """The height and width that the window makes of `op`'s input."""
        op.require(min(self.kernel + self.strides + self.dilations) >= 1, "has an empty window")
        height, width = self.count(op.inputs[0].height, 0), self.count(op.inputs[0].width, 1)
        op.require(height > 0 and width > 0, "its window is larger than its padded input")
        return height, width

    def pad(self, onnx: OnnxBuilder, source: Tensor, fill: np.ndarray) -> str:
        """Pad with one code per channel, then crop."""
        codes, dtype = source.name, source.type.dtype
        grow = [max(pad, 0) for pad in self.pads]
        if any(grow):
            amounts = int64s(0, 0, grow[0], grow[1], 0, 0, grow[2], grow[3])
            if (fill == fill[0]).all() and not source.is_wide:  # onnxruntime pads no uint16
                codes = onnx.node("Pad", codes, amounts, dtype.type(fill[0]))
            else:
                centred = onnx.node("Sub", onnx.cast(codes, np.int32), per_channel(fill))
                padded = onnx.node("Add", onnx.node("Pad", centred, amounts), per_channel(fill))
                codes = onnx.cast(padded, dtype)
        if min(self.pads) < 0:
            starts = [max(-pad, 0) for pad in self.pads[:2]]
            codes = slice_pixels(onnx, codes, starts, [max(-pad, 0) for pad in self.pads[2:]], (1, 1))
        return codes

    def __str__(self) -> str:
        pairs = {"kernel": self.kernel, "strides": self.strides, "dilations": self.dilations}
        parts = [f"{name} {rows}x{columns}" for name, (rows, columns) in pairs.items() if rows * columns > 1]
        return f"({', '.join([*parts, f'pads {self.pads}'])})"


def slice_pixels(
    onnx: OnnxBuilder, codes: str, skip_first: list[int], skip_last: list[int], steps: tuple[int, int]
) -> str:
    """Slice rows and columns relative to the edges, so that the result holds for any height."""
    ends = [-skip if skip else np.iinfo(np.int32).max for skip in skip_last]
    return onnx.node("Slice", codes, int64s(*skip_first), int64s(*ends), int64s(2, 3), int64s(*steps))
