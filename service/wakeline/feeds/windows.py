"""Windows, read from the table itself by keyset, on its own indexes."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from sqlalchemy import BigInteger, Select, Text, bindparam, case, cast, func, select, tuple_

from wakeline.changelog import Predicate, Projection, Shape, Sql, cast_to, changes, comparable, from_text
from wakeline.database import Connection, Statement, Statements, constant
from wakeline.feeds.order import Order
from wakeline.feeds.parts import Entry, lines_of

Cursor = tuple[str | None, ...]


class WindowReader:
    def __init__(self, shape: Shape, output: Sequence[str]) -> None:
        self._shape = shape
        self._projection = Projection.of_row(shape, output, shape.rows, _version(shape))
        self._columns = list(self._projection.columns)
        if "id" not in output:
            self._columns.append(shape.id_of(shape.rows).label("id"))
        self._id_at = [*output, "id"].index("id")
        self._statements = Statements()

    async def read(
        self,
        connection: Connection,
        predicate: Predicate,
        order: Order,
        cursor: Cursor,
        count: int,
        unsealed: bool,
    ) -> tuple[list[Any], Cursor]:
        """Up to `count` rows after `cursor`, which is empty at first, and the cursor after them."""
        rows: list[Any] = []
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
            rows += await statement.fetch(
                connection, count=count - len(rows), unsealed=unsealed, **predicate.values, **values
            )
            if len(rows) == count:
                last = rows[-1]
                return rows, (last[-1], last[self._id_at]) if dated is not None else (last[self._id_at],)
            after = ()
        return rows, cursor

    async def read_sorted(
        self, connection: Connection, predicate: Predicate, order: Order, count: int, unsealed: bool
    ) -> AsyncIterator[list[Any]]:
        """The whole collection in any order, `count` rows at a time. NULL is least."""
        terms = [
            value.desc().nulls_last() if descending else value.asc().nulls_first()
            for name, descending in order
            for column in self._shape.columns_behind(name)
            for value in [comparable(self._shape.rows.c[column.name], column)]
        ]
        statement = Statement(self._matching(predicate).order_by(*terms))
        cursor = await connection.cursor(
            statement.sql, *statement.arguments(unsealed=unsealed, **predicate.values)
        )
        while rows := await cursor.fetch(count):
            yield rows

    def lines(self, rows: Sequence[Any]) -> bytes:
        return lines_of(map(Entry, self._projection.entities(rows)))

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

    def _matching(self, predicate: Predicate) -> Select[Any]:
        return select(*self._columns).select_from(self._shape.rows).where(predicate.on_row(self._shape.rows))

    def _window(self, predicate: Predicate, order: Order, dated: bool | None, continued: bool) -> Select[Any]:
        rows, descending = self._shape.rows, order[0][1]
        statement, columns = self._matching(predicate), list(self._shape.key)
        if dated is not None:
            created = self._shape.moments["CREATED"]
            moment = rows.c[created.name]
            statement = statement.add_columns(cast(moment, Text).label("cursor"))
            statement = statement.where(moment.is_not(None) if dated else moment.is_(None))
            columns = [created, *columns] if dated else columns
        keys = [comparable(rows.c[column.name], column) for column in columns]
        if continued:
            last = tuple_(*(from_text(bindparam(f"k{n}"), column) for n, column in enumerate(columns)))
            statement = statement.where(tuple_(*keys) < last if descending else tuple_(*keys) > last)
        return statement.order_by(*(key.desc() if descending else key for key in keys)).limit(
            bindparam("count")
        )


def _version(shape: Shape) -> Sql:
    """The entity's last sealed version, and one more for each unsealed transaction that changed it."""
    id = shape.id_of(shape.rows)
    last = changes.alias("wakeline_last")
    sealed = (
        select(last.c.version)
        .where(last.c.entity == shape.entity_of(id))
        .order_by(last.c.version.desc())
        .limit(constant(1))
        .correlate(shape.rows)
        .scalar_subquery()
    )
    pending = select(func.wakeline.pending_counts(constant(shape.table.id))).scalar_subquery()
    ahead = case((cast_to(bindparam("unsealed"), "boolean"), cast(pending.op("->>")(id), BigInteger)))
    return func.greatest(constant(1), func.coalesce(sealed, constant(0)) + func.coalesce(ahead, constant(0)))
