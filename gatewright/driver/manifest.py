"""What `manifest.json` holds. docs/build-folder.md explains the keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil
from typing import Any, ClassVar, Literal

from gatewright.element_type import ElementType
from gatewright.vision.pictures import Preprocess, Shape
from gatewright.vision.row_layout import ChosenLayout, DenseLayout


def _check_positive(entry: object, *names: str) -> None:
    for name in names:
        if not getattr(entry, name) > 0:
            raise ValueError(f"has {getattr(entry, name)} for {name}")


@dataclass(frozen=True, kw_only=True)
class TensorEntry:
    tensor: str  # its name in quantized.onnx
    height: int
    width: int
    channels: int
    bits: int

    def __post_init__(self) -> None:
        _check_positive(self, "height", "width", "channels", "bits")

    @property
    def type(self) -> ElementType:
        return ElementType(self.bits)

    @property
    def map_shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels


@dataclass(frozen=True, kw_only=True)
class PortEntry(TensorEntry):
    name: str
    shape: Shape
    layout: str
    scale: float | list[float]
    zero_point: float | list[float]
    has_quantizer: bool = False


@dataclass(frozen=True, kw_only=True)
class LayerEntry(TensorEntry):
    op: str
    reads: list[str]
    estimate: dict[str, int]
    signal_to_error_db: float | None

    @property
    def label(self) -> str:
        return self.tensor

    @property
    def method(self) -> str:
        """How the hardware computes it, in a few words."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class StreamTensor(TensorEntry):
    values_per_beat: int
    row_scale: tuple[int, int]
    lag_rows: int
    lead_rows: int | None = None  # None in a folder of the first release

    @property
    def row_beats(self) -> int:
        return ceil(self.width * self.channels / self.values_per_beat)

    @property
    def rows_per_input_row(self) -> Fraction:
        return Fraction(*self.row_scale)


@dataclass(frozen=True, kw_only=True)
class StreamPort(PortEntry, StreamTensor):
    port: str


@dataclass(frozen=True, kw_only=True)
class StreamLayer(LayerEntry, StreamTensor):
    kernels: list[str]

    @property
    def method(self) -> str:
        return "; ".join(self.kernels)


@dataclass(frozen=True, kw_only=True)
class MemoryTensor(TensorEntry):
    space: Literal["PROGRAM", "WORK", "FRAME"]
    offset: int
    bytes: int
    word_bytes: int = 8
    fold: tuple[int, int] = (1, 1)  # the rows and columns of pixels that are stored as one
    lower_offset: int | None = None  # of the lower bytes of 16-bit codes, whose upper ones are at `offset`
    # Only format 1 has these two.
    pixels_per_word: int | None = None
    places: list[int] | None = None


@dataclass(frozen=True, kw_only=True)
class EnginePort(PortEntry, MemoryTensor):
    pass


@dataclass(frozen=True, kw_only=True)
class EngineLayer(LayerEntry):
    tensor: str | None  # type: ignore[assignment]  # None if quantized.onnx has no such tensor
    name: str
    macs: int
    tile: tuple[int, int]
    byte: int | None = None  # which of a 16-bit tensor's it makes: 1 is the upper

    @property
    def label(self) -> str:
        return self.name

    @property
    def method(self) -> str:
        return "tiles of {} x {}".format(*self.tile)


@dataclass(frozen=True, kw_only=True)
class FusedLayer(EngineLayer):
    segment: int
    space: Literal["BUFFER", "WORK", "FRAME"]
    traffic: dict[str, int]

    @property
    def method(self) -> str:
        return f"segment {self.segment}, {super().method}{', to DDR' * (self.space != 'BUFFER')}"


@dataclass(frozen=True, kw_only=True)
class StoredLayer(EngineLayer, MemoryTensor):
    """Of format 1, whose engine wrote every layer to DDR."""

    tensor: str | None  # type: ignore[assignment]


@dataclass(frozen=True)
class Estimate:
    frame_cycles: int
    interval_cycles: int
    lut: int
    ff: int
    dsp: int
    bram18: int
    uram: int

    def __post_init__(self) -> None:
        _check_positive(self, "frame_cycles", "interval_cycles")


@dataclass(frozen=True)
class Macs:
    hardware: int
    host: int


@dataclass(frozen=True)
class AccuracyEntry:
    signal_to_error_db: float
    outputs: dict[str, float]
    samples: int
    basis: str
    losses: list[dict[str, Any]]
    split: list[str]
    # The tensors of 16 bits, and the shares by which they add to the `macs` of bytes and to the maps' `bytes`
    wide: list[str] = field(default_factory=list)
    wide_cost: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Master:
    """A port into the memory."""

    name: str
    reads: bool = True
    writes: bool = False
    word_bytes: int = 8

    @property
    def protocol(self) -> str:
        """As the ports of a Zynq-7000 and of a Zynq UltraScale+ have it."""
        return "AXI3" if self.word_bytes == 8 else "AXI4"


@dataclass(frozen=True)
class MemoryModel:
    """What estimates and simulations assume of the board's DDR."""

    bytes_per_clock: float  # reads and writes together
    latency: int  # in clocks, to the first word or to a write's answer
    jump_bytes: int = 0  # what a burst costs more if it does not continue the last one of its port


@dataclass(frozen=True, kw_only=True)
class Shell:
    top: str
    identity: int
    double_clock: bool
    masters: list[Master]
    registers: dict[str, int]
    control: dict[str, int]
    status: dict[str, int]
    fault_shift: int
    faults: dict[str, str]
    bytes: dict[str, int]
    memory_model: MemoryModel
    files: list[str] = field(default_factory=list)  # its own RTL, if it is not the design's top


@dataclass(frozen=True)
class ProgramFile:
    file: str
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Deployment:
    part: str
    unsupported_ops: list[str]  # Only a folder from commit 6d87710 can have any.
    tail_inputs: list[str]
    has_vectors: bool


@dataclass(frozen=True, kw_only=True)
class BareCore(Deployment):
    link: Literal[None]


@dataclass(frozen=True, kw_only=True)
class PynqDeployment(Deployment):
    link: Literal["pynq"]
    address: int
    memory_bytes: int
    reference_mhz: float
    program: ProgramFile | None


@dataclass(frozen=True, kw_only=True)
class SerialDeployment(Deployment):
    link: Literal["serial"]
    id: int
    clock_mhz: float
    baud: int
    queue_bytes: int


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: ClassVar[int] = 1

    language: Literal["verilog", "hls"]
    top: str
    board: str
    family: Literal["xc7", "xcup", "ecp5"]
    clock_mhz: float
    budget: dict[str, int]
    preprocess: Preprocess
    input_shapes: dict[str, Shape]
    inputs: Sequence[PortEntry]
    outputs: Sequence[PortEntry]
    layers: Sequence[LayerEntry]
    macs: Macs
    host_ops: list[str]
    warnings: list[str]
    estimate: Estimate
    deployment: BareCore | PynqDeployment | SerialDeployment
    architecture_reason: str = ""
    accuracy: AccuracyEntry | None = None
    detector: DenseLayout | ChosenLayout | None = None
    detector_problem: str | None = None
    shell: Shell | None = None
    files: list[str] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_positive(self, "clock_mhz")
        if not (self.inputs and self.outputs and self.layers):
            raise ValueError("has no inputs, outputs or layers")

    @property
    def is_endless(self) -> bool:
        return False

    @property
    def layouts(self) -> dict[str, str]:
        """Of the inputs, by name."""
        return {port.name: port.layout for port in self.inputs}

    @property
    def headline(self) -> str:
        """What was built, and how fast it is."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class StreamManifest(Manifest):
    architecture: Literal["stream"]
    inputs: list[StreamPort]
    outputs: list[StreamPort]
    layers: list[StreamLayer]
    pixels_per_clock: float
    endless: bool
    row_period: int
    fifos: list[dict[str, Any]]

    @property
    def is_endless(self) -> bool:
        return self.endless

    @property
    def headline(self) -> str:
        language = "HLS C++" if self.language == "hls" else "Verilog"
        return f"a stream design in {language}, at {self.pixels_per_clock:g} pixels a clock"


@dataclass(frozen=True, kw_only=True)
class EngineManifest(Manifest):
    architecture: Literal["engine"]
    inputs: list[EnginePort]
    outputs: list[EnginePort]
    layers: Sequence[EngineLayer]
    shell: Shell = field()  # required here
    engine: dict[str, Any]

    @property
    def headline(self) -> str:
        return f"the engine {self.engine['name']!r}, with {self.engine['macs_per_clock']:,} MACs a clock"


@dataclass(frozen=True, kw_only=True)
class FusedEngineManifest(EngineManifest):
    format: ClassVar[int] = 2

    layers: list[FusedLayer]


@dataclass(frozen=True, kw_only=True)
class FirstEngineManifest(EngineManifest):
    layers: list[StoredLayer]
