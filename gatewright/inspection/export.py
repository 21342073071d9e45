"""`records`: what a database holds, and the same as CSV."""

import csv
import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatewright.errors import GatewrightError
from gatewright.files import as_text, check_output, replacing
from gatewright.inspection.database import STEPS, Database

COLUMNS = (
    *("id", "job", "time", "camera", "product", "source", "name"),
    *("verdict", "defects", "score", "boxes", "error", *STEPS),
)
FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Records:
    """Iterating gives a dictionary for each frame of `jobs`, read as it is needed."""

    database: Path
    jobs: list[dict[str, Any]]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with closing(Database(self.database, create=False)) as database:
            for job in self.jobs:
                station = {key: job[key] for key in ("camera", "product", "source")}
                yield from ({**station, **frame} for frame in database.records(job["id"]))

    def to_dict(self) -> dict[str, Any]:
        return {"database": str(self.database), "jobs": self.jobs}


def records(
    database: str | Path,
    *,
    camera: str | None = None,
    product: str | None = None,
    job: int | None = None,
    csv: str | Path | None = None,
) -> Records:
    """The records of a database, or those of one camera, product or job. `csv` names a file for them."""
    check_output(csv, database)
    filters = {"camera": camera and as_text(camera), "product": product and as_text(product), "id": job}
    wanted = {key: value for key, value in filters.items() if value is not None}
    with closing(Database(database, create=False)) as opened:
        found = Records(opened.path, [row for row in opened.jobs() if wanted.items() <= row.items()])
    if wanted and not found.jobs:
        raise GatewrightError(f"{database} has no job with {wanted}.")
    if csv is not None:
        write_csv(csv, found)
    return found


def write_csv(path: str | Path, frames: Iterable[dict[str, Any]]) -> None:
    """A row for each frame. The byte-order mark tells Excel that the text is UTF-8."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for frame in frames:
            boxes = [{**box, "score": round(box["score"], 4)} for box in frame["boxes"]]
            best = max((box["score"] for box in boxes), default=None)
            row = {**frame, "defects": len(boxes), "score": best, "boxes": json.dumps(boxes)}
            writer.writerow(_inert(row[column]) for column in COLUMNS)


def _inert(value: object) -> object:
    """A spreadsheet would run a name such as `=cmd()`."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS) else value
