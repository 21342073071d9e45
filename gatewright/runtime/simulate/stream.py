"""Sends codes through the simulated RTL, and collects every stream."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gatewright.driver.manifest import StreamManifest, StreamTensor
from gatewright.errors import GatewrightError
from gatewright.progress import Progress, silent
from gatewright.runtime.folder import BuildFolder
from gatewright.runtime.simulate.verilator import build_simulator
from gatewright.runtime.tools import run_tool

MOST_FRAME_VALUES = 2**29


def beats_of(layout: StreamTensor, rows: np.ndarray) -> np.ndarray:
    """[beat, value] from [row, column, channel]. The values past the end of a row hold rubbish."""
    spare = layout.row_beats * layout.values_per_beat - layout.width * layout.channels
    padded = np.pad(rows.reshape(len(rows), -1), ((0, 0), (0, spare)), constant_values=0xA5)
    return padded.reshape(-1, layout.values_per_beat)


@dataclass(frozen=True)
class Traffic:
    """The clock and TLAST of each beat on a port."""

    clocks: np.ndarray
    lasts: np.ndarray


@dataclass(frozen=True)
class Trace:
    outputs: list[np.ndarray]  # [row, column, channel], all frames one below the other
    layers: list[np.ndarray]
    sent: list[Traffic]
    received: list[Traffic]
    length_errors: int
    problems: list[str]  # a hang, or a breach of the AXI4-Stream rules


class Simulator:
    counts_cycles = True

    def __init__(self, build: BuildFolder, progress: Progress = silent, waveform: Path | None = None) -> None:
        """With `waveform`, the first run is saved there as VCD."""
        self.build, self.waveform, self.progress = build, waveform, progress
        assert isinstance(build.manifest, StreamManifest)
        self.manifest = manifest = build.manifest
        self.inputs, self.outputs, self.layers = manifest.inputs, manifest.outputs, manifest.layers
        self.frame_values = sum(
            each.height * each.width * each.channels for each in (*self.inputs, *self.layers)
        )
        if self.frame_values > MOST_FRAME_VALUES:
            raise GatewrightError(
                f"A frame has {self.frame_values:,} values in all its layers, and simulation takes "
                f"{MOST_FRAME_VALUES:,}. Compile the model for fewer rows to simulate it."
            )
        self.endless: bool = build.manifest.endless
        self.program = self.build_program()

    def build_program(self) -> Path:
        return self._verilated(trace=False)

    def _verilated(self, trace: bool) -> Path:
        bench = (self.build.file(f"sim/{name}") for name in ("bench_parts.sv", "bench.sv", "harness.cpp"))
        return build_simulator([*self.build.rtl_files(), *bench], trace, self.progress)

    def packet_ends(self, layout: StreamTensor, beats: int) -> np.ndarray:
        """Where TLAST belongs."""
        length = layout.row_beats * (1 if self.endless else layout.height)
        return np.arange(1, beats + 1) % length == 0

    def run(
        self, rows: Sequence[np.ndarray], awaited_rows: Sequence[int], stall_seed: int | None = None
    ) -> Trace:
        """Sends rows of codes to each input, until each output has given that many rows."""
        beats = [beats_of(layout, codes) for layout, codes in zip(self.inputs, rows, strict=True)]
        lasts = [self.packet_ends(layout, len(data)) for layout, data in zip(self.inputs, beats, strict=True)]
        return self.run_beats(beats, lasts, awaited_rows, stall_seed)

    def run_beats(
        self,
        beats: Sequence[np.ndarray],
        lasts: Sequence[np.ndarray],
        awaited_rows: Sequence[int],
        stall_seed: int | None = None,
    ) -> Trace:
        frame_cycles = max(self.manifest.estimate.frame_cycles, self.manifest.estimate.interval_cycles)
        longest_stall = 0 if stall_seed is None else max(frame_cycles // 4, 200)
        slowest_row = max(layer.estimate["cycles"] // layer.height for layer in self.manifest.layers)
        arguments = [
            stall_seed or 0,
            longest_stall,
            2 * frame_cycles + 20 * longest_stall + 10_000,
            2 * slowest_row + 500,
        ]
        arguments += [
            len(self.inputs),
            *(layout.values_per_beat * layout.type.bytes for layout in self.inputs),
        ]
        arguments += [
            len(self.outputs),
            *(rows * layout.row_beats for rows, layout in zip(awaited_rows, self.outputs, strict=True)),
        ]
        waveform, self.waveform = self.waveform, None
        program = self._verilated(trace=True) if waveform else self.program

        with tempfile.TemporaryDirectory(prefix="gatewright.") as scratch:
            work = Path(scratch)
            for index, (data, ends) in enumerate(zip(beats, lasts, strict=True)):
                data.tofile(work / f"in{index}.data")
                ends.tofile(work / f"in{index}.last")
            lines = run_tool("The simulator", [program, *map(str, arguments)], work).splitlines()
            if waveform:
                shutil.move(work / "waveform.vcd", waveform)
            return Trace(
                [read_rows(work / f"out{index}.data", layout) for index, layout in enumerate(self.outputs)],
                [read_rows(work / f"probe{index}.data", layout) for index, layout in enumerate(self.layers)],
                [_read_traffic(work / f"in{index}.log") for index in range(len(self.inputs))],
                [_read_traffic(work / f"out{index}.log") for index in range(len(self.outputs))],
                lines.count("length_error"),
                self._problems(lines),
            )

    def _problems(self, lines: list[str]) -> list[str]:
        problems = [
            f"The output {layout.tensor!r} changed or withdrew a beat before TREADY."
            for index, layout in enumerate(self.outputs)
            if f"unstable {index}" in lines
        ]
        if "hang" in lines:
            states = {words[1]: words[2:] for words in map(str.split, lines) if words[:1] == ["fifo"]}
            problems.append(f"The design hangs: {_blocked_stream(self.manifest.fifos, states)}.")
        return problems


def _blocked_stream(fifos: list[dict[str, Any]], states: dict[str, list[str]]) -> str:
    """Data backs up behind the kernel that is stuck, and the streams after it run dry."""
    full = [fifo for fifo in fifos if states[fifo["name"]][0] == "0"]
    waiting = [fifo for fifo in fifos if states[fifo["name"]][1] == "1"]
    fifo = (full or waiting or fifos)[-1]
    state = "is full" if full else "holds beats that are not taken" if waiting else "ran dry"
    stream = f"the stream from {fifo['from']} to {fifo['to']} (FIFO {fifo['name']}, layer {fifo['layer']!r})"
    behind = ", ".join(other["name"] for other in reversed(full[-9:-1]))
    return f"{stream} {state}" + (f", and so are {behind}" if behind else "")


def read_rows(path: Path, layout: StreamTensor) -> np.ndarray:
    """The whole rows in a stream's file, as [row, column, channel]."""
    values = np.frombuffer(path.read_bytes() if path.exists() else b"", layout.type.dtype)
    row = layout.row_beats * layout.values_per_beat
    whole = values[: len(values) // row * row].reshape(-1, row)
    return whole[:, : layout.width * layout.channels].reshape(-1, layout.width, layout.channels)


def _read_traffic(path: Path) -> Traffic:
    entries = np.fromfile(path, np.int64)
    return Traffic(entries >> 1, (entries & 1).astype(bool))
