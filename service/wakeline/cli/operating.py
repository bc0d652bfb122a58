"""The commands that look after a changelog, from `prune` to `keys`."""

from datetime import UTC, datetime

import rich_click as click

from wakeline.admin import parse_duration, rebuild, repair, retire_keys, rotate_keys, verify
from wakeline.changelog import TrackedTable, find_tracked, forget, prune, tracked_tables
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
def prune_command(keep: str | None, database: str) -> None:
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


@click.command()
@click.argument("table", required=False)
@click.option(
    "--repair", "mend", is_flag=True, help="Append the differences as changes, which clients then get."
)
@database_option
def verify_command(table: str | None, mend: bool, database: str) -> None:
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


def _time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time. Write it like 2026-03-01T09:30:00Z.") from None


@click.command()
@click.argument("table")
@click.option("--into", metavar="NAME", required=True, help="The new table, which must not exist yet.")
@click.option(
    "--at",
    type=_time,
    metavar="TIME",
    help="A time inside retention, such as 2026-03-01T09:30Z. With no zone it is UTC.",
)
@database_option
def rebuild_command(table: str, into: str, at: datetime | None, database: str) -> None:
    """Build a new table from TABLE's changelog alone.

    It gets the columns and the primary key, and no default, other constraint or index. TABLE itself
    may be gone.
    """
    rows, unknown = run_on(database, lambda opened: rebuild(opened, table, into, at, progress_of(table)))
    click.echo(f"{into} has {counted(rows, 'row')}.")
    if unknown:
        click.echo(f"Left out, because a later migration added or rewrote them: {', '.join(unknown)}.")


@click.command()
@click.argument("table")
@click.argument("id")
@database_option
def forget_command(table: str, id: str, database: str) -> None:
    """Erase one entity's past states from the changelog.

    Its present state stays, so delete or blank the row first. A token that needed the erased states
    gets 410. ID is written as a feed shows it.
    """
    erased = run_on(database, lambda opened: forget(opened, table, id))
    click.echo(f"Erased {counted(erased, 'past state')} of {id}.")


@click.group()
def keys_command() -> None:
    """Manage the keys that sign tokens. Running servers follow at once."""


@keys_command.command()
@database_option
def rotate(database: str) -> None:
    """Sign with a new key from now on.

    Older tokens stay good, and each reply replaces one with a token under the new key.
    """
    click.echo(f"A new key signs tokens. The database has {counted(run_on(database, rotate_keys), 'key')}.")


@keys_command.command()
@database_option
def retire(database: str) -> None:
    """Drop all keys but the newest. Their tokens get 410."""
    click.echo(f"Retired {counted(run_on(database, retire_keys), 'key')}.")
