"""Quantizes a network on calibration data or on noise, and sets samples aside to measure it on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gatewright.compiler.ir.lowered import Basis
from gatewright.errors import GatewrightError
from gatewright.passes.accuracy.comparison import shuffled
from gatewright.passes.accuracy.held_out import HeldOut, affordable
from gatewright.passes.partition.network import Network
from gatewright.passes.quantize import inputs
from gatewright.passes.quantize.calibration import calibrate
from gatewright.passes.quantize.encoding import Encoding
from gatewright.passes.quantize.noise import noise_frames
from gatewright.passes.quantize.precision import PrecisionPlan, plan_precision
from gatewright.passes.quantize.quantizer import Quantized, quantize
from gatewright.passes.quantize.tiles import tile_graph
from gatewright.progress import Progress
from gatewright.vision.pictures import Preprocess, change_layout
from gatewright.vision.samples import Sample, Samples, Source

# Stretching a picture further would blur the edges that a real frame of that size has.
MAX_STRETCH = 2.0
NOISE_FRAMES, NOISE_HEADROOM = 4, 1.25
MOST_COPIES = 4
FEWEST_USUAL = 8  # samples


@dataclass(frozen=True)
class Fitted:
    network: Network  # as it was quantized, with any splits
    quantized: Quantized
    preprocess: Preprocess
    unseen: Iterable[tuple[str, Sample]]  # with their names
    basis: Basis
    split: tuple[str, ...] = ()
    seen: Iterable[Sample] = ()  # They only show what is usual in the source model's outputs.


def fit_to_noise(network: Network, preprocess: Preprocess, count: int = NOISE_FRAMES) -> Fitted:
    graph = network.graph
    encodings = [
        inputs.quantizer_encoding(quantizer)
        if (quantizer := inputs.own_quantizer(graph, entry.view.tensor))
        else inputs.later_encoding(graph, entry.view.tensor, inputs.byte_encoding(entry, preprocess))
        for entry in network.inputs
    ]
    tiles = tile_graph(graph).inputs
    calibration = calibrate(network, noise_frames(tiles, encodings, count), count)
    plan = PrecisionPlan.of(network, calibration, dict.fromkeys(calibration.lows, NOISE_HEADROOM))
    quantized = quantize(network, calibration, encodings, plan.encodings, fits_weights=False)

    def unseen() -> Iterator[tuple[str, Sample]]:
        blank = {name: np.zeros(shape, np.float32) for name, shape in network.input_shapes.items()}
        for index, frame in enumerate(
            noise_frames(tiles, encodings, min(count, affordable(network)), seed=1)
        ):
            maps = zip(network.inputs, frame, strict=True)
            sample = {entry.name: change_layout(part, "CHW", entry.layout) for entry, part in maps}
            yield f"random input {index}", blank | sample

    return Fitted(network, quantized, preprocess, unseen(), Basis.RANDOM)


def fit_to_data(
    network: Network, source: Source, preprocess: Preprocess, endless: bool, progress: Progress
) -> Fitted:
    layouts = {entry.name: entry.layout for entry in network.inputs}
    is_tiled = tile_graph(network.graph).inputs != network.graph.inputs
    stretch = MAX_STRETCH if is_tiled else np.inf
    samples = Samples(source, network.input_shapes, preprocess, layouts, stretch, endless)
    if samples.holds_pixels and preprocess.is_default and not preprocess.bit_depth:
        raise GatewrightError(
            "the calibration array holds unsigned integers, and the model takes floats. If they are pixels "
            "and it takes them divided by 255, give --std 255. If it takes them as they are, give --std 1"
        )
    held = HeldOut(samples, network)
    calibration = calibrate(network, held.fitted(progress), held.fitted_count)
    if calibration.not_finite:
        raise GatewrightError(f"the calibration data makes NaN or infinity in {calibration.not_finite[0]!r}")
    if all(map(calibration.is_blank, network.graph.inputs)):
        raise GatewrightError(
            "the calibration data is blank: give samples like those that the model will see"
        )
    is_pixels = bool(samples.pictures) or samples.holds_pixels
    preprocess = samples.preprocess
    if samples.picture_shape and not is_pixels and network.inputs[0].dtype.itemsize > 1:
        preprocess = inputs.preprocess_behind(preprocess, calibration.seen(network.graph.inputs[0]))

    encodings: list[Encoding | None] = []
    for entry, data in zip(network.inputs, calibration.inputs, strict=True):
        as_bytes = inputs.byte_encoding(entry, preprocess)
        later = inputs.later_encoding(network.graph, entry.view.tensor, as_bytes)
        if later is not as_bytes and later.is_exact:
            encodings.append(later)
        elif depth := inputs.depth_of(entry, preprocess, data if is_pixels else None):
            encodings.append(inputs.deep_encoding(entry, preprocess, depth))
        elif (
            is_pixels
            or entry.dtype.itemsize == 1
            or inputs.suits(as_bytes, calibration, entry.view.tensor.name, data)
        ):
            encodings.append(as_bytes)
        else:
            encodings.append(None)
    given = zip(network.graph.inputs, encodings, strict=True)
    exact = [tensor.name for tensor, encoding in given if encoding and not encoding.is_wide]
    plan = plan_precision(network, calibration, exact, progress)
    quantized = quantize(plan.network, plan.calibration, encodings, plan.encodings, progress=progress)

    names = samples.names if samples.pictures else [f"sample {index}" for index in range(len(samples))]
    fit = Fitted(
        plan.network,
        quantized,
        preprocess,
        ((names[i], samples[i]) for i in held.indices),
        Basis.HELD_OUT,
        plan.split,
        (samples[i] for i in held.others(FEWEST_USUAL - len(held.indices))),
    )
    if held.indices:
        return fit
    copies = shuffled([samples[0]], layouts, min(MOST_COPIES, affordable(network)))
    return replace(fit, unseen=((f"a copy of {names[0]}", copy) for copy in copies), basis=Basis.COPIES)
