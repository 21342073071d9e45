"""Names and wires the kernels of a design, and renders its Verilog and its test bench."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from gatewright.compiler.codegen import verilog
from gatewright.compiler.codegen.rendering import render, render_datapath, with_kernels
from gatewright.compiler.codegen.verilog import Value, bits_of, resized, split_bus, unread
from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.stream.body import ComputeUnit, HoldRegister, WindowUnit
from gatewright.compiler.stream.design import StreamDesign
from gatewright.compiler.stream.kernel import Feed, Kernel, Stream
from gatewright.compiler.stream.movers import InputPort, Mover, OutputPort
from gatewright.compiler.stream.pipeline import Pipeline
from gatewright.compiler.stream.planner import PlannedOp
from gatewright.compiler.targets.cells import ceil_div
from gatewright.compiler.targets.target import Memory

STROBES = ("stepped", "opened")


@dataclass(frozen=True)
class AxiPort:
    name: str
    index: int
    is_input: bool
    tensor: Tensor
    stream: Stream
    data: list[Value]  # an input's TDATA as the kernel takes it, or the kernel's data as an output's TDATA


@dataclass(frozen=True)
class Queue:
    name: str
    producer: str
    user: int  # its place among the producer's FIFOs
    memory: Memory
    written: list[Value]
    read: list[Value]


@dataclass
class Unit:
    """A kernel in the top module."""

    kernel: Kernel
    name: str
    layer: PlannedOp
    queues: list[Queue] = field(default_factory=list)
    users: int = 0
    port: AxiPort | None = None

    @property
    def title(self) -> str:
        role = type(self.layer.op).__name__ if self.layer.op else "Output" if self.is_sink else "Input"
        return f"{role} {verilog.describe(self.layer.tensor)}"

    @property
    def is_sink(self) -> bool:
        return isinstance(self.kernel, OutputPort)

    @property
    def module(self) -> str:
        return self.kernel.module if isinstance(self.kernel, Mover) else self.name

    @property
    def parameters(self) -> dict[str, int | list[bool]]:
        return self.kernel.parameters() if isinstance(self.kernel, Mover) else {}

    @property
    def in_data(self) -> list[Value]:
        return [value for queue in self.queues for value in queue.read]


class Netlist:
    def __init__(self, design: StreamDesign) -> None:
        self.design = design
        self.units: dict[Kernel, Unit] = {}
        counts: Counter[str] = Counter()
        for layer in design.layers:
            kind = type(layer.op).__name__.lower() if layer.op else "out" if layer.kernels[0].inputs else "in"
            for place, kernel in enumerate(layer.kernels):
                role = kernel.module if isinstance(kernel, Mover) else "windows"
                suffix = "" if kernel is layer.kernels[-1] else f"_{role}{place}"
                self._add(Unit(kernel, f"{kind}{counts[kind]}{suffix}", layer), counts[kind])
            counts[kind] += 1

    @property
    def ports(self) -> list[AxiPort]:
        return [unit.port for unit in self.units.values() if unit.port]

    @property
    def probed(self) -> list[PlannedOp]:
        return [layer for layer in self.design.layers if layer.op]

    def rtl(self, prefix: str) -> dict[str, str]:
        """The text of each file by its name. The top module, called `prefix`, comes last."""
        modules: dict[str, str] = {}
        for unit in self.units.values():
            if isinstance(unit.kernel, Pipeline):
                modules |= _pipeline_modules(unit, unit.kernel, prefix)
        buses = {f"{u.name}_data": u.kernel.output.beat_bits for u in self.units.values() if not u.is_sink}
        buses |= {f"{port.name}_tdata": 8 * port.stream.beat_bytes for port in self.ports if port.is_input}
        reads = [value for unit in self.units.values() for queue in unit.queues for value in queue.written]
        reads += [value for port in self.ports for value in port.data]
        modules[f"{prefix}.v"] = self._render(
            "top.v.j2", prefix, design=self.design, unused=unread(buses, reads)
        )
        return with_kernels(modules, prefix, self.design.board.family.vendor_rtl)

    def bench(self, prefix: str) -> str:
        probes = [
            (
                self.units[layer.feed.kernel].name,
                _as_bytes(self._pushed(layer.feed, layer.feed.picks, "dut.")),
                layer.feed.stream.beat_bytes,
            )
            for layer in self.probed
        ]
        return self._render("stream_bench.sv.j2", prefix, probes=probes)

    def _render(self, template: str, prefix: str, **values: object) -> str:
        return render(template, prefix=prefix, ports=self.ports, units=list(self.units.values()), **values)

    def _pushed(self, feed: Feed, picks: Sequence[int], scope: str = "") -> list[Value]:
        beat = split_bus(
            f"{scope}{self.units[feed.kernel].name}_data", feed.kernel.output.beat, feed.stream.bits
        )
        return [beat[pick] for pick in picks]

    def _add(self, unit: Unit, index: int) -> None:
        kernel, stream = unit.kernel, unit.kernel.output
        self.units[kernel] = unit
        for place, feed in enumerate(kernel.inputs):
            producer, name, stored = self.units[feed.kernel], f"{unit.name}_in{place}", feed.stored
            held = dict(zip(stored, split_bus(name, len(stored), feed.stream.bits), strict=True))
            memory, read = self.design.fifos[kernel, place].memory, [held[pick] for pick in feed.picks]
            unit.queues.append(
                Queue(name, producer.name, producer.users, memory, self._pushed(feed, stored), read)
            )
            producer.users += 1

        if isinstance(kernel, InputPort):
            name = f"s{index if len(self.design.graph.inputs) > 1 else ''}_axis"
            data = [
                resized(value, stream.bits)
                for value in split_bus(f"{name}_tdata", stream.beat, 8 * stream.value_bytes)
            ]
            unit.port = AxiPort(name, index, True, unit.layer.tensor, stream, data)
        elif isinstance(kernel, OutputPort):
            name = f"m{index if len(self.design.graph.outputs) > 1 else ''}_axis"
            data = _as_bytes(split_bus(f"{unit.name}_data", stream.beat, stream.bits))
            unit.port = AxiPort(name, index, False, unit.layer.tensor, stream, data)


def _as_bytes(values: list[Value]) -> list[Value]:
    return [resized(value, 8 * ceil_div(bits_of([value]), 8)) for value in values]


def _pipeline_modules(unit: Unit, kernel: Pipeline, prefix: str) -> dict[str, str]:
    body, module = kernel.body, f"{prefix}_{unit.name}"
    modules, reads = {}, list(body.result)
    for part in body.parts:
        if isinstance(part, ComputeUnit):
            name = f"{module}_{part.name}"
            modules[f"{name}.sv"] = render_datapath(
                part.path, part.bits, prefix=prefix, module=name, title=unit.title
            )
            reads += [value for source in part.sources for value in source]
        elif isinstance(part, WindowUnit | HoldRegister):
            reads += part.source
    modules[f"{module}.sv"] = render(
        "pipeline.sv.j2",
        prefix=prefix,
        module=module,
        title=unit.title,
        kernel=kernel,
        body=body,
        strobes=STROBES,
        in_bits=bits_of(unit.in_data),
        unused=unread(body.buses, reads),
    )
    return modules
