"""Results as text for people."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from time import monotonic
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

if TYPE_CHECKING:
    from gatewright.api.compiling import Check
    from gatewright.api.design import Design
    from gatewright.api.evaluation import Evaluation
    from gatewright.driver.manifest import Manifest
    from gatewright.passes import OptResult
    from gatewright.progress import Progress
    from gatewright.runtime.synthesis.counts import Synthesis
    from gatewright.runtime.verify.result import Verification

QUIET_SECONDS = 1.0


@contextmanager
def progress() -> Iterator["Progress"]:
    """A spinner on a terminal. In a log, a line for each step, but none while the command is still quick."""
    console, start = Console(stderr=True), monotonic()
    if console.is_terminal:
        with console.status("Starting") as status:
            yield lambda message: status.update(Text(message))
        return
    shown = start

    def log(message: str) -> None:
        nonlocal shown
        # A step that counts, as in "3 of 100", may be left out. Any other may be the start of a long wait.
        if " of " not in message or monotonic() - shown > max(QUIET_SECONDS, (shown - start) / 10):
            shown = monotonic()
            console.out(f"[{shown - start:5.1f} s] {one_line(message)}", highlight=False)

    yield log


def one_line(text: str) -> str:
    """A name may hold line breaks or a terminal's escapes, which could forge output."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def table(rows: Iterable[Sequence[Any]], text_columns: int = 1) -> str:
    """Text to the left and numbers to the right."""
    cells = [
        [f"{value:,}" if isinstance(value, int) else one_line(str(value)) for value in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(
            cell.ljust(width) if i < text_columns else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    )
    return "\n".join(f"  {line}".rstrip() for line in lines)


def _estimate(estimate: dict[str, int]) -> str:
    from gatewright.compiler.targets.cells import RESOURCE_NAMES

    cells = ", ".join(f"{estimate[key]:,} {name}" for key, name in RESOURCE_NAMES.items() if estimate[key])
    frame, interval = estimate["frame_cycles"], estimate["interval_cycles"]
    return f"Estimate: {frame:,} cycles for a frame, one every {interval:,}; {cells}."


def _macs(macs: dict[str, int]) -> str:
    return f"{macs['hardware']:,} MACs in hardware, {macs['host']:,} on the host."


def _names(layers: Iterable[str]) -> dict[str, str]:
    from gatewright.report.names import short_names

    return {name: one_line(short) for name, short in short_names(layers).items()}


def _manifest(design: "Design") -> "Manifest":
    from gatewright.driver.manifest_file import read_manifest

    return read_manifest(design.path)


def _accuracy(manifest: "Manifest") -> list[str]:
    from gatewright.report.accuracy import summary, wide_tensors

    if not (accuracy := manifest.accuracy):
        return []
    return [summary(accuracy), wide_tensors(accuracy)] if accuracy.wide else [summary(accuracy)]


def compiled(design: "Design") -> str:
    manifest = _manifest(design)
    headings = {"cycles": "cycles", "lut": "LUTs", "dsp": "DSPs", "bram18": "BRAM18"}
    keys = [key for key in headings if key in manifest.layers[0].estimate]
    names = _names(layer.label for layer in manifest.layers)
    rows = [
        (
            names[layer.label],
            layer.op,
            "" if layer.signal_to_error_db is None else f"{layer.signal_to_error_db:.1f}",
            *(layer.estimate[key] for key in keys),
        )
        for layer in manifest.layers
    ]
    lines = [
        table([("layer", "op", "signal to error, dB", *map(headings.get, keys)), *rows], text_columns=2),
        f"Wrote {design.path}: module {manifest.top} for {manifest.board} "
        f"at {manifest.clock_mhz:g} MHz, {manifest.headline}. {manifest.architecture_reason}",
        _macs(asdict(manifest.macs))
        + (f" The host runs {_counted(manifest.host_ops)}." if manifest.host_ops else ""),
        ("The Verilog form of this plan would take this. " if manifest.language == "hls" else "")
        + _estimate(asdict(manifest.estimate)),
        *_accuracy(manifest),
    ]
    if split := manifest.accuracy and manifest.accuracy.split:
        lines.append(
            f"To keep that, these layers have two codes for each value: {', '.join(_names(split).values())}."
        )
    lines.append(f"More is in {design.path / 'report.html'}.")
    return "\n".join(lines + [f"Warning: {warning}" for warning in manifest.warnings])


def _counted(names: Iterable[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(names).items())


def checked(result: "Check") -> str:
    from gatewright.passes.partition.host_split import causes

    survey = result.survey
    places = {"Hardware": survey.hardware, "Host": survey.host}
    lines = [
        f"{place}: {_counted(note.op_type for note in notes) or 'nothing'}."
        for place, notes in places.items()
    ]
    lines.append(_macs(survey.to_dict()["macs"]))
    lines += [f"Refused: {cause}" for cause in causes(survey.refused)]
    if result.fits:
        lines.append(f"It fits {result.fit['board']} {result.speed}. {result.fit['architecture_reason']}")
        lines.append(_estimate(result.fit["estimate"]))
    elif result.fits is False:
        lines.append(f"It does not fit {result.fit['board']}. {result.fit['reason']}")
    return "\n".join(lines)


def verified(result: "Verification", design: "Design") -> str:
    manifest = _manifest(design)
    clock_mhz = manifest.clock_mhz
    lines = [
        f"{'Exact' if result.ok else 'FAILED'}: {result.mismatches:,} of {result.values:,} output values and "
        f"{result.inner_mismatches:,} of {result.inner_values:,} inner ones differ from onnxruntime"
        f"{', under random stalls' if result.stalled else ''}."
    ]
    if result.ok:
        lines += _accuracy(manifest)
        lines.append(
            f"{result.frames} frames, in which {result.constant_fraction:.1%} of the output is one constant."
        )
    if result.ok and result.interval_cycles:
        cycles = {
            "frame": result.frame_cycles,
            "frame to frame": result.interval_cycles,
            "line latency": result.line_latency_cycles,
        }
        rows = [(name, count, f"{count / clock_mhz / 1000:.4f}") for name, count in cycles.items() if count]
        lines.append(table([("", "cycles", f"ms at an assumed {clock_mhz:g} MHz"), *rows]))
    return "\n".join(
        [*lines, *([str(result.first_mismatch)] if result.first_mismatch else []), *result.problems]
    )


def evaluated(result: "Evaluation") -> str:
    from gatewright.report.accuracy import scores

    rows = [
        (
            one_line(each.name),
            each.source,
            each.compiled,
            f"{each.agreement:.1%}",
            f"{each.signal_to_error_db:.1f}",
        )
        for each in result.most_changed
    ]
    header = "changed most", "source", "compiled", "agreement", "signal to error, dB"
    return f"{table([header, *rows], text_columns=3)}\n{scores(result.to_dict())}"


def profiled(profile: list[dict[str, Any]]) -> str:
    from gatewright.compiler.targets.profile import ACTIVITIES, bytes_read

    _, *waits = ACTIVITIES
    header = "layer", "op", "bound by", "cycles", "array use", "DDR KiB read", "written"
    names = _names(row["layer"] for row in profile)
    rows = [
        (
            names[row["layer"]],
            row["op"],
            row["bound"],
            row["cycles"],
            f"{row['utilisation']:.1%}",
            bytes_read(row) // 1024,
            row["stored_bytes"] // 1024,
            *(row.get(wait, 0) for wait in waits),
        )
        for row in profile
    ]
    first, *others = (ACTIVITIES[wait] for wait in waits)
    return table([(*header, f"waits: {first}", *others), *rows], text_columns=3)


def synthesised(result: "Synthesis", design: "Design") -> str:
    from gatewright.compiler.targets.cells import RESOURCE_NAMES
    from gatewright.runtime.synthesis.cell_delay import period_ns

    rows = [
        (name, getattr(result, key), result.estimate[key], result.budget[key])
        for key, name in RESOURCE_NAMES.items()
    ]
    depths = []
    for clock, levels in result.logic_levels.items():
        depths.append(
            f"Paths on {clock}: at most {levels} LUTs and {result.carry_chains[clock]} carry chain(s)."
        )
        if delay := result.cell_delay_ns.get(clock):
            share = delay / period_ns(clock, _manifest(design).clock_mhz)
            depths[-1] += f" Their cells take {delay:.2f} ns, or {share:.0%} of the period, before any wire."
    verdict = "It fits the board." if result.fits else "It does NOT fit the board."
    return "\n".join([table([("", f"Yosys {result.yosys}", "estimate", "budget"), *rows]), *depths, verdict])


def exported(facts: dict[str, Any]) -> str:
    lines = [
        f"Wrote {facts['output']}, from codes / {facts['input_divisor']} to codes, with channels last.",
        "A real value is (code - zero_point) x scale. Both are in the file's metadata, and in --json.",
    ]
    return "\n".join(lines + [f"Left out: {_counted(facts['host_ops'])}."] * bool(facts["host_ops"]))


def optimised(result: "OptResult") -> str:
    rows = [
        (step.name, step.nodes_before, step.nodes_after, "" if step.error is None else f"{step.error:.1e}")
        for step in result.passes
    ]
    outcome = f"FAILED: {result.problem}" if result.equivalent is False else f"Wrote {result.output}."
    return f"{table([('pass', 'nodes before', 'after', 'error'), *rows])}\n{outcome}"
