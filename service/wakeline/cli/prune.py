"""`wakeline prune`"""

import rich_click as click

from wakeline.admin import parse_duration
from wakeline.changelog import prune, tracked_tables
from wakeline.cli.options import database_option, run_on
from wakeline.cli.progress import counted, progress_of
from wakeline.database import Database
from wakeline.protocol import SetupError


@click.command()
@click.option(
    "--keep",
    metavar="DURATION",
    help="Keep this much, such as 0s, 90m or 30d, in place of each table's retention.",
)
@database_option
def command(keep: str | None, database: str) -> None:
    """Remove old changes now, as a running server does by itself.

    Each entity keeps its last state and its VERSION. A token from before a pruned change gets 410.
    """
    duration = None if keep is None else parse_duration(keep)

    async def prune_all(database: Database) -> None:
        problems = []
        for table in await tracked_tables(database):
            try:
                passed = await prune(database, table, duration, progress_of(table.name))
            except SetupError as problem:
                problems.append(str(problem))
            else:
                click.echo(f"{table.name}: pruned past {counted(passed, 'change')}.")
        if problems:
            raise SetupError("\n".join(problems))

    run_on(database, prune_all)
