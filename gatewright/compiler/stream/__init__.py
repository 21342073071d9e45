"""The `stream` architecture: one kernel a layer, all running at once."""

from gatewright.compiler.stream.design import Rate, StreamDesign, design_stream

__all__ = ["Rate", "StreamDesign", "design_stream"]
