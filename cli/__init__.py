"""The ``oddspike`` command: options and printing only."""

from oddspike.cli.session import main

__all__ = ["main"]
