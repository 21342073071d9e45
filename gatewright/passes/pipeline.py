"""The whole way from a user's model to the integer IR."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gatewright.compiler.ir.layers import is_uniform
from gatewright.compiler.ir.lowered import Lowered, ModelPort
from gatewright.compiler.ir.reference import Session
from gatewright.errors import GatewrightError
from gatewright.passes.accuracy.fitting import fit_to_data, fit_to_noise
from gatewright.passes.accuracy.measure import measure
from gatewright.passes.base import Dumps
from gatewright.passes.model.load import ModelSource, load_model
from gatewright.passes.options import Options
from gatewright.passes.partition import endless
from gatewright.passes.partition.assemble import float_model, tail_model
from gatewright.passes.partition.host_split import Split, refusal, split_model
from gatewright.passes.partition.network import Boundary, Network
from gatewright.passes.prepare import preparation
from gatewright.passes.quantize import inputs
from gatewright.passes.quantize.encoding import QuantizedTensor
from gatewright.passes.quantize.quantizer import Quantized
from gatewright.passes.rewrite import REWRITES
from gatewright.progress import Progress, silent
from gatewright.vision.pictures import Preprocess
from gatewright.vision.samples import Source

AMPLE_DB = 30.0  # A model that has this much without splits is not worth their cycles.


def lower(
    model: ModelSource,
    calibration: Source | None = None,
    options: Options | None = None,
    progress: Progress = silent,
) -> Lowered:
    """Import, rewrite and quantize a model. One that is quantized already needs no calibration data."""
    options = options or Options()
    dumps = Dumps(options.dump_dir)
    progress("importing the model")
    split = build_network(model, options, dumps)
    if split.refused:
        raise refusal(split.refused)
    network = replace(split.network, most_tables=options.most_tables, is_frugal=options.is_frugal)
    preprocess = _preprocess_for(network, options.preprocess)
    if calibration is not None:
        fit = fit_to_data(network, calibration, preprocess, options.endless, progress)
    elif network.is_quantized:
        fit = fit_to_noise(network, preprocess)
    else:
        raise GatewrightError(
            "a float model needs calibration data: give --calib a folder of pictures or an .npy"
        )
    network, quantized = fit.network, fit.quantized
    dumps.write("integer", f"{quantized.graph}\n")
    result = quantized.model(network)
    progress("measuring the error")
    accuracy = measure(network, quantized, result, list(fit.unseen), fit.basis, fit.seen)
    if fit.split and accuracy.decibels > AMPLE_DB:
        # Splits are chosen by the noise ahead of the float tail, which may hardly reach the outputs.
        plain = lower(model, calibration, replace(options, is_frugal=True), progress)
        if plain.accuracy and plain.accuracy.decibels > AMPLE_DB:
            return plain
    if options.endless:
        endless.open_height(result, network)
    dumps.write("quantized", result)
    return Lowered(
        quantized.graph,
        result,
        [
            _port(entry, coded, inputs.is_quantized_first(network.graph, entry.view.tensor))
            for entry, coded in zip(network.inputs, quantized.inputs, strict=True)
        ],
        [_port(*pair) for pair in zip(network.outputs, quantized.outputs, strict=True)],
        split.hardware_macs,
        split.host_macs,
        [node.op_type for node in network.tail],
        accuracy,
        network.input_shapes,
        fit.preprocess,
        list(_warnings(network, quantized, calibration is not None)),
        network.source,
        quantized.rounded,
        fit.split,
    )


def _warnings(network: Network, quantized: Quantized, is_calibrated: bool) -> Iterator[str]:
    if network.is_quantized and quantized.rounded:
        names = ", ".join(map(repr, dict.fromkeys(quantized.rounded)))
        advice = (
            "" if is_calibrated else " Their ranges are guessed from noise: give --calib to measure them."
        )
        yield f"These layers are float in the model, so they are rounded and not exact: {names}.{advice}"


def build_network(source: ModelSource, options: Options, dumps: Dumps) -> Split:
    """Everything that needs no data. Unless a node is refused, the network is ready to quantize."""
    model = load_model(source)
    for step in preparation(options.input_shape):
        model = step(model)
        dumps.write(step.name, model)
    split = split_model(model, options.cut)
    network = split.network
    if options.endless and network.graph.ops:
        split.refused += endless.whole_frame_nodes(network)
    if split.refused:
        return split
    # A few standard operators have no kernel in onnxruntime. Its message names the node.
    Session(tail := tail_model(network), optimise=False, threads=1)
    split.refused += options.refused_in_tail(tail) if options.refused_in_tail else []
    if split.refused:
        return split
    if dumps:
        dumps.write("import", float_model(network))
    for rewrite in REWRITES:
        network = rewrite.apply(network)
        if dumps:
            dumps.write(rewrite.name, float_model(network))
    return replace(split, network=network)


def _preprocess_for(network: Network, asked: Preprocess) -> Preprocess:
    """A model that takes bytes takes the pixels themselves, unless the user says otherwise."""
    dtype = network.inputs[0].dtype
    if dtype.itemsize > 1 or (asked.mean, asked.std) != (Preprocess.mean, Preprocess.std):
        return asked
    return replace(asked, mean=(128 if dtype == np.int8 else 0,), std=(1,))


def _port(entry: Boundary, coded: QuantizedTensor, has_quantizer: bool = False) -> ModelPort:
    scale, zero = (
        tuple((values[:1] if is_uniform(values) else values).astype(np.float32).tolist())
        for values in (coded.encoding.scale, coded.encoding.zero + 0.0)
    )
    return ModelPort(entry.name, entry.view.shape, entry.layout, coded.tensor, scale, zero, has_quantizer)
