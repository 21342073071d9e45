"""An hls4ml model as the integer graph, with the meaning that its types have in hls4ml's C simulation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gatewright.compiler.ir import ops
from gatewright.compiler.ir.graph import Graph, Tensor
from gatewright.compiler.ir.lowered import Lowered
from gatewright.compiler.ir.ops import Window
from gatewright.compiler.ir.use_def import trimmed_graph
from gatewright.element_type import UINT8, ElementType
from gatewright.errors import GatewrightError
from gatewright.hls4ml_bridge.fixed import CodeRange, Fixed, Sums
from gatewright.hls4ml_bridge.ports import Hls4mlPort, wrap
from gatewright.hls4ml_bridge.qonnx_graph import InexactError

NEEDS_CODES = f"a type of {UINT8.bits} bits or fewer"


def from_hls4ml(model: Any) -> Lowered:
    reader = _Reader(model)
    for layer in model.get_layers():
        try:
            reader.read(layer)
        except InexactError as error:
            raise GatewrightError(
                f"Gatewright cannot take {layer.class_name} {layer.name!r} exactly: {error}."
            ) from None
    outputs = list(map(reader.output, model.outputs, model.get_output_variables(), strict=True))
    graph = trimmed_graph(reader.graph.inputs, reader.graph.ops, (entry.codes.tensor for entry in outputs))
    return wrap(graph, [reader.inputs[name] for name in model.inputs], outputs)


def _type(variable: Any) -> Fixed:
    return Fixed.of(variable.type.precision)


def _weights(layer: Any, name: str) -> np.ndarray:
    """hls4ml writes them as decimals, which C++ then casts."""
    variable = layer.get_weights(name)
    return _type(variable).cast(np.array([float(text) for text in variable])).reshape(variable.shape)


def _whole(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as whole numbers, and the largest power of two that they count."""
    numerators = (values * 2.0**40).astype(np.int64)
    common = np.bitwise_or.reduce(numerators, axis=1)
    units = np.where(common, common & -common, (common & -common).max(initial=1))
    return numerators // units[:, None], units * 2.0**-40


def _window(layer: Any, kernel: str) -> Window:
    def pair(first: str, second: str, default: int) -> tuple[int, int]:
        return int(layer.get_attr(first, default)), int(layer.get_attr(second, default))

    pads = pair("pad_top", "pad_left", 0) + pair("pad_bottom", "pad_right", 0)
    if max(*pair("dilation_height", "dilation_width", 1), layer.get_attr("dilation", 1)) > 1:
        raise InexactError("it is dilated")
    return Window(
        pair(f"{kernel}_height", f"{kernel}_width", 1), pair("stride_height", "stride_width", 1), pads=pads
    )


class _Reader:
    def __init__(self, model: Any) -> None:
        self.model, self.graph = model, Graph()
        self.values: dict[str, CodeRange | Sums] = {}  # by hls4ml's name of the variable
        self.inputs: dict[str, Hls4mlPort] = {}
        self.orders: dict[str, tuple[int, ...]] = {}  # of variables that are their values transposed
        self.on_host: set[str] = set()
        self.handlers: dict[str, Callable[..., CodeRange | Sums]] = {
            **dict.fromkeys(("Conv1D", "Conv2D", "DepthwiseConv1D", "DepthwiseConv2D", "Dense"), self._conv),
            **dict.fromkeys(("BatchNormalization", "ApplyAlpha"), self._affine),
            **dict.fromkeys(("Pooling1D", "Pooling2D"), self._pool),
            **dict.fromkeys(("ZeroPadding1D", "ZeroPadding2D"), self._pad),
            "Activation": self._activation,
            "Merge": self._merge,
            "Concatenate": self._concatenate,
            "Resize": self._resize,
            "Reshape": self._reshape,
            "Transpose": self._transpose,
        }

    def read(self, layer: Any) -> None:
        if layer.class_name == "Input":
            self._enter(layer)
        if layer.name in self.on_host:
            return
        if (
            layer.class_name not in self.handlers
            or layer.get_attr("data_format", "channels_last") != "channels_last"
        ):
            raise InexactError(f"it takes, with channels last, only {', '.join(self.handlers)}")
        if self.orders.keys() & set(layer.inputs) and layer.class_name not in ("Reshape", "Transpose"):
            raise InexactError(
                "it follows a Transpose, which may only begin or end the model, or be flattened"
            )
        value = self.handlers[layer.class_name](layer, *(self.values[name] for name in layer.inputs))
        self.values[layer.outputs[0]] = (
            value if layer.class_name == "Reshape" else self._cast(value, _type(layer.get_output_variable()))
        )
        if layer.outputs[0] in self.model.outputs:
            self._codes(self.values[layer.outputs[0]], "an output of the model")

    def output(self, name: str, variable: Any) -> Hls4mlPort:
        """A port has a tensor of its own."""
        codes = self._codes(self.values[name])
        copy = self._moved(codes, ops.SelectChannels, np.arange(codes.tensor.channels))
        return Hls4mlPort(variable, copy, self._order(name, variable))

    def _order(self, name: str, variable: Any) -> tuple[int, ...]:
        return self.orders.get(name, tuple(range(len(variable.shape))))

    def _name(self) -> str:
        return f"codes{len(self.graph.inputs) + len(self.graph.ops)}"

    def _enter(self, first: Any) -> None:
        """The host takes the transposes after an input, and a quantizer that narrows it."""
        layer, variable = first, first.get_output_variable()
        self.on_host.add(first.name)
        casts, axes = [_type(variable)], np.arange(len(variable.shape))
        while (
            len(readers := layer.get_output_nodes()) == 1 and readers[0].outputs[0] not in self.model.outputs
        ):
            if readers[0].class_name == "Transpose":
                axes = axes[list(readers[0].get_attr("perm"))]
            elif casts[-1].is_narrow or readers[0].get_attr("activation") not in ("linear", "relu"):
                break
            elif readers[0].get_attr("activation") == "relu":
                casts.append(replace(casts[-1], least=0, saturates=True))
            layer = readers[0]
            casts.append(_type(layer.get_output_variable()))
            self.on_host.add(layer.name)
        kind = casts[-1]
        if not kind.is_narrow or len(axes) > 3:
            raise InexactError(f"an input needs up to three axes and {NEEDS_CODES}, not {kind.text}")
        height, width, channels = map(int, (1, 1, *layer.get_output_variable().shape)[-3:])
        tensor = Tensor(self._name(), height, width, channels, ElementType.holding(0, kind.most - kind.least))
        self.graph.inputs.append(tensor)
        codes = self.values[layer.outputs[0]] = CodeRange(tensor, kind.step, -kind.least)
        self.inputs[first.outputs[0]] = Hls4mlPort(variable, codes, tuple(np.argsort(axes).tolist()), casts)

    def _codes(self, value: CodeRange | Sums, role: str = "its input") -> CodeRange:
        if isinstance(value, Sums):
            raise InexactError(f"{role} needs {NEEDS_CODES}")
        return value

    def _sum(self, terms: list[CodeRange], gains: list[Any]) -> Sums:
        channels, tensors = terms[0].tensor.channels, tuple(term.tensor for term in terms)
        scales = np.array(
            [np.broadcast_to(gain * term.step, channels) for gain, term in zip(gains, terms, strict=True)]
        )
        weights, steps = _whole(scales.T)
        offsets = -np.array([term.zero for term in terms]) @ scales
        return Sums(lambda scaling: ops.Add(self._name(), tensors, scaling, weights.T), steps, offsets)

    def _as_sums(self, value: CodeRange | Sums) -> Sums:
        return value if isinstance(value, Sums) else self._sum([value], [1.0])

    def _cast(self, value: CodeRange | Sums, kind: Fixed) -> CodeRange | Sums:
        sums = self._as_sums(value)
        if isinstance(value, CodeRange) and sums.is_on_grid(kind.step) and sums.fits(kind):
            return value
        if not kind.is_narrow:
            return sums.through(kind)
        return CodeRange(self.graph.add(sums.rounded(kind)), kind.step, -kind.least)

    def _accumulated(self, layer: Any, sums: Sums) -> Sums:
        kind = Fixed.of(layer.get_attr("accum_t").precision)
        if not (sums.is_on_grid(kind.step) and sums.fits(kind)):
            raise InexactError(
                f"its accumulator {kind.text} can round or overflow. Leave that type on 'auto'"
            )
        return sums

    def _conv(self, layer: Any, value: CodeRange | Sums) -> Sums:
        source, weights = self._codes(value), _weights(layer, "weight")
        window, channels = _window(layer, "filt"), source.tensor.channels
        groups = channels if layer.class_name.startswith("Depthwise") else 1
        kernels = weights.reshape(window.taps, channels // groups, -1).transpose(2, 1, 0)
        whole, steps = _whole(kernels.reshape(len(kernels), -1))
        if whole.min() < -128 or whole.max() > 127:
            raise InexactError(f"its weights need {NEEDS_CODES}")
        fields = (
            whole.reshape(len(whole), -1, *window.kernel).astype(np.int8),
            np.full(channels, source.zero),
            window,
            groups,
        )
        sums = Sums(
            lambda scaling: ops.Conv(self._name(), (source.tensor,), scaling, *fields),
            steps * source.step,
            _weights(layer, "bias").ravel(),
        )
        return self._accumulated(layer, sums)

    def _affine(self, layer: Any, value: CodeRange | Sums) -> Sums:
        gain, bias = (_weights(layer, name).ravel() for name in ("scale", "bias"))
        channels = len(self._as_sums(value).steps)
        if any(
            len(each) != channels and (each.reshape(-1, channels) != each[:channels]).any()
            for each in (gain, bias)
        ):
            raise InexactError("it differs from pixel to pixel")
        gain, bias = gain[:channels], bias[:channels]
        if isinstance(value, CodeRange):
            sums = self._sum([value], [gain])
            return replace(sums, offsets=sums.offsets + bias)
        if not value.is_linear or (np.frexp(gain)[0] != 0.5).any():
            raise InexactError(f"unless it scales by powers of two, its input needs {NEEDS_CODES}")
        return replace(value, steps=value.steps * gain, offsets=value.offsets * gain + bias)

    def _activation(self, layer: Any, value: CodeRange | Sums) -> CodeRange | Sums:
        name = layer.get_attr("activation").lower()
        if name not in ("linear", "relu"):
            raise InexactError(f"it takes the activations linear and relu, not {name}")
        sums = self._as_sums(value)
        return value if name == "linear" else replace(sums, low=max(sums.low, 0), high=max(sums.high, 0))

    def _merge(self, layer: Any, *values: CodeRange | Sums) -> Sums:
        terms, name = list(map(self._codes, values)), layer.get_attr("op").lower()
        if name not in ("add", "subtract") or terms[0].tensor.shape != terms[1].tensor.shape:
            raise InexactError(f"it adds and subtracts tensors of one shape, and this is a {name}")
        return self._sum(terms, [1.0, -1.0 if name == "subtract" else 1.0])

    def _moved(self, value: CodeRange | Sums, kind: Callable[..., Any], *fields: Any) -> CodeRange:
        source = self._codes(value)
        return replace(source, tensor=self.graph.add(kind(self._name(), (source.tensor,), *fields)))

    def _pool(self, layer: Any, value: CodeRange | Sums) -> CodeRange:
        window = _window(layer, "pool")
        if layer.get_attr("pool_op") != "Max" or any(window.pads):
            raise InexactError("it takes only max pools without padding")
        self._accumulated(layer, self._as_sums(value))
        return self._moved(value, ops.MaxPool, window)

    def _pad(self, layer: Any, value: CodeRange | Sums) -> CodeRange:
        source = self._codes(value)
        return self._moved(
            source, ops.Im2col, _window(layer, "filt"), np.full(source.tensor.channels, source.zero)
        )

    def _resize(self, layer: Any, value: CodeRange | Sums) -> CodeRange:
        before, after = self._codes(value).tensor.shape[:2], (1, *layer.get_output_variable().shape)[-3:-1]
        block, rest = np.divmod(after, before)
        if layer.get_attr("algorithm") != "nearest" or rest.any():
            raise InexactError("it takes only nearest upsampling by whole factors")
        return self._moved(value, ops.Upsample, tuple(block.tolist()))

    def _reshape(self, layer: Any, value: CodeRange | Sums) -> CodeRange:
        if len(layer.get_output_variable().shape) > 1:
            raise InexactError("it takes only a reshape that flattens")
        flat = self._moved(value, ops.Flatten)
        if not (order := self.orders.get(layer.inputs[0])):
            return flat
        places = np.arange(flat.tensor.channels).reshape(self._codes(value).tensor.shape[-len(order) :])
        return self._moved(flat, ops.SelectChannels, places.transpose(order).ravel())

    def _transpose(self, layer: Any, value: CodeRange | Sums) -> CodeRange:
        before = self._order(layer.inputs[0], layer.get_input_variable())
        if (order := tuple(before[axis] for axis in layer.get_attr("perm"))) != tuple(sorted(order)):
            self.orders[layer.outputs[0]] = order
        return self._codes(value)

    def _concatenate(self, layer: Any, *values: CodeRange | Sums) -> CodeRange:
        variable = layer.get_output_variable()
        if layer.get_attr("axis") not in (-1, len(variable.shape)):
            raise InexactError("it joins only channels")
        parts = list(map(self._codes, values))
        if len({(part.step, part.zero) for part in parts}) > 1:
            if not (kind := _type(variable)).is_narrow:
                raise InexactError(f"its inputs need one type, or its result {NEEDS_CODES}")
            parts = [
                CodeRange(self.graph.add(self._as_sums(part).rounded(kind)), kind.step, -kind.least)
                for part in parts
            ]
        return replace(
            parts[0], tensor=self.graph.add(ops.Concat(self._name(), tuple(part.tensor for part in parts)))
        )
