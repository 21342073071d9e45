"""Counts the multiply-accumulates of the source model's nodes."""

from collections.abc import Mapping
from math import prod

import onnx

from gatewright.passes.protos import attributes_of, static_shape

MAC_OPS = frozenset({"Conv", "ConvInteger", "ConvTranspose", "DeformConv", "Gemm", "MatMul", "MatMulInteger"})


def count_macs(node: onnx.NodeProto, types: Mapping[str, onnx.TypeProto]) -> int:
    """0 for other ops, and where a shape depends on the data."""
    if node.op_type not in MAC_OPS:
        return 0
    names = (*node.input[:2], node.output[0])
    source, weights, result = (static_shape(types[name]) if name in types else None for name in names)
    if source is None or weights is None or result is None:
        return 0
    if "Conv" in node.op_type:
        return prod(source if node.op_type == "ConvTranspose" else result) * prod(weights[1:])
    return prod(result) * source[0 if attributes_of(node).get("transA") else -1]
