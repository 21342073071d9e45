"""The `stream` architecture: one kernel a layer, all running at once."""

from gatewright.compiler.stream.design import StreamDesign
from gatewright.compiler.stream.fitting import design_stream
from gatewright.compiler.stream.rate import Rate

__all__ = ["Rate", "StreamDesign", "design_stream"]
