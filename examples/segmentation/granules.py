"""Generate pictures of transparent plastic granules in transmitted light, with their masks.

A granule refracts the light away from the camera near its outline and lets it through in the middle.
Only its rim is dark, so a global threshold finds rings (and dust) where the mask has discs.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

Picture = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Sample = tuple[Picture, Mask]
Field = NDArray[np.float32]

# The committed models and the threshold are fitted on the first range and scored on the second.
TRAINING_SEEDS = range(64)
HELD_OUT_SEEDS = range(1000, 1016)
SIDE = 552

PIXELS_PER_GRANULE = 4500
PIXELS_PER_SPECK = 2500


def granule_picture(seed: int, height: int, width: int) -> Sample:
    """Return a grey picture and the mask of its granules. The same arguments give the same result."""
    if height < 1 or width < 1:
        raise ValueError(f"a picture needs a positive height and width, not {height} and {width}")
    rng = np.random.default_rng(seed)
    light = _backlight(rng, height, width)
    mask = np.zeros((height, width), dtype=bool)
    for _ in range(max(1, rng.poisson(height * width / PIXELS_PER_GRANULE))):
        _add_granule(rng, light, mask)
    for _ in range(rng.poisson(height * width / PIXELS_PER_SPECK)):
        _add_speck(rng, light)
    # Read noise is constant, and shot noise grows with the light.
    light += np.sqrt(4 + 0.08 * light) * rng.standard_normal(light.shape, dtype=np.float32)
    return np.rint(light).clip(0, 255).astype(np.uint8), mask


def generate_data_set(seeds: range) -> list[Sample]:
    """Return one square picture and its mask for each seed."""
    return [granule_picture(seed, SIDE, SIDE) for seed in seeds]


def write_data_set(folder: str | Path, count: int, height: int, width: int, first_seed: int = 0) -> None:
    """Write `folder/images/*.png` and `folder/masks/*.png`, named after their seeds."""
    for seed in range(first_seed, first_seed + count):
        picture, mask = granule_picture(seed, height, width)
        for kind, pixels in (("images", picture), ("masks", mask.astype(np.uint8) * 255)):
            path = Path(folder, kind, f"{seed:06d}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)


def read_data_set(folder: str | Path) -> list[Sample]:
    """Read each picture in `folder/images` and the mask of the same stem. Non-zero is foreground."""
    samples = []
    masks = {path.stem: path for path in _pictures(Path(folder, "masks"))}
    for path in _pictures(Path(folder, "images")):
        if path.stem not in masks:
            raise ValueError(f"{path} has no mask in {Path(folder, 'masks')}")
        picture, mask = _read_grey(path), _read_grey(masks[path.stem]) > 0
        if picture.shape != mask.shape:
            raise ValueError(f"{path} has shape {picture.shape}, but its mask has {mask.shape}")
        samples.append((picture, mask))
    if not samples:
        raise ValueError(f"no pictures in {Path(folder, 'images')}")
    return samples


def foreground_iou(predicted: ArrayLike, truth: ArrayLike) -> float:
    """Intersection over union of two masks, or stacks of masks, pooled over all their pixels."""
    predicted, truth = np.asarray(predicted, dtype=bool), np.asarray(truth, dtype=bool)
    if predicted.shape != truth.shape:
        raise ValueError(f"the masks differ in shape: {predicted.shape} and {truth.shape}")
    union = np.count_nonzero(predicted | truth)
    return float(np.count_nonzero(predicted & truth) / union) if union else 1.0


def _pictures(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.suffix.lower() in Image.registered_extensions())


def _read_grey(path: Path) -> Picture:
    with Image.open(path) as image:
        return np.array(image.convert("L"))


def _backlight(rng: np.random.Generator, height: int, width: int) -> Field:
    """The empty scene in grey levels. A line-scan camera draws each sensor pixel's gain as a streak."""

    def swell(length: int, depth: float) -> NDArray[np.float64]:
        period, phase = rng.uniform(400, 1200), rng.uniform(0, 2 * np.pi)
        return 1 + depth * np.sin(2 * np.pi * np.arange(length) / period + phase)

    gain = rng.normal(1, 0.012, width)
    dirty = rng.random(width) < 0.01
    gain[dirty] *= rng.uniform(0.8, 0.95, np.count_nonzero(dirty))
    line = rng.uniform(165, 200) * swell(width, 0.14) * gain
    return np.outer(swell(height, 0.04), line).astype(np.float32)


def _place(
    rng: np.random.Generator, shape: tuple[int, ...], reach: float
) -> tuple[tuple[slice, ...], NDArray[np.complex128]]:
    """Pick a point. Return the window within `reach` of it, and each pixel's offset from it as x + iy."""
    centre = rng.uniform(0, shape)
    window = tuple(
        slice(max(0, int(at - reach)), min(size, int(at + reach) + 1))
        for at, size in zip(centre, shape, strict=True)
    )
    rows, columns = np.ogrid[window]
    return window, (columns - centre[1]) + 1j * (rows - centre[0])


def _add_granule(rng: np.random.Generator, light: Field, mask: Mask) -> None:
    radius = rng.uniform(11, 21)
    window, offset = _place(rng, light.shape, 1.4 * radius)
    angle = np.angle(offset)

    def lobes(count: int, depth: float) -> NDArray[np.float64]:
        return rng.uniform(0, depth) * np.cos(count * angle + rng.uniform(0, 2 * np.pi))

    outline = radius * (1 + lobes(2, 0.18) + lobes(3, 0.06) + lobes(4, 0.06))
    inset = outline - np.abs(offset)
    if mask[window][inset > 1].any():
        return  # Granules on a slide touch, but do not lie on one another.
    rim_width = radius * rng.uniform(0.22, 0.36) * (1 + lobes(1, 0.45) + lobes(2, 0.25))
    rim_darkness = rng.uniform(0.5, 0.75) * (1 + lobes(1, 0.25))
    rim = rim_darkness * np.exp(-((np.maximum(inset, 0) / rim_width) ** 3))
    ripple = np.sin((offset * complex(*rng.normal(0, 0.4, 2))).real)
    transmission = (1 - rim) * (rng.uniform(0.92, 1.05) + 0.04 * ripple)
    coverage = np.clip(0.5 + inset / 2, 0, 1)  # The lens blurs the outline over two pixels.
    light[window] *= 1 + coverage * (transmission - 1)
    mask[window] |= inset > 0


def _add_speck(rng: np.random.Generator, light: Field) -> None:
    """Dust: as dark as a rim, but background."""
    radius = rng.uniform(0.8, 2.8)
    window, offset = _place(rng, light.shape, 3 * radius)
    light[window] *= 1 - rng.uniform(0.3, 0.8) * np.exp(-((np.abs(offset) / radius) ** 2))


def main() -> None:
    parser = argparse.ArgumentParser(description="Write generated granule pictures and their masks.")
    parser.add_argument("folder", type=Path, help="gets images/ and masks/")
    parser.add_argument("--count", type=int, default=8)
    parser.add_argument("--height", type=int, default=SIDE)
    parser.add_argument("--width", type=int, default=SIDE)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    if args.count < 1:
        parser.error("--count must be at least 1")
    try:
        write_data_set(args.folder, args.count, args.height, args.width, args.first_seed)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
