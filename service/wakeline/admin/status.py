"""What an operator asks of the changelog. Asking changes nothing."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

from wakeline.admin.migrating import schema_version
from wakeline.admin.retention import format_duration
from wakeline.database import Database

_TABLES = """
    select coalesce(wakeline.relation_of(t)::regclass::text, format('%I.%I', schema_name, table_name))
            as "table",
        case when broken is not null then 'broken' when stalled is not null then 'stalled'
            when wakeline.is_settled(t) then 'ok' else 'pending' end as capture,
        coalesce(broken, stalled) as problem, retention, excluded, changes,
        (select count(*) from wakeline.inbox where table_id = t.id) as unsealed,
        (changes * pg_total_relation_size('wakeline.changes')::numeric
            / greatest(1, sum(changes) over ()))::bigint as bytes,
        greatest(tracked_at, horizon_at) as tokens_since
    from wakeline.tables t, wakeline.capture_problem(t) broken,
        lateral (
            select string_agg(concat_ws(': ', nullif(subject, 'sealing'), problem), chr(10) order by subject)
            from wakeline.problems where table_id = t.id and expires_at > now()
                and (subject <> 'sealing' or wakeline.has_unsealed(t.id) or not wakeline.is_settled(t))
        ) reported(stalled),
        lateral (select count(*) from wakeline.changes where table_id = t.id) counted(changes)
    order by 1
"""
_ROUTES = """
    select route, max(used_at) as last_used, min(day) as watched_since,
        ceil(extract(epoch from max(behind) filter (where day >= current_date - 1)))::bigint
            as seconds_behind_since_yesterday,
        ceil(extract(epoch from max(behind) filter (where day >= current_date - 90)))::bigint
            as seconds_behind_in_90_days
    from wakeline.route_use group by route
    having max(day) >= current_date - 7 -- A route that no server has any more leaves after a week.
    order by split_part(route, ' ', 2), route
"""
_LARGE_COLUMNS = """
    select name, avg(pg_column_size(image -> slot))::bigint as bytes
    from wakeline.tables t, jsonb_each_text(wakeline.slots_of(t.columns)) slots(name, slot),
        lateral (select image from wakeline.changes where table_id = t.id order by position limit 20) sample
    where t.id = (select wakeline.tracked_id($1))
    group by name having avg(pg_column_size(image -> slot)) > 2000 order by bytes desc
"""


class TableStatus(Struct, frozen=True, kw_only=True):
    table: str
    capture: Literal["ok", "pending", "stalled", "broken"]
    """`pending` until a migration has been dealt with; `stalled` where a server cannot seal or serve it."""
    problem: str | None
    retention: str
    excluded: list[str]
    changes: int
    unsealed: int
    bytes: int
    """The table's share of the changelog's size, by its number of changes."""
    tokens_since: datetime


class RouteStatus(Struct, frozen=True, kw_only=True):
    route: str
    last_used: datetime | None
    watched_since: date
    seconds_behind_since_yesterday: int | None
    """Of the client that was furthest behind. `None` where none has come with a token."""
    seconds_behind_in_90_days: int | None


class DatabaseStatus(Struct, frozen=True, kw_only=True):
    schema_version: str
    keys: int
    tables: list[TableStatus]
    routes: list[RouteStatus]


async def read_status(database: Database) -> DatabaseStatus:
    version = await schema_version(database)
    async with database.transaction(seconds=0, lock_seconds=0) as connection:
        keys = await connection.fetchval("select count(*) from wakeline.keys")
        rows = await connection.fetch(_TABLES)
        routes = [RouteStatus(**row) for row in await connection.fetch(_ROUTES)]
    tables = [
        TableStatus(
            **{
                **row,
                "retention": "forever" if row["retention"] is None else format_duration(row["retention"]),
            }
        )
        for row in rows
    ]
    return DatabaseStatus(schema_version=version, keys=keys, tables=tables, routes=routes)


async def large_columns(database: Database, table: str) -> dict[str, int]:
    """Those that take kilobytes in the first few changes, each with its average bytes before compression."""
    async with database.transaction() as connection:
        return {row["name"]: row["bytes"] for row in await connection.fetch(_LARGE_COLUMNS, table)}
