"""The `gatewright` command."""

from gatewright.cli.commands import main

__all__ = ["main"]
