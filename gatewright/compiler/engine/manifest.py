"""The manifest of an engine design."""

from collections.abc import Iterator

from gatewright.compiler.engine.design import EngineDesign
from gatewright.compiler.engine.hardware.rtl import masters
from gatewright.compiler.engine.layers.maps import FeatureMap
from gatewright.compiler.engine.program.profile import estimated_clocks, traffic
from gatewright.compiler.ir.lowered import Lowered, ModelPort
from gatewright.compiler.manifest import describe_error, describe_model, describe_port, describe_tensor
from gatewright.compiler.targets.cells import ceil_div
from gatewright.compiler.targets.shell import Space, describe_shell
from gatewright.driver.manifest import EnginePort, FusedEngineManifest, FusedLayer


def describe_engine(
    lowered: Lowered, design: EngineDesign, top: str, program_bytes: int
) -> FusedEngineManifest:
    config = design.config
    sizes = {
        Space.PROGRAM: program_bytes,
        Space.WORK: design.work_words * config.channels,
        Space.FRAME: design.frame_words * config.channels,
    }
    return FusedEngineManifest(
        architecture="engine",
        language="verilog",
        top=top,
        **describe_model(lowered, design.board, []),
        inputs=[_port(port, design) for port in lowered.inputs],
        outputs=[_port(port, design) for port in lowered.outputs],
        estimate=design.estimate(),
        shell=describe_shell(top, config.identity, masters(config), config.double_clock, sizes, design.board),
        engine=config.to_dict(),
        layers=list(_layers(lowered, design)),
    )


def _port(port: ModelPort, design: EngineDesign) -> EnginePort:
    maps = {each.tensor: each for each in (*design.inputs, *design.outputs)}
    stored, *lower = (maps[plane] for plane in design.planes.of(port.tensor))
    return EnginePort(
        **describe_port(port),
        **describe_tensor(port.tensor),
        space="FRAME",
        offset=stored.offset * stored.lanes,
        bytes=stored.words * stored.lanes,
        word_bytes=stored.lanes,
        fold=stored.fold,
        lower_offset=lower[0].offset * stored.lanes if lower else None,
    )


def _name_of(feature_map: FeatureMap, design: EngineDesign) -> str:
    """As the manifest's inputs and layers have it."""
    name = feature_map.tensor.name
    return design.planes.origins[name][0].name if feature_map in design.inputs else name


def _layers(lowered: Lowered, design: EngineDesign) -> Iterator[FusedLayer]:
    clocks, moved = (
        estimated_clocks(design.instructions, design.ends),
        traffic(design.instructions, design.config),
    )
    for segment, plan in enumerate(design.plans, 1):
        for layer in design.layers[plan.start : plan.stop]:
            tensor, is_output = layer.tensor, layer.result.space == Space.FRAME
            whole, byte = design.planes.origins.get(tensor.name, (tensor, None))
            described = describe_tensor(whole)
            if not (layer.is_in_model and tensor.name in design.planes.origins):
                described["tensor"] = None
            yield FusedLayer(
                name=tensor.name,
                **described,
                byte=byte,
                **describe_error(lowered, whole),
                op="+".join(type(op).__name__ for op in layer.fused) or "copy",
                reads=list(dict.fromkeys(_name_of(each, design) for each in layer.needs if not each.data)),
                macs=sum(op.macs for op in layer.fused),
                segment=segment,
                tile=(ceil_div(tensor.height, plan.grid[0]), ceil_div(tensor.width, plan.grid[1])),
                space="FRAME" if is_output else "WORK" if moved[layer]["stored_bytes"] else "BUFFER",
                traffic=moved[layer],
                estimate=clocks[layer],
            )
