"""What each layer moves through DDR, and an estimate of how the array spends its clocks on it."""

from collections import defaultdict
from collections.abc import Sequence

from gatewright.compiler.engine.hardware import isa
from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.layers.layer import Layer
from gatewright.compiler.engine.program.instructions import Instruction, turns
from gatewright.compiler.engine.program.timing import compute_clocks
from gatewright.compiler.engine.tiles.ir import LoadConstant, LoadMap, Store
from gatewright.compiler.targets.profile import ACTIVITIES, TRAFFIC

WAITS = dict(zip(isa.UNITS, ("maps", "maps", "weights", "results"), strict=True))


def traffic(instructions: Sequence[Instruction], config: EngineConfig) -> dict[Layer, dict[str, int]]:
    """Settings and tables count as weights."""
    layers: dict[Layer, dict[str, int]] = defaultdict(lambda: dict.fromkeys(TRAFFIC, 0))
    for op, fields in instructions:
        layers[op.layer]["program_bytes"] += op.format.words(config.channels) * config.channels
        if op.format in (isa.LOAD, isa.STORE):
            kind = "map" if isinstance(op, LoadMap) else "stored" if isinstance(op, Store) else "weight"
            if isinstance(op, LoadMap) and op.map not in op.layer.source.maps:
                kind = "operand"
            layers[op.layer][f"{kind}_bytes"] += turns(fields, "run", "row", "block") * config.channels
    return layers


def estimated_clocks(
    instructions: Sequence[Instruction], ends: Sequence[float]
) -> dict[Layer, dict[str, int]]:
    layers: dict[Layer, dict[str, int]] = defaultdict(lambda: dict.fromkeys(("cycles", *ACTIVITIES), 0))
    constants = set()  # the loads of them
    ended = {unit: [0] for unit in isa.UNITS}
    for (op, fields), end in zip(instructions, map(round, ends), strict=True):
        if op.format is isa.COMPUTE:
            counts, cycles = layers[op.layer], end - ended[isa.COMPUTE][-1]
            clocks, steps, _ = compute_clocks(fields)
            awaited, _ = max(zip(isa.UNITS, op.waits, strict=True), key=lambda each: ended[each[0]][each[1]])
            counts["cycles"] += cycles
            counts["busy"] += steps
            counts["waited_for_drain"] += clocks - steps
            cause = "weights" if awaited is isa.LOAD and op.waits[0] in constants else WAITS[awaited]
            counts[f"waited_for_{cause}"] += max(0, cycles - clocks)
        if isinstance(op, LoadConstant):
            constants.add(len(ended[isa.LOAD]))
        ended[op.format].append(end)
    return layers
