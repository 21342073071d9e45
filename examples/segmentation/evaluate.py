"""Print the held-out foreground IoU of the threshold baseline and of each float model, in onnxruntime."""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from granules import HELD_OUT_SEEDS, TRAINING_SEEDS, Picture, Sample, foreground_iou, generate_data_set
from numpy.typing import NDArray
from threshold import fit_threshold, threshold_iou

MODELS = Path(__file__).parent / "models"


def model_input(picture: Picture) -> NDArray[np.float32]:
    return picture[None, None].astype(np.float32) / 255


def model_iou(path: Path, samples: list[Sample]) -> float:
    model = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    predicted = [
        model.run(["mask"], {"image": model_input(picture)})[0][0, 0] > 0.5 for picture, _ in samples
    ]
    return foreground_iou(predicted, [mask for _, mask in samples])


def parameter_count(path: Path) -> int:
    return sum(int(np.prod(tensor.dims)) for tensor in onnx.load(path).graph.initializer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=MODELS, help="holds seg_*.onnx")
    folder = parser.parse_args().folder
    paths = sorted(folder.glob("seg_*.onnx"))
    if not paths:
        parser.error(f"no seg_*.onnx in {folder}")

    held_out = generate_data_set(HELD_OUT_SEEDS)
    level = fit_threshold(generate_data_set(TRAINING_SEEDS))
    print("| model | parameters | foreground IoU |\n|---|---:|---:|")
    print(f"| threshold (grey < {level}) | 1 | {threshold_iou(level, held_out):.3f} |")
    for path in paths:
        print(f"| `{path.stem}` | {parameter_count(path)} | {model_iou(path, held_out):.3f} |")


if __name__ == "__main__":
    main()
