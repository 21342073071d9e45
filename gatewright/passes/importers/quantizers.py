"""The source model's own quantizers. After one, a tensor's real values are its whole numbers."""

import numpy as np
from onnx import TensorProto

from gatewright.compiler.ir import layers
from gatewright.passes.importers.arithmetic import affine, clip_bounds
from gatewright.passes.importers.importer import Importer, imports
from gatewright.passes.importers.node import SourceNode, UnsupportedError
from gatewright.passes.importers.unary import table
from gatewright.passes.importers.view import View

CODE_RANGES = {
    "UINT16": (0, 65535),
    "INT16": (-32768, 32767),
    "UINT8": (0, 255),
    "INT8": (-128, 127),
    "UINT4": (0, 15),
    "INT4": (-8, 7),
    "UINT2": (0, 3),
    "INT2": (-2, 1),
}
MOST_STEPS = 65535
NARROWER = "quantize the model to at most 16 bits, or compile its float form"


@imports("QuantizeLinear")
def quantize(importer: Importer, node: SourceNode) -> View:
    """Up to 16 bits, with one zero point. QLinear ops, QGemm and QONNX's Quant expand to this. Fused."""
    view, (result,) = importer.view(node.inputs[0]), node.outputs
    scale, zero = _parameters(node, view)
    node.attribute("saturate")  # It concerns 8-bit floats only.
    node.choice("precision", 0, TensorProto.FLOAT)
    kind = importer.graph.data_type(result).name
    if kind not in CODE_RANGES:
        raise UnsupportedError(f"it quantizes to {kind}", NARROWER)
    if not layers.is_uniform(zero):
        raise UnsupportedError("its zero point differs between channels", "quantize activations per tensor")
    low, high = np.clip(_absorb_clip(importer, result) or (-np.inf, np.inf), *CODE_RANGES[kind]).tolist()
    offset = float(zero.flat[0])
    rounded = affine(importer, view, 1 / scale, low=low - offset, high=high - offset, rounds=True)
    return affine(importer, rounded, bias=offset)


@imports("Round", "Floor")
def round_and_clip(importer: Importer, node: SourceNode) -> View | None:
    """With a Clip after it, this is a quantizer spelled out. Alone it is a function like any other."""
    bounds = _absorb_clip(importer, node.outputs[0])
    if bounds is None:
        return table(importer, node)
    low, high = bounds
    if high - low > MOST_STEPS:
        raise UnsupportedError(f"it quantizes to {high - low + 1:.0f} levels", NARROWER)
    floors = node.op_type == "Floor"
    view = importer.view(node.inputs[0])
    return affine(importer, view, bias=-0.5 * floors, low=low, high=high, rounds=True, ties_up=floors)


def _absorb_clip(importer: Importer, name: str) -> tuple[float, float] | None:
    """The whole bounds of a Clip that is the tensor's only user."""
    users = importer.graph.consumers(name)
    if [user.op_type for user in users] != ["Clip"] or name in importer.graph.outputs:
        return None
    bounds = clip_bounds(SourceNode(users[0], importer.constants))
    if importer.dtype(name).kind == "f" and not all(bound.is_integer() for bound in bounds):
        return None
    importer.absorbed.add(users[0].output[0])
    return bounds


@imports("DequantizeLinear")
def dequantize(importer: Importer, node: SourceNode) -> View:
    """Fused."""
    view = importer.view(node.inputs[0])
    scale, zero = _parameters(node, view)
    return affine(importer, view, scale, -zero * scale)


def _parameters(node: SourceNode, view: View) -> tuple[np.ndarray, np.ndarray]:
    """The scale and zero point, shaped to broadcast."""
    node.choice("block_size", 0)
    node.attribute("output_dtype")  # The output's type says it.
    scale, zero = node.constant(1, "scale").astype(np.float64), node.optional(2, "zero point")
    if scale.min() <= 0:
        raise UnsupportedError("its scale is not above zero", "quantize the model again")
    axis = node.attribute("axis", 1) % max(len(view.axes), 1)
    shape = [-1 if index == axis else 1 for index in range(len(view.axes))]
    return scale.reshape(shape), (np.zeros(1) if zero is None else zero.astype(np.float64)).reshape(shape)
