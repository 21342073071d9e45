"""Renders the C++, the Vitis script, and the Verilog that gives the result a core's ports."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from gatewright.compiler.codegen.rendering import render, static_files
from gatewright.compiler.hls.dataflow import Dataflow
from gatewright.compiler.stream.backend import StreamHardware
from gatewright.compiler.stream.rtl import Netlist
from gatewright.errors import GatewrightError

VALUES_IN_LINE = 20
WIDEST_STREAM = 4096  # bits. Inside the core, gw_beat.h slices what is wider.


def initialiser(values: np.ndarray | Sequence[int], indent: int) -> str:
    """Flat, which C++ allows for arrays of arrays and of structs."""
    items = list(map(str, np.ravel(values).tolist()))
    lines = [
        ", ".join(items[start : start + VALUES_IN_LINE]) for start in range(0, len(items), VALUES_IN_LINE)
    ]
    if len(lines) == 1:
        return f"{{{lines[0]}}}"
    return "{\n" + ",\n".join(" " * indent + line for line in lines) + "}"


def definitions(constants: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={value:d}" for name, value in constants.items())


class HlsHardware(StreamHardware):
    language = "hls"

    def sources(self, netlist: Netlist, top: str) -> dict[str, str]:
        return _hls_files(netlist, top)


def _hls_files(netlist: Netlist, top: str) -> dict[str, str]:
    """By path in the build folder."""
    design = netlist.design
    values = {
        "top": top,
        "flow": Dataflow(netlist),
        "ports": netlist.ports,
        "board": design.board,
        "endless": design.endless,
        "initialiser": initialiser,
        "definitions": definitions,
    }
    values["widest_port"] = widest = 8 * max(port.stream.beat_bytes for port in netlist.ports)
    if widest > WIDEST_STREAM:
        raise GatewrightError(
            f"At this rate a port is {widest:,} bits wide, and Vitis HLS allows {WIDEST_STREAM:,}. "
            "Lower --pixels-per-clock or --fps, or use --lang verilog."
        )

    names = {
        "top.h": f"{top}.h",
        "top.cpp": f"{top}.cpp",
        "tables.h": f"{top}_tables.h",
        "test.cpp": f"{top}_test.cpp",
        "vitis.tcl": "vitis.tcl",
    }
    files = {f"hls/{name}": render(f"{template}.j2", **values) for template, name in names.items()}
    files |= static_files("hls/kernels", "hls")
    digest = hashlib.sha256("".join(files.values()).encode()).hexdigest()[:12]
    return files | {
        f"rtl/{top}.v": render("wrapper.v.j2", digest=digest, **values),
        "rtl/files.f": f"{top}.v\n",
    }
