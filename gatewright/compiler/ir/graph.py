"""Feature maps, and the ops between them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.compiler.ir.traits import KINDS, Trait
from gatewright.element_type import FLOAT, UINT16, ElementType
from gatewright.errors import InvalidGraphError

CODE_TYPES = frozenset({*map(ElementType, range(1, 9)), UINT16})


@dataclass(frozen=True)
class Tensor:
    """One frame of floats or of unsigned codes. In ONNX it is `name`, shaped [1, channels, height, width].

    A 1-D signal has height 1, and a vector is a single pixel.
    """

    name: str
    height: int
    width: int
    channels: int
    type: ElementType

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.pixels * self.channels

    @property
    def bits(self) -> int:
        return self.type.bits

    @property
    def is_wide(self) -> bool:
        """Whether its codes take two bytes."""
        return self.type == UINT16

    @property
    def max_code(self) -> int:
        return self.type.high

    def __str__(self) -> str:
        return f"{self.name!r}: {self.type}[{self.height}x{self.width}x{self.channels}]"


@dataclass(frozen=True, eq=False)
class Op(ABC):
    """An operation with one result, the tensor called `name`.

    Each class states its traits, as in `class Concat(Op, traits=Trait.MOVES_DATA)`. A base class lists `ABC`.
    """

    traits: ClassVar[Trait]

    name: str
    inputs: tuple[Tensor, ...]

    def __init_subclass__(cls, traits: Trait | None = None) -> None:
        if ABC in cls.__bases__:
            return
        if traits is None or len(traits & KINDS) != 1:
            raise TypeError(f"{cls.__name__} must declare its traits, with exactly one of {KINDS.name}")
        cls.traits = traits

    @cached_property
    def output(self) -> Tensor:
        return self.infer()

    @property
    def macs(self) -> int:
        return 0

    @property
    def needs_whole_frame(self) -> bool:
        """Whether the op has no meaning on an endless run of rows."""
        return Trait.WHOLE_FRAME in self.traits

    @abstractmethod
    def infer(self) -> Tensor:
        """Check the op's fields and return its result."""

    @abstractmethod
    def to_onnx(self, onnx: OnnxBuilder) -> str:
        """State the op's meaning in ONNX, and return the name of the result. Codes take integer operators."""

    def require(self, condition: bool | np.bool_, problem: str) -> None:
        if not condition:
            raise InvalidGraphError(f"{type(self).__name__} {self.name!r}: {problem}")

    def __str__(self) -> str:
        arguments = [repr(tensor.name) for tensor in self.inputs]
        arguments += [f"{each.name}={_printed(getattr(self, each.name))}" for each in fields(self)[2:]]
        return f"{self.output} = {type(self).__name__}({', '.join(arguments)})"


def _printed(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{ElementType.of(value)}[{'x'.join(map(str, value.shape))}]"
    return "formula" if callable(value) else str(value)


@dataclass
class Graph:
    """The hardware's part of a model. `ops` is in dependency order."""

    inputs: list[Tensor] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)

    def add(self, op: Op) -> Tensor:
        self.ops.append(op)
        return op.output

    def tensors(self) -> Iterator[Tensor]:
        yield from self.inputs
        yield from (op.output for op in self.ops)

    @property
    def macs(self) -> int:
        return sum(op.macs for op in self.ops)

    def resized(self, height: int, width: int) -> Graph:
        """The same ops on an input of another size."""
        tensors = {tensor: replace(tensor, height=height, width=width) for tensor in self.inputs}
        graph = Graph(list(tensors.values()))
        for op in self.ops:
            sized = replace(op, inputs=tuple(tensors[tensor] for tensor in op.inputs))
            sized.require(
                len({tensor.shape[:2] for tensor in sized.inputs}) == 1, "its inputs differ in size"
            )
            tensors[op.output] = graph.add(sized)
        graph.outputs = [tensors[tensor] for tensor in self.outputs]
        return graph

    def verify(self) -> None:
        """Raise unless every tensor is defined once before its uses, is used, and all are float or none."""
        defined: dict[str, Tensor] = {}
        is_float = any(tensor.type.is_float for tensor in self.inputs)
        allowed = {FLOAT} if is_float else CODE_TYPES
        used = {tensor.name for tensor in self.outputs}

        def define(tensor: Tensor) -> None:
            if tensor.name in defined:
                raise InvalidGraphError(f"{tensor.name!r} is defined twice")
            if min(tensor.shape) < 1 or tensor.type not in allowed:
                raise InvalidGraphError(f"{tensor} is empty, or has no valid type for this graph")
            defined[tensor.name] = tensor

        def use(tensor: Tensor) -> None:
            if defined.get(tensor.name) != tensor:
                raise InvalidGraphError(f"{tensor} is used before it is defined")
            used.add(tensor.name)

        for tensor in self.inputs:
            define(tensor)
        for op in self.ops:
            for tensor in op.inputs:
                use(tensor)
            define(op.output)
        for tensor in self.outputs:
            use(tensor)
        if not self.outputs or len(set(self.outputs)) < len(self.outputs):
            raise InvalidGraphError("a graph needs at least one output, and each only once")
        if unused := sorted(defined.keys() - used):
            raise InvalidGraphError(f"nothing uses {unused[0]!r}")

    def __str__(self) -> str:
        lines = [f"input {tensor}" for tensor in self.inputs]
        lines += [str(op) for op in self.ops]
        lines += [f"output {tensor.name!r}" for tensor in self.outputs]
        return "\n".join(lines)
