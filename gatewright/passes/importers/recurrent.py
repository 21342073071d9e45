"""LSTM and GRU, unrolled into the layers of each step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gatewright.compiler.ir import layers, ops
from gatewright.compiler.ir.graph import Tensor
from gatewright.passes.importers.axes import channel_axis, numbered
from gatewright.passes.importers.importer import Importer, imports
from gatewright.passes.importers.node import SourceNode, UnsupportedError
from gatewright.passes.importers.view import View

LONGEST_SEQUENCE = 64
State = Tensor | None  # None is all zeros


@dataclass(frozen=True)
class Cell:
    """One direction's layers. Weights and biases are [gate, output, ...], in ONNX's order of gates."""

    importer: Importer
    inputs: np.ndarray
    recurrent: np.ndarray
    input_bias: np.ndarray
    recurrent_bias: np.ndarray

    def dense(self, values: Tensor, weights: np.ndarray, bias: np.ndarray) -> Tensor:
        return self.importer.add(layers.Conv, values, weights[:, :, None, None], bias=bias)

    def function(self, name: str, values: Tensor) -> Tensor:
        return self.importer.add(layers.Function, values, lambda onnx, given: onnx.node(name, given))

    def sum(self, *terms: Tensor, **fields: Any) -> Tensor:
        return self.importer.add(layers.Sum, terms, **fields)

    def product(self, *factors: Tensor) -> Tensor:
        return self.importer.add(layers.Product, factors)

    def gate(self, index: int, name: str, given: Tensor, hidden: State) -> Tensor:
        """The input and the state share one sum, so neither part is rounded by itself."""
        values, weights = given, self.inputs[index]
        if hidden:
            values, weights = (
                self.importer.add(ops.Concat, [given, hidden]),
                np.hstack([weights, self.recurrent[index]]),
            )
        return self.function(
            name, self.dense(values, weights, self.input_bias[index] + self.recurrent_bias[index])
        )

    def lstm(self, given: Tensor, hidden: State, cell: State) -> tuple[Tensor, Tensor]:
        new = self.product(self.gate(0, "Sigmoid", given, hidden), self.gate(3, "Tanh", given, hidden))
        cell = self.sum(self.product(self.gate(2, "Sigmoid", given, hidden), cell), new) if cell else new
        return self.product(self.gate(1, "Sigmoid", given, hidden), self.function("Tanh", cell)), cell

    def gru(self, given: Tensor, hidden: State, resets_last: bool) -> Tensor:
        update, reset = (self.gate(index, "Sigmoid", given, hidden) for index in (0, 1))
        if not resets_last:
            new = self.gate(2, "Tanh", given, hidden and self.product(reset, hidden))
        else:
            if hidden:
                recalled = self.product(reset, self.dense(hidden, self.recurrent[2], self.recurrent_bias[2]))
            else:
                recalled = self.importer.add(layers.Affine, reset, gain=self.recurrent_bias[2])
            new = self.function(
                "Tanh", self.sum(self.dense(given, self.inputs[2], self.input_bias[2]), recalled)
            )
        if not hidden:
            return self.sum(new, self.product(update, new), subtracts=True)
        return self.sum(new, self.product(update, self.sum(hidden, new, subtracts=True)))


@imports("LSTM", "GRU")
def recurrent(importer: Importer, node: SourceNode) -> list[View]:
    """From a state of zeros, over up to 64 steps, each of which becomes Convs, Lookups, Adds and Muls."""
    view = importer.view(node.inputs[0])
    steps, batch, features = view.shape
    _check(node, steps, batch)
    inputs, weights = node.constant(1, "W").astype(np.float64), node.constant(2, "R").astype(np.float64)
    directions, _, size = weights.shape
    biases = np.zeros(2 * weights[..., 0].size) if node.optional(3, "B") is None else node.constant(3, "B")
    biases = biases.astype(np.float64).reshape(directions, 2, -1, size)
    is_reversed = node.choice("direction", "forward", "reverse", "bidirectional") == "reverse"
    resets_last = bool(node.attribute("linear_before_reset"))
    whole = importer.arrange(view.reshaped((1, steps * features)), "NC")
    given = [importer.select(whole, step * features + np.arange(features)) for step in range(steps)]

    outputs: dict[tuple[int, int], Any] = {}
    lasts: list[Any] = []
    for way in range(directions):
        cell = Cell(
            importer,
            inputs[way].reshape(-1, size, features),
            weights[way].reshape(-1, size, size),
            *biases[way],
        )
        state: tuple[State, ...] = None, None
        for step in range(steps)[:: -1 if way or is_reversed else 1]:
            state = (
                cell.lstm(given[step], *state)
                if node.op_type == "LSTM"
                else (cell.gru(given[step], state[0], resets_last),)
            )
            outputs[step, way] = state[0]
        lasts.append(state)

    # The steps become columns again, so that a layer after this one shares its weights among them.
    sequence = importer.joined([outputs[key] for key in sorted(outputs)])
    sequence = importer.add(ops.DepthToSpace, sequence, (1, steps)) if steps > 1 else sequence
    axes = [channel_axis(directions), (), channel_axis(size)]
    results = [numbered(sequence, [*View.plain(sequence, "W").axes, *axes])]
    results += [numbered(importer.joined(states), axes) for states in zip(*lasts, strict=True)]
    return results


def _check(node: SourceNode, steps: int, batch: int) -> None:
    node.attribute("hidden_size")  # The weights' shape says it.
    node.choice("layout", 0)
    node.choice("input_forget", 0)
    if batch > 1:
        raise UnsupportedError("it runs several sequences side by side")
    if steps > LONGEST_SEQUENCE:
        raise UnsupportedError(
            f"it has {steps} steps, and the hardware unrolls up to {LONGEST_SEQUENCE}",
            "give it a shorter input, or end the hardware before it with --cut",
        )
    if node.integers(4, "sequence_lens", [steps]) != [steps]:
        raise UnsupportedError("its sequence is shorter than its input")
    for index, what in enumerate(("initial_h", "initial_c", "peepholes"), 5):
        if any(node.integers(index, what)):
            raise UnsupportedError(f"its {what} must be zero")
