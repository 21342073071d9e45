"""What passes may assume of an op without knowing its class."""

from enum import Flag, auto


class Trait(Flag):
    # Every op is exactly one of these three.
    MOVES_DATA = auto()  # Each result is one of its inputs' values, so codes keep their meaning.
    ARITHMETIC = auto()  # It computes a wide number, which is then scaled and clipped.
    TABLE = auto()  # Each result is looked up, by one value and its channel or by its position.

    WHOLE_FRAME = auto()  # It has no meaning on an endless run of rows.
    REDUCES_PIXELS = auto()  # It gives one value for each channel, between that channel's extremes.
    TAKES_MAXIMUM = auto()  # So a rising function may move ahead of it.
    MULTILINEAR = auto()  # Each channel is linear in the same channel of each input.
    MIXES_VALUES = auto()  # It adds or multiplies activations, so its result needs more bits than they do.
    CHEAP_ON_HOST = auto()  # Just before the host's arithmetic, hardware for it would gain nothing.


KINDS = Trait.MOVES_DATA | Trait.ARITHMETIC | Trait.TABLE
