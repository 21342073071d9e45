"""How tensors lie in memory: as channel blocks, each [row, column] of words with a byte for each channel."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.targets.cells import ceil_div
from gatewright.compiler.targets.shell import Space


@dataclass(eq=False)
class Storage:
    """Maps of one size whose blocks follow each other in the buffer. That makes their concatenation free."""

    maps: list[FeatureMap] = field(default_factory=list)

    @property
    def blocks(self) -> int:
        return self.maps[-1].span.stop if self.maps else 0

    def append(self, feature_map: FeatureMap) -> None:
        feature_map.storage, feature_map.first_block = self, self.blocks
        self.maps.append(feature_map)


@dataclass(eq=False)
class FeatureMap:
    """An input or a layer's result. Channel c is byte c % lanes of block c // lanes.

    An input may be folded: each `fold` of pixels is then one pixel, ordered (row, column, channel).
    """

    tensor: Tensor
    lanes: int
    fold: tuple[int, int] = (1, 1)
    space: Space = Space.WORK  # if it goes to DDR at all
    offset: int = 0  # there, in words
    data: bytes = b""  # of a constant, which lies in the program
    storage: Storage = field(init=False)
    first_block: int = field(init=False)  # in the storage

    def __post_init__(self) -> None:
        self.size = self.tensor.height // self.fold[0], self.tensor.width // self.fold[1]
        self.channels = self.tensor.channels * self.fold[0] * self.fold[1]
        self.blocks = ceil_div(self.channels, self.lanes)
        self.words = self.blocks * self.size[0] * self.size[1]
        Storage().append(self)

    @staticmethod
    def constant(tensor: Tensor, lanes: int, codes: np.ndarray) -> FeatureMap:
        words = np.pad(codes, ((0, 0), (0, 0), (0, -tensor.channels % lanes))).reshape(
            tensor.pixels, -1, lanes
        )
        return FeatureMap(tensor, lanes, space=Space.PROGRAM, data=words.swapaxes(0, 1).tobytes())

    @property
    def span(self) -> range:
        """Its blocks in the storage."""
        return range(self.first_block, self.first_block + self.blocks)

    def view(self) -> MapView:
        return MapView(self, np.arange(self.channels), self.fold)


@dataclass(frozen=True, eq=False)
class MapView:
    """A tensor as a layer reads it. Concatenation and selection of channels only make new views."""

    anchor: FeatureMap
    offsets: np.ndarray  # of each channel in the anchor's storage, in bytes from the anchor's first channel
    fold: tuple[int, int] = (1, 1)  # of the tensor's pixels into the anchor's

    @cached_property
    def _block_offsets(self) -> tuple[int, int]:
        lanes = self.anchor.lanes
        return int(self.offsets.min()) // lanes, int(self.offsets.max()) // lanes + 1

    @property
    def span(self) -> range:
        """The blocks of the storage from its first channel to its last."""
        first, stop = self._block_offsets
        return range(self.anchor.first_block + first, self.anchor.first_block + stop)

    @cached_property
    def places(self) -> np.ndarray:
        """Of each channel, in bytes from the start of `span`."""
        return self.offsets - self._block_offsets[0] * self.anchor.lanes

    @cached_property
    def maps(self) -> list[FeatureMap]:
        return [each for each in self.anchor.storage.maps if overlap(each.span, self.span)]

    @property
    def is_aligned(self) -> bool:
        """Whether each channel is in the lane that it would have in a map of its own."""
        return np.array_equal(self.places, np.arange(len(self.places)))

    @property
    def has_repeats(self) -> bool:
        return len(np.unique(self.offsets)) < len(self.offsets)

    def selected(self, channels: np.ndarray) -> MapView:
        return MapView(self.anchor, self.offsets[channels])


def joined(views: list[MapView]) -> MapView:
    """Their concatenation, for which their storages become one."""
    anchor = views[0].anchor
    for view in views:
        if view.anchor.storage is not anchor.storage:
            for each in view.anchor.storage.maps:
                anchor.storage.append(each)
    shifts = [(view.anchor.first_block - anchor.first_block) * anchor.lanes for view in views]
    return MapView(
        anchor, np.concatenate([view.offsets + shift for view, shift in zip(views, shifts, strict=True)])
    )


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))
