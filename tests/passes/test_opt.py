"""Running passes by name, and the tools for people who write them."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import onnx
import pytest
from PIL import Image

from gatewright.errors import GatewrightError
from gatewright.passes import available_passes, opt
from gatewright.testing import assert_equivalent, random_cnn
from passes.builders import between_convs, model_of, op_counts, op_names

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "custom_pass"
FAULTY_PASSES = """
from gatewright.passes import ModelPass

class Wrong(ModelPass):
    name = "wrong"
    def run(self, model):
        model.graph.node[1].op_type = "Tanh"
        return model

class Crashing(ModelPass):
    name = "crashing"
    def run(self, model):
        return model.graph.node[99]
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    """The example's entry points, and some faulty ones, as an installed package would declare them."""
    declared = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    entries = declared["gatewright.passes"] | {
        name: f"faulty:{name.title()}" for name in ("wrong", "crashing", "absent")
    }
    (tmp_path / "faulty.py").write_text(FAULTY_PASSES)
    metadata = tmp_path / "plugins-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plugins\nVersion: 1\n")
    lines = ["[gatewright.passes]", *(f"{name} = {target}" for name, target in entries.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)


def test_passes_run_in_order_and_are_checked_and_dumped(tmp_path):
    model = between_convs("m = Mul(a, two) r = Relu(m) b = Identity(r)", two=2.0)
    result = opt(model, ["clean-up", "fuse"], tmp_path / "new.onnx", check=True, dump_dir=tmp_path / "dumps")
    assert json.loads(json.dumps(result.to_dict()))["equivalent"] is True
    assert "Mul" not in op_counts(onnx.load(tmp_path / "new.onnx"))
    assert sorted(path.name for path in (tmp_path / "dumps").iterdir()) == [
        "01-clean-up.onnx",
        "02-fuse.onnx",
    ]


def test_an_outside_pass_is_found_by_its_entry_point(plugins):
    assert {"fuse", "pool-first"} <= available_passes().keys()
    result = opt(between_convs("s = Tanh(a) b = MaxPool<kernel_shape=[2,2]>(s)"), ["pool-first"], check=True)
    assert result.equivalent
    assert [node.op_type for node in result.model.graph.node][1:3] == ["MaxPool", "Tanh"]


def test_a_failed_check_names_the_pass_and_writes_nothing(plugins, tmp_path):
    result = opt(
        between_convs("b = Relu(a)"), ["clean-up", "wrong", "fuse"], tmp_path / "new.onnx", check=True
    )
    assert result.equivalent is False
    assert "after the pass wrong, the output 'y' differs" in result.problem
    assert not (tmp_path / "new.onnx").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("crashing", "in the pass crashing"),
        ("absent", "cannot load the pass absent"),
        ("nope", "no pass 'nope'.*fuse"),
    ],
)
def test_errors_name_the_pass(plugins, name, message):
    with pytest.raises(GatewrightError, match=message):
        opt(between_convs("b = Relu(a)"), [name])


def test_the_example_passes_its_own_tests():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(EXAMPLE)]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout


@pytest.mark.parametrize("other", ["y = Sigmoid(x)", "y = Flatten(x)", "y = Log(x)"])
def test_the_assertion_sees_other_values_shapes_and_nans(other):
    with pytest.raises(AssertionError, match="'y'"):
        assert_equivalent(model_of("y = Relu(x)"), model_of(other))


def test_a_seed_gives_one_network():
    assert random_cnn(1) == random_cnn(1) != random_cnn(2)


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = model_of("c = Conv(x, w) y = Relu(c)", "float[1,1,H,W] x", w=(2, 1, 3, 3))
    model.graph.node[0].doc_string = "a note"
    onnx.save(model, "model.onnx")
    Path("pictures").mkdir()
    Image.radial_gradient("L").save("pictures/one.png")
    names = {"__name__": "builtins"}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "passes.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["found"].refused == []
    assert op_names(names["lowered"]) == ["Conv"]
    assert names["DropDocStrings"]()(model).graph.node[0].doc_string == ""
