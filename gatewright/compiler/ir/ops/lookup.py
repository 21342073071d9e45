"""Tables: any function of one code, and constants that differ from pixel to pixel."""

from dataclasses import dataclass

import numpy as np

from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, per_channel
from gatewright.compiler.ir.traits import Trait
from gatewright.element_type import FLOAT, UINT8, ElementType


@dataclass(frozen=True, eq=False)
class Lookup(Op, traits=Trait.TABLE):
    """code -> table[channel, code], or table[code] where one table serves all channels."""

    table: np.ndarray
    type: ElementType = UINT8

    @property
    def channel_tables(self) -> np.ndarray:
        """[channel, code], in either case."""
        return np.broadcast_to(self.table, (self.inputs[0].channels, self.table.shape[-1]))

    def infer(self) -> Tensor:
        (source,) = self.inputs
        codes = source.max_code + 1
        self.require(not source.is_wide, "takes codes of at most 8 bits")
        self.require(self.table.dtype == self.type.dtype, f"needs a {self.type.dtype} table")
        self.require(
            self.table.shape in ((codes,), (source.channels, codes)), "needs an entry for every input code"
        )
        self.require(int(self.table.max()) <= self.type.high, "its table is wider than its result")
        return Tensor(self.name, *source.shape, self.type)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        index = onnx.cast(self.inputs[0].name, np.int32)
        if self.table.ndim > 1:
            index = onnx.node("Add", index, per_channel(np.arange(0, self.table.size, self.table.shape[1])))
        return onnx.node("Gather", self.table.ravel(), index)


@dataclass(frozen=True, eq=False)
class Constant(Op, traits=Trait.TABLE | Trait.WHOLE_FRAME):
    """The map `values`, as [row, column, channel]. Its input, of that shape, only paces a stream."""

    values: np.ndarray

    def infer(self) -> Tensor:
        shape, dtype = self.inputs[0].shape, self.values.dtype
        self.require(self.values.shape == shape, "needs values of its input's shape")
        self.require(dtype in (np.uint8, np.uint16, np.float32), "needs codes or floats")
        return Tensor(self.name, *shape, FLOAT if dtype.kind == "f" else ElementType(8 * dtype.itemsize))

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        return onnx.node("Identity", self.values.transpose(2, 0, 1)[None])
