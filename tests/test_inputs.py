"""Pictures reach a model as it was trained on them, and data in other units is refused."""

import struct
import zlib

import numpy as np
import pytest
from engines import PLAIN
from passes.builders import model_of
from PIL import Image

import gatewright
from gatewright import GatewrightError
from gatewright.compiler.ir.reference import run_model
from gatewright.driver import Codec
from gatewright.vision.picture_files import read_picture
from gatewright.vision.pictures import Preprocess
from gatewright.vision.samples import Samples

RANDOM = np.random.default_rng(0)
MODEL = model_of(
    "a = Conv(x, v) r = Relu(a) y = Conv(r, w)", "float[1,1,16,16] x", v=(4, 1, 3, 3), w=(2, 4, 1, 1)
)
PIXELS = RANDOM.integers(0, 256, (16, 1, 16, 16), np.uint8)


def build(folder, calib, model=MODEL, **options):
    return gatewright.compile(model, folder / "out", board="ku3p", calib=calib, engine=PLAIN, **options)


def assert_right(found, real_input):
    wanted = run_model(MODEL, {"x": real_input})["y"]
    np.testing.assert_allclose(found["y"], wanted, atol=0.04 * np.ptp(wanted))


def save_colour_png(path, counts):
    """Pillow cannot write 16-bit colour."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in counts)
    header = struct.pack(">IIBBBBB", counts.shape[1], len(counts), 16, 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize("depth", [10, 12, 14, 16])
@pytest.mark.parametrize(
    "kind", ["grey.png", "grey.tif", "float.tif", "colour.png", "colour.ppm", "grey.pgm"]
)
def test_deep_files(tmp_path, depth, kind):
    path, top = tmp_path / kind, 2**depth - 1
    counts = RANDOM.integers(0, top + 1, (5, 7, 3 if "colour" in kind else 1))
    if kind == "colour.png":
        save_colour_png(path, counts)
    elif kind.endswith("m"):
        path.write_bytes(b"P%d 7 5 65535\n" % (6 if "colour" in kind else 5) + counts.astype(">u2").tobytes())
    else:
        Image.fromarray(counts[..., 0].astype(np.float32 if "float" in kind else np.uint16)).save(path)
    np.testing.assert_allclose(read_picture(path, counts.shape[2], depth), counts * 255 / top, atol=1e-3)
    if depth < 16:
        with pytest.raises(GatewrightError, match="or 16 bits: say which with --bit-depth"):
            read_picture(path, 1)
    with pytest.raises(GatewrightError, match="more than 8 bits hold"):
        read_picture(path, 1, 8)


def test_a_file_that_states_its_depth_and_a_folder_that_shows_it(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 2 1 4095\n" + struct.pack(">HH", 4095, 1365))
    np.testing.assert_allclose(read_picture(tmp_path / "a.pgm", 1, 12).ravel(), (255, 85), atol=0.01)
    for name, count in (("b.png", 2570), ("c.png", 60000)):
        Image.fromarray(np.full((1, 2), count, np.uint16)).save(tmp_path / name)
    assert Samples(tmp_path, {"x": (1, 1, 1, 2)}, Preprocess(std=(1,)))[1]["x"].max() == pytest.approx(10)


@pytest.mark.parametrize(
    ("fit", "wanted"),
    [
        ("stretch", [[0, 200], [0, 200]]),
        ("letterbox", [[0, 200], [114, 114]]),
        ("crop", [[50, 150], [50, 150]]),
    ],
)
def test_fits(tmp_path, fit, wanted):
    Image.fromarray(np.uint8([[0, 50, 150, 200]]).repeat(16, 1).repeat(32, 0)).save(tmp_path / "a.png")
    (sample,) = Samples(tmp_path, {"x": (1, 1, 16, 16)}, Preprocess(std=(1,), fit=fit))
    assert sample["x"][0, 0, 1::13, 1::13].tolist() == wanted


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "crop"])
def test_the_driver_reads_pictures_as_the_compiler_does(tmp_path, fit):
    counts = RANDOM.integers(0, 4096, (8, 21, 34), np.uint16)
    for index, picture in enumerate(counts):
        Image.fromarray(picture).save(tmp_path / f"{index}.png")
    design = build(tmp_path, tmp_path, fit=fit, bit_depth=12)
    codec, (sample,) = (
        Codec(design.path),
        Samples(tmp_path / "0.png", {"x": (1, 1, 16, 16)}, Preprocess(fit=fit, bit_depth=12)),
    )
    assert_right(design.run(tmp_path / "0.png"), sample["x"])
    for picture in (tmp_path / "0.png", counts[0]):
        codes = np.rint(sample["x"][0, 0].astype(float) * (4095 << 4))
        np.testing.assert_allclose(codec.encode(picture)[0][..., 0], codes, rtol=0, atol=1)


def test_calibration_on_raw_values_lets_pictures_enter_raw(tmp_path):
    design = build(tmp_path, PIXELS.astype(np.float32))
    Image.fromarray(PIXELS[0, 0]).save(tmp_path / "a.png")
    assert_right(design.run(tmp_path / "a.png"), PIXELS[:1])
    with pytest.raises(GatewrightError, match="a code or two"):
        design.run(PIXELS[:1] / 255)


def test_calibration_in_unknown_units_refuses_pictures(tmp_path):
    design = build(tmp_path, (PIXELS - 120.0) / 58)
    Image.fromarray(PIXELS[0, 0]).save(tmp_path / "a.png")
    for attempt in (lambda: design.run(tmp_path / "a.png"), lambda: Codec(design.path).encode(PIXELS[0, 0])):
        with pytest.raises(GatewrightError, match="which pictures do not give"):
            attempt()
    assert_right(
        build(tmp_path, (PIXELS - 120.0) / 58, mean=120, std=58).run(tmp_path / "a.png"),
        (PIXELS[:1] - 120.0) / 58,
    )
    with pytest.raises(GatewrightError, match="no picture gives"):
        build(tmp_path, PIXELS.astype(np.float32), mean=120, std=58)


def test_bytes_in_an_array_are_pixels(tmp_path):
    with pytest.raises(GatewrightError, match=r"--std 255.*--std 1"):
        build(tmp_path, PIXELS)
    for design in (build(tmp_path, PIXELS, std=255), build(tmp_path, PIXELS / 255)):
        assert_right(design.run(PIXELS[:1]), PIXELS[:1] / 255)
    for attempt in (design.run, Codec(design.path).encode):
        with pytest.raises(GatewrightError, match="would be cut off"):
            attempt(PIXELS[:1].astype(np.float32))


def test_torchvisions_units_are_refused_with_the_right_numbers():
    with pytest.raises(GatewrightError, match=r"--mean 123.675,116.28,103.53 --std 58.395,57.12,57.375"):
        Preprocess.of((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def test_signed_data_for_a_quantized_model_with_no_quantizer_on_its_input(tmp_path):
    body = "c = Conv(x, w) q = QuantizeLinear(c, step, zero) y = DequantizeLinear(q, step, zero)"
    weights = RANDOM.integers(-7, 8, (2, 1, 3, 3)).astype(np.float32) / 16
    model = model_of(body, "float[1,1,16,16] x", w=weights, step=2.0**-5, zero=np.uint8(128))
    signed = RANDOM.uniform(-1, 1, (16, 1, 16, 16)).astype(np.float32)
    with pytest.raises(GatewrightError, match=r"takes values from -?0 to 1.*--calib"):
        build(tmp_path, None, model).run(signed[:1])
    found = build(tmp_path, signed, model).run(signed[:1])["y"]
    np.testing.assert_allclose(found, run_model(model, {"x": signed[:1]})["y"], atol=2.0**-5)
