"""The SQL that reads and writes one entity. Values travel as one JSON object, which Postgres types."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import asyncpg
import msgspec
from msgspec import Struct
from sqlalchemy import (
    ClauseElement,
    FromClause,
    Insert,
    Text,
    Update,
    bindparam,
    cast,
    column,
    false,
    func,
    literal_column,
    null,
    select,
    true,
)

from wakeline.database import (
    Connection,
    Statement,
    Statements,
    by_column,
    constant,
    translate,
    value_violation,
)
from wakeline.entities.fields import Field, Values
from wakeline.entities.plan import EntityPlan
from wakeline.protocol import Limits, Rejection, exactly
from wakeline.query import Predicate, Shape, cast_to, nested_projection

_SKIPS_REPEATS = """
    select exists (
        select from pg_trigger
        where tgrelid = $1::text::regclass and tgfoid = 'suppress_redundant_updates_trigger'::regproc
    )
"""
_inserts = Statements()


class Found(Struct, frozen=True):
    id: str
    entity: msgspec.Raw
    version: int


class Written(NamedTuple):
    id: str
    allowed: bool
    """False where the row is in scope, if at all, only by its own new values."""


class EntityQueries:
    """For one plan, whose scopes all have one form."""

    def __init__(self, plan: EntityPlan, scope: Predicate, limits: Limits) -> None:
        shape, output = plan.shape, plan.rules.output
        self._shape, self._scope = shape, scope
        rows = self._rows = shape.rows
        id = shape.id_of(rows)
        self._selected = scope.on_row(rows)
        version = func.wakeline.version_of(constant(shape.table.id), id)
        self._projection = nested_projection(plan.node, output, rows, version, limits)
        self.nested_tables = [
            str(node.shape.table.id) for node in plan.node.uses(output or ()) if node.parent
        ]
        columns = *self._projection.columns, id.label("found"), version.label("version")
        self._read = Statement(by_column(select(*columns).select_from(rows).where(self._selected)))
        self._inside = Statement(select(id).where(self._selected))
        self.lock = Statement(select(id).where(self._selected).with_for_update(key_share=True))
        self.delete = Statement(rows.delete().where(self._selected).returning(constant(1)))
        self._update = lru_cache(maxsize=64)(self._updating)

    async def read(self, connection: Connection, scope: Predicate) -> Found | None:
        arrays = await self._read.fetchrow(connection, **scope.values)
        ids, versions = map(msgspec.json.decode, arrays[-2:])
        if not ids:
            return None
        return Found(
            ids[0], msgspec.Raw(msgspec.json.encode(next(self._projection.entities(arrays)))), versions[0]
        )

    async def is_inside(self, scope: Predicate, connection: Connection) -> bool:
        return bool(await self._inside.fetch(connection, **scope.values))

    async def update(
        self, connection: Connection, scope: Predicate, values: Values, reset: tuple[Field, ...]
    ) -> Written | None:
        """`None` where no row was written."""
        statement = self._update(tuple(values), reset)
        return _written(await statement.fetchrow(connection, given=encoded(values), **scope.values))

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
        return bool(await Statement(unchanged).fetch(connection, given=encoded(values), **scope.values))

    def _updating(self, fields: tuple[Field, ...], reset: tuple[Field, ...]) -> Statement:
        values: dict[str, Any] = {field.column.name: literal_column("default") for field in reset}
        if fields:
            values |= zip((field.column.name for field in fields), given(fields).c, strict=True)
        return Statement(
            _judged(self._rows.update().where(self._selected).values(values), self._shape, self._scope)
        )


async def insert(
    connection: Connection, plan: EntityPlan, scope: Predicate, values: Values
) -> Written | None:
    """`None` where a trigger skipped the row."""
    statement = _inserts.get((plan, tuple(values)), _inserting, plan.shape, scope, tuple(values))
    return _written(await statement.fetchrow(connection, given=encoded(values), **scope.values))


def _inserting(shape: Shape, scope: Predicate, fields: tuple[Field, ...]) -> ClauseElement:
    statement = shape.rows.insert()
    if not fields:
        return _judged(statement.values({shape.key[0].name: literal_column("default")}), shape, scope)
    names = [field.column.name for field in fields]
    return _judged(statement.from_select(names, select(given(fields))), shape, scope)


def _judged(write: Insert | Update, shape: Shape, scope: Predicate) -> ClauseElement:
    """A membership must not admit its own insertion. Its own statement sees the table without it."""
    if not scope.is_circular:
        return write.returning(shape.id_of(shape.rows), true())
    row = write.returning(*shape.rows.c).cte("written")
    return select(shape.id_of(row), func.coalesce(scope.on_row(row), false())).select_from(row)


def _written(row: Any) -> Written | None:
    return Written(*row) if row else None


def given(fields: Sequence[Field]) -> FromClause:
    """One row of the parameter `given`. A cast would cut a text that is too long; this refuses it."""
    columns = (
        column(f"c{n}", cast_to(null(), field.column.declared_type).type) for n, field in enumerate(fields)
    )
    record = func.jsonb_to_record(cast_to(cast_to(bindparam("given", None), "text"), "jsonb"))
    return record.table_valued(*columns).render_derived(with_types=True)


def encoded(values: Values) -> str:
    """The parameter `given`."""
    return exactly({f"c{n}": value for n, value in enumerate(values.values())}).decode()


async def read_id(connection: Connection, shape: Shape, key: Values) -> str:
    """The id of a key as the changelog spells it, whether or not a row has that key now."""
    parts = zip(key, given(tuple(key)).c, strict=True)
    row = select(*(part.label(field.column.name) for field, part in parts)).subquery()
    id: str = (await Statement(select(shape.id_of(row))).fetchrow(connection, given=encoded(key)))[0]
    return id


async def refused_value(connection: Connection, values: Values) -> Rejection | None:
    """Has Postgres read the values one by one. The first that it refuses fails the transaction."""
    for field, value in values.items():
        try:
            reading = Statement(select(func.count()).select_from(given([field])))
            await reading.fetch(connection, given=encoded({field: value}))
        except asyncpg.PostgresError as error:
            if translate(error):
                raise
            return value_violation(error, field.property).rejection()
    return None
