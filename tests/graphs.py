"""Seeded random graphs of the integer IR, and a way to put one through the simulator."""

from dataclasses import replace

import numpy as np

from gatewright import Design
from gatewright.compiler.engine import design_engine
from gatewright.compiler.engine.backend import EngineHardware
from gatewright.compiler.ir import ops
from gatewright.compiler.ir.export import bare
from gatewright.compiler.ir.graph import Graph, Tensor
from gatewright.compiler.ir.ops import Requantize, Window
from gatewright.compiler.request import LANGUAGES, Request
from gatewright.compiler.stream import Rate, design_stream
from gatewright.compiler.targets.boards import load_board
from gatewright.element_type import ElementType
from gatewright.errors import InvalidGraphError
from gatewright.runtime.folder import write_folder

MOST_VALUES = 6000


def build(graph, folder, board="ku3p", rate=1.0, endless=False, engine=None, lang="verilog"):
    """A `Design` whose model is the graph alone: for `engine`, or else as a stream."""
    chip = load_board(board)
    if engine:
        hardware = EngineHardware(design_engine(graph, chip, engine))
    else:
        hardware = LANGUAGES[lang](design_stream(graph, chip, Rate(rate), endless))
    built = hardware.build(bare(graph, endless), "graph")
    write_folder(folder, built.files, built.manifest)
    return Design(folder)


def shortened(multipliers):
    """To 21 significant bits: the most that the engine takes, and three more than the quantizer uses."""
    mantissas, exponents = np.frexp(multipliers)
    return np.ldexp(np.floor(mantissas * 2**21), exponents - 21).astype(np.int64)


class Maker:
    """Each method in `KINDS` appends a few ops to `x` and returns their result."""

    KINDS = (
        "conv",
        "grouped_conv",
        "max_pool",
        "lookup",
        "upsample",
        "depth_to_space",
        "im2col",
        "select",
        "residual",
        "concat",
        "gate",
        "resample",
        "squeeze_excite",
        "dense",
        "attention",
        "channel_max",
        "constant",
        "join_rows",
    )

    def __init__(self, seed, height=None, width=None, channels=None, bits=None, wide_share=0):
        self.wide_share = wide_share  # of the tensors that get 16 bits
        self.random = np.random.default_rng(seed)
        shape = (
            height or self.number(3, 14),
            width or self.number(3, 23),
            channels or self.pick(1, 1, 2, 3, 4),
        )
        self.graph = Graph(
            inputs=[
                Tensor("x", *shape, ElementType(bits or (16 if self.widens() else self.pick(8, 8, 8, 4))))
            ]
        )

    def widens(self):
        return self.wide_share and self.random.random() < self.wide_share

    def narrow(self, x):
        if not x.is_wide:
            return x
        return self.graph.add(ops.Add.upper_byte(f"t{len(self.graph.ops)}", x))

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, *options):
        return options[self.number(0, len(options) - 1)]

    def integers(self, low, high, *shape):
        return self.random.integers(low, high + 1, shape)

    def add(self, kind, inputs, *fields):
        return self.graph.add(kind(f"t{len(self.graph.ops)}", tuple(inputs), *fields))

    def accumulating(self, kind, inputs, channels, *fields, spread=None, wide=None):
        """With a requantizer that centres the accumulator's range, so that few codes clip."""
        zeros = np.zeros(channels, np.int64)
        draft = kind("draft", tuple(inputs), Requantize(zeros, zeros + 1, 0, zeros), *fields)
        draft.output_shape()
        low, high = draft.accumulator_range()
        top, floor = self.pick(255, 255, 255, 15, 100), self.pick(0, 0, 0, 3)
        wide = self.widens() if wide is None else wide
        top, floor = (65535, 0) if wide else (top, floor)
        scale = top / np.maximum((high - low) * (spread or 0.6), 1)
        shift = max(0, int(self.pick(1, 2, 3, 3, 16, 28) - np.log2(scale.min())))
        multiplier = shortened(np.maximum(np.rint(scale * 2.0**shift), 1))
        slope = self.pick(None, None, None, shortened(multiplier // 3), -multiplier)
        zero = self.pick(zeros + top // 2, zeros + top // 3, self.integers(-9, top + 9, channels))
        bias = self.integers(-3, 3, channels) - (low + high) // 2
        zero, to_even = zero // 256 * 256 if wide else zero, self.pick(False, False, True) and not wide
        scaling = Requantize(bias, multiplier, shift, zero, floor, top, slope, to_even)
        return self.add(kind, inputs, scaling, *fields)

    def window(self):
        def pair(*options):
            return self.pick(*options), self.pick(*options)

        kernel = pair(1, 2, 3, 3, 4, 5)
        pads = pair(0, 0, 1, 1, 2, 3, -1) + pair(0, 0, 1, 1, 2, 3, -1)
        return Window(kernel, pair(1, 1, 1, 2, 3), pair(1, 1, 1, 2), pads)

    def same_window(self):
        rows, columns = self.pick(1, 3, 3, 5), self.pick(1, 3, 3)
        return Window((rows, columns), pads=(rows // 2, columns // 2) * 2)

    def codes(self, x):
        return self.pick(
            self.integers(0, x.max_code, x.channels), np.full(x.channels, self.number(0, x.max_code))
        )

    def conv(self, x, window=None, outputs=None, groups=1):
        window, outputs = window or self.window(), outputs or self.pick(1, 2, 3, 4, 6, 8)
        largest = self.pick(127, 127, 7, 1)
        weights = self.integers(
            -largest - self.pick(0, 1) * (not x.is_wide),
            largest,
            outputs,
            x.channels // groups,
            *window.kernel,
        )
        weights = (weights * (self.random.random(weights.shape) > self.pick(0, 0, 0.5))).astype(np.int8)
        spread = 1 / np.sqrt(weights[0].size)
        return self.accumulating(
            ops.Conv, [x], outputs, weights, self.codes(x), window, groups, spread=spread
        )

    def grouped_conv(self, x):
        x = self.conv(x, Window(), self.pick(4, 6, 8))
        groups = self.pick(2, x.channels, x.channels // 2)
        return self.conv(x, outputs=groups * self.pick(1, 1, 2), groups=groups)

    def max_pool(self, x):
        return self.add(ops.MaxPool, [x], self.pick(Window((2, 2), (2, 2)), self.window()))

    def lookup(self, x):
        x, kind = self.narrow(x), ElementType(16 if self.widens() else self.pick(8, 8, 5))
        shape = self.pick((x.max_code + 1,), (x.channels, x.max_code + 1))
        return self.add(ops.Lookup, [x], self.integers(0, kind.high, *shape).astype(kind.dtype), kind)

    def upsample(self, x):
        return self.add(ops.Upsample, [x], (self.number(1, 3), self.number(1, 3)))

    def depth_to_space(self, x):
        block = self.number(1, 3), self.number(1, 2)
        x = self.conv(x, self.same_window(), block[0] * block[1] * self.number(1, 2))
        return self.add(ops.DepthToSpace, [x], block)

    def im2col(self, x):
        return self.add(
            ops.Im2col, [x], replace(self.window(), kernel=self.pick((1, 1), (2, 2), (1, 2))), self.codes(x)
        )

    def select(self, x):
        return self.conv(
            self.add(ops.SelectChannels, [x], self.integers(0, x.channels - 1, self.number(1, 5)))
        )

    def sum(self, *inputs):
        channels = max(x.channels for x in inputs)
        weights = self.pick(
            self.integers(-90, 90, len(inputs), channels), np.full((len(inputs), channels), 3)
        )
        if self.widens():
            weights = self.integers(-4000, 4000, *weights.shape) // self.pick(1, 128) * self.pick(1, 128)
        return self.accumulating(ops.Add, inputs, channels, weights)

    def product(self, left, right):
        left, right, channels = self.narrow(left), self.narrow(right), max(left.channels, right.channels)
        zeros = np.stack([self.integers(0, x.max_code, channels) for x in (left, right)])
        return self.accumulating(ops.Mul, (left, right), channels, zeros)

    def residual(self, x):
        return self.sum(x, self.conv(self.conv(x, self.same_window()), self.same_window(), x.channels))

    def concat(self, x):
        x = self.add(ops.Im2col, [x], Window(pads=(0, 0, x.height % 2, x.width % 2)), self.codes(x))
        small = self.conv(self.add(ops.MaxPool, [x], Window((2, 2), (2, 2))), self.same_window())
        return self.add(ops.Concat, [self.add(ops.Upsample, [small], (2, 2)), x])

    def gate(self, x):
        return self.product(x, self.conv(x, self.same_window(), self.pick(1, x.channels)))

    def taps(self, size):
        count, width = self.number(max(1, size // 2), 2 * size), self.number(1, 3)
        centres = np.arange(count)[:, None] * size // count
        indices = np.clip(centres + self.integers(-1, 1, count, width), 0, size - 1)
        return ops.Taps(indices, self.integers(self.pick(0, 1), self.pick(1, 4, 200), count, width))

    def resample(self, x):
        rows, columns = (self.pick(None, self.taps(size), self.taps(size)) for size in x.shape[:2])
        return self.accumulating(ops.Resample, [x], x.channels, rows, columns)

    def squeeze_excite(self, x):
        pooled = self.pick(0, 1)
        vector = self.add(ops.GlobalMax, [x]) if pooled else self.accumulating(ops.GlobalSum, [x], x.channels)
        return self.pick(self.product, self.sum)(x, self.conv(vector, Window(), x.channels))

    def dense(self, x):
        if x.pixels * x.channels > 300:
            x = self.add(ops.MaxPool, [x], Window((3, 3), (3, 4), pads=(0, 0, 2, 2)))
        return self.conv(self.add(ops.Flatten, [x]), Window())

    def factor(self, x, channels, wide=False):
        """A convolution to codes of all 8 or 16 bits."""
        weights = self.integers(-127, 127, channels, x.channels, 1, 1).astype(np.int8)
        return self.accumulating(
            ops.Conv, [x], channels, weights, self.codes(x), Window(), spread=0.5, wide=wide
        )

    def matmul(self, x, matrix, transposes):
        outputs = matrix.pixels if transposes else matrix.channels
        return self.accumulating(
            ops.MatMul, [x, matrix], outputs, transposes, spread=0.5 / np.sqrt(x.channels)
        )

    def attention(self, x):
        few = x if x.pixels < 60 else self.add(ops.MaxPool, [x], Window((3, 3), (3, 4), pads=(0, 0, 2, 2)))
        depth = self.pick(1, 2, 6, 16, 19)
        scores = self.matmul(self.factor(x, depth, self.widens()), self.factor(few, depth), True)
        return self.matmul(scores, self.factor(few, self.pick(1, 4, 17)), False)

    def channel_max(self, x):
        size = self.pick(2, 3, 5, 16, 37)
        return self.add(ops.ChannelMax, [self.conv(x, Window(), size * self.pick(1, 1, 3, 9))], size)

    def constant(self, x):
        kind = ElementType(16 if self.widens() else 8)
        values = self.integers(0, kind.high, *x.shape).astype(kind.dtype)
        return self.pick(self.sum, self.product)(x, self.add(ops.Constant, [x], values))

    def join_rows(self, x):
        return self.add(ops.JoinRows, [x])

    def chain(self, kinds, endless=False, limit=MOST_VALUES):
        """Tries each kind until it gives ops that are valid and small."""
        x = self.graph.inputs[0]
        for kind in kinds:
            for _ in range(30):
                count = len(self.graph.ops)
                try:
                    result = getattr(self, kind)(x)
                    new = self.graph.ops[count:]
                    small = all(np.prod(op.output.shape) <= limit and op.macs < 40 * limit for op in new)
                    if small and not (endless and any(op.needs_whole_frame for op in new)):
                        x = result
                        break
                except InvalidGraphError:
                    pass
                del self.graph.ops[count:]
        if not self.graph.ops:
            x = self.lookup(x)
        inner = self.pick(*self.graph.ops).output
        self.graph.outputs = [x, inner] if inner != x and self.pick(0, 0, 1) else [x]
        return self.graph


def product_far_from_zero():
    """As of a gate that is always nearly open. Either input may be that one, by channel."""
    maker = Maker(3, 4, 5, 4, 8)
    zeros = np.array([[-(2**20), 300, -3000, 9], [7, -(2**19), 8000, -600]])
    x = maker.graph.inputs[0]
    maker.graph.outputs = [maker.accumulating(ops.Mul, (x, maker.lookup(x)), 4, zeros)]
    return maker.graph


def wide_share_of(seed):
    return 0.6 * (seed % 3 == 0)


def random_case(seed):
    """A graph, and the keywords of `build`."""
    maker = Maker(seed, wide_share=wide_share_of(seed))
    endless = maker.pick(False, False, False, True)
    graph = maker.chain(
        [maker.pick(*Maker.KINDS, "conv", "conv") for _ in range(maker.number(1, 4))], endless
    )
    rate = maker.pick(1 / 64, 1 / 9, 0.25, 0.5, 1, 1, 2, 3, 4)
    return graph, {
        "rate": rate,
        "endless": endless,
        "board": maker.pick("ku3p", "ku3p", "kv260", "pynq-z2", "ulx3s"),
    }


def any_manifest():
    graph = Maker(0, 2, 2, 1).chain(["lookup"])
    request = Request(load_board("ku3p"), "stream", Rate(), False, None)
    return request.stream(graph).build(bare(graph), "a").manifest
