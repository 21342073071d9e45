"""Each kind of op, over its attributes: it reaches the hardware and computes what onnxruntime does."""

from itertools import product

import numpy as np
import pytest

from gatewright.compiler.ir.reference import run_model
from gatewright.passes import lower, survey
from gatewright.passes.importers.unary import TABLE_OPS
from gatewright.testing import random_samples
from passes.builders import between_convs, compiled, floats, model_of, op_names

AUTO_PADS = [f'auto_pad="{mode}"' for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")]


@pytest.mark.parametrize(
    ("attributes", "weights"),
    [
        *((f"{pad}, strides=[2,3]", (3, 4, 4, 3)) for pad in AUTO_PADS),
        *((f"{pad}, strides=[8,5]", (3, 4, 1, 2)) for pad in AUTO_PADS),
        ("pads=[3,0,0,5]", (3, 4, 2, 2)),
        ("dilations=[2,3], pads=[1,2,0,3]", (3, 4, 3, 2)),
        ("group=2, strides=[1,2]", (6, 2, 3, 3)),
        ("group=4, pads=[1,1,1,1]", (8, 1, 3, 3)),
        ("strides=[3,4]", (2, 4, 1, 1)),
        ("kernel_shape=[8,10]", (5, 4, 8, 10)),
    ],
)
def test_conv(attributes, weights):
    assert op_names(compiled(model_of(f"y = Conv<{attributes}>(x, w)", w=weights))) == ["Conv"]


@pytest.mark.parametrize(
    ("attributes", "kernel", "expected"),
    [
        ("pads=[1,1,1,1]", 3, ["Conv"]),
        ("dilations=[2,2]", 3, ["Conv"]),
        ("strides=[2,2]", 2, ["Conv", "DepthToSpace"]),
        ("strides=[2,2], pads=[1,1,1,1]", 4, ["Conv", "DepthToSpace"]),
        ("strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]", 3, ["Conv", "DepthToSpace"]),
        ('strides=[2,2], auto_pad="SAME_UPPER"', 3, ["Conv", "DepthToSpace"]),
        ('strides=[2,2], auto_pad="SAME_LOWER"', 5, ["Conv", "DepthToSpace"]),
        ("strides=[2,2], output_shape=[16,20]", 3, ["Conv", "DepthToSpace"]),
        ("strides=[2,2], pads=[1,1,1,1]", 3, ["Conv", "DepthToSpace", "Im2col"]),
        ("strides=[3,1], dilations=[2,1], pads=[0,2,1,0]", 3, ["Conv", "DepthToSpace", "Im2col"]),
        ("strides=[3,3]", 2, ["Conv", "DepthToSpace", "Im2col"]),
        ("strides=[2,2], group=2", 2, ["Conv", "SelectChannels", "DepthToSpace"]),
    ],
)
def test_conv_transpose(attributes, kernel, expected):
    body = f"t = ConvTranspose<{attributes}>(x, w, bias) y = Relu(t)"
    bias = (6,) if "group" in attributes else (3,)
    assert op_names(compiled(model_of(body, w=(4, 3, kernel, kernel), bias=bias))) == expected


def test_one_dimensional_layers():
    body = """a = Conv<pads=[2,1], strides=[2]>(x, w) b = MaxPool<kernel_shape=[2]>(a)
              c = ConvTranspose<strides=[2]>(b, up) y = AveragePool<kernel_shape=[3]>(c)"""
    lowered = compiled(model_of(body, "float[1,2,30] x", w=(4, 2, 5), up=(4, 3, 2)))
    assert {tensor.height for tensor in lowered.graph.tensors()} == {1}
    assert lowered.host_ops == []


@pytest.mark.parametrize("axis", [2, 3])
def test_one_dimensional_conv_spelled_in_two(axis):
    body = "t = Transpose<perm=[0,2,1]>(x) u = Unsqueeze(t, axis) c = Conv(u, w) y = Squeeze(c, axis)"
    weights = (4, 2, 1, 3) if axis == 2 else (4, 2, 3, 1)
    lowered = compiled(model_of(body, "float[1,30,2] x", axis=[axis], w=weights))
    assert op_names(lowered) == ["Conv"]
    assert lowered.inputs[0].layout == "NWC"


POOL_SHAPES = [
    "kernel_shape=[2,2], strides=[2,2]",
    "kernel_shape=[3,3], strides=[2,2], ceil_mode=1",
    "kernel_shape=[3,3], strides=[2,2], ceil_mode=1, pads=[1,1,1,1]",
    "kernel_shape=[2,2], strides=[3,3], ceil_mode=1, pads=[1,1,1,1]",
    "kernel_shape=[3,2], pads=[2,0,1,1]",
    "kernel_shape=[1,1], strides=[2,3]",
    "kernel_shape=[2,2], dilations=[2,3]",
    "kernel_shape=[8,10]",
    *(f"kernel_shape=[3,3], strides=[2,2], {pad}" for pad in AUTO_PADS),
]


@pytest.mark.parametrize("shape", POOL_SHAPES)
@pytest.mark.parametrize("pool", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,"])
def test_pools(pool, shape):
    assert compiled(between_convs(f"b = {pool} {shape}>(a)", opset=19)).host_ops == []


@pytest.mark.parametrize(
    ("body", "channels", "expected"),
    [
        ("b = GlobalAveragePool(a)", 4, "GlobalSum"),
        ("b = GlobalMaxPool(a)", 4, "GlobalMax"),
        ("b = ReduceMean(a, pixels)", 4, "GlobalSum"),
        ("b = ReduceSum(a, pixels)", 4, "GlobalSum"),
        ("b = ReduceMax(a, pixels)", 4, "GlobalMax"),
        ("b = ReduceMax(a, rows)", 4, "MaxPool"),
        ("b = ReduceMean(a, across)", 1, "Conv"),
    ],
)
def test_reductions(body, channels, expected):
    model = between_convs(body, channels, pixels=[-1, 2], rows=[2], across=[1])
    assert op_names(compiled(model)) == ["Conv", expected, "Conv"]


TRANSFORMS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
SAMPLINGS = ['mode="linear"', *(f'nearest_mode="{mode}"' for mode in ("round_prefer_floor", "floor", "ceil"))]


@pytest.mark.parametrize(("transform", "sampling"), list(product(TRANSFORMS, SAMPLINGS)))
@pytest.mark.parametrize("scales", [(2, 2), (1.5, 0.6)])
def test_resize(transform, sampling, scales):
    body = f'b = Resize<coordinate_transformation_mode="{transform}", {sampling}>(a, "", scales)'
    assert compiled(between_convs(body, scales=floats(1, 1, *scales))).host_ops == []


def test_whole_number_nearest_resize_is_an_upsample():
    model = model_of(
        'a = Conv(x, w) y = Resize<axes=[3,2]>(a, "", "", sizes)', w=(2, 4, 1, 1), sizes=[30, 16]
    )
    assert compiled(model).graph.ops[-1].block == (2, 3)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("opset", "op"), [(9, "Upsample"), (10, "Resize")])
def test_old_upsampling_keeps_its_sampling(opset, op, mode):
    compiled(between_convs(f'b = {op}<mode="{mode}">(a, scales)', opset=opset, scales=floats(1, 1, 2.5, 3)))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("pads", [[0, 0, 1, 2, 3, 0, 0, 1], [0, 0, -1, 2, 0, 0, 1, -2]])
def test_pad(mode, pads):
    pads = [0, 0, *pads[2:4], 0, 0, *pads[6:]]
    compiled(between_convs(f'b = Pad<mode="{mode}">(a, pads, fill)', opset=19, pads=pads, fill=1.5))


def test_pad_of_channels():
    compiled(between_convs("b = Pad(a, pads, fill)", 7, pads=[0, 1, 0, 0, 0, 2, 0, 0], fill=0.5))


@pytest.mark.parametrize(
    ("starts", "ends", "axes", "steps", "channels"),
    [
        ([1], [3], [1], [1], 2),
        ([-1], [-99], [1], [-1], 4),
        ([1, 2], [-1, 99], [2, -1], [1, 3], 4),
        ([0, 7], [4, 0], [1, 3], [2, -2], 2),
    ],
)
def test_slice(starts, ends, axes, steps, channels):
    compiled(
        between_convs("b = Slice(a, s, e, axes, steps)", channels, s=starts, e=ends, axes=axes, steps=steps)
    )


MOVES = {
    "split": ("p, q = Split<axis=1, num_outputs=2>(a) r = Relu(q) b = Concat<axis=1>(r, p)", 4),
    "uneven split": ("p, b = Split<axis=1>(a, parts)", 3),
    "gather": ("b = Gather<axis=1>(a, picks)", 3),
    "shuffle": ("p = Reshape(a, groups) q = Transpose<perm=[0,2,1,3,4]>(p) b = Reshape(q, whole)", 4),
    "two shuffles": (
        "c = Concat<axis=1>(a, a, x) p = Reshape(c, thirds) q = Transpose<perm=[0,2,1,3,4]>(p) "
        "r = Reshape(q, twelve) s = Reshape(r, thirds) t = Transpose<perm=[0,2,1,3,4]>(s) "
        "b = Reshape(t, twelve)",
        12,
    ),
    "depth to space": ("b = DepthToSpace<blocksize=2>(a)", 1),
    "space to depth": ("b = SpaceToDepth<blocksize=2>(a)", 16),
    "spelled-out shuffle": (
        "p = Reshape(a, blocks) q = Transpose<perm=[0,1,4,2,5,3]>(p) b = Reshape(q, big)",
        1,
    ),
    "input beside a layer": ("b = Concat<axis=-3>(x, a, x)", 12),
    "channels last inside": (
        "p = Transpose<perm=[0,2,3,1]>(a) q = MatMul(p, matrix) r = Concat<axis=3>(q, p) s = Mul(r, gains) "
        "b = Transpose<perm=[0,3,1,2]>(s)",
        6,
    ),
    "rows and columns swapped": ("p = Transpose<perm=[0,1,3,2]>(a) b = MaxPool<kernel_shape=[1,3]>(p)", 4),
}


@pytest.mark.parametrize("name", MOVES)
def test_data_movement(name):
    shapes = {
        "groups": [1, 2, 2, 8, 10],
        "whole": [1, 4, 8, 10],
        "thirds": [1, 3, 4, 8, 10],
        "twelve": [1, 12, 8, 10],
        "blocks": [1, 1, 2, 2, 8, 10],
        "big": [1, 1, 16, 20],
    }
    model = between_convs(*MOVES[name], parts=[1, 3], picks=[3, 0, -1], matrix=(4, 2), gains=(6,), **shapes)
    assert compiled(model).host_ops == []


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space_order_folds_into_the_conv(mode):
    model = model_of(
        f'a = Conv(x, w) b = DepthToSpace<blocksize=2, mode="{mode}">(a) y = Relu(b)', w=(12, 4, 1, 1)
    )
    assert op_names(compiled(model)) == ["Conv", "DepthToSpace"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("b = Add(a, x)", ["Add"]),
        ("s = Sub(x, a) b = LeakyRelu<alpha=0.2>(s)", ["Add"]),
        ("b = Mul(a, x)", ["Mul"]),
        ("b = Sum(a, x, a)", ["Add", "Add"]),
        ("b = Mean(a, x)", ["Add"]),
        ("g = GlobalAveragePool(a) s = Sigmoid(g) b = Mul(s, a)", ["GlobalSum", "Lookup", "Mul"]),
        ("g = GlobalAveragePool(a) b = Sub(a, g)", ["GlobalSum", "Add"]),
        ("g = Conv(a, gate) b = Mul(a, g)", ["Conv", "Mul"]),
        ("s = Sub(each, a) b = Div(s, each)", []),
        ("n = Neg(a) b = PRelu(n, each)", []),
        ("b = Clip(a, low, high)", []),
        ('b = Clip(a, "", high)', []),
        ("m = Max(a, low) b = Min(high, m)", []),
        ("r = Relu(a) b = BatchNormalization(r, gain, gain, gain, variance)", []),
        ("b = Dropout(a)", []),
    ],
)
def test_arithmetic(body, expected):
    each = floats(0.5, -0.25, 2, 1.5)
    constants = {"each": each.reshape(4, 1, 1), "gain": each, "variance": np.abs(each), "gate": (1, 4, 1, 1)}
    assert op_names(compiled(between_convs(body, low=-0.3, high=0.7, **constants))) == [
        "Conv",
        *expected,
        "Conv",
    ]


JUMPS = {"Sign", "Ceil", "ThresholdedRelu", "Shrink"}
NOT_UNARY = {"Pow", "Where", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal", "And", "Or", "Not"}


@pytest.mark.parametrize("op", sorted(set(TABLE_OPS) - NOT_UNARY - JUMPS))
def test_unary_functions(op):
    shift = 1.2 if op == "Acosh" else 0.3
    model = model_of(
        f"h = Mul(x, half) p = Add(h, shift) f = {op}(p) y = Conv(f, w)",
        opset=24,
        half=0.5,
        shift=shift,
        w=(2, 4, 1, 1),
    )
    assert op_names(compiled(model)) == ["Lookup", "Conv"]


@pytest.mark.parametrize(
    "body",
    [
        "s = Sigmoid(a) b = Mul(a, s)",
        "p = Add(a, three) c = Clip(p, zero, six) m = Mul(a, c) b = Div(m, six)",
        "p = Add(a, three) c = Clip(p, zero, six) d = Div(c, six) b = Mul(d, a)",
        "p = Softplus(a) t = Tanh(p) b = Mul(a, t)",
        "d = Div(a, three) e = Erf(d) p = Add(e, six) h = Mul(a, three) b = Mul(h, p)",
        "g = Greater(a, zero) e = Sin(a) b = Where(g, a, e)",
        "m = Abs(a) p = Add(m, three) b = Div(a, p)",
        "t = Div(a, three) b = Max(a, t)",
    ],
)
def test_a_spelled_out_activation_is_one_table(body):
    assert op_names(compiled(between_convs(body, zero=0.0, three=3.0, six=6.0))) == ["Conv", "Lookup", "Conv"]


@pytest.mark.parametrize(
    "body",
    [
        "f = Flatten(a) y = Gemm<transB=1, alpha=0.5, beta=2.0>(f, rows, bias)",
        "f = Reshape(a, flat) m = MatMul(f, columns) y = Add(m, bias)",
        "t = Transpose<perm=[0,2,3,1]>(a) f = Flatten(t) y = Gemm(f, columns)",
        "f = Flatten(a) t = Transpose(f) y = Gemm<transA=1>(t, columns)",
    ],
)
def test_dense_layers(body):
    constants = {"w": (2, 4, 5, 6), "rows": (5, 40), "columns": (40, 5), "bias": (5,), "flat": [1, -1]}
    assert op_names(compiled(model_of(f"a = Conv(x, w) {body}", **constants))) == ["Conv", "Flatten", "Conv"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('b = Resize<mode="cubic">(a, "", scales)', "mode='cubic'"),
        ('b = Resize<mode="linear", antialias=1>(a, "", scales)', "antialias=1"),
        ("b = LRN<size=3>(a)", "no LRN"),
        ("b = Hardmax<axis=1>(a)", "no Hardmax"),
        ("b = PRelu(a, plane)", "pixel to pixel"),
        ("b = Concat<axis=0>(a, a)", "other than the channels"),
        ('b = MaxPool<kernel_shape=[2,2], dilations=[2,2], auto_pad="SAME_UPPER">(a)', "disagree"),
        ('b = AveragePool<kernel_shape=[1,2], strides=[4,3], auto_pad="SAME_UPPER">(a)', "disagree"),
        ("p, i = MaxPool<kernel_shape=[1,1]>(a) f = Cast<to=1>(i) b = Add(p, f)", "extra output"),
        ("b = Conv(a, broken)", "NaN"),
    ],
)
def test_what_is_not_handled_is_refused_by_name(body, reason):
    broken = np.full((4, 4, 1, 1), np.nan, np.float32)
    (note,) = survey(between_convs(body, scales=floats(1, 1, 2, 2), plane=(8, 10), broken=broken)).refused
    assert reason in note.reason
    assert note.op_type in body
    assert note.remedy


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_scale_that_moves_pixels_but_keeps_their_number(mode):
    body = f'b = Resize<mode="{mode}", nearest_mode="floor">(a, "", scales)'
    compiled(between_convs(body, scales=floats(1, 1, 2, 1.05)))


@pytest.mark.parametrize("scales", [(0.6, 0.7), (1.7, 0.4), (1.5, 2)])
def test_the_first_resize_rounds_up_where_it_shrinks(scales):
    compiled(between_convs("b = Resize(a, scales)", opset=10, scales=floats(1, 1, *scales)))


@pytest.mark.parametrize(
    ("body", "channels"),
    [
        ("r = Relu(a) b = Concat<axis=2>(a, r, x)", 4),
        ("p = Slice(a, last_one, end, columns) b = Concat<axis=-1>(p, a)", 4),
        ("p = Unsqueeze(a, rows) q = Unsqueeze(x, rows) j = Concat<axis=2>(p, q) b = Reshape(j, eight)", 8),
        ("p = Reshape(a, spread) q = Tile(p, twice) b = Reshape(q, doubled)", 4),
        ("m = ReduceMean(a, columns) b = Mul(a, m)", 4),
        ("p = ReduceMean(a, columns) q = ReduceMax(a, rows) b = Add(p, q)", 4),
        ("b = ReduceMax(a, across)", 1),
    ],
    ids=["rows joined", "wrapped", "stacked", "repeated", "strip", "two strips", "channel maximum"],
)
def test_what_is_built_from_other_layers(body, channels):
    axes = {"across": [1], "rows": [2], "columns": [3], "last_one": [-1], "end": [99]}
    shapes = {"eight": [1, 8, 8, 10], "spread": [1, 4, 8, 1, 10, 1], "doubled": [1, 4, 16, 20]}
    assert compiled(between_convs(body, channels, twice=[1, 1, 1, 2, 1, 2], **axes, **shapes)).host_ops == []


def test_a_gate_is_not_expanded():
    body = "g = GlobalAveragePool(a) s = Shape(a) e = Expand(g, s) b = Mul(a, e)"
    assert op_names(compiled(between_convs(body))) == ["Conv", "GlobalSum", "Mul", "Conv"]


@pytest.mark.parametrize(
    ("body", "matrix"),
    [
        ("f = Flatten(x) t = Transpose(f) y = MatMul(m, t)", (5, 320)),
        ("f = Flatten(x) y = Gemm<transB=1>(m, f)", (5, 320)),
        ("f = Flatten(x) y = Gemm<transA=1, transB=1>(m, f)", (320, 5)),
        ("t = Transpose<perm=[0,3,1,2]>(x) r = Reshape(t, columns) y = MatMul(r, m)", (32, 5)),
    ],
)
def test_a_matrix_on_the_left_or_on_each_column(body, matrix):
    assert compiled(model_of(body, m=matrix, columns=[1, 10, 32])).host_macs == 0


def test_a_guess_after_a_refused_node_refuses_no_other():
    body = """t = Transpose<perm=[2,0,1]>(x) g = GatherND(t, picks) u = Transpose<perm=[1,2,0]>(g)
              y = Conv(u, w)"""
    model = model_of(body, "float[1,8,16] x", picks=np.arange(32)[:, None] // 2, w=(2, 8, 3))
    assert [note.op_type for note in survey(model).refused] == ["GatherND"]


def test_a_model_that_only_moves_values():
    compiled(model_of('y = DepthToSpace<blocksize=2, mode="CRD">(x)', "float[1,8,2,3] x"))


def test_a_product_of_two_factors_that_hardly_vary():
    body = "a = Conv(x, w, ones) b = Conv(x, v, ones) y = Mul(a, b)"
    faint = np.random.default_rng(0).normal(0, 1e-4, (2, 4, 4, 1, 1)).astype(np.float32)
    model = model_of(body, w=faint[0], v=faint[1], ones=floats(1, 1, 1, 1))
    lowered, feeds = lower(model, random_samples(model, 8)), {"x": random_samples(model, 1, seed=1)["x"][0]}
    assert np.allclose(run_model(lowered.model, feeds)["y"], run_model(model, feeds)["y"], atol=0.01)
