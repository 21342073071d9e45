"""What is particular to the C++. The conformance tests in tests/stream run on it too."""

import re
import shutil
import subprocess
from collections import Counter

import pyslang
import pytest
from graphs import Maker, build

import gatewright
from gatewright.compiler.ir.ops import Window
from gatewright.runtime.simulate.hls import hls_headers
from gatewright.testing import random_cnn, random_samples


@pytest.fixture(scope="module")
def model():
    return random_cnn(2)


def compiled(model, folder, **options):
    return gatewright.compile(
        model, folder / "out", board="kv260", calib=random_samples(model, 4), **{"lang": "hls"} | options
    )


def test_both_languages_come_from_one_plan(tmp_path):
    graph = Maker(1, 8, 10, 2).chain(["residual", "concat", "depth_to_space"])
    verilog, hls = (build(graph, tmp_path / lang, rate=0.5, lang=lang) for lang in ("verilog", "hls"))
    for key in ("inputs", "outputs", "layers", "fifos"):
        assert hls.manifest[key] == verilog.manifest[key]
    text = (hls.path / "hls" / f"{hls.manifest['top']}.cpp").read_text()
    depths = Counter(
        int(depth) for depth in re.findall(r"STREAM variable=\w+ depth=(\d+)", text) if depth != "2"
    )
    assert depths == Counter(fifo["depth"] for fifo in verilog.manifest["fifos"])


def test_the_test_bench_passes_on_its_vectors_and_fails_on_others(model, tmp_path):
    design = compiled(model, tmp_path)
    sources = sorted(design.path.glob("hls/*.cpp"))
    subprocess.run(
        ["g++", "-std=c++14", "-I", hls_headers(), *sources, "-o", tmp_path / "test"],
        check=True,
        capture_output=True,
    )
    vectors = shutil.copytree(design.path / "vectors", tmp_path / "vectors")
    assert subprocess.check_output([tmp_path / "test"], cwd=vectors, text=True).startswith("PASS")
    expected = vectors / "output0.bin"
    expected.write_bytes(bytes([expected.read_bytes()[0] ^ 1]) + expected.read_bytes()[1:])
    failed = subprocess.run([tmp_path / "test"], cwd=vectors, text=True, capture_output=True)
    assert (failed.returncode, failed.stdout) == (1, "FAIL: 1 bytes differ\n")


@pytest.mark.parametrize(("change", "message"), [(1, "while it is empty"), (-1, "leaves data in the stream")])
def test_a_stream_that_is_misread_fails(tmp_path, change, message):
    design = build(Maker(0, 4, 4, 1).chain(["lookup"]), tmp_path / "out", lang="hls")
    source = design.path / "hls" / f"{design.manifest['top']}.cpp"
    source.write_text(source.read_text().replace("count_t BEATS=16", f"count_t BEATS={16 + change}"))
    assert message in " ".join(design.verify().problems)


def test_the_wrapper_is_valid_verilog_around_one_missing_module(model, tmp_path):
    design = compiled(model, tmp_path)
    compilation = pyslang.ast.Compilation()
    compilation.addSyntaxTree(
        pyslang.syntax.SyntaxTree.fromFile(str(design.path / "rtl" / f"{design.manifest['top']}.v"))
    )
    (error,) = (each for each in compilation.getAllDiagnostics() if each.isError())
    assert error.args == [f"{design.manifest['top']}_hls"]


def test_what_needs_a_clock_says_so(model, tmp_path):
    design = compiled(model, tmp_path)
    with pytest.raises(gatewright.GatewrightError, match="Yosys cannot read"):
        design.synth()
    with pytest.raises(gatewright.GatewrightError, match="no waveform"):
        design.verify(waveform=tmp_path / "wave.vcd")
    with pytest.raises(gatewright.GatewrightError, match="--lang hls is for stream"):
        compiled(model, tmp_path, arch="engine")


def test_no_stream_is_wider_than_vitis_allows(tmp_path):
    maker = Maker(0, height=3, width=4, channels=77, bits=8)
    maker.graph.outputs = [maker.conv(maker.graph.inputs[0], Window((3, 3), pads=(1, 1, 1, 1)), 1)]
    design = build(maker.graph, tmp_path / "out", lang="hls")
    source = design.path / "hls" / f"{design.manifest['top']}.cpp"
    beats = set(re.findall(r"gw::Beat<(\d+), 8>", source.read_text()))
    assert max(map(int, beats)) * 8 > 4096
    with source.open("a") as text:
        text.writelines(f'static_assert(sizeof(gw::Slice<gw::Beat<{n}, 8> >) <= 512, "");\n' for n in beats)
    assert design.verify().ok
    with pytest.raises(gatewright.GatewrightError, match="4,800 bits wide"):
        build(Maker(0, 2, 2, 300, bits=8).chain(["lookup"]), tmp_path / "wide", rate=2, lang="hls")
