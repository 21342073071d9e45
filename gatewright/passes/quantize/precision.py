"""Plans each tensor's encoding: finer where the outputs suffer from rounding, and wider where they do not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from gatewright.compiler.ir.graph import Graph, Tensor
from gatewright.compiler.ir.layers import Activation, Function, MatMul, Product
from gatewright.compiler.ir.onnx_builder import OnnxBuilder
from gatewright.compiler.ir.use_def import UseDef, trimmed_graph
from gatewright.passes.model.protos import session_of
from gatewright.passes.partition.network import Network
from gatewright.passes.quantize import splitting, widening
from gatewright.passes.quantize.bending import bend_means
from gatewright.passes.quantize.calibration import Calibration
from gatewright.passes.quantize.encoding import Encoding
from gatewright.passes.quantize.ranges import SURE_LOGIT, after_norms, choose_ranges, is_final, is_probability
from gatewright.passes.quantize.readers import host_readers
from gatewright.passes.quantize.sensitivity import Sensitivity, last_sums
from gatewright.passes.quantize.sharing import choose_encodings
from gatewright.passes.quantize.tiles import tile_graph
from gatewright.progress import Progress

# Noise is a ratio of powers at the hardware's outputs.
TOLERATED_NOISE = 10**-1.9  # Above it, the loudest sources are split.
WORTH_SPLITTING = 10**-2.5  # from one tensor
PROBED_CANDIDATES = 6  # The first ones, since rounding weighs most where few channels carry the picture.
MOST_GROWTH = 1.4  # of the multiply-accumulates, and of the values in all layers
# The noise up to which a detector's ranges widen, after calibration with and without sure detections.
NOISE_WITH_DETECTIONS, NOISE_WITHOUT = 10**-3.0, 10**-2.0
FEWEST_DETECTIONS, RARE_LOGIT = 3, -2.0
WIDENING_SAMPLES = 32  # where they are quick. A vector has one value of each channel, where a map has many.
ROUNDING_POWER, FEWEST_QUIET = 1 / 12, 0.1  # in squared steps, and as a share of the samples
STAGES, MOST_HEADROOM = 4, 3.0


@dataclass(frozen=True)
class PrecisionPlan:
    network: Network
    calibration: Calibration
    encodings: dict[Tensor, Encoding]
    split: tuple[str, ...] = ()  # tensors with two codes for each value

    @staticmethod
    def of(network: Network, calibration: Calibration, headroom: Mapping[str, float]) -> PrecisionPlan:
        ranges = choose_ranges(network, calibration, headroom)
        plan = PrecisionPlan(
            network, calibration, choose_encodings(network.graph, ranges, network.most_tables)
        )
        return plan.widened(widening.always_wide(network))

    def widened(self, names: Collection[str]) -> PrecisionPlan:
        return replace(self, encodings=widening.widened(self.network.graph, self.encodings, names))


def plan_precision(
    network: Network, calibration: Calibration, exact_inputs: Collection[str], progress: Progress
) -> PrecisionPlan:
    """`exact_inputs` are those that 8 bits hold as they are."""
    plan = PrecisionPlan.of(
        *((network, calibration) if network.is_quantized else bend_means(network, calibration)), {}
    )
    network, calibration = plan.network, plan.calibration
    if network.is_quantized or len(network.graph.ops) < 2 or not last_sums(network.graph):
        return plan
    progress("measuring what rounding costs")
    probe = Sensitivity(tile_graph(network.graph), plan.encodings, calibration.inputs, network.opset)
    noise = probe.noise(probe.maps)
    if noise > TOLERATED_NOISE and not network.most_tables and not network.is_frugal:
        plan = _with_splits(plan, probe)
    elif noise <= TOLERATED_NOISE and (headroom := _headroom(network, calibration, probe, noise)):
        plan = PrecisionPlan.of(network, calibration, headroom)
    return plan if network.is_frugal else _with_wide_tensors(plan, exact_inputs)


def _with_wide_tensors(plan: PrecisionPlan, exact_inputs: Collection[str]) -> PrecisionPlan:
    """A convolutional network has splits, which cost less. It is widened only to save it from ruin."""
    graph = tile_graph(plan.network.graph)
    is_recurrent = any(isinstance(layer, Product) and layer.output.pixels == 1 for layer in graph.ops)
    is_composed = is_recurrent or after_norms(graph) or any(isinstance(layer, MatMul) for layer in graph.ops)
    calibration, quiet = plan.calibration, _quiet_tiles(plan, exact_inputs)
    if quiet:
        calibration = replace(calibration, inputs=[data[quiet] for data in calibration.inputs])
    probe = Sensitivity(graph, plan.encodings, calibration.inputs, plan.network.opset, WIDENING_SAMPLES)
    wide = {tensor.name for tensor, encoding in plan.encodings.items() if encoding.is_wide}
    names = [name for name in probe.tensors if name not in wide and name not in exact_inputs]
    chosen = widening.worth_widening(graph, probe, names, 0 if is_composed or quiet else widening.RUINOUS)
    # The weights are then fitted to the quiet tiles too. A bias that suits the loud ones would drown them.
    return replace(plan.widened(chosen), calibration=calibration) if chosen else plan


def _quiet_tiles(plan: PrecisionPlan, exact_inputs: Collection[str]) -> list[int]:
    """Those that 8 bits would drown, if whole samples are like that: a whisper, or a dark picture."""
    calibration = plan.calibration
    found = np.zeros(len(calibration.inputs[0]), bool)

    def are_quiet(variances: np.ndarray, tensor: Tensor) -> np.ndarray:
        power = (variances / np.square(plan.encodings[tensor].scale)).mean(axis=1)
        return (power > 0) & (power * widening.AMPLE < ROUNDING_POWER)

    for tensor, data, spreads in zip(
        plan.network.graph.inputs, calibration.inputs, calibration.spreads, strict=True
    ):
        if tensor.name not in exact_inputs and are_quiet(spreads, tensor).mean() >= FEWEST_QUIET:
            found |= are_quiet(data.var(axis=(2, 3)), tensor)
    return np.flatnonzero(found).tolist()


def _with_splits(plan: PrecisionPlan, probe: Sensitivity) -> PrecisionPlan:
    network, calibration = plan.network, plan.calibration
    noises = {
        candidate.result.name: probe.noise({layer.name for layer in candidate.layers})
        for candidate in splitting.candidates(network.graph)[:PROBED_CANDIDATES]
    }
    names, changed = list[str](), set[str]()
    for name in sorted(noises, key=noises.__getitem__, reverse=True):
        found = [each for each in splitting.candidates(network.graph) if each.result.name == name]
        if not found or noises[name] < WORTH_SPLITTING:
            continue
        wider = splitting.split(network, found[0], splitting.core_of(_sums(network, calibration, found[0])))
        if (_size(wider.graph) <= MOST_GROWTH * _size(plan.network.graph)).all():
            changed |= {layer.name for layer in wider.graph.ops if layer not in network.graph.ops}
            network, names = wider, [*names, name]
    if not names:
        return plan
    return replace(PrecisionPlan.of(network, calibration.updated(network, changed), {}), split=tuple(names))


def _size(graph: Graph) -> np.ndarray:
    return np.array([graph.macs, sum(tensor.size for tensor in graph.tensors())])


def _sums(network: Network, calibration: Calibration, candidate: splitting.Candidate) -> np.ndarray:
    """The candidate's convolution on the calibration tiles, before its activation."""
    graph, builder = network.graph, OnnxBuilder(network.taken_names)
    sized = tile_graph(graph)
    conv = next(layer for layer in sized.ops if layer.name == candidate.conv.name)
    for layer in trimmed_graph([], sized.ops, conv.inputs).ops:
        builder.node("Identity", layer.to_onnx(builder), output=layer.name)
    result = replace(conv, activation=Activation()).to_onnx(builder)  # type: ignore[call-arg]
    feeds = [
        {tensor.name: part[None] for tensor, part in zip(graph.inputs, tile, strict=True)}
        for tile in zip(*calibration.inputs, strict=True)
    ]
    session = session_of(builder, feeds[0], [result], network.opset)
    return np.concatenate([values[result] for values in session.run_all(feeds)])


def _headroom(
    network: Network, calibration: Calibration, probe: Sensitivity, noise: float
) -> dict[str, float]:
    """What a detector finds drives its features far beyond the background, and the data may not show it."""
    peaks = [
        calibration.highs[name][:, is_rare].max(axis=1)
        for name, is_score in _score_channels(network).items()
        if name in probe.exact
        and (is_rare := is_score & (probe.exact[name].mean(axis=(0, 2, 3)) < RARE_LOGIT)).any()
    ]
    if not peaks:
        return {}
    detections = np.count_nonzero(np.max(peaks, axis=0) > SURE_LOGIT)
    spare = (NOISE_WITH_DETECTIONS if detections >= FEWEST_DETECTIONS else NOISE_WITHOUT) - noise
    stages = (
        [stage.tolist() for stage in np.array_split(probe.maps, STAGES) if len(stage)] if spare > 0 else []
    )
    headroom: dict[str, float] = {}
    for stage in stages:
        factor = np.sqrt(1 + spare / len(stages) / max(probe.noise(stage), 1e-12))
        headroom |= dict.fromkeys(stage, min(float(factor), MOST_HEADROOM))
    return headroom


def _score_channels(network: Network) -> dict[str, np.ndarray]:
    """For each map of logits, the channels that become probabilities."""
    users = UseDef(network.graph).users
    found = {
        tensor: np.array([bool(ops & {"Sigmoid", "Softmax"}) for ops in readers])
        for tensor, readers in host_readers(network).items()
    }
    for layer in network.graph.ops:
        if isinstance(layer, Function) and is_final(layer, users) and is_probability(layer, network.opset):
            found[layer.inputs[0]] = np.ones(layer.output.channels, bool)
    return {tensor.name: channels for tensor, channels in found.items() if tensor.pixels > 1}
