"""Finds what each op must wait for, from a scoreboard of who last read and wrote each word."""

from collections.abc import Iterable

import numpy as np

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.layers.maps import FeatureMap
from gatewright.compiler.engine.tiles.ir import Access, LoadWeights, MapTransfer, Slots, TileOp
from gatewright.compiler.engine.tiles.rings import ring_words
from gatewright.errors import DoesNotFitError

WRITTEN, TOUCHED = 0, 1
STORE = isa.UNITS.index(isa.STORE)


def add_waits(ops: Iterable[TileOp], config: EngineConfig) -> None:
    """An op then acts as if all before it had ended.

    A store that reuses DDR needs no wait: its results follow all that earlier segments loaded.
    """
    buffer = np.zeros((2, len(isa.UNITS), config.buffer_words), np.int32)
    rings = {
        target: np.zeros((2, len(isa.UNITS), words), np.int32) for target, words in ring_words(config).items()
    }
    stored: dict[FeatureMap, np.ndarray] = {}  # the last store to each [block, row]
    counts = [0] * len(isa.UNITS)

    def marks(place: Access | Slots) -> np.ndarray:
        """[written or touched, unit, block, row, column]"""
        if isinstance(place, Slots):
            return rings[place.target][..., None, None, place.words.start : place.words.stop]
        whole, first = place.buffer.region, place.buffer.address
        words = buffer[..., first : first + whole.words].reshape(*buffer.shape[:2], *map(len, whole))
        blocks, rows, columns = map(_slice, place.region, (each.start for each in whole), strict=True)
        return words[..., blocks, rows, columns]

    for op in ops:
        unit = isa.UNITS.index(op.format)
        counts[unit] += 1
        if counts[unit] >> isa.SERIAL_BITS:
            raise DoesNotFitError(
                f"The program needs over {counts[unit] - 1:,} `{op.format.name}` instructions."
            )
        reads, writes = list(map(marks, op.reads())), list(map(marks, op.writes()))
        waits = np.zeros(len(isa.UNITS), np.int32)
        for each in writes:
            waits = np.maximum(waits, each[TOUCHED].max(axis=(1, 2, 3)))
        if op.format is not isa.LOAD:
            waits[unit] = 0  # Only loads overtake each other, on their several ports.
        for each in reads:
            waits = np.maximum(waits, each[WRITTEN].max(axis=(1, 2, 3)))

        if isinstance(op, MapTransfer):
            blocks, rows, _ = op.access.region
            if op.map not in stored:
                stored[op.map] = np.zeros((op.map.blocks, op.map.size[0]), np.int32)
            last_stores = stored[op.map][_slice(blocks, op.map.first_block), _slice(rows, 0)]
            if unit == STORE:
                last_stores[:] = counts[unit]
            else:
                waits[STORE] = max(waits[STORE], last_stores.max())
        elif isinstance(op, LoadWeights):
            waits[STORE] = max(waits[STORE], stored[op.map][op.block].max())
        op.waits = waits.tolist()
        for each in reads:
            each[TOUCHED, unit] = counts[unit]
        for each in writes:
            each[:, unit] = counts[unit]


def _slice(span: range, origin: int) -> slice:
    return slice(span.start - origin, span.stop - origin)
