"""The integer graph as it grows, beside the calibration data at its frontier."""

from dataclasses import dataclass, field
from functools import cached_property, singledispatch

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.layers import Activation
from gatewright.compiler.ir.use_def import UseDef
from gatewright.passes.partition.network import Network
from gatewright.passes.quantize.encoding import Encoding, QuantizedTensor
from gatewright.passes.quantize.execute import run_op
from gatewright.passes.quantize.ranges import after_norms


@dataclass
class State:
    network: Network
    planned: dict[Tensor, Encoding]  # by float tensor
    fits_weights: bool = True  # or else rounds them to nearest, which is quicker
    ops: list[Op] = field(default_factory=list)
    coded: dict[Tensor, QuantizedTensor] = field(default_factory=dict)  # by float tensor
    real: dict[Tensor, np.ndarray] = field(default_factory=dict)  # calibration data, by float tensor
    codes: dict[Tensor, np.ndarray] = field(default_factory=dict)  # the same, by integer tensor

    narrowed: dict[tuple[Tensor, bytes], Tensor] = field(default_factory=dict)  # by 16-bit tensor and bias
    rounded: list[str] = field(default_factory=list)  # layers that round more than the source model does

    @cached_property
    def uses(self) -> UseDef:
        return UseDef(self.network.graph)

    @cached_property
    def undoes_errors(self) -> bool:
        """Whether a layer's fit may also undo the errors before it. That takes many independent pixels.

        In a transformer, attention moves all tokens of a picture alike, so the fit would follow chance.
        """
        normalised = after_norms(self.network.graph)
        return not any(isinstance(self.uses.producer(tensor), layers.MatMul) for tensor in normalised)

    def emit(self, op: Op, encoding: Encoding) -> QuantizedTensor:
        result = op.output
        self.codes[result] = run_op(op, [self.codes[tensor] for tensor in op.inputs], self.network.opset)
        self.ops.append(op)
        return QuantizedTensor(result, encoding)

    def encoding_for(self, layer: Op) -> Encoding:
        """The source model's own, or the planned one."""
        activation = layer.activation if isinstance(layer, layers.Scaled) else Activation()
        if rounding := layers.rounding_of(layer):
            return Encoding.of_rounding(rounding, layer.output.channels).for_activation(activation)
        planned = self.planned[layer.output]
        if planned.is_wide:
            return planned.for_activation(activation)
        if all(layers.is_uniform(planned.code_of(bound)) for bound in (activation.low, activation.high)):
            return planned
        # Scales shared with another layer's channels would need a clip of their own each.
        return Encoding.spanning(*np.clip(planned.bounds, activation.low, activation.high))

    def name_after(self, source: QuantizedTensor) -> str:
        return self.network.fresh_name(source.tensor.name)

    def copy(self, source: QuantizedTensor) -> QuantizedTensor:
        """The same codes under another name."""
        every = np.arange(source.tensor.channels)
        return self.emit(
            ops.SelectChannels(self.name_after(source), (source.tensor,), every), source.encoding
        )


@singledispatch
def quantize_layer(layer: Op, state: State) -> QuantizedTensor:
    """Emits the integer ops for a float layer. Each kind of layer registers a rule."""
    raise NotImplementedError
