"""Chooses the few tensors that get 16 bits."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from gatewright.compiler.ir.graph import Graph, Op, Tensor
from gatewright.compiler.ir.layers import Conv, Function, MatMul, Scaled, Sum, is_mean
from gatewright.compiler.ir.use_def import UseDef
from gatewright.passes.partition.network import Network
from gatewright.passes.quantize.encoding import Encoding
from gatewright.passes.quantize.ranges import norms
from gatewright.passes.quantize.readers import host_readers
from gatewright.passes.quantize.sensitivity import Sensitivity
from gatewright.passes.quantize.sharing import keeps_codes

LONG_SUM = 16  # More probabilities than this share 1, so that most would round to 0.
STEEP_OPS = {"Log", "Reciprocal"}
# Noise is a ratio of powers at the hardware's outputs.
AMPLE, RUINOUS = 10**-3.0, 10**-1.5
FEWEST_LANES, MACS_PER_VALUE, LATENCY, STEPS_BY_BYTES = 16, 64, 4096, 8
SMALL_WORK = 2**25  # A network with less has time to spare.
LEAST_SHARE, WORTH = 0.1, 3  # of the noise that is left, and of that share over its share of the work


def always_wide(network: Network) -> set[str]:
    """The probabilities of attention, the squares in a norm, and what the host takes the logarithm of."""
    uses = UseDef(network.graph)
    found = [
        source
        for layer in network.graph.ops
        if isinstance(layer, MatMul) and layer.inputs[0].channels > LONG_SUM
        for source in _sources(layer.inputs[0], uses)
        if isinstance(table := uses.producer(source), Function) and table.is_shared
    ]
    for mean in norms(network.graph).values():
        found += [
            each for each in _sources(mean.inputs[0], uses) if isinstance(uses.producer(each), Function)
        ]
    if any(node.op_type in STEEP_OPS for node in network.tail):
        for tensor, readers in host_readers(network).items():
            found += _sources(tensor, uses) if any(ops & STEEP_OPS for ops in readers) else []
    return {tensor.name for tensor in found}


def _sources(tensor: Tensor, uses: UseDef) -> Iterator[Tensor]:
    """Where its codes were made."""
    layer = uses.producer(tensor)
    if layer and keeps_codes(layer):
        for each in layer.inputs:
            yield from _sources(each, uses)
    else:
        yield tensor


def worth_widening(graph: Graph, probe: Sensitivity, names: Sequence[str], least: float) -> set[str]:
    """Those of `names` that make much of the noise for little of the work. Noise below `least` is left."""
    uses, whole = UseDef(graph), sum(_work(layer) for layer in graph.ops if not keeps_codes(layer))
    costs = {tensor.name: _added_work(tensor, uses) / max(whole, SMALL_WORK) for tensor in graph.tensors()}
    left, chosen = probe.noise(names), set[str]()

    def with_noise(groups: Iterable[list[str]]) -> list[tuple[float, list[str]]]:
        return [(probe.noise(group), group) for group in groups]

    waiting = with_noise(_by_role(uses, graph, names)) if left > max(least, AMPLE) else []
    while waiting and left > AMPLE:
        noise, group = waiting.pop(waiting.index(max(waiting)))
        if noise < max(least, LEAST_SHARE * left):
            break
        asked = WORTH * left * sum(map(costs.__getitem__, group))
        is_ruinous = len(group) == 1 and noise > RUINOUS
        # Errors do not always add up, so what is saved is measured among all the others.
        after = probe.noise(set(names) - chosen - set(group)) if noise >= asked or is_ruinous else left
        if left - after >= asked or is_ruinous:
            chosen.update(group)
            left = after
        elif noise > RUINOUS:
            waiting += with_noise([group[: len(group) // 2], group[len(group) // 2 :]])
    return chosen


def _work(layer: Op | None) -> float:
    """In values, roughly as an engine spends its clocks."""
    if layer is None:
        return 0
    return (
        max(layer.output.pixels * max(layer.output.channels, FEWEST_LANES), layer.macs / MACS_PER_VALUE)
        + LATENCY
    )


def _added_work(tensor: Tensor, uses: UseDef) -> float:
    """It is made twice. A sum reads it twice, and a table or a product takes it apart in several steps."""
    return _work(uses.producer(tensor)) + _reading_work(tensor, uses)


def _reading_work(tensor: Tensor, uses: UseDef) -> float:
    """A move hands the 16 bits on, so its own readers pay as well."""
    users = uses.users(tensor)
    sums = [user for user in users if isinstance(user, Conv | Sum | MatMul) or keeps_codes(user)]
    beyond = sum(_reading_work(user.output, uses) for user in users if keeps_codes(user))
    return beyond + (sum(map(_work, sums)) or STEPS_BY_BYTES * sum(map(_work, users)))


def _by_role(uses: UseDef, graph: Graph, names: Sequence[str]) -> list[list[str]]:
    """Repeated blocks have alike tensors, whose errors add up. Those of a running sum go together."""
    roles, wanted = defaultdict[object, list[str]](list), set(names)
    for tensor in (each for each in graph.tensors() if each.name in wanted):
        layer, users = uses.producer(tensor), uses.users(tensor)
        readers = frozenset((type(user), is_mean(user)) for user in users)
        role = (
            type(layer),
            tensor.channels == 1,
            None if isinstance(layer, Sum) and _is_running(layer, uses) else readers,
        )
        roles[role].append(tensor.name)
    return list(roles.values())


def _is_running(layer: Sum, uses: UseDef) -> bool:
    neighbours = *map(uses.producer, layer.inputs), *uses.users(layer.output)
    return any(isinstance(each, Sum) and each.output.shape == layer.output.shape for each in neighbours)


def widened(
    graph: Graph, encodings: Mapping[Tensor, Encoding], names: Collection[str]
) -> dict[Tensor, Encoding]:
    producers: dict[Tensor, Op] = {layer.output: layer for layer in graph.ops}

    def wide(tensor: Tensor, encoding: Encoding) -> Encoding:
        layer = producers.get(tensor)
        if isinstance(layer, Sum) and layer.activation.is_identity:
            return encoding.widened(256, 128)  # Its upper byte is then the 8-bit code, which a norm can read.
        is_sloped = isinstance(layer, Scaled) and layer.activation.slope is not None
        return encoding.widened(256) if is_sloped else encoding.widened()

    return {tensor: wide(tensor, own) if tensor.name in names else own for tensor, own in encodings.items()}
