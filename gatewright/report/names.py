"""Short names for layers, which still tell them apart."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

LONGEST = 48


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Each name without what exporters repeat. Names that would then be alike stay longer."""
    result: dict[str, str] = {}
    waiting = list(dict.fromkeys(names))
    for shorten in (_elided, _plain, str):
        tried = {name: shorten(name) for name in waiting}
        counts = Counter([*result.values(), *tried.values()])
        result |= {name: text for name, text in tried.items() if counts[text] == 1 or shorten is str}
        waiting = [name for name in waiting if name not in result]
    return result


def _plain(name: str) -> str:
    """PyTorch writes a layer as /blocks/blocks.1/blocks.1.0/conv/Conv_output_0."""
    steps = (
        re.sub(r"(?:_output_0)?\.hw(\d*)$", lambda end: f" ({end[1]})" * bool(end[1]), name)
        .strip("/")
        .split("/")
    )
    return (
        "/".join([*(step for step, after in pairwise(steps) if not after.startswith(f"{step}.")), steps[-1]])
        or name
    )


def _elided(name: str) -> str:
    text = _plain(name)
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2 - 3]}...{text[-LONGEST // 2 :]}"
