"""One stored frame and onnxruntime's results for it, for the driver's self-test and the test bench."""

from math import ceil

import numpy as np

from gatewright.compiler.ir.export import value_info
from gatewright.compiler.ir.graph import Graph
from gatewright.compiler.ir.lowered import Lowered
from gatewright.compiler.ir.receptive_field import ReceptiveField
from gatewright.compiler.ir.reference import Session
from gatewright.driver.channel_blocks import write_map
from gatewright.driver.manifest import EngineManifest, Manifest
from gatewright.driver.ports import ports_of, vector_names, write_inputs
from gatewright.element_type import ElementType
from gatewright.passes.model.protos import extract

BLOCK_SIZES = (1, 4, 16, 64)
BAND_VALUES = 2**20  # of the largest layer. onnxruntime holds several 64-bit copies of it.


def vector_files(lowered: Lowered, manifest: Manifest) -> dict[str, bytes]:
    """A file for each port, with the bytes of its beats. None at all if a frame is too large."""
    graph = lowered.graph
    if not lowered.can_run_a_frame:
        return {}
    inputs, outputs = ports_of(manifest)
    random = np.random.default_rng(0)
    frames = [
        _noise((port.height, *tensor.shape[1:]), tensor.type, random)
        for tensor, port in zip(graph.inputs, inputs, strict=True)
    ]
    feeds = {
        tensor.name: np.pad(codes, ((0, port.rows - port.height), (0, 0), (0, 0)), "edge").transpose(2, 0, 1)[
            None
        ]
        for tensor, port, codes in zip(graph.inputs, inputs, frames, strict=True)
    }
    results = feeds | _in_bands(graph, _core(lowered), feeds)
    expected = [
        np.ascontiguousarray(results.pop(tensor.name)[0, :, : port.height].transpose(1, 2, 0))
        for tensor, port in zip(graph.outputs, outputs, strict=True)
    ]
    files = {
        name: port.pack(codes).tobytes()
        for name, port, codes in zip(vector_names(manifest), inputs + outputs, frames + expected, strict=True)
    }
    return files | _frame_files(manifest, frames, expected) if isinstance(manifest, EngineManifest) else files


def _frame_files(
    manifest: EngineManifest, inputs: list[np.ndarray], outputs: list[np.ndarray]
) -> dict[str, bytes]:
    """For the engine's test bench: the frame space after a run, and 255 for each byte of an output."""
    frame, is_output = np.zeros((2, manifest.shell.bytes["FRAME"]), np.uint8)
    write_inputs(manifest, frame, inputs)
    for entry, codes in zip(manifest.outputs, outputs, strict=True):
        write_map(frame, entry, codes)
        write_map(is_output, entry, np.full_like(codes, np.iinfo(codes.dtype).max))
    return {"vectors/frame.bin": frame.tobytes(), "vectors/frame_outputs.bin": is_output.tobytes()}


def _noise(shape: tuple[int, int, int], kind: ElementType, random: np.random.Generator) -> np.ndarray:
    """Noise in blocks of several sizes, side by side, so that no filter averages all of it away."""
    height, width, channels = shape
    codes = np.empty(shape, kind.dtype)
    sizes = [size for size in BLOCK_SIZES if size == 1 or 4 * size <= max(height, width)]
    for size, columns in zip(sizes, np.array_split(np.arange(width), len(sizes)), strict=True):
        blocks = random.integers(
            0, kind.high + 1, (ceil(height / size), ceil(width / size), channels), kind.dtype
        )
        codes[:, columns] = blocks[:, columns // size].repeat(size, axis=0)[:height]
    return codes


def _in_bands(graph: Graph, core: Session, feeds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What `core` gives, from bands of rows that overlap by what each row depends on."""
    if len(feeds) > 1 or any(op.needs_whole_frame for op in graph.ops):
        return core.run(feeds)
    ((name, frame),), field = feeds.items(), ReceptiveField.of(graph, 0)
    height, period = frame.shape[2], field.period
    halo = ceil((field.size + field.padding) / period + 1) * period
    affordable = BAND_VALUES * graph.inputs[0].height // max(tensor.size for tensor in graph.tensors())
    step = max(affordable // period * period, 4 * halo)
    bands: dict[str, list[np.ndarray]] = {tensor.name: [] for tensor in graph.outputs}
    for start in range(0, height, step):
        # Branches at several strides meet only at heights that differ from the frame's by whole periods.
        first, last = max(start - halo, 0), start + step + halo + height % period
        results = core.run({name: frame[:, :, first:last]})
        for tensor in graph.outputs:
            top, bottom = (int((row - first) / field.pitches[tensor]) for row in (start, start + step))
            bands[tensor.name].append(results[tensor.name][:, :, top : None if last >= height else bottom])
        if last >= height:
            break
    return {name: np.concatenate(rows, 2) for name, rows in bands.items()}


def _core(lowered: Lowered) -> Session:
    """The hardware's part of quantized.onnx."""
    inputs = [value_info(tensor, endless=True) for tensor in lowered.graph.inputs]
    outputs = [tensor.name for tensor in lowered.graph.outputs]
    return Session(extract(lowered.model, inputs, outputs), optimise=False)
