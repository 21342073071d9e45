"""Exports timm's pretrained classifiers to ONNX. It needs `pip install timm onnx`, and nothing of Gatewright.

A name that starts with "yolo" is exported by Ultralytics, if that is installed, with random weights.

python benchmarks/pretrained.py FOLDER [NAME ...]
"""

import argparse
import contextlib
from pathlib import Path

# The classifiers of AMD's model zoo that the DPU's figures are for.
CLASSIFIERS = [
    "mobilenetv2_100.ra_in1k",
    "mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0.ra_in1k",
    "efficientnet_lite0.ra_in1k",
    "resnet18.a1_in1k",
    "resnet50.a1_in1k",
]
WITH_NORMS = [DEIT := "deit_tiny_patch16_224.fb_in1k", "convnext_atto.d2_in1k"]
PREPROCESSING = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375)}


def exported(name: str, folder: Path) -> Path:
    """The ONNX file of a network, whose weights are downloaded from Hugging Face if it is not there yet."""
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    import torch

    folder.mkdir(parents=True, exist_ok=True)
    if name.startswith("yolo"):
        from ultralytics import YOLO

        torch.manual_seed(0)
        detector = YOLO(f"{name}.yaml")
        # One step of training gives the norms their statistics. Without it the maps fade to nothing.
        for layer in detector.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
        detector.model.train()(torch.rand(2, 3, 256, 256))
        with contextlib.chdir(folder):
            detector.export(format="onnx", simplify=False)
    else:
        import timm

        network = timm.create_model(name, pretrained=True, exportable=True).eval()
        names = {"input_names": ["image"], "output_names": ["logits"]}
        torch.onnx.export(network, torch.zeros(1, 3, 224, 224), path, opset_version=17, dynamo=False, **names)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=CLASSIFIERS + WITH_NORMS)
    arguments = parser.parse_args()
    for name in arguments.names:
        print(exported(name, arguments.folder))
