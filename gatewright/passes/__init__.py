"""From an ONNX model to the integer IR. docs/passes.md describes the steps."""

from gatewright.passes.base import ModelPass
from gatewright.passes.opt import OptResult, available_passes, opt
from gatewright.passes.options import Options
from gatewright.passes.pipeline import lower
from gatewright.passes.survey import Survey, survey

__all__ = ["ModelPass", "OptResult", "Options", "Survey", "available_passes", "lower", "opt", "survey"]
