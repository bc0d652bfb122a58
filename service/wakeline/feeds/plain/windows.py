"""Windows, read from the table itself by keyset, on its own indexes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import IO, Any

from msgspec.json import decode
from sqlalchemy import Select, Text, bindparam, cast, null, select, tuple_

from wakeline.database import Connection, Statement, constant
from wakeline.feeds.parts import encode_parts
from wakeline.feeds.plain.batches import Batch, BatchStatements
from wakeline.feeds.plain.bookmark import Cursor
from wakeline.feeds.plain.versions import VersionReader, version_of
from wakeline.query import Order, Predicate, Projection, Shape, Sql, comparable, from_text


class WindowReader:
    def __init__(self, shape: Shape, output: Sequence[str]) -> None:
        self._shape = shape
        self._output = output
        self._projection = Projection.of_row(shape, output, shape.rows, cast(null(), Text))
        self._versions = VersionReader(shape) if "VERSION" in output else None
        self._statements = BatchStatements(self._projection)

    async def read(
        self,
        connection: Connection,
        predicate: Predicate,
        order: Order,
        cursor: Cursor,
        count: int,
        unsealed: bool,
    ) -> tuple[Batch, Callable[[int], Cursor], bool]:
        """Up to `count` entities after `cursor`, the cursor after so many of them, and whether they end."""
        dated, *later = self._stretches(order, cursor)
        arrays = await self._fetch(connection, predicate, order, dated, cursor, count)
        if later and arrays[self._statements.id] == "[]":
            arrays = await self._fetch(connection, predicate, order, dated := later.pop(), (), count)
        ids = decode(arrays[self._statements.id])
        known = {"id": ids}
        if self._versions:
            adjacent = dated is None and not predicate.equalities
            known["VERSION"] = await self._versions.read(connection, ids, unsealed, adjacent)
        batch = Batch(len(ids), lambda: encode_parts(self._projection.entities(arrays, known)))
        moments = [] if dated is None else [decode(arrays["moment"])]
        ends = len(ids) < count and not arrays["full"] and not later
        return batch, lambda parts: tuple(each[parts - 1] for each in (*moments, ids)), ends

    async def _fetch(
        self,
        connection: Connection,
        predicate: Predicate,
        order: Order,
        dated: bool | None,
        after: Cursor,
        count: int,
    ) -> Any:
        form = (order, dated, bool(after))
        keyset = [*after[:-1], *self._shape.key_of(after[-1] or "")] if after else []
        values = {f"k{n}": text for n, text in enumerate(each for each in keyset if each is not None)}
        rows = partial(self._window, predicate, *form)
        return await self._statements.fetch(
            connection, (predicate.form, form), rows, count=count, **predicate.values, **values
        )

    async def write_sorted(
        self, connection: Connection, predicate: Predicate, order: Order, file: IO[bytes]
    ) -> None:
        """Writes the whole collection in any order, as lines. NULL is least."""
        shape, rows = self._shape, self._shape.rows
        projection = Projection.of_row(shape, self._output, rows, version_of(shape, shape.id_of(rows)))
        terms = [
            value.desc().nulls_last() if descending else value.asc().nulls_first()
            for name, descending in order
            for column in shape.columns_behind(name)
            for value in [comparable(rows.c[column.name], column)]
        ]
        line = constant('{"entry":').concat(projection.as_json()).concat(constant("}"))
        statement = Statement(self._matching(predicate, [line]).order_by(*terms))
        arguments = statement.arguments(**predicate.values)

        async def write(lines: bytes) -> None:
            file.write(lines)

        # JSON holds no raw control character, so with these CSV leaves each line as it is.
        await connection.copy_from_query(
            statement.sql, *arguments, output=write, format="csv", quote="\x01", delimiter="\x02"
        )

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

    def _window(self, predicate: Predicate, order: Order, dated: bool | None, continued: bool) -> Select[Any]:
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
        return statement.limit(bindparam("count"))
