"""Turns tile ops into the fields of their instructions."""

from functools import singledispatch
from typing import NamedTuple

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.hardware.isa import CopyTarget
from gatewright.compiler.engine.layers.chunks import side_by_side
from gatewright.compiler.engine.tiles.ir import (
    Compute,
    Copy,
    LoadConstant,
    LoadWeights,
    MapTransfer,
    Slots,
    Store,
    TileOp,
)
from gatewright.compiler.targets.cells import ceil_div
from gatewright.compiler.targets.shell import Space

Fields = dict[str, int]
SHORTEST_RUN = 32  # that is worth a jump in DDR to keep more ports busy
POOL_SPACING = 3  # The greatest code so far takes this many clocks to come round.


class Instruction(NamedTuple):
    op: TileOp
    fields: Fields


@singledispatch
def fields_of(op: TileOp, config: EngineConfig) -> Fields:
    """All but the header. A constant's place in memory is filled in when the program is laid out."""
    raise NotImplementedError


def _loop(name: str, count: int, **pitches: int) -> Fields:
    if count == 1:
        return {}
    return {f"{name}_limit": count - 1} | {f"{name}_{key}_pitch": pitch for key, pitch in pitches.items()}


def turns(fields: Fields, *loops: str) -> int:
    """Of those loops together."""
    count = 1
    for name in loops:
        count *= fields.get(f"{name}_limit", 0) + 1
    return count


@fields_of.register
def _(op: LoadConstant, config: EngineConfig) -> Fields:
    words = ceil_div(len(op.data) // config.channels, op.runs)
    address = isa.WEIGHTS_ADDRESS + op.place.words.start if isinstance(op.place, Slots) else op.place.address
    fields = {"space": Space.PROGRAM, "buffer": address, "run_limit": words - 1}
    return fields | _loop("row", op.runs, memory=words, buffer=words)


@fields_of.register
def _(op: LoadWeights, config: EngineConfig) -> Fields:
    return {
        "space": op.map.space,
        "memory": op.map.offset + op.block * op.map.tensor.pixels + op.first_pixel,
        "buffer": isa.WEIGHTS_ADDRESS + op.slots.words.start,
        "run_limit": len(op.slots.words) - 1,
    }


@fields_of.register
def _(op: MapTransfer, config: EngineConfig) -> Fields:
    region, (height, width) = op.access.region, op.map.size
    block_pitch, row_pitch = op.access.buffer.pitches
    blocks, rows, words = map(len, region)
    # Runs that carry each other on are merged, unless a load would then leave ports idle.
    is_store = isinstance(op, Store)
    if words == width == row_pitch and (is_store or words < SHORTEST_RUN or blocks > 2 * config.load_ports):
        rows, words = 1, rows * words
        if words == height * width == block_pitch and (is_store or words < SHORTEST_RUN):
            blocks, words = 1, blocks * words
    first = (
        (region.blocks.start - op.map.first_block) * height + region.rows.start
    ) * width + region.columns.start
    return (
        {
            "space": op.map.space,
            "memory": op.map.offset + first,
            "buffer": op.access.address,
            "run_limit": words - 1,
        }
        | _loop("row", rows, memory=width, buffer=row_pitch)
        | _loop("block", blocks, memory=height * width, buffer=block_pitch)
    )


@fields_of.register
def _(op: Copy, config: EngineConfig) -> Fields:
    target, words = op.slots
    clocks = len(words) // (config.table_words if target == CopyTarget.TABLES else config.copied_words)
    source = op.staging.address + op.skipped
    return {"target": target, "source": source, "destination": words.start, "limit": clocks - 1}


@fields_of.register
def _(op: Compute, config: EngineConfig) -> Fields:
    fields = op.chunks.fields | _constants(op, config) | _window(op, config) | _pixels(op, config)
    beats = ceil_div(fields["pixels"], config.post_pixels)
    if op.layer.sums_pixels:
        beats = config.beats + config.post_pixels.bit_length()  # The last one waits for an adder tree.
    spacing = max(beats * len(op.layer.stages), POOL_SPACING if op.layer.pool_taps > 1 else 1)
    if op.loading:
        # Loads get only the clocks in which no result is written.
        written = len(op.chunk.blocks) * op.phases[0].length * op.phases[1].length
        spacing = max(spacing, min(beats + beats * op.loading // written, 2 * beats))
    fields |= {"last_beat": beats - 1, "spacing": spacing, "resumes": not op.chunk.is_first_slice}
    if op.result is None:
        fields |= {"pixels": 0, "last_pixels": 0, "combines": False}
    return fields


def _constants(op: Compute, config: EngineConfig) -> Fields:
    tile, first = op.chunk.tile, {target: slots.words.start for target, slots in op.constants.items()}
    transposes = op.layer.weights is not None and op.layer.weights.transposes
    return {
        "weights": first[CopyTarget.WEIGHTS] // config.channels * tile.steps_per_row << tile.form.is_paired,
        "step_weights_pitch": len(op.chunk.blocks) if transposes else 1 << tile.form.is_paired,
        "transposes": transposes,
        "is_paired": tile.form.is_paired,
        "is_diagonal": tile.form.is_diagonal,
        "is_packed": tile.form.is_packed,
        "shifts_digits": tile.form.is_wide,
        "first_settings": first[CopyTarget.SETTINGS] // isa.SETTINGS_WORDS,
        "first_table": first.get(CopyTarget.TABLES, 0) // isa.TABLE_WORDS,
        "fill": int.from_bytes(tile.fill, "little"),
    }


def _window(op: Compute, config: EngineConfig) -> Fields:
    """The loops that make one result."""
    buffer, (down, across), tile = op.source.buffer, op.layer.axes, op.chunk.tile
    (block_pitch, row_pitch), box = buffer.pitches, tile.box
    form, blocks = tile.form, op.layer.pooled_blocks
    first_block = op.source.region.blocks.start + form.first_input - buffer.region.blocks.start
    fields = {"source": buffer.address + first_block * block_pitch, "source_size": block_pitch * blocks}
    # Addresses wrap around, so a pitch can lead backwards.
    fields |= _loop("digit", form.digits, source=form.digit_pitch * block_pitch % (1 << isa.BUFFER_BITS))
    if op.layer.sums_pixels:
        # The block is swept as one run of words, and those past its end count as nothing.
        sweep = _loop("kernel_y", op.chunks.sum_steps(tile) // form.digits, source=config.pixels)
        return fields | sweep | {"source_width": config.pixels, "step_weights_pitch": 0}
    inputs, rows, columns = tile.values.shape[1:4]
    top = op.phases[0].source_first + box.rows.start * down.dilation - buffer.region.rows.start
    left = op.phases[1].source_first + box.columns.start * across.dilation - buffer.region.columns.start
    return (
        fields
        | {"source_width": row_pitch, "first_position": top * row_pitch + left, "first_column": left}
        | _loop("kernel_x", columns, source=(len(box.columns) > 1) * across.dilation << form.is_paired)
        | _loop("kernel_y", rows, source=(len(box.rows) > 1) * down.dilation * row_pitch)
        | _loop("input", inputs, source=form.input_pitch * block_pitch)
        | _loop("pool_x", across.pool, source=across.pool_step)
        | _loop("pool_y", down.pool, source=down.pool_step * row_pitch)
        | _loop("pool_y", blocks, source=block_pitch)
    )


def _group_size(op: Compute, length: int, most: int, beat: int) -> int:
    """Groups are made alike, so that none takes more beats than it must."""
    even = min(most, length, ceil_div(length, ceil_div(length, most) * beat) * beat)
    if op.layer.tensor.height > 1 or op.layer.pool_taps > 1 or op.layer.sums_pixels:
        return even
    # A sequence has no next row to fill its last group. Where steps are few, smaller groups waste less.
    steps = op.chunk.tile.steps + (op.layer.operand is not None)

    def clocks(pixels: int) -> int:
        return ceil_div(length, pixels) * max(steps, ceil_div(pixels, beat) * len(op.layer.stages))

    return min([even, *range(even - even % beat, 0, -beat)], key=clocks)


def _pixels(op: Compute, config: EngineConfig) -> Fields:
    """The loops over results."""
    (row, column), source = op.phases, op.source.buffer.pitches
    result = op.result.buffer.pitches if op.result else (0, 0)
    operand = op.operand.buffer.pitches if op.operand else (0, 0)
    moves = op.operand is not None and not op.layer.broadcasts
    # Where all rows have one length, a group of pixels runs on into the next row.
    wraps = (
        row.length > 1
        and row.step == column.step == row.source_step == column.source_step == 1
        and column.length == source[1] == result[1] == (operand[1] if moves else source[1])
    )
    rows, length = (1, row.length * column.length) if wraps else (row.length, column.length)
    pixels = _group_size(op, length, side_by_side(column, config), config.post_pixels)
    groups, advance = ceil_div(length, pixels), pixels * column.source_step
    pitches = op.chunk.pitches
    return (
        {
            "destination": op.result.address if op.result else 0,
            "operand": op.operand.address if op.operand else 0,
            "pixels": pixels,
            "last_pixels": length - (groups - 1) * pixels,
            "wraps": wraps,
            "column_advance": advance % column.length if wraps else advance * (groups > 1),
            "source_skips": pixels > 1 and column.source_step == 2,
            "skips": pixels > 1 and column.step == 2,
        }
        | _loop("group", groups, source=advance, result=pixels * column.step, operand=pixels * moves)
        | _loop(
            "row",
            rows,
            source=row.source_step * source[1],
            result=row.step * result[1],
            operand=operand[1] * moves,
        )
        | _loop(
            "block",
            len(op.chunk.blocks),
            source=op.chunk.input_step * source[0],
            result=result[0],
            operand=operand[0],
            weights=pitches[CopyTarget.WEIGHTS] << op.chunk.tile.form.is_paired,
            settings=pitches[CopyTarget.SETTINGS],
            table=pitches.get(CopyTarget.TABLES, 0),
        )
    )
