"""A compiled design, and what can be done with it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from pathlib import Path
from typing import Any

import numpy as np

from gatewright.api.evaluation import Evaluation, evaluate_build
from gatewright.driver.input_checks import check_samples, checked_codes, samples_for
from gatewright.driver.link import Codes
from gatewright.driver.manifest_file import read_values
from gatewright.errors import GatewrightError
from gatewright.passes.model.load import ModelSource
from gatewright.progress import Progress, silent
from gatewright.report import record
from gatewright.runtime.bitstream import Bitstream, build_bitstream
from gatewright.runtime.folder import BuildFolder
from gatewright.runtime.synthesis.counts import Synthesis, synthesise
from gatewright.runtime.verify.model_parts import ModelParts
from gatewright.runtime.verify.result import Verification
from gatewright.runtime.verify.runners import runner_for
from gatewright.vision.samples import Source


class Design:
    """The build folder at `path`. `progress` is called with a line of text at each long step."""

    def __init__(self, path: str | Path, progress: Progress = silent) -> None:
        self._build = BuildFolder.open(path)
        self._progress = progress
        self.manifest = read_values(self.path)  # as in manifest.json

    @property
    def path(self) -> Path:
        return self._build.path

    def verify(
        self,
        inputs: Source | None = None,
        *,
        stall: bool = False,
        seed: int = 0,
        waveform: str | Path | None = None,
    ) -> Verification:
        """Simulate `inputs` and some random frames, and compare every layer with onnxruntime.

        `stall` stalls all ports at random. `waveform` names a VCD file for the first frame.
        """
        if seed < 0:
            raise GatewrightError(f"The seed must not be negative, and is {seed}.")
        parts = ModelParts(self._build)
        samples = None if inputs is None else samples_for(inputs, self._build.manifest)
        names = samples.names if samples else []
        frames = zip(names, map(parts.encode, samples or ()), strict=True)
        runner = runner_for(self._build, self._progress, Path(waveform) if waveform else None)
        result = runner.verify(parts.expect, frames, len(names), stall, seed)
        if accuracy := self._build.manifest.accuracy:
            result.signal_to_error_db = accuracy.signal_to_error_db
        return self._reported("verify", result)

    def evaluate(
        self,
        dataset: Source,
        *,
        labels: str | Path | None = None,
        model: ModelSource | None = None,
        fit: str | None = None,
        bit_depth: int | None = None,
    ) -> Evaluation:
        """The source model beside `quantized.onnx`, which the hardware equals, on labelled or plain data.

        `labels` has a detector's boxes, if the data set has not.
        `model` is the source, for a folder that holds no copy. `fit` and `bit_depth` replace the compile's.
        """
        return self._reported(
            "evaluate", evaluate_build(self._build, dataset, labels, model, fit, bit_depth, self._progress)
        )

    def run_codes(self, codes: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The simulated outputs for one frame: codes as [row, column, channel], in manifest order."""
        (outputs,) = self._simulate([checked_codes(self._build.manifest, codes, "inputs")], 1)
        return outputs

    def run(self, inputs: Source) -> dict[str, np.ndarray]:
        """The model's outputs by name, from the simulated hardware. Several samples join on axis 0."""
        parts = ModelParts(self._build)
        samples = samples_for(inputs, self._build.manifest)
        check_samples(self._build.manifest, samples)
        encoded, kept = tee(samples)
        results = []
        for outputs, sample in zip(
            self._simulate(map(parts.encode, encoded), len(samples)), kept, strict=True
        ):
            results.append(parts.decode(outputs, sample))
            self._progress(f"Simulated frame {len(results)} of {len(samples)}")
        if len(results) == 1:
            return results[0]
        return {
            name: np.concatenate([np.atleast_1d(result[name]) for result in results]) for name in results[0]
        }

    def _simulate(self, frames: Iterable[Codes], count: int) -> Iterator[list[np.ndarray]]:
        return runner_for(self._build, self._progress).run(frames, count)

    def synth(self) -> Synthesis:
        """Count the design's cells and logic depth with Yosys."""
        return self._reported("synth", synthesise(self._build, self._progress))

    def bitstream(self, *, seed: int = 1) -> Bitstream:
        """Place and route the design for its board."""
        return self._reported("bitstream", build_bitstream(self._build, seed, self._progress))

    def _reported[Result: (Verification, Evaluation, Synthesis, Bitstream)](
        self, command: str, result: Result
    ) -> Result:
        # A path would tie the folder to its place.
        figures = {key: value for key, value in result.to_dict().items() if key != "bitstream"}
        record(self._build, command, figures, self._progress)
        return result

    def __repr__(self) -> str:
        return f"Design({str(self.path)!r})"


def evaluate(
    folder: str | Path, dataset: Source, *, progress: Progress = silent, **options: Any
) -> Evaluation:
    """`Design.evaluate` for the build folder at `folder`."""
    return Design(folder, progress).evaluate(dataset, **options)
