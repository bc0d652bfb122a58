"""The changelog folded into a table: to compare with the original, or to stand in for it."""

from datetime import datetime

import asyncpg
from msgspec import Struct

from wakeline.changelog.follower import current_table
from wakeline.changelog.heads import Progress, reporting, seal, settle
from wakeline.changelog.tracked import TrackedTable, find_tracked
from wakeline.database import Connection, Database, identifier
from wakeline.protocol import SetupError

_EXAMPLES = 5
_BAD_NAME = (
    asyncpg.SyntaxOrAccessError,
    asyncpg.DataError,
    asyncpg.InvalidSchemaNameError,
    asyncpg.FeatureNotSupportedError,
)


class Drift(Struct, frozen=True):
    entities: int
    examples: list[str]


async def verify(database: Database, table: TrackedTable, progress: Progress | None = None) -> Drift:
    async with database.connection() as connection:
        fault, migrated = await connection.fetchrow(  # type: ignore[misc]
            "select wakeline.fault(t), layout is distinct from (wakeline.fingerprint(t)).layout"
            " from wakeline.tables t where id = $1",
            table.id,
        )
    if fault:
        raise SetupError(fault)
    # Images can be compared only with the columns that they were made of. Any other drift is left to be seen.
    await (settle(database, table.id, progress=progress) if migrated else seal(database, table.id))
    async with database.transaction(limited=False) as connection:
        await connection.execute(f"lock table {table.quoted} in access share mode")
        with reporting(connection, progress):
            rows = await connection.fetch(
                f"select id, count(*) over () from wakeline.differences($1) limit {_EXAMPLES}", table.id
            )
    return Drift(rows[0]["count"] if rows else 0, [row["id"] for row in rows])


async def repair(database: Database, table: TrackedTable, progress: Progress | None = None) -> int:
    """Returns how many changes it appended."""
    return await settle(database, table.id, thorough=True, progress=progress)


async def rebuild(
    database: Database, name: str, into: str, at: datetime | None = None, progress: Progress | None = None
) -> tuple[int, list[str]]:
    """Returns how many rows the new table has, and the columns that a later migration leaves unknown."""
    async with database.connection() as connection:
        table = await find_tracked(connection, name)
        faulty = await connection.fetchval(
            "select wakeline.fault(t) from wakeline.tables t where id = $1", table.id
        )
    if faulty and table.revision:  # A table that was dropped is the best reason to rebuild.
        await seal(database, table.id)
    else:
        table = await current_table(database, name)
    unknown = [column.name for column in table.columns if at and column.since_at and column.since_at > at]
    columns = [column for column in table.columns if column.name not in unknown]
    if set(unknown) & set(table.key):
        raise SetupError(f"A migration has rewritten the key of {table.name} since then. Pick a later time.")
    declared = ", ".join(
        f"{identifier(column.name)} {column.declared_type}"
        + (f" collate {column.collation}" if column.collation else "")
        for column in columns
    )
    async with database.transaction(limited=False) as connection:
        target = await _create(connection, into, declared)
        with reporting(connection, progress):
            done = await connection.execute(
                f"""
                insert into {target} select built.*
                from (
                    select image, row_number() over () as n
                    from wakeline.states($1, coalesce($2::timestamptz, 'infinity')) where image is not null
                ) states, jsonb_to_record(states.image) built({declared})
                where case when states.n % 10000 = 0 then wakeline.progress(states.n) else true end
                """,
                table.id,
                at,
            )
        await _require_reach(connection, table, at)  # Afterwards, since either may have happened meanwhile.
        await connection.execute(
            f"alter table {target} add primary key ({', '.join(map(identifier, table.key))})"
        )
    return int(done.split()[-1]), unknown


async def _create(connection: Connection, name: str, columns: str) -> str:
    try:
        target = ".".join(map(identifier, await connection.fetchval("select parse_ident($1)", name)))
        await connection.execute(f"create table {target} ({columns})")
    except _BAD_NAME as error:
        raise SetupError(
            f"Cannot create {name}: {error.args[0]}. Pass --into the name of a new table."
        ) from None
    return target


async def _require_reach(connection: Connection, table: TrackedTable, at: datetime | None) -> None:
    """Pruning takes past states away, and a migration renames or erases what images hold."""
    if (await find_tracked(connection, table.quoted)).columns != table.columns:
        raise SetupError(f"{table.name} was migrated during the rebuild. Run the command again.")
    earliest = await connection.fetchval(
        "select greatest(tracked_at, horizon_at) from wakeline.tables where id = $1", table.id
    )
    if at and at < earliest:
        raise SetupError(
            f"The changelog of {table.name} reaches back to {earliest.isoformat()}. Pick a later time."
        )
