"""A bench for each unit that values pass through, against numpy."""

import numpy as np
from bench import (
    CHANNELS,
    CONFIG,
    PIXELS,
    RANDOM,
    WRITTEN,
    bench,
    bus,
    chance,
    clock,
    encoded,
    octets,
    reset,
    through,
)

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.layers.settings import table_slots

HALF = CHANNELS // 2


@bench
async def buffer(dut):
    """Reads at every alignment give what masked and skipping writes left."""
    first, words = CONFIG.buffer_words - 90, octets(90, CHANNELS)
    writes = [(place, 1, np.ones(WRITTEN, bool)) for place in range(0, len(words), WRITTEN)]
    writes += [(RANDOM.integers(80), 1 + chance(0.5), RANDOM.random(WRITTEN) < 0.7) for _ in range(40)]
    for place, step, mask in writes:
        data = octets(WRITTEN, CHANNELS)
        words[place + step * np.flatnonzero(mask)] = data[mask]
        await clock(
            dut, write=bus(mask, 1), write_address=first + place, write_skips=step - 1, write_data=bus(data)
        )
    for _ in range(8):
        await clock(dut, write=0)
    reads = [(place, step) for place in range(len(words) - 2 * PIXELS) for step in (1, 2)]
    rows = [{"read_address": first + place, "read_skips": step - 1} for place, step in reads]
    expected = [bus(words[place::step][:PIXELS]) for place, step in reads]
    assert await through(dut, rows, "words", CONFIG.latencies.buffer) == expected


@bench
async def window(dut):
    earlier = None
    for _ in range(30):
        words, border, pairs = octets(PIXELS, CHANNELS), octets(CHANNELS), earlier is not None and chance(0.5)
        inside, left_inside = RANDOM.random((2, PIXELS, 1)) < 0.7
        masks = {"is_inside": bus(inside, 1), "is_left_inside": bus(left_inside, 1)}
        await clock(dut, is_step=1, words=bus(words), border=bus(border), pairs=pairs, **masks)
        lower = upper = own = np.where(inside, words, border)
        if pairs:
            left = np.where(left_inside, [earlier[1], *words[:-1]], border)
            lower, upper = (
                np.hstack([own[:, :HALF], left[:, :HALF]]),
                np.hstack([left[:, HALF:], own[:, HALF:]]),
            )
        # Another unit's read in between must not be taken for the pixel to the left.
        assert await clock(dut, "lower_codes", "upper_codes", is_step=0, words=0) == [bus(lower), bus(upper)]
        earlier = words


@bench
async def weight_buffer(dut):
    stored, piece = octets(4, CHANNELS, CHANNELS), int(dut.WRITTEN.value)
    for index, data in enumerate(stored.reshape(-1, piece, CHANNELS)):
        await clock(dut, write=1, write_address=index * piece, write_data=bus(data))
    words, nibbles = stored.reshape(-1, CHANNELS), (np.stack([stored, stored >> 4], 1) + 8) % 16 - 8
    cases = [((), row, stored[row]) for row in range(4)]
    cases += [(("transposes",), row, stored[row].T) for row in range(4)]
    cases += [(("is_packed",), half, nibbles[half // 2, half % 2]) for half in range(8)]
    cases += [(("is_diagonal",), word, np.diag(words[word])) for word in range(len(words))]
    cases += [(("is_identity",), 1, np.eye(CHANNELS, dtype=int))]
    for word in range(0, len(words), 2):
        both = np.diag(words[word]) + np.roll(np.diag(words[word + 1]), HALF, 0)
        cases.append((("is_diagonal", "is_paired"), word, both))
    names = "is_packed", "is_diagonal", "is_paired", "is_identity", "transposes"
    rows = [
        {"write": 0, "address": address} | {name: name in modes for name in names}
        for modes, address, _ in cases
    ]
    assert await through(dut, rows, "weights", 6) == [bus(weights) for *_, weights in cases]


@bench
async def array(dut):
    """The extremes come first, at which the two sums in a DSP come closest."""
    codes, upper_codes = octets(2, 12, PIXELS, CHANNELS)
    weights = RANDOM.integers(-127, 128, (12, CHANNELS, CHANNELS))
    codes[:4] = upper_codes[:4] = np.reshape([0, 0, 255, 255], (4, 1, 1))
    weights[:4] = np.reshape([-127, 127, -127, 127], (4, 1, 1))
    sums = (codes - 128) @ weights
    if CONFIG.pairs_taps:
        sums[..., HALF:] = ((upper_codes - 128) @ weights)[..., HALF:]
    await reset(dut)
    await clock(dut)
    rows = [
        {"codes": bus(lower), "upper_codes": bus(upper), "weights": bus(square)}
        for lower, upper, square in zip(codes, upper_codes, weights, strict=True)
    ]
    assert await through(dut, rows, "sums", CONFIG.latencies.array) == [
        bus(each, CONFIG.sum_bits) for each in sums
    ]


@bench
async def accumulators(dut):
    for steps in 1, 2, 5:
        terms, sums = RANDOM.integers(-(2**16), 2**16, (steps + 1, PIXELS, CHANNELS)), 0
        await clock(dut, adds=1, starts=1, shifts=0, finishes=0)
        for step, term in enumerate(terms[:-1], 1):
            sums = term + sums * (256 if step == 4 else 1)
            controls = {"adds": step < steps, "starts": 0, "shifts": step == 3, "finishes": step == steps}
            await clock(dut, terms=bus(term, CONFIG.sum_bits), **controls)
        # The next sums start at once.
        await clock(dut, terms=bus(terms[-1], CONFIG.sum_bits), adds=1, starts=1, finishes=0)
        await clock(dut)
        beats = [{"beat": beat} for beat in range(CONFIG.beats)]
        assert await through(dut, beats, "sums", 1) == [
            bus(each, 32) for each in np.split(sums, CONFIG.beats)
        ]
        operands = np.split(terms[-1] + 128, CONFIG.beats)
        assert await through(dut, beats, "operands", 1) == list(map(bus, operands))


async def _fill(dut, write, data, port, words):
    await clock(dut, copy_address=0, **{write: 1})
    pieces = np.frombuffer(data, np.uint8).reshape(-1, words * CHANNELS)
    for index, piece in enumerate(pieces, 1):
        await clock(dut, copy_address=index * words, **{write: index < len(pieces), port: bus(piece)})


@bench
async def post(dut):
    """A leaky slope and a table, then a residual sum in a second trip."""
    await reset(dut, result_valid=0, settings_write=0, table_write=0)
    bias, table = RANDOM.integers(-500, 500, CHANNELS), octets(256)
    first = {
        "multiplier": 48,
        "nibbles": 1,
        "negative_multiplier": 80,
        "negative_nibbles": 2,
        "zero": 40,
        "weight": 5,
    }
    second = {"multiplier": 1, "negative_multiplier": 1, "zero": 3, "weight": 9}
    slots = [first | {"bias": each} for each in bias] + [second] * CHANNELS
    settings = b"".join(isa.SETTING.encode(isa.WIDEST_WORD, **each) for each in slots)
    await _fill(dut, "settings_write", settings, "copy_data", CONFIG.copied_words)
    await _fill(
        dut, "table_write", table_slots(table, CHANNELS, CHANNELS).tobytes(), "table_data", CONFIG.table_words
    )

    for combines in 0, 1:
        sums, operands = RANDOM.integers(-900, 900, (PIXELS, CHANNELS)), octets(PIXELS, CHANNELS)
        scaled = np.where(sums + bias < 0, 80 / 16**3, 48 / 16**2) * (sums + bias)
        codes = table[(np.round(scaled) + 40).clip(20, 200).astype(int)]
        if combines:
            codes = np.floor((9 * codes + 5 * operands) / 16 + 0.5) + 3
        stage = {
            "low": 20,
            "high": 200,
            "rounding": isa.Rounding.TIES_TO_EVEN,
            "looks_up": 1,
            "second_high": 255,
            "combines": combines,
        }
        place = {"address": 100, "pixels": PIXELS - 1, "last_beat": CONFIG.beats - 1}
        await clock(
            dut, result_valid=1, result=encoded(isa.RESULT, **stage, **place, opens_window=1, closes_window=1)
        )
        written, pixels = {}, slice(WRITTEN)
        for _ in range(3 * CONFIG.latencies.round_trip):
            given = {"result_valid": 0, "sums": bus(sums[pixels], 32), "operands": bus(operands[pixels])}
            beat, mask, address, data = await clock(
                dut, "read_beat", "write", "write_address", "write_data", **given
            )
            pixels = slice(beat * WRITTEN, (beat + 1) * WRITTEN)
            for pixel in (each for each in range(WRITTEN) if mask >> each & 1):
                written[address + pixel] = (data >> 8 * CHANNELS * pixel) % 256**CHANNELS
        assert written == {100 + pixel: bus(codes[pixel]) for pixel in range(PIXELS - 1)}
