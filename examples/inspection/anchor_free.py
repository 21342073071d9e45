"""Trains a small anchor-free detector for the mosaics of a data set, and writes it as ONNX.

It needs the extra `train`, and about a quarter of an hour on one core.
"""

import argparse
from collections import deque
from pathlib import Path
from time import process_time

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gatewright.vision.boxes import centres, sides
from gatewright.vision.detection.datasets import LabelledFrame, read_dataset
from gatewright.vision.detection.frames import read_frame
from gatewright.vision.detection.mosaic import INPUT_SIZE, MIN_VISIBLE, Mosaic
from gatewright.vision.detection.scoring import Score, Scorer
from gatewright.vision.labels import read_regions
from gatewright.vision.rows import select
from gatewright.vision.scores import FAINTEST

STRIDE = 8
CROP = 112  # pixels: like a tile of 208, a crop ends in the middle of a cell of the coarsest stage
USUAL_SIDE = 24  # pixels: the side of a box whose raw output is 0
STEPS, RATE, WEIGHT_DECAY = 11_000, 3e-3, 0.05
ON_DEFECTS, ON_MISTAKES, ANYWHERE = 7, 4, 5  # the crops of a step, which add up to a multiple of 4
MISTAKES = 500  # so many of the latest are remembered
ZOOM, STRETCH, SHIFT = 0.3, 0.15, 0.4  # the most: two logarithms, and a share of the crop
SMALL, SMALL_DRAWS = 16, 3.0  # a label with a side under so many pixels is drawn so much more often
BOX_WEIGHT = 2.0  # in the loss, against the scores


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
    """Small 2x2 mosaics of random crops, at about the scale of `mosaic`: moved, zoomed, mirrored and relit.

    The network is fully convolutional, so it can learn from these, which hold far less plain background.
    A place is a frame's index, and x and y in its pixels.
    """

    def __init__(self, examples: list[LabelledFrame], mosaic: Mosaic, classes: int, seed: int) -> None:
        self.frames = [read_frame(example.picture, 3, None) for example in examples]
        self.size, self.cuts, self.cells = np.array(self.frames[0].size), mosaic.cuts, cell_centres(CROP)
        self.extents, self.random = CROP / mosaic.zooms, np.random.default_rng(seed)
        most = max(len(example.labels) for example in examples)
        self.corners, self.kinds = (
            np.zeros((len(examples), most, 4)),
            np.zeros((len(examples), most, classes)),
        )
        defects, draws = [], []
        for index, example in enumerate(examples):
            labels = example.labels.in_pixels(self.frames[index].size)
            self.corners[index, : len(labels)] = labels.corners
            self.kinds[index, : len(labels)] = np.eye(classes)[labels.classes]
            defects += [(index, *centre) for centre in centres(labels.corners)]
            draws += np.where((mosaic.sizes(labels) < SMALL).any(1), SMALL_DRAWS, 1).tolist()
        self.defects, self.chances = np.array(defects), np.array(draws) / sum(draws)
        self.mistakes = deque(self.anywhere(1), MISTAKES)

    def anywhere(self, count: int) -> np.ndarray:
        """Places in the regions."""
        low, high = np.split(self.random.choice(self.cuts, count), 2, 1)
        frames = self.random.integers(len(self.frames), size=count)
        return np.column_stack([frames, self.random.uniform(low, high)])

    def draw(self) -> list[Tensor]:
        """The mosaics, the maps of `targets`, and a map of each cell's place."""
        random = self.random
        defects = random.choice(self.defects, ON_DEFECTS, p=self.chances)
        mistakes = [self.mistakes[index] for index in random.integers(len(self.mistakes), size=ON_MISTAKES)]
        places = random.permutation(np.vstack([defects, mistakes, self.anywhere(ANYWHERE)]))
        count, frames = len(places), places[:, 0].astype(int)
        growth = random.uniform(-ZOOM, ZOOM, (count, 1)) + random.uniform(-STRETCH, STRETCH, (count, 2))
        extent = (random.choice(self.extents, count) * np.exp(growth)).round().clip(1, self.size)
        origin = places[:, 1:] + (random.uniform(-SHIFT, SHIFT, (count, 2)) - 0.5) * extent
        origin = origin.round().clip(0, self.size - extent)
        cuts, tile = np.hstack([origin, origin + extent]).astype(int), np.array([[0, 0, CROP, CROP]])
        crops = np.stack(
            [
                Mosaic((CROP, CROP), cut[None], tile).splice(self.frames[frame])
                for frame, cut in zip(frames, cuts, strict=True)
            ]
        )
        centre, is_mirrored = origin + extent / 2, random.random(count) < 0.5
        crops[is_mirrored] = crops[is_mirrored, :, ::-1]
        extent[is_mirrored, 0] *= -1
        ends = (self.corners[frames].reshape(count, -1, 2, 2) - centre[:, None, None]) / extent[:, None, None]
        low, high = torch.tensor((ends + 0.5) * CROP).float().aminmax(dim=2)
        targets = self.targets(low, high, torch.tensor(self.kinds[frames]).float())
        points = centre[..., None, None] + extent[..., None, None] * (self.cells.numpy() / CROP - 0.5)
        cell_places = torch.tensor(np.insert(points, 0, frames[:, None, None], axis=1))
        images = relit(torch.from_numpy(crops).permute(0, 3, 1, 2).contiguous() / 255)
        return [spliced(each) for each in (images, *targets, cell_places)]

    def remember(self, logits: Tensor, is_background: Tensor, places: Tensor) -> None:
        """Keeps the place that scored highest in a crop with no label, to show it again."""
        side = CROP // STRIDE
        is_clean = functional.max_pool2d((~is_background).float(), side) == 0
        if not is_clean.any():
            return
        is_clean = is_clean.repeat_interleave(side, 2).repeat_interleave(side, 3)
        worst = logits.amax(1, keepdim=True).where(is_clean, -torch.inf).argmax()
        self.mistakes.append(places.movedim(1, -1).reshape(-1, 3)[worst].numpy().copy())

    def targets(self, low: Tensor, high: Tensor, kinds: Tensor) -> tuple[Tensor, ...]:
        """For each cell: the box and scores to give, their weights on a label, and whether it is background.

        The cells in the middle of a label should find it. The others on it learn its box and may give any
        score, as may those on a sliver at the crop's edge. `low` and `high` are [crop, label, x or y].
        """
        whole = (high - low).prod(2)
        low, high = low.clamp(0, CROP), high.clamp(0, CROP)
        shown = (high - low).prod(2)
        is_label = (shown > MIN_VISIBLE * whole.clamp(max=CROP**2))[..., None, None]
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
            shares(found),
            ~is_on.any(1, keepdim=True),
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


def loss_of(boxes: Tensor, logits: Tensor, targets: list[Tensor]) -> Tensor:
    wanted_boxes, wanted_scores, box_weights, found_weights, is_background = targets
    # A defect counts as one cell, whatever its size. The crops favour defects already, and more weight
    # would raise false alarms.
    score_weights = found_weights + is_background
    surprise = functional.binary_cross_entropy_with_logits(logits, wanted_scores, reduction="none")
    offsets, sizes = (boxes - wanted_boxes).abs().split(2, 1)
    # An offset counts as a share of the box's side, as it does in an IoU.
    misplaced = 2 * offsets * STRIDE / (wanted_boxes[:, 2:].exp() * USUAL_SIDE).clamp(min=STRIDE) + sizes
    return ((surprise * score_weights).sum() + BOX_WEIGHT * (misplaced * box_weights).sum()) / len(boxes)


def train(network: Detector, batches: Batches, steps: int) -> None:
    kernels, others = ([each for each in network.parameters() if each.ndim == rank] for rank in (4, 1))
    groups = [{"params": kernels, "weight_decay": WEIGHT_DECAY}, {"params": others, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, steps, pct_start=0.15)
    losses = deque(maxlen=500)
    for step in range(1, steps + 1):
        images, *targets, places = batches.draw()
        boxes, logits = network.maps(images)
        batches.remember(logits.detach(), targets[-1], places)
        loss = loss_of(boxes, logits, targets)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % losses.maxlen == 0 or step == steps:
            print(f"step {step}: loss {np.mean(losses):.3f}, {process_time():.0f} s of CPU time", flush=True)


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
    parser.add_argument(
        "--steps", type=int, default=STEPS, help=f"of {ON_DEFECTS + ON_MISTAKES + ANYWHERE} crops"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--hold-out", nargs="+", default=[], metavar="TEXT", help="validate on frames with this in their name"
    )
    options = parser.parse_args()
    if options.steps < 1 or options.seed < 0:
        parser.error("--steps must be at least 1, and --seed at least 0")
    examples, training, held_out = read_dataset(options.dataset), [], []
    for example in examples:
        (held_out if any(text in example.name.name for text in options.hold_out) else training).append(
            example
        )
    if options.hold_out and not (held_out and any(len(example.labels) for example in training)):
        parser.error("--hold-out must match some frames, and leave some with labels")
    if not any(len(example.labels) for example in training):
        parser.error("no frame has a label")
    size = read_frame(examples[0].picture, 3, None).size
    mosaic = Mosaic.plan(read_regions(options.regions), size, (INPUT_SIZE, INPUT_SIZE))
    if sides(mosaic.tiles).tolist() != [[INPUT_SIZE // 2] * 2] * 4:
        parser.error("there must be four regions, whose square cuts fit in the frame")
    classes = 1 + max(int(example.labels.classes.max(initial=0)) for example in examples)
    options.output.parent.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    network = Detector(classes).to(memory_format=torch.channels_last)
    train(network, Batches(training, mosaic, classes, options.seed), options.steps)
    network.to(memory_format=torch.contiguous_format).eval()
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
