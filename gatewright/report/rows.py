"""The table of layers, and the lines of the graph beside it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import singledispatch
from typing import Any

from gatewright.compiler.targets.cells import RESOURCE_NAMES
from gatewright.compiler.targets.profile import bound_of, profile_row
from gatewright.driver.manifest import EngineManifest, FusedEngineManifest, Manifest, TensorEntry


@dataclass(frozen=True)
class Row:
    name: str
    op: str
    place: str  # "port", "hardware" or "host"
    shape: str = ""
    reads: tuple[int, ...] = ()  # rows above
    cycles: int | None = None
    counted: Mapping[str, Any] | None = None  # by the engine, in simulation
    profile: Mapping[str, Any] | None = None  # that, or else the estimate of it
    cells: Mapping[str, int] | None = None
    decibels: float | None = None
    how: str = ""


def rows_of(manifest: Manifest, profile: list[dict[str, Any]] | None) -> list[Row]:
    rows: list[Row] = []
    latest: dict[str, int] = {}

    def add(key: str, row: Row) -> None:
        latest[key] = len(rows)
        rows.append(row)

    for port in manifest.inputs:
        add(port.tensor, Row(port.name, "input", "port", _shape(port)))
    for index, layer in enumerate(manifest.layers):
        name, estimate = layer.label, layer.estimate
        reads = tuple(sorted({latest[tensor] for tensor in layer.reads}))
        cells = {key: estimate[key] for key in RESOURCE_NAMES} if "lut" in estimate else None
        counted = profile[index] if profile else None
        if counted:
            spent = {"bound": bound_of(counted), **counted}
        elif isinstance(manifest, FusedEngineManifest):
            spent = profile_row(manifest, manifest.layers[index], estimate | manifest.layers[index].traffic)
        else:
            spent = None
        facts = estimate["cycles"], counted, spent, cells, layer.signal_to_error_db, layer.method
        add(name, Row(name, layer.op, "hardware", _shape(layer), reads, *facts))
        latest[layer.tensor or name] = latest[name]  # The two bytes of a tensor have names of their own.
    first = len(rows)
    rows += [
        Row(port.name, "output", "port", _shape(port), (latest[port.tensor],)) for port in manifest.outputs
    ]
    if ops := manifest.host_ops:
        listed = ", ".join(f"{ops.count(op)} {op}" for op in dict.fromkeys(ops))
        rows.append(Row("float tail", "host", "host", reads=tuple(range(first, len(rows))), how=listed))
    return rows


def _shape(entry: TensorEntry) -> str:
    return f"{entry.height} x {entry.width} x {entry.channels}"


def edges_of(rows: list[Row]) -> list[tuple[int, int, int]]:
    """(from, to, lane). Lane 0 joins neighbours, and longer edges take the first lane that is free."""
    edges = []
    taken: list[set[int]] = []  # the rows that each lane passes
    for length, source in sorted(
        (index - source, source) for index, row in enumerate(rows) for source in row.reads
    ):
        spanned, lane = set(range(source, source + length)), 0
        if length > 1:
            lane = next((lane for lane, used in enumerate(taken, 1) if not used & spanned), len(taken) + 1)
            taken += [set[int]()] * (lane > len(taken))
            taken[lane - 1] |= spanned
        edges.append((source, source + length, lane))
    return edges


@singledispatch
def bottleneck(manifest: Manifest, rows: list[Row]) -> tuple[int, str]:
    """The row that costs most, and a sentence on it."""
    budget, estimate = manifest.budget, asdict(manifest.estimate)
    resource = max(RESOURCE_NAMES, key=lambda key: estimate[key] / max(budget[key], 1))
    largest = max(rows, key=lambda row: (row.cells or {}).get(resource, 0))
    slowest = max(rows, key=lambda row: row.cycles or 0)
    share, name = (
        (largest.cells or {}).get(resource, 0) / max(estimate[resource], 1),
        RESOURCE_NAMES[resource],
    )
    sentence = f"takes {share:.0%} of the design's {name}, which are the first to run out at a higher rate."
    pace = f"The busiest kernel needs {slowest.cycles:,} of a frame's {estimate['interval_cycles']:,} cycles."
    return rows.index(largest), f"{sentence} {pace}"


@bottleneck.register
def _(manifest: EngineManifest, rows: list[Row]) -> tuple[int, str]:
    cycles = [(row.counted or {}).get("cycles", row.cycles) or 0 for row in rows]
    index = cycles.index(max(cycles))
    sentence = f"takes the most time: {cycles[index] / max(sum(cycles), 1):.0%} of the frame."
    if spent := rows[index].profile:
        busy = spent["busy"] / max(spent["cycles"], 1)
        sentence += f" The array is busy for {busy:.0%} of that, and the bound is the {spent['bound']}."
    return index, sentence
