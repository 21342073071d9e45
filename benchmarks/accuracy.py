"""What default options cost pretrained networks, on labelled pictures.

python benchmarks/accuracy.py ../shared [NAME ...] [--verify] [--models FOLDER]

timm's classifiers are exported by pretrained.py, which needs timm unless the folder has them already.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

from common import ROOT, Targets, note, print_table, run_measured
from pretrained import CLASSIFIERS, PREPROCESSING, WITH_NORMS, exported

import gatewright

DETECTOR = "yolox_nano"
EXACT_IN_RTL = ("mobilenetv3_small_100.lamb_in1k", *WITH_NORMS, DETECTOR)
MOST_LOSS, MOST_MEAN_LOSS, MOST_DB_APART = 1.0, 0.5, 3.0
COMPILE_SECONDS, EVALUATE_SECONDS = 60, 120
HEADER = (
    "network|metric|source|compiled|loss|agreement, %|printed, dB|on the test pictures, dB|split layers|"
    "16-bit tensors|compile, s|evaluate, s"
)


def command(*arguments: Any) -> tuple[dict[str, Any], float]:
    seconds, _, printed = run_measured([sys.executable, "-m", "gatewright", *map(str, arguments), "--json"])
    return json.loads(printed), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path, help="the folder with labelled/ and models/")
    parser.add_argument("names", nargs="*", default=[*CLASSIFIERS, *WITH_NORMS, DETECTOR])
    parser.add_argument("--verify", action="store_true", help=f"also simulate {', '.join(EXACT_IN_RTL)}")
    parser.add_argument("--models", type=Path, default=ROOT / "build" / "pretrained")
    arguments = parser.parse_args()
    targets, rows, losses, simulated = Targets(), [], [], []
    for name in arguments.names:
        note(f"Measuring {name}")
        if name == DETECTOR:
            model, data = arguments.shared / "models" / f"{name}.onnx", arguments.shared / "labelled" / "coco"
            options = ["--std", 1, "--bgr", "--fit", "letterbox"]
        else:
            model, data = exported(name, arguments.models), arguments.shared / "labelled" / "imagenet"
            options = [f"--{key}={','.join(map(str, values))}" for key, values in PREPROCESSING.items()]
        with tempfile.TemporaryDirectory() as work:
            out = Path(work, "out")
            manifest, compile_seconds = command(
                "compile", model, "-o", out, "--board", "kv260", "--calib", data / "calib", *options
            )
            result, evaluate_seconds = command("evaluate", out, data / "test")
            if arguments.verify and name in EXACT_IN_RTL:
                verified = gatewright.Design(out).verify(min((data / "test").rglob("*.jpg")), stall=True)
                simulated.append(
                    [name, verified.inner_values, verified.inner_mismatches, verified.frame_cycles]
                )
                targets.hold(verified.ok, f"{name}: exact in RTL")
        scores = [100 * result[key] for key in ("source", "compiled")]
        loss, figures = round(scores[0] - scores[1], 2), (manifest["accuracy"], result)
        printed, tested = (each["signal_to_error_db"] for each in figures)
        texts = [f"{value:.2f}" for value in (*scores, loss)] + [
            f"{100 * result['agreement']:.1f}",
            printed,
            tested,
        ]
        seconds = round(compile_seconds), round(evaluate_seconds)
        rows.append(
            [
                name,
                result["metric"],
                *texts,
                *(len(manifest["accuracy"][key]) for key in ("split", "wide")),
                *seconds,
            ]
        )
        note(str(rows[-1]))
        losses += [loss] * (name in CLASSIFIERS)
        targets.hold(loss <= MOST_LOSS, f"{name}: loses at most {MOST_LOSS} points")
        targets.hold(abs(printed - tested) <= MOST_DB_APART, f"{name}: the figure holds on the test pictures")
        targets.hold(compile_seconds < COMPILE_SECONDS, f"{name}: compiles in under a minute")
        targets.hold(evaluate_seconds < EVALUATE_SECONDS, f"{name}: evaluates in under two minutes")
    print_table("Accuracy", HEADER, rows)
    print_table("In RTL, under stalls", "network|values|mismatches|cycles", simulated)
    if losses:
        print(f"\nThe classifiers lose {mean(losses):.2f} points on average.")
        targets.hold(
            mean(losses) <= MOST_MEAN_LOSS, f"the classifiers lose at most {MOST_MEAN_LOSS} on average"
        )
    targets.finish()


if __name__ == "__main__":
    main()
