"""Attention, norms and 16 bits: small graphs of each kind, and Ultralytics's YOLOs through the driver.

python benchmarks/current_models.py SHARED [--parts hard-cases,yolos] [--only NAME,...]

pretrained.py exports the YOLOs, unless the folder of --models has them.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ANY_DB, ROOT, Targets, note, print_table
from pretrained import exported

import gatewright
from gatewright.compiler.ir.reference import Session
from gatewright.driver.input_checks import samples_for
from gatewright.runtime.folder import BuildFolder

sys.path.insert(0, str(ROOT / "tests"))
from deploy.stand_in import pynq_board

FEW_BITS = ("binary_by_sign", "binary_net", "truncated_average")  # which are refused
DESIGNS = {
    "engine": {"arch": "engine", "board": "pynq-z2"},
    "Verilog": {"arch": "stream", "board": "ku3p", "pixels_per_clock": 1 / 16},
    "C++": {"arch": "stream", "board": "ku3p", "pixels_per_clock": 1 / 16, "lang": "hls"},
}
YOLOS = ("yolov8n", "yolov8n-seg", "yolov8n-pose", "yolo11n", "yolo26n")
LEAST_DB, LEAST_SHARE, YOLO11_FPS = 25, 0.98, 150
PATIENCE = 3600  # seconds for the driver, since the simulator is slower than a board


def hardware_share(design: gatewright.Design, name: str, targets: Targets) -> str:
    macs = design.manifest["macs"]
    share = macs["hardware"] / (macs["hardware"] + macs["host"])
    targets.hold(share >= LEAST_SHARE, f"{name}: {LEAST_SHARE:.0%} of the MACs in hardware")
    return f"{share:.2%}"


def hard_cases(arguments: argparse.Namespace, targets: Targets) -> None:
    rows = []
    for samples in sorted((arguments.shared / "hard-cases").glob("*.npy")):
        name, mismatches = samples.stem, []
        if name in FEW_BITS or (arguments.only and name not in arguments.only):
            continue
        for kind, options in DESIGNS.items():
            design = gatewright.compile(
                samples.with_suffix(".onnx"), arguments.work / "out", calib=samples, **options
            )
            result = design.verify(np.load(samples)[:2], stall=True)
            targets.hold(result.ok, f"{name}: exact as {kind}")
            mismatches.append(result.mismatches + result.inner_mismatches)
        accuracy = design.manifest["accuracy"]
        targets.hold(accuracy["signal_to_error_db"] >= LEAST_DB, f"{name}: {LEAST_DB} dB")
        share = hardware_share(design, name, targets)
        rows.append([name, share, accuracy["signal_to_error_db"], len(accuracy["wide"]), *mismatches])
        note(str(rows[-1]))
    header = f"graph|MACs in hardware|dB|16-bit tensors|mismatches: {'|'.join(DESIGNS)}"
    print_table("Hard cases", header, rows)


def yolos(arguments: argparse.Namespace, targets: Targets) -> None:
    """The build folder's own driver runs a picture on the simulated board, with the float tail in numpy."""
    rows, photos = [], arguments.shared / "photos"
    picture = min(photos.glob("*.png"))
    for name in (name for name in YOLOS if not arguments.only or name in arguments.only):
        model = exported(name, arguments.models)
        design = gatewright.compile(model, arguments.work / name, board="kv260", calib=photos, min_db=ANY_DB)
        with (
            pynq_board(design.path) as board,
            board.driver.Accelerator(design.path, timeout=PATIENCE) as driver,
        ):
            found, cycles = driver.run(picture), board.shell.read("CYCLES")
        sample = samples_for(picture, BuildFolder.open(design.path).manifest)[0]
        wanted = Session(design.path / "quantized.onnx", optimise=False).run(sample)
        are_equal = all(
            np.allclose(found[key], values, rtol=1e-4, atol=1e-3) for key, values in wanted.items()
        )
        targets.hold(are_equal, f"{name}: the driver gives the outputs of quantized.onnx")
        fps = design.manifest["clock_mhz"] * 1e6 / cycles
        targets.hold(name != "yolo11n" or fps >= YOLO11_FPS, f"{name}: {YOLO11_FPS} frames a second")
        shapes = " and ".join("x".join(map(str, values.shape)) for values in found.values())
        rows.append([name, shapes, hardware_share(design, name, targets), cycles, f"{fps:.1f}"])
        note(str(rows[-1]))
    print_table("YOLOs", "network|outputs|MACs in hardware|cycles|frames a second", rows)


def main() -> None:
    parts = {"hard-cases": hard_cases, "yolos": yolos}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--parts", type=lambda text: text.split(","), default=list(parts))
    parser.add_argument("--only", type=lambda text: text.split(","), help="graphs or networks, by name")
    parser.add_argument("--models", type=Path, default=ROOT / "build" / "pretrained")
    arguments, targets = parser.parse_args(), Targets()
    with tempfile.TemporaryDirectory() as work:
        arguments.work = Path(work)
        for name in arguments.parts:
            parts[name](arguments, targets)
    targets.finish()


if __name__ == "__main__":
    main()
