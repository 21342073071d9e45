"""Streams, and the kernels that they connect."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from gatewright.compiler.stream.steps import Steps
from gatewright.compiler.targets.cells import Cells, ceil_div


@dataclass(frozen=True)
class Stream:
    """Rows of values in (column, channel) order, `beat` values at a time. Each row starts a new beat."""

    rows: int
    width: int
    channels: int
    bits: int
    beat: int
    row_scale: Fraction = Fraction(1)  # rows here for each row of the design's input
    lag: int = 0  # a bound on the rows here that wait for input rows below them
    lead: int = 0  # a bound on the first rows here that the upper border reaches

    @property
    def beat_bits(self) -> int:
        return self.beat * self.bits

    @property
    def value_bytes(self) -> int:
        """On a port."""
        return ceil_div(self.bits, 8)

    @property
    def beat_bytes(self) -> int:
        return self.beat * self.value_bytes

    @property
    def row_beats(self) -> int:
        return ceil_div(self.width * self.channels, self.beat)

    @property
    def lanes(self) -> int:
        """Pixels in a beat."""
        return ceil_div(self.beat, self.channels)

    @property
    def pixel_beats(self) -> int:
        return ceil_div(self.channels, self.beat)

    @property
    def lane_values(self) -> int:
        return self.beat // self.lanes

    def rows_after(self, cut: int) -> int:
        """The rows that remain when the design's input is `cut` rows shorter."""
        return self.rows - int(cut * self.row_scale) if cut else self.rows

    def beats(self, cut: int = 0) -> int:
        return self.rows_after(cut) * self.row_beats


@dataclass(frozen=True)
class Feed:
    """A kernel's output as its user sees it. Each beat shows the values `picks` of the kernel's beat.

    Picking is only wiring, so it selects, reorders and repeats channels and lanes for free.
    """

    kernel: Kernel
    stream: Stream
    picks: Sequence[int]

    def view(self, stream: Stream, picks: Sequence[int] | None = None) -> Feed:
        return Feed(self.kernel, stream, self.picks if picks is None else [self.picks[i] for i in picks])

    @property
    def stored(self) -> list[int]:
        """The kernel's values that the FIFO of this feed holds."""
        return sorted(set(self.picks))

    @property
    def stored_bits(self) -> int:
        return len(self.stored) * self.stream.bits


@dataclass(eq=False)
class Kernel(ABC):
    """A pipeline between FIFOs. See gw_fifo.sv for how they talk."""

    inputs: Sequence[Feed]
    output: Stream
    knows_height: bool = field(default=False, kw_only=True)  # it is built for these rows and no others

    @property
    def feed(self) -> Feed:
        return Feed(self, self.output, range(self.output.beat))

    @property
    def latency(self) -> int:
        """Clocks from reserving a place to pushing the beat."""
        return 2

    @property
    def overlaps_frames(self) -> bool:
        """Whether `busy` counts on each frame following the last one without a gap."""
        return False

    @property
    def rows_repeat(self) -> bool:
        """Whether its steps for a frame with fewer rows are those for this one, less some in the middle."""
        flattens = any(feed.kernel.output.row_scale and not feed.stream.row_scale for feed in self.inputs)
        return not (self.knows_height or flattens)

    @abstractmethod
    def steps(self, frames: int, cut: int) -> list[Steps]:
        """For each input, the steps of `frames` frames that are each `cut` input rows shorter."""

    def busy(self, cut: int = 0) -> int:
        """A bound on the clocks that each frame of a long run takes."""
        return max(stream.beats(cut) for stream in (self.output, *(feed.stream for feed in self.inputs)))

    @cached_property
    def frame_clocks(self) -> int:
        return self.busy()

    @abstractmethod
    def cells(self) -> Cells:
        """An estimate, without the FIFOs."""

    def rough_cells(self) -> Cells:
        """An estimate that is quick enough to compare many plans by."""
        return self.cells()
