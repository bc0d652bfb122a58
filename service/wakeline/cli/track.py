"""`wakeline track`"""

import shlex
from typing import Any

import rich_click as click
from rich.filesize import decimal

from wakeline.admin import large_columns, track, track_sql
from wakeline.cli.options import database_flag, database_url, run_on
from wakeline.cli.progress import counted, progress_of
from wakeline.database import Database


@click.command()
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
@click.option(
    "--retention",
    metavar="DURATION",
    help="How long changes are kept, such as 90m, 30d or forever. At first 30d.",
)
@click.option(
    "--exclude",
    metavar="COLUMN",
    multiple=True,
    help="Never store or serve this column. What is stored of it is erased.",
)
@click.option("--include", metavar="COLUMN", multiple=True, help="Undo --exclude.")
@click.option(
    "--bypass-rls", is_flag=True, help="Track it in spite of row-level security, which feeds do not apply."
)
@click.option("--sql", is_flag=True, help="Print the statements instead of running them. Needs no database.")
@database_flag
def command(tables: tuple[str, ...], sql: bool, database: str | None, **settings: Any) -> None:
    """Start capturing the changes to existing tables.

    Each TABLE is named as in SQL and needs a primary key. It gets triggers and no new column. Its writers
    wait only while those are added. Repeat the command to change a setting; the others stay as they are.
    """
    statements = [track_sql(table, **settings) for table in tables]
    if sql:
        click.echo("".join(f"{statement};\n" for statement in statements), nl=False)
        return

    async def track_all(database: Database) -> None:
        for table in tables:
            copied = await track(database, table, **settings, progress=progress_of(table))
            click.echo(
                f"{table} is tracked" + (f", with {counted(copied, 'row')} copied." if copied else ".")
            )
            for name, size in (await large_columns(database, table) if copied else {}).items():
                click.echo(
                    f"Each change stores {name} again, about {decimal(size)}. "
                    f"If no feed shows it, run: {shlex.join(['wakeline', 'track', table, '--exclude', name])}"
                )

    with database_url(database) as url:
        run_on(url, track_all)
