"""`manifest.json`: all that a build folder says about itself. docs/build-folder.md lists the keys."""

from dataclasses import asdict
from math import isfinite
from typing import Any

from gatewright.compiler.ir import Tensor
from gatewright.compiler.lowered import Lowered, Port
from gatewright.compiler.stream.kernel import Stream
from gatewright.compiler.stream.pipeline import Pipeline
from gatewright.compiler.stream.rtl import AxiPort, Netlist
from gatewright.compiler.stream.timing import row_period


def describe_build(lowered: Lowered, netlist: Netlist, top: str) -> dict[str, Any]:
    design, board = netlist.design, netlist.design.board
    ports = [
        _port(port, axi) for port, axi in zip(lowered.inputs + lowered.outputs, netlist.ports, strict=True)
    ]
    layers = [
        {
            **_stream(layer.tensor, layer.feed.stream),
            "op": type(layer.op).__name__,
            "kernels": [
                k.summary if isinstance(k, Pipeline) else type(k).__name__.lower() for k in layer.kernels
            ],
            "estimate": {
                "cycles": max((k.busy() for k in layer.kernels), default=0),
                **design.layer_cells(layer).to_dict(),
            },
            "signal_to_error_db": _rounded(lowered.signal_to_error_db.get(layer.tensor.name)),
        }
        for layer in netlist.probed
    ]
    fifos = [
        {
            "name": queue.name,
            "from": queue.producer,
            "to": unit.name,
            "layer": unit.layer.tensor.name,
            "width": queue.memory.width,
            "depth": queue.memory.depth,
        }
        for unit in netlist.units.values()
        for queue in unit.queues
    ]
    return {
        "architecture": "stream",
        "language": "verilog",
        "top": top,
        "board": board.name,
        "family": board.family.name,
        "clock_mhz": board.clock_mhz,
        "budget": board.budget.to_dict(),
        "pixels_per_clock": design.pixels_per_clock,
        "endless": design.endless,
        "row_period": row_period(design.kernels),
        "preprocess": asdict(lowered.preprocess),
        "input_shapes": lowered.input_shapes,
        "inputs": ports[: len(lowered.inputs)],
        "outputs": ports[len(lowered.inputs) :],
        "macs": {"hardware": lowered.hardware_macs, "host": lowered.host_macs},
        "host_ops": lowered.host_ops,
        "estimate": design.estimate(),
        "warnings": lowered.warnings + design.warnings(),
        "layers": layers,
        "fifos": fifos,
    }


def _stream(tensor: Tensor, stream: Stream) -> dict[str, Any]:
    return {
        "tensor": tensor.name,
        "height": tensor.height,
        "width": tensor.width,
        "channels": tensor.channels,
        "bits": tensor.bits,
        "values_per_beat": stream.beat,
        "row_scale": [stream.row_scale.numerator, stream.row_scale.denominator],
        "lag_rows": stream.lag,
    }


def _port(port: Port, axi: AxiPort) -> dict[str, Any]:
    def one_or_each(values: tuple[float, ...]) -> float | list[float]:
        return values[0] if len(set(values)) == 1 else list(values)

    return {
        "name": port.name,
        "shape": port.shape,
        "layout": port.layout,
        "scale": one_or_each(port.scale),
        "zero_point": one_or_each(port.zero_point),
        "port": axi.name,
        **_stream(port.tensor, axi.stream),
    }


def _rounded(decibels: float | None) -> float | None:
    return round(decibels, 1) if decibels is not None and isfinite(decibels) else None
