"""How the engine's maps lie in memory: [block, row, column] of words, with a byte for each channel."""

from dataclasses import replace

import numpy as np

from gatewright.driver.manifest import MemoryTensor


def _channels(memory: np.ndarray, entry: MemoryTensor) -> np.ndarray:
    """[block, row, column, lane] of the entry's bytes in its space."""
    (rows, columns), lanes = entry.fold, entry.word_bytes // (entry.pixels_per_word or 1)
    own = memory[entry.offset : entry.offset + entry.bytes]
    return own.reshape(-1, entry.height // rows, entry.width // columns, lanes)


def _planes(entry: MemoryTensor, lower_offset: int) -> list[MemoryTensor]:
    return [replace(entry, offset=offset, lower_offset=None) for offset in (entry.offset, lower_offset)]


def write_map(memory: np.ndarray, entry: MemoryTensor, codes: np.ndarray) -> None:
    """Puts [row, column, channel] codes into the uint8 array of their space."""
    if entry.lower_offset is not None:
        for plane, values in zip(_planes(entry, entry.lower_offset), divmod(codes, 256), strict=True):
            write_map(memory, plane, values)
        return
    blocks, (rows, columns) = _channels(memory, entry), entry.fold
    lanes = blocks.shape[3]
    whole = entry.channels // lanes * lanes if entry.fold == (1, 1) else 0
    for first in range(0, whole, lanes):
        blocks[first // lanes] = codes[:, :, first : first + lanes]
    # numpy is several times slower at a short last axis than at one channel after another.
    for place in range(whole, rows * columns * entry.channels):
        row, column, channel = np.unravel_index(place, (rows, columns, entry.channels))
        blocks[place // lanes, :, :, place % lanes] = codes[row::rows, column::columns, channel]


def read_map(memory: np.ndarray, entry: MemoryTensor) -> np.ndarray:
    """A copy, as [row, column, channel]. Only inputs are ever folded."""
    if entry.lower_offset is not None:
        upper, lower = (read_map(memory, plane) for plane in _planes(entry, entry.lower_offset))
        return upper.astype(np.uint16) << 8 | lower
    pixels = _channels(memory, entry).transpose(1, 2, 0, 3).reshape(entry.height, entry.width, -1)
    return pixels.take(entry.places or range(entry.channels), axis=2)
