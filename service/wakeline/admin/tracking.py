"""Starting and ending capture. Each is one statement, which can also be printed or run by Alembic."""

from collections.abc import Sequence

import asyncpg

from wakeline.admin.migrating import schema_version
from wakeline.admin.retention import retention_interval
from wakeline.changelog.pruning import discard_orphans, erase_retired
from wakeline.changelog.sealer import Sealer
from wakeline.changelog.steps import Progress, reporting
from wakeline.changelog.tracked import TrackedTable, tracked_tables
from wakeline.database import Connection, Database, constant
from wakeline.protocol import SetupError


def track_sql(
    table: str,
    *,
    retention: str | None = None,
    exclude: Sequence[str] = (),
    include: Sequence[str] = (),
    bypass_rls: bool = False,
) -> str:
    arguments = [_literal(table)]
    if retention is not None:
        arguments.append(f"retention => {_literal(retention_interval(retention))}")
    for name, columns in (("exclude", exclude), ("include", include)):
        if isinstance(columns, str):
            raise SetupError(f"{name} takes a list of columns, such as [{columns!r}].")
        if columns:
            arguments.append(f"{name} => array[{', '.join(map(_literal, columns))}]")
    if bypass_rls:
        arguments.append("bypass_rls => true")
    return f"select wakeline.track({', '.join(arguments)})"


def untrack_sql(table: str) -> str:
    return f"select wakeline.untrack({_literal(table)})"


def _literal(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise SetupError(f"{text!r} is not UTF-8. Set the terminal to it.") from None
    return str(constant(text))


async def track(
    database: Database,
    table: str,
    *,
    retention: str | None = None,
    exclude: Sequence[str] = (),
    include: Sequence[str] = (),
    bypass_rls: bool = False,
    progress: Progress | None = None,
) -> int:
    """Returns how many rows it copied into the changelog."""
    statement = track_sql(table, retention=retention, exclude=exclude, include=include, bypass_rls=bypass_rls)
    await schema_version(database)
    async with database.connection() as connection:
        await _require_table(connection, table)
    async with database.transaction(seconds=0, lock_seconds=0) as connection:
        with reporting(connection, progress):
            table_id = await connection.fetchval(statement)
    copied = await Sealer(database).work_off(table_id, progress)
    await erase_retired(database, table_id)
    await discard_orphans(database)
    return copied


async def current_tables(database: Database) -> list[TrackedTable]:
    """Every tracked table, with the columns that it has now even if no server has seen it yet."""
    for table in await tracked_tables(database):
        await Sealer(database).note(table.id)
    return await tracked_tables(database)


async def untrack(database: Database, table: str, progress: Progress | None = None) -> bool:
    """Returns whether it was tracked."""
    async with database.transaction(seconds=0, lock_seconds=0) as connection:
        with reporting(connection, progress):
            return bool(await connection.fetchval(untrack_sql(table)))


async def _require_table(connection: Connection, table: str) -> None:
    try:
        if await connection.fetchval("select to_regclass($1) is not null", table):
            return
    except (asyncpg.InvalidNameError, asyncpg.PostgresSyntaxError, asyncpg.FeatureNotSupportedError):
        pass
    alike = await connection.fetchval(
        "select oid::regclass::text from pg_class where relkind in ('r', 'p') and lower(relname) = lower($1)",
        table.rpartition(".")[2].strip('"'),
    )
    hint = (
        f"Did you mean '{alike}'?"
        if alike
        else "Name it as in SQL, such as orders, sales.orders or '\"Orders\"'."
    )
    raise SetupError(f"There is no table {table}. {hint}")
