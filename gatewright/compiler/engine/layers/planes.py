"""The engine's maps hold bytes, so each 16-bit tensor becomes two planes: its upper and its lower bytes."""

from dataclasses import dataclass, fields, replace
from functools import reduce

import numpy as np

from gatewright.compiler.engine.hardware.isa import Rounding
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.graph import Graph, Op, Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, unique_name
from gatewright.compiler.ir.ops import Requantize, Window
from gatewright.compiler.ir.traits import Trait
from gatewright.compiler.ir.use_def import UseDef, trimmed_graph
from gatewright.compiler.targets.cells import ceil_div
from gatewright.element_type import UINT8, UINT16

UPPER, LOWER = 1, 0  # as little-endian bytes are numbered
BYTE_NAMES = {UPPER: "upper byte", LOWER: "lower byte"}


@dataclass(frozen=True, eq=False)
class ByteOf(Requantize):
    """One byte of a 16-bit code, from a quotient that counts in steps of 256."""

    rounding: Rounding = Rounding.UPPER_BYTE

    @staticmethod
    def of(whole: Requantize, byte: int) -> ByteOf:
        same = {each.name: getattr(whole, each.name) for each in fields(whole)}
        changed = {"shift": whole.shift + 8, "zero": whole.zero // 256, "high": UINT8.high}
        return ByteOf(**same | changed, rounding=Rounding.UPPER_BYTE if byte else Rounding.LOWER_BYTE)


@dataclass(frozen=True, eq=False)
class Planes(Op, traits=Trait.MOVES_DATA):
    """A 16-bit tensor for the arithmetic that reads it, from its upper and its lower plane."""

    def infer(self) -> Tensor:
        return Tensor(self.name, *self.inputs[0].shape, UINT16)

    def to_onnx(self, onnx: OnnxBuilder) -> str:
        upper, lower = (onnx.cast(each.name, np.int32) for each in self.inputs)
        return onnx.cast(onnx.node("Add", onnx.node("Mul", upper, np.int32(256)), lower), np.uint16)


def byte_of(codes: np.ndarray, byte: int) -> np.ndarray:
    return codes >> 8 * byte & 255


class InPlanes:
    """In `graph`, only `Planes` ops give 16 bits. `origins` has the tensor and the byte behind each name."""

    def __init__(self, graph: Graph) -> None:
        self._uses, self._taken = UseDef(graph), {tensor.name for tensor in graph.tensors()}
        self._ops: list[Op] = []
        self._planes: dict[Tensor, list[Tensor]] = {}
        for tensor in filter(lambda each: each.is_wide, graph.inputs):
            self._join(
                tensor, [replace(tensor, name=self._name(tensor, byte), type=UINT8) for byte in BYTE_NAMES]
            )
        for op in graph.ops:
            self._add(op)
        inputs, outputs = (
            [plane for tensor in side for plane in self.of(tensor)] for side in (graph.inputs, graph.outputs)
        )
        self.graph = replace(trimmed_graph(inputs, self._ops, outputs), inputs=inputs)
        self.origins: dict[str, tuple[Tensor, int | None]] = {
            plane.name: (tensor, byte if tensor.is_wide else None)
            for tensor in graph.tensors()
            for plane, byte in zip(self.of(tensor), BYTE_NAMES, strict=False)
        }

    def of(self, tensor: Tensor) -> list[Tensor]:
        """Its upper and its lower plane, or else itself."""
        return self._planes.get(tensor, [tensor])

    def _name(self, tensor: Tensor, byte: int) -> str:
        return unique_name(f"{tensor.name} ({BYTE_NAMES[byte]})", self._taken)

    def _join(self, tensor: Tensor, planes: list[Tensor]) -> None:
        self._planes[tensor] = planes
        self._ops.append(Planes(tensor.name, tuple(planes)))

    def _add(self, op: Op) -> Tensor:
        if isinstance(op, ops.Add) and op.is_upper_byte:
            upper = self.of(op.inputs[0])[0]
            self._ops.append(ops.SelectChannels(op.name, (upper,), np.arange(upper.channels)))
        elif not op.output.is_wide:
            self._ops.append(op)
        elif isinstance(op, ops.MaxPool | ops.GlobalMax | ops.ChannelMax):
            self._join(op.output, self.of(self._greatest(op)))
        else:
            made = [self._byte(op, byte) for byte in BYTE_NAMES]
            self._ops += made
            self._join(op.output, [each.output for each in made])
        return op.output

    def _byte(self, op: Op, byte: int) -> Op:
        name, first = self._name(op.output, byte), op.inputs[0]
        if isinstance(op, ops.Accumulating):
            return replace(op, name=name, requantize=ByteOf.of(op.requantize, byte))
        if isinstance(op, ops.Constant):
            return ops.Constant(name, (self.of(first)[0],), byte_of(op.values, byte).astype(np.uint8))
        if isinstance(op, ops.Lookup):
            if isinstance(before := self._uses.private_producer(first), ops.Add):
                # A layer holds one table. To add twice is quicker than to read the sums back twice.
                first = self._add(replace(before, name=self._name(first, byte)))
            return ops.Lookup(name, (first,), byte_of(op.table, byte).astype(np.uint8))
        inputs = tuple(self.of(tensor)[UPPER - byte] for tensor in op.inputs)
        if isinstance(op, ops.Im2col):
            op = replace(op, fill=byte_of(op.fill, byte))
        return replace(op, name=name, inputs=inputs)

    def _greatest(self, op: ops.MaxPool | ops.GlobalMax | ops.ChannelMax) -> Tensor:
        """The post-processing unit compares bytes only. But max(a, b) is a + (b - a, clipped at 0)."""

        def step(kind: type[Op], inputs: tuple[Tensor, ...], *others: object) -> Tensor:
            return self._add(kind(unique_name(f"{op.name} (step)", self._taken), inputs, *others))

        def greater(left: Tensor, right: Tensor) -> Tensor:
            ones = np.ones(left.channels, np.int64)
            unchanged = Requantize.identity(left.channels, UINT16.high)
            excess = step(ops.Add, (right, left), unchanged, np.array([ones, -ones]))
            return step(ops.Add, (left, excess), unchanged, np.array([ones, ones]))

        def pooled(source: Tensor, window: Window) -> Tensor:
            for axis in (0, 1):
                zeros = np.zeros(source.channels, np.int64)
                taps = [step(ops.Im2col, (source,), tap, zeros) for tap in window.one_axis(axis).each_tap()]
                source = reduce(greater, taps)
            return source

        (values,) = op.inputs
        if isinstance(op, ops.MaxPool):
            return pooled(values, op.window)
        while values.shape != op.output.shape:
            if isinstance(op, ops.GlobalMax):
                values = pooled(
                    values, Window((2, 2), (2, 2), pads=(0, 0, values.height % 2, values.width % 2))
                )
            else:
                runs = np.arange(values.channels).reshape(op.output.channels, -1)
                half = ceil_div(runs.shape[1], 2)
                halves = runs[:, :half], runs[:, -half:]
                values = greater(*(step(ops.SelectChannels, (values,), each.ravel()) for each in halves))
        return values
