"""The SQL that reads and writes one entity. Values travel as one JSON object, which Postgres types.

The statement that writes runs under the database's own settings (G16). So it is given values, and gives back
keys, only in spellings that mean the same under any.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import Any, NamedTuple

import asyncpg
import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import (
    ClauseElement,
    FromClause,
    Insert,
    Text,
    Update,
    cast,
    column,
    false,
    func,
    literal_column,
    null,
    select,
    true,
)

from wakeline.changelog import Column
from wakeline.database import (
    Connection,
    Statement,
    Statements,
    constant,
    translate,
    under_databases_settings,
    value_violation,
    with_databases_money,
)
from wakeline.entities.values import Field, Values
from wakeline.protocol import Rejection, exactly
from wakeline.query import (
    LIVE,
    Nesting,
    Predicate,
    RouteQuery,
    Shape,
    Sql,
    cast_to,
    json_parameter,
    json_text,
    too_many_rows,
)

_SKIPS_REPEATS = """
    select exists (
        select from pg_trigger
        where tgrelid = $1::text::regclass and tgfoid = 'suppress_redundant_updates_trigger'::regproc
    )
"""
_respellings = Statements()


class FoundEntity(Struct, frozen=True):
    id: str
    entity: msgspec.Raw
    version: int


class LockedRow(NamedTuple):
    id: str
    digest: int
    """Of the whole row, to tell whether a rule or a trigger has changed it."""


class OutOfScope(Exception):
    """The written row is not in the scope, judged by the table as it was before the write."""


class EntityQueries:
    """One route's statements. Each method takes `scope` again, bound to the values of its call."""

    def __init__(self, query: RouteQuery, scope: Predicate) -> None:
        root, shape, output = query.root, query.shape, query.output
        self._shape, self._scope = shape, scope
        rows = self._rows = shape.rows
        id = shape.id_of(rows)
        self._selected = scope.on_row(rows)
        self._is_circular = scope.is_circular
        version = LIVE.version(root, rows)
        self._most_related = query.limits.max_related_rows
        entity = Nesting(LIVE, self._most_related).entity(root, output, rows)
        self.nested_tables = [str(node.shape.table.id) for node in root.uses(output) if node.parent]
        self._read = Statement(select(id, entity, version).select_from(rows).where(self._selected))
        self._inside = Statement(select(id).where(self._selected))
        self._lock = Statement(
            select(id, _digest(shape)).where(self._selected).with_for_update(key_share=True)
        )
        self._delete = Statement(rows.delete().where(self._selected))
        self._writes = Statements()

    async def read(self, connection: Connection, scope: Predicate) -> FoundEntity | None:
        if not (row := await self._read.fetchrow(connection, **scope.values)):
            return None
        id, entity, version = row
        if entity is None:
            raise too_many_rows(id, self._most_related)
        return FoundEntity(id, msgspec.Raw(entity.encode()), version)

    async def is_inside(self, scope: Predicate, connection: Connection) -> bool:
        return bool(await self._inside.fetch(connection, **scope.values))

    async def lock(self, connection: Connection, scope: Predicate) -> LockedRow | None:
        row = await self._lock.fetchrow(connection, **scope.values)
        return LockedRow(*row) if row else None

    async def insert(self, connection: Connection, scope: Predicate, values: Values) -> str | None:
        """Returns the new row's id, or `None` where a trigger skipped the row."""
        statement = self._writes.get(tuple(values), self._inserting, scope, tuple(values))
        arguments = {"given": encoded(await respelled(connection, values)), **scope.values}
        return await _write_judged(connection, statement, arguments)

    async def update(
        self, connection: Connection, scope: Predicate, values: Values, reset: tuple[Field, ...]
    ) -> bool:
        """Whether the statement wrote a row."""
        statement = self._writes.get((tuple(values), reset), self._updating, tuple(values), reset)
        arguments = {"given": encoded(await respelled(connection, values)), **scope.values}
        if self._is_circular:
            return await _write_judged(connection, statement, arguments) is not None
        return await _write(connection, statement, arguments)

    async def delete(self, connection: Connection, scope: Predicate) -> bool:
        """Whether the statement deleted a row."""
        return await _write(connection, self._delete, scope.values)

    async def has_changed(self, connection: Connection, locked: LockedRow, by_id: Predicate) -> bool:
        """Whether the row is gone, or differs from when it was locked."""
        digest = Statement(select(_digest(self._shape)).where(by_id.on_row(self._rows)))
        return [each for (each,) in await digest.fetch(connection, **by_id.values)] != [locked.digest]

    async def has_already(
        self, connection: Connection, scope: Predicate, values: Values, reset: tuple[Field, ...]
    ) -> bool:
        """Whether an update that a trigger skipped had nothing to change."""
        if reset and not await connection.fetchval(_SKIPS_REPEATS, self._shape.table.quoted):
            return False
        sides = (
            [self._rows.c[field.column.name] for field in values],
            given(tuple(values)).c if values else (),
        )
        old, new = (cast(func.row(*side), Text) for side in sides)
        unchanged = select(constant(1)).select_from(self._rows).where(self._selected, old == new)
        async with with_databases_money(connection):
            return bool(await Statement(unchanged).fetch(connection, given=encoded(values), **scope.values))

    def _inserting(self, scope: Predicate, fields: tuple[Field, ...]) -> ClauseElement:
        insert = self._rows.insert()
        if fields:
            insert = insert.from_select([field.column.name for field in fields], select(*_to_store(fields)))
        else:
            insert = insert.values({self._shape.key[0].name: literal_column("default")})
        return judged(insert, self._shape, scope, _id)

    def _updating(self, fields: tuple[Field, ...], reset: tuple[Field, ...]) -> ClauseElement:
        values: dict[str, Any] = {field.column.name: literal_column("default") for field in reset}
        if fields:
            values |= zip((field.column.name for field in fields), _to_store(fields), strict=True)
        update = self._rows.update().where(self._selected).values(values)
        return judged(update, self._shape, self._scope, _id) if self._is_circular else update


async def _write(connection: Connection, statement: Statement, arguments: dict[str, Any]) -> bool:
    """It has no RETURNING, which Postgres refuses where a rule does something else instead."""
    async with under_databases_settings(connection):
        status = await connection.execute(statement.sql, *statement.arguments(**arguments))
    return not status.endswith(" 0")


async def _write_judged(
    connection: Connection, statement: Statement, arguments: dict[str, Any]
) -> str | None:
    async with under_databases_settings(connection):
        id, is_allowed = await statement.fetchrow(connection, **arguments) or (None, True)
    if not is_allowed:
        raise OutOfScope
    return id


def judged(
    write: Insert | Update, shape: Shape, scope: Predicate, key: Callable[[Shape, FromClause], Sql]
) -> ClauseElement:
    """Makes the write return each row's `key`, and whether the scope allows that row.

    If the scope reads the written table, inserting a membership must not be what allows that insert. So such
    a scope is checked in the same statement, which sees the table as it was before the write.
    """
    if not scope.is_circular:
        return write.returning(key(shape, shape.rows), true())
    row = write.returning(*shape.rows.c).cte("written")
    return select(key(shape, row), func.coalesce(scope.on_row(row), false())).select_from(row)


def key_as_json(shape: Shape, row: FromClause) -> Sql:
    """An object that `given_rows` reads."""
    return _numbered([row.c[part.name] for part in shape.key])


def _id(shape: Shape, row: FromClause) -> Sql:
    return _joined([row.c[part.name] for part in shape.key])


def _joined(parts: Sequence[Sql]) -> Sql:
    """The id of a key as the changelog spells it, under any settings."""
    names = ",".join(f"f{n}" for n, _ in enumerate(parts, 1))
    return func.wakeline.id_of(_numbered(parts), constant(f"{{{names}}}"))


def _numbered(parts: Sequence[Sql]) -> Sql:
    members = ((constant(f"f{n}"), func.wakeline.spelled(part)) for n, part in enumerate(parts, 1))
    return func.jsonb_build_object(*chain.from_iterable(members))


def _digest(shape: Shape) -> Sql:
    return literal_column(f'hashtextextended(row({shape.table.quoted}.*)::text collate "C", 0)')


def given(fields: Sequence[Field]) -> FromClause:
    """One row of the parameter `given`. A cast would cut a text that is too long; this refuses it."""
    return _typed(func.jsonb_to_record, [field.column for field in fields], "given")


def given_rows(columns: Sequence[Column], parameter: str) -> FromClause:
    """As `given`, of a JSON array."""
    return _typed(func.jsonb_to_recordset, columns, parameter)


def _typed(function: Any, columns: Sequence[Column], parameter: str) -> FromClause:
    """The columns are f1, f2 and so on."""
    typed = (column(f"f{n}", cast_to(null(), each.declared_type).type) for n, each in enumerate(columns, 1))
    records = function(json_parameter(parameter, "jsonb"))
    source: FromClause = records.table_valued(*typed).render_derived(with_types=True)
    return source


def encoded(values: Values) -> str:
    """The parameter `given`."""
    return exactly({f"f{n}": value for n, value in enumerate(values.values(), 1)}).decode()


async def respelled(connection: Connection, values: Values) -> Values:
    """The values in spellings that any settings read alike, as `2024-12-31 18:30:00+00` is read."""
    loose = {field: value for field, value in values.items() if _depends_on_settings(field.column)}
    if not loose:
        return values
    statement = _respellings.get(tuple(loose), _respelling, tuple(loose))
    has_money = any(field.column.monetary != "C" for field in loose)
    async with with_databases_money(connection) if has_money else nullcontext():
        texts = await statement.fetchrow(connection, given=encoded(loose))
    return values | dict(zip(loose, texts, strict=True))


def _depends_on_settings(column: Column) -> bool:
    kind = column.element or column.kind
    return kind in ("date", "timestamp", "timestamptz", "other") or _has_parts(column)


def _has_parts(column: Column) -> bool:
    """A composite type is of the kind `json` too, and may hold a time or an array."""
    is_json = column.type.removesuffix("[]") in ("json", "jsonb")
    return (column.element or column.kind) == "json" and not is_json


def _respelling(fields: tuple[Field, ...]) -> ClauseElement:
    """An array of plain values stays a list, since its text would depend on `array_nulls`."""
    types = ("text[]" if each.column.element and not _has_parts(each.column) else "text" for each in fields)
    return select(*map(cast_to, given(fields).c, types))


def _to_store(fields: Sequence[Field]) -> list[Sql]:
    """As `given`, of `respelled` values. The text of a composite one depends on `array_nulls` still."""
    columns = [field.column for field in fields]
    read_as = [replace(each, declared_type="text") if _has_parts(each) else each for each in columns]
    return [
        func.wakeline.read_with_nulls(value, cast_to(null(), each.type)) if _has_parts(each) else value
        for each, value in zip(columns, _typed(func.jsonb_to_record, read_as, "given").c, strict=True)
    ]


async def read_id(connection: Connection, key: Values, *, is_whole: bool = True) -> str:
    """The id of a key, whether or not a row has it now. Of its first columns, how such ids begin."""
    parts = [*given(tuple(key)).c, *(() if is_whole else [cast_to(constant(""), "text")])]
    id: str = (await Statement(select(_joined(parts))).fetchrow(connection, given=encoded(key)))[0]
    return id


async def shown_as(connection: Connection, column: Column, value: Any) -> str:
    """The JSON that a client would be sent if the column held this value."""
    field = Field(column.name, column)
    if column.monetary != "C":
        ours = f"select wakeline.respelled($1::text::jsonb, null::{column.declared_type}, $2, 'C')::text"
        value = msgspec.Raw(await connection.fetchval(ours, exactly(value).decode(), column.monetary))
    statement = Statement(select(json_text(given([field]).c[0], column)))
    return (await statement.fetchrow(connection, given=encoded({field: value})))[0] or "null"


async def refused_value(connection: Connection, values: Values) -> Rejection | None:
    """Has Postgres read the values one by one. The first that it refuses fails the transaction."""
    for field, value in values.items():
        try:
            reading = Statement(select(func.count()).select_from(given([field])))
            async with with_databases_money(connection):
                await reading.fetch(connection, given=encoded({field: value}))
        except asyncpg.PostgresError as error:
            if translate(error):
                raise
            return value_violation(error, field.property).rejection()
    return None
