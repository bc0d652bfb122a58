"""The tracked tables of the scratch database, before and after the migration."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from wakeline.changelog import Changelog, TrackedTable, tracked_tables
from wakeline.database import Database
from wakeline.planning.reach import code_of_triggers
from wakeline.planning.rehearsal import Effects
from wakeline.protocol import SetupError

# Rough rates, for narrow rows on two cores.
_COMPARED_ROWS_A_SECOND = 25_000
_SEALED_ROWS_A_SECOND = 65_000
_LARGE_PARTITION_ROWS = 20_000
"""Past this, attaching a partition has the whole table compared."""

_NAMES = """
    select c.oid, format('%I.%I', nspname, relname)
    from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p') and nspname !~ '^pg_' and nspname not in ('information_schema', 'wakeline')
"""
_STATE = """
    select coalesce(r, 0), wakeline.with_partitions(r), comparison is not null, settling, rewritten,
        array(
            select (attnum, attname::text) from pg_attribute
            where attrelid = r and attnum > 0 and not attisdropped
        ),
        array(
            select (oid, conname::text, pg_get_constraintdef(oid), conrelid <> r) from pg_constraint
            where r in (conrelid, confrelid) and contype in ('c', 'f', 'p', 'u', 'x', 't') and conparentid = 0
                and (conrelid = r or confdeltype in ('a', 'r'))
            union all
            select (indexrelid, indexrelid::regclass::text, pg_get_indexdef(indexrelid), false) from pg_index
            where indrelid = r and indisunique and indexrelid not in (select conindid from pg_constraint)
            union all
            select (oid, tgname::text, pg_get_triggerdef(oid), false) from pg_trigger
            where tgrelid = r and not tgisinternal and tgname !~ '^wakeline'
        )
    from wakeline.tables t, wakeline.relation_of(t) r where id = $1
"""
# The changelog tells TRUNCATE from a rewrite by the rows that are left. Here there are none either way.
_KEPT_ROWS = """
    create or replace function wakeline.kept_rows(t wakeline.tables, refiled oid[]) returns boolean
    language sql as 'select wakeline.relation_of(t) <> all(array{truncated}::oid[])'
"""
_SIZE = """
    select sum(pg_relation_size(c.oid)),
        sum(case when reltuples < 0 then pg_stat_get_live_tuples(c.oid) else reltuples end)
    from pg_class c where c.oid = any(wakeline.with_partitions(to_regclass($1))) and relkind = 'r'
"""
_COUNTED_BYTES = 10_000_000


class RowRule(NamedTuple):
    """A constraint, a unique index or a trigger: whatever can refuse a write."""

    oid: int
    name: str
    definition: str
    refers_here: bool
    """It is another table's foreign key, and so refuses deletes."""


class TableState(NamedTuple):
    record: TrackedTable
    oid: int
    members: set[int]
    """Itself and its partitions."""
    compared: bool
    settling: bool
    """Only some of its columns are compared."""
    rewritten: list[str]
    """The slots of the columns whose tokens expire."""
    column_names: dict[int, str]
    rules: list[RowRule]
    trigger_code: str

    @property
    def key_slots(self) -> list[str]:
        slots = {column.name: column.slot for column in self.record.columns}
        return [slots.get(name, name) for name in self.record.key]


class ScratchSchema(NamedTuple):
    tracked: Mapping[int, TableState]
    """By the id under which it is tracked."""
    names: Mapping[int, str]
    """Of every table, by oid."""


class TablePlan(Struct, frozen=True, kw_only=True):
    table: str
    rows: int
    compared: bool
    written: bool
    pause_seconds: float
    """About how long its feeds wait after the commit, if every row is written."""
    pauses_all_feeds: bool
    """Otherwise only those wait that use a column which the migration changes."""


async def read_schema(scratch: Database, effects: Effects) -> ScratchSchema:
    """As a server finds it that has noted every migration, and has compared nothing yet."""
    async with scratch.transaction() as connection:
        await connection.execute(_KEPT_ROWS.format(truncated=list(effects.truncated)))
    for record in await tracked_tables(scratch):
        with suppress(SetupError):  # Its routes say what is wrong with it.
            await Changelog(scratch).current_table(record.quoted)
    records, tracked = await tracked_tables(scratch), {}
    async with scratch.connection() as connection:
        for record in records:
            ((oid, members, compared, settling, rewritten, columns, rules),) = await connection.fetch(
                _STATE, record.id
            )
            triggers = await code_of_triggers(connection, oid)
            rules = [RowRule(*each) for each in rules]
            tracked[record.id] = TableState(
                record, oid, set(members), compared, settling, rewritten, dict(columns), rules, triggers
            )
        return ScratchSchema(tracked, dict(map(tuple, await connection.fetch(_NAMES))))


async def plan_tables(
    real: Database, before: ScratchSchema, after: ScratchSchema, effects: Effects
) -> list[TablePlan]:
    plans = []
    for id, now in after.tracked.items():
        was = before.tracked.get(id)
        rows = await _rows_of(real, (was or now).record.quoted)
        compared, written = now.compared, bool(now.members & effects.written)
        if was and was.oid == now.oid:
            written |= bool(was.members - now.members)
            for partition in now.members - was.members:
                brought = await _rows_of(real, before.names.get(partition))
                written |= bool(brought)
                compared |= brought > _LARGE_PARTITION_ROWS
                rows += brought
        pause = rows * (compared / _COMPARED_ROWS_A_SECOND + written / _SEALED_ROWS_A_SECOND)
        name = now.record.quoted
        plans.append(
            TablePlan(
                table=name,
                rows=rows,
                compared=compared,
                written=written,
                pause_seconds=round(pause, 1),
                pauses_all_feeds=written or (compared and not now.settling),
            )
        )
    return plans


async def checks_of_rows(real: Database, before: ScratchSchema, effects: Effects) -> list[str]:
    """Says where the real rows may fail the migration. Raises `SetupError` where they must."""
    for table, column, line in effects.needing_values:
        if await _rows_of(real, before.names.get(table)):
            raise SetupError(
                f'The migration fails at line {line}. Postgres will say: column "{column}" of '
                f"{before.names[table]} contains null values. Give the column a default, or fill it first."
            )
    return [
        f"The schema alone cannot tell whether the rows of {before.names[table]} pass "
        f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}."
        for table, lines in effects.checked.items()
        if await _rows_of(real, before.names.get(table))
    ]


async def _rows_of(real: Database, table: str | None) -> int:
    """By the statistics, unless counting is cheap. A table that is not there has none."""
    async with real.transaction() as connection:
        ((size, estimate),) = await connection.fetch(_SIZE, table)
        if size and size < _COUNTED_BYTES:
            estimate = await connection.fetchval(f"select count(*) from {table}")
    return round(estimate or 0)
