"""The package's shape: imports run one way, and a wheel holds everything."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
ORDER = [
    "errors",
    "progress",
    "files",
    "picture_files",
    "pictures",
    "samples",
    "input_checks",
    "vision",
    "driver",
    "compiler",
    "passes",
    "testing",
    "deploy",
    "runtime",
    "report",
    "evaluation",
    "design",
    "table_sharing",
    "compiling",
    "hls4ml_bridge",
    "exploring",
    "inspection",
    "tailoring",
    "__init__",
    "cli",
    "__main__",
]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in (
                [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            ):
                package, part, *_ = *name.split("."), "__init__"
                if package == "gatewright":
                    yield part


def test_imports_run_one_way():
    for path in (ROOT / "gatewright").rglob("*.py"):
        part = Path(path.relative_to(ROOT).parts[1]).stem
        later = {name for name in imported_parts(path) if ORDER.index(name) > ORDER.index(part)}
        assert not later, f"{path} imports {later}"


def test_a_wheel_compiles_and_verifies_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")], check=True
    )
    np.save(tmp_path / "calib.npy", np.random.default_rng(0).random((4, 1, 8, 8), np.float32))
    script = (
        "import sys, gatewright; print(gatewright.__file__);"
        "options = dict(board='ku3p', calib='calib.npy', input_shape=(1, 1, 8, 8), pixels_per_clock=1 / 16);"
        "print(gatewright.compile(sys.argv[1], 'out', **options).verify().ok)"
    )
    model = ROOT / "examples" / "segmentation" / "models" / "seg_base.onnx"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output(
        [sys.executable, "-c", script, model], cwd=tmp_path, env=environment, text=True
    )
    assert output.splitlines() == [str(tmp_path / "site" / "gatewright" / "__init__.py"), "True"]
