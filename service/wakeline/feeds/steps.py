"""One step of a feed: from a bookmark to the next, inside one snapshot that is known to be fit for it."""

import time
from collections.abc import Awaitable, Callable
from tempfile import SpooledTemporaryFile
from typing import IO, TypeVar

import asyncpg
from msgspec import Struct

from wakeline.changelog import Column, Follower, Head, Seal, Sighting
from wakeline.database import Connection, Database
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


class Step(Struct, frozen=True):
    lines: bytes
    count: int
    bookmark: Bookmark


class Stepper:
    def __init__(self, database: Database, follower: Follower) -> None:
        self._database = database
        self._follower = follower
        self._standby_rests_until = 0.0

    async def step(self, selection: Selection, head: Head, bookmark: Bookmark, count: int) -> Step:
        """Fewer parts than `count` means that the windows are read, or the changes up to `head`."""
        view, predicate, cursor = selection.view, selection.predicate, bookmark.cursor
        if cursor is None:
            try:
                rows, _ = await self._read(
                    selection,
                    head,
                    bookmark,
                    lambda on, _: view.changes.read(
                        on, predicate, bookmark.position, head.seal.position, count
                    ),
                )
            except asyncpg.DataError:
                raise expired("A column's type has changed since the token was issued.") from None
            position = rows[-1]["position"] if len(rows) == count else head.seal.position
            return Step(view.changes.lines(rows), len(rows), Bookmark(position, head.seal, None))
        (rows, after), witness = await self._read(
            selection,
            head,
            bookmark,
            lambda on, unsealed: view.windows.read(on, predicate, selection.order, cursor, count, unsealed),
        )
        bookmark = Bookmark(bookmark.position, witness, after if len(rows) == count else None)
        return Step(view.windows.lines(rows), len(rows), bookmark)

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
            async for rows in windows.read_sorted(
                connection, selection.predicate, selection.order, count, unsealed
            ):
                file.write(windows.lines(rows) + b"\n")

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
