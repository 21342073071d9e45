"""Engines so small that tiny graphs need many tiles, chunks and reloads on them."""

from dataclasses import replace

import numpy as np
from graphs import Maker, build, wide_share_of

from gatewright import EngineConfig
from gatewright.compiler.ir.ops import SelectChannels, Window

PLAIN = EngineConfig(name="plain", channels=8, pixels=2, post_pixels=1, bank_depth=128, weight_rows=32)
PACKED = EngineConfig(
    name="packed",
    channels=8,
    pixels=6,
    post_pixels=2,
    bank_depth=128,
    weight_rows=64,
    family="xc7",
    lut_pixels=2,
)
ECP5 = replace(PLAIN, name="ecp5", family="ecp5")
WIDE = EngineConfig(
    name="wide", channels=16, pixels=4, post_pixels=4, bank_depth=256, weight_rows=32, family="xcup"
)


def board_for(engine):
    return {"xcup": "kv260", "ecp5": "ulx3s"}.get(engine.family, "pynq-z2")


def build_engine(graph, folder, engine=PLAIN):
    return build(graph, folder / "out", board_for(engine), engine=engine)


def verified(graph, folder, engine=PLAIN):
    design = build_engine(graph, folder, engine)
    result = design.verify(stall=True)
    assert result.ok, f"{result.first_mismatch} {result.problems}\n{graph}"
    return design, result


class WideMaker(Maker):
    """Small maps with several blocks of channels."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        super().__init__(
            seed,
            *map(int, random.integers(2, 10, 2)),
            int(random.choice([3, 8, 11, 16, 37])),
            wide_share=wide_share_of(seed),
        )

    def conv(self, x, window=None, outputs=None, groups=1):
        return super().conv(x, window, outputs or self.pick(5, 9, 16, 20, 33, 48), groups)

    def grouped_conv(self, x):
        x = self.conv(x, Window(), self.pick(12, 16, 40))
        groups = self.pick(2, x.channels // 4, x.channels, x.channels)
        return self.conv(x, outputs=x.channels * self.pick(1, 1, 2), groups=groups)

    def select(self, x):
        return self.conv(self.add(SelectChannels, [x], self.integers(0, x.channels - 1, self.number(1, 20))))


def wide_case(seed):
    maker = WideMaker(seed)
    return maker.chain([maker.pick(*Maker.KINDS, "conv") for _ in range(maker.number(1, 4))])
