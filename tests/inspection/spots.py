"""A detector whose answers are known: it reports each 16x16 cell of its input that holds a white spot."""

import numpy as np
import onnx.parser
from onnx import numpy_helper
from PIL import Image

FRAME = (128, 96)
# With no expansion these are cut at 32x32, and so become tiles of the 64x64 input at a zoom of 1.
REGIONS = "0 0.125 0.16666667 0.25 0.33333333\n0 0.875 0.83333333 0.25 0.33333333\n"

GRAPH = """
<ir_version: 8, opset_import: ["": 18]>
spots (float[1, 3, 64, 64] images) => (float[1, 16, 6] boxes)
<int64[3] shape = {1, 6, 16}, int64[3] parts = {2, 2, 2}, float cell = {16}>
{
    half = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(images)
    cells = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(half)
    head = Conv(cells, weights, bias)
    flat = Reshape(head, shape)
    rows = Transpose<perm = [0, 2, 1]>(flat)
    place, size, scores = Split<axis = 2>(rows, parts)
    within = Sigmoid(place)
    at = Add(within, grid)
    centres = Mul(at, cell)
    factor = Exp(size)
    sizes = Mul(factor, cell)
    chances = Sigmoid(scores)
    boxes = Concat<axis = 2>(centres, sizes, chances)
}
"""


def spot_detector() -> onnx.ModelProto:
    model = onnx.parser.parse_model(GRAPH)
    constants = {
        "weights": np.outer([0.01, 0.01, 0.01, 0.01, 12, 1], [1, 0, 0]).reshape(6, 3, 1, 1),
        "bias": np.array([-0.01, -0.01, -0.01, -0.01, -8, 4]),
        "grid": np.stack(np.meshgrid(range(4), range(4)), -1).reshape(16, 2),
    }
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(v), k) for k, v in constants.items())
    return model


def frame(*spots: tuple[int, int], level: int = 255, size: tuple[int, int] = FRAME) -> Image.Image:
    """Green, with a spot in each of the 16x16 cells that are given as (column, row)."""
    picture = Image.new("RGB", size, (20, 60, 20))
    picture.paste((20, 120, 20), (0, size[1] // 2, *size))
    for column, row in spots:
        picture.paste((level, 40, 40), (column * 16 + 4, row * 16 + 4, column * 16 + 12, row * 16 + 12))
    return picture


def label(column: int, row: int) -> str:
    return f"0 {(column + 0.5) / 8} {(row + 0.5) / 6} {1 / 8} {1 / 6}\n"
