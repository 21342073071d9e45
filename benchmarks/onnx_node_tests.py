"""ONNX's own backend node tests of the supported ops, through the import and the rewrites.

    python benchmarks/onnx_node_tests.py [--verbose]

Weights and other parameters are bound as constants. A test agrees if the float layers that stand for the
hardware give its expected outputs, and the integer model then builds and follows them. Otherwise it must be
refused by name. Exits 1 if one does neither.
"""

import argparse
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

from gatewright.compiler.reference import run_model
from gatewright.errors import GatewrightError
from gatewright.passes import lower, opt, survey
from gatewright.passes.importers import HANDLERS
from gatewright.passes.importers.unary import TABLE_OPS
from gatewright.passes.prepare.expand_qoperators import FLOAT_OPS
from gatewright.passes.protos import replace_all
from gatewright.passes.rewrite import REWRITES

JOINING_OPS = {"Add", "Sub", "Mul", "Sum", "Mean", "Concat"}
# The hardware has these only as steps inside a spelled-out function.
STEPS_ONLY = {
    "Cast",
    "Where",
    "And",
    "Or",
    "Not",
    "Equal",
    "Greater",
    "GreaterOrEqual",
    "Less",
    "LessOrEqual",
}
# The integer result must be this near, as a share of the largest value in play. Near a table's pole or
# jump, half an input code makes any difference, so there only most of the values must be.
INTEGER_TOLERANCE, TABLE_SHARE = 0.02, 0.9


def supported_cases() -> Iterator[TestCase]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        nodes = case.model.graph.node
        if (
            len(nodes) == 1
            and nodes[0].op_type in {*HANDLERS, *FLOAT_OPS} - STEPS_ONLY
            and "_expanded" not in case.name
        ):
            yield case


def as_array(value: object) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def bind_constants(case: TestCase) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The test's model with only its feature maps left as inputs, and their values."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph, feeds, kept = model.graph, {}, []
    for value, data in zip(case.model.graph.input, case.data_sets[0][0], strict=True):
        if not value.type.HasField("tensor_type"):
            return model, {}
        array, op_type = as_array(data), graph.node[0].op_type
        joins = op_type in JOINING_OPS and all(array.shape == other.shape for other in feeds.values())
        if not feeds or joins:
            feeds[value.name] = array
            kept.append(value)
        else:
            graph.initializer.append(numpy_helper.from_array(array, value.name))
    replace_all(graph.input, kept)
    return model, feeds


def judge(case: TestCase) -> tuple[str, str]:
    """Whether the test "agrees", is "refused" or "differs", and why."""
    model, feeds = bind_constants(case)
    is_table = model.graph.node[0].op_type in (*TABLE_OPS, "Round", "Floor")
    try:
        if refused := survey(model).refused:
            return "refused", str(refused[0])
        layers = run_model(opt(model, [REWRITES[0].name]).model, feeds)
        integers = run_model(lower(model, feeds).model, feeds)
    except GatewrightError as error:
        return "refused", str(error)
    for value, data in zip(model.graph.output, case.data_sets[0][1], strict=True):
        expected = as_array(data).astype(np.float64)
        for stage, results in (("float", layers), ("integer", integers)):
            actual = results[value.name].astype(np.float64)
            if actual.shape != expected.shape:
                return "differs", f"the {stage} result has the shape {actual.shape}, not {expected.shape}"
            largest = max(np.abs(values.astype(np.float64)).max() for values in (expected, *feeds.values()))
            slack = (
                INTEGER_TOLERANCE * largest
                if stage == "integer"
                else 1e-5 * largest + 1e-3 * np.abs(expected)
            )
            if np.mean(np.abs(actual - expected) <= slack) < (
                TABLE_SHARE if stage == "integer" and is_table else 1
            ):
                return "differs", f"the {stage} result is off by {np.abs(actual - expected).max():.3g}"
    return "agrees", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--verbose", action="store_true", help="print the reason of every refusal")
    verbose = parser.parse_args().verbose
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case in supported_cases():
        verdict, reason = judge(case)
        counts[case.model.graph.node[0].op_type][verdict] += 1
        if verdict == "differs" or (verbose and reason):
            print(f"{case.name} {verdict}: {reason}", file=sys.stderr)
    total = sum(counts.values(), Counter())
    print("| op | agree | refused | differ |\n|---|---|---|---|")
    for name, count in [*sorted(counts.items()), ("all", total)]:
        print(f"| {name} | {count['agrees']} | {count['refused']} | {count['differs']} |")
    return int(total["differs"] > 0)


if __name__ == "__main__":
    sys.exit(main())
