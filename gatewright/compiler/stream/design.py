"""From an integer graph and a wanted rate to a stream design that fits its board."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil, isfinite, log2

from gatewright.compiler.boards import Board
from gatewright.compiler.cells import RESOURCE_NAMES, Cells, total
from gatewright.compiler.ir import Graph
from gatewright.compiler.ops import Conv
from gatewright.compiler.stream.fifo import Fifo
from gatewright.compiler.stream.kernel import Kernel
from gatewright.compiler.stream.lowering import Context
from gatewright.compiler.stream.planner import Layer, input_streams, plan
from gatewright.compiler.stream.timing import Link, analyse
from gatewright.compiler.target import Target
from gatewright.errors import DoesNotFitError, GatewrightError

MOST_PIXELS_PER_CLOCK = 64
LEAST_PIXELS_PER_CLOCK = 2**-14
LATENCY_WEIGHT = 0.5
# A plan whose rough count is this far over the budget is not worth building to find out.
HOPELESS = 1.25
BRAM18_BITS = 18 * 1024


@dataclass(frozen=True)
class Rate:
    """The speed that a user asks for. With neither field, it is a pixel a clock or the most that fits."""

    pixels_per_clock: float | None = None
    fps: float | None = None

    def __post_init__(self) -> None:
        if self.pixels_per_clock is not None and self.fps is not None:
            raise GatewrightError("Give --pixels-per-clock or --fps, not both.")
        if self.fps is not None and not (isfinite(self.fps) and self.fps > 0):
            raise GatewrightError(f"--fps must be a positive number, not {self.fps}.")
        wanted = self.pixels_per_clock
        if wanted is not None and not LEAST_PIXELS_PER_CLOCK <= wanted <= MOST_PIXELS_PER_CLOCK:
            raise GatewrightError(
                f"--pixels-per-clock must be from 1/16384 to {MOST_PIXELS_PER_CLOCK}, not {wanted}."
            )


@dataclass(frozen=True)
class StreamDesign:
    graph: Graph
    board: Board
    endless: bool
    pixels_per_clock: float
    layers: list[Layer]
    fifos: dict[Link, Fifo]
    frame_cycles: int
    interval_cycles: int

    @property
    def kernels(self) -> list[Kernel]:
        return [kernel for layer in self.layers for kernel in layer.kernels]

    def layer_cells(self, layer: Layer) -> Cells:
        fifos = (self.fifos[kernel, i].cells for kernel in layer.kernels for i in range(len(kernel.inputs)))
        return total(kernel.cells() for kernel in layer.kernels) + total(fifos)

    @cached_property
    def cells(self) -> Cells:
        return total(map(self.layer_cells, self.layers))

    def estimate(self) -> dict[str, int]:
        return {
            "frame_cycles": self.frame_cycles,
            "interval_cycles": self.interval_cycles,
            **self.cells.to_dict(),
        }


def design_stream(graph: Graph, board: Board, rate: Rate = Rate(), endless: bool = False) -> StreamDesign:
    """Raises `DoesNotFitError`, naming the resource and a rate that fits."""
    graph.verify()
    if endless and (op := next((op for op in graph.ops if op.needs_whole_frame), None)):
        raise GatewrightError(
            f"{type(op).__name__} {op.name!r} needs a whole frame, so it cannot run endless."
        )
    _check_weights(graph, board)

    wanted = rate.pixels_per_clock or 1.0
    clocks = None
    if rate.fps is not None:
        clocks = int(board.clock_mhz * 1e6 / rate.fps)
        wanted = _rate_for(graph, clocks, rate.fps, board)
    first = _best_design(graph, board, wanted, endless)
    if isinstance(first, StreamDesign):
        if clocks is not None and first.interval_cycles > clocks:
            most = board.clock_mhz * 1e6 / first.interval_cycles
            raise DoesNotFitError(
                f"The design cannot reach {rate.fps:g} frames a second. It reaches --fps {int(most)}."
            )
        return first

    slower = next((design for design in _slower_designs(graph, board, wanted, endless, first)), None)
    if slower and rate == Rate():
        return slower
    resource, share = max(first.shares(board.budget).items(), key=lambda item: item[1])
    remedy = "No slower rate fits either: choose a narrower input, a smaller model or a larger board."
    if slower:
        fps = int(board.clock_mhz * 1e6 / slower.interval_cycles)
        remedy = (
            f"--fps {fps} fits."
            if rate.fps and fps
            else f"--pixels-per-clock {slower.pixels_per_clock:g} fits."
        )
    raise DoesNotFitError(
        f"At {wanted:g} pixels a clock the design needs about {first.to_dict()[resource]:,} {RESOURCE_NAMES[resource]}, "
        f"and {board.name} allows {board.budget.to_dict()[resource]:,}. {remedy}"
    )


def _check_weights(graph: Graph, board: Board) -> None:
    bits = sum(
        int((op.weights != 0).sum()) * int(abs(op.weights.astype(int)).max()).bit_length()
        for op in graph.ops
        if isinstance(op, Conv)
    )
    room = board.budget.bram18 * BRAM18_BITS + board.budget.lut * (1 << board.family.lut_inputs)
    if bits > room:
        raise DoesNotFitError(
            f"The weights take over {bits // 8192:,} KiB, and the BRAM18 and LUTs of {board.name} hold "
            f"{int(room) // 8192:,} KiB. A stream design keeps them all on the chip, so no rate fits."
        )


def _rate_for(graph: Graph, clocks: int, fps: float, board: Board) -> float:
    """The pixels a clock at which a frame takes `clocks`, when each row starts a new beat."""
    frame = max(graph.inputs, key=lambda tensor: tensor.pixels)
    row_clocks = clocks // frame.height
    if row_clocks < 1 or ceil(frame.width / row_clocks) > MOST_PIXELS_PER_CLOCK:
        raise DoesNotFitError(
            f"--fps {fps:g} at {board.clock_mhz:g} MHz needs more than a row or {MOST_PIXELS_PER_CLOCK} pixels a clock."
        )
    rate, lanes = max(frame.pixels / clocks, LEAST_PIXELS_PER_CLOCK), ceil(frame.width / row_clocks)
    return rate if ceil(rate) == lanes else float(lanes)


def _slower_designs(
    graph: Graph, board: Board, rate: float, endless: bool, cells: Cells
) -> Iterator[StreamDesign]:
    """Tries the powers of two below `rate`, until slowing down stops saving cells."""
    fullness = max(cells.shares(board.budget).values())
    rate, futile = 2.0 ** (ceil(log2(rate)) - 1), 0
    while rate >= LEAST_PIXELS_PER_CLOCK and futile < 2:
        outcome = _best_design(graph, board, rate, endless)
        if isinstance(outcome, StreamDesign):
            yield outcome
            return
        before, fullness = fullness, max(outcome.shares(board.budget).values())
        futile = futile + 1 if fullness > 0.97 * before else 0
        # Area is never better than proportional to the rate.
        rate /= 2 ** max(1, int(log2(fullness)))


def _best_design(graph: Graph, board: Board, rate: float, endless: bool) -> StreamDesign | Cells:
    """A design that fits, or else the cells of the nearest miss."""
    budget = board.budget
    bram_price = 0.5 * budget.lut / max(budget.bram18, 1)
    outcome = _design(graph, board, rate, endless, LATENCY_WEIGHT, bram_price)
    cells = outcome if isinstance(outcome, Cells) else outcome.cells
    shares = cells.shares(budget)
    if 1 < max(shares.values()) < 2:
        # Try again for area alone, with memories pushed away from whatever ran out.
        bram_price *= 4 if shares["bram18"] > 1 else 1 / 4 if shares["bram18"] < 0.7 else 1
        outcome = _design(graph, board, rate, endless, 0, bram_price)
        cells = outcome if isinstance(outcome, Cells) else outcome.cells
    return outcome if max(cells.shares(budget).values()) <= 1 else cells


def _design(
    graph: Graph, board: Board, rate: float, endless: bool, latency_weight: float, bram_price: float
) -> StreamDesign | Cells:
    target = Target(board.family, Cells(lut=1, ff=0.1, bram18=bram_price))
    inputs = input_streams(graph, ceil(rate), endless)
    interval = max(max(int(stream.rows * stream.width / rate + 1e-6), stream.beats()) for stream in inputs)
    chosen = plan(graph, inputs, Context(target, interval, endless), board.budget, latency_weight)
    if max(chosen.rough_cells.shares(board.budget).values()) > HOPELESS:
        return chosen.rough_cells

    timing = analyse(chosen.kernels, rows_repeat=not any(op.needs_whole_frame for op in graph.ops))
    fifos = {
        link: Fifo.sized(link[0].inputs[link[1]], depth, target) for link, depth in timing.depths.items()
    }
    # Endless rows were planned as a taller frame than the one that the figures are given for.
    extra = timing.interval_cycles * (inputs[0].rows - graph.inputs[0].height) // inputs[0].rows
    return StreamDesign(
        graph,
        board,
        endless,
        rate,
        chosen.layers,
        fifos,
        timing.frame_cycles - extra,
        timing.interval_cycles - extra,
    )
