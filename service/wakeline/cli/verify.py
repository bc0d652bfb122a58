"""`wakeline verify`"""

import rich_click as click

from wakeline.admin import repair, verify
from wakeline.changelog import TrackedTable, find_tracked, tracked_tables
from wakeline.cli.options import database_option, run_on
from wakeline.cli.progress import counted, progress_of
from wakeline.database import Database
from wakeline.protocol import SetupError


@click.command()
@click.argument("table", required=False)
@click.option(
    "--repair", "mend", is_flag=True, help="Append the differences as changes, which clients then get."
)
@database_option
def command(table: str | None, mend: bool, database: str) -> None:
    """Compare the changelog with TABLE, or with every tracked table.

    The exit code is 1 where they differ. It holds up no writer.
    """

    async def verify_all(database: Database) -> bool:
        if table is not None:
            async with database.connection() as connection:
                tables = [await find_tracked(connection, table)]
        else:
            tables = await tracked_tables(database)
        if not tables:
            click.echo("No table is tracked.")
        return all([await _verify(database, each, mend) for each in tables])

    if not run_on(database, verify_all):
        raise SystemExit(1)


async def _verify(database: Database, table: TrackedTable, mend: bool) -> bool:
    progress = progress_of(table.name)
    try:
        drift = await verify(database, table, progress)
    except SetupError as problem:
        click.echo(f"{table.name}: {problem}")
        return False
    if not drift.entities:
        click.echo(f"{table.name}: the changelog equals the table.")
        return True
    entities = counted(drift.entities, "entity", "entities")
    found = f"{table.name}: drift in {entities}, such as {', '.join(drift.examples)}."
    if mend:
        await repair(database, table, progress)
    click.echo(f"{found} Repaired." if mend else f"{found} Run: wakeline verify {table.name} --repair")
    return mend
