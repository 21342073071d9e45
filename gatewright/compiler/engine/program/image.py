"""Lays out `program.bin`: the instructions, and after them the constants that they load."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.layers.layer import Layer
from gatewright.compiler.engine.program.instructions import Instruction
from gatewright.compiler.engine.tiles.ir import Compute, LoadConstant, LoadMap, TileOp

WAITS = isa.HEADER[1:]


def program_image(instructions: Sequence[Instruction], config: EngineConfig) -> bytes:
    """Equal constants are stored once."""
    lanes = config.channels
    constants = dict.fromkeys(filter(None, (_constant_of(op) for op, _ in instructions)))
    formats = isa.BEGIN, *(op.format for op, _ in instructions), isa.END
    first = sum(each.words(lanes) for each in formats)
    places = dict(
        zip(constants, accumulate((len(data) // lanes for data in constants), initial=first), strict=False)
    )

    def encoded(kind: isa.Format, **fields: int) -> bytes:
        return kind.encode(lanes, opcode=isa.OPCODES[kind], **fields)

    words = [encoded(isa.BEGIN, identity=config.identity)]
    for op, fields in instructions:
        if data := _constant_of(op):
            fields = fields | {"memory": places[data] + fields.get("memory", 0)}
        words.append(encoded(op.format, **dict(zip(WAITS, op.waits, strict=True)), **fields))
    words.append(encoded(isa.END, stores=formats.count(isa.STORE)))
    # Equal runs for each port may read a little past a constant's end.
    return b"".join([*words, *constants, bytes(lanes * config.load_ports)])


def _constant_of(op: TileOp) -> bytes:
    return op.data if isinstance(op, LoadConstant) else op.map.data if isinstance(op, LoadMap) else b""


def probe_table(instructions: Sequence[Instruction], layers: Sequence[Layer]) -> bytes:
    """For each `compute`: its layer, and the address, two pitches and first place of its result's buffer."""
    numbers = {layer: index for index, layer in enumerate(layers)}
    rows = []
    for op in (op for op, _ in instructions if isinstance(op, Compute)):
        buffer = (op.result or op.source).buffer
        block, row, column = (span.start for span in buffer.region)
        rows.append(
            (
                numbers[op.layer],
                buffer.address,
                *buffer.pitches,
                block - op.layer.result.first_block,
                row,
                column,
            )
        )
    return np.array(rows, "<i4").tobytes()
