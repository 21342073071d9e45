"""For each op of the integer IR, the ways to build it from kernels. The planner picks one."""

from gatewright.compiler.stream.lowering import conv, elementwise, layout, pool, resample
from gatewright.compiler.stream.lowering.context import Context, ways_to_build

__all__ = ["Context", "conv", "elementwise", "layout", "pool", "resample", "ways_to_build"]
