"""`wakeline forget`"""

import rich_click as click

from wakeline.changelog import forget
from wakeline.cli.options import database_option, run_on
from wakeline.cli.progress import counted


@click.command()
@click.argument("table")
@click.argument("id")
@database_option
def command(table: str, id: str, database: str) -> None:
    """Erase one entity's past states from the changelog.

    Its present state stays, so delete or blank the row first. A token that needed the erased states
    gets 410. ID is written as a feed shows it.
    """
    erased = run_on(database, lambda opened: forget(opened, table, id))
    click.echo(f"Erased {counted(erased, 'past state')} of {id}.")
