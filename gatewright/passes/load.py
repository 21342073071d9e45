"""Reads a user's model."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import numpy_helper

from gatewright.errors import GatewrightError
from gatewright.passes.protos import opset_of

ModelSource = str | Path | onnx.ModelProto
OLDEST_OPSET = 7


def load_model(source: ModelSource) -> onnx.ModelProto:
    """A copy of the model that the passes may change, with its external data read in."""
    label = "the model" if isinstance(source, onnx.ModelProto) else str(source)
    model = onnx.ModelProto()
    if isinstance(source, onnx.ModelProto):
        model.CopyFrom(source)
    else:
        try:
            model = onnx.load(source, format="protobuf")
        except OSError as error:
            raise GatewrightError(f"cannot read {label}: {error.strerror or error}") from error
        except DecodeError as error:
            raise GatewrightError(f"{label} is not an ONNX model, or it is truncated") from error
        except (onnx.checker.ValidationError, ValueError) as error:
            raise GatewrightError(f"cannot read the external data of {label}: {error}") from error
    if not (model.graph.node and model.graph.output and model.opset_import):
        raise GatewrightError(f"{label} holds no ONNX graph: it is empty or truncated")
    for tensor in model.graph.initializer:
        try:
            numpy_helper.to_array(tensor)
        except (ValueError, KeyError, TypeError, OSError, onnx.checker.ValidationError) as error:
            raise GatewrightError(
                f"{label} is damaged: its constant {tensor.name!r} cannot be read"
            ) from error
    if 0 < opset_of(model) < OLDEST_OPSET:
        raise GatewrightError(
            f"{label} has opset {opset_of(model)}: export it again at opset {OLDEST_OPSET} or newer"
        )
    return model
