"""Brevitas layers for quantization-aware training. Every scale is a power of two, so rescaling is a shift."""

import torch
from brevitas import nn as qnn
from brevitas.inject.enum import ScalingImplType
from brevitas.quant import (
    Int8ActPerTensorFixedPoint,
    Int8WeightPerTensorFixedPoint,
    Int16Bias,
    Uint8ActPerTensorFixedPoint,
)
from networks import Centre, FloatLayers
from torch import nn

# Activation ranges follow the data for this many steps, and are learned from then on.
STATISTICS_STEPS = 30


class ByteGrid(nn.Module):
    """Turns grey / 255 into grey / 256, whose step is a power of two."""

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return image * (255 / 256)


def _fixed_range(limit: float) -> nn.Module:
    """An 8-bit quantizer for -limit <= x < limit."""
    return qnn.QuantIdentity(
        act_quant=Int8ActPerTensorFixedPoint,
        scaling_impl_type=ScalingImplType.CONST,
        scaling_init=limit,
        return_quant_tensor=True,
    )


class QuantizedLayers(FloatLayers):
    """Weights and hidden activations have `bits` bits, biases 16, and the input and the logit 8."""

    def __init__(self, bits: int) -> None:
        self.bits = bits

    def input(self) -> nn.Module:
        # The quantizer's integer is exactly grey - 128: the camera byte loses nothing.
        return nn.Sequential(ByteGrid(), Centre(), _fixed_range(0.5))

    def conv(self, inputs: int, outputs: int, kernel: int, transposed: bool) -> nn.Module:
        kind = qnn.QuantConvTranspose2d if transposed else qnn.QuantConv2d
        return kind(
            inputs,
            outputs,
            kernel,
            padding=kernel // 2,
            weight_quant=Int8WeightPerTensorFixedPoint,
            weight_bit_width=self.bits,
            bias_quant=Int16Bias,
        )

    def relu(self) -> nn.Module:
        return qnn.QuantReLU(
            act_quant=Uint8ActPerTensorFixedPoint,
            bit_width=self.bits,
            collect_stats_steps=STATISTICS_STEPS,
            return_quant_tensor=True,
        )

    def logit(self) -> nn.Module:
        # Beyond 8, the sigmoid is within a tenth of a grey level of 0 or 1.
        return _fixed_range(8.0)
