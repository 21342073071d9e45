"""Any function of one code, as a table."""

from dataclasses import dataclass

import numpy as np

from gatewright.compiler.ir import MAX_BITS, Op, Tensor
from gatewright.compiler.onnx_builder import OnnxBuilder


@dataclass(frozen=True, eq=False)
class Lookup(Op):
    """code -> table[code]. The uint8 table has an entry for every input code, and serves all channels."""

    table: np.ndarray
    bits: int = MAX_BITS

    def infer(self) -> Tensor:
        (source,) = self.inputs
        self.require(self.table.dtype == np.uint8, "needs a uint8 table")
        self.require(self.table.shape == (source.max_code + 1,), "needs an entry for every input code")
        self.require(int(self.table.max()) < 1 << self.bits, "its table is wider than its result")
        return Tensor(self.name, *source.shape, self.bits)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        return onnx.node("Gather", self.table, onnx.cast(self.inputs[0].name, np.int32))
