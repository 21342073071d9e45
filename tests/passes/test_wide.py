"""Models and inputs that need more than 8 bits."""

import numpy as np
import onnx
import pytest
from deploy.stand_in import pynq_board
from engines import PLAIN
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from PIL import Image

import gatewright
from gatewright.compiler.ir.reference import Session
from gatewright.passes import lower
from gatewright.passes.quantize.widening import worth_widening
from gatewright.passes.rewrite.base import import_network
from gatewright.testing import random_samples, signal_to_error_db
from passes.builders import between_convs, compiled, floats, model_of

BETWEEN = {
    "relu": "b = Relu(a)",
    "leaky": "b = LeakyRelu<alpha=0.1>(a)",
    "clip": "b = Clip(a, low, high)",
    "table": "b = Tanh(a)",
    "product": "s = Sigmoid(a) b = Mul(a, s)",
    "sum and concat": "o = Conv(x, square) s = Add(a, o) c = Concat<axis=1>(s, a) b = Conv(c, halving)",
    "pools": "m = MaxPool<kernel_shape=[3,2], pads=[1,0,1,1]>(a) g = GlobalAveragePool(m) b = Add(m, g)",
    "resize": 'b = Resize<mode="linear">(a, , scales)',
}
CONSTANTS = {
    "low": -0.2,
    "high": 0.3,
    "square": (4, 4, 1, 1),
    "halving": (4, 8, 1, 1),
    "scales": floats(1, 1, 2, 1.5),
}


class Reader(CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return None if (sample := next(self.samples, None)) is None else {"x": sample}


def sixteen_bit_qdq(model, folder, activations=QuantType.QInt16, weights=QuantType.QInt16):
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "float.onnx")
    reader = Reader(random_samples(model, 4)["x"])
    quantize_static(
        folder / "float.onnx", folder / "qdq.onnx", reader, activation_type=activations, weight_type=weights
    )
    return onnx.load(folder / "qdq.onnx")


@pytest.mark.parametrize("kind", BETWEEN)
def test_a_16_bit_model_keeps_its_precision(tmp_path, kind):
    model = sixteen_bit_qdq(between_convs(BETWEEN[kind], opset=21, **CONSTANTS), tmp_path)
    lowered = lower(model)
    assert lowered.host_macs == 0 and lowered.warnings == []
    assert signal_to_error_db(model, lowered.model, random_samples(model, 8, seed=1))["y"] > 70


@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QInt16])
def test_long_sums_of_16_bits(tmp_path, weights):
    model = model_of("f = Flatten(x) y = Gemm<transB=1>(f, w)", "float[1,30,10,10] x", opset=21, w=(6, 3000))
    model = sixteen_bit_qdq(model, tmp_path, QuantType.QUInt16, weights)
    assert signal_to_error_db(model, lower(model).model, random_samples(model, 8, seed=1))["y"] > 70


def test_a_quantizer_of_12_bits_clips_where_the_model_does():
    quantizer = (
        "m{0} = Mul({1}, steps) r{0} = Round(m{0}) c{0} = Clip(r{0}, low, high) {2} = Div(c{0}, steps)"
    )
    body = f"{quantizer.format(1, 'x', 'q')} a = Conv(q, w) {quantizer.format(2, 'a', 'y')}"
    model = model_of(body, w=(4, 4, 3, 3), steps=4096.0, low=-2048.0, high=2047.0)
    feeds = {"x": random_samples(model, 1)["x"][0] - 0.3}
    wanted, found = (Session(each).run(feeds)["y"] * 4096 for each in (model, lower(model).model))
    assert (wanted == 2047).any() and np.abs(found - wanted).max() <= 1


@pytest.mark.parametrize(
    "design", [{"engine": PLAIN}, {"lang": "hls", "pixels_per_clock": 0.25}], ids=["engine", "hls"]
)
def test_dark_pictures_of_12_bits_keep_their_detail(tmp_path, design):
    """Half of the pictures lie within the four lowest of 256 levels."""
    random, folder = np.random.default_rng(0), tmp_path / "pictures"
    folder.mkdir()
    pictures = [random.integers(0, 64 if index % 2 else 4096, (12, 12), np.uint16) for index in range(16)]
    for index, counts in enumerate(pictures):
        Image.fromarray(counts).save(folder / f"{index:02}.png")
    body = "c = Conv<pads=[1,1,1,1]>(x, first) r = Relu(c) y = Conv(r, last)"
    model = model_of(body, "float[1,1,12,12] x", first=(4, 1, 3, 3), last=(2, 4, 1, 1))
    built = gatewright.compile(model, tmp_path / "out", board="pynq-z2", calib=folder, bit_depth=12, **design)
    accuracy = built.manifest["accuracy"]
    assert (
        built.manifest["inputs"][0]["bits"] == 16
        and "x.hw" in accuracy["wide"]
        and accuracy["wide_cost"]["macs"] > 0
    )
    dark = {"x": np.float32(random.integers(0, 64, (4, 1, 1, 12, 12)) / 4095)}
    assert signal_to_error_db(model, onnx.load(built.path / "quantized.onnx"), dark)["y"] > 30
    assert built.verify(folder / "01.png", stall=True).ok


def test_quiet_audio_beside_loud():
    model = model_of(
        "c = Conv(x, first) r = Relu(c) y = Conv(r, last)",
        "float[1,1,200] x",
        first=(4, 1, 9),
        last=(2, 4, 3),
    )
    random = np.random.default_rng(0)
    clips = np.float32(random.normal(size=(32, 1, 1, 200)) * np.resize([0.3, 0.003], (32, 1, 1, 1)))
    quiet = {"x": np.float32(random.normal(0, 0.003, (4, 1, 1, 200)))}
    assert signal_to_error_db(model, lower(model, {"x": clips}).model, quiet)["y"] > 30


def test_whole_numbers_of_16_bits_enter_as_they_are():
    model = model_of("f = Cast<to=1>(x) y = Conv(f, w)", "int16[1,1,50] x", w=(2, 1, 3))
    samples = np.random.default_rng(0).integers(-30_000, 30_000, (8, 1, 1, 50), np.int16)
    (port,) = lower(model, {"x": samples}).inputs
    assert (port.tensor.bits, port.scale, port.zero_point) == (16, (1,), (32768,))


def test_a_plain_network_gets_no_16_bits():
    assert not any(tensor.is_wide for tensor in compiled(between_convs("b = Relu(a)")).graph.tensors())


def test_bytes_stay_bytes_when_a_colour_picture_is_made_grey_and_resized(tmp_path):
    for index in range(4):
        Image.fromarray(np.random.default_rng(index).integers(0, 256, (17, 23, 3), np.uint8)).save(
            tmp_path / f"{index}.png"
        )
    model = model_of("y = Conv(x, w)", "float[1,1,12,12] x", w=(2, 1, 3, 3))
    assert lower(model, tmp_path).inputs[0].tensor.bits == 8


@pytest.mark.parametrize(
    "design", [{"engine": PLAIN}, pytest.param({"pixels_per_clock": 0.25}, marks=pytest.mark.slow)]
)
def test_the_driver_takes_and_gives_16_bits(tmp_path, design):
    model = sixteen_bit_qdq(between_convs("b = Relu(a)", opset=21), tmp_path)
    built = gatewright.compile(model, tmp_path / "out", board="pynq-z2", **design)
    sample = {"x": random_samples(model, 1, seed=1)["x"][0]}
    with pynq_board(built.path) as board, board.driver.Accelerator(built.path, timeout=60) as accelerator:
        assert accelerator.encode(sample)[0].dtype == np.uint16
        found = accelerator.run(sample)["y"]
        assert accelerator.self_test() == found.size
    np.testing.assert_allclose(found, Session(built.path / "quantized.onnx").run(sample)["y"], atol=1e-6)


class NoiseOf:
    """Stands in for a probe. Errors add up, but never to more than `most`."""

    def __init__(self, most, **noises):
        self.noises, self.most = noises, most

    def noise(self, names):
        return min(self.most, sum(self.noises.get(name, 0) for name in names))


def chosen_for(body, probe):
    shapes = {"v": (64, 64, 1, 1), "w": (64, 64, 3, 3), "half": (64, 32, 7, 7), "first": [0], "last": [32]}
    shapes = {name: shape for name, shape in shapes.items() if name in body}
    graph = import_network(model_of(body, "float[1,64,200,200] x", **shapes, axis=[1])).graph
    first, *_, last = (layer.name for layer in graph.ops)
    probe.noises = {first: probe.noises["first"], last: probe.noises["last"]}
    return worth_widening(graph, probe, [first, last], 0) & {first}


LONG = "".join(f" c{index + 1} = Conv<pads=[1,1,1,1]>(c{index}, w)" for index in range(4))


def test_widening_pays_for_the_readers_beyond_a_move():
    heavy = "a = Conv(x, v) s = Slice(a, first, last, axis) c0 = Conv(s, half)"
    assert chosen_for(f"{heavy}{LONG} y = Conv(c4, v)", NoiseOf(1, first=0.02, last=0.001)) == set()
    assert chosen_for(
        f"a = Conv(x, v) c0 = Conv(a, v){LONG} y = Conv(c4, v)", NoiseOf(1, first=0.02, last=0.001)
    )


def test_widening_that_saves_nothing_among_the_other_errors_is_left():
    body = f"a = Conv(x, v) c0 = Conv(a, v){LONG} y = Conv(c4, v)"
    assert chosen_for(body, NoiseOf(0.02, first=0.02, last=0.02)) == set()
