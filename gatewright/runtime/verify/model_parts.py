"""`quantized.onnx` in onnxruntime, cut where tensors enter and leave the hardware."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper

from gatewright.compiler.ir.reference import Session
from gatewright.errors import GatewrightError
from gatewright.passes.model.protos import extract
from gatewright.runtime.folder import BuildFolder


class ModelParts:
    """Codes go in and out as [row, column, channel]."""

    def __init__(self, build: BuildFolder) -> None:
        self.manifest = manifest = build.manifest
        try:
            self.model = onnx.load(build.intact("quantized.onnx"))
        except DecodeError as error:
            raise GatewrightError(
                f"The quantized.onnx in {build.path} is damaged. Compile it again."
            ) from error
        self.inputs, self.outputs, self.layers = (
            [entry.tensor for entry in side] for side in (manifest.inputs, manifest.outputs, manifest.layers)
        )
        self.layers = [name for name in dict.fromkeys(self.layers) if name and name not in self.inputs]
        graph = self.model.graph
        self.model_inputs, self.model_outputs = (
            [value.name for value in graph.input],
            [value.name for value in graph.output],
        )
        self._declared = {value.name: value for value in graph.input}
        for port in (*manifest.inputs, *manifest.outputs):
            kind = helper.np_dtype_to_tensor_dtype(port.type.dtype)
            self._declared[port.tensor] = helper.make_tensor_value_info(port.tensor, kind, [None] * 4)

    def encode(self, sample: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """What the hardware's inputs get for a sample."""
        results = self._head.run(sample)
        return [results[name][0].transpose(1, 2, 0) for name in self.inputs]

    def expect(self, codes: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Every tensor of the hardware."""
        feeds = _feeds(self.inputs, codes)
        return {
            name: tensor[0].transpose(1, 2, 0) for name, tensor in (feeds | self._core.run(feeds)).items()
        }

    def decode(self, codes: Sequence[np.ndarray], sample: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The model's outputs, from what left the hardware."""
        return self._tail.run({**sample, **_feeds(self.outputs, codes)})

    @cached_property
    def _head(self) -> Session:
        return self._part(self.model_inputs, self.inputs)

    @cached_property
    def _core(self) -> Session:
        return self._part(self.inputs, list(dict.fromkeys(self.layers + self.outputs)))

    @cached_property
    def _tail(self) -> Session:
        # Unoptimised, the tail computes node by node, as the driver's does.
        return self._part(list(dict.fromkeys(self.model_inputs + self.outputs)), self.model_outputs, False)

    def _part(self, inputs: list[str], outputs: list[str], optimise: bool = True) -> Session:
        return Session(
            extract(self.model, [self._declared[name] for name in inputs], outputs), optimise=optimise
        )


def _feeds(names: Sequence[str], codes: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    return {name: rows.transpose(2, 0, 1)[None] for name, rows in zip(names, codes, strict=True)}
