"""The fields of a manifest that every back end fills in alike."""

from dataclasses import asdict
from typing import Any

from gatewright.compiler.ir.graph import Graph, Tensor
from gatewright.compiler.ir.lowered import Lowered, ModelPort
from gatewright.compiler.targets.boards import Board
from gatewright.driver.manifest import AccuracyEntry, BareCore, Macs

Fields = dict[str, Any]


def describe_model(lowered: Lowered, board: Board, warnings: list[str]) -> Fields:
    return {
        "board": board.name,
        "family": board.family.name,
        "clock_mhz": board.clock_mhz,
        "budget": board.budget.to_dict(),
        "preprocess": lowered.preprocess,
        "input_shapes": lowered.input_shapes,
        "macs": Macs(lowered.hardware_macs, lowered.host_macs),
        "accuracy": _accuracy(lowered),
        "deployment": BareCore(
            link=None, part=board.part, unsupported_ops=[], tail_inputs=[], has_vectors=False
        ),
        "host_ops": lowered.host_ops,
        "warnings": lowered.warnings + warnings,
    }


def describe_tensor(tensor: Tensor) -> Fields:
    return {
        "tensor": tensor.name,
        "height": tensor.height,
        "width": tensor.width,
        "channels": tensor.channels,
        "bits": tensor.bits,
    }


def describe_error(lowered: Lowered, tensor: Tensor) -> Fields:
    return {"signal_to_error_db": lowered.accuracy.layers.get(tensor.name) if lowered.accuracy else None}


def describe_port(port: ModelPort) -> Fields:
    def one_or_each(values: tuple[float, ...]) -> float | list[float]:
        return values[0] if len(set(values)) == 1 else list(values)

    return {
        "name": port.name,
        "shape": port.shape,
        "layout": port.layout,
        "scale": one_or_each(port.scale),
        "zero_point": one_or_each(port.zero_point),
        "has_quantizer": port.has_quantizer,
    }


def _accuracy(lowered: Lowered) -> AccuracyEntry | None:
    if not (found := lowered.accuracy):
        return None
    losses = list(map(asdict, found.losses))
    wide = [tensor.name for tensor in lowered.graph.tensors() if tensor.is_wide]
    return AccuracyEntry(
        found.decibels,
        found.outputs,
        found.samples,
        str(found.basis),
        losses,
        list(lowered.split),
        wide,
        _wide_cost(lowered.graph) if wide else {},
    )


def _wide_cost(graph: Graph) -> dict[str, float]:
    """Beside the same ops on bytes. An engine multiplies once for each byte of an input and of a result."""
    macs = sum(op.macs * op.inputs[0].type.bytes * op.output.type.bytes for op in graph.ops)
    tensors = list(graph.tensors())
    size = sum(tensor.size * tensor.type.bytes for tensor in tensors) / sum(tensor.size for tensor in tensors)
    return {"macs": round(macs / graph.macs - 1, 3) if graph.macs else 0, "bytes": round(size - 1, 3)}
