"""As many entities as one statement returns, bounded in number and in bytes."""

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

import asyncpg
from sqlalchemy import Select, SelectBase, Text, bindparam, case, cast, exists, func, select

from wakeline.changelog import SnapshotCheck
from wakeline.database import Connection, Statement, Statements, constant, packed
from wakeline.feeds.replies import PAGE_BYTES
from wakeline.feeds.snapshots import Needs, Snapshots
from wakeline.feeds.tokens import expired
from wakeline.protocol import Unavailable
from wakeline.query import Projection, Sql

_TOO_LARGE = "too large: over 250 MB stored, or over 1 GB as text"

T = TypeVar("T")
_Place: TypeAlias = tuple[str, str]
"""An entity's id, and one of its properties."""


class _Oversized(Exception):
    """A value is too large to be written out. Its transaction is lost, so `find` takes another."""

    def __init__(self, find: Callable[[Connection], Awaitable[_Place | None]]) -> None:
        self.find = find


async def read_naming_oversized(
    snapshots: Snapshots, needs: Needs, read: Callable[[Connection, Sequence[SnapshotCheck]], Awaitable[T]]
) -> T:
    try:
        return await snapshots.read_with_checks(needs, read)
    except _Oversized as error:
        raise _unsendable(await snapshots.read(needs, error.find)) from None
    except asyncpg.ProgramLimitExceededError:
        reason = f"The criteria meet a value that is {_TOO_LARGE}."
        # A past state cannot be mended, but it can be left behind.
        raise Unavailable(reason) if needs.rows else expired("invalid", reason) from None


def _unsendable(place: _Place | None) -> Unavailable:
    if place is None:
        return Unavailable(f"An entity cannot be sent, because it is {_TOO_LARGE}. Mend or delete that row.")
    id, name = place
    return Unavailable(
        f"The entity {id} cannot be sent, because its {name} is {_TOO_LARGE}. "
        "Mend or delete that row, or leave the property out of io:output.",
        details={"id": id, "property": name},
    )


class BatchStatements:
    """Statements that select a projection's columns, and then others, among them `id` if it lacks that."""

    def __init__(self, projection: Projection, aggregates: Mapping[str, Callable[[Sql], Sql]] = {}) -> None:
        """Each column comes back `packed`, unless `aggregates` says otherwise."""
        self._aggregates = aggregates
        self._projection = projection
        self.id = projection.labels.get("id", "id")
        self._statements = Statements()

    async def fetch(
        self, connection: Connection, form: Hashable, rows: Callable[[], Select[Any]], **values: object
    ) -> Any:
        """One row. `rows` is limited by the value `count`."""
        statement = self._statements.get(form, lambda: self._within_a_page(rows()))
        try:
            return await statement.fetchrow(connection, **values)
        except asyncpg.ProgramLimitExceededError as error:
            raise _Oversized(partial(self._find_oversized, rows(), values)) from error

    def _within_a_page(self, statement: Select[Any]) -> SelectBase:
        """Unless the rows are sure to fit in 4 pages, they end with the one that fills a page.

        The rest are never computed. `full` says whether they ended so, and `count` how many they are.
        """
        rows = statement.cte("rows").prefix_with("materialized")
        size = self._projection.size(rows)
        number, total = (each.over(rows=(None, 0)) for each in (func.row_number(), func.sum(size)))
        so_far = select(number.label("rows"), total.label("bytes")).select_from(rows).subquery("so_far")
        filling = select(so_far.c.rows).where(so_far.c.bytes >= constant(PAGE_BYTES)).limit(constant(1))
        # Adding up costs narrow rows a quarter of their time.
        wide = exists().select_from(rows).where(size > constant(4 * PAGE_BYTES).op("/")(bindparam("count")))
        kept = select(case((wide, filling.scalar_subquery())).label("rows")).cte("kept")
        last = select(kept.prefix_with("materialized")).scalar_subquery()
        fitting = select(rows).limit(last).subquery("fitting")
        columns = (self._aggregates.get(each.name, packed)(each).label(each.name) for each in fitting.c)
        return select(*columns, func.count().label("count"), last.is_not(None).label("full"))

    async def _find_oversized(
        self, statement: Select[Any], values: dict[str, object], connection: Connection
    ) -> _Place | None:
        """Postgres does not say which value it was, so it is asked for one at a time."""
        rows = statement.subquery().c
        ids = await Statement(select(rows[self.id])).fetch(connection, **values)
        for name in self._projection.unbounded:
            value = cast(func.to_json(rows[self._projection.labels[name]]), Text)
            lengths = Statement(select(func.octet_length(value)))
            cursor = await connection.cursor(lengths.sql, *lengths.arguments(**values))
            for (id,) in ids:
                with suppress(asyncpg.ProgramLimitExceededError):
                    await cursor.fetchrow()
                    continue
                return id, name
        return None
