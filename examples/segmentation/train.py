"""Train segmentation networks on generated granules, or on a folder of your own, and export them."""

import argparse
from pathlib import Path

import numpy as np
import torch
from granules import TRAINING_SEEDS, Sample, generate_data_set, read_data_set
from networks import ARCHITECTURES, FloatLayers, Network, build_network
from onnx_files import export_network, load_weights
from torch import nn

BATCH = 16
CROP = 64
PEAK_LEARNING_RATE = 0.01


def random_crops(rng: np.random.Generator, samples: list[Sample]) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a batch of inputs (grey / 255) and targets (0 or 1)."""
    batch = np.empty((2, BATCH, 1, CROP, CROP), dtype=np.float32)
    for slot, index in enumerate(rng.integers(len(samples), size=BATCH)):
        picture, mask = samples[index]
        top, left = (rng.integers(size - CROP + 1) for size in picture.shape)
        window = np.s_[top : top + CROP, left : left + CROP]
        batch[:, slot, 0] = picture[window] / 255, mask[window]
    images, masks = torch.from_numpy(batch)
    return images, masks


def fit(network: Network, samples: list[Sample], steps: int, seed: int) -> float:
    """Train in place, and return the mean loss of the last tenth of the steps."""
    rng = np.random.default_rng(seed)
    # With so few channels, this layout is several times faster on a CPU.
    network.train().to(memory_format=torch.channels_last)
    # Weight decay keeps the weights free of outliers, which would cost precision once quantized.
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_LEARNING_RATE, total_steps=steps)
    losses = []
    for _ in range(steps):
        images, masks = random_crops(rng, samples)
        loss = nn.functional.binary_cross_entropy_with_logits(network.logits(images), masks)
        optimizer.zero_grad()
        loss.backward()
        # One wild step can switch off every ReLU of an 8-channel layer for good.
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return float(np.mean(losses[steps * 9 // 10 :]))


def choose_layers(bits: int | None) -> FloatLayers:
    if bits is None:
        return FloatLayers()
    from brevitas_layers import QuantizedLayers  # Float training does not need Brevitas.

    return QuantizedLayers(bits)


def train_and_export(name: str, samples: list[Sample], args: argparse.Namespace) -> None:
    float_file = f"seg_{name}.onnx"
    path = args.out / (f"{name}_{args.bits}bit.onnx" if args.bits else float_file)
    torch.manual_seed(args.seed)
    network = build_network(name, choose_layers(args.bits))
    if args.start_from:
        load_weights(network, args.start_from / float_file)
    args.out.mkdir(parents=True, exist_ok=True)
    loss = fit(network, samples, args.steps, args.seed)
    export_network(network, path, quantized=args.bits is not None)
    print(f"{path}: training loss {loss:.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="folder for the models")
    parser.add_argument("--networks", nargs="+", choices=ARCHITECTURES, default=list(ARCHITECTURES))
    parser.add_argument("--data", type=Path, help="folder with images/*.png and masks/*.png")
    parser.add_argument("--bits", type=int, choices=range(2, 9), help="train quantization-aware")
    parser.add_argument("--start-from", type=Path, help="folder of float models whose weights to start from")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")

    # On one thread the order of the sums, and so the result, does not depend on the number of cores.
    torch.set_num_threads(1)
    try:
        samples = read_data_set(args.data) if args.data else generate_data_set(TRAINING_SEEDS)
        if any(min(picture.shape) < CROP for picture, _ in samples):
            raise ValueError(f"every picture must be at least {CROP}x{CROP}")
        for name in args.networks:
            train_and_export(name, samples, args)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
