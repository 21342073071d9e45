"""Trains a small anchor-free detector on the mosaics of a data set, and writes it as ONNX.

It needs the extra `train`, and uses a GPU if there is one.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gatewright.vision.boxes import sides
from gatewright.vision.detection.datasets import LabelledFrame, read_dataset
from gatewright.vision.detection.frames import read_frame
from gatewright.vision.detection.mosaic import INPUT_SIZE, MIN_VISIBLE, Mosaic
from gatewright.vision.detection.scoring import Score, Scorer
from gatewright.vision.labels import read_regions
from gatewright.vision.rows import select
from gatewright.vision.scores import FAINTEST

STRIDE = 8
TILE = INPUT_SIZE // 2
USUAL_SIDE = 24  # pixels: the side of a box whose raw output is 0
STEPS, BATCH, RATE, WEIGHT_DECAY = 3000, 32, 3e-3, 0.05
ZOOM, STRETCH, SHIFT = 0.4, 0.2, 0.25  # the most: two logarithms, and a share of the cut
SMALL, SMALL_DRAWS = 16, 3.0  # a frame with a side under so many pixels is drawn so much more often
DEFECT_WEIGHT = 4.0  # a defect counts as so many cells of background, whatever its size


def layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Stage(nn.Module):
    """Halves the map, and adds a residual block."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.halve = layer(inputs, outputs, stride=2)
        self.block = nn.Sequential(layer(outputs, outputs), layer(outputs, outputs))

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.halve(maps)
        return maps + self.block(maps)


class Detector(nn.Module):
    """One head at a stride of 8, to which two coarser stages add context.

    Every width is a multiple of 8, so the words of the PYNQ-Z2 engine are full.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(layer(3, 16, stride=2), layer(16, 24, stride=2), layer(24, 24))
        self.fine, self.middle, self.coarse = Stage(24, 48), Stage(48, 64), Stage(64, 96)
        self.from_coarse, self.from_middle = layer(96, 64, 1), layer(64, 48)
        self.head = layer(48, 48)
        self.boxes, self.scores = nn.Conv2d(48, 4, 3, padding=1), nn.Conv2d(48, classes, 3, padding=1)
        nn.init.constant_(self.scores.bias, -6)
        self.register_buffer("cells", cell_centres(INPUT_SIZE).flatten(1)[None])

    def maps(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """For each cell: the offset of its box in cells and the logarithms of its sides, and the logits."""
        fine = self.fine(self.stem(images))
        middle = self.middle(fine)
        middle = middle + functional.interpolate(self.from_coarse(self.coarse(middle)), scale_factor=2)
        features = self.head(fine + functional.interpolate(self.from_middle(middle), scale_factor=2))
        return self.boxes(features), self.scores(features)

    def forward(self, images: Tensor) -> Tensor:
        """[pictures, 4 + classes, cells]: centre x, centre y, width and height in pixels, and the scores."""
        boxes, logits = (each.flatten(2) for each in self.maps(images))
        offsets, sizes = boxes.split(2, 1)
        return torch.cat([self.cells + offsets * STRIDE, sizes.exp() * USUAL_SIDE, logits.sigmoid()], 1)


def cell_centres(size: int) -> Tensor:
    """[x or y, row, column], in pixels."""
    along = torch.arange(STRIDE / 2, size, STRIDE)
    return torch.stack(torch.meshgrid(along, along, indexing="xy"))


class Batches:
    """Random 2x2 mosaics. Each tile shows one region of one frame: moved, zoomed, mirrored and relit.

    All frames stay on the device and the tiles are cut there, so a GPU does not wait for them.
    """

    def __init__(self, examples: list[LabelledFrame], mosaic: Mosaic, classes: int) -> None:
        pixels = np.stack([read_frame(example.picture, 3, None) for example in examples])
        size = pixels.shape[2], pixels.shape[1]
        corners = np.zeros((len(examples), max(len(example.labels) for example in examples), 4), np.float32)
        kinds, draws = np.zeros((*corners.shape[:2], classes), np.float32), []
        for index, example in enumerate(examples):
            labels = example.labels.in_pixels(size)
            corners[index, : len(labels)] = labels.corners
            kinds[index, : len(labels)] = np.eye(classes)[labels.classes]
            draws.append(SMALL_DRAWS if (mosaic.sizes(labels) < SMALL).any() else 1.0)
        self.frames, self.corners, self.kinds, self.draws, self.size, self.cuts = (
            torch.tensor(each) for each in (pixels, corners, kinds, draws, size, np.float32(mosaic.cuts))
        )
        self.cells = cell_centres(TILE)

    def draw(self, count: int) -> list[Tensor]:
        """The mosaics, and the maps of `targets`."""
        tiles = 4 * count
        frames = torch.multinomial(self.draws, tiles, replacement=True)
        low, high = self.cuts.repeat(count, 1)[torch.randperm(tiles)].split(2, 1)
        extent = (high - low) * (noise(ZOOM, tiles, 1) + noise(STRETCH, tiles, 2)).exp()
        extent = extent.minimum(self.size)
        centre = ((low + high) / 2 + noise(SHIFT, tiles, 2) * extent).clamp(
            extent / 2, self.size - extent / 2
        )
        extent = extent * torch.where(torch.rand(tiles, 2) < 0.5, -1, 1)  # A negative one mirrors.
        # Two samples each way for a pixel, as `Mosaic.splice` takes them.
        along = (torch.arange(2 * TILE) + 0.5) / (2 * TILE) - 0.5
        x, y = (centre[..., None] + extent[..., None] * along).long().unbind(1)
        samples = self.frames[frames[:, None, None], y[:, :, None], x[:, None]].permute(0, 3, 1, 2)
        images = relit(functional.avg_pool2d(samples / 255, 2))
        ends = (self.corners[frames].unflatten(2, (2, 2)) - centre[:, None, None]) / extent[:, None, None]
        low, high = ((ends + 0.5) * TILE).aminmax(dim=2)
        return [spliced(each) for each in (images, *self.targets(low, high, self.kinds[frames]))]

    def targets(self, low: Tensor, high: Tensor, kinds: Tensor) -> tuple[Tensor, ...]:
        """What each cell should give as its box and scores, and the weights of those two in the loss.

        The cells in the middle of a label should find it. The others on it learn its box and may give any
        score, as may those on a sliver at the tile's edge. `low` and `high` are [tile, label, x or y].
        """
        whole = (high - low).prod(2)
        low, high = low.clamp(0, TILE), high.clamp(0, TILE)
        shown = (high - low).prod(2)
        is_label = (shown > MIN_VISIBLE * whole.clamp(max=TILE**2))[..., None, None]
        size = (high - low).clamp(min=1)[..., None, None]
        offset = ((low + high) / 2)[..., None, None] - self.cells
        # However small a label is, it reaches the nearest cells.
        distance = (offset.abs() / (size / 2).clamp(min=1.25 * STRIDE)).amax(2)
        distance = distance.where((shown > 0)[..., None, None], torch.inf)
        is_on = (distance <= 1) & (distance == distance.amin(1, keepdim=True))
        found, placed = (is_on & is_label & (distance <= 0.5)).float(), (is_on & is_label).float()
        boxes = torch.cat([offset / STRIDE, (size / USUAL_SIDE).log().expand_as(offset)], 2)
        return (
            (boxes * placed[:, :, None]).sum(1),
            (kinds[..., None, None] * found[:, :, None]).amax(1),
            shares(placed * (1.25 - distance).relu() ** 2),
            DEFECT_WEIGHT * shares(found) + ~is_on.any(1, keepdim=True),
        )


def shares(weights: Tensor) -> Tensor:
    """One map for all labels, in which the weights of each add up to 1."""
    return (weights / weights.sum((2, 3), keepdim=True).clamp(min=1e-6)).sum(1, keepdim=True)


def noise(most: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-most, most)


def relit(images: Tensor) -> Tensor:
    """With another saturation, gamma, gain and tint, and a little grain."""
    count, grey = len(images), images.mean(1, keepdim=True)
    images = (images + (images - grey) * noise(0.5, count, 1, 1, 1)).clamp(0, 1)
    gain = (noise(0.3, count, 1, 1, 1) + noise(0.06, count, 3, 1, 1)).exp()
    grain = torch.randn_like(grey) * noise(0.01, count, 1, 1, 1)
    return (images ** noise(0.25, count, 1, 1, 1).exp() * gain + grain).clamp(0, 1)


def spliced(tiles: Tensor) -> Tensor:
    _, channels, side, _ = tiles.shape
    grid = tiles.unflatten(0, (-1, 2, 2)).permute(0, 1, 4, 2, 5, 3)
    return grid.reshape(-1, 2 * side, 2 * side, channels).permute(0, 3, 1, 2)


def loss_of(network: Detector, batch: list[Tensor]) -> Tensor:
    images, wanted_boxes, wanted_scores, box_weights, score_weights = batch
    boxes, logits = network.maps(images)
    surprise = functional.binary_cross_entropy_with_logits(logits, wanted_scores, reduction="none")
    offsets, sizes = (boxes - wanted_boxes).abs().split(2, 1)
    # An offset counts as a share of the box's side, as it does in an IoU.
    misplaced = 2 * offsets * STRIDE / (wanted_boxes[:, 2:].exp() * USUAL_SIDE).clamp(min=STRIDE) + sizes
    return ((surprise * score_weights).sum() + DEFECT_WEIGHT * (misplaced * box_weights).sum()) / len(images)


def train(network: Detector, batches: Batches, steps: int) -> None:
    kernels, others = ([each for each in network.parameters() if each.ndim == rank] for rank in (4, 1))
    groups = [{"params": kernels, "weight_decay": WEIGHT_DECAY}, {"params": others, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, steps, pct_start=0.15)
    for step in range(steps):
        loss = loss_of(network, batches.draw(BATCH))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


@torch.no_grad()
def score(network: Detector, examples: list[LabelledFrame], mosaic: Mosaic) -> Score:
    """As `gatewright inspect --labels` scores."""
    scorer = Scorer()
    for example in examples:
        frame = read_frame(example.picture, 3, None)
        images = torch.tensor(np.asarray(mosaic.splice(frame))).permute(2, 0, 1)[None] / 255
        rows = np.insert(network(images)[0].T.numpy(), 4, 1, axis=1)  # with an objectness of 1
        scorer.add(example.labels.in_pixels(frame.size), mosaic.back(select(rows, FAINTEST)))
    return scorer.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="labelled frames of one size")
    parser.add_argument("--regions", type=Path, required=True, help="four of them")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=STEPS, help=f"of {BATCH} mosaics")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument(
        "--hold-out", nargs="+", default=[], metavar="TEXT", help="validate on frames with this in their name"
    )
    options = parser.parse_args()
    examples, training, held_out = read_dataset(options.dataset), [], []
    for example in examples:
        (held_out if any(text in example.name.name for text in options.hold_out) else training).append(
            example
        )
    if options.hold_out and not (held_out and any(len(example.labels) for example in training)):
        parser.error("--hold-out must match some frames, and leave some with labels")
    size = read_frame(examples[0].picture, 3, None).size
    mosaic = Mosaic.plan(read_regions(options.regions), size, (INPUT_SIZE, INPUT_SIZE))
    if sides(mosaic.tiles).tolist() != [[TILE, TILE]] * 4:
        parser.error("there must be four regions, whose square cuts fit in the frame")
    classes = 1 + max(int(example.labels.classes.max(initial=0)) for example in examples)
    options.output.parent.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(options.seed)
    torch.backends.cudnn.deterministic = True
    with torch.device(options.device):
        network = Detector(classes).to(memory_format=torch.channels_last)
        train(network, Batches(training, mosaic, classes), options.steps)
    network.to("cpu", memory_format=torch.contiguous_format).eval()
    torch.onnx.export(
        network,
        (torch.zeros(1, 3, INPUT_SIZE, INPUT_SIZE),),
        options.output,
        input_names=["images"],
        output_names=["detections"],
        external_data=False,
        verbose=False,
    )
    if held_out:
        print(f"Held out: {score(network, held_out, mosaic)}")


if __name__ == "__main__":
    main()
