"""The nine networks of table 1 in Wezstein et al., "Fast semantic segmentation CNNs for FPGAs"."""

from dataclasses import dataclass

import torch
from torch import nn


@dataclass(frozen=True)
class Architecture:
    levels: int  # Encoder layers, each with a 2x2 pool, and as many decoder layers. 0: two plain layers.
    kernel: int
    channels: int = 8
    upsample_first: bool = False  # The paper's "a". Its "b" upsamples after each decoder layer.
    transposed: bool = False


ARCHITECTURES = {
    "base": Architecture(levels=0, kernel=5, channels=16),
    "4l5a": Architecture(levels=2, kernel=5, transposed=True, upsample_first=True),
    "4l5b": Architecture(levels=2, kernel=5, transposed=True),
    "6l5a": Architecture(levels=3, kernel=5, transposed=True, upsample_first=True),
    "6l3a": Architecture(levels=3, kernel=3, transposed=True, upsample_first=True),
    "6l5b": Architecture(levels=3, kernel=5, transposed=True),
    "6l3b": Architecture(levels=3, kernel=3, transposed=True),
    "6l3ac": Architecture(levels=3, kernel=3, upsample_first=True),
    "6l3bc": Architecture(levels=3, kernel=3),
}


class Centre(nn.Module):
    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return image - 0.5


class FloatLayers:
    """Makes the layers that differ between a float network and a quantized one."""

    def input(self) -> nn.Module:
        return Centre()

    def conv(self, inputs: int, outputs: int, kernel: int, transposed: bool) -> nn.Module:
        kind = nn.ConvTranspose2d if transposed else nn.Conv2d
        return kind(inputs, outputs, kernel, padding=kernel // 2)

    def relu(self) -> nn.Module:
        return nn.ReLU()

    def logit(self) -> nn.Module:
        return nn.Identity()


class Network(nn.Sequential):
    """Maps grey / 255 of shape [batch, 1, height, width] to the probability of foreground."""

    def logits(self, image: torch.Tensor) -> torch.Tensor:
        """The output without its sigmoid, for a stable loss. Nearest upsampling commutes with it."""
        for layer in self:
            if not isinstance(layer, nn.Sigmoid):
                image = layer(image)
        return image


def build_network(name: str, make: FloatLayers | None = None) -> Network:
    """Build an untrained network: a float one, unless `make` supplies other layers."""
    make = make or FloatLayers()
    spec = ARCHITECTURES[name]
    depth = max(spec.levels, 1)
    layers = [make.input()]
    for index in range(depth):
        inputs = spec.channels if index else 1
        layers += [make.conv(inputs, spec.channels, spec.kernel, transposed=False), make.relu()]
        layers += [nn.MaxPool2d(2)] if spec.levels else []
    for index in range(depth):
        last = index == depth - 1
        block = [make.conv(spec.channels, 1 if last else spec.channels, spec.kernel, spec.transposed)]
        block += [make.logit(), nn.Sigmoid()] if last else [make.relu()]
        upsample = [nn.Upsample(scale_factor=2)] if spec.levels else []
        layers += upsample + block if spec.upsample_first else block + upsample
    return Network(*layers)
