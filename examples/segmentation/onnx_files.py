"""Write a network to ONNX or QONNX, and read the weights of a float one back."""

import warnings
from pathlib import Path

import onnx
import torch
from networks import Network
from torch import nn

EXAMPLE_SHAPE = (1, 1, 64, 64)
EXPORT_OPTIONS = {
    "input_names": ["image"],
    "output_names": ["mask"],
    "dynamic_axes": {name: {2: "height", 3: "width"} for name in ("image", "mask")},
    "opset_version": 17,
    "keep_initializers_as_inputs": False,
    # The TorchScript exporter stores no stack traces, so the file does not depend on where it was made.
    "dynamo": False,
}


def export_network(network: Network, path: Path, quantized: bool) -> None:
    example = torch.zeros(EXAMPLE_SHAPE)
    network.eval().to(memory_format=torch.contiguous_format)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if quantized:
            from brevitas.export import export_qonnx

            export_qonnx(network, args=example, export_path=str(path), **EXPORT_OPTIONS)
        else:
            torch.onnx.export(network, (example,), path, **EXPORT_OPTIONS)


def load_weights(network: Network, path: Path) -> None:
    """Copy the weights and biases of an exported float model of the same architecture."""
    graph = onnx.load(path).graph
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    convs = [node for node in graph.node if node.op_type in ("Conv", "ConvTranspose")]
    sources = [arrays[name] for node in convs for name in node.input[1:] if name in arrays]
    layers = [layer for layer in network if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)]
    targets = [parameter for layer in layers for parameter in (layer.weight, layer.bias)]
    if [source.shape for source in sources] != [target.shape for target in targets]:
        raise ValueError(f"{path} is not a float model of this architecture")
    with torch.no_grad():
        for source, target in zip(sources, targets, strict=True):
            target.copy_(torch.tensor(source))
