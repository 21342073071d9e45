"""The simulated engine against onnxruntime, under random delays of its memory."""

import importlib.util
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from engines import PACKED, PLAIN, WIDE, build_engine, verified, wide_case
from graphs import Maker, product_far_from_zero, random_case

import gatewright
from gatewright.compiler.engine import design_engine
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.graph import Graph, Tensor
from gatewright.compiler.ir.ops import Requantize, Window
from gatewright.compiler.targets.boards import load_board
from gatewright.element_type import UINT8, UINT16
from gatewright.testing import random_samples

ENGINES = pytest.mark.parametrize("engine", [PLAIN, PACKED, WIDE], ids=lambda engine: engine.name)


@ENGINES
@pytest.mark.parametrize("kind", Maker.KINDS)
def test_each_kind_of_op(tmp_path, engine, kind):
    verified(Maker(3, 9, 12, 3).chain([kind]), tmp_path, engine)


@ENGINES
@pytest.mark.parametrize("seed", range(8))
def test_random_networks(tmp_path, engine, seed):
    verified(wide_case(seed) if seed % 2 else random_case(seed)[0], tmp_path, engine)


@pytest.mark.parametrize("engine", [PACKED, WIDE], ids=lambda engine: engine.name)
@pytest.mark.parametrize("weight", [-128, -127, 127])
def test_extreme_products_do_not_spill_between_the_lanes_of_a_dsp(tmp_path, weight, engine):
    maker = Maker(0, 2, 3, 24, 8)
    weights = np.full((32, 24, 1, 1), weight, np.int8)
    weights[1::4] = 127
    x = maker.accumulating(
        ops.Conv, maker.graph.inputs, 32, weights, np.zeros(24, np.int64), Window(), spread=1
    )
    maker.graph.outputs = [x]
    design = build_engine(maker.graph, tmp_path, engine)
    assert design.verify(np.array([0, 255], np.uint8).repeat(144).reshape(2, 24, 2, 3)).ok


@ENGINES
@pytest.mark.parametrize(
    ("size", "inputs", "window", "groups", "largest"),
    [
        (9, 40, Window((3, 3), pads=(1, 1, 1, 1)), 1, 7),
        (7, 20, Window((5, 5), pads=(2, 1, 2, 3)), 20, 127),
        (3, 600, Window((3, 3), pads=(0, 1, 0, 1)), 1, 127),
        (40, 8, Window((2, 2), dilations=(36, 36)), 1, 127),
    ],
    ids=["four bits", "paired taps", "more weights than the ring", "a window larger than the buffer"],
)
def test_each_form_of_weights(tmp_path, engine, size, inputs, window, groups, largest):
    maker = Maker(0, size, size, inputs, 8)
    weights = maker.integers(-largest, largest, 20, inputs // groups, *window.kernel).astype(np.int8)
    zeros = np.full(inputs, 100)
    maker.graph.outputs = [
        maker.accumulating(ops.Conv, maker.graph.inputs, 20, weights, zeros, window, groups)
    ]
    assert verified(maker.graph, tmp_path, engine)[1].constant_fraction < 0.7


@pytest.mark.parametrize("ties_to_even", [False, True])
@pytest.mark.parametrize("shift", [0, 1, 4, 15, 16, 17, 33, 44])
def test_rescaling_rounds_and_clips_at_every_shift(tmp_path, shift, ties_to_even):
    """Sums of up to 29 bits, with ties in the first channels and far out of range in the last."""
    weight = 1 << min(max(shift - 2, 0), 21)
    weights = np.array([[weight] * 6 + [weight + 1, -weight]])
    unit = max((1 << shift) // weight // 2, 1)
    multiplier = np.array([1, 3, 1, 5, 2**19 - 1 >> max(shift - 25, 0), 1, 1, 300]) * unit
    zero = np.array([128, 127, -700, 0, 128, 900, 5, 128])
    scaling = Requantize(
        -128 * weights[0], multiplier, shift, zero, 2, 250, -multiplier[::-1].copy(), ties_to_even
    )
    graph = Graph([Tensor("x", 16, 16, 8, UINT8)])
    graph.outputs = [graph.add(ops.Add("y", tuple(graph.inputs), scaling, weights))]
    assert verified(graph, tmp_path)[1].constant_fraction < 0.7


def test_a_product_of_ranges_far_from_zero(tmp_path):
    assert verified(product_far_from_zero(), tmp_path)[1].constant_fraction < 0.5


def test_channels_stuck_at_either_end_may_have_any_zero(tmp_path):
    scaling = Requantize(np.zeros(3, np.int64), np.ones(3, np.int64), 0, np.array([-50_000, 0, 70_000]))
    graph = Graph([Tensor("x", 4, 4, 3, UINT8)])
    graph.outputs = [graph.add(ops.Add("y", tuple(graph.inputs), scaling, np.ones((1, 3), np.int64)))]
    verified(graph, tmp_path)


@ENGINES
def test_two_inputs_that_broadcast_both_ways(tmp_path, engine):
    maker = Maker(1, 5, 7, 1, 8)
    maker.graph.inputs.append(Tensor("vector", 1, 1, 19, UINT8))
    mask, vector = maker.graph.inputs
    spread = maker.sum(vector, mask)
    maker.graph.outputs = [maker.product(maker.product(spread, spread), mask)]
    verified(maker.graph, tmp_path, engine)


def test_terms_that_lie_unevenly_are_not_summed_over_all_between(tmp_path):
    def uneven_sum(channels, size):
        maker = Maker(1, size, size, channels, 8)
        maker.graph.inputs = [
            Tensor("x", size, size, channels, UINT16),
            Tensor("peak", size, size, 1, UINT16),
        ]
        weights = np.outer([30_001, -20_003], np.ones(channels, np.int64))
        maker.graph.outputs = [maker.accumulating(ops.Add, maker.graph.inputs, channels, weights)]
        return maker.graph

    few, many = (design_engine(uneven_sum(each, 20), load_board("kv260")) for each in (400, 1600))
    assert many.frame_cycles < 5 * few.frame_cycles
    verified(uneven_sum(200, 3), tmp_path)


def test_the_pools_of_a_spatial_pyramid_grow_from_one_another(tmp_path):
    maker = Maker(0, 9, 12, 8, 8)
    pools = [
        maker.add(ops.MaxPool, maker.graph.inputs, Window((2 * n + 1,) * 2, pads=(n,) * 4)) for n in (1, 2, 3)
    ]
    maker.graph.outputs = [maker.add(ops.Concat, pools)]
    layers = verified(maker.graph, tmp_path)[0].manifest["layers"]
    assert [layer["reads"] for layer in layers[1:3]] == [[pool.name] for pool in pools[:2]]


@ENGINES
def test_views_of_views(tmp_path, engine):
    maker = Maker(2, 3, 4, 12, 8)
    x = maker.add(ops.DepthToSpace, [maker.residual(maker.graph.inputs[0])], (2, 2))
    x = maker.add(ops.Upsample, [maker.add(ops.Concat, [x, x])], (1, 3))
    maker.graph.outputs = [maker.conv(maker.add(ops.Flatten, [x]), Window()), x]
    verified(maker.graph, tmp_path, engine)


@pytest.mark.parametrize("index", range(24))
def test_the_awkward_graphs(shared, tmp_path, index):
    path = sorted((shared / "cases").glob("*.onnx"))[index]
    model = onnx.load(path)
    design = gatewright.compile(
        path, tmp_path / "out", board="pynq-z2", calib=random_samples(model, 8), engine=PACKED
    )
    assert design.verify(random_samples(model, 1, seed=1), stall=True).ok


@ENGINES
def test_stores_of_short_runs_take_the_estimated_cycles(tmp_path, engine):
    maker = Maker(0, 16, 300, 8, 8)
    maker.graph.outputs = [maker.add(ops.Upsample, [maker.graph.inputs[0]], (3, 3))]
    design = build_engine(maker.graph, tmp_path, engine)
    estimate = design.manifest["estimate"]["frame_cycles"]
    assert design.verify().frame_cycles == pytest.approx(estimate, rel=0.03)


@pytest.mark.slow
def test_a_narrow_yolo_on_the_pynq_preset_takes_the_estimated_cycles(tmp_path):
    spec = importlib.util.spec_from_file_location(
        "yolo", Path(__file__).parents[2] / "examples/yolo/networks.py"
    )
    spec.loader.exec_module(yolo := importlib.util.module_from_spec(spec))
    model = yolo.yolov3_tiny(width=0.25, classes=2, size=96)
    design = gatewright.compile(
        model, tmp_path / "out", board="pynq-z2", calib=random_samples(model, 2), arch="engine", min_db=0
    )
    result = design.verify(stall=True)
    assert result.ok, result
    assert result.constant_fraction < 0.2
    assert result.frame_cycles == pytest.approx(design.manifest["estimate"]["frame_cycles"], rel=0.03)
    assert sum(row["cycles"] for row in result.profile) == pytest.approx(result.frame_cycles, abs=500)
    peak = design.manifest["engine"]["macs_per_clock"]
    assert sum(row["macs"] for row in result.profile) <= peak * sum(row["busy"] for row in result.profile)


def test_a_changed_weight_is_found_in_its_layer(tmp_path):
    graph = Maker(5, 6, 6, 2, 8).chain(["conv", "conv"])
    changed = replace(
        graph, ops=[graph.ops[0], replace(graph.ops[1], weights=graph.ops[1].weights[::-1] // 2)]
    )
    program = (build_engine(changed, tmp_path).path / "program.bin").read_bytes()
    design = build_engine(graph, tmp_path)
    (design.path / "program.bin").write_bytes(program)
    result = design.verify()
    assert result.mismatches and result.first_mismatch.layer == "t1"
