"""The engine's instructions. The compiler's encoder, the RTL's decoders and the manual all come from here."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from gatewright.compiler.targets.cells import ceil_div
from gatewright.errors import DoesNotFitError

VERSION = 2  # Raise it when a field's meaning or the layout of weights changes, which no encoding shows.
MEMORY_BITS, BUFFER_BITS, TARGET_BITS = 29, 18, 15  # of addresses in DDR, in the buffer and of a `copy`
COLUMN_BITS, SERIAL_BITS = 12, 22
LANE_BITS, BEAT_BITS, SPACING_BITS, STEP_BITS = 6, 5, 6, 6
SETTINGS_BITS, TABLE_BITS = 5, 3  # of a slot's number
WEIGHT_BITS, ZERO_BITS = 25, 11
WIDEST_WORD = 16  # bytes
SETTINGS_WORDS, TABLE_WORDS = 16, 256  # of a slot
WEIGHTS_ADDRESS = 1 << BUFFER_BITS - 1  # for a `load`, on an engine that loads its weights directly
LONGEST_SIDE = (1 << COLUMN_BITS) - 1  # of a tile
CODE_OFFSET = 128  # The array takes this off every code.


class CopyTarget(IntEnum):
    """The memories that a `copy` fills."""

    WEIGHTS = 0
    SETTINGS = 1
    TABLES = 2


class Rounding(IntEnum):
    """How a stage of post-processing makes a byte of its quotient."""

    TIES_UP = 0
    TIES_TO_EVEN = 1
    UPPER_BYTE = 2  # of a 16-bit code: the quotient, rounded down
    LOWER_BYTE = 3  # its first eight bits of fraction


class BitField(NamedTuple):
    name: str
    bits: int
    meaning: str
    is_signed: bool = False


@dataclass(frozen=True, eq=False)
class Format:
    """Fields packed from bit 0 up, into little-endian words."""

    name: str
    meaning: str
    fields: tuple[BitField, ...]

    @cached_property
    def places(self) -> dict[str, tuple[int, BitField]]:
        places, lsb = {}, 0
        for field in self.fields:
            places[field.name] = lsb, field
            lsb += field.bits
        return places

    @cached_property
    def bits(self) -> int:
        return sum(field.bits for field in self.fields)

    def words(self, word_bytes: int) -> int:
        return ceil_div(self.bits, 8 * word_bytes)

    def encode(self, word_bytes: int, /, **values: int) -> bytes:
        """Fields that are left out are zero."""
        packed = 0
        for name, value in values.items():
            lsb, field = self.places[name]
            if (int(value) + (field.is_signed << field.bits - 1)) >> field.bits:
                raise DoesNotFitError(f"The engine's `{self.name}` cannot hold {value:,} in `{name}`.")
            packed |= (int(value) & (1 << field.bits) - 1) << lsb
        return packed.to_bytes(word_bytes * self.words(word_bytes), "little")


def _flag(name: str, meaning: str) -> BitField:
    return BitField(name, 1, meaning)


def _loop(name: str, bits: int, meaning: str, **pitch_bits: int) -> Iterator[BitField]:
    yield BitField(f"{name}_limit", bits, f"{meaning}, less one")
    for address, width in pitch_bits.items():
        yield BitField(f"{name}_{address}_pitch", width, f"What each adds to the {address} address")


def _clipping(stem: str, stage: str) -> Iterator[BitField]:
    yield BitField(f"{stem}low", 8, f"The least code of the {stage} stage")
    yield BitField(f"{stem}high", 8, "Its greatest code")
    yield BitField(
        f"{stem}rounding",
        2,
        "0 rounds its ties up, 1 to even. 2 and 3 give a 16-bit code's upper and lower byte",
    )
    yield _flag(f"{stem}looks_up", "Its codes pass through the table")


_OPCODE = BitField("opcode", 8, "Its number in this list, from 1")
_WAITS = [
    BitField(f"after_{name}", SERIAL_BITS, f"It waits until this many `{name}` instructions have ended")
    for name in ("load", "store", "copy", "compute")
]
HEADER = [field.name for field in (_OPCODE, *_WAITS)]


def _instruction(name: str, meaning: str, *fields: BitField) -> Format:
    return Format(name, meaning, (_OPCODE, *_WAITS, *fields))


def _transfer(name: str, meaning: str) -> Format:
    pitches = {"memory": MEMORY_BITS, "buffer": BUFFER_BITS}
    return _instruction(
        name,
        meaning,
        BitField("space", 2, "0 for the program, 1 for work, 2 for the frame"),
        BitField("memory", MEMORY_BITS, "The first word in that space"),
        BitField("buffer", BUFFER_BITS, "The first word in the buffer, or from 2^17 on in the weights"),
        BitField("run_limit", BUFFER_BITS, "The words of a run, less one"),
        *_loop("row", COLUMN_BITS, "The runs of a block", **pitches),
        *_loop("block", BUFFER_BITS, "The blocks", **pitches),
    )


BEGIN = Format("begin", "Starts a program", (_OPCODE, BitField("identity", 32, "Must equal DESIGN")))
END = Format("end", "Ends it", (_OPCODE, BitField("stores", SERIAL_BITS, "Once this many stores have ended")))
LOAD = _transfer("load", "Reads runs of words from DDR into the buffer")
STORE = _transfer("store", "Writes runs of words from the buffer to DDR")
COPY = _instruction(
    "copy",
    "Moves words from the buffer to the weights, the settings or the tables",
    BitField("target", 2, "0 for the weights, 1 for the settings, 2 for the tables"),
    BitField("source", BUFFER_BITS, "The first word in the buffer"),
    BitField("destination", TARGET_BITS, "The first word in the target"),
    BitField("limit", TARGET_BITS, "Its clocks, less one"),
)
# What the post-processing unit needs of an instruction. They travel with each of its results.
_POST_FIELDS = (
    BitField("pixels", LANE_BITS, "How many of a result's pixels are written"),
    BitField("last_beat", BEAT_BITS, "The beats in which a result is read, less one"),
    _flag("skips", "Its pixels go to every second word"),
    _flag("sums_pixels", "Its pixels are added up into one"),
    *_clipping("", "first"),
    _flag("combines", "A second stage joins each code with an operand's"),
    _flag("multiplies", "It also adds their product"),
    _flag("broadcasts", "The operand's first pixel serves them all"),
    *_clipping("second_", "second"),
)
_THREE_PITCHES = dict.fromkeys(("source", "result", "operand"), BUFFER_BITS)
COMPUTE = _instruction(
    "compute",
    "Runs a nest of loops on the array, the innermost first, and writes the results to the buffer",
    BitField("source", BUFFER_BITS, "The first word of the first channel block to read"),
    BitField("source_width", COLUMN_BITS, "Columns from this one on are border"),
    BitField("source_size", BUFFER_BITS, "Positions in a block from this one on are border"),
    BitField("first_position", BUFFER_BITS + 1, "Where the first window starts in its block", True),
    BitField("first_column", COLUMN_BITS + 2, "And its column", True),
    BitField("column_advance", COLUMN_BITS, "The columns from one group of pixels to the next"),
    _flag("wraps", "A group runs on into the next row"),
    _flag("source_skips", "Its pixels are every second word"),
    BitField("fill", 8 * WIDEST_WORD, "The border's word"),
    BitField("destination", BUFFER_BITS, "The first result's address"),
    BitField("operand", BUFFER_BITS, "The first operand's"),
    BitField(
        "weights", TARGET_BITS, "The first step's weights: in rows, half rows if packed, or words if diagonal"
    ),
    _flag("is_diagonal", "A step takes one word of weights, for each channel by itself"),
    _flag("is_paired", "With that it takes a second word, for the pixel to the left. Not on every engine"),
    _flag("is_packed", "Weights have four bits, and two steps share a row"),
    _flag("transposes", "Each word of a row holds one output's weights, not one input's"),
    BitField("step_weights_pitch", STEP_BITS, "What each step adds to the weights address"),
    _flag("shifts_digits", "The sums are multiplied by 256 between digits"),
    _flag("resumes", "The sums of the instruction before carry on"),
    BitField("first_settings", SETTINGS_BITS, "The first block's slot of settings"),
    BitField("first_table", TABLE_BITS, "And of tables"),
    BitField("spacing", SPACING_BITS, "The least clocks from one result to the next"),
    BitField("last_pixels", LANE_BITS, "`pixels` for the last group of a row"),
    *_loop("kernel_x", COLUMN_BITS, "The kernel's columns", source=COLUMN_BITS),
    *_loop("kernel_y", BUFFER_BITS - 1, "The kernel's rows", source=BUFFER_BITS),
    *_loop("input", TARGET_BITS, "The input's channel blocks", source=BUFFER_BITS),
    *_loop("digit", 2, "The digits of wide numbers", source=BUFFER_BITS),
    *_loop("pool_x", COLUMN_BITS, "The columns of sums to take the greatest of", source=COLUMN_BITS),
    *_loop("pool_y", COLUMN_BITS, "Their rows", source=BUFFER_BITS),
    *_loop(
        "group",
        BUFFER_BITS - 1,
        "The groups of pixels in a row",
        source=COLUMN_BITS,
        result=COLUMN_BITS,
        operand=LANE_BITS,
    ),
    *_loop("row", COLUMN_BITS, "The rows", **_THREE_PITCHES),
    *_loop(
        "block",
        SETTINGS_BITS,
        "The result's channel blocks",
        **_THREE_PITCHES,
        weights=TARGET_BITS,
        settings=2,
        table=1,
    ),
    *_POST_FIELDS,
)
UNITS = (LOAD, STORE, COPY, COMPUTE)
INSTRUCTIONS = (BEGIN, END, *UNITS)
OPCODES = {each: index + 1 for index, each in enumerate(INSTRUCTIONS)}

RESULT = Format(
    "result",
    "What goes with a group of sums to the post-processing unit",
    (
        BitField("address", BUFFER_BITS, "Where its first pixel goes"),
        BitField("settings", SETTINGS_BITS, "Its slot of settings"),
        BitField("table_slot", TABLE_BITS, "And of tables"),
        _flag("opens_window", "It is the first of a pool's window"),
        _flag("closes_window", "It is the last, so the greatest codes are written"),
        _flag("ends", "It is the last of its instruction"),
        *_POST_FIELDS,
    ),
)
SETTING = Format(
    "setting",
    "One channel's part of a slot of settings. A second stage takes the slot after that of the first",
    (
        BitField("bias", 32, "Added to the sum", True),
        BitField("multiplier", WEIGHT_BITS, "Multiplies it", True),
        BitField("nibbles", 4, "The product is shifted by 4 + 4 x this"),
        BitField("negative_multiplier", WEIGHT_BITS, "For a negative sum", True),
        BitField("negative_nibbles", 4, "Likewise"),
        BitField("zero", ZERO_BITS, "Added after the rounding", True),
        BitField("weight", WEIGHT_BITS, "Of the operand in a first slot, and of the code in a second", True),
    ),
)


def manual() -> str:
    """The page docs/instructions.md."""
    lines = [
        "# The engine's instructions",
        "",
        "`make docs` writes this page from the code.",
        "[The engine](engine.md) explains the units.",
        "Fields are packed from bit 0 up into whole little-endian words. Signed ones are two's complement.",
    ]
    for each in (*INSTRUCTIONS, SETTING):
        lines += ["", f"## {each.name}", "", f"{each.meaning}. It has {each.bits} bits."]
        if each is STORE:
            lines[-1] += f" Its fields are those of `{LOAD.name}`."
            continue
        lines += ["", "| field | first bit | bits | meaning |", "|---|---:|---:|---|"]
        for lsb, field in each.places.values():
            lines.append(
                f"| `{field.name}` | {lsb} | {field.bits}{', signed' * field.is_signed} | {field.meaning} |"
            )
    return "\n".join(lines)
