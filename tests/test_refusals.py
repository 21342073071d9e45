"""Damaged and unusual files get a plain answer."""

import json

import numpy as np
import onnx
import pytest
from passes.builders import model_of

import gatewright
from gatewright import GatewrightError
from gatewright.compiler.ir.reference import run_model
from gatewright.driver import Codec
from gatewright.passes import lower, opt
from gatewright.passes.tailor.anatomy import Anatomy
from gatewright.testing import random_samples


@pytest.fixture
def folder(tmp_path):
    model = model_of("y = Conv(x, w)", w=(2, 4, 1, 1))
    return gatewright.compile(model, tmp_path / "out", board="kv260", calib=random_samples(model, 8)).path


@pytest.mark.parametrize("opener", [gatewright.Design, Codec])
@pytest.mark.parametrize("key", ["outputs", "checksum", "digests", "clock_mhz"])
def test_a_changed_manifest_is_refused_and_a_reformatted_one_is_not(folder, opener, key):
    manifest = json.loads((folder / "manifest.json").read_text())
    text = json.dumps(manifest, indent=4, sort_keys=True).replace("\n", "\r\n")
    (folder / "manifest.json").write_bytes(text.encode("utf-8-sig"))
    assert opener(folder).manifest
    del manifest[key]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(GatewrightError, match="damaged or edited"):
        opener(folder)


def test_a_changed_model_is_not_scored(folder):
    model = onnx.load(folder / "quantized.onnx")
    model.doc_string = "changed"
    onnx.save(model, folder / "quantized.onnx")
    with pytest.raises(GatewrightError, match="not the file"):
        gatewright.evaluate(folder, np.random.default_rng(0).random((2, 4, 8, 10)))


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_a_bias_of_the_wrong_size(op):
    with pytest.raises(GatewrightError, match=r"bias has the shape \(8,\), for 4 channels"):
        lower(model_of(f"y = {op}(x, w, b)", w=(4, 4, 1, 1), b=(8,)), np.ones((1, 4, 8, 10)))


def test_a_cause_is_stated_once_with_its_count():
    body = " ".join(f"c{i} = Conv(s{i}, w) s{i + 1} = Hardmax<axis=1>(c{i})" for i in range(5))
    model = model_of(f"s0 = Relu(x) {body} y = Conv(s5, w)", w=(4, 4, 1, 1))
    with pytest.raises(GatewrightError, match="Hardmax 's1' and 4 more") as refusal:
        lower(model, np.ones((1, 4, 8, 10)))
    assert len(str(refusal.value).splitlines()) == 2


def test_onnxruntimes_own_four_bit_weights():
    body = """q = com.microsoft.QuantizeLinear(x, step, zero)
        d = com.microsoft.DequantizeLinear(q, step, zero)
        w = com.microsoft.DequantizeLinear(codes, coarse) c = Conv(d, w)
        r = com.microsoft.QuantizeLinear(c, coarse, zero)
        y = com.microsoft.DequantizeLinear(r, coarse, zero)"""
    constants = {"step": 2.0**-7, "coarse": 2.0**-4, "zero": np.uint8(100)}
    model = model_of(body, opset=17, domains=', "com.microsoft" : 1', **constants)
    codes = onnx.helper.make_tensor("codes", onnx.TensorProto.INT4, (4, 4, 1, 1), range(-8, 8))
    model.graph.initializer.append(codes)
    feeds = {"x": random_samples(model, 1)["x"][0]}
    wanted = run_model(model, feeds, optimise=False)["y"]
    np.testing.assert_array_equal(run_model(lower(model).model, feeds)["y"], wanted)


def test_a_convolution_over_a_list_of_boxes_is_no_head():
    body = "c = Conv<strides=[2,2]>(x, w) r = Reshape(c, bins) y = Conv(r, mean)"
    model = model_of(body, "float[1,3,16,16] x", w=(8, 3, 2, 2), bins=[1, 2, 4, 64], mean=(1, 2, 1, 1))
    assert Anatomy.of(opt(model, ["fold-constants"]).model).heads == {2: ["c"]}


def test_no_node_is_blamed_for_a_layout_that_was_only_guessed():
    body = "f = Reshape(x, s) t = Transpose<perm=[0,2,1]>(f) c = CumSum(t, k) y = MatMul(c, w)"
    model = model_of(body, s=np.array([1, 4, 80]), k=np.array(1), w=(4, 3))
    assert [note.op_type for note in gatewright.check(model).survey.refused] == ["CumSum"]
