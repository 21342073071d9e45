"""Verifies an engine design."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

import numpy as np

from gatewright.compiler.engine.layers.planes import byte_of
from gatewright.driver.manifest import EngineLayer, TensorEntry
from gatewright.progress import Progress, silent
from gatewright.runtime.folder import BuildFolder
from gatewright.runtime.simulate.engine import EngineRun, EngineSimulator, on_all_cores
from gatewright.runtime.simulate.frames import NamedFrame, Reference, random_frames
from gatewright.runtime.verify.result import RANDOM_FRAMES, Tally, Verification

VERY_LONG_FRAME = 2_000_000  # cycles. A single random one is then enough.


def verify_engine(
    build: BuildFolder,
    reference: Reference,
    frames: Iterable[NamedFrame],
    count: int,
    stall: bool = False,
    seed: int = 0,
    progress: Progress = silent,
    waveform: Path | None = None,
) -> Verification:
    """Runs the `count` frames, then random ones, until one fails. The last is timed, and never stalls."""
    estimate = build.manifest.estimate.frame_cycles
    total = max(count + (1 if estimate > VERY_LONG_FRAME else RANDOM_FRAMES), 1 + stall)
    pending = enumerate(chain(frames, random_frames(build.manifest.inputs, total - count, seed)))
    tally = Tally(Verification(stalled=stall))

    def simulate(simulator: EngineSimulator, job: tuple[int, NamedFrame]) -> EngineRun:
        index, (name, codes) = job
        progress(f"Simulating frame {index + 1} of {total}")
        return simulator.run(
            codes, name, seed + index if stall and index < total - 1 else None, with_layers=True
        )

    if waveform:
        first = next(pending)
        with EngineSimulator(build, progress, waveform) as simulator:
            _check(tally, build, first[1], simulate(simulator, first), reference)
    with closing(on_all_cores(build, pending, simulate, progress)) as runs:
        while tally.result.ok and (done := next(runs, None)):
            (_, frame), run = done
            _check(tally, build, frame, run, reference)
    return tally.result


def _check(tally: Tally, build: BuildFolder, frame: NamedFrame, run: EngineRun, reference: Reference) -> None:
    result, (name, codes) = tally.result, frame
    expected = reference(codes)
    layers, outputs = (
        [entry.tensor for entry in side] for side in (build.manifest.layers, build.manifest.outputs)
    )

    def differences(entries: Sequence[TensorEntry], found: list[np.ndarray]) -> int:
        wrong = 0
        for index, entry in enumerate(entries):
            if entry.tensor:
                wanted = expected[entry.tensor]
                if isinstance(entry, EngineLayer) and entry.byte is not None:
                    wanted = byte_of(wanted, entry.byte)
                actual = found[index] if index < len(found) else wanted[:0]
                wrong += tally.differences(entry.tensor, len(wanted), [name], wanted, actual)
        return wrong

    result.inner_mismatches += differences(build.manifest.layers, run.layers)
    result.mismatches += differences(build.manifest.outputs, run.outputs)
    result.problems += run.problems
    tally.count(1, expected, list(filter(None, dict.fromkeys(layers))), outputs)
    result.frame_cycles = result.interval_cycles = run.cycles if result.ok else None
    result.profile = run.profile if result.ok else None
