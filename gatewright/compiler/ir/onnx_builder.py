"""Writes ONNX nodes, so that each integer op can state its meaning in a few lines."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

OnnxOperand = str | np.ndarray | np.generic


class OnnxBuilder:
    """Collects nodes that are valid at any opset from 13 on. Array operands become initializers."""

    def __init__(self, taken_names: Iterable[str] = ()) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._taken = set(taken_names)
        self._count = 0

    def node(self, op_type: str, *operands: OnnxOperand, output: str | None = None, **attributes: Any) -> str:
        """Append a node and return the name of its result."""
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        output = output or self.fresh_name(op_type.lower())
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.node("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _constant(self, array: np.ndarray | np.generic) -> str:
        name = self.fresh_name("constant")
        self.initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def fresh_name(self, stem: str) -> str:
        while True:
            self._count += 1
            if (name := f"gw_{stem}_{self._count}") not in self._taken:
                return name


def per_channel(values: np.ndarray, dtype: type[np.generic] = np.int32) -> np.ndarray:
    """`values` shaped to broadcast over an NCHW tensor."""
    return np.asarray(values).astype(dtype).reshape(1, -1, 1, 1)


def by_bytes(onnx: OnnxBuilder, codes: str, linear: Callable[[str], str]) -> str:
    """A linear function of 16-bit codes, from operators that take only bytes."""
    whole, base = onnx.cast(codes, np.int32), np.int32(256)
    upper, lower = (linear(onnx.cast(onnx.node(part, whole, base), np.uint8)) for part in ("Div", "Mod"))
    return onnx.node("Add", onnx.node("Mul", upper, base), lower)


def int64s(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def unique_name(wanted: str, taken: set[str]) -> str:
    """A name like `wanted` that was not in `taken`, and now is."""
    name, count = wanted, 1
    while name in taken:
        count += 1
        name = f"{wanted}{count}"
    taken.add(name)
    return name
