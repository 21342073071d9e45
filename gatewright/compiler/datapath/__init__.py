"""Pipelined integer arithmetic, as a netlist that templates render."""

from gatewright.compiler.datapath.builder import Datapath
from gatewright.compiler.datapath.nodes import Operand, Signal, Sum, Term

__all__ = ["Datapath", "Operand", "Signal", "Sum", "Term"]
