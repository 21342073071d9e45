"""Renders the page from the manifest and from `report.json`, which holds its samples and measured figures."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from typing import Any

from filelock import FileLock
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from gatewright.compiler.codegen.rendering import TEMPLATES
from gatewright.compiler.targets.cells import RESOURCE_NAMES
from gatewright.compiler.targets.profile import bytes_read
from gatewright.driver.manifest import Manifest
from gatewright.errors import GatewrightError
from gatewright.files import replacing
from gatewright.progress import Progress
from gatewright.report.accuracy import scores, summary, wide_tensors
from gatewright.report.names import short_names
from gatewright.report.rows import bottleneck, edges_of, rows_of
from gatewright.runtime.cache import cache_root
from gatewright.runtime.folder import BuildFolder

PAGE, DATA = "report.html", "report.json"


@cache
def environment() -> Environment:
    loader = FileSystemLoader(TEMPLATES / "report")
    jinja = Environment(
        loader=loader, undefined=StrictUndefined, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters["count"] = lambda value: f"{round(value):,}"
    jinja.globals["resources"] = RESOURCE_NAMES
    jinja.globals |= {
        "summary": summary,
        "wide_tensors": wide_tensors,
        "scores": scores,
        "bytes_read": bytes_read,
    }
    return jinja


def report_files(manifest: Manifest, title: str, samples: list[dict[str, Any]]) -> dict[str, bytes]:
    return _files(manifest, {"title": title, "samples": samples, "measured": {}})


def record(build: BuildFolder, command: str, figures: Mapping[str, Any], progress: Progress) -> None:
    """Adds a command's result to the report."""
    try:
        with FileLock(cache_root() / "report.lock"):
            if BuildFolder.open(build.path).manifest != build.manifest:
                return  # It was compiled again in the meantime.
            data = json.loads((build.path / DATA).read_bytes())
            data["measured"][command] = figures
            for name, content in _files(build.manifest, data).items():
                with replacing(build.path / name) as new:
                    new.write_bytes(content)
    except (OSError, ValueError, GatewrightError) as error:
        # The result matters more than the page, as in a folder that is read-only.
        progress(f"The report is not updated: {error}")


def _files(manifest: Manifest, data: dict[str, Any]) -> dict[str, bytes]:
    rows = rows_of(manifest, data["measured"].get("verify", {}).get("profile"))
    losses = manifest.accuracy.losses if manifest.accuracy else []
    values = {
        "manifest": manifest,
        "estimate": asdict(manifest.estimate),
        "rows": rows,
        "names": short_names([*(row.name for row in rows), *(loss["layer"] for loss in losses)]),
        "edges": edges_of(rows),
        "bottleneck": bottleneck(manifest, rows),
    }
    page = environment().get_template("report.html.j2").render(data | values)
    return {PAGE: page.encode(errors="xmlcharrefreplace"), DATA: json.dumps(data).encode()}
