"""The command line: one module or folder a command."""

from autoscaler.cli.app import main

__all__ = ["main"]
