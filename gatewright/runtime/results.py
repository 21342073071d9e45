"""Saves a model's outputs."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np


def save_results(path: Path, results: Mapping[str, np.ndarray]) -> None:
    """An .npz under any names. `numpy.savez` would take an output called "file" for its own argument."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in results.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values)
