"""Starting and ending capture. Each is one statement, which can also be printed or run by Alembic."""

from collections.abc import Mapping, Sequence
from typing import Any

import asyncpg
from alembic import op
from sqlalchemy import text

from wakeline.admin.migrating import schema_version
from wakeline.admin.retention import retention_interval
from wakeline.changelog import (
    Progress,
    Sealer,
    TrackedTable,
    discard_orphans,
    erase_retired,
    reporting,
    tracked_tables,
)
from wakeline.database import NOT_MIGRATED, Connection, Database, constant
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


def _literal(name: str) -> str:
    try:
        name.encode()
    except UnicodeEncodeError:
        raise SetupError(f"{name!r} is not UTF-8. Set the terminal to it.") from None
    return str(constant(name))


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


def track_table(
    table: str,
    *,
    retention: str | None = None,
    exclude: Sequence[str] = (),
    include: Sequence[str] = (),
    bypass_rls: bool = False,
) -> None:
    """Does in a migration what `wakeline track` does. A server copies the existing rows afterwards."""
    _run_in_alembic(
        track_sql(table, retention=retention, exclude=exclude, include=include, bypass_rls=bypass_rls)
    )


def untrack_table(table: str) -> None:
    """Does in a migration what `wakeline untrack` does."""
    _run_in_alembic(untrack_sql(table))


def skip_wakeline_schema(name: str | None, type_: str, parent_names: Mapping[Any, str | None]) -> bool:
    """An `include_name` for autogenerate, which is needed only beside `include_schemas=True`."""
    return (type_, name) != ("schema", "wakeline")


def _run_in_alembic(statement: str) -> None:
    if not op.get_context().as_sql and not op.get_bind().scalar(
        text("select to_regclass('wakeline.tables')")
    ):
        raise SetupError(NOT_MIGRATED)
    op.execute(text(statement.replace(":", "\\:")))
