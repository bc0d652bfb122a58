"""As many entities as one statement returns, bounded in number and in bytes."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

import asyncpg
from sqlalchemy import Select, Text, bindparam, cast, func, select

from wakeline.changelog import SnapshotCheck
from wakeline.database import Connection, Statement, Statements, by_column_within
from wakeline.feeds.replies import PAGE_BYTES
from wakeline.feeds.snapshots import Needs, Snapshots
from wakeline.feeds.tokens import expired
from wakeline.protocol import Unavailable
from wakeline.query import Projection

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

    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self.id = projection.labels.get("id", "id")
        self._statements = Statements()

    async def fetch(
        self, connection: Connection, form: Hashable, rows: Callable[[], Select[Any]], **values: object
    ) -> Any:
        """`rows` is limited by the value `count`. See `by_column_within`."""
        statement = self._statements.get(
            form, lambda: by_column_within(rows(), bindparam("count"), self._projection.size, PAGE_BYTES)
        )
        try:
            return await statement.fetchrow(connection, **values)
        except asyncpg.ProgramLimitExceededError as error:
            raise _Oversized(partial(self._find_oversized, rows(), values)) from error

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
