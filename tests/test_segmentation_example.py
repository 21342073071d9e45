"""The granule generator, the committed models and the training script of examples/segmentation."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

EXAMPLE = Path(__file__).parents[1] / "examples" / "segmentation"
sys.path.insert(0, str(EXAMPLE))

import evaluate  # noqa: E402
import granules  # noqa: E402
import threshold  # noqa: E402

# Table 1 of the paper.
PARAMETERS = {
    "base": 817,
    "4l5a": 3625,
    "4l5b": 3625,
    "6l5a": 6841,
    "6l3a": 2489,
    "6l5b": 6841,
    "6l3b": 2489,
    "6l3ac": 2489,
    "6l3bc": 2489,
}
QAT_MODEL = evaluate.MODELS / "qat" / "6l3bc_4bit.onnx"

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="training needs torch")


class Quant(OpRun):
    """QONNX's quantizer, for onnx's reference evaluator."""

    op_domain = "qonnx.custom_op.general"

    def _run(self, x, scale, zero_point, bits, narrow, rounding_mode, signed):
        assert rounding_mode == "ROUND"
        levels = 2 ** int(bits)
        low, high = (narrow - levels // 2, levels // 2 - 1) if signed else (0, levels - 1 - narrow)
        return ((np.rint(x / scale + zero_point).clip(low, high) - zero_point) * scale,)


@pytest.fixture(scope="module")
def held_out() -> list[granules.Sample]:
    return [granules.granule_picture(granules.HELD_OUT_SEEDS[0], 256, 384)]


@pytest.fixture(scope="module")
def best_threshold_iou(held_out) -> float:
    """Fitted on the held-out picture itself, so no threshold does better there."""
    return threshold.threshold_iou(threshold.fit_threshold(held_out), held_out)


@pytest.mark.parametrize("shape", [(1, 1), (3, 701), (120, 88)])
def test_generator_is_deterministic_at_any_size(shape):
    picture, mask = granules.granule_picture(7, *shape)
    assert (picture.shape, picture.dtype, mask.shape, mask.dtype) == (shape, np.uint8, shape, bool)
    np.testing.assert_equal(granules.granule_picture(7, *shape), (picture, mask))
    assert not np.array_equal(granules.granule_picture(8, *shape)[0], picture)


def test_generator_refuses_an_empty_picture():
    with pytest.raises(ValueError, match="positive height and width"):
        granules.granule_picture(0, 0, 64)


def test_data_set_reads_back_as_generated(tmp_path):
    granules.write_data_set(tmp_path, 2, 40, 72, first_seed=9)
    expected = [granules.granule_picture(seed, 40, 72) for seed in (9, 10)]
    np.testing.assert_equal(granules.read_data_set(tmp_path), expected)


def test_iou_pools_pixels_over_pictures():
    assert granules.foreground_iou([[1, 1, 1], [1, 0, 0]], [[1, 1, 1], [0, 1, 0]]) == 3 / 5
    assert granules.foreground_iou([0, 0], [0, 0]) == 1
    with pytest.raises(ValueError, match="differ in shape"):
        granules.foreground_iou([[1, 0]], [1, 0])


def test_threshold_separates_two_grey_levels():
    picture = np.array([[90, 91], [91, 90]], dtype=np.uint8)
    assert threshold.fit_threshold([(picture, picture == 90)]) == 91


@pytest.mark.parametrize("name", PARAMETERS)
def test_model_has_the_papers_size_and_beats_the_threshold(name, held_out, best_threshold_iou):
    path = evaluate.MODELS / f"seg_{name}.onnx"
    assert evaluate.parameter_count(path) == PARAMETERS[name]
    assert evaluate.model_iou(path, held_out) > best_threshold_iou + 0.1


def test_quantized_model_beats_the_threshold(held_out, best_threshold_iou):
    [(picture, mask)] = held_out
    model = ReferenceEvaluator(str(QAT_MODEL), new_ops=[Quant])
    [probability] = model.run(["mask"], {"image": evaluate.model_input(picture)})
    assert granules.foreground_iou(probability[0, 0] > 0.5, mask) > best_threshold_iou + 0.1


def test_quantized_model_keeps_the_camera_byte_and_scales_by_powers_of_two():
    model = onnx.load(QAT_MODEL)
    quantizers = [node for node in model.graph.node if node.op_type == "Quant"]
    grey = np.arange(256).reshape(16, 16)
    first, *scales = ReferenceEvaluator(model, new_ops=[Quant]).run(
        [quantizers[0].output[0], *(node.input[1] for node in quantizers)],
        {"image": evaluate.model_input(grey)},
    )
    np.testing.assert_array_equal(first[0, 0] / scales[0], grey - 128)
    np.testing.assert_array_equal(np.frexp(np.hstack(scales))[0], 0.5)


def test_models_name_no_source_files():
    assert [path.name for path in evaluate.MODELS.rglob("*.onnx") if b".py" in path.read_bytes()] == []


@needs_torch
def test_training_on_a_folder_exports_the_committed_graphs(tmp_path):
    granules.write_data_set(tmp_path, 2, 64, 80)
    options = ["--data", tmp_path, "--out", tmp_path, "--start-from", evaluate.MODELS, "--steps", "2"]
    subprocess.run([sys.executable, EXAMPLE / "train.py", *options], check=True)
    for name, count in PARAMETERS.items():
        trained, committed = (folder / f"seg_{name}.onnx" for folder in (tmp_path, evaluate.MODELS))
        assert evaluate.parameter_count(trained) == count
        assert _operators(trained) == _operators(committed)


def _operators(path: Path) -> list[str]:
    return [node.op_type for node in onnx.load(path).graph.node]
