"""`wakeline keys`"""

import rich_click as click

from wakeline.admin import retire_keys, rotate_keys
from wakeline.cli.options import database_option, run_on
from wakeline.cli.progress import counted


@click.group()
def command() -> None:
    """Manage the keys that sign tokens. Running servers follow at once."""


@command.command()
@database_option
def rotate(database: str) -> None:
    """Sign with a new key from now on.

    Older tokens stay good, and each reply replaces one with a token under the new key.
    """
    click.echo(f"A new key signs tokens. The database has {counted(run_on(database, rotate_keys), 'key')}.")


@command.command()
@database_option
def retire(database: str) -> None:
    """Drop all keys but the newest. Their tokens get 410."""
    click.echo(f"Retired {counted(run_on(database, retire_keys), 'key')}.")
