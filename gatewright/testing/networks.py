"""Random float CNNs, made of every kind of layer that the hardware takes."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np
import onnx
from onnx import helper

from gatewright.compiler.ir.export import OPSET
from gatewright.compiler.ir.onnx_builder import OnnxBuilder, OnnxOperand, int64s
from gatewright.passes.model.protos import make_model

LARGEST_SIDE, MOST_CHANNELS, MOST_TOKENS = 48, 32, 40


class Draft:
    """A network under construction. `top` is its latest tensor, of shape [1, *shape]."""

    def __init__(self, choices: Random, shape: tuple[int, int, int], max_channels: int) -> None:
        self.choices, self.max_channels = choices, max_channels
        self.numbers = np.random.default_rng(choices.randint(0, 2**16))
        self.builder = OnnxBuilder()
        self.input = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, *shape))
        self.top, self.shape = "x", tuple(shape)

    def model(self, name: str) -> onnx.ModelProto:
        output = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(
            self.builder.nodes, "random", [self.input], [output], self.builder.initializers
        )
        return onnx.shape_inference.infer_shapes(make_model(graph, OPSET), strict_mode=True)

    def apply(self, op_type: str, *operands: OnnxOperand, **attributes: Any) -> None:
        self.go_to(self.builder.node(op_type, self.top, *operands, **attributes))

    def go_to(self, name: str) -> None:
        dims = self.model(name).graph.output[0].type.tensor_type.shape.dim
        self.top, self.shape = name, tuple(dim.dim_value for dim in dims[1:])

    def pair(self, low: int, high: int) -> list[int]:
        """Rows and columns, most often the same."""
        rows = self.choices.randint(low, high)
        return [rows, self.choices.randint(low, high) if self.sometimes() else rows]

    def sometimes(self) -> bool:
        return self.choices.randint(0, 2) == 2

    def values(self, *shape: int, spread: float = 0.1, around: float = 0.0) -> np.ndarray:
        return self.numbers.normal(around, spread, shape).astype(np.float32)

    def convolve(self, outputs: int, kernel: Sequence[int], groups: int = 1, **attributes: Any) -> None:
        shape = (outputs, self.shape[0] // groups, *kernel)
        weights = self.values(*shape, spread=1.4 / np.sqrt(np.prod(shape[1:])))
        self.apply("Conv", weights, self.values(outputs, around=0.1), group=groups, **attributes)

    def window(self, kernel: Sequence[int], dilations: Sequence[int] = (1, 1)) -> dict[str, Any]:
        """Strides and pads with which the kernel fits."""
        pads = [self.choices.randint(0, size - 1) for size in (*kernel, *kernel)]
        for axis in (0, 1):
            short = (
                (kernel[axis] - 1) * dilations[axis] + 1 - self.shape[axis + 1] - pads[axis] - pads[axis + 2]
            )
            pads[axis] += max(short, 0)
        return {"strides": self.pair(1, 3) if self.sometimes() else [1, 1], "pads": pads}

    def can_grow(self) -> bool:
        return max(self.shape[1:]) * 3 <= LARGEST_SIDE


def conv(draft: Draft) -> None:
    kernel, dilations = draft.pair(1, 5), draft.pair(1, 2) if draft.sometimes() else [1, 1]
    divisors = [count for count in range(1, draft.shape[0] + 1) if draft.shape[0] % count == 0]
    groups = draft.choices.choice(divisors) if draft.sometimes() else 1
    outputs = groups * draft.choices.randint(1, max(draft.max_channels // groups, 1))
    draft.convolve(outputs, kernel, groups, dilations=dilations, **draft.window(kernel, dilations))


def conv_transpose(draft: Draft) -> None:
    strides, outputs = (
        draft.pair(1, 3 if draft.can_grow() else 1),
        draft.choices.randint(1, draft.max_channels),
    )
    kernel = [stride + draft.choices.randint(0, 2) for stride in strides]
    weights = draft.values(draft.shape[0], outputs, *kernel, spread=1 / np.sqrt(draft.shape[0]))
    pads = [draft.choices.randint(0, (size - 1) // 2) for size in kernel] * 2
    extra = [draft.choices.randint(0, stride - 1) for stride in strides]
    draft.apply(
        "ConvTranspose", weights, draft.values(outputs), strides=strides, pads=pads, output_padding=extra
    )


def batch_norm(draft: Draft) -> None:
    scale, variance = (draft.values(draft.shape[0], around=1.0) for _ in range(2))
    draft.apply("BatchNormalization", scale, draft.values(len(scale)), draft.values(len(scale)), variance)


def activation(draft: Draft) -> None:
    op_type = draft.choices.choice(["Relu", "LeakyRelu", "PRelu", "Clip"])
    operands: dict[str, list[OnnxOperand]] = {
        "PRelu": [draft.values(draft.shape[0], 1, 1, around=0.2)],
        "Clip": [np.float32(-1), np.float32(2)],
    }
    draft.apply(op_type, *operands.get(op_type, []), **({"alpha": 0.1} if op_type == "LeakyRelu" else {}))


def table(draft: Draft) -> None:
    source = draft.top
    draft.apply(draft.choices.choice(["Sigmoid", "Tanh", "HardSwish", "Elu", "HardSigmoid"]))
    if draft.sometimes():
        draft.apply("Mul", source)


def max_pool(draft: Draft, op_type: str = "MaxPool", **attributes: int) -> None:
    kernel = [min(size, side) for size, side in zip(draft.pair(1, 3), draft.shape[1:], strict=True)]
    draft.apply(op_type, kernel_shape=kernel, **draft.window(kernel), **attributes)


def average_pool(draft: Draft) -> None:
    max_pool(draft, "AveragePool", count_include_pad=int(not draft.sometimes()))


def upsample(draft: Draft, **attributes: str) -> None:
    scales = np.array([1, 1, *draft.pair(1, 3 if draft.can_grow() else 1)], np.float32)
    draft.apply("Resize", "", scales, **attributes)


def resize(draft: Draft) -> None:
    sizes = [
        draft.choices.randint(max(side // 2, 1), min(2 * side, max(side, LARGEST_SIDE)))
        for side in draft.shape[1:]
    ]
    draft.apply(
        "Resize",
        *("", "", int64s(1, draft.shape[0], *sizes)),
        mode=draft.choices.choice(["linear", "nearest"]),
        coordinate_transformation_mode=draft.choices.choice(["half_pixel", "align_corners", "asymmetric"]),
    )


def pad(draft: Draft) -> None:
    mode = draft.choices.choice(["constant", "edge", "reflect"])
    top, left, bottom, right = (draft.choices.randint(0, min(2, min(draft.shape[1:]) - 1)) for _ in range(4))
    draft.apply("Pad", int64s(0, 0, top, left, 0, 0, bottom, right), mode=mode)


def slice_(draft: Draft) -> None:
    starts = [draft.choices.randint(0, size // 3) for size in draft.shape]
    draft.apply("Slice", int64s(*starts), int64s(*draft.shape), int64s(1, 2, 3), int64s(1, *draft.pair(1, 2)))


def _branch(draft: Draft, outputs: int) -> str:
    """Convolve to the same size, and return the tensor that was on top."""
    source, size = draft.top, draft.choices.choice([1, 3])
    draft.convolve(outputs, (size, size), pads=[size // 2] * 4)
    return source


def residual(draft: Draft) -> None:
    source = _branch(draft, draft.shape[0])
    draft.apply(draft.choices.choice(["Add", "Sub", "Mul"]), source)


def concat(draft: Draft) -> None:
    if draft.shape[0] < MOST_CHANNELS:
        draft.apply("Concat", _branch(draft, draft.choices.randint(1, draft.max_channels)), axis=1)


def channel_shuffle(draft: Draft) -> None:
    channels, *size = draft.shape
    if channels % 2 == 0:
        draft.apply("Reshape", int64s(1, 2, channels // 2, *size))
        draft.apply("Transpose", perm=(0, 2, 1, 3, 4))
        draft.apply("Reshape", int64s(1, channels, *size))


def pixel_shuffle(draft: Draft) -> None:
    if draft.can_grow():
        _branch(draft, 4 * draft.choices.randint(1, 2))
        draft.apply("DepthToSpace", blocksize=2, mode=draft.choices.choice(["DCR", "CRD"]))
    elif draft.shape[1] % 2 == draft.shape[2] % 2 == 0 and draft.shape[0] * 4 <= MOST_CHANNELS:
        draft.apply("SpaceToDepth", blocksize=2)


def squeeze_excite(draft: Draft) -> None:
    source = draft.top
    draft.apply(draft.choices.choice(["GlobalAveragePool", "GlobalMaxPool"]))
    draft.convolve(draft.shape[0], (1, 1))
    draft.apply("Sigmoid")
    draft.apply("Mul", source)


def dense(draft: Draft) -> None:
    inputs, outputs = int(np.prod(draft.shape)), draft.choices.randint(2, max(draft.max_channels, 2))
    draft.apply("Flatten")
    draft.apply(
        "Gemm", draft.values(outputs, inputs, spread=1 / np.sqrt(inputs)), draft.values(outputs), transB=1
    )
    draft.apply("Reshape", int64s(1, outputs, 1, 1))


def softmax(draft: Draft) -> None:
    draft.apply("Softmax", axis=draft.choices.choice([1, 1, 3]))
    draft.apply("Mul", np.float32(2))
    _branch(draft, draft.choices.randint(1, draft.max_channels))


def norm(draft: Draft) -> None:
    """With enough values to have a spread."""
    _branch(draft, channels := 8)
    scale, bias = draft.values(channels, around=1.0), draft.values(channels)
    if min(draft.shape[1:]) > 3 and draft.sometimes():
        draft.apply("InstanceNormalization", scale, bias)
    else:
        draft.apply("Transpose", perm=(0, 2, 3, 1))
        draft.apply("LayerNormalization", scale, bias)
        draft.apply("Transpose", perm=(0, 3, 1, 2))
    _branch(draft, draft.choices.randint(1, draft.max_channels))


def positions(draft: Draft) -> None:
    draft.apply(draft.choices.choice(["Add", "Mul"]), draft.values(*draft.shape, spread=0.3, around=1.0))
    _branch(draft, draft.shape[0])


def extreme(draft: Draft) -> None:
    draft.apply(draft.choices.choice(["Max", "Min"]), _branch(draft, draft.shape[0]))
    _branch(draft, draft.shape[0])


def attention(draft: Draft) -> None:
    while draft.shape[1] * draft.shape[2] > MOST_TOKENS:
        draft.apply("MaxPool", kernel_shape=[min(side, 2) for side in draft.shape[1:]], strides=[2, 2])
    heads, depth, size = draft.choices.randint(1, 3), draft.choices.randint(1, 4), draft.shape[1:]
    source, parts = draft.top, []
    for _ in "qkv":
        draft.go_to(source)
        _branch(draft, heads * depth)
        parts.append(draft.builder.node("Reshape", draft.top, int64s(1, heads, depth, -1)))
    queries, keys, values = parts
    draft.go_to(queries)
    draft.apply("Transpose", perm=(0, 1, 3, 2))
    draft.apply("MatMul", keys)
    draft.apply("Mul", np.float32(depth**-0.5))
    draft.apply("Softmax")
    draft.apply("MatMul", draft.builder.node("Transpose", values, perm=(0, 1, 3, 2)))
    draft.apply("Transpose", perm=(0, 1, 3, 2))
    draft.apply("Reshape", int64s(1, -1, *size))
    _branch(draft, draft.choices.randint(1, draft.max_channels))


_BLOCKS = (conv, activation, batch_norm, table, max_pool, average_pool, upsample, conv_transpose, resize, pad)
_MORE_BLOCKS = (slice_, residual, concat, channel_shuffle, pixel_shuffle, squeeze_excite, dense)
_COMPOSED_BLOCKS = (softmax, norm, positions, extreme, attention)
BLOCKS: dict[str, Callable[[Draft], None]] = {
    b.__name__.strip("_"): b for b in (*_BLOCKS, *_MORE_BLOCKS, *_COMPOSED_BLOCKS)
}
KINDS = tuple(BLOCKS)


def random_cnn(
    seed: int | Random,
    kinds: Sequence[str] = KINDS,
    max_layers: int = 6,
    shape: tuple[int, int, int] | None = None,
    max_channels: int = 6,
) -> onnx.ModelProto:
    """A convolution and then up to `max_layers` blocks of the given `kinds`, from "x" to "y".

    `shape` is the input's channels, height and width, and is random unless given.
    """
    choices = seed if isinstance(seed, Random) else Random(seed)
    shape = shape or (choices.randint(1, 3), choices.randint(4, 16), choices.randint(4, 16))
    draft = Draft(choices, shape, max_channels)
    conv(draft)
    for _ in range(choices.randint(1, max_layers)):
        BLOCKS[choices.choice(kinds)](draft)
    return draft.model(draft.builder.node("Identity", draft.top, output="y"))
