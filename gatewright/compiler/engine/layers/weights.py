"""A matrix as weight tiles: for each block of results, the steps that the array takes and their weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.layers.layer import ComputedWeights, Layer, Matrix
from gatewright.compiler.targets.cells import ceil_div
from gatewright.element_type import ElementType

LARGEST_WEIGHT = 127  # Two weights share a DSP only if neither is -128.
MOST_PAIRED_COLUMNS = 15  # So few never need to be cut into slices.
NIBBLE = ElementType(4, signed=True)


class Box(NamedTuple):
    """The part of the window that holds weights: blocks of the source, and taps."""

    inputs: range
    rows: range
    columns: range


class Form(NamedTuple):
    """How the array reads weights."""

    is_diagonal: bool
    is_packed: bool
    digits: int
    is_wide: bool  # Its digits are 256 apart.
    is_paired: bool = False  # A diagonal step also weighs the tap to its left.
    # In the box's input blocks: where the steps start, and how far each input and each digit moves them.
    first_input: int = 0
    input_pitch: int = 1
    digit_pitch: int = 0


@dataclass(frozen=True, eq=False)
class WeightTile:
    box: Box
    form: Form
    # [digit, input, row, column, input lane or one of a diagonal's taps, lane]. Where the box has one
    # row or column and these have two, they are halves that add up.
    values: np.ndarray
    fill: bytes

    @property
    def steps(self) -> int:
        return prod(self.values.shape[:4])

    @property
    def kind(self) -> object:
        """What the tiles of one instruction have in common."""
        return self.form, self.values.shape, self.fill

    @property
    def steps_per_row(self) -> int:
        """Of the weight buffer."""
        return self.values.shape[-1] // self.values.shape[-2] * (1 + self.form.is_packed)

    @property
    def buffer_rows(self) -> int:
        return ceil_div(self.steps, self.steps_per_row)

    def paired(self) -> WeightTile:
        """With the first column alone in its step and then two in each, if the tile suits that."""
        columns = len(self.box.columns)
        if not self.form.is_diagonal or columns not in range(3, MOST_PAIRED_COLUMNS + 1, 2):
            return self
        left = np.concatenate([np.zeros_like(self.values[:, :, :, :1]), self.values[:, :, :, 1::2]], axis=3)
        values = np.concatenate([self.values[:, :, :, ::2], left], axis=4)
        return replace(self, form=self.form._replace(is_paired=True), values=values)

    @property
    def is_plain(self) -> bool:
        """Whether `halves` can cut it."""
        return not self.form.is_wide and self.form.input_pitch == 1

    def plain_parts(self) -> Iterator[WeightTile]:
        """Tiles of one digit that give its sums in turn. One of zeros shifts the sums between two digits."""
        form, (digits, inputs, rows, columns) = self.form, self.values.shape[:4]
        plain = Form(form.is_diagonal, form.is_packed, 1, False, form.is_paired)
        corner = Box(*(span[:1] for span in self.box))
        row_halves, column_halves = (
            [slice(None)] if len(span) > 1 else [slice(half, half + 1) for half in range(count)]
            for span, count in ((self.box.rows, rows), (self.box.columns, columns))
        )
        for digit in range(digits):
            if digit and form.is_wide:
                shifting = plain._replace(digits=2, is_wide=True, is_paired=False)
                zeros = np.zeros_like(self.values[:2, :1, :1, :1, : 1 if form.is_diagonal else None])
                yield replace(self, box=corner, form=shifting, values=zeros)
            run = inputs if form.input_pitch == 1 else 1
            for index, down, across in product(range(0, inputs, run), row_halves, column_halves):
                first = (
                    self.box.inputs.start
                    + form.first_input
                    + digit * form.digit_pitch
                    + index * form.input_pitch
                )
                values = self.values[digit : digit + 1, index : index + run, down, across]
                yield replace(
                    self, box=self.box._replace(inputs=range(first, first + run)), form=plain, values=values
                )

    def halves(self, axis: int) -> tuple[WeightTile, WeightTile]:
        """Two tiles whose sums add up to this one's, cut across that axis of the box."""
        whole = self.box[axis]
        middle = len(whole) // 2
        # A sum over the pixels holds one step's weights for its whole box.
        repeats = self.values.shape[axis + 1] == 1
        values = [self.values] * 2 if repeats else np.split(self.values, [middle], axis + 1)
        first, second = (
            replace(self, box=Box._make([*self.box[:axis], part, *self.box[axis + 1 :]]), values=each)
            for part, each in zip((whole[:middle], whole[middle:]), values, strict=True)
        )
        return first, second


def weight_tiles(layer: Layer, matrix: Matrix, lanes: int) -> list[WeightTile]:
    inputs, input_lanes = divmod(layer.source.places[matrix.channels], lanes)
    fits_nibbles = NIBBLE.low <= matrix.weights.min() and matrix.weights.max() <= NIBBLE.high
    tiles = []
    for first in range(0, len(matrix.weights), lanes):
        weights, *taps, lane = (
            each if len(each) == 1 else each[first : first + lanes]
            for each in (matrix.weights, inputs, matrix.rows, matrix.columns, input_lanes)
        )
        box = Box(*(range(int(each.min()), int(each.max()) + 1) for each in taps))
        output_lane = np.arange(len(weights))[:, None]
        is_diagonal = bool((lane == output_lane).all())
        values = np.zeros((*map(len, box), 1 if is_diagonal else lanes, lanes), weights.dtype)
        places = [each - span.start for each, span in zip(taps, box, strict=True)]
        index = *places, 0 if is_diagonal else lane, output_lane
        if len(matrix.channels) > 1 or len(matrix.weights) == 1:
            np.add.at(values, index, weights)  # Two terms of a sum may be the same bytes.
        else:
            values[index] = weights
        digits, is_wide = _digits(values)
        form = Form(is_diagonal, bool(fits_nibbles and not is_diagonal), len(digits), is_wide)
        if len(box.inputs) > 1 and weights.dtype != np.int8:
            digits, form = _without_idle_inputs(digits, form._replace(is_packed=False))
        if digits.min() < -LARGEST_WEIGHT:
            digits, form = _halved(digits, form)
        box = box._replace(inputs=range(box.inputs.start, box.inputs.stop + layer.pooled_blocks - 1))
        if layer.sums_pixels:
            box = Box(box.inputs, *(range(axis.taps) for axis in layer.axes))
        tiles.append(WeightTile(box, form, digits, _fill(layer, box.inputs, lanes)))
    return tiles


def _digits(weights: np.ndarray) -> tuple[np.ndarray, bool]:
    """The weights as bytes, and whether they are digits of base 256 or simply add up."""
    largest = max(int(weights.max()), -int(weights.min()))
    if largest <= LARGEST_WEIGHT:
        return weights[None].astype(np.int8, copy=False), False
    rest = weights.astype(np.int64)
    if largest <= 2 * LARGEST_WEIGHT:
        return np.stack([rest // 2, rest - rest // 2]).astype(np.int8), False
    digits: list[np.ndarray] = []
    while rest.any():
        digit = (rest + 128) % 256 - 128
        digits.insert(0, digit)
        rest = (rest - digit) // 256
    return np.stack(digits).astype(np.int8), True


def _without_idle_inputs(digits: np.ndarray, form: Form) -> tuple[np.ndarray, Form]:
    """The terms of a sum lie far apart, and each plane of 16-bit codes has digits of its own."""
    used = [np.flatnonzero(digit.any(axis=(1, 2, 3, 4))) for digit in digits]
    every = np.unique(np.concatenate(used))
    if not len(every):
        return digits[:, :1], form
    options = [[every] * len(used)]
    if all(map(len, used)) and not np.diff([each[0] for each in used], 2).any():
        options.append(used)
    layouts = []
    for blocks in options:
        offsets = np.concatenate([each - each[0] for each in blocks])
        pitch = max(int(np.gcd.reduce(offsets)), 1)
        places = np.add.outer([each[0] for each in blocks], np.arange(0, offsets.max() + 1, pitch))
        if places.max() < digits.shape[1]:
            layouts.append((places, pitch))
    places, pitch = min(layouts, key=lambda layout: layout[0].size)
    first, second = places[0, 0], places[min(1, len(places) - 1), 0]
    form = form._replace(first_input=int(first), input_pitch=pitch, digit_pitch=int(second - first))
    return digits[np.arange(len(digits))[:, None], places], form


def _halved(digits: np.ndarray, form: Form) -> tuple[np.ndarray, Form]:
    """A digit of -128 takes two steps, in a loop that the window leaves free."""
    axis = next(axis for axis in (1, 3, 2) if digits.shape[axis] == 1)
    halves = np.concatenate([digits // 2, digits - digits // 2], axis)
    return halves, form._replace(input_pitch=0) if axis == 1 else form


def computed_tiles(layer: Layer, weights: ComputedWeights, lanes: int) -> list[WeightTile]:
    """For a layer whose weights are a map. Their values are only a shape."""
    terms = weights.map.channels if weights.transposes else weights.pixels
    digits = len(layer.source.places) // terms
    first, second = (layer.source.places[[0, -terms]] // lanes).tolist()
    form = Form(False, False, digits, digits > 1, first_input=first, digit_pitch=second - first)
    values = np.zeros((digits, ceil_div(terms, lanes), 1, 1, lanes, lanes), np.int8)
    tile = WeightTile(Box(range(len(layer.source.span)), range(1), range(1)), form, values, bytes(lanes))
    return [tile] * layer.result.blocks


def _fill(layer: Layer, inputs: range, lanes: int) -> bytes:
    word = np.full(lanes, isa.CODE_OFFSET * layer.sums_pixels, np.uint8)
    if layer.fill is not None:
        blocks, lane = divmod(layer.source.places, lanes)
        is_read = (blocks >= inputs.start) & (blocks < inputs.stop)
        word[lane[is_read]] = layer.fill[is_read]
    return word.tobytes()


def weight_bytes(tiles: list[WeightTile]) -> bytes:
    """The steps of tiles of one form, one after another, in whole rows of the weight buffer."""
    steps = np.concatenate([tile.values.reshape(tile.steps, -1) for tile in tiles]).view(np.uint8)
    rows = np.zeros((len(steps) + -len(steps) % tiles[0].steps_per_row, steps.shape[1]), np.uint8)
    rows[: len(steps)] = steps
    return (rows[::2] & 15 | rows[1::2] << 4 if tiles[0].form.is_packed else rows).tobytes()
