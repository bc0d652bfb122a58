"""The `wakeline` command. `group.py` says where each subcommand is."""

from wakeline.cli.group import main

__all__ = ["main"]
