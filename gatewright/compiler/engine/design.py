"""A graph compiled for one engine."""

from contextlib import suppress
from dataclasses import dataclass

from gatewright.compiler.engine.hardware.area import engine_cells
from gatewright.compiler.engine.hardware.config import EngineConfig
from gatewright.compiler.engine.hardware.sizing import choose_config
from gatewright.compiler.engine.layers.chunks import LayerChunks
from gatewright.compiler.engine.layers.fusion import Fusion
from gatewright.compiler.engine.layers.layer import Layer
from gatewright.compiler.engine.layers.maps import FeatureMap
from gatewright.compiler.engine.layers.planes import InPlanes
from gatewright.compiler.engine.program import memory
from gatewright.compiler.engine.program.instructions import Instruction
from gatewright.compiler.engine.program.schedule import schedule
from gatewright.compiler.engine.tiles.allocation import NoRoomError, allocate
from gatewright.compiler.engine.tiles.dependencies import add_waits
from gatewright.compiler.engine.tiles.ir import Tile
from gatewright.compiler.engine.tiles.planner import Planner, SegmentPlan
from gatewright.compiler.engine.tiles.tiling import tiles_of
from gatewright.compiler.ir.graph import Graph
from gatewright.compiler.targets.boards import Board
from gatewright.compiler.targets.shell import memory_model
from gatewright.driver.manifest import Estimate, MemoryModel
from gatewright.errors import DoesNotFitError
from gatewright.progress import Progress, silent

MOST_BYTES = 2**30  # of the frame, work and weights together
FILLINGS = 1, 0.9, 0.8, 0.65, 0.5  # of the buffer, tried in turn until the maps can be packed


@dataclass(frozen=True)
class EngineDesign:
    board: Board
    config: EngineConfig
    planes: InPlanes
    inputs: list[FeatureMap]  # a 16-bit tensor has two
    outputs: list[FeatureMap]
    layers: list[Layer]
    plans: list[SegmentPlan]
    tiles: list[Tile]
    instructions: list[Instruction]  # in the program's order
    ends: list[float]  # the estimated clock at which each of them ends
    frame_cycles: int
    frame_words: int
    work_words: int

    def estimate(self) -> Estimate:
        cells = engine_cells(self.config, self.board.family)
        return Estimate(frame_cycles=self.frame_cycles, interval_cycles=self.frame_cycles, **cells.to_dict())


def design_engine(
    graph: Graph, board: Board, wanted: str | EngineConfig | None = None, progress: Progress = silent
) -> EngineDesign:
    graph.verify()
    config, model = choose_config(board, wanted), memory_model(board)
    planes = InPlanes(graph)
    fusion = Fusion(planes.graph, config)
    frame_words = memory.place_in_frame(fusion.inputs + fusion.outputs)
    _check_size(fusion.layers, frame_words * config.channels)

    progress("Planning the engine's tiles")
    last_reads = {each: index for index, layer in enumerate(fusion.layers) for each in layer.needs}
    last_reads |= dict.fromkeys(fusion.outputs, len(fusion.layers))
    plans, tiles, work_words = _tiled(fusion.layers, last_reads, frame_words, config, model)

    progress("Scheduling the engine's instructions")
    ops = [op for tile in tiles for op in tile.ops]
    add_waits(ops, config)
    instructions, timing = schedule(ops, config, model)
    return EngineDesign(
        board,
        config,
        planes,
        fusion.inputs,
        fusion.outputs,
        fusion.layers,
        plans,
        tiles,
        instructions,
        timing.ends,
        timing.frame_cycles,
        frame_words,
        work_words,
    )


def _tiled(
    layers: list[Layer],
    last_reads: dict[FeatureMap, int],
    frame_words: int,
    config: EngineConfig,
    model: MemoryModel,
) -> tuple[list[SegmentPlan], list[Tile], int]:
    chunks = [LayerChunks(layer, config) for layer in layers]
    for filling in FILLINGS:
        plans = Planner(chunks, last_reads, config, model, filling).plans()
        work_words = memory.place_in_work(layers, last_reads, plans)
        _check_size(layers, (frame_words + work_words) * config.channels)
        tiles = tiles_of(plans, chunks, last_reads, config)
        with suppress(NoRoomError):
            allocate(tiles, config)
            return plans, tiles, work_words
    raise DoesNotFitError("The windows of this model outgrow the engine's buffer.")


def _check_size(layers: list[Layer], map_bytes: int) -> None:
    needed = map_bytes + sum(layer.matrix.weights.size for layer in layers)
    if needed > MOST_BYTES:
        raise DoesNotFitError(
            f"The maps and weights take {needed >> 20:,} MiB, and the engine takes {MOST_BYTES >> 20:,}."
        )
