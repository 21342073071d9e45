"""The processes of a dataflow region, and the constants that each of templates/hls/kernels takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import singledispatch

import numpy as np

from gatewright.compiler.ir.ops import Requantize
from gatewright.compiler.stream import semantics
from gatewright.compiler.stream.controllers import Fold

LARGEST_INT = 2**31 - 1


def _holding(largest: int) -> str:
    return "int32_t" if largest <= LARGEST_INT else "int64_t"


@dataclass
class Channel:
    """An `hls::stream`. `beats` are those of a frame."""

    name: str
    values: int
    bits: int
    beats: int
    depth: int = 2


@dataclass(frozen=True)
class ConstantArray:
    name: str
    type: str
    values: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """A struct's members are the last axis of `values`."""
        return self.values.shape[:-1] if self.type.startswith("gw::Scaling") else self.values.shape


@dataclass
class Stage:
    """A call of `gw::<kernel>`, with a struct called `name`."""

    kernel: str
    constants: dict[str, int] = field(default_factory=dict)
    functions: dict[str, Sequence[int]] = field(default_factory=dict)  # of an index, as lists
    counts: dict[str, int] = field(default_factory=dict)  # constants that grow with the frame: 64 bits
    tables: list[ConstantArray] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)
    base: str = "Defaults"
    name: str = ""
    title: str = ""
    arguments: list[str] = field(default_factory=list)

    def picking(self, picks: Sequence[int]) -> Stage:
        self.constants["TAKEN"] = len(picks)
        if list(picks) != list(range(len(picks))):
            self.functions["pick"] = list(picks)
        return self

    def reading(self, name: str, codes: np.ndarray) -> Stage:
        self.types["Entry"] = f"{codes.dtype}_t"
        self.tables.append(ConstantArray(name, self.types["Entry"], codes))
        return self

    def rescaling(self, scaling: Requantize | None, values: int, largest_sum: int) -> Stage:
        """For `values` channels a clock, or for lanes of them. Without `scaling`, sums pass unchanged."""
        zeros = np.zeros(1, np.int64)
        scaling = scaling or Requantize(zeros, zeros + 1, 0, zeros, 0, LARGEST_INT)
        negative = scaling.multiplier if scaling.negative_multiplier is None else scaling.negative_multiplier
        rows = np.stack([scaling.bias, scaling.multiplier, negative, scaling.zero], axis=1)
        rows = np.resize(rows, (max(len(rows) // values, 1), values, 4))
        largest = scaling.largest_product(zeros - largest_sum, zeros + largest_sum) + (1 << scaling.shift)
        product = _holding(max(largest + int(np.abs(scaling.zero).max()), np.abs(rows).max()))
        self.types |= {"Sum": _holding(largest_sum), "Product": product, "Scaling": f"gw::Scaling<{product}>"}
        self.constants |= {
            "SETS": len(rows),
            "SHIFT": scaling.shift,
            "LOW": scaling.low,
            "HIGH": scaling.high,
            "ROUNDS_DOWN": scaling.is_wide,
        }
        self.constants["TIES_TO_EVEN"] = scaling.ties_to_even and scaling.shift > 0
        self.tables.append(ConstantArray("scalings", self.types["Scaling"], rows))
        return self


@dataclass(frozen=True)
class Geometry:
    """What a datapath sees each clock."""

    lanes: int
    values: int  # results of a lane
    inputs: int  # of a lane
    largest: int  # input
    fold: Fold


@singledispatch
def math_stage(semantics: semantics.Semantics, shape: Geometry) -> Stage:
    return Stage("greatest", {"LANES": shape.lanes, "VALUES": shape.values})


@math_stage.register
def _(semantics: semantics.Products, shape: Geometry) -> Stage:
    steps, values, reach = semantics.weights.shape
    constants = {"LANES": shape.lanes, "VALUES": values, "REACH": reach, "STEPS": steps}
    stage = Stage("products", constants | {"INNER": shape.fold.inner, "OUTER": shape.fold.outer})
    stage.tables.append(ConstantArray("weights", "int8_t", semantics.weights))
    return stage.rescaling(semantics.scaling, values, 128 * shape.largest * reach * shape.fold.outer)


@math_stage.register
def _(semantics: semantics.Entries, shape: Geometry) -> Stage:
    constants = dict(zip(("SETS", "VALUES", "CODES"), semantics.tables.shape, strict=True))
    return Stage("entries", constants).reading("tables", semantics.tables)


@math_stage.register
def _(semantics: semantics.StoredBeats, shape: Geometry) -> Stage:
    return Stage("constant", {"POSITIONS": len(semantics.values)}).reading("values", semantics.values)


@math_stage.register
def _(semantics: semantics.DotProducts, shape: Geometry) -> Stage:
    reach, fold = shape.inputs // (shape.values + 1), shape.fold
    constants = {"VALUES": shape.values, "REACH": reach, "INNER": fold.inner, "OUTER": fold.outer}
    stage = Stage("dot_products", constants | {"ZERO": semantics.zero})
    return stage.rescaling(semantics.scaling, shape.values, 127 * semantics.zero * reach * fold.outer)


@math_stage.register
def _(semantics: semantics.Combination, shape: Geometry) -> Stage:
    terms, sizes = len(semantics.constants), np.abs(semantics.constants).max(axis=1)
    constants = {
        "LANES": shape.lanes,
        "VALUES": shape.values,
        "TERMS": terms,
        "MULTIPLIES": semantics.multiplies,
    }
    by_set = (
        semantics.constants.reshape(terms, -1, shape.values)
        .transpose(1, 0, 2)
        .reshape(-1, terms * shape.values)
    )
    largest = (sizes + shape.largest).prod() if semantics.multiplies else sizes.sum() * shape.largest
    stage = Stage("combination", constants, tables=[ConstantArray("constants", "int32_t", by_set)])
    return stage.rescaling(semantics.scaling, shape.values, int(largest))


@math_stage.register
def _(semantics: semantics.Total, shape: Geometry) -> Stage:
    scaling = semantics.scaling or Requantize.identity(shape.values * shape.fold.inner, shape.largest)
    stage = Stage("total", {"VALUES": shape.values, "IS_MAX": semantics.scaling is None})
    return stage.rescaling(
        scaling, shape.values, shape.largest * shape.fold.outer * shape.inputs // shape.values
    )


@math_stage.register
def _(semantics: semantics.Blend, shape: Geometry) -> Stage:
    positions, lanes, span = semantics.weights.shape
    values = shape.values // lanes
    constants = {
        "LANES": lanes,
        "VALUES": values,
        "SPAN": span,
        "POSITIONS": positions,
        "DWELL": semantics.dwell,
    }
    stage = Stage(
        "blend",
        constants,
        tables=[ConstantArray("weights", "int32_t", semantics.weights.reshape(positions, -1))],
    )
    return stage.rescaling(
        semantics.scaling, values, shape.largest * int(semantics.weights.sum(axis=2).max())
    )
