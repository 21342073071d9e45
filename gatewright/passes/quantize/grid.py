"""Recovers the integers behind weights that were quantized before."""

import numpy as np

WEIGHT_LIMIT = 127
LARGEST_LEVEL = 255  # uint8 weights reach this far from their zero point
TOLERANCE = 2e-4
PROBED_WEIGHTS = 32


def find_grid(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The smallest whole numbers and a step for each row whose product is `weights`, if there are any.

    Reading the grid from the values means that no pass has to carry scales along with the weights.
    """
    weights = weights.astype(np.float64)
    largest = np.abs(weights).max(axis=1, keepdims=True)
    ratios = weights / np.where(largest > 0, largest, 1)
    levels = np.zeros(len(weights))
    for level in range(1, LARGEST_LEVEL + 1):
        rows = np.flatnonzero(levels == 0)
        for columns in (PROBED_WEIGHTS, None):
            scaled = ratios[rows, :columns] * level
            rows = rows[np.abs(scaled - np.rint(scaled)).max(axis=1, initial=0) < TOLERANCE]
        levels[rows] = level
        if levels.all():
            return np.rint(ratios * levels[:, None]).astype(np.int64), largest[:, 0] / levels
    return None


def is_whole(values: np.ndarray) -> np.ndarray:
    """Whole to within the rounding of the float32 scales that the values came from."""
    return np.abs(values - np.rint(values)) <= 4e-7 * np.abs(values) + 1e-5
