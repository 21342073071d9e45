"""What a datapath computes, apart from how. HLS is written from this, and Verilog from its cells.

Arrays are indexed first by what a counter steps through, and last by the values of one clock.
"""

from dataclasses import dataclass

import numpy as np

from gatewright.compiler.ir.ops import Requantize


@dataclass(frozen=True, eq=False)
class Products:
    """Each output sums a run of the inputs by `weights` [step, output, input], over a fold's rounds."""

    weights: np.ndarray
    scaling: Requantize


@dataclass(frozen=True, eq=False)
class Entries:
    """`tables` is [set, value, code]. A single table serves all values."""

    tables: np.ndarray


@dataclass(frozen=True, eq=False)
class StoredBeats:
    """`values` is [beat of the frame, value]."""

    values: np.ndarray


@dataclass(frozen=True, eq=False)
class DotProducts:
    """The first inputs, less `zero`, times each further run of as many, summed over a fold's rounds."""

    zero: int
    scaling: Requantize


@dataclass(frozen=True, eq=False)
class Combination:
    """Inputs times `constants` [term, channel] and added, or else added to them and multiplied."""

    constants: np.ndarray
    multiplies: bool
    scaling: Requantize


@dataclass(frozen=True, eq=False)
class Greatest:
    """Of a few taps, for each channel."""


@dataclass(frozen=True, eq=False)
class Total:
    """The sum of each channel over a frame, or without `scaling` its greatest value."""

    scaling: Requantize | None


@dataclass(frozen=True, eq=False)
class Blend:
    """Cells weighed by `weights` [position, lane, cell]. A position lasts `dwell` beats."""

    weights: np.ndarray
    dwell: int
    scaling: Requantize | None


Semantics = Products | Entries | StoredBeats | DotProducts | Combination | Greatest | Total | Blend
