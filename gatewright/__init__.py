"""Compile ONNX models to integer FPGA accelerators that equal onnxruntime bit for bit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gatewright.errors import DoesNotFitError, GatewrightError

if TYPE_CHECKING:
    from gatewright.compiling import check, compile
    from gatewright.design import Design
    from gatewright.passes import opt

__all__ = ["Design", "DoesNotFitError", "GatewrightError", "check", "compile", "opt"]

_HOMES = {"check": "compiling", "compile": "compiling", "Design": "design", "opt": "passes"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `gatewright --help` does not wait for onnxruntime."""
    if name not in _HOMES:
        raise AttributeError(f"module 'gatewright' has no attribute {name!r}")
    return getattr(import_module(f"gatewright.{_HOMES[name]}"), name)
