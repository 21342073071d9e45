from dataclasses import dataclass, replace
from typing import TypeGuard

import numpy as np

from gatewright.compiler.ir.graph import Op, Tensor
from gatewright.compiler.ir.layers import Conv, Im2col, Sum, is_uniform
from gatewright.compiler.ir.ops import Constant, JoinRows
from gatewright.compiler.ir.use_def import trimmed_graph
from gatewright.passes.partition.network import Network
from gatewright.passes.rewrite.base import Links, NetworkPass


@dataclass(frozen=True)
class FoldCentring(NetworkPass):
    """Take the mean that a LayerNorm subtracts out of the weights of the layers before it.

    A transformer's running sum is read only by such norms, so all of it can be centred.
    """

    name = "fold-centring"

    def sweep(self, network: Network) -> Network:
        graph, links = network.graph, Links(network)
        centrings = {part: layer for layer in graph.ops for part in _parts_of_centring(layer, links)}
        centred = set[Tensor]()
        for layer in reversed(graph.ops):
            is_unseen = layer.output not in graph.outputs and all(
                user.output not in graph.outputs
                if user in centrings
                else isinstance(user, Constant) or (_hands_on(user) and user.output in centred)
                for user in links.users(layer.output)
            )
            if is_unseen and layer not in centrings and _can_centre(layer):
                centred.add(layer.output)
        if not centred:
            return network

        same = {layer.output: layer.inputs[0] for layer in centrings.values() if layer.inputs[0] in centred}
        layers = list[Op]()
        for layer in graph.ops:
            inputs = [same.get(tensor, tensor) for tensor in layer.inputs]
            if layer.output in centred and _hands_on(layer):
                for index, term in enumerate(inputs):
                    if term not in centred:
                        layers += _centring(term, links)
                        inputs[index] = layers[-1].output
            moved = replace(layer, inputs=tuple(inputs))
            layers.append(_centred(moved) if layer.output in centred else moved)
        return replace(network, graph=trimmed_graph(graph.inputs, layers, graph.outputs))


def _is_plain_sum(layer: Op) -> TypeGuard[Sum]:
    return isinstance(layer, Sum) and layer.activation.is_identity and is_uniform(layer.gain)


def _hands_on(layer: Op) -> bool:
    """Whether its result is centred if its inputs are, but for a bias."""
    is_padding = isinstance(layer, Im2col) and layer.window.taps == 1 and layer.fill == 0
    return is_padding or isinstance(layer, JoinRows) or _is_plain_sum(layer)


def _can_centre(layer: Op) -> bool:
    if isinstance(layer, Conv):
        return layer.groups == 1 and layer.activation.is_identity and not layer.is_average
    is_whole = all(tensor.channels == layer.output.channels for tensor in layer.inputs)
    return is_whole and (isinstance(layer, Constant) or _hands_on(layer))


def _parts_of_centring(layer: Op, links: Links) -> list[Op]:
    """The mean over all channels and the layer, if that subtracts it."""
    if not (_is_plain_sum(layer) and layer.subtracts and layer.gain[0] == 1 and not layer.bias.any()):
        return []
    source, mean = layer.inputs[0], links.private_producer(layer.inputs[1])
    if not (
        isinstance(mean, Conv) and mean.inputs == (source,) and mean.output.shape == (*source.shape[:2], 1)
    ):
        return []
    is_mean = mean.window.taps == 1 and np.allclose(mean.scaled_weights() * source.channels, 1)
    return [mean, layer] if is_mean and mean.activation.is_identity and not mean.bias.any() else []


def _centring(tensor: Tensor, links: Links) -> list[Op]:
    ones, gain = np.ones((1, tensor.channels, 1, 1)), np.full(1, 1 / tensor.channels)
    mean = Conv(links.fresh_name(tensor.name), (tensor,), ones, is_average=True, gain=gain)
    return [mean, Sum(links.fresh_name(tensor.name), (tensor, mean.output), subtracts=True)]


def _centred(layer: Op) -> Op:
    if isinstance(layer, Constant):
        return replace(layer, values=layer.values - layer.values.mean(axis=2, keepdims=True))
    if not isinstance(layer, Conv | Sum):
        return layer
    if isinstance(layer, Conv):
        weights = layer.scaled_weights()
        layer = replace(layer, weights=weights - weights.mean(axis=0), gain=np.ones(1))
    return replace(layer, bias=layer.bias - layer.bias.mean())
