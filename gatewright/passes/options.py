"""What a user can tell the passes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

from gatewright.vision.pictures import Preprocess, Shape

InputShape = Shape | Mapping[str, Shape] | None


@dataclass(frozen=True)
class Options:
    input_shape: InputShape = None  # one shape, or one for each input by name
    preprocess: Preprocess = field(default_factory=Preprocess)
    cut: tuple[str, ...] = ()  # tensors at which the hardware ends
    endless: bool = False  # frames have no height, as from a line-scan camera
    dump_dir: str | Path | None = None  # receives the graph after each pass
    most_tables: int | None = None  # The channels of a wider layer share one table, and no tensor is split.
    is_frugal: bool = False  # No tensor is split or widened for the sake of its noise.
    refused_in_tail: Callable[[onnx.ModelProto], list[Any]] | None = (
        None  # a note on each node that the host lacks
    )
