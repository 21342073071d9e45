"""Sentences on accuracy, for the page and the command line."""

from collections.abc import Mapping
from typing import Any

from gatewright.compiler.ir.lowered import describe_samples
from gatewright.driver.manifest import AccuracyEntry
from gatewright.passes.accuracy.figure import EXACT_DB

MOST_NAMED = 6


def summary(accuracy: AccuracyEntry) -> str:
    decibels, samples = (
        accuracy.signal_to_error_db,
        describe_samples(accuracy.samples, accuracy.basis),
    )
    figure = "no difference" if decibels >= EXACT_DB else f"{decibels:.1f} dB of signal to error"
    return f"Against the source model: {figure}, on {samples}."


def wide_tensors(accuracy: AccuracyEntry) -> str:
    names, cost = accuracy.wide, accuracy.wide_cost
    more = f", and {len(names) - MOST_NAMED} more that the manifest names" * (len(names) > MOST_NAMED)
    return (
        f"These tensors have 16 bits: {', '.join(map(repr, names[:MOST_NAMED]))}{more}. "
        f"That adds {cost['macs']:.0%} to the multiplications and {cost['bytes']:.0%} to the maps' bytes."
    )


def scores(evaluation: Mapping[str, Any]) -> str:
    source, compiled = evaluation["source"], evaluation["compiled"]
    text = (
        f"On {evaluation['samples']:,} samples the two agree to {evaluation['agreement']:.1%}, "
        f"with {evaluation['signal_to_error_db']:.1f} dB of signal to error."
    )
    if source is None or compiled is None:
        return f"{text} No label scored them."
    change = f"{100 * (compiled - source):+.2f} points"
    return f"{evaluation['metric']}: source {source:.2%}, compiled {compiled:.2%} ({change}). {text}"
