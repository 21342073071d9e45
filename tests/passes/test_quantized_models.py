"""Models that bring their own quantizers keep their arithmetic."""

import copy

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from gatewright.compiler.ir import ops
from gatewright.compiler.ir.reference import Session, run_model
from gatewright.passes import lower, opt
from gatewright.testing import random_samples
from passes.builders import floats, model_of, op_names

RANDOM = np.random.default_rng(0)
QONNX = {"domains": ', "qonnx.custom_op.general" : 1', "opset": 13}


def assert_exact(model, reference=None):
    lowered = lower(model)
    assert lowered.warnings == []
    reference, session = reference or Session(model, optimise=False).run, Session(lowered.model)
    for _ in range(8):
        # Multiples of a small power of two land on ties.
        feeds = {"x": (RANDOM.integers(-512, 512, lowered.input_shapes["x"]) / 128).astype(np.float32)}
        expected = reference(feeds)["y"]
        assert len(np.unique(expected)) > 1
        assert np.array_equal(session.run(feeds)["y"], expected)
    return lowered


def qdq(name: str, source: str, scale: str, zero: str = "zero") -> str:
    grid = f"{scale}, {zero}"
    return f" {name}_q = QuantizeLinear({source}, {grid}) {name} = DequantizeLinear({name}_q, {grid}) "


BODIES = {
    "conv": "b = Identity(c)",
    "relu": "b = Relu(c)",
    "leaky": "b = LeakyRelu<alpha=0.125>(c)",
    "clip": "b = Clip(c, low, high)",
    "add": qdq("p", "c", "coarse") + "b = Add(p, a)",
    "mul": qdq("p", "c", "coarse") + "b = Mul(p, a)",
    "concat": "b = Concat<axis=1>(c, a)",
    "max pool": "b = MaxPool<kernel_shape=[2,2]>(c)",
    "average": qdq("p", "c", "coarse") + "b = AveragePool<kernel_shape=[2,2]>(p)",
    "global average": qdq("p", "c", "coarse") + "b = GlobalAveragePool(p)",
    "bilinear": qdq("p", "c", "coarse") + 'b = Resize<mode="linear">(p, "", scales)',
    "table": qdq("p", "c", "fine") + "s = Sigmoid(p)" + qdq("g", "s", "fine") + "b = Mul(p, g)",
    "relu between codes": qdq("p", "c", "coarse") + "r = Relu(p) b = Conv(r, weights)",
    "upsampled": qdq("p", "c", "coarse") + 'u = Resize(p, "", scales) b = Conv(u, weights)',
    "transposed": qdq("p", "c", "coarse")
    + "v = DequantizeLinear(w, unit) b = ConvTranspose<strides=[2,2]>(p, v)",
    "joined on the host": "f = Flatten(c) g = Flatten(a) j = Concat<axis=1>(f, g) b = Reshape(j, rows)",
}


def qdq_model(body: str, zero=None, **changes):
    text = (
        qdq("a", "x", "fine")
        + "weights = DequantizeLinear<axis=0>(w, steps, origin) bias = DequantizeLinear(n, unit)"
    )
    constants = {
        "zero": np.int8(0) if zero is None else zero,
        "w": RANDOM.integers(-128, 128, (4, 4, 3, 3), np.int8),
        "steps": floats(1, 2, 1, 0.5) / 512,
        "origin": np.zeros(4, np.int8),
        "n": RANDOM.integers(-999, 999, 4, np.int32),
        "unit": 2.0**-12,
    }
    others = {
        "fine": 1 / 32,
        "coarse": 1 / 16,
        "low": -1.01,
        "high": 2.0,
        "scales": floats(1, 1, 2, 2),
        "rows": [1, -1, 2],
    }
    text += f" c = Conv<pads=[1,1,1,1]>(a, weights, bias) {body} {qdq('y', 'b', 'coarse')}"
    return model_of(text, "float[1,4,8,8] x", **(constants | others | changes))


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(117)])
def test_power_of_two_scales_are_exact_with_their_ties(name, zero):
    assert assert_exact(qdq_model(BODIES[name], zero)).host_macs == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"w": RANDOM.integers(0, 256, (4, 4, 3, 3), np.uint8), "origin": np.full(4, 20, np.uint8)},
        {"w": RANDOM.integers(-2, 3, (4, 4, 3, 3), np.int8) * np.int8(48)},
        {"w": RANDOM.integers(-7, 8, (4, 4, 3, 3), np.int8), "steps": floats(1, 1, 1, 1) / 16},
    ],
    ids=["weights wider than int8", "weights with a common factor", "bias finer than the sums"],
)
def test_awkward_weights_are_exact(changes):
    assert_exact(qdq_model("b = Identity(c)", **changes))


@pytest.mark.parametrize("bias", [(0.0131, -0.27, 0.4, 1.1), (0.0131, 0, 0.25, -0.7)])
def test_a_float_bias_is_exact(bias):
    weights = RANDOM.integers(-2, 3, (4, 4, 3, 3)) * np.array([3, 1, 1, 5])[:, None, None, None]
    model = qdq_model(
        "b = Add(c, more)",
        w=weights.astype(np.int8),
        steps=floats(1, 1, 1, 1) / 16,
        n=np.zeros(4, np.int32),
        more=floats(*bias).reshape(4, 1, 1),
    )
    assert_exact(model)


@pytest.mark.parametrize("tiny", [1e-5, 1e-7, 1e-9, 1e-12])
def test_a_channel_that_batch_norm_nearly_silences_keeps_its_constant(tiny):
    gains, offsets = floats(1.1, tiny, tiny, 0.9), floats(0.1, 0.07, 3.19, 0)
    model = qdq_model(
        "b = BatchNormalization(c, g, o, mean, variance)",
        g=gains,
        o=offsets,
        mean=gains * 0,
        variance=gains * 0 + 1,
    )
    feeds = {"x": RANDOM.normal(size=(1, 4, 8, 8))}
    expected, actual = (run_model(each, feeds, optimise=False)["y"] for each in (model, lower(model).model))
    assert np.mean(expected != actual) < 0.01


def test_the_weights_are_kept():
    weights = RANDOM.integers(-128, 128, (4, 4, 3, 3), np.int8)
    (conv,) = lower(qdq_model("b = Relu(c)", w=weights)).graph.ops
    assert np.array_equal(conv.weights, weights)


def test_a_layer_left_in_float_is_reported():
    (warning,) = lower(qdq_model("b = Add(c, a)")).warnings
    assert "'c.hw'" in warning
    assert "--calib" in warning


@pytest.mark.parametrize(("kind", "bits"), [("INT4", 4), ("UINT4", 4), ("INT2", 2)])
def test_narrow_integer_types(kind, bits):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    model = qdq_model("b = Relu(c)", np.zeros((), dtype), opset=25, fine=0.25)
    assert {tensor.bits for tensor in assert_exact(model).graph.tensors()} <= {bits, bits - 1}


def quant(
    name: str, source: str, scale: str, signed: int, mode: str = "ROUND", zero: str = "zero", narrow: int = 0
) -> str:
    attributes = f'signed={signed}, narrow={narrow}, rounding_mode="{mode}"'
    return f" {name} = qonnx.custom_op.general.Quant<{attributes}>({source}, {scale}, {zero}, bits) "


def qonnx_oracle(model):
    """The qonnx package's own Quant on every such node, and onnxruntime on the others."""
    oracle = pytest.importorskip("qonnx.custom_op.general.quant").quant

    def run(feeds):
        values = {
            tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer
        } | feeds
        for node in model.graph.node:
            inputs = {name: values[name] for name in node.input}
            if node.domain:
                options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
                result = oracle(
                    *map(values.get, node.input),
                    options["signed"],
                    options["narrow"],
                    options["rounding_mode"].decode(),
                )
            else:
                single = model_of("y = Identity(x)", opset=13, **inputs)
                single.graph.node[0].CopyFrom(node)
                single.graph.output[0].name = node.output[0]
                del single.graph.input[:]
                result = run_model(single, {}, optimise=False)[node.output[0]]
            values[node.output[0]] = np.asarray(result, np.float32)
        return values

    return run


@pytest.mark.parametrize("bits", range(2, 9))
@pytest.mark.parametrize(("mode", "zero"), [("ROUND", "zero"), ("FLOOR", "zero"), ("HALF_EVEN", "one")])
def test_qonnx_is_exact_and_as_narrow_as_its_codes(bits, mode, zero):
    text = (
        quant("a", "x", "scale", 1)
        + quant("weights", "w", "steps", 1, narrow=1)
        + "c = Conv<pads=[1,1,1,1]>(a, weights, bias) r = Relu(c)"
        + quant("b", "r", "scale", 0, mode, zero)
        + "d = Conv(b, weights)"
        + quant("y", "d", "scale", 1, mode)
    )
    scales = {"scale": 4 / 2.0**bits, "steps": floats(1, 0.5, 1, 2).reshape(4, 1, 1, 1) / 2**bits}
    model = model_of(text, w=(4, 4, 3, 3), bias=(4,), bits=float(bits), zero=0.0, one=1.0, **scales, **QONNX)
    lowered = assert_exact(model, qonnx_oracle(model))
    assert op_names(lowered) == ["Conv", "Conv"]
    assert {tensor.bits for tensor in lowered.graph.tensors()} == {bits}
    assert all(np.abs(op.weights).max() < 2 ** (bits - 1) for op in lowered.graph.ops)


def test_a_small_float_classifier_stays_on_the_host_and_exact():
    text = "f = Flatten(p) y = Gemm(f, dense)"
    model = qdq_model(qdq("r", "c", "coarse") + "b = GlobalMaxPool(r)", dense=(4, 3))
    model.graph.node[-1].output[0] = "p"
    model.graph.node.extend(model_of(text).graph.node)
    assert assert_exact(model).host_ops == ["Flatten", "Gemm"]


def step_errors(model, lowered, samples):
    """For each quantizer of the source: our codes minus its own, when it is given our codes as its inputs."""
    source = opt(model, ["clean-up", "upgrade-opset", "expand-qoperators", "fold-constants"]).model
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in source.graph.initializer}
    quantizers = [node for node in source.graph.node if node.op_type == "QuantizeLinear"]
    tensors = {
        op.name.rpartition(".hw")[0]: op
        for op in lowered.graph.ops
        if isinstance(op, ops.Accumulating | ops.Lookup)
    }
    shared = [node.output[0] for node in quantizers if node.output[0] in tensors]
    forced = copy.deepcopy(source)
    types = {value.name: value for value in forced.graph.value_info}
    for node in forced.graph.node:
        if node.output[0] in shared:
            forced.graph.input.append(types[node.output[0]])
            node.output[0] += "/own"
    ours = Session(lowered.model, [tensors[name].name for name in shared])
    theirs = Session(forced, [f"{name}/own" for name in shared], optimise=False)
    errors = {name: [] for name in shared}
    lowest = {node.output[0]: np.iinfo(constants[node.input[2]].dtype).min for node in quantizers}
    for sample in samples:
        found = ours.run({"x": sample})
        shapes = {name: [dim.dim_value for dim in types[name].type.tensor_type.shape.dim] for name in shared}
        codes = {
            name: found[tensors[name].name].reshape(shapes[name]).astype(int) + lowest[name]
            for name in shared
        }
        own = theirs.run({"x": sample, **codes})
        for name in shared:
            errors[name].append(codes[name] - own[f"{name}/own"])
    return {name: np.array(values) for name, values in errors.items()}


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_free_scales_are_within_one_step_on_few_values(tmp_path, form, per_channel):
    body = """c = Conv<pads=[1,1,1,1]>(x, w, bias) r = Relu(c) d = Conv<pads=[1,1,1,1]>(r, v) l = LeakyRelu(d)
              a = Add(r, l) s = Sigmoid(a) m = Mul(s, r)
              j = Concat<axis=1>(m, a) p = MaxPool<kernel_shape=[2,2]>(j)
              q = AveragePool<kernel_shape=[3,3]>(p) g = GlobalAveragePool(q) f = Flatten(g)
              e = Gemm<transB=1>(f, dense, bias) o = MatMul(e, last) y = Softmax(o)"""
    model = model_of(body, w=(8, 4, 3, 3), bias=(8,), v=(8, 8, 3, 3), dense=(8, 16), last=(8, 6))
    samples = random_samples(model, 100)["x"]
    feeds = ({"x": sample} for sample in samples[:20])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    path = tmp_path / "quantized.onnx"
    kind = quantization.QuantType.QUInt8 if form == "QOperator" else quantization.QuantType.QInt8
    quantization.quantize_static(
        model, path, Reader(), quantization.QuantFormat[form], per_channel=per_channel, activation_type=kind
    )
    lowered = lower(path)
    assert (lowered.warnings, lowered.host_macs) == ([], 0)
    errors = step_errors(onnx.load(path), lowered, samples)
    assert len(errors) >= 10
    for name, error in errors.items():
        assert np.abs(error).max() <= 1, name
        assert np.mean(error != 0) < 0.01, name


def test_an_input_that_is_sliced_before_its_quantizers_keeps_its_range():
    text = "even = Slice(x, first, end, rows, step) odd = Slice(x, second, end, rows, step)"
    text += qdq("p", "even", "scale") + qdq("q", "odd", "scale") + "b = Add(p, q)" + qdq("y", "b", "scale")
    slices = {"first": [0], "second": [1], "end": [8], "rows": [2], "step": [2]}
    assert_exact(model_of(text, scale=1 / 16, zero=np.int8(0), **slices))


def test_an_input_with_two_quantizers_is_reported():
    text = qdq("p", "x", "fine") + qdq("q", "x", "coarse") + "y = Concat<axis=1>(p, q)"
    (warning,) = lower(model_of(text, fine=1 / 32, coarse=1 / 16, zero=np.int8(0))).warnings
    assert "'x.hw'" in warning


def test_a_matrix_on_a_sequence_keeps_its_quantizer():
    text = qdq("a", "x", "scale") + "r = Reshape(a, flat) t = Transpose<perm=[0,2,1]>(r)"
    text += "m = DequantizeLinear(w, unit) b = MatMul(t, m)" + qdq("y", "b", "scale")
    weights = RANDOM.integers(-128, 128, (4, 3), np.int8)
    assert_exact(model_of(text, scale=1 / 16, unit=1 / 256, zero=np.int8(0), flat=[1, 4, 80], w=weights))


@pytest.mark.parametrize("ending", ["y = Sub(p, a)", "y = GlobalAveragePool(p)"])
def test_float_arithmetic_after_the_last_quantizer_stays_on_the_host(ending):
    model = qdq_model("b = Relu(c)")
    model.graph.node[-1].output[0] = "p"
    model.graph.node.extend(model_of(ending).graph.node)
    assert assert_exact(model).host_ops == [model.graph.node[-1].op_type]


@pytest.mark.parametrize(
    "body",
    [
        "b = com.microsoft.QLinearAdd(a, fine, zero, c, coarse, zero, coarse, zero)",
        "b = com.microsoft.QLinearMul(a, fine, zero, c, coarse, zero, coarse, zero)",
        """b = com.microsoft.QLinearAveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1,
               count_include_pad=1>(a, fine, zero, coarse_odd, zero)""",
        'b = Resize<mode="linear">(a, "", scales)',
    ],
    ids=["add", "mul", "average", "bilinear"],
)
def test_operators_on_codes_round_as_onnxruntime_does(body):
    text = f"""a = QuantizeLinear(x, fine, zero) c = MaxPool<kernel_shape=[2,2], pads=[1,1,0,0]>(a) {body}
               y = DequantizeLinear(b, coarse, zero)"""
    scales = {"fine": 1 / 32, "coarse": 1 / 16, "coarse_odd": 31 / 1024, "scales": floats(1, 1, 2, 2)}
    assert_exact(model_of(text, domains=', "com.microsoft" : 1', zero=np.uint8(117), **scales))
