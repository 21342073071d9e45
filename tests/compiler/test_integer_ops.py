"""The IR's meaning in ONNX is the reference for all hardware, so here it meets plain Python."""

import shutil
import subprocess
import sys
from fractions import Fraction
from math import floor

import numpy as np
import onnx
import pytest
from graphs import Maker, random_case
from hypothesis import given, settings
from hypothesis import strategies as st

from gatewright.compiler.ir import ops
from gatewright.compiler.ir.export import to_onnx
from gatewright.compiler.ir.graph import Graph, Tensor
from gatewright.compiler.ir.ops import Requantize, Window
from gatewright.compiler.ir.reference import run_model
from gatewright.element_type import UINT8
from gatewright.errors import InvalidGraphError

ALL_CODES = Tensor("x", 1, 256, 1, UINT8)


def one(value):
    return np.array([value], np.int64)


def evaluate(op, *codes):
    graph = Graph(list(op.inputs), [op], [op.output])
    feeds = {
        tensor.name: np.asarray(values, np.uint8)[None]
        for tensor, values in zip(op.inputs, codes, strict=True)
    }
    return run_model(to_onnx(graph), feeds)[op.name][0]


def random_feeds(graph, seed=0):
    random = np.random.default_rng(seed)
    return {
        x.name: random.integers(0, x.max_code + 1, (1, x.channels, x.height, x.width), x.type.dtype)
        for x in graph.inputs
    }


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.data(), st.integers(0, 40), st.booleans(), st.integers(-9, 9), st.integers(0, 255))
def test_requantize_is_exact_arithmetic(data, shift, ties_to_even, weight, zero):
    multipliers = st.integers(-(2**shift), 2**shift) | st.just(2**shift // 2)
    multiplier, slope = data.draw(multipliers), data.draw(st.none() | multipliers)
    bias = data.draw(st.integers(-1200, 1200))
    negative = None if slope is None else one(slope)
    scaling = Requantize(one(bias), one(multiplier), shift, one(zero), 2, 250, negative, ties_to_even)

    def expected(code):
        total = code * weight + bias
        exact = Fraction(total * (slope if slope is not None and total < 0 else multiplier), 2**shift)
        return min(max((round(exact) if ties_to_even else floor(exact + Fraction(1, 2))) + zero, 2), 250)

    actual = evaluate(ops.Add("y", (ALL_CODES,), scaling, np.array([[weight]])), [[range(256)]])
    assert actual.ravel().tolist() == [expected(code) for code in range(256)]


def test_a_convolution_pads_each_channel_with_its_own_zero():
    scaling = Requantize(one(0), one(1), 0, one(100))
    weights = np.ones((1, 2, 3, 3), np.int8)
    op = ops.Conv(
        "y",
        (Tensor("x", 1, 1, 2, UINT8),),
        scaling,
        weights,
        np.array([10, 200]),
        Window((3, 3), pads=(1, 1, 1, 1)),
    )
    assert evaluate(op, [[[13]], [[204]]]).item() == 100 + 3 + 4


def test_depth_to_space_and_patches_undo_each_other():
    codes = np.arange(2 * 4 * 6).reshape(2, 4, 6)
    patches = ops.Im2col("p", (Tensor("x", 4, 6, 2, UINT8),), Window((2, 3), (2, 3)), np.zeros(2, np.int64))
    blocks = evaluate(patches, codes)
    assert blocks[:4, 0, 0].tolist() == [0, 24, 1, 25]
    assert np.array_equal(evaluate(ops.DepthToSpace("y", (patches.output,), (2, 3)), blocks), codes)


def test_taps_that_only_see_the_border_can_go():
    maker = Maker(1, height=2, width=1, channels=3)
    maker.conv(maker.graph.inputs[0], Window((5, 3), pads=(2, 1, 2, 1)))
    (op,) = maker.graph.ops
    codes = random_feeds(maker.graph)["x"][0]
    assert op.without_idle_taps().window == Window((3, 1), pads=(1, 0, 1, 0))
    assert np.array_equal(evaluate(op.without_idle_taps(), codes), evaluate(op, codes))


@pytest.mark.parametrize("seed", range(40))
def test_optimisation_changes_no_tensor(seed):
    graph, _ = random_case(seed)
    model, names = to_onnx(graph), [op.name for op in graph.ops]
    onnx.checker.check_model(model, full_check=True)
    plain = run_model(model, random_feeds(graph), names, optimise=False)
    for extra in ((), names):
        assert all(
            np.array_equal(plain[name], codes)
            for name, codes in run_model(model, random_feeds(graph), extra).items()
        )
    assert [plain[op.name].shape[1:] for op in graph.ops] == [
        (t.channels, t.height, t.width) for t in (op.output for op in graph.ops)
    ]


@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")
def test_a_cpu_without_vnni_gives_the_same_codes(tmp_path):
    maker = Maker(3, height=8, width=8, channels=16)
    x = maker.graph.inputs[0]
    weights = maker.random.choice([-128, 127, 127], (8, 16, 3, 3)).astype(np.int8)
    y = maker.accumulating(
        ops.Conv, [x], 8, weights, maker.codes(x), Window((3, 3), pads=(1, 1, 1, 1)), spread=0.1
    )
    maker.graph.outputs = [maker.squeeze_excite(maker.residual(y))]
    onnx.save(to_onnx(maker.graph), tmp_path / "model.onnx")
    feeds = random_feeds(maker.graph)
    np.save(tmp_path / "x.npy", feeds["x"])
    script = (
        "import numpy, onnxruntime; session = onnxruntime.InferenceSession('model.onnx');"
        "numpy.save('y.npy', session.run(None, {'x': numpy.load('x.npy')})[0])"
    )
    subprocess.run(["valgrind", "-q", "--tool=none", sys.executable, "-c", script], cwd=tmp_path, check=True)
    (native,) = run_model(to_onnx(maker.graph), feeds).values()
    assert len(np.unique(native)) > 5
    assert np.array_equal(np.load(tmp_path / "y.npy"), native)


def test_the_verifier_names_what_is_wrong():
    table = np.arange(256, dtype=np.uint8)
    first, second = (ops.Lookup(name, (ALL_CODES,), table) for name in "ab")
    for graph, problem in (
        (Graph([ALL_CODES], [first, second], [first.output]), "nothing uses 'b'"),
        (Graph([ALL_CODES], [first, first], [first.output]), "'a' is defined twice"),
        (Graph([], [first], [first.output]), "used before it is defined"),
        (Graph([ALL_CODES], [ops.Lookup("c", (ALL_CODES,), table[:9])], []), "Lookup 'c': needs an entry"),
    ):
        with pytest.raises(InvalidGraphError, match=problem):
            graph.verify()


def test_a_sum_that_could_overflow_is_refused():
    with pytest.raises(InvalidGraphError, match="overflow 32 bits"):
        ops.Add("y", (ALL_CODES,), Requantize(one(0), one(1), 0, one(0)), np.array([[2**24]])).infer()


def test_a_graph_prints_one_line_for_each_op():
    pool = ops.MaxPool("pool", (Tensor("x", 4, 6, 2, UINT8),), Window((2, 2), (2, 2)))
    assert str(Graph(list(pool.inputs), [pool], [pool.output])).splitlines() == [
        "input 'x': u8[4x6x2]",
        "'pool': u8[2x3x2] = MaxPool('x', window=(kernel 2x2, strides 2x2, pads (0, 0, 0, 0)))",
        "output 'pool'",
    ]
