"""A tracked table, as the changelog has recorded it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, TypeAlias
from uuid import UUID

import msgspec
from msgspec import Struct

from wakeline.database import Connection, Database, identifier
from wakeline.protocol import SetupError

Kind: TypeAlias = Literal[
    "integer", "bigint", "decimal", "float", "boolean", "text", "uuid",
    "date", "timestamp", "timestamptz", "enum", "array", "json", "other",
]  # fmt: skip

_RECORD = """
    select id, schema_name, table_name, format('%I.%I', schema_name, table_name) as quoted,
        revision, key, excluded, settling,
        (
            select coalesce(jsonb_agg(c || jsonb_build_object(
                'oversized', oversized, 'settling', settling and c ->> 'slot' = any(rewritten || suspects)
            )), '[]')::text
            from jsonb_array_elements(columns) c
        ) as columns,
        (
            select coalesce(jsonb_object_agg(coalesce(named.key, index.key), index.value), '{}')::text
            from jsonb_each(lookups) index
                left join jsonb_each_text(wakeline.slots_of(columns)) named on named.value = index.key
            where named.key is not null or starts_with(index.key, chr(1))
        ) as lookups,
        coalesce(wakeline.relation_of(t)::regclass::text, format('%I.%I', schema_name, table_name)) as name
    from wakeline.tables t
"""


class Column(Struct, frozen=True, kw_only=True):
    name: str
    slot: str
    """Its name in images, which outlives a rename."""
    missing: str | None = None
    """As JSON: its value in the images that are older than it, unless that is NULL."""
    oversized: bool = False
    """Whether an image may hold a stand-in for a value that was too large."""
    settling: bool = False
    """A migration may have changed its values, and the images do not hold the new ones yet."""
    kind: Kind
    element: Kind | None
    """The kind of an array's items."""
    type: str
    """As written in SQL, without domains and modifiers."""
    declared_type: str
    collation: str | None
    deterministic: bool
    labels: tuple[str, ...]
    nullable: bool
    has_default: bool
    generated: bool
    """Postgres computes the value and takes none from a writer."""
    stamp: str
    """New whenever a migration rewrites the values. It outlives a rename."""
    since: int
    """The head at that migration. Images that were superseded by then hold the older values."""
    since_at: datetime | None
    former_names: tuple[str, ...] = ()
    """Those that it was renamed from, and that no other column has had since."""
    order_stamp: str = ""
    """New whenever its collation, or the database's, comes to order texts in another way."""
    monetary: str = "C"
    """The locale in which clients see the money in it. Images and the service's transactions use "C"."""


class TrackedTable(Struct, frozen=True, kw_only=True, eq=False):
    id: int
    name: str
    """As its owner would write it in SQL."""
    schema_name: str
    table_name: str
    quoted: str
    """With its schema, and ready for a statement."""
    revision: UUID | None
    """New whenever the record changes. `None`, with no columns, until something has looked at the table."""
    key: tuple[str, ...]
    excluded: tuple[str, ...]
    columns: tuple[Column, ...]
    settling: bool
    """Some columns are being compared, while the others can be read."""
    lookups: dict[str, int]
    """The columns and joins that changes are indexed by, each with the position after which they are."""


async def find_tracked(connection: Connection, name: str) -> TrackedTable:
    row = await connection.fetchrow(_RECORD + "where id = (select wakeline.tracked_id($1))", name)
    if row is None:
        raise SetupError(f"The table {name} is not tracked. Run: wakeline track {name}")
    return _tracked(row)


async def tracked_tables(database: Database) -> list[TrackedTable]:
    async with database.connection() as connection:
        return [_tracked(row) for row in await connection.fetch(_RECORD + "order by name")]


async def leading_columns(connection: Connection, table: TrackedTable) -> list[tuple[str, ...]]:
    """The columns of each index that covers the whole table, as far as they are plain columns.

    Equal indexes on all of its partitions count as one.
    """
    rows = await connection.fetch(
        """
        with leaves as (select relid from pg_partition_tree(to_regclass($1)) where isleaf)
        select names from pg_index i, lateral (select array(
            select a.attname::text from unnest(i.indkey::int2[]) with ordinality k(number, place)
                left join pg_attribute a on a.attrelid = i.indrelid and a.attnum = k.number
            order by place
        )) listed(names)
        where i.indrelid = any(array(table leaves) || to_regclass($1)) and i.indisvalid and i.indpred is null
        group by names
        having bool_or(i.indrelid = to_regclass($1))
            or count(distinct i.indrelid) = (select count(*) from leaves)
        """,
        table.quoted,
    )
    return [tuple(names[: names.index(None)] if None in names else names) for (names,) in rows]


async def index_advice(
    connection: Connection, table: TrackedTable, columns: Iterable[str], *, unique: bool = False
) -> str:
    """The statement that creates the index, with writers at work where Postgres allows that."""
    create = "CREATE UNIQUE INDEX" if unique else "CREATE INDEX"
    target = f"ON {table.name} ({', '.join(map(identifier, columns))})"
    if await connection.fetchval(
        "select relkind = 'p' from pg_class where oid = to_regclass($1)", table.quoted
    ):
        return f"{create} {target} /* To spare writers the wait, first index each partition CONCURRENTLY. */"
    return f"{create} CONCURRENTLY {target}"


async def index_by(database: Database, table: TrackedTable, names: Iterable[str]) -> None:
    async with database.transaction() as connection:
        await connection.execute("select wakeline.index_by($1, $2)", table.id, list(names))


def _tracked(row: Any) -> TrackedTable:
    decoded = {
        "key": tuple(row["key"]),
        "excluded": tuple(row["excluded"]),
        "columns": msgspec.json.decode(row["columns"], type=tuple[Column, ...]),
        "lookups": msgspec.json.decode(row["lookups"]),
    }
    return TrackedTable(**{**row, **decoded})
