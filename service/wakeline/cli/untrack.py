"""`wakeline untrack`"""

import rich_click as click

from wakeline.admin import untrack, untrack_sql
from wakeline.cli.options import database_flag, database_url, run_on
from wakeline.cli.progress import progress_of
from wakeline.database import Database


@click.command()
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
@click.option("--sql", is_flag=True, help="Print the statements instead of running them. Needs no database.")
@database_flag
def command(tables: tuple[str, ...], sql: bool, database: str | None) -> None:
    """Stop capturing changes, and delete the tables' history.

    The rows stay as they are. If a table is tracked again later, its old tokens get 410.
    """
    if sql:
        click.echo("".join(f"{untrack_sql(table)};\n" for table in tables), nl=False)
        return

    async def untrack_all(database: Database) -> None:
        for table in tables:
            was_tracked = await untrack(database, table, progress_of(table))
            click.echo(f"{table} is no longer tracked." if was_tracked else f"{table} was not tracked.")

    with database_url(database) as url:
        run_on(url, untrack_all)
