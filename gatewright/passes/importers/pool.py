"""Max, average and global pools."""

from collections.abc import Sequence

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Tensor
from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.compiler.ir.ops import Taps, Window
from gatewright.passes.importers.importer import Image, Importer, imports
from gatewright.passes.importers.node import SourceNode, UnsupportedError
from gatewright.passes.importers.view import View
from gatewright.passes.model.geometry import SLIDING_ATTRIBUTES, WindowGeometry


@imports("MaxPool")
def max_pool(importer: Importer, node: SourceNode) -> View:
    """Without the output of indices. The channels may be a third axis. Becomes MaxPool or GlobalMax."""
    node.attribute("storage_order")  # It only orders the indices, which are refused.
    if len(shape := importer.shape(node.inputs[0])) == 5 and shape[:2] == (1, 1):
        return _max_pool_with_channels(importer, node, importer.view(node.inputs[0]))
    image, sliding = _read_pool(importer, node)
    return image.view(greatest(importer, image.tensor, image.window(sliding)))


def _max_pool_with_channels(importer: Importer, node: SourceNode, view: View) -> View:
    image = Image(importer.arrange(view, "NNCHW"), "NCHW")
    sliding = _geometry(node, view.shape[2:])
    # The window takes the last two axes. A channel in the border repeats a real one, which is harmless.
    tensor = greatest(importer, image.tensor, image.window(sliding))
    firsts = np.arange(sliding.outputs[0]) * sliding.strides[0] - sliding.before[0]
    groups = np.add.outer(firsts, np.arange(sliding.kernel[0]) * sliding.dilations[0])
    is_inside = (groups >= 0) & (groups < tensor.channels)
    groups = np.where(is_inside, groups, (groups * is_inside).max(axis=1, keepdims=True))
    tensor = (
        greatest_of_channels(importer, tensor, groups)
        if groups.shape[1] > 1
        else importer.select(tensor, groups[:, 0])
    )
    return View.plain(tensor, "NNCHW")


@imports("AveragePool")
def average_pool(importer: Importer, node: SourceNode) -> View:
    """Becomes a depthwise Conv, a GlobalSum, or a Resample where the divisor varies."""
    image, sliding = _read_pool(importer, node)
    tensor, window = image.tensor, image.window(sliding)
    counts_pads = node.attribute("count_include_pad", 0)
    if not any(sliding.overhang if counts_pads else window.pads):
        return image.view(average(importer, tensor, window))
    pads = image.pair(sliding.before, 0) + image.pair(sliding.after, 0)
    if counts_pads and any(pads):
        tensor, pads = importer.add(layers.Im2col, tensor, Window(pads=pads)), (0, 0, 0, 0)
    outputs = image.pair(sliding.outputs, 1)
    taps = [_inside_taps(window, axis, -pads[axis], tensor.shape[axis], outputs[axis]) for axis in (0, 1)]
    attributes = {
        "kernel_shape": window.kernel,
        "strides": window.strides,
        "pads": pads,
        "ceil_mode": int(any(sliding.overhang)),
    }
    if window.dilations != (1, 1):
        attributes["dilations"] = window.dilations

    def formula(onnx: OnnxBuilder, values: str) -> str:
        return onnx.node("AveragePool", values, output=None, **attributes)

    return image.view(importer.add(layers.Resample, tensor, *taps, formula))


@imports("GlobalAveragePool", "GlobalMaxPool")
def global_pool(importer: Importer, node: SourceNode) -> View:
    """Becomes GlobalSum or GlobalMax."""
    image = importer.channels_first(node.inputs[0])
    pool = greatest if node.op_type == "GlobalMaxPool" else average
    return image.view(pool(importer, image.tensor, Window(image.tensor.shape[:2])))


def _read_pool(importer: Importer, node: SourceNode) -> tuple[Image, WindowGeometry]:
    image = importer.channels_first(node.inputs[0])
    return image, _geometry(node, image.sizes)


def _geometry(node: SourceNode, sizes: Sequence[int]) -> WindowGeometry:
    attributes = node.attributes(SLIDING_ATTRIBUTES)
    sliding = WindowGeometry.from_attributes(attributes, attributes["kernel_shape"], sizes)
    axes = zip(sizes, sliding.kernel, sliding.strides, sliding.dilations, strict=True)
    if attributes.get("auto_pad", "").startswith("SAME") and any(
        (size - 1) % stride > taps or (dilation > 1 and taps > 1) for size, taps, stride, dilation in axes
    ):
        raise UnsupportedError(
            "runtimes disagree on auto_pad with these strides and dilations", "give it pads in its place"
        )
    return sliding


def _covers_frame(tensor: Tensor, window: Window) -> bool:
    return window.kernel == tensor.shape[:2] and not any(window.pads) and window.dilations == (1, 1)


def greatest(importer: Importer, tensor: Tensor, window: Window) -> Tensor:
    if _covers_frame(tensor, window):
        return tensor if tensor.pixels == 1 else importer.add(ops.GlobalMax, tensor)
    return tensor if window == Window() else importer.add(layers.MaxPool, tensor, window)


def greatest_of_channels(importer: Importer, tensor: Tensor, groups: np.ndarray) -> Tensor:
    """Channel c of the result is the greatest of the channels groups[c]."""
    return importer.add(ops.ChannelMax, importer.select(tensor, groups.ravel()), groups.shape[1])


def average(importer: Importer, tensor: Tensor, window: Window) -> Tensor:
    if window.taps == 1:
        return tensor if window == Window() else importer.add(layers.Im2col, tensor, window)
    if _covers_frame(tensor, window):
        return importer.add(layers.GlobalMean, tensor)
    return mean_conv(importer, tensor, np.ones((tensor.channels, 1, *window.kernel)), window, tensor.channels)


def mean_conv(importer: Importer, tensor: Tensor, ones: np.ndarray, window: Window, groups: int) -> Tensor:
    gain = np.full(1, 1 / ones[0].size)
    return importer.add(layers.Conv, tensor, ones, window, groups, is_average=True, gain=gain)


def _inside_taps(window: Window, axis: int, start: int, size: int, outputs: int) -> Taps | None:
    """An average over the part of each window that lies inside the frame."""
    if window.kernel[axis] == window.strides[axis] == 1 and outputs == size:
        return None
    firsts = start + np.arange(outputs) * window.strides[axis]
    indices = np.add.outer(firsts, np.arange(window.kernel[axis]) * window.dilations[axis])
    inside = (indices >= 0) & (indices < size)
    if not inside.any(axis=1).all():
        raise UnsupportedError("one of its windows lies wholly in the padding")
    return Taps(indices.clip(0, size - 1), inside / inside.sum(axis=1, keepdims=True))
