"""A compile keeps the model's accuracy, says truly how much, or fails."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from engines import PLAIN
from passes.builders import floats, model_of

import gatewright
from gatewright import AccuracyError, GatewrightError
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.reference import run_model
from gatewright.driver import Codec
from gatewright.passes import Options, lower, opt
from gatewright.passes.partition.assemble import float_model
from gatewright.passes.quantize import precision, splitting, widening
from gatewright.passes.rewrite.base import import_network
from gatewright.passes.rewrite.fuse import Fuse
from gatewright.testing import assert_equivalent, random_samples, signal_to_error_db

RANDOM = np.random.default_rng(0)
SPREAD = floats(0.02, 0.3, 4, 60).reshape(4, 1, 1)


def build(model, folder, calib=None, **options):
    calib = random_samples(model, 16) if calib is None else calib
    return gatewright.compile(model, folder / "out", board="ku3p", calib=calib, **options)


def two_convs(inputs="float[1,3,8,10] x"):
    return model_of("a = Conv(x, v) r = Relu(a) y = Conv(r, w)", inputs, v=(4, 3, 3, 3), w=(2, 4, 1, 1))


def uneven_channels(activation):
    """Through an activation, a squeeze-excite and a residual sum. The last layer evens them out again."""
    body = f"""c = Conv<pads=[1,1,1,1]>(x, v) s = Mul(c, spread) a = {activation}(s)
        m = GlobalAveragePool(a) n = Div(m, spread) e = Conv(n, u) g = Sigmoid(e) p = Mul(a, g)
        r = Add(p, a) d = Div(r, spread) y = Conv(d, w)"""
    return model_of(body, v=(4, 4, 3, 3), u=(4, 4, 1, 1), w=(3, 4, 1, 1), spread=SPREAD, opset=20)


@pytest.mark.parametrize("activation", ["HardSwish", "Mish", "Gelu", "Elu"])
def test_channels_keep_their_own_scales(activation):
    model = uneven_channels(activation)
    lowered = lower(model, random_samples(model, 32))
    assert any(isinstance(op, ops.Lookup) and op.table.ndim == 2 for op in lowered.graph.ops)
    assert signal_to_error_db(model, lowered.model, random_samples(model, 8, seed=1))["y"] > 27


@pytest.mark.parametrize(
    "options",
    [
        {"pixels_per_clock": 2},
        {"pixels_per_clock": 1 / 4},
        {"lang": "hls", "pixels_per_clock": 1 / 2},
        {"engine": PLAIN},
    ],
    ids=str,
)
def test_their_tables_are_exact_in_hardware(tmp_path, options):
    assert build(uneven_channels("HardSwish"), tmp_path, **options).verify(stall=True).ok


@pytest.mark.parametrize("activation", ["HardSwish(c)", "Relu(c)", "Identity(c)"])
def test_a_split_changes_nothing_in_float(activation):
    body = f"""c = Conv(x, v) a = {activation} m = GlobalAveragePool(a) e = Conv(m, u) g = Sigmoid(e)
        p = Mul(a, g) y = Conv<group=4, pads=[1,1,1,1]>(p, w)"""
    model = model_of(body, v=(4, 4, 3, 3), u=(4, 4, 1, 1), w=(4, 1, 3, 3))
    network = Fuse().apply(import_network(model))
    (candidate,) = splitting.candidates(network.graph)
    wider = splitting.split(network, candidate, np.array([[-0.2] * 4, [0.3] * 4]))
    assert wider.graph.ops[-1].inputs[0].channels == 8
    assert_equivalent(model, float_model(wider))


def test_a_map_with_rare_peaks_is_split_where_that_pays(monkeypatch):
    body = """x = Cast<to=1>(raw) c = Conv(x, blur) a = HardSwish(c)
        d = Conv(a, v) t = Tanh(d) e = Conv(t, u) y = Conv(e, w)"""
    constants = {"v": (16, 1, 1, 1), "u": (16, 16, 1, 1), "w": (2, 16, 1, 1)}
    model = model_of(body, "uint8[1,1,32,32] raw", blur=floats(0.31, 0.73).reshape(1, 1, 1, 2), **constants)
    data = RANDOM.integers(0, 3, (32, 1, 32, 32)) + 250 * (RANDOM.random((32, 1, 32, 32)) < 0.003)
    lowered = lower(model, data)
    monkeypatch.setattr(precision, "TOLERATED_NOISE", np.inf)
    monkeypatch.setattr(widening, "RUINOUS", np.inf)
    assert lowered.split == ("a.hw",)
    assert lowered.accuracy.decibels > lower(model, data).accuracy.decibels + 6


def test_wide_layers_share_a_table_where_a_stream_has_no_room(tmp_path):
    body = "c = Conv(x, v) a = HardSwish(c) d = Conv(a, u) t = Tanh(d) y = Conv(t, w)"
    model = model_of(body, v=(200, 4, 1, 1), u=(8, 200, 1, 1), w=(2, 8, 1, 1))
    board = tmp_path / "small.toml"
    board.write_text(
        'family = "xc7"\npart = "x"\nclock_mhz = 100\nlut = 5000\nff = 9000\ndsp = 20\nbram18 = 8\nuram = 0'
    )
    options = {"board": board, "pixels_per_clock": 1 / 512}
    design = gatewright.compile(model, tmp_path / "out", calib=random_samples(model, 16), **options)
    assert "over 128 channel(s) share one table" in design.manifest["architecture_reason"]
    assert design.manifest["accuracy"]["signal_to_error_db"] > 25
    assert gatewright.check(model, **options).fits


def test_one_sample_outside_the_fit_is_held_against_what_is_usual():
    model = model_of("c = Conv(x, w, b) g = GlobalAveragePool(c) y = Flatten(g)", w=(6, 4, 3, 3), b=(6,))
    accuracy = lower(model, RANDOM.random((6, 4, 1, 1)) * RANDOM.random((6, 4, 8, 10))).accuracy
    assert accuracy.samples == 1 and 15 < accuracy.decibels < 50


def test_features_in_different_units():
    centre, unit = floats(0, 1000, 1e5, 2020), floats(1e-3, 50, 1e5, 1)
    model = model_of(
        "s = Sub(x, c) d = Div(s, u) y = MatMul(d, w)", "float[1,4] x", c=centre, u=unit, w=(4, 3)
    )
    data = (RANDOM.uniform(-1, 1, (96, 4)) * unit + centre).astype(np.float32)
    assert signal_to_error_db(model, lower(model, data[:64]).model, data[64:])["y"] > 28


def test_the_figure_is_from_samples_that_the_fit_never_saw():
    model = two_convs()
    data = random_samples(model, 16)["x"]
    lowered = lower(model, data)
    assert (lowered.accuracy.samples, lowered.accuracy.basis) == (4, "held-out")
    data[2::4] = random_samples(model, 4, seed=1)["x"]
    other = lower(model, data)
    assert other.model == lowered.model and other.accuracy.examples[0].decibels > 25
    assert {example.name for example in other.accuracy.examples} <= {f"sample {n}" for n in (2, 6, 10, 14)}


def test_a_ruined_model_fails_and_writes_nothing(tmp_path):
    # The small part that the last layer digs out is below one step of the large one.
    large = RANDOM.normal(size=(1, 3, 1, 1)).astype(np.float32)
    small = RANDOM.normal(size=(1, 3, 1, 1)).astype(np.float32) / 1000
    body = "twins = Conv(x, v) pooled = MaxPool<kernel_shape=[2,2]>(twins) y = Conv(pooled, w)"
    model = model_of(
        body, "float[1,3,8,8] x", v=np.r_[large, large + small], w=floats(1, -1).reshape(1, 2, 1, 1)
    )
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "calib.npy", random_samples(model, 16)["x"])
    command = [sys.executable, "-m", "gatewright", "compile", "model.onnx", "-o", "out", "--board", "ku3p"]
    done = subprocess.run([*command, "--calib", "calib.npy"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and not (tmp_path / "out").exists()
    assert "The layers that lose most:\n  'y.hw'" in done.stderr and "--min-db" in done.stderr
    with pytest.raises(AccuracyError):
        gatewright.export(model, calib=random_samples(model, 16))
    assert build(model, tmp_path, min_db=-100).manifest["accuracy"]["signal_to_error_db"] < 3


def test_the_bar_moves_up_too_and_verify_repeats_the_figure(tmp_path):
    with pytest.raises(AccuracyError, match="The bar is 90 dB"):
        build(two_convs(), tmp_path, min_db=90)
    figure = build(two_convs(), tmp_path, engine=PLAIN).manifest["accuracy"]["signal_to_error_db"]
    command = [sys.executable, "-m", "gatewright", "verify", tmp_path / "out"]
    assert f"{figure} dB of signal to error" in subprocess.check_output(command, text=True).splitlines()[1]
    assert json.loads(subprocess.check_output([*command, "--json"]))["signal_to_error_db"] == figure


def test_a_large_frame_is_measured_on_tiles():
    model = two_convs("float[1,3,H,W] x")
    lowered = lower(model, RANDOM.random((2, 3, 1100, 4000), np.float32), Options((1, 3, 1100, 4000)))
    assert lowered.accuracy.decibels > 25
    assert lowered.accuracy.examples[0].inputs["x"].shape == (1, 3, 320, 320)


def test_a_selecting_tail_is_measured_ahead_of_its_choice():
    model = model_of("c = Conv(x, w) y = ArgMax<axis=1>(c)", outputs="int64 y", w=(5, 4, 3, 3))
    assert list(lower(model, random_samples(model, 8)).accuracy.outputs) == ["c"]


def test_a_detector_calibrated_on_nothing_still_detects():
    body = "a = Conv(x, v) r = Relu(a) b = Conv(r, u) s = Relu(b) c = Conv(s, w, bias) y = Sigmoid(c)"
    ones = {name: np.ones((1, 1, 1, 1), np.float32) for name in "vu"}
    model = model_of(body, "float[1,1,64,64] x", **ones, w=floats(16).reshape(1, 1, 1, 1), bias=floats(-9))
    good = RANDOM.integers(0, 80, (16, 1, 64, 64)) / 255
    defect = good[:1].copy()
    defect[0, 0, 5, 5] = 0.7
    wanted, found = (run_model(each, {"x": defect})["y"].max() for each in (model, lower(model, good).model))
    assert wanted > 0.85 and found == pytest.approx(wanted, abs=0.03)


@pytest.mark.parametrize(
    "tail",
    [
        "k = Clip(c, floor) y = Log(k)",
        "r = Relu(c) k = Add(r, floor) y = Log(k)",
        "k = Clip(c, low, high) n = Sub(high, k) d = Add(n, floor) y = Log(d)",
    ],
)
def test_a_floor_keeps_a_logarithm_finite(tail):
    model = model_of(f"c = Conv(x, w) {tail}", w=(4, 4, 3, 3), floor=1e-5, low=-0.3, high=0.3)
    feeds = {"x": random_samples(model, 1, seed=1)["x"][0]}
    wanted, found = (
        run_model(each, feeds)["y"] for each in (model, lower(model, random_samples(model, 16)).model)
    )
    assert found.min() == pytest.approx(wanted.min(), abs=0.02)


@pytest.mark.parametrize("input_shape", [None, (1, 3, 8, 8)])
def test_a_fixed_batch_runs_a_sample_at_a_time(tmp_path, input_shape):
    body = """c = Conv(x, v) big = Resize(c, "", "", sizes) d = Conv(big, w) f = Reshape(d, flat)
        t = Transpose<perm=[2,0,1]>(f) g = Reshape(t, joined) y = Add(f, repeated)"""
    repeated = np.tile(RANDOM.normal(size=(1, 6, 144)).astype(np.float32), (2, 1, 1))
    constants = {"sizes": [2, 4, 12, 12], "flat": [2, 6, -1], "joined": [144, 12], "repeated": repeated}
    model = model_of(
        body, "float[2,3,8,8] x", "float y, float g", v=(4, 3, 3, 3), w=(6, 4, 1, 1), **constants
    )
    data = RANDOM.random((16, 3, 8, 8), np.float32)
    design = build(model, tmp_path, data, input_shape=input_shape, engine=PLAIN)
    np.testing.assert_allclose(design.run(data[:2])["y"], run_model(model, {"x": data[:2]})["y"], atol=0.05)


def test_a_model_that_mixes_its_batch_is_refused():
    model = model_of(
        "c = Conv(x, w) m = ReduceMean(c, axes) y = Sub(c, m)", "float[2,3,8,8] x", w=(4, 3, 3, 3), axes=[0]
    )
    with pytest.raises(GatewrightError, match="built for a batch of 2"):
        lower(model, np.ones((4, 3, 8, 8)))


@pytest.mark.parametrize("options", [{}, {"engine": PLAIN}, {"lang": "hls"}], ids=str)
def test_a_dead_channels_tiny_scale(tmp_path, options):
    quant = 'qonnx.custom_op.general.Quant<signed=0, narrow=0, rounding_mode="ROUND">'
    body = f"d = {quant}(x, step, zero, eight) c = Conv(d, w) y = {quant}(c, scales, zero, four)"
    weights = RANDOM.integers(-7, 8, (4, 4, 3, 3)).astype(np.float32) / 8
    scales = floats(2**-4, 2**-34, 2**-3, 2**-60).reshape(4, 1, 1)
    constants = {"w": weights, "scales": scales, "step": 2.0**-8, "zero": 0.0, "eight": 8.0, "four": 4.0}
    model = model_of(body, domains=', "qonnx.custom_op.general" : 1', **constants)
    design, data = build(model, tmp_path, **options), RANDOM.random((1, 4, 8, 10), np.float32)
    wanted = run_model(opt(model, ["expand-qonnx"]).model, {"x": data}, optimise=False)["y"]
    np.testing.assert_allclose(design.run(data)["y"] / scales, wanted / scales, atol=1e-3)


def test_a_quantized_tail_is_the_same_at_every_level_and_in_the_driver(tmp_path):
    def rounded(name, scale):
        return f"""{name}q = QuantizeLinear({name}, {scale}, zero)
            {name}d = DequantizeLinear({name}q, {scale}, zero)"""

    body = f"""{rounded("x", "fine")} c = Conv(xd, w) {rounded("c", "fine")} s = Softmax<axis=1>(cd)
        {rounded("s", "fine")} a = Add(sd, cd) {rounded("a", "coarse")} y = Identity(ad)"""
    weights = RANDOM.integers(-7, 8, (4, 4, 3, 3)).astype(np.float32) / 16
    model = model_of(body, w=weights, fine=2.0**-6, coarse=2.0**-5, zero=np.uint8(101))
    design, data = build(model, tmp_path, engine=PLAIN), random_samples(model, 1, seed=1)["x"][0]
    wanted = run_model(model, {"x": data}, optimise=False)["y"]
    for level in onnxruntime.GraphOptimizationLevel.__members__.values():
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = level
        session = onnxruntime.InferenceSession(design.path / "quantized.onnx", options)
        np.testing.assert_array_equal(session.run(None, {"x": data})[0], wanted)
    codec = Codec(design.path)
    np.testing.assert_array_equal(codec.decode(design.run_codes(codec.encode(data)))["y"], wanted)
    np.testing.assert_array_equal(design.run(data)["y"], wanted)


@pytest.mark.parametrize(
    ("tail", "macs"),
    [
        ('s = Hardmax(c) y = Einsum<equation="...hw,wk->...hk">(s, m)', 2 * 6 * 8 * 5),
        ("s = Squeeze(c, axes) y = LSTM<hidden_size=3>(s, lstm, again)", 2 * 6 * 4 * 3 * (8 + 3)),
        ("s = Squeeze(c, axes) y = GRU<hidden_size=4>(s, lstm, gru)", 2 * 6 * 3 * 4 * (8 + 4)),
    ],
)
def test_the_hosts_macs_are_all_counted(tail, macs):
    constants = {"m": (8, 5), "axes": [0], "lstm": (1, 12, 8), "again": (1, 12, 3), "gru": (1, 12, 4)}
    model = model_of(f"c = Conv(x, w) {tail}", w=(2, 4, 3, 3), **constants)
    assert gatewright.check(model).survey.host_macs == macs


@pytest.mark.parametrize("rows", [5, 8, 51])
def test_an_endless_design_runs_a_strip_of_any_height(tmp_path, rows):
    body = "a = Conv<pads=[1,1,1,1]>(x, v) p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a) y = Conv(p, w)"
    model = model_of(body, "float[1,1,8,10] x", v=(2, 1, 3, 3), w=(1, 2, 1, 1))
    design, strip = build(model, tmp_path, endless=True), RANDOM.random((1, 1, rows, 10), np.float32)
    longer = np.pad(strip, ((0, 0), (0, 0), (0, 4), (0, 0)), "edge")
    wanted = run_model(design.path / "quantized.onnx", {"x": longer})["y"][:, :, : -(-rows // 2)]
    np.testing.assert_array_equal(design.run(strip)["y"], wanted)
