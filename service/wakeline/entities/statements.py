"""The SQL that reads and writes one entity. Values travel as one JSON object, which Postgres types."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import FromClause, bindparam, column, func, literal_column, null, select

from wakeline.changelog import Predicate, Projection, Shape, cast_to
from wakeline.database import Connection, Statement, by_column, constant
from wakeline.entities.binding import Values
from wakeline.entities.fields import Field

_encoder = msgspec.json.Encoder(decimal_format="number")


class Found(Struct, frozen=True):
    entity: object
    version: int


class Statements:
    """For one route and one shape, whose predicates all have one form."""

    def __init__(self, shape: Shape, output: Sequence[str] | None, predicate: Predicate) -> None:
        rows = self._rows = shape.rows
        id = shape.id_of(rows)
        self._selected = predicate.on_row(rows)
        version = func.wakeline.version_of(constant(shape.table.id), id)
        self._projection = Projection.of_row(shape, output, rows, version)
        self._read = Statement(
            by_column(
                select(*self._projection.columns, version.label("version"))
                .select_from(rows)
                .where(self._selected)
            )
        )
        self.lock = Statement(select(id).where(self._selected).with_for_update(key_share=True))
        self.delete = Statement(rows.delete().where(self._selected))
        self.update = lru_cache(maxsize=64)(self._update)

    async def read(self, connection: Connection, predicate: Predicate) -> Found | None:
        arrays = await self._read.fetchrow(connection, **predicate.values)
        versions = msgspec.json.decode(arrays["version"])
        return Found(next(self._projection.entities(arrays)), versions[0]) if versions else None

    def _update(self, fields: tuple[Field, ...], reset: tuple[Field, ...]) -> Statement:
        values: dict[str, Any] = {field.column.name: literal_column("default") for field in reset}
        if fields:
            values |= zip((field.column.name for field in fields), given(fields).c, strict=True)
        return Statement(self._rows.update().where(self._selected).values(values))


@lru_cache(maxsize=256)
def insert(shape: Shape, fields: tuple[Field, ...]) -> Statement:
    """It returns the id."""
    statement = shape.rows.insert().returning(shape.id_of(shape.rows))
    if not fields:
        return Statement(statement.values({shape.key[0].name: literal_column("default")}))
    return Statement(statement.from_select([field.column.name for field in fields], select(given(fields))))


def given(fields: Sequence[Field]) -> FromClause:
    """One row of the parameter `given`. A cast would cut a text that is too long; this refuses it."""
    columns = (
        column(f"c{n}", cast_to(null(), field.column.declared_type).type) for n, field in enumerate(fields)
    )
    record = func.jsonb_to_record(cast_to(cast_to(bindparam("given", None), "text"), "jsonb"))
    return record.table_valued(*columns).render_derived(with_types=True)


def encoded(values: Values) -> str:
    """The parameter `given`."""
    return _encoder.encode({f"c{n}": value for n, value in enumerate(values.values())}).decode()


async def read_id(connection: Connection, shape: Shape, key: Values) -> str:
    """The id of a key as the changelog spells it, whether or not a row has that key now."""
    parts = zip(key, given(tuple(key)).c, strict=True)
    row = select(*(part.label(field.column.name) for field, part in parts)).subquery()
    id: str = (await Statement(select(shape.id_of(row))).fetchrow(connection, given=encoded(key)))[0]
    return id
