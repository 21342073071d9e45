"""The inside of a pipeline kernel: windows, counters and datapaths, and the wires between them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gatewright.compiler.codegen.verilog import Value, bits_of, split_bus
from gatewright.compiler.datapath import Datapath, Signal
from gatewright.compiler.stream.controllers import SlidingWindow
from gatewright.compiler.stream.semantics import Semantics
from gatewright.compiler.targets.cells import Cells, index_bits, total
from gatewright.compiler.targets.target import Target


@dataclass(frozen=True)
class WindowUnit:
    name: str
    sliding: SlidingWindow
    source: Sequence[Value]
    cell_bits: int
    fill: int
    delay: int
    style: int


@dataclass(frozen=True)
class HoldRegister:
    """Keeps an input beat for all the steps of a fold."""

    name: str
    source: Sequence[Value]


@dataclass(frozen=True)
class CounterUnit:
    """Moves on after `dwell` pulses of `strobe`, an output of gw_fold."""

    name: str
    strobe: str
    length: int
    dwell: int


@dataclass(frozen=True)
class ComputeUnit:
    """One copy of `path` for each list of inputs."""

    name: str
    path: Datapath
    sources: Sequence[Sequence[Value]]
    bits: int  # of each result
    semantics: Semantics


Component = WindowUnit | HoldRegister | CounterUnit | ComputeUnit


@dataclass
class Body:
    """`stage` is the number of clocks from a step of the controllers to the newest data."""

    target: Target
    parts: list[Component] = field(default_factory=list)
    buses: dict[str, int] = field(default_factory=dict)  # widths
    stage: int = 1
    result: Sequence[Value] = ()
    counted: list[Cells] = field(default_factory=list)

    def bus(self, name: str, count: int, bits: int) -> list[Value]:
        self.buses[name] = count * bits
        return split_bus(name, count, bits)

    def window(
        self, sliding: SlidingWindow, values: Sequence[Value], fill: Sequence[int], used: int
    ) -> list[list[Value]]:
        """The cells under a sliding window, of which `used` are read. `fill` has a cell's values."""
        name, bits = "rows" if sliding.vertical else "columns", bits_of(values[:1])
        cell_bits = len(fill) * bits
        packed = sum(int(value) << index * bits for index, value in enumerate(fill))
        style = sliding.memory(self.target, cell_bits).style
        self.parts.append(WindowUnit(name, sliding, values, cell_bits, packed, self.stage, style))
        self.counted.append(sliding.estimate(self.target, cell_bits, used))
        self.stage += 1
        shown = self.bus(name, sliding.span * len(fill), bits)
        return [shown[cell * len(fill) : (cell + 1) * len(fill)] for cell in range(sliding.span)]

    def hold(self, values: Sequence[Value]) -> list[Value]:
        self.parts.append(HoldRegister("held", values))
        self.counted.append(Cells(ff=bits_of(values) + 1))
        self.stage += 1
        return self.bus("held", len(values), bits_of(values[:1]))

    def compute(self) -> ComputeBuilder:
        return ComputeBuilder(self, Datapath(self.target))

    def cells(self) -> Cells:
        return total(self.counted)


@dataclass
class ComputeBuilder:
    """Builds one datapath, and remembers what each lane's copy of it is wired to."""

    body: Body
    path: Datapath
    wiring: list[Sequence[Value]] = field(
        default_factory=list
    )  # for each input, a value a lane or one for all

    def data(self, lanes: Sequence[Sequence[Value]], labels: Sequence[str] = ()) -> list[Signal]:
        """An input for each value of a lane. `labels` say in the Verilog what they are."""
        self.wiring += zip(*lanes, strict=True)
        high = (1 << bits_of(lanes[0][:1])) - 1
        inputs = [self.path.input(high, self.body.stage) for _ in lanes[0]]
        self.path.labels.update(zip(inputs, labels, strict=False))
        # At stage 1 the values come straight out of a FIFO's memory.
        waits = self.body.stage == 1 and self.body.target.family.slow_block_ram
        return [self.path.at(signal, signal.stage + waits) for signal in inputs]

    def strobe(self, name: str) -> Signal:
        """An output of gw_fold."""
        return self._control(name, 2)

    def counter(self, name: str, strobe: str, length: int, dwell: int = 1) -> Signal | None:
        if length == 1:
            return None
        self.body.parts.append(CounterUnit(name, strobe, length, dwell))
        self.body.counted += map(self.body.target.family.counter, (length, dwell))
        return self._control(name, length)

    def finish(self, name: str, results: Sequence[Signal], semantics: Semantics) -> list[Value]:
        """The results of all lanes."""
        self.path.finish(results)
        lanes = max(map(len, self.wiring), default=1)
        sources = [[values[lane % len(values)] for values in self.wiring] for lane in range(lanes)]
        bits = max(signal.bits for signal in results)
        self.body.parts.append(ComputeUnit(name, self.path, sources, bits, semantics))
        self.body.counted.append(self.path.cells() * lanes)
        self.body.stage = self.path.latency
        return self.body.bus(name, lanes * len(results), bits)

    def _control(self, name: str, values: int) -> Signal:
        self.wiring.append(self.body.bus(name, 1, index_bits(values)))
        return self.path.input(values - 1, 1, name)
