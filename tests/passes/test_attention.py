"""Products of two tensors, constants that differ by position, and whole transformer blocks."""

import numpy as np
import pytest
from engines import PLAIN, WIDE, board_for

import gatewright
from gatewright.compiler.ir import ops
from gatewright.passes import Options, survey
from gatewright.passes.base import Dumps
from gatewright.passes.partition.assemble import float_model
from gatewright.passes.pipeline import build_network
from gatewright.testing import assert_equivalent, random_samples
from passes.builders import between_convs, compiled, model_of, op_counts, op_names

PRODUCTS = {
    "queries by keys": """q = Reshape(a, heads) t = Transpose<perm=[0,1,3,2]>(q) k = Reshape(o, heads)
        s = MatMul(t, k) p = Transpose<perm=[0,1,3,2]>(s) b = Reshape(p, scores)""",
    "as an einsum": """q = Reshape(a, heads) k = Reshape(o, heads)
        s = Einsum<equation="nhdq,nhdk->nhkq">(q, k) b = Reshape(s, scores)""",
    "summed over pixels on both sides": """q = Reshape(a, rows) k = Reshape(o, rows)
        t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) u = MatMul(s, q) b = Reshape(u, whole)""",
    "one matrix for all heads": """q = Reshape(a, heads) m = Conv(x, pair) k = Reshape(m, shared)
        t = Transpose<perm=[0,1,3,2]>(q) s = MatMul(t, k) p = Transpose<perm=[0,1,3,2]>(s)
        b = Reshape(p, scores)""",
}
SHAPES = {
    "heads": [1, 2, 2, 80],
    "shared": [1, 1, 2, 80],
    "rows": [1, 4, 80],
    "scores": [1, 160, 8, 10],
    "whole": [1, 4, 8, 10],
    "square": (4, 4, 1, 1),
    "pair": (2, 4, 1, 1),
}


def transformer(side=5, width=16, blocks=2):
    """As timm exports a vision transformer, with two heads."""
    tokens, random = side * side + 1, np.random.default_rng(0)
    body = """p = Conv<strides=[2,2]>(x, patches) f = Reshape(p, flat) t = Transpose<perm=[0,2,1]>(f)
        c = Concat<axis=1>(token, t) x0 = Add(c, positions)"""
    for n in range(blocks):
        body += f"""
            n{n} = LayerNormalization(x{n}, gain) w{n} = MatMul(n{n}, qkv) r{n} = Reshape(w{n}, parts)
            h{n} = Transpose<perm=[2,0,3,1,4]>(r{n}) q{n}, k{n}, v{n} = Split<num_outputs=3>(h{n})
            e{n} = Mul(q{n}, quarter) kt{n} = Transpose<perm=[0,1,2,4,3]>(k{n}) s{n} = MatMul(e{n}, kt{n})
            a{n} = Softmax(s{n}) o{n} = MatMul(a{n}, v{n}) j{n} = Transpose<perm=[0,1,3,2,4]>(o{n})
            m{n} = Reshape(j{n}, sequence) b{n} = MatMul(m{n}, mix) x{n + 1} = Add(x{n}, b{n})"""
    return model_of(
        f"{body} l = LayerNormalization(x{blocks}, gain) y = MatMul(l, mix)",
        f"float[1,3,{2 * side},{2 * side}] x",
        patches=(width, 3, 2, 2),
        flat=[1, width, -1],
        token=(1, 1, width),
        positions=np.float32(random.normal(0, 0.3, (1, tokens, width))),
        gain=np.float32(random.uniform(0.5, 1.5, width)),
        qkv=np.float32(random.normal(0, width**-0.5, (width, 3 * width))),
        parts=[1, tokens, 3, 2, width // 2],
        quarter=0.25,
        sequence=[1, tokens, width],
        mix=(width, width),
    )


@pytest.mark.parametrize("kind", PRODUCTS)
def test_products_of_two_tensors(kind):
    channels = 160 if "scores" in PRODUCTS[kind] else 4
    lowered = compiled(between_convs(f"o = Conv(x, square) {PRODUCTS[kind]}", channels, **SHAPES))
    assert lowered.host_macs == 0 and "MatMul" in op_names(lowered)


@pytest.mark.parametrize(
    "body",
    [
        "b = Add(a, by_pixel)",
        "b = Mul(by_pixel, a)",
        "c = Concat<axis=2>(row, a, row) b = Relu(c)",
        "c = Concat<axis=1>(by_pixel, a) b = Slice(c, one, five, one)",
    ],
)
def test_constants_that_differ_by_position(body):
    pixels, row = (
        np.float32(np.random.default_rng(0).uniform(0.5, 1, (1, *each))) for each in ((1, 8, 10), (4, 1, 10))
    )
    lowered = compiled(between_convs(body, by_pixel=pixels, row=row, one=[1], five=[5]))
    assert lowered.host_ops == [] and "Constant" in op_names(lowered)


def test_after_the_last_layer_such_a_constant_stays_in_float():
    model = model_of("c = Conv(x, w) y = Add(c, grid)", w=(4, 4, 1, 1), grid=(1, 1, 8, 10))
    assert compiled(model).host_ops == ["Add"]


def test_a_transformer_has_16_bit_probabilities_and_needs_no_centring():
    lowered = compiled(transformer())
    products = [op for op in lowered.graph.ops if isinstance(op, ops.MatMul)]
    assert lowered.host_macs == 0 and op_names(lowered).count("Constant") == 1
    assert [op.inputs[0].bits for op in products if not op.transposes] == [16] * 4
    rewritten = float_model(build_network(transformer(), Options(), Dumps(None)).network)
    assert op_counts(rewritten)["Sub"] == 8  # two for each head's Softmax
    assert_equivalent(transformer(), rewritten)


def test_a_sum_over_more_tokens_than_32_bits_hold_is_taken_in_parts():
    lowered = compiled(transformer(side=23, width=8, blocks=1))
    sums = [op.inputs[0] for op in lowered.graph.ops if isinstance(op, ops.MatMul) and not op.transposes]
    assert [(each.channels, each.bits) for each in sums] == [(496, 16), (34, 16)] * 2


@pytest.mark.parametrize(
    "body",
    [
        "s = Attention(t, t, t)",
        "s = Attention<is_causal=1>(t, t, t)",
        "d = MatMul(t, q) m = Add(d, mask) p = Softmax(m) s = MatMul(p, t)",
    ],
)
def test_attention_in_one_node_and_under_a_mask(body):
    body = f"""q = Reshape(a, heads) t = Transpose<perm=[0,1,3,2]>(q) {body}
        u = Transpose<perm=[0,1,3,2]>(s) b = Reshape(u, whole)"""
    mask = np.triu(np.full((80, 80), -np.inf, np.float32), 1)
    assert compiled(between_convs(body, opset=23, mask=mask, **SHAPES)).host_macs == 0


def test_attention_within_each_row_meets_its_input_again():
    body = """t = Transpose<perm=[0,2,3,1]>(a) k = Transpose<perm=[0,2,1,3]>(a) s = MatMul(t, k)
        p = Softmax(s) o = MatMul(p, t) r = Add(o, t) b = Transpose<perm=[0,3,1,2]>(r)"""
    assert compiled(between_convs(body)).host_macs == 0


def test_too_many_heads_are_refused():
    body = "q = Reshape(a, heads) t = Transpose<perm=[0,1,3,2]>(q) s = MatMul(q, t) b = Reshape(s, whole)"
    note, *_ = survey(between_convs(body, 1, heads=[4, 40, 1, 2], whole=[1, 1, 8, 20])).refused
    assert "160 heads, and the hardware takes 64" in note.reason


@pytest.mark.parametrize("engine", [PLAIN, WIDE], ids=lambda engine: engine.name)
def test_a_transformer_is_exact_on_the_engine(tmp_path, engine):
    model = transformer()
    samples = random_samples(model, 8)
    design = gatewright.compile(model, tmp_path, board=board_for(engine), calib=samples, engine=engine)
    result = design.verify(random_samples(model, 1, seed=1), stall=True)
    assert result.ok and result.constant_fraction < 0.2
