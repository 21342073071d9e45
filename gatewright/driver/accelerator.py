"""One driver for every board and architecture."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from gatewright.driver.codec import Codec
from gatewright.driver.input_checks import checked_codes
from gatewright.driver.link import AcceleratorError, Codes, Link
from gatewright.driver.manifest import (
    PynqDeployment,
    SerialDeployment,
    StreamManifest,
)
from gatewright.driver.ports import ports_of, vector_names
from gatewright.driver.strip import Piece, Strip, Transaction
from gatewright.errors import GatewrightError
from gatewright.vision.samples import Sample, Source

BITSTREAM = "bitstream/accelerator.bit"
LEAST_TIMEOUT = 2.0  # seconds
TIMEOUT_FRAMES = 10


class Accelerator(Codec):
    """The design in the build folder `folder`, on its board. `Codec` says what a picture may be.

    `port` is the serial port of a board that has one. `bitstream` is the file that a PYNQ board loads, if
    not the folder's own. `timeout` is in seconds: by default ten times a frame's estimate, and at least 2.
    """

    def __init__(
        self,
        folder: str | Path,
        port: str | None = None,
        *,
        bitstream: str | Path | None = None,
        timeout: float | None = None,
    ) -> None:
        super().__init__(folder)
        manifest = self.manifest
        if timeout is None:
            seconds = manifest.estimate.frame_cycles / (manifest.clock_mhz * 1e6)
            timeout = max(LEAST_TIMEOUT, TIMEOUT_FRAMES * seconds)
        if not timeout > 0:
            raise GatewrightError(f"The timeout must be a positive number of seconds, not {timeout}.")
        self._strip: Strip | None = None
        self._link: Link | None = self._connect(port, bitstream, timeout)

    def run(self, picture: Source) -> dict[str, np.ndarray]:
        """What the ONNX model returns, by the names of its outputs.

        On an endless design rows run on from call to call, and each gives the rows that are complete by then.
        """
        (outputs,) = self.run_many([picture])
        return outputs

    def run_many(self, pictures: Iterable[Source]) -> Iterator[dict[str, np.ndarray]]:
        """`run` for each. On PYNQ, the next is encoded and the last decoded while the hardware works."""
        link, reads = self._open_link(), self.manifest.deployment.tail_inputs

        def jobs() -> Iterator[Transaction]:
            for picture in pictures:
                # Taken now, as a camera may fill the same array again before the float tail reads it.
                sample = self._sample(picture) if reads else {}
                yield self._job(self.encode(picture), {name: sample[name] for name in reads})

        return (self._tail(codes, sample) for codes, sample in self._results(link, jobs()))

    def run_codes(self, codes: Sequence[np.ndarray]) -> Codes:
        """The hardware alone: codes as [row, column, channel] for each input, and for each output."""
        ((outputs, _),) = self._results(
            self._open_link(), [self._job(checked_codes(self.manifest, codes, "inputs"), {})]
        )
        return outputs

    def finish(self) -> dict[str, np.ndarray]:
        """The rows of an endless design that are still due, as if the last went on. A new strip follows."""
        strip, self._strip = self._strip, None
        if strip is None:
            raise GatewrightError("There is no strip to finish: only an endless design has one, after a run.")
        ((codes, sample),) = self._results(self._open_link(), [strip.finish()])
        return self._tail(codes, sample)

    def _job(self, codes: Codes, sample: Sample) -> Transaction:
        if not (isinstance(self.manifest, StreamManifest) and self.manifest.endless):
            return Transaction([Piece(codes, [slice(None)] * len(self.manifest.outputs))], sample)
        self._strip = self._strip or Strip(self.manifest)
        return self._strip.add(codes, sample)

    def _results(self, link: Link, jobs: Iterable[Transaction]) -> Iterator[tuple[Codes, Sample]]:
        under_way: deque[Transaction] = deque()

        def frames() -> Iterator[Codes]:
            for job in jobs:
                under_way.append(job)
                yield from (piece.frame for piece in job.pieces)

        done: list[Codes] = []
        try:
            for outputs in link.run(frames()):
                job = under_way[0]
                done.append(job.pieces[len(done)].of(outputs))
                if len(done) == len(job.pieces):
                    joined, done = [np.concatenate(rows) for rows in zip(*done, strict=True)], []
                    yield joined, under_way.popleft().sample
        finally:
            if under_way:  # Rows were lost, so later ones cannot follow on.
                self._strip = None

    def self_test(self) -> int:
        """Runs the stored frame, and returns the number of values compared. Raises if one differs."""
        if not self.manifest.deployment.has_vectors:
            raise GatewrightError("The frames of this design are too large to store, so it has no self-test.")
        sending, receiving = ports_of(self.manifest)
        files = zip(vector_names(self.manifest), sending + receiving, strict=True)
        stored = [port.unpack(self._vector(name, port.size)) for name, port in files]
        inputs, expected = stored[: len(sending)], stored[len(sending) :]
        (outputs,) = self._open_link().run([inputs])
        for port, right, found in zip(self.manifest.outputs, expected, outputs, strict=True):
            if len(wrong := np.argwhere(right != found)):
                raise AcceleratorError(
                    f"The self-test failed: {len(wrong):,} of {right.size:,} values of {port.name!r} "
                    f"differ, the first at row, column and channel {wrong[0].tolist()}."
                )
        return sum(right.size for right in expected)

    def close(self) -> None:
        """Stops the hardware, and frees its buffers or its port."""
        link, self._link = self._link, None
        if link:
            link.close()

    def __enter__(self) -> "Accelerator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _vector(self, name: str, size: int) -> np.ndarray:
        data = np.frombuffer(self.read(name), np.uint8)
        if len(data) != size:
            raise GatewrightError(
                f"{self.folder / name} has {len(data):,} bytes, not {size:,}. Copy it again."
            )
        return data

    def _open_link(self) -> Link:
        if self._link is None:
            raise GatewrightError("The accelerator is closed.")
        return self._link

    def _connect(self, port: str | None, bitstream: str | Path | None, timeout: float) -> Link:
        manifest, deployment = self.manifest, self.manifest.deployment
        try:
            if isinstance(deployment, SerialDeployment):
                from gatewright.driver.serial_link import SerialLink

                return SerialLink(manifest, deployment, port, timeout)
            if isinstance(deployment, PynqDeployment):
                from gatewright.driver.pynq_link import PynqLink

                path = Path(bitstream).resolve() if bitstream else self.folder / BITSTREAM
                # The engine checks that a program was made for it, but not for which model. `read` does.
                program = self.read(deployment.program.file) if deployment.program else b""
                return PynqLink(manifest, deployment, path, program, timeout)
        except ModuleNotFoundError as error:
            need = "pyserial" if deployment.link == "serial" else "PYNQ, so it must run on the board"
            raise GatewrightError(f"The driver for {manifest.board} needs {need} ({error}).") from error
        raise GatewrightError(
            f"This design for {self.manifest.board} is a bare core, with no link to a host."
        )
