"""Region and label files as people save them."""

import numpy as np
import pytest

from gatewright import GatewrightError
from gatewright.vision.labels import LabelFolder, format_boxes, read_boxes, read_regions

CLEAN = "0 0.25 0.5 0.1 0.2\n3 0.75 0.5 0.5 1\n"
FORMS = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": "\ufeff" + CLEAN,
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\t\n,,,,\n"),
    "tabs": CLEAN.replace(" ", "\t"),
    "commas": CLEAN.replace(" ", ", "),
    "semicolons": CLEAN.replace(" ", ";"),
    "quotes": '"0","0.25","0.5","0.1","0.2"\n"3.0","7.5E-01",".5",".5","1"',
    "comments": "# class x y w h\n" + CLEAN.replace("\n", " # a weld\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(form, tmp_path):
    (tmp_path / "a.txt").write_bytes(FORMS[form].encode())
    boxes = read_boxes(tmp_path / "a.txt")
    assert np.allclose(boxes.corners, [[0.2, 0.4, 0.3, 0.6], [0.5, 0, 1, 1]])
    assert boxes.classes.tolist() == [0, 3]
    assert format_boxes(boxes).split("\n")[1] == "3 0.750000 0.500000 0.500000 1.000000"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"0 0.5 0.5 0.1 0.1\n\n0 320 240 64 48", "line 3.*look like pixels"),
        (b"0 0.5 0.5 64 48", "look like pixels"),
        (b"0;0,5;0,5;0,1;0,1", "decimals with a point"),
        (b"0.5 0.5 0.1 0.1", "has 4 numbers"),
        (b"0.5 0.5 0.1 0.1 1", "class comes first"),
        (b"class,x,y,w,h", "not five numbers"),
        (b"#REF!,0.5,0.5,0.1,0.1", "not five numbers"),
        (b"0 0.5 nan 0.1 0.1", "NaN"),
        (b"0 0.5 0.5 0 0.1", "above 0"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (b"\n", "no region"),
        pytest.param(CLEAN.encode() * 40_000, "1 MiB", id="large"),
    ],
)
def test_mistakes_are_named(content, message, tmp_path):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(GatewrightError, match=message):
        read_regions(tmp_path / "a.txt")


def test_labels_are_found_by_the_pictures_name(tmp_path):
    (tmp_path / "labels" / "val").mkdir(parents=True)
    (tmp_path / "labels" / "classes.txt").write_text("pit\n")
    (tmp_path / "labels" / "val" / "a.1.TXT").write_text(CLEAN)
    labels = LabelFolder(tmp_path)
    assert [len(boxes) for boxes in labels] == [2]
    assert (len(labels.of("val/a.1.jpg")), len(labels.of("val/a.jpg"))) == (2, 0)
    with pytest.raises(GatewrightError, match="named after a frame"):
        labels.check_against(["b.jpg"])
