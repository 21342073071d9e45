"""For each op of the integer IR, the ways to build it from kernels. The planner picks one."""

from gatewright.compiler.stream.lowering import conv, elementwise, layout, matmul, pool, resample
from gatewright.compiler.stream.lowering.context import Context, implementations

__all__ = ["Context", "conv", "elementwise", "implementations", "layout", "matmul", "pool", "resample"]
