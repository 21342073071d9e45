"""A bench for each unit that takes instructions or moves words, with neighbours that pause at random."""

from itertools import product

import numpy as np
from bench import CONFIG, PIXELS, WIDTH, WRITTEN, bench, bus, chance, clock, encoded, reset

from gatewright.compiler.engine.hardware import isa


def words_of(value, count):
    return [(value >> WIDTH * index) % 2**WIDTH for index in range(count)]


def read_at(address, count):
    """A buffer in which each word is its address."""
    return bus(np.arange(count) + (address or 0), WIDTH)


@bench
async def dispatch(dut):
    await reset(dut, valid=0, is_ours=1, is_stored=1, has_credit=15)
    kinds = [isa.BEGIN, isa.COPY, isa.LOAD, isa.COMPUTE, isa.STORE, isa.LOAD, isa.END]
    # Later words of an instruction look like opcodes too.
    program = [
        (kind, isa.OPCODES[kind] if n == 0 else n) for kind in kinds for n in range(kind.words(WIDTH // 8))
    ]
    expected = [(1 << isa.UNITS.index(kind), word) for kind, word in program if kind in isa.UNITS]
    dealt = []
    for _ in range(200):
        valid, credit = bool(program) and chance(0.7), 15 if chance(0.8) else 11
        given = {"valid": valid, "data": program[0][1] if program else 0, "has_credit": credit}
        ready, push, word, finished = await clock(dut, "ready", "push", "word", "finished", **given)
        program = program[valid and ready :]
        dealt += [(push, word)] * (push > 0)
        assert credit == 15 or not push
    assert (dealt, finished) == (expected, 1)


@bench
async def instruction_queue(dut):
    await reset(dut, push=0, take=0, ended=0)
    instructions = [encoded(isa.LOAD, after_store=count, after_compute=1, memory=count) for count in (2, 3)]
    for word in (word for each in instructions for word in words_of(each, int(dut.WORDS.value))):
        await clock(dut, push=1, word=word)
    for stores, computes, awaited, offered in (2, 0, 8, None), (2, 1, 0, 0), (2, 1, 2, None), (9, 9, 0, 1):
        for _ in range(12):
            ended = bus([0, stores, 0, computes], isa.SERIAL_BITS)
            *state, instruction = await clock(
                dut, "ready", "awaited", "instruction", push=0, take=0, ended=ended
            )
        assert state == [not awaited, awaited]
        if offered is not None:
            assert instruction == instructions[offered]
            await clock(dut, take=1)


@bench
async def runs(dut):
    """The second transfer's last word is one past its space."""
    await reset(dut, next_ready=0, bases=bus([0, 5000, 0], 29), sizes=bus([0, 235, 0], 29))
    rows = {"row_limit": 2, "row_memory_pitch": 10, "row_buffer_pitch": 5}
    blocks = {"block_limit": 1, "block_memory_pitch": 200, "block_buffer_pitch": 15}
    for memory, count in (10, 6), (11, 5):
        instruction = encoded(isa.LOAD, space=1, memory=memory, buffer=7, run_limit=4, **rows, **blocks)
        await clock(dut, next_ready=1, next=instruction)
        found, names = [], ("valid", "out_of_range", "memory_address", "buffer_address", "limit", "is_last")
        for _ in range(80):
            valid, refused, *run = await clock(dut, *names, next_ready=0, ready=(ready := chance(0.6)))
            found += [run] * (valid and ready)
        places = product(range(2), range(3))
        expected = [
            [5000 + memory + 200 * b + 10 * r, 7 + 15 * b + 5 * r, 4, (b, r) == (1, 2)] for b, r in places
        ]
        assert (found, refused) == (expected[:count], count < 6)


@bench
async def load_port(dut):
    await reset(dut, halt=0, run_valid=0, retire=0, granted=0, arready=0, rvalid=0, rresp=0)
    pending = [(500, 10, 37), (90, 100, 1), (7, 200, 4)]  # in memory, in the buffer, and words
    expected = {to + n: at + n for at, to, words in pending for n in range(words)}
    written, beats, marks, wants, finished, granted = {}, [], [], 0, 0, 0
    names = (
        "run_ready",
        "arvalid",
        "araddr",
        "arlen",
        "rready",
        "wants",
        "write",
        "write_address",
        "write_data",
    )
    for _ in range(250):
        (at, to, words), (word, is_last) = (pending or [(0, 0, 1)])[0], (beats or [(0, 0)])[0]
        granted, answers, accepts = wants and not granted and chance(0.7), bool(beats), chance(0.5)
        run = {"run_memory": at, "run_buffer": to, "run_limit": words - 1, "run_mark": len(pending) == 1}
        given = {"arready": accepts, "rvalid": answers, "rdata": word, "rlast": is_last, "granted": granted}
        retires = finished and chance(0.5)
        *seen, finished, mark, quiet = await clock(
            dut,
            *names,
            "finished",
            "finished_mark",
            "quiet",
            run_valid=bool(pending),
            retire=retires,
            **run,
            **given,
        )
        ready, asks, address, length, takes, wants, mask, first, data = seen
        pending, beats, finished = pending[ready:], beats[answers and takes :], finished and not retires
        marks += [mark] * retires
        if asks and accepts:
            beats += [(address * 8 // WIDTH + n, n == length) for n in range(length + 1)]
        if granted:
            written |= {first + n: word for n, word in enumerate(words_of(data, WRITTEN)) if mask >> n & 1}
    assert (written, marks, quiet) == (expected, [0, 0, 1], 1)


@bench
async def load_arbiter(dut):
    await reset(dut, run_valid=0, finished=0, finished_mark=0, wants=0, post_will_write=0, port_run_ready=3)
    assert [await clock(dut, "port_run_valid", run_valid=1) for _ in range(3)] == [[1], [2], [1]]
    # The second port's run is over first, and waits for the first one's.
    retired = [await clock(dut, "retire", "done", finished=each, finished_mark=2) for each in (2, 3, 2, 0)]
    assert retired == [[0, 0], [1, 0], [2, 0], [0, 1]]
    given = {"wants": 3, "post_write": 7, "port_writes": bus([5, 6], int(dut.WIDTH.value))}
    posts = [chance(0.4) for _ in range(30)]
    writes = [(await clock(dut, "write", post_will_write=each, **given))[0] for each in posts][2:]
    assert [each == 7 for each in writes] == posts[:-2] and {5, 6} <= set(writes)


@bench
async def store(dut):
    await reset(dut, run_valid=0, granted=0, has_credit=0)
    pending, pushed, reserved, reads = [(30, 20), (5, 1), (70, 7)], [], 0, [0] * int(dut.LATENCY.value)
    expected = [first + n for first, words in pending for n in range(words)]
    for _ in range(200):
        first, words = (pending or [(0, 1)])[0]
        run = {"run_valid": bool(pending), "run_buffer": first, "run_limit": words - 1}
        given = {"granted": dut.wants.value == 1 and chance(0.6), "has_credit": chance(0.7)}
        given["words"] = read_at(reads.pop(0), CONFIG.stored_words)
        names = "run_ready", "address", "reserve", "push", "push_data"
        ready, address, reserve, push, word = await clock(dut, *names, **run, **given)
        pending, reads, reserved = pending[ready:], [*reads, address], reserved + reserve
        pushed += [word] * push
        assert len(pushed) <= reserved
    assert (pushed, reserved) == (expected, len(expected))


@bench
async def weight_loader(dut):
    await reset(dut, next_ready=0)
    for target, port, count in (1, "write_data", CONFIG.copied_words), (2, "table_data", CONFIG.table_words):
        await clock(
            dut, next_ready=1, next=encoded(isa.COPY, target=target, source=50, destination=16, limit=3)
        )
        reads, written, ends = [0] * (CONFIG.latencies.read + 1), [], 0
        announced = 0, 0
        for _ in range(30):
            given = {"next_ready": 0, "words": read_at(reads.pop(0), CONFIG.copied_words)}
            names = "read_address", "write", "write_address", port, "done"
            address, write, place, data, done = await clock(dut, *names, **given)
            reads, ends = [*reads, address], ends + done
            written += [(*announced, data)] * (announced[0] > 0)
            announced = write, place
        assert (written, ends) == (
            [(1 << target, 16 + n * count, read_at(50 + n * count, count)) for n in range(4)],
            1,
        )


@bench
async def sequencer(dut):
    """A padded 3x3 window over two blocks of 4x5 pixels, in groups that run on into the next row."""
    await reset(dut, next_ready=0, port_taken=0)
    groups = -(-20 // PIXELS)
    source = {"source": 100, "source_width": 5, "source_size": 20, "first_position": -6, "first_column": -1}
    kernel = {
        "kernel_x_limit": 2,
        "kernel_x_source_pitch": 1,
        "kernel_y_limit": 2,
        "kernel_y_source_pitch": 5,
    }
    loops = {
        "input_limit": 1,
        "input_source_pitch": 20,
        "group_limit": groups - 1,
        "group_source_pitch": PIXELS,
    }
    rest = {"wraps": 1, "column_advance": PIXELS % 5, "weights": 9, "step_weights_pitch": 1, "spacing": 1}
    await clock(dut, next_ready=1, next=encoded(isa.COMPUTE, **source, **kernel, **loops, **rest))
    names = "step", "read_address", "weight_address", "accumulation", "is_inside"
    seen = [await clock(dut, *names, next_ready=0, port_taken=chance(0.2)) for _ in range(30 * groups)]
    found = [(*seen[now + 5][1:4], seen[now + 7][4]) for now, (step, *_) in enumerate(seen) if step]
    expected = []
    for group, (step, (block, y, x)) in product(
        range(groups), enumerate(product(range(2), (-1, 0, 1), (-1, 0, 1)))
    ):
        rows, columns = np.divmod(group * PIXELS + np.arange(PIXELS), 5)
        inside = (rows + y >= 0) & (rows + y < 4) & (columns + x >= 0) & (columns + x < 5)
        address = 100 + 20 * block + group * PIXELS + 5 * y + x
        expected.append((address, 9 + step, bus([1, step == 0, 0, step == 17], 1), bus(inside, 1)))
    assert found == expected
