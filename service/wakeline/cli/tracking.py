"""The commands that set a database up: `migrate`, `track` and `untrack`."""

import asyncio
import shlex
from typing import Any

import rich_click as click
from rich.filesize import decimal

from wakeline.admin import (
    large_columns,
    migrate,
    migration_sql,
    schema_version,
    track,
    track_sql,
    untrack,
    untrack_sql,
)
from wakeline.cli.options import database_flag, database_url, run_on
from wakeline.cli.progress import counted, progress_of
from wakeline.database import Database


@click.command()
@click.option("--sql", is_flag=True, help="Print the statements instead of running them. Needs no database.")
@click.option("--from", "installed", metavar="VERSION", help="With --sql: the schema version to start from.")
@database_flag
def migrate_command(sql: bool, installed: str | None, database: str | None) -> None:
    """Install or upgrade the wakeline schema.

    It touches none of your tables, and is safe to repeat, also from several servers at once.
    """
    if sql:
        click.echo(migration_sql(installed))
        return
    if installed:
        raise click.UsageError("--from goes with --sql. Without it, the database knows its version.")
    with database_url(database) as url:
        asyncio.run(migrate(url))
        click.echo(f"The wakeline schema is at version {run_on(url, schema_version)}.")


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
def track_command(tables: tuple[str, ...], sql: bool, database: str | None, **settings: Any) -> None:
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


@click.command()
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
@click.option("--sql", is_flag=True, help="Print the statements instead of running them. Needs no database.")
@database_flag
def untrack_command(tables: tuple[str, ...], sql: bool, database: str | None) -> None:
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
