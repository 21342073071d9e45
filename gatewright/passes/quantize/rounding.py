"""Rounds a layer's weights so that its outputs, not its weights, stay close to float."""

import numpy as np

from gatewright.passes.quantize.grid import WEIGHT_LIMIT

# Weights compensate for each other within blocks of at most this many inputs, which bounds the time.
BLOCK = 640
DAMPING = 0.01
DAMPING_PER_UNKNOWN = 3.0
MOST_ZERO_PATTERNS = 16


def round_weights(weights: np.ndarray, inputs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Whole weights near `weights` [groups, outputs, taps], with their zeros kept.

    They are fitted so that `inputs` [groups, rows, taps] give `wanted` [groups, rows, outputs]. Both are
    centred, and the inputs carry the error of the layers before, so the fit also undoes some of that.
    """
    result = np.zeros_like(weights)
    for outputs, taps in _supports(weights):
        residual = wanted[:, :, outputs] - inputs @ weights[:, outputs].mT.astype(np.float32)
        for block in np.array_split(taps, -(-len(taps) // BLOCK)):
            place = np.s_[:, outputs[:, None], block]
            seen, start = inputs[:, :, block], weights[place]
            inverse = np.linalg.inv(_damped_covariance(seen))
            refitted = start + (residual.mT @ seen) @ inverse
            result[place] = _round_in_turn(refitted, inverse, start != 0)
            residual -= seen @ (result[place] - start).mT.astype(np.float32)
    return result


def _supports(weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Sets of outputs with the taps that they use, such as the phases of a transposed convolution."""
    used = (weights != 0).any(axis=0)
    patterns: dict[bytes, list[int]] = {}
    for output, taps in enumerate(used):
        patterns.setdefault(taps.tobytes(), []).append(output)
    sets = list(patterns.values()) if len(patterns) <= MOST_ZERO_PATTERNS else [list(range(len(used)))]
    return [(np.array(rows), np.flatnonzero(used[rows].any(axis=0))) for rows in sets if used[rows].any()]


def _damped_covariance(inputs: np.ndarray) -> np.ndarray:
    """The fewer the rows for each unknown, the less the data is trusted."""
    _, rows, taps = inputs.shape
    covariance = (inputs.mT @ inputs).astype(np.float64)
    variance = np.trace(covariance, axis1=1, axis2=2) / taps
    damping = variance * (DAMPING + DAMPING_PER_UNKNOWN * taps / rows) + rows / 12
    return covariance + damping[:, None, None] * np.eye(taps)


def _round_in_turn(weights: np.ndarray, inverse: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Round one tap at a time, and let the taps still to come make up for its error (as GPTQ does)."""
    spread = np.linalg.cholesky(inverse)
    weights = np.ascontiguousarray(weights.mT)
    errors = np.zeros_like(weights)
    for tap in range(weights.shape[1]):
        wanted = weights[:, tap] - (spread[:, tap, None, :tap] @ errors[:, :tap])[:, 0]
        weights[:, tap] = np.rint(wanted).clip(-WEIGHT_LIMIT, WEIGHT_LIMIT) * is_used[:, :, tap]
        errors[:, tap] = (wanted - weights[:, tap]) / spread[:, tap, tap, None]
    return weights.mT
