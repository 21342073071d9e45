"""Passes on the ONNX model that bring every exporter's output to one form."""

from gatewright.passes.base import ModelPass
from gatewright.passes.options import InputShape
from gatewright.passes.prepare.clean_up import CleanUp
from gatewright.passes.prepare.fix_shapes import FixShapes
from gatewright.passes.prepare.fold_constants import FoldConstants
from gatewright.passes.prepare.upgrade_opset import UpgradeOpset


def preparation(input_shape: InputShape) -> list[ModelPass]:
    """The passes in the order that a compile runs them."""
    return [CleanUp(), FixShapes(input_shape), UpgradeOpset(), FoldConstants()]
