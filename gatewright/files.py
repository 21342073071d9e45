"""Replaces files and folders so that a kill or a full disk leaves the old one or the new one, whole."""

import ctypes
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import escape
from pathlib import Path
from time import time

from gatewright.errors import GatewrightError

SCRATCH = ".gatewright-"
STALE_SECONDS = 3600
CURRENT_FOLDER, RENAME_EXCHANGE, RENAME_SWAP = -100, 2, 2


def check_output(output: str | Path | None, *inputs: object) -> None:
    """For a file to be written later, so that a mistake shows before the work is done."""
    if output is None:
        return
    path = Path(output).resolve()
    if path.is_dir():
        raise GatewrightError(f"{output} is a folder. Name a file.")
    if any(isinstance(other, str | Path) and Path(other).resolve() == path for other in inputs):
        raise GatewrightError(f"{output} is already in use by this command. Choose another file to write.")
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise GatewrightError(f"Cannot write {output}: {folder} is no folder that can be written.")


@contextmanager
def replacing(output: str | Path) -> Iterator[Path]:
    """Where to write the file or folder that takes the place of `output`, if the block ends well."""
    try:
        if Path(output).exists() and not (Path(output).is_file() or Path(output).is_dir()):
            yield Path(output)  # a pipe or a device
        else:
            yield from _beside(Path(output).resolve())
    except OSError as error:
        raise GatewrightError(f"Cannot write {output}: {error.strerror or error}.") from error


def _beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name[:100]}{SCRATCH}"
    # What a killed run left behind.
    for left in path.parent.glob(f"{escape(prefix)}*") if path.exists() else ():
        with suppress(OSError):
            if time() - left.stat().st_mtime > STALE_SECONDS:
                shutil.rmtree(left)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent) as scratch:
        new, old = Path(scratch, "new", path.name), Path(scratch, "old")
        new.parent.mkdir()
        yield new
        if not (new.is_dir() and path.is_dir()):
            new.replace(path)
        elif not _exchange(new, path):
            try:
                path.rename(old)
                new.rename(path)
            finally:
                if old.exists() and not path.exists():
                    old.rename(path)


def _exchange(first: Path, second: Path) -> bool:
    """Python has no call that swaps two folders in one step. Linux and macOS do, on local disks."""
    if os.name != "posix":
        return False
    libc, names = ctypes.CDLL(None), (os.fsencode(first), os.fsencode(second))
    if hasattr(libc, "renameat2"):
        return libc.renameat2(CURRENT_FOLDER, names[0], CURRENT_FOLDER, names[1], RENAME_EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(*names, RENAME_SWAP) == 0


def as_text(name: str | Path) -> str:
    """A name that can be stored and printed, even if the system's bytes for it are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")
