"""Counts a design's cells with Yosys."""

import json
import re
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from gatewright.errors import GatewrightError
from gatewright.runtime.cache import cached
from gatewright.runtime.folder import BuildFolder
from gatewright.runtime.netlist import summarise
from gatewright.runtime.tools import Progress, run_tool, silent

OLDEST_VERSION = (0, 62)
RESOURCES = ("lut", "ff", "dsp", "bram18", "uram")
FLOWS = {
    "xcup": "synth_xilinx -family xcup -flatten -noiopad -noclkbuf",
    "xc7": "synth_xilinx -family xc7 -flatten -noiopad -noclkbuf",
    "ecp5": "synth_ecp5",
}
SCRIPT = """\
read_verilog -defer -sv {files}
hierarchy -top {top}
scratchpad -set synth_xilinx.abc9.W 3000
{flow} -top {top}
json -o netlist.json =A:blackbox =A:whitebox %u %n
"""
RUN_PYOSYS = "from pyosys import libyosys as ys; ys.run_pass('script synth.ys', ys.Design())"


@dataclass(frozen=True)
class Synthesis:
    """Counted cells, beside the compiler's estimate and what the board allows."""

    lut: int  # with inverters, shift registers and LUT RAM
    ff: int
    dsp: int
    bram18: int
    uram: int
    logic_levels: dict[str, int]  # the most LUTs between registers, by clock
    carry_chains: dict[str, int]
    yosys: str
    estimate: dict[str, int]
    budget: dict[str, int]

    @property
    def fits(self) -> bool:
        return all(getattr(self, name) <= self.budget[name] for name in RESOURCES)

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "fits": self.fits}


def find_yosys() -> tuple[list[str], str]:
    """The command that runs synth.ys, and its version."""
    try:
        return [sys.executable, "-c", RUN_PYOSYS], version("pyosys")
    except PackageNotFoundError:
        program = shutil.which("yosys")
    found = re.search(r"(\d+)\.(\d+)", run_tool("Yosys", [program, "-V"])) if program else None
    if not program or not found or tuple(map(int, found.groups())) < OLDEST_VERSION:
        raise GatewrightError(
            "Synthesis needs Yosys 0.62 or newer. Run `pip install pyosys`, or put yosys on PATH."
        )
    return [program, "-q", "synth.ys"], found[0]


def synthesise(build: BuildFolder, progress: Progress = silent) -> Synthesis:
    manifest, sources = build.manifest, build.rtl_files()
    command, yosys = find_yosys()
    names = " ".join(source.name for source in sources)
    script = SCRIPT.format(files=names, top=manifest["top"], flow=FLOWS[manifest["family"]])

    def make(result: Path) -> None:
        progress("Synthesising with Yosys")
        with tempfile.TemporaryDirectory(prefix="gatewright.") as scratch:
            work = Path(scratch)
            for source in sources:
                shutil.copy(source, work)
            (work / "synth.ys").write_text(script)
            run_tool("Yosys", command, work)
            progress("Measuring the netlist")
            summary = summarise(json.loads((work / "netlist.json").read_bytes())["modules"], manifest["top"])
        counts = {name: summary.cells[name] for name in RESOURCES}
        depths = {
            "logic_levels": {"aclk": summary.inside.luts},
            "carry_chains": {"aclk": summary.inside.carries},
        }
        (result / "counts.json").write_text(json.dumps(counts | depths))

    measuring = Path(summarise.__code__.co_filename)
    counts = json.loads(
        (cached("synthesis", [yosys, script, measuring, *sources], make) / "counts.json").read_bytes()
    )
    estimate = {name: manifest["estimate"].get(name, 0) for name in RESOURCES}
    return Synthesis(**counts, yosys=yosys, estimate=estimate, budget=manifest["budget"])
