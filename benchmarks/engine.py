"""The engine beside Xilinx's DPU: the B4096 on a KV260, and the B1152 on a PYNQ-Z2.

python benchmarks/engine.py SHARED [--parts kv260,pynq-z2,area,models,cases] [--only NAME,...] [--profile]

SHARED holds labelled/, photos/, models/, cases/ and ballscrew/. pretrained.py exports the other networks,
unless the folder of --models has them.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import onnx
from common import ANY_DB, MODEL_OPTIONS, ROOT, Targets, estimate_error, note, print_table, timed
from pretrained import DEIT, PREPROCESSING, WITH_NORMS, exported

import gatewright
from gatewright.cli.display import profiled
from gatewright.compiler.targets.profile import TRAFFIC
from gatewright.runtime.synthesis.cell_delay import period_ns

sys.path.insert(0, str(ROOT / "examples" / "yolo"))
import networks

MOBILENET = "mobilenetv2_100.ra_in1k"
SEEDED = {
    "yolov3": networks.yolov3,
    "yolov3_tailored": partial(networks.yolov3, blocks=(1, 2, 1, 8, 4)),
    "yolov3_tiny": networks.yolov3_tiny,
}
# The B4096's frames a second in AMD's model zoo, and the least gain over it.
DPU_B4096 = {
    MOBILENET: (338, 2),
    "mobilenetv3_small_100.lamb_in1k": (459, 2),
    "efficientnet_lite0.ra_in1k": (244, 2),
    "efficientnet_b0.ra_in1k": (87, 2),
    "resnet18.a1_in1k": (214, 1.7),
    "resnet50.a1_in1k": (89, 2),
    "yolox_nano": (276, 2),
    "yolov3": (14.9, 1.7),
}
WITHOUT_BASELINE = (
    "yolov8n",
    "prisma_unet_portrait",
    "regnety_002.pycls_in1k",
    "mobilenetv3_large_100.ra_in1k",
    *WITH_NORMS,
)
DEIT_FPS = 400
# The B1152's cycles at 150 MHz, and those of the engine of commit 6d87710.
DPU_B1152 = {"yolov3": 67_500_000, "yolov3_tailored": 57_000_000}
FIRST_ENGINE = {
    "yolox_nano": 2_824_606,
    "yunet_n_320": 1_197_422,
    "ultraface_slim_320": 797_076,
    "retinaface_qdq": 3_646_567,
    "prisma_unet_portrait": 8_888_916,
    MOBILENET: 2_081_265,
}
ENGINES = {"pynq-z2": "pynq-z2", "kv260": "kv260", "portable": "pynq-z2"}  # and their boards
MOST_PYNQ_LUTS, MOST_BRAM_SHARE, MOST_DELAY_SHARE, MOST_LEVELS = 42_500, 0.9, 0.55, 5
MOST_CYCLE_ERROR, VERIFY_SECONDS = 0.03, 30
START_CYCLES = 250  # The estimate is rough on how the first fetches and loads share the memory.
SPEED = "network|M MACs|cycles|array use|DDR, MB|estimate off by|compile, s|verify, s"


def noise(shape: tuple[int, ...], count: int) -> np.ndarray:
    return np.random.default_rng(0).random((count, *shape[1:]), np.float32)


def source_of(name: str, arguments: argparse.Namespace) -> tuple[Any, Any, dict[str, Any]]:
    """A network, its calibration data and its options."""
    shared = arguments.shared
    if name in SEEDED:
        return SEEDED[name](), shared / "photos", {"min_db": ANY_DB}
    if (path := shared / "cases" / f"{name}.onnx").exists():
        sizes = onnx.load(path).graph.input[0].type.tensor_type.shape.dim
        return path, noise(tuple(size.dim_value for size in sizes), 8), {}
    if (path := shared / "ballscrew" / "models" / f"{name}.onnx").exists():
        return path, shared / "ballscrew" / "train" / "images", {}
    if name in ("yolox_nano", "yunet_n_320"):  # A detector needs pictures of what it finds.
        options = MODEL_OPTIONS[name] | {"fit": "letterbox"}
        return shared / "models" / f"{name}.onnx", shared / "labelled" / "coco" / "calib", options
    if (path := shared / "models" / f"{name}.onnx").exists():
        return path, shared / "photos", MODEL_OPTIONS.get(name, {})
    if name.startswith("yolo"):
        return exported(name, arguments.models), shared / "photos", {"min_db": ANY_DB}
    return exported(name, arguments.models), shared / "labelled" / "imagenet" / "calib", PREPROCESSING


def measure(
    names: list[str], board: str, arguments: argparse.Namespace, targets: Targets
) -> dict[str, list[Any]]:
    """A row of SPEED for each. A picture is simulated as it is, and a random frame under random delays."""
    rows = {}
    for name in (name for name in names if not arguments.only or name in arguments.only):
        model, calib, options = source_of(name, arguments)
        options = {"board": board, "arch": "engine", "calib": calib, **options}
        design, compiling = timed(gatewright.compile, model, arguments.work / board / name, **options)
        if isinstance(calib, Path):
            calib = min(path for path in calib.rglob("*") if path.suffix in (".png", ".jpg"))
        result, verifying = timed(design.verify, calib, stall=True)
        macs, cycles = design.manifest["macs"], result.frame_cycles or 1
        error = design.manifest["estimate"]["frame_cycles"] / cycles - 1
        moved = sum(row[kind] for row in result.profile or () for kind in TRAFFIC)
        use = macs["hardware"] / cycles / design.manifest["engine"]["macs_per_clock"]
        figures = f"{use:.1%}", f"{moved / 1e6:.2f}", f"{error:+.1%}", round(compiling), round(verifying)
        rows[name] = [name, f"{macs['hardware'] / 1e6:,.1f}", cycles, *figures]
        note(f"{board}: {rows[name]}")
        if arguments.profile:
            print(profiled(result.profile or []))
        targets.hold(result.ok, f"{name} on {board}: exact")
        targets.hold(macs["hardware"] >= 49 * macs["host"], f"{name}: 98 % of MACs in hardware")
        is_close = abs(error) <= max(MOST_CYCLE_ERROR, START_CYCLES / cycles)
        targets.hold(is_close, f"{name} on {board}: estimated within 3 % or {START_CYCLES} cycles")
    return rows


def hold_mean(gains: list[float], least: float, baseline: str, targets: Targets) -> None:
    if gains:
        print(f"\nThe geometric mean over {baseline} is {geometric_mean(gains):.2f}x.")
        targets.hold(geometric_mean(gains) >= least, f"{least}x {baseline} by geometric mean")


def kv260(arguments: argparse.Namespace, targets: Targets) -> None:
    rows, gains = measure([*DPU_B4096, *WITHOUT_BASELINE], "kv260", arguments, targets), []
    for name, row in rows.items():
        fps = 250e6 / row[2]
        row += [f"{fps:,.1f}", "", ""]
        targets.hold(name != DEIT or fps >= DEIT_FPS, f"{name}: {DEIT_FPS} frames a second")
        if name in DPU_B4096:
            dpu, least = DPU_B4096[name]
            gains.append(fps / dpu)
            row[-2:] = dpu, f"{fps / dpu:.2f}x"
            targets.hold(fps >= least * dpu, f"{name}: {least}x the DPU")
    print_table("KV260", f"{SPEED}|frames a second|DPU|gain", list(rows.values()))
    hold_mean(gains, 3, "the DPU", targets)
    if MOBILENET in rows:
        seconds = timed(gatewright.Design(arguments.work / "kv260" / MOBILENET).verify)[1]
        print(f"With its simulator built, MobileNetV2 verifies in {seconds:.0f} s.")
        targets.hold(seconds < VERIFY_SECONDS, f"MobileNetV2 verifies in {VERIFY_SECONDS} s")


def pynq(arguments: argparse.Namespace, targets: Targets) -> None:
    baselines = DPU_B1152 | FIRST_ENGINE
    rows = measure(list(baselines), "pynq-z2", arguments, targets)
    gains = {name: baselines[name] / row[2] for name, row in rows.items()}
    for name, row in rows.items():
        row += [baselines[name], f"{gains[name]:.2f}x"]
        targets.hold(name not in DPU_B1152 or gains[name] >= 2, f"{name}: twice the DPU")
    print_table("PYNQ-Z2", f"{SPEED}|baseline|gain", list(rows.values()))
    hold_mean([gains[name] for name in FIRST_ENGINE if name in gains], 2, "the first engine", targets)


def area(arguments: argparse.Namespace, targets: Targets) -> None:
    rows, model = [], ROOT / "examples" / "segmentation" / "models" / "seg_base.onnx"
    options: dict[str, Any] = {"calib": noise((1, 1, 8, 8), 4), "input_shape": (1, 1, 8, 8), "min_db": ANY_DB}
    for engine, board in ENGINES.items():
        if arguments.only and engine not in arguments.only:
            continue
        note(f"Synthesising {engine}")
        design = gatewright.compile(model, arguments.work / "area", board=board, engine=engine, **options)
        counted, depths = design.synth(), ["", ""]
        for index, (clock, levels) in enumerate(counted.logic_levels.items()):
            depths[index] = f"{levels} / {counted.carry_chains[clock]} / {counted.carry_bits[clock]}"
            if delay := counted.cell_delay_ns.get(clock):
                share = delay / period_ns(clock, design.manifest["clock_mhz"])
                depths[index] += f", {delay:.2f} ns ({share:.0%})"
                targets.hold(share <= MOST_DELAY_SHARE, f"{engine}: cells take 55 % of {clock}")
        cells = counted.lut, counted.ff, counted.dsp, counted.bram18, counted.uram
        rows.append([engine, board, *cells, *depths, f"{estimate_error(counted):.0%}"])
        has_room = counted.bram18 <= MOST_BRAM_SHARE * counted.budget["bram18"]
        targets.hold(counted.fits and has_room, f"{engine}: fits with a tenth of the block RAM to spare")
        targets.hold(
            board != "pynq-z2" or counted.lut <= MOST_PYNQ_LUTS, f"{engine}: {MOST_PYNQ_LUTS:,} LUTs"
        )
        is_shallow = counted.logic_levels["aclk"] <= MOST_LEVELS and max(counted.carry_chains.values()) <= 1
        targets.hold(is_shallow, f"{engine}: {MOST_LEVELS} LUTs and one chain")
        if "aclk2x" in counted.logic_levels:
            is_shallow = counted.logic_levels["aclk2x"] <= 1 and counted.carry_bits["aclk2x"] <= 16
            targets.hold(
                is_shallow and not counted.bare_dsps, f"{engine}: one LUT, 16 bits and registered DSPs"
            )
    header = "engine|board|LUTs|flip-flops|DSPs|BRAM18|URAM|aclk: {0}|aclk2x: {0}|estimate off by"
    print_table("Area", header.format("LUTs / chains / bits"), rows)


def samples(arguments: argparse.Namespace, targets: Targets, part: str) -> None:
    names = [
        path.stem
        for path in sorted((arguments.shared / part).glob("*.onnx"))
        if path.stem not in FIRST_ENGINE
    ]
    names += ["yolov3_quarter", "yolov3_tiny"] * (part == "models")
    print_table(part.capitalize(), SPEED, list(measure(names, "pynq-z2", arguments, targets).values()))


def main() -> None:
    parts = {"kv260": kv260, "pynq-z2": pynq, "area": area}
    parts |= {part: partial(samples, part=part) for part in ("models", "cases")}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--parts", type=lambda text: text.split(","), default=list(parts))
    parser.add_argument("--only", type=lambda text: text.split(","), help="networks or engines, by name")
    parser.add_argument("--profile", action="store_true", help="print each layer's profile")
    parser.add_argument("--models", type=Path, default=ROOT / "build" / "pretrained")
    parser.add_argument("--work", type=Path, help="a folder in which to keep the builds")
    arguments, targets = parser.parse_args(), Targets()
    with tempfile.TemporaryDirectory() as work:
        arguments.work = arguments.work or Path(work)
        for name in arguments.parts:
            parts[name](arguments, targets)
    targets.finish()


if __name__ == "__main__":
    main()
