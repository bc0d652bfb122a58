"""The `wakeline` command. Each subcommand is the `command` of the module of its name."""

from wakeline.cli.group import main

__all__ = ["main"]
