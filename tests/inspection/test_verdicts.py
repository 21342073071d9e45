"""A verdict of good means that a whole, plausible frame was seen, and no file goes uncounted."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gatewright import GatewrightError, inspect, records
from inspection.spots import FRAME, frame

NOISE = np.random.default_rng(0).normal(0, 3, (*FRAME[::-1], 3))
GOOD, BAD = (np.asarray(picture) + NOISE for picture in (frame(), frame((1, 0))))


def rows_zeroed(rows):
    pixels = BAD.copy()
    pixels[rows] = 0
    return pixels


def verdicts(model, **options):
    inspect(model, "set", **options)
    return {row["name"]: row["error"] or row["verdict"] for row in records("inspection.db")}


def save(pixels, name):
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(Path("set/images", name))


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (BAD * 0.05, "dark"),
        (BAD * 0, "dark"),
        (NOISE + 128, "blank"),
        (NOISE * 0 + (200, 40, 40), "blank"),
        (GOOD * 40, "saturated"),
        (rows_zeroed(np.s_[:40]), "unfinished: 40 of"),
        (rows_zeroed(np.s_[90:]), "unfinished: 6 of"),
        (rows_zeroed(np.s_[50:53]), "unfinished: 3 of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_frame_with_nothing_to_judge_is_an_error(model, line, pixels, cause):
    save(pixels, "e.bmp")
    found = verdicts(model, **line)
    assert cause in found["e.bmp"] and (found["a.png"], found["b.png"]) == ("good", "defective")
    assert verdicts(model, frame_check=False, **line)["e.bmp"] in ("good", "defective")


def test_borders_and_black_backgrounds_are_judged(model, line):
    rows, columns = np.indices(FRAME[::-1])
    save(GOOD * (np.abs(rows - 47.5) < 40)[..., None], "bars.png")
    save(GOOD * (rows > 0)[..., None], "edge.png")
    save(GOOD * (np.hypot(rows - 40, columns - 40) < 40)[..., None], "disc.png")
    found = verdicts(model, **line)
    assert [found[name] for name in ("bars.png", "edge.png", "disc.png")] == ["good"] * 3


@pytest.mark.parametrize("bits", [10, 12])
def test_deep_frames_are_judged_at_their_depth_or_not_at_all(model, line, bits):
    grey = np.where(BAD[..., 0] > 200, 255, GOOD[..., 1]).astype(np.uint16)
    Image.fromarray(grey << bits - 8).save("set/images/e.png")
    assert "--bit-depth" in verdicts(model, **line)["e.png"]
    assert verdicts(model, bit_depth=bits, **line)["e.png"] == "defective"


def test_every_file_is_judged_or_counted(model, line):
    Path("set/images/shift").mkdir()
    save(BAD, "shift/e.png")
    save(BAD, "f.JFIF")
    frame().save("set/images/g.tif", save_all=True, append_images=[frame(), frame((1, 0))])
    for name in ("notes.txt", ".partial.png"):
        Path("set/images", name).write_text("")
    Path("set/images/shift/loop").symlink_to("..")
    assert inspect(model, "set", **line).skipped_files == [".partial.png", "notes.txt"]
    found = verdicts(model, **line)
    assert len(found) == 9 and found["g.tif"] == found["g#2.tif"] == "good"
    assert found["shift/e.png"] == found["g#3.tif"] == "defective" and "f.JFIF" in found


def test_a_name_cannot_forge_a_line(model, line, cli):
    save(BAD, "e\ngood       f.png")
    _, out, _ = cli("inspect", model, "set", "--regions", "regions.txt", "--expansion", 1)
    assert sum(each.startswith("good") for each in out.splitlines()) == 2
    assert "defective  e\\ngood" in out


@pytest.mark.parametrize("target", ["other.db", "other.db-wal"])
def test_no_export_overwrites_a_database(model, line, target):
    for name in ("inspection.db", "other.db"):
        inspect(model, "set", db=name, **line)
    with pytest.raises(GatewrightError, match="belongs to a database"):
        records("inspection.db", csv=target)
    assert len(list(records("other.db"))) == 4
