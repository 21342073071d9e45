"""Everything in a build folder, as bytes in memory."""

import hashlib
import re
from typing import Any

from gatewright.compiler.lowered import Lowered
from gatewright.compiler.manifest import describe_build
from gatewright.compiler.stream import StreamDesign
from gatewright.compiler.stream.rtl import Netlist
from gatewright.compiler.verilog import TEMPLATES
from gatewright.errors import GatewrightError

# An underscore keeps a name clear of most keywords, and the ones that have one are listed.
NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)+")
KEYWORDS = re.compile(
    r"(always|join|bench|pulsestyle|s|sync|wait|first|ignore|illegal|accept|reject|until)_"
    r"(comb|ff|latch|any|none|probe|source|sink|on\w*|always|eventually|nexttime|until\w*|\w+_on|order|match|bins|with)"
)


def check_name(name: str) -> None:
    if not NAME.fullmatch(name) or KEYWORDS.fullmatch(name) or len(name) > 64:
        raise GatewrightError(
            f"--name {name!r} cannot name a Verilog module. Join two or more words of letters and digits "
            "with underscores, such as my_net."
        )


def build_files(
    lowered: Lowered, design: StreamDesign, stem: str, name: str | None = None
) -> tuple[dict[str, bytes], dict[str, Any]]:
    """The files by relative path, and the manifest. Without `name`, modules are named after `stem`."""
    model = lowered.model.SerializeToString(deterministic=True)
    netlist = Netlist(design)
    if name is None:
        # Two different designs never share a name, so they can share a chip.
        settings = f"{design.board} {design.pixels_per_clock} {design.endless}"
        words = "_".join(re.findall("[A-Za-z0-9]+", stem))[:32].strip("_")
        digest = hashlib.sha256(model + settings.encode()).hexdigest()[:6]
        name = f"{words if words[:1].isalpha() else 'net' + words}_{digest}"

    rtl = netlist.rtl(name)
    texts = {f"rtl/{file}": text for file, text in rtl.items()}
    texts["rtl/files.f"] = "".join(f"{file}\n" for file in rtl)
    texts["sim/bench.sv"] = netlist.bench(name)
    texts |= {
        f"sim/{path.name}": path.read_text(encoding="utf-8") for path in sorted((TEMPLATES / "sim").iterdir())
    }
    files = {"quantized.onnx": model} | {path: text.encode() for path, text in texts.items()}
    return files, describe_build(lowered, netlist, name)
