"""The ops of the integer IR. Each file holds an op's fields, shape, range and meaning."""

from gatewright.compiler.ops.channels import Concat, Flatten, SelectChannels
from gatewright.compiler.ops.conv import Conv
from gatewright.compiler.ops.elementwise import Add, Mul
from gatewright.compiler.ops.lookup import Lookup
from gatewright.compiler.ops.patches import Patches
from gatewright.compiler.ops.pool import GlobalMax, GlobalSum, MaxPool
from gatewright.compiler.ops.requantize import Accumulating, Requantize
from gatewright.compiler.ops.resample import Resample, Taps
from gatewright.compiler.ops.upsample import DepthToSpace, Upsample
from gatewright.compiler.ops.window import Window

__all__ = [
    "Accumulating",
    "Add",
    "Concat",
    "Conv",
    "DepthToSpace",
    "Flatten",
    "GlobalMax",
    "GlobalSum",
    "Lookup",
    "MaxPool",
    "Mul",
    "Patches",
    "Requantize",
    "Resample",
    "SelectChannels",
    "Taps",
    "Upsample",
    "Window",
]
