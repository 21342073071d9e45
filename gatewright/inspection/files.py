"""Files by their content."""

import hashlib
import io
from pathlib import Path


def digest(*parts: Path | bytes) -> str:
    """Of files and bytes, one after the other."""
    state = hashlib.sha1(usedforsecurity=False)
    for part in parts:
        with part.open("rb") if isinstance(part, Path) else io.BytesIO(part) as stream:
            while chunk := stream.read(2**18):
                state.update(chunk)
    return state.hexdigest()
