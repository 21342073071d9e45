"""How a frame lies in the bytes that go to and from the hardware."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from math import ceil
from typing import Any

import numpy as np

from gatewright.driver.planes import read_map, write_map

WORD_BYTES = 8
ALIGNMENT = 128  # a whole burst, and no port shares a cache line with another


@dataclass(frozen=True)
class Port:
    """Each row starts a new beat, and each beat a new slot. A link moves `word_bytes` at a time."""

    name: str
    height: int
    width: int
    channels: int
    beat_bytes: int
    rows: int  # more than `height` on an endless input, whose further rows push results out
    word_bytes: int = 1

    @property
    def slot_bytes(self) -> int:
        """The least that holds a beat, and is a multiple or a factor of a word."""
        if self.beat_bytes < self.word_bytes:
            return 1 << (self.beat_bytes - 1).bit_length()
        return ceil(self.beat_bytes / self.word_bytes) * self.word_bytes

    @property
    def row_beats(self) -> int:
        return ceil(self.width * self.channels / self.beat_bytes)

    @property
    def beats(self) -> int:
        return self.rows * self.row_beats

    @property
    def size(self) -> int:
        """The bytes of a frame, in whole words."""
        return ceil(self.beats * self.slot_bytes / self.word_bytes) * self.word_bytes

    def pack(self, codes: np.ndarray, data: np.ndarray | None = None) -> np.ndarray:
        """The bytes for [row, column, channel], written into `data` if given. The last row repeats."""
        data = np.zeros(self.size, np.uint8) if data is None else data
        rows = codes[: self.rows].reshape(-1, self.width * self.channels)
        if spare := self.row_beats * self.beat_bytes - rows.shape[1]:
            rows = np.pad(rows, ((0, 0), (0, spare)))
        beats = self._beats(data)
        beats[: len(rows)] = rows.reshape(len(rows), self.row_beats, -1)
        beats[len(rows) :] = beats[len(rows) - 1]
        return data

    def unpack(self, data: np.ndarray) -> np.ndarray:
        """A new array of codes."""
        rows = self._beats(data)[: self.height].reshape(self.height, -1)[:, : self.width * self.channels]
        return np.array(rows).reshape(self.height, self.width, self.channels)

    def _beats(self, data: np.ndarray) -> np.ndarray:
        slots = np.asarray(data)[: self.beats * self.slot_bytes].reshape(self.rows, self.row_beats, -1)
        return slots[:, :, : self.beat_bytes]


def ports_of(manifest: Mapping[str, Any], word_bytes: int = 1) -> tuple[list[Port], list[Port]]:
    """The inputs and the outputs. A port that is no stream holds its values one after the other."""

    def port(entry: Mapping[str, Any], more: int, flushed: int) -> Port:
        height, rows = (
            entry["height"] + (int(n * row_scale(entry)) if n else 0) for n in (more, more + flushed)
        )
        shape = height, entry["width"], entry["channels"]
        return Port(entry.get("port", ""), *shape, entry.get("values_per_beat", 1), rows, word_bytes)

    more = flushed = 0
    if manifest.get("endless"):
        more, flushed = (
            frame_rows(manifest) - manifest["inputs"][0]["height"],
            flush_rows(manifest, frame_rows(manifest)),
        )
    return [port(entry, more, flushed) for entry in manifest["inputs"]], [
        port(e, more, 0) for e in manifest["outputs"]
    ]


def vector_names(manifest: Mapping[str, Any]) -> list[str]:
    """The files of the stored frame, the inputs first."""
    return [
        f"vectors/{side}{i}.bin" for side in ("input", "output") for i in range(len(manifest[f"{side}s"]))
    ]


def row_scale(port: Mapping[str, Any]) -> Fraction:
    return Fraction(*port["row_scale"])


def lag_rows(manifest: Mapping[str, Any]) -> int:
    """The input rows by which an endless design's results may trail."""
    return max(ceil(port["lag_rows"] / row_scale(port)) for port in manifest["outputs"])


def lead_rows(manifest: Mapping[str, Any]) -> int:
    """The first input rows, in whole periods, whose results see the upper border."""
    lead = max(port.get("lead_rows", 0) / row_scale(port) for port in manifest["outputs"])
    return whole_periods(manifest, lead)


def spare_rows(manifest: Mapping[str, Any]) -> int:
    """The input rows of a frame that make no results of their own, as under a window without padding."""
    made = min(port["height"] / row_scale(port) for port in manifest["outputs"])
    return max(ceil(manifest["inputs"][0]["height"] - made), 0)


def frame_rows(manifest: Mapping[str, Any]) -> int:
    """Of an endless design in a shell: the compiled height, with room for the rows that its results need."""
    height = manifest["inputs"][0]["height"]
    if "lead_rows" not in manifest["outputs"][0]:  # a folder from a release whose shell has no such room
        return height
    short = whole_periods(manifest, height) - height + spare_rows(manifest)
    return height + lead_rows(manifest) + whole_periods(manifest, short)


def whole_periods(manifest: Mapping[str, Any], rows: int | Fraction) -> int:
    return ceil(Fraction(rows, manifest["row_period"])) * manifest["row_period"]


def flush_rows(manifest: Mapping[str, Any], rows: int) -> int:
    """How many more input rows push all the results of `rows` rows out of an endless design."""
    period, lag = manifest["row_period"], lag_rows(manifest)
    return lag + period + (manifest["inputs"][0]["height"] - rows - lag) % period


def output_rows(manifest: Mapping[str, Any], rows: int) -> list[int]:
    """The rows of each output for a frame of `rows`, which only an endless design lets vary."""
    more = rows - manifest["inputs"][0]["height"]
    return [max(port["height"] + ceil(more * row_scale(port)), 1) for port in manifest["outputs"]]


def frame_layout(manifest: Mapping[str, Any]) -> tuple[list[Port], list[Port], list[int]]:
    """The inputs and outputs in a shell's memory, and where each starts. The last offset is the end."""
    inputs, outputs = ports_of(manifest, WORD_BYTES)
    sizes = (ceil(port.size / ALIGNMENT) * ALIGNMENT for port in inputs + outputs)
    return inputs, outputs, list(accumulate(sizes, initial=0))


def write_inputs(manifest: Mapping[str, Any], frame: np.ndarray, codes: Sequence[np.ndarray]) -> None:
    """Puts the inputs of either architecture into the bytes of a shell's frame space."""
    if manifest["architecture"] == "engine":
        for entry, rows in zip(manifest["inputs"], codes, strict=True):
            write_map(frame, entry, rows)
        return
    inputs, _, offsets = frame_layout(manifest)
    for port, offset, rows in zip(inputs, offsets, codes, strict=False):
        port.pack(rows, frame[offset:])


def read_outputs(manifest: Mapping[str, Any], frame: np.ndarray) -> list[np.ndarray]:
    """Copies of the outputs in a shell's frame space."""
    if manifest["architecture"] == "engine":
        return [read_map(frame, entry) for entry in manifest["outputs"]]
    inputs, outputs, offsets = frame_layout(manifest)
    return [
        port.unpack(frame[offset:]) for port, offset in zip(outputs, offsets[len(inputs) :], strict=False)
    ]
