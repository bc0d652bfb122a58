"""One step of a feed: from a bookmark to the next, inside one snapshot that is known to be fit for it."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from tempfile import SpooledTemporaryFile
from typing import IO, TypeVar

import asyncpg

from wakeline.changelog import Column, Follower, Head, Seal, Sighting
from wakeline.database import Connection, Database
from wakeline.feeds.parts import Parts
from wakeline.feeds.tokens import Bookmark, expired
from wakeline.feeds.view import Selection
from wakeline.protocol import InvalidInput, Rejection, SetupError, Unavailable

T = TypeVar("T")

_STANDBY_REST_SECONDS = 5
_IN_MEMORY_BYTES = 1024 * 1024


class Moved(Unavailable):
    """The snapshot is not the one that the head describes. A newer head will do."""

    def __init__(self) -> None:
        super().__init__("The table is being migrated. Try again shortly.")


@dataclass(eq=False)
class Step:
    parts: Parts
    bookmark: Bookmark

    @cached_property
    def lines(self) -> bytes:
        """Made on demand, so that Postgres can be at work on the next steps meanwhile."""
        return self.parts.lines()


class Stepper:
    def __init__(self, database: Database, follower: Follower) -> None:
        self._database = database
        self._follower = follower
        self._standby_rests_until = 0.0

    async def steps(
        self, selection: Selection, head: Head, start: Bookmark, count: int, most: int
    ) -> list[Step]:
        """Up to `most` steps. One with fewer than `count` parts ends the windows, or reaches `head`."""
        view, predicate, order, cursor = selection.view, selection.predicate, selection.order, start.cursor
        wanted, until = count * most, head.seal.position
        if cursor is None:
            try:
                (parts, positions), _ = await self._read(
                    selection,
                    head,
                    start,
                    lambda on, _: view.changes.read(on, predicate, start.position, until, wanted),
                )
            except asyncpg.DataError:
                raise expired("A column's type has changed since the token was issued.") from None
            end = Bookmark(until, head.seal, None)
            return _cut(parts, count, most, lambda last: Bookmark(positions[last], head.seal, None), end)
        (parts, cursors), witness = await self._read(
            selection,
            head,
            start,
            lambda on, unsealed: view.windows.read(on, predicate, order, cursor, wanted, unsealed),
        )

        def bookmark_at(last: int) -> Bookmark:
            return Bookmark(start.position, witness, tuple(column[last] for column in cursors))

        return _cut(parts, count, most, bookmark_at, Bookmark(start.position, witness, None))

    async def touched(self, selection: Selection, head: Head, bookmark: Bookmark, column: Column) -> set[str]:
        """The texts that a column held before or after any change from `bookmark` to `head`."""
        read = selection.view.changes.touched
        texts, _ = await self._read(
            selection, head, bookmark, lambda on, _: read(on, column, bookmark.position, head.seal.position)
        )
        return texts

    async def spool(
        self, selection: Selection, head: Head, start: Bookmark, count: int
    ) -> tuple[IO[bytes], Bookmark]:
        """The whole collection as lines in a file, so that no connection waits for the client (G11)."""
        windows = selection.view.windows
        file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115

        async def fill(connection: Connection, unsealed: bool) -> None:
            file.seek(0)
            file.truncate()
            async for parts in windows.read_sorted(
                connection, selection.predicate, selection.order, count, unsealed
            ):
                file.write(parts.lines() + b"\n")

        try:
            _, witness = await self._read(selection, head, start, fill)
        except BaseException as error:
            file.close()
            if isinstance(error, asyncpg.UndefinedFunctionError):
                raise InvalidInput("sort names a property whose type has no order.") from None
            raise
        file.seek(0)
        return file, Bookmark(start.position, witness, None)

    async def _read(
        self,
        selection: Selection,
        head: Head,
        bookmark: Bookmark,
        read: Callable[[Connection, bool], Awaitable[T]],
    ) -> tuple[T, Seal]:
        """What `read` returns, and a seal that covers all that it saw."""
        table = None if bookmark.cursor is None else head.table.quoted
        if (standby := self._database.standby) and time.monotonic() >= self._standby_rests_until:
            if self._standby_rests_until:  # One read finds out whether it is back, and no other waits.
                self._standby_rests_until = time.monotonic() + self._database.max_query_seconds
            try:
                async with standby.snapshot(table) as connection:
                    seen = await self._follower.sight(connection, head, bookmark.witness)
                    self._standby_rests_until = 0.0
                    # A standby cannot seal, and may merely lag. Only the primary refuses a token.
                    if not _objection(selection, bookmark, seen) and not (table and seen.unsealed):
                        return await read(connection, False), seen.seal
            except (Rejection, SetupError, asyncpg.PostgresError):
                self._standby_rests_until = time.monotonic() + _STANDBY_REST_SECONDS
        try:
            async with self._database.snapshot(table) as connection:
                seen = await self._follower.sight(connection, head, bookmark.witness)
                if objection := _objection(selection, bookmark, seen):
                    raise objection
                result = await read(connection, seen.unsealed)
        except (asyncpg.UndefinedTableError, asyncpg.InvalidCachedStatementError):
            raise Moved from None
        if not (table and seen.unsealed):
            return result, seen.seal
        # The window holds writes that a failover could lose, so the token must name a seal that has them.
        sealed = await self._follower.head()
        if sealed.boot != seen.boot or sealed.table.id != head.table.id:
            raise Moved
        return result, sealed.seal


def _cut(
    parts: Parts, count: int, most: int, bookmark_at: Callable[[int], Bookmark], end: Bookmark
) -> list[Step]:
    full = len(parts) // count
    steps = [Step(parts[n * count : (n + 1) * count], bookmark_at((n + 1) * count - 1)) for n in range(full)]
    return steps if full == most else [*steps, Step(parts[full * count :], end)]


def refusal(selection: Selection, bookmark: Bookmark, horizon: int, forgotten: int) -> Rejection | None:
    if bookmark.position < horizon:
        return expired("Changes after the token have been pruned.")
    if bookmark.position < forgotten and selection.predicate.columns:
        return expired("Past states that the token needs have been erased.")
    return None


def another_history() -> Rejection:
    return expired("The token is from another history of the database, as before a restore or a failover.")


def _objection(selection: Selection, bookmark: Bookmark, seen: Sighting) -> Rejection | None:
    if not seen.fits or (bookmark.cursor is not None and not seen.settled):
        return Moved()
    if objection := refusal(selection, bookmark, seen.horizon, seen.forgotten):
        return Moved() if bookmark.cursor == () else objection
    return None if seen.witnessed else another_history()
