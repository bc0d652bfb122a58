"""Windows, read from the table itself by keyset, on its own indexes."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from msgspec.json import decode
from sqlalchemy import Select, SelectBase, Text, bindparam, cast, func, select, tuple_

from wakeline.changelog import Predicate, Projection, Shape, Sql, comparable, from_text
from wakeline.database import Connection, Statement, Statements, by_column, constant
from wakeline.feeds.order import Order
from wakeline.feeds.parts import Parts
from wakeline.feeds.versions import VersionReader, version_of

Cursor = tuple[str | None, ...]


class WindowReader:
    def __init__(self, shape: Shape, output: Sequence[str]) -> None:
        self._shape = shape
        self._output = output
        self._projection = Projection.of_row(shape, output, shape.rows, constant(0))
        self._versions = VersionReader(shape) if "VERSION" in output else None
        self._statements = Statements()

    async def read(
        self,
        connection: Connection,
        predicate: Predicate,
        order: Order,
        cursor: Cursor,
        count: int,
        unsealed: bool,
    ) -> tuple[Parts, list[list[Any]]]:
        """Up to `count` parts after `cursor`, which is empty at first, and the columns of their cursors."""
        parts = Parts(self._projection.entity)
        moments: list[str | None] = []
        ids: list[str] = []
        after = cursor
        for dated in self._stretches(order, cursor):
            statement = self._statements.get(
                (predicate.form, order, dated, bool(after)),
                self._window,
                predicate,
                order,
                dated,
                bool(after),
            )
            keyset = [*after[:-1], *self._shape.key_of(after[-1] or "")] if after else []
            values = {f"k{n}": text for n, text in enumerate(each for each in keyset if each is not None)}
            arrays = await statement.fetchrow(
                connection, count=count - len(parts), **predicate.values, **values
            )
            columns = self._projection.values(arrays)
            found = columns["id"] if "id" in columns else decode(arrays["id"])
            if self._versions:
                adjacent = dated is None and not predicate.equalities
                columns["VERSION"] = await self._versions.read(connection, found, unsealed, adjacent)
            parts.add(columns.values())
            ids += found
            if dated is not None:
                moments += decode(arrays["moment"])
            if len(parts) == count:
                break
            after = ()
        return parts, [ids] if order[0][0] == "id" else [moments, ids]

    async def read_sorted(
        self, connection: Connection, predicate: Predicate, order: Order, count: int, unsealed: bool
    ) -> AsyncIterator[Parts]:
        """The whole collection in any order, `count` parts at a time. NULL is least."""
        shape, id = self._shape, self._shape.id_of(self._shape.rows)
        projection = Projection.of_row(shape, self._output, shape.rows, version_of(shape, id))
        texts = [func.coalesce(cast(func.to_json(c), Text), constant("null")) for c in projection.columns]
        terms = [
            value.desc().nulls_last() if descending else value.asc().nulls_first()
            for name, descending in order
            for column in self._shape.columns_behind(name)
            for value in [comparable(self._shape.rows.c[column.name], column)]
        ]
        statement = Statement(self._matching(predicate, texts).order_by(*terms))
        cursor = await connection.cursor(
            statement.sql, *statement.arguments(unsealed=unsealed, **predicate.values)
        )
        while rows := await cursor.fetch(count):
            arrays = [f"[{','.join(column)}]" for column in zip(*rows, strict=True)]
            yield Parts(projection.entity, list(projection.values(arrays).values()), [None] * len(rows))

    def _stretches(self, order: Order, cursor: Cursor) -> Sequence[bool | None]:
        """By CREATED, the rows without one are read apart, since an index keeps them at the other end."""
        name, descending = order[0]
        if name == "id":
            return [None]
        stretches = [False, True] if self._shape.moments[name].nullable else [True]
        if descending:
            stretches.reverse()
        present = bool(cursor) and cursor[0] is not None
        return stretches[stretches.index(present) :] if cursor and present in stretches else stretches

    def _matching(self, predicate: Predicate, columns: Sequence[Sql]) -> Select[Any]:
        return select(*columns).select_from(self._shape.rows).where(predicate.on_row(self._shape.rows))

    def _window(self, predicate: Predicate, order: Order, dated: bool | None, continued: bool) -> SelectBase:
        rows, descending = self._shape.rows, order[0][1]
        statement, columns = self._matching(predicate, self._projection.columns), list(self._shape.key)
        if "id" not in self._output:
            statement = statement.add_columns(self._shape.id_of(rows).label("id"))
        if dated is not None:
            created = self._shape.moments["CREATED"]
            moment = rows.c[created.name]
            statement = statement.add_columns(cast(moment, Text).label("moment"))
            statement = statement.where(moment.is_not(None) if dated else moment.is_(None))
            columns = [created, *columns] if dated else columns
        keys = [comparable(rows.c[column.name], column) for column in columns]
        if continued:
            last = tuple_(*(from_text(bindparam(f"k{n}"), column) for n, column in enumerate(columns)))
            statement = statement.where(tuple_(*keys) < last if descending else tuple_(*keys) > last)
        statement = statement.order_by(*(key.desc() if descending else key for key in keys))
        return by_column(statement.limit(bindparam("count")))
