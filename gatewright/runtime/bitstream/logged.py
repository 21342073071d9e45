"""Runs a tool that takes minutes."""

import subprocess
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from gatewright.errors import GatewrightError


def run_logged(
    what: str,
    command: Sequence[str],
    folder: Path,
    log: Path,
    watch: Callable[[str], None],
) -> None:
    """Each line that it prints goes to `log` and to `watch`, which can stop the tool by raising."""
    last_lines: deque[str] = deque(maxlen=10)
    errors: list[str] = []
    with (
        log.open("w", encoding="utf-8", buffering=1) as file,
        subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                file.write(line)
                last_lines.append(line)
                if line.startswith("ERROR"):
                    errors.append(line)
                watch(line)
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise GatewrightError(
            f"{what} failed with status {process.returncode}. From its log, {log}:\n"
            + "".join(errors[:10] or last_lines).rstrip()
        )
