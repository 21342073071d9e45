"""The ops of the integer IR. Each file holds an op's fields, shape, range and meaning."""

from gatewright.compiler.ir.ops.channels import Concat, Flatten, JoinRows, SelectChannels
from gatewright.compiler.ir.ops.conv import Conv
from gatewright.compiler.ir.ops.elementwise import Add, Mul
from gatewright.compiler.ir.ops.im2col import Im2col
from gatewright.compiler.ir.ops.lookup import Constant, Lookup
from gatewright.compiler.ir.ops.matmul import MatMul
from gatewright.compiler.ir.ops.pool import ChannelMax, GlobalMax, GlobalSum, MaxPool
from gatewright.compiler.ir.ops.requantize import Accumulating, Requantize
from gatewright.compiler.ir.ops.resample import Resample, Taps
from gatewright.compiler.ir.ops.upsample import DepthToSpace, Upsample
from gatewright.compiler.ir.ops.window import Window

__all__ = [
    "Accumulating",
    "Add",
    "ChannelMax",
    "Concat",
    "Constant",
    "Conv",
    "DepthToSpace",
    "Flatten",
    "GlobalMax",
    "GlobalSum",
    "Im2col",
    "JoinRows",
    "Lookup",
    "MatMul",
    "MaxPool",
    "Mul",
    "Requantize",
    "Resample",
    "SelectChannels",
    "Taps",
    "Upsample",
    "Window",
]
