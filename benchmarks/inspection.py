"""The inspection line against its targets. docs/inspection.md has the results.

    python benchmarks/inspection.py [accuracy] [anchor_free] [macs] [host] [memory] [--shared ../shared]

`accuracy` and `anchor_free` need the ball-screw pictures and the extra `train`, and `host` the extra
`camera`. Builds and models stay in --work. A model is distilled or trained only if it is not there.
Training the anchor-free detector takes about a quarter of an hour on one core.
"""

import argparse
import os
import runpy
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
import onnx
from common import ANY_DB, ROOT, Targets, note, print_table, run_measured, timed
from PIL import Image

import gatewright
from gatewright.inspection.detectors import CompiledDetector, open_detector
from gatewright.inspection.stages import Stages
from gatewright.passes.tailor.rules import Scope
from gatewright.vision.boxes import Boxes, suppress
from gatewright.vision.detection.frames import Frame, Pictures
from gatewright.vision.detection.mosaic import Mosaic
from gatewright.vision.detection.scoring import THRESHOLD, Score, Scorer
from gatewright.vision.labels import LabelFolder, read_regions
from gatewright.vision.pictures import Preprocess
from gatewright.vision.rows import rows_of, select
from gatewright.vision.scores import FAINTEST

NETWORKS = runpy.run_path(str(ROOT / "examples" / "yolo" / "networks.py"))
PARTS = runpy.run_path(str(ROOT / "examples" / "inspection" / "parts.py"))
ANCHOR_FREE = ROOT / "examples" / "inspection" / "anchor_free.py"
PUBLISHED_AP50 = {"no CZS": 0.838, "CZS": 0.887}  # of the float model, by those who trained it
LARGE_PITS = Scope(smallest=16)
SIMULATED_FRAMES = 10
PAPERS_FRAME = (1600, 1200)
SCORES_HEADER = "model|cycles|frames a second|AP50|right verdicts|large pits: AP50|right verdicts"


def engine(
    model: Path | onnx.ModelProto, folder: Path, calib: Path, min_db: float | None = ANY_DB
) -> gatewright.Design:
    note(f"Compiling {folder.name}")
    return gatewright.compile(model, folder, board="pynq-z2", arch="engine", calib=calib, min_db=min_db)


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def accuracy(work: Path, shared: Path, targets: Targets) -> None:
    data, scratch = shared / "ballscrew", fresh(work / "accuracy")
    original, tailored, regions = (
        data / "models/yolov3_quarter.onnx",
        work / "tailored.onnx",
        data / "regions.txt",
    )
    train, test = data / "train", data / "test"
    if not tailored.exists():
        options = {"labels": train, "pictures": train, "regions": regions, "smallest": LARGE_PITS.smallest}
        _, seconds = timed(gatewright.tailor, original, tailored, **options)
        print(f"Tailoring and distilling took {seconds:.0f} s.")
        targets.hold(seconds < 20 * 60, "distilled in under 20 minutes")
    gatewright.czs(train, scratch / "mosaics", regions=regions)
    rows, on_large = [], {}
    for name, model, cut in (
        ("no CZS", original, None),
        ("CZS", original, regions),
        ("tailored", tailored, regions),
    ):
        design = engine(
            model, scratch / name, (scratch / "mosaics" if cut else train) / "images", min_db=None
        )
        floating, on_large[name], two_rows = float_and_compiled(name, model, design, data, cut, targets)
        rows += two_rows
        if name in PUBLISHED_AP50:
            targets.hold(
                abs(floating.ap50 - PUBLISHED_AP50[name]) <= 0.01, f"{name}: float AP50 as published"
            )
        if name == "CZS":
            compare_with_rtl(design.path, test, regions, fresh(scratch / "simulated"), targets)
    for form in ("float", "compiled"):
        loss = on_large["CZS"][form].ap50 - on_large["tailored"][form].ap50
        targets.hold(loss <= 0.02, f"tailored, {form}: within 0.02 AP50 on large pits")
    print_table("Ball screws", SCORES_HEADER, rows)


def anchor_free(work: Path, shared: Path, targets: Targets) -> None:
    data, scratch, model = shared / "ballscrew", fresh(work / "anchor-free"), work / "anchor_free.onnx"
    train, regions = data / "train", data / "regions.txt"
    if not model.exists():
        command = [sys.executable, ANCHOR_FREE, train, "--regions", regions, "--output", model]
        _, seconds = timed(subprocess.run, command, stdout=sys.stderr, check=True)
        print(f"Training took {seconds:.0f} s.")
    gatewright.czs(train, scratch / "mosaics", regions=regions)
    design = engine(model, scratch / "design", scratch / "mosaics" / "images", min_db=None)
    print(f"The anchor-free detector has {design.manifest['macs']['hardware'] / 1e9:.2f} G MACs.")
    *_, rows = float_and_compiled("anchor-free", model, design, data, regions, targets)
    compare_with_rtl(design.path, data / "test", regions, fresh(scratch / "simulated"), targets)
    print_table("Ball screws, anchor-free", SCORES_HEADER, rows)


def float_and_compiled(
    name: str, model: Path, design: gatewright.Design, data: Path, cut: Path | None, targets: Targets
) -> tuple[Score, dict[str, Score], list[tuple]]:
    """Inspects the test frames with both. Gives the float score, the scores on large pits, and two rows."""
    test, db = data / "test", design.path.parent / "inspection.db"
    floating, compiled = (
        gatewright.inspect(each, test, db=db, regions=cut, labels=test).score for each in (model, design.path)
    )
    targets.hold(abs(floating.ap50 - compiled.ap50) <= 0.01, f"{name}: compiled AP50 within 0.01")
    verified = design.verify()
    targets.hold(verified.ok, f"{name}: exact on the engine")
    rate = design.manifest["clock_mhz"] * 1e6 / verified.frame_cycles
    targets.hold(rate >= 1, f"{name}: a frame a second")
    rows, large = [], {}
    for form, path, score in (("float", model, floating), ("compiled", design.path, compiled)):
        note(f"{name}, {form}: {score}")
        large[form] = score_large_pits(path, test, data / "regions.txt", bool(cut))
        speed = (verified.frame_cycles, f"{rate:.1f}") if form == "compiled" else ("", "")
        rows.append((f"{name}, {form}", *speed, *figures(score), *figures(large[form])))
    return floating, large, rows


def compare_with_rtl(build: Path, data: Path, regions: Path, folder: Path, targets: Targets) -> None:
    """On frames from all over the test, since the first ones are all of good parts."""
    note(f"Simulating {SIMULATED_FRAMES} frames")
    pictures, db = list(Pictures(data).files.values()), folder / "inspection.db"
    for index in np.linspace(0, len(pictures) - 1, SIMULATED_FRAMES).astype(int):
        shutil.copy(pictures[index], folder)
    jobs = (
        gatewright.inspect(build, folder, db=db, regions=regions, on=on).job for on in ("rtl", "onnxruntime")
    )
    simulated, reference = (
        [(row["name"], row["verdict"], row["boxes"]) for row in gatewright.records(db, job=job)]
        for job in jobs
    )
    boxes = sum(len(row[2]) for row in simulated)
    print(f"{len(simulated)} simulated frames hold {boxes} boxes.")
    targets.hold(boxes > 0 and simulated == reference, "the RTL gives onnxruntime's records")


def figures(score: Score) -> tuple[str, str]:
    return f"{score.ap50:.3f}", f"{score.right} of {score.frames}, {score.accuracy:.1%}"


def score_large_pits(model: Path, data: Path, regions: Path, is_cut: bool) -> Score:
    """The same pits with or without CZS: those that are large in the mosaic."""
    detector = open_detector(model, None, {}, Preprocess(), note)
    frames, labels, scorer = Pictures(data), LabelFolder(data), Scorer()
    size = frames.usual_size()
    whole, mosaic = (Mosaic.plan(each, size, detector.input.size) for each in (None, read_regions(regions)))
    for part in Stages(detector, mosaic if is_cut else whole, size, THRESHOLD, FAINTEST).run(frames):
        truth = labels.of(part.frame.name).in_pixels(size)
        scorer.add(truth, part.candidates, partial(LARGE_PITS.holds_in, mosaic))
    return scorer.result()


def macs(work: Path, shared: Path, targets: Targets) -> None:
    """Each result is compiled at full width. At an eighth of the width it is simulated too."""
    scratch, rows = fresh(work / "macs"), []
    calib = PARTS["write_data_set"](scratch / "parts", range(4)) / "images"
    for network, side, options in (
        ("yolov3", 40, {"drop_head": False}),
        ("yolov3", 40, {"thin": False}),
        ("yolov3", 40, {}),
        ("yolov3", 8, {}),
        ("yolov3_tiny", 40, {}),
        ("yolov3_tiny", 8, {}),
    ):
        (fresh(scratch / "labels") / "a.txt").write_text(f"0 0.5 0.5 {side / 416} {side / 416}")
        full, narrow = (
            gatewright.tailor(NETWORKS[network](width), labels=scratch / "labels", retrain=True, **options)
            for width in (1, 1 / 8)
        )
        onnx.checker.check_model(full.model, full_check=True)
        estimate = engine(full.model, scratch / "full", calib).manifest["estimate"]["frame_cycles"]
        name = f"{network}, labels of {side} pixels"
        targets.hold(
            engine(narrow.model, scratch / "narrow", calib).verify().ok, f"{name}: exact on the engine"
        )
        giga = [f"{count.macs / 1e9:.2f}" for count in (full.before, full.after)]
        if options.get("drop_head") is False:
            targets.hold(giga == ["32.70", "26.50"], "thinning gives the paper's MACs")
        blocks = " ".join(map(str, full.after.blocks.values()))
        rows.append((name, blocks, " ".join(full.after.heads), full.after.convolutions, *giga, estimate))
    print_table("Tailoring", "network|blocks|heads|convolutions|G MACs before|after|estimated cycles", rows)


def host(work: Path, shared: Path, targets: Targets) -> None:
    """CPU time on one core from a decoded frame to its boxes, with the accelerator's answer at hand."""
    import cv2

    cv2.setNumThreads(1)
    scratch, rows = fresh(work / "host"), []
    calib = PARTS["write_data_set"](scratch / "parts", range(4)) / "images"
    picture = PARTS["part"](1)[0].resize(PAPERS_FRAME)

    def by_pillow(cut: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        planes = (
            Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in cut.transpose(2, 0, 1)
        )
        return np.stack([np.asarray(plane) for plane in planes], -1)

    by_opencv = partial(cv2.resize, interpolation=cv2.INTER_AREA)
    for classes in (16, 1):
        design = engine(NETWORKS["yolov3"](1 / 8, classes), scratch / "design", calib)
        detector = CompiledDetector(design.path, "onnxruntime")
        for side in (160, 320, 480):
            grid = [[0, x, y, side / 1600, side / 1200] for x in (0.2, 0.4, 0.6, 0.8) for y in (0.3, 0.7)]
            mosaic = Mosaic.plan(Boxes.from_rows(grid), PAPERS_FRAME, detector.input.size)
            codes = detector.infer(detector.encode(mosaic.splice(picture)))
            # Untrained weights find objects at random. This threshold leaves a defective part's handful.
            threshold = detector.decoder(0)(codes).scores[9]
            plain = partial(plain_way, detector, mosaic, np.asarray(picture), codes, threshold)
            stages = Stages(detector, mosaic, PAPERS_FRAME, threshold, threshold)
            ours, *others = median_times(
                partial(our_way, stages, picture, codes),
                *(partial(plain, zoom, whole) for whole in (True, False) for zoom in (by_pillow, by_opencv)),
            )
            name = f"{classes}, {side}"
            targets.hold(
                ours <= others[0] / 3, f"classes and side {name}: a third of the plain way in Pillow"
            )
            rows.append((name, f"{ours:.2f}", *(f"{time:.2f} ({ours / time:.2f})" for time in others)))
    header = (
        "classes, region's side|Gatewright|plain, Pillow|plain, OpenCV|cuts only, Pillow|cuts only, OpenCV"
    )
    print_table("Host milliseconds, and Gatewright's share of them", header, rows)


def our_way(stages: Stages, picture: Image.Image, codes: list[np.ndarray]) -> Boxes:
    part = stages.prepare(Frame("", "", lambda channels: picture))
    part.data = codes
    return stages.decode(part).defects


def plain_way(
    detector: CompiledDetector,
    mosaic: Mosaic,
    pixels: np.ndarray,
    codes: list[np.ndarray],
    threshold: float,
    zoom: Callable[[np.ndarray, tuple[int, int]], np.ndarray],
    is_whole: bool,
) -> Boxes:
    """CZS in float, and every box decoded. Unless `is_whole`, only the cuts are turned to float."""
    frame = pixels / np.float32(255) if is_whole else pixels
    spliced = np.zeros((*mosaic.size[::-1], 3), np.float32)
    for x0, y0, x1, y1, left, top, right, bottom in np.hstack([mosaic.cuts, mosaic.tiles]).tolist():
        cut = frame[y0:y1, x0:x1] if is_whole else frame[y0:y1, x0:x1] / np.float32(255)
        spliced[top:bottom, left:right] = zoom(cut, (right - left, bottom - top))
    np.rint(spliced * 255).astype(np.uint8)  # the accelerator's input
    return suppress(mosaic.back(select(rows_of(detector.codec.decode(codes), detector.layout), threshold)))


def median_times(*ways: Callable[[], Boxes]) -> list[float]:
    """The median milliseconds of each way, run by turns. All must find the same boxes."""
    times = np.zeros((60, len(ways)))
    for turn, index in np.ndindex(times.shape):
        start = process_time()
        ways[index]()
        times[turn, index] = process_time() - start
    first, *others = (way().corners for way in ways)
    assert len(first) and all(np.allclose(first, other, atol=0.01) for other in others)
    return (np.median(times, 0) * 1000).tolist()


def memory(work: Path, shared: Path, targets: Targets) -> None:
    """The command's peak memory, on a model so small that the line's own work shows."""
    scratch, rows, peaks = fresh(work / "memory"), [], []
    parts = sorted((PARTS["write_data_set"](scratch / "parts", range(20)) / "images").iterdir())
    design = engine(NETWORKS["yolov3_tiny"](1 / 16, 1, 96), scratch / "design", scratch / "parts/images")
    gatewright.regions(scratch / "parts", scratch / "regions.txt", count=4)
    for count in (1000, 10_000):
        folder = fresh(scratch / str(count))
        for index in range(count):
            os.link(parts[index % len(parts)], folder / f"{index:05}.jpg")
        command = ["inspect", design.path, folder, "--regions", "regions.txt", "--csv", "records.csv"]
        seconds, peak, _ = run_measured([sys.executable, "-m", "gatewright", *command], cwd=scratch)
        peaks.append(peak / 2**20)
        rows.append((count, f"{peaks[-1]:.0f}", f"{seconds:.1f}"))
    targets.hold(peaks[1] < 1.1 * peaks[0], "ten times the frames take under 10 % more memory")
    print_table("Memory", "frames|peak MiB|seconds", rows)


def main() -> None:
    known = {part.__name__: part for part in (accuracy, anchor_free, macs, host, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(known))
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "inspection-benchmark")
    options, targets = parser.parse_args(), Targets()
    for name in options.parts:
        if name not in known:
            parser.error(f"the parts are {', '.join(known)}")
        elif name in ("accuracy", "anchor_free") and not (options.shared / "ballscrew").is_dir():
            note(f"Skipping {name}: there is no {options.shared / 'ballscrew'}.")
        else:
            known[name](options.work.resolve(), options.shared, targets)
    targets.finish()


if __name__ == "__main__":
    main()
