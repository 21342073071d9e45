"""From an ONNX model to the integer IR. docs/passes.md describes the steps."""

from gatewright.passes.base import ModelPass
from gatewright.passes.options import Options
from gatewright.passes.pipeline import lower
from gatewright.passes.survey import Survey, survey

__all__ = ["ModelPass", "Options", "Survey", "lower", "survey"]
