"""The changelog folded into a table: to compare with the original, or to stand in for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import asyncpg
from msgspec import Struct

from wakeline.changelog import Column, Pace, Progress, Sealer, TrackedTable, find_tracked, reporting
from wakeline.database import Connection, Database, identifier
from wakeline.protocol import SetupError

_EXAMPLES = 5
_BAD_NAME = (
    asyncpg.SyntaxOrAccessError,
    asyncpg.DataError,
    asyncpg.InvalidSchemaNameError,
    asyncpg.FeatureNotSupportedError,
)
_VERIFY = "select * from wakeline.verify_step($2, $1, $3::text::jsonb)"
_GRANTEES = """
    select string_agg(distinct case grantee when 0 then 'public' else grantee::regrole::text end, ', ')
    from pg_class, aclexplode(relacl) where oid = to_regclass($1) and grantee <> relowner
"""
_ROWS = """
    select wakeline.in_slots(missing || last.image, names) as image, row_number() over () as n
    from wakeline.tables t, wakeline.missing_of(t.columns) missing,
        lateral (
            select jsonb_object_agg(value, key) from jsonb_each_text(wakeline.slots_of(t.columns))
        ) by_slot(names),
        lateral (
            select distinct on (entity) image from wakeline.changes
            where table_id = t.id and position <= (select wakeline.head($1))
                and at <= coalesce($2::timestamptz, 'infinity')
            order by entity desc, version desc
        ) last
    where t.id = $1 and last.image is not null
        and (not last.image ? '' or (select count(wakeline.checked(value)) > 0 from jsonb_each(last.image)))
"""


class Drift(Struct, frozen=True):
    entities: int
    examples: list[str]


async def verify(database: Database, table: TrackedTable, progress: Progress | None = None) -> Drift:
    """It compares a few entities at a time, and holds up no feed."""
    sealer, pace = Sealer(database), Pace()
    await sealer.work_off(table.id, progress)
    cursor, compared, entities, examples = None, 0, 0, list[str]()
    while True:
        step = await pace.run(database, _VERIFY, table.id, cursor)
        if step["differing"] is None:  # It was migrated meanwhile.
            await sealer.work_off(table.id, progress)
            cursor, compared, entities, examples = None, 0, 0, []
            continue
        cursor = step["cursor"]
        compared += step["rows"]
        entities += len(step["differing"])
        examples = [*examples, *step["differing"]][:_EXAMPLES]
        if progress and step["rows"]:
            progress(f"{compared:,} rows")
        if cursor is None:
            return Drift(entities, examples)


async def repair(database: Database, table: TrackedTable, progress: Progress | None = None) -> int:
    """Returns how many changes it appended."""
    await _request_comparison(database, table)
    return await Sealer(database).work_off(table.id, progress)


async def rebuild(
    database: Database, name: str, into: str, at: datetime | None = None, progress: Progress | None = None
) -> tuple[int, list[str]]:
    """Returns how many rows the new table has, and the columns that a later migration leaves unknown."""
    async with database.connection() as connection:
        table = await find_tracked(connection, name)
        # A table that was dropped is the best reason to rebuild.
        unchecked = await connection.fetchval(
            "select copied and wakeline.capture_problem(t) is not null from wakeline.tables t where id = $1",
            table.id,
        )
    if unchecked:
        await _request_comparison(database, table)
    await Sealer(database).work_off(table.id, unchecked=unchecked)
    async with database.connection() as connection:
        table = await find_tracked(connection, name)
    unknown = [column.name for column in table.columns if at and column.since_at and column.since_at > at]
    columns = [column for column in table.columns if column.name not in unknown]
    if set(unknown) & set(table.key):
        raise SetupError(f"A migration has rewritten the key of {table.name} since then. Pick a later time.")
    declared = ", ".join(
        f"{identifier(column.name)} {column.declared_type}"
        + (f" collate {column.collation}" if column.collation else "")
        for column in columns
    )
    values = ", ".join(map(_value_of, columns))
    async with database.transaction(seconds=0, lock_seconds=0) as connection:
        target = await _create(connection, into, declared)
        with reporting(connection, progress), _values_refused(table):
            done = await connection.execute(
                f"""
                insert into {target} select {values}
                from ({_ROWS}) rows, jsonb_to_record(rows.image) built({declared})
                where case when rows.n % 10000 = 0 then wakeline.report_progress(rows.n) else true end
                """,
                table.id,
                at,
            )
        await _require_reach(connection, table, at)  # Afterwards, since either may have happened meanwhile.
        await connection.execute(
            f"alter table {target} add primary key ({', '.join(map(identifier, table.key))})"
        )
    return int(done.split()[-1]), unknown


def _value_of(column: Column) -> str:
    """An image does not tell JSON's null from SQL's, but a column that is `not null` can hold only one."""
    value = f"built.{identifier(column.name)}"
    return f"coalesce({value}, 'null')" if column.type in ("json", "jsonb") and not column.nullable else value


@contextmanager
def _values_refused(table: TrackedTable) -> Iterator[None]:
    try:
        yield
    except (asyncpg.DataError, asyncpg.ProgramLimitExceededError) as error:
        raise SetupError(f"{table.name} cannot be rebuilt. Postgres says: {error.args[0]}") from None


async def _request_comparison(database: Database, table: TrackedTable) -> None:
    async with database.transaction() as connection:
        await connection.execute("select wakeline.request_comparison($1)", table.id)


async def _create(connection: Connection, name: str, columns: str) -> str:
    try:
        target = ".".join(map(identifier, await connection.fetchval("select parse_ident($1)", name)))
        await connection.execute(f"create table {target} ({columns})")
    except _BAD_NAME as error:
        raise SetupError(
            f"Cannot create {name}: {error.args[0]}. Pass --into the name of a new table."
        ) from None
    # Default privileges would show other roles the rows that the original's grants and policies hide.
    if grantees := await connection.fetchval(_GRANTEES, target):
        await connection.execute(f"revoke all on {target} from {grantees}")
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
