"""What is sent through the simulator, and what should come out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from gatewright.compiler.cells import ceil_div
from gatewright.runtime.simulation import Layout, Simulator

Codes = Sequence[np.ndarray]  # [row, column, channel] for each input
Frame = tuple[str, Codes]  # with a name for messages
Reference = Callable[[Codes], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Batch:
    """Frames one below the other, and every tensor that onnxruntime makes of them."""

    names: list[str]
    inputs: list[np.ndarray]
    expected: dict[str, np.ndarray]

    @staticmethod
    def of(frames: Sequence[Frame], simulator: Simulator, reference: Reference) -> "Batch":
        names, codes = [name for name, _ in frames], [codes for _, codes in frames]
        inputs = [np.concatenate(rows) for rows in zip(*codes, strict=True)]
        if not simulator.endless:
            results = list(map(reference, codes))
            return Batch(
                names, inputs, {name: np.concatenate([r[name] for r in results]) for name in results[0]}
            )
        inputs = endless_strip(simulator, inputs)
        strips = reference(inputs)
        for layout in simulator.layers:
            # The last rows would need rows that are never sent.
            strips[layout.tensor] = strips[layout.tensor][: -layout.lag_rows or None]
        return Batch(names, inputs, strips)


def random_frames(inputs: Sequence[Layout], count: int, seed: int) -> Iterator[Frame]:
    """Noise, and noise in blocks, which pools and wide filters do not average away."""
    random = np.random.default_rng(seed)
    for index in range(count):
        size = 1 + 4 * (index % 2) * (1 + index // 2)
        codes = []
        for layout in inputs:
            shape = ceil_div(layout.height, size), ceil_div(layout.width, size), layout.channels
            blocks = random.integers(0, 1 << layout.bits, shape, np.uint8)
            codes.append(blocks.repeat(size, 0).repeat(size, 1)[: layout.height, : layout.width])
        yield f"random frame {index}", codes


def endless_strip(simulator: Simulator, rows: Codes) -> list[np.ndarray]:
    """`rows`, and enough copies of the last one to push all their results out."""
    first, period = simulator.inputs[0], simulator.build.manifest["row_period"]
    lag = max(ceil(output.lag_rows / output.rows_per_input_row) for output in simulator.outputs)
    extra = lag + period + (first.height - len(rows[0]) - lag) % period
    return [
        np.pad(codes, ((0, int(extra * layout.rows_per_input_row)), (0, 0), (0, 0)), "edge")
        for codes, layout in zip(rows, simulator.inputs, strict=True)
    ]
