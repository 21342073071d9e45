"""Norms, Softmax, Einsum and recurrent layers, which importers compose from the IR's few ops."""

import numpy as np
import onnx
import pytest
from engines import PLAIN
from onnxruntime.quantization import QuantType, quantize_dynamic

import gatewright
from gatewright.passes import lower, opt, survey
from gatewright.testing import assert_equivalent, random_samples, signal_to_error_db
from passes.builders import between_convs, compiled, floats, model_of

GAIN = floats(1, 0.5, 2, -1)
LAST = "t = Transpose<perm=[0,2,3,1]>(a) {} b = Transpose<perm=[0,3,1,2]>(n)"
KINDS = {
    "softmax of channels": "b = Softmax<axis=1>(a)",
    "softmax of columns": "b = Softmax<axis=3>(a)",
    "softmax of groups": "g = Reshape(a, pairs) s = Softmax<axis=2>(g) b = Reshape(s, whole)",
    "layer norm": LAST.format("n = LayerNormalization(t, gain, gain)"),
    "rms norm": LAST.format("n = RMSNormalization(t, gain)"),
    "layer norm spelled out": """m = ReduceMean(a, one) c = Sub(a, m) p = Pow(c, two) v = ReduceMean(p, one)
        e = Add(v, tenth) s = Sqrt(e) b = Div(c, s)""",
    "instance norm": "b = InstanceNormalization(a, gain, gain)",
    "group norm": "b = GroupNormalization<num_groups=2>(a, gain, gain)",
    "maximum": "o = Conv(x, square) b = Max(a, o)",
    "minimum": "o = Conv(x, square) b = Min(a, o, x)",
    "quotient": "o = Conv(x, square) s = Sigmoid(o) b = Div(a, s)",
    "einsum": 'b = Einsum<equation="nchw,kc->nkhw">(a, matrix)',
    "shuffle by the batch": """r = Reshape(a, batches) t = Transpose<perm=[1,0,2]>(r) h = Reshape(t, halves)
        p = Gather(h, first_half) q = Gather(h, second_half) b = Concat<axis=1>(q, p)""",
}
CONSTANTS = {
    "gain": GAIN,
    "two": 2.0,
    "tenth": 0.1,
    "one": [1],
    "square": (4, 4, 1, 1),
    "matrix": (4, 4),
    "pairs": [1, 2, 2, 8, 10],
    "whole": [1, 4, 8, 10],
    "batches": [2, 2, 80],
    "halves": [2, 1, 2, 8, 10],
    "first_half": np.int64(0),
    "second_half": np.int64(1),
}


def recurrent(op, attributes, steps=4):
    gates, ways = {"LSTM": 4, "GRU": 3}[op], 1 + ("bidirectional" in attributes)
    body = f"""t = Transpose<perm=[2,0,1]>(x) s = {op}<hidden_size=5{attributes}>(t, w, r, bias)
        f = Reshape(s, row) y = MatMul(f, last)"""
    random = np.random.default_rng(0)
    shapes = {"w": (ways, gates * 5, 3), "r": (ways, gates * 5, 5), "bias": (ways, gates * 10)}
    weights = {name: np.float32(random.normal(0, 0.5, shape)) for name, shape in shapes.items()}
    return model_of(body, f"float[1,3,{steps}] x", row=[1, -1], last=(steps * ways * 5, 6), **weights)


@pytest.mark.parametrize("kind", KINDS)
def test_it_reaches_the_hardware_and_keeps_its_values(kind):
    assert compiled(between_convs(KINDS[kind], opset=23, **CONSTANTS)).host_ops == []


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", ""),
        ("LSTM", ', direction="bidirectional"'),
        ("GRU", ', direction="reverse"'),
        ("GRU", ", linear_before_reset=1"),
    ],
)
def test_recurrent_layers(op, attributes):
    assert compiled(recurrent(op, attributes)).host_macs == 0


def test_a_long_sequence_is_refused():
    (note,) = survey(recurrent("GRU", "", steps=65)).refused
    assert "65 steps, and the hardware unrolls up to 64" in note.reason


def test_after_the_last_layer_a_norm_stays_in_float():
    model = model_of("c = Conv(x, w) y = InstanceNormalization(c, gain, gain)", w=(4, 4, 1, 1), gain=GAIN)
    assert compiled(model).host_ops == ["InstanceNormalization"]


@pytest.mark.parametrize("kind", ["softmax of groups", "layer norm", "group norm", "minimum"])
def test_the_engine_is_exact(tmp_path, kind):
    model = between_convs(KINDS[kind], opset=23, **CONSTANTS)
    design = gatewright.compile(
        model, tmp_path, board="pynq-z2", calib=random_samples(model, 8), engine=PLAIN
    )
    assert design.verify(stall=True).ok


def test_a_dynamically_quantized_model(tmp_path):
    body = "c = Conv(x, w, b) r = Relu(c) f = Flatten(r) y = MatMul(f, dense)"
    model = onnx.shape_inference.infer_shapes(model_of(body, w=(4, 4, 3, 3), b=(4,), dense=(192, 5)))
    onnx.save(model, tmp_path / "float.onnx")
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "dynamic.onnx", weight_type=QuantType.QUInt8)
    dynamic = onnx.load(tmp_path / "dynamic.onnx")
    assert "DynamicQuantizeLinear" in {node.op_type for node in dynamic.graph.node}
    lowered = lower(dynamic, random_samples(model, 32))
    assert lowered.host_macs == 0
    assert signal_to_error_db(dynamic, lowered.model, random_samples(model, 8, seed=1))["y"] > 25


def test_qonnxs_channels_last_ops_with_no_import_of_their_domain():
    weights, domain = (
        np.float32(np.random.default_rng(0).normal(size=(4, 3, 3, 2))),
        "qonnx.custom_op.channels_last",
    )
    body = """c = {0}Conv<kernel_shape=[3,2], pads=[1,0,1,1]>({1}, w)
        n = {0}BatchNormalization(c, gain, gain, gain, spread) {2} = {0}MaxPool<kernel_shape=[2,2]>(n)"""
    constants = {"inputs": "float[1,6,7,3] x", "gain": GAIN, "spread": np.abs(GAIN)}
    plain = f"t = Transpose<perm=[0,3,1,2]>(x) {body.format('', 't', 'p')} y = Transpose<perm=[0,2,3,1]>(p)"
    last = model_of(body.format(f"{domain}.", "x", "y"), w=weights.transpose(0, 2, 3, 1), **constants)
    wanted = model_of(plain, w=weights, **constants)
    assert_equivalent(wanted, opt(last, ["clean-up", "expand-channels-last"]).model)
    assert survey(last).refused == []


@pytest.mark.parametrize(
    "name",
    [
        "attention_block",
        "box_bins",
        "divide_by_power",
        "dynamic_quantization",
        "einsum_constant",
        "einsum_last",
        "instance_norm",
        "layer_norm",
        "log_of_clipped",
        "pool_across_channels",
        "recurrent_head",
        "recurrent_last",
        "sixteen_bit",
        "softmax_gate",
        "split_shuffle",
    ],
)
def test_the_shared_hard_cases(shared, name):
    path = shared / "hard-cases" / f"{name}.onnx"
    lowered = lower(path, path.with_suffix(".npy"))
    assert lowered.hardware_macs >= 49 * lowered.host_macs
    assert lowered.accuracy.decibels >= 25
