"""The first read of a plain feed, from the table itself.

A window may show writes that are not sealed yet, which a failover could lose. So its token waits for a
seal that covers them, and names that as its witness (G8).

For a client that asks page after page, large windows are read ahead and dealt out. Otherwise each page
would cost a seal wherever somebody writes. Such a page is sent only if all its entities are still selected
(G13). It may lack an update of the last second, which follows as a change, like one made a moment later.
"""

import asyncio
import time
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from tempfile import SpooledTemporaryFile

import asyncpg

from wakeline.changelog import Head, Seal, SnapshotCheck, check_since, no_columns
from wakeline.database import Connection
from wakeline.feeds.plain.batches import read_naming_oversized
from wakeline.feeds.plain.bookmark import Cursor, PlainBookmark
from wakeline.feeds.plain.windows import Window, WindowReader
from wakeline.feeds.replies import PAGE_BYTES, Parts
from wakeline.feeds.sharing import background
from wakeline.feeds.snapshots import Moved, Snapshots
from wakeline.feeds.steps import Goal, Reading, Step
from wakeline.feeds.tokens import expired
from wakeline.query import WINDOW_ORDERS

_LEAST_LIMIT = 500
"""A client that asks for less at a time only scrolls, and nothing is read ahead for it."""
_MOST_AHEAD = 16_000
_MOST_LOOK_UPS = 10
_FRESH_SECONDS = 1


@dataclass
class _UnsentWindow:
    window: Window
    seen: Seal
    """The newest seal in its snapshot."""
    sealing: "asyncio.Task[None] | None"
    read_at: float = field(default_factory=time.monotonic)
    sent: int = 0
    mark: str | None = None
    written: frozenset[str] = frozenset()
    """The ids that were written between its snapshot and the one with that mark."""


class WindowedRead(Reading):
    phase = "window"

    def __init__(self, goal: Goal, start: PlainBookmark, windows: WindowReader, snapshots: Snapshots) -> None:
        super().__init__(goal)
        (self._head,), self._predicate = goal.heads, goal.selection.predicate
        if start.cursor and start.collation != windows.collation:
            raise expired(
                "migrated", "The collation of the table's key has changed since the token was issued."
            )
        self.needs = start.needs(self._head, self._predicate)
        self._windows = windows
        self._snapshots = snapshots
        self._order = goal.selection.order
        self._position, self._witness, self._cursor = start.position, start.witness, start.cursor or ()
        self._busy = False
        """A window has shown unsealed writes. Every later one is sealed too, which notices a failover."""
        self._ahead: deque[asyncio.Task[_UnsentWindow]] = deque()
        self._read_twice = 0
        """How many entities, since a window was last read ahead."""

    async def step(self, most: int) -> Step:
        if not self._ahead:
            return self._take(await self._read(self._cursor, most), most)
        unsent = await self._ahead[0]
        window, start, cursor = unsent.window, unsent.sent, self._cursor
        if len(self._ahead) == 1 and not window.ends:
            self._read_ahead(window.cursor_after(len(window.ids)), len(window.ids))
        step = self._take(unsent, most)
        if unsent.sent == len(window.ids) and not window.ends:
            self._ahead.popleft()
        await self._note_writes(unsent, step.parts)
        written = unsent.written and unsent.written.intersection(window.ids[start : unsent.sent])
        if not written or await self._are_still_selected(unsent, written):
            return step
        if self._snapshots.changelog.database.standby:  # One that lacks the write would show the old rows.
            head = await self._newest_head()
            if head.table is not self._head.table:
                raise Moved
            self._head = head
        expected, count = self._cursor, most if step.ends_phase else step.parts.count
        self._busy, self._read_twice = True, self._read_twice + count
        step = self._take(await self._read(cursor, count), count)
        if self._cursor != expected:
            self._ahead.clear()
        return step

    def keep_reading(self) -> bool:
        limit = self.goal.query.limit or 0
        if not self._ahead and limit >= _LEAST_LIMIT:
            self._ahead.append(background(self._read(self._cursor, min(limit, _MOST_AHEAD))))
        return bool(self._ahead)

    def _read_ahead(self, cursor: Cursor, used: int) -> None:
        """Twice what the client has used, which bounds the waste if it leaves. Half, if stale."""
        count = 2 * used if self._read_twice <= used // 4 else max(used // 2, self.goal.query.limit or 1)
        self._read_twice = 0
        self._ahead.append(background(self._read(cursor, min(count, _MOST_AHEAD))))

    async def _read(self, cursor: Cursor, count: int) -> _UnsentWindow:
        head, predicate, order = self._head, self._predicate, self._order
        start = PlainBookmark(self._position, self._witness, cursor)

        async def read(on: Connection, checks: Sequence[SnapshotCheck]) -> tuple[Window, SnapshotCheck]:
            (seen,) = checks
            return await self._windows.read(on, predicate, order, cursor, count, seen.unsealed), seen

        window, seen = await self._windows.shared.read(
            (predicate, order, head, start, count),
            read_naming_oversized,
            self._snapshots,
            start.needs(head, predicate),
            read,
        )
        return _UnsentWindow(window, seen.seal, self._saw(seen))

    def _saw(self, seen: SnapshotCheck) -> "asyncio.Task[None] | None":
        """The witness covers this snapshot at once, or else when the task is done."""
        self._raise_witness(seen.seal)
        self._busy |= seen.unsealed

        async def seal() -> None:
            self._raise_witness((await self._newest_head()).seal)

        return background(seal()) if self._busy else None

    def _raise_witness(self, seal: Seal) -> None:
        if seal.position > self._witness.position:
            self._witness = seal

    async def _newest_head(self) -> Head:
        name = self.goal.selection.route.declaration.entity.table
        head = (await self._snapshots.changelog.cut([name], no_columns))[name]
        if head.boot != self._head.boot or head.table.id != self._head.table.id:
            raise Moved
        return head

    def _take(self, unsent: _UnsentWindow, most: int) -> Step:
        window, start = unsent.window, unsent.sent
        unsent.sent = min(start + most, len(window.ids))
        parts = Parts(unsent.sent - start, partial(window.encode, start, unsent.sent))
        if parts.count:
            self._cursor = window.cursor_after(unsent.sent)
        ends = window.ends and parts.count < most
        return self._step(parts, None if ends else self._cursor, unsent.sealing)

    def _step(self, parts: Parts, cursor: Cursor | None, sealing: "asyncio.Task[None] | None") -> Step:
        def bookmark() -> PlainBookmark:
            return PlainBookmark(
                self._position, self._witness, cursor, self._windows.collation if cursor else ""
            )

        async def once_sealed(sealing: "asyncio.Task[None]") -> PlainBookmark:
            await asyncio.shield(sealing)
            return bookmark()

        return Step(parts, background(once_sealed(sealing)) if sealing else bookmark(), cursor is None)

    async def _note_writes(self, unsent: _UnsentWindow, meanwhile: Parts) -> None:
        """It raises where more has happened than a few writes. The parts are encoded while Postgres looks."""
        database, head = self._snapshots.changelog.database, self._head
        async with database.autocommit() as connection:
            asyncio.get_running_loop().call_soon(lambda: meanwhile.lines)
            since = await check_since(
                connection, head, self._witness, unsent.seen, unsent.mark, database.max_query_seconds
            )
        if since:
            if self.needs.objection([since.check]) or since.check.keys != head.keys:
                raise Moved
            unsent.mark = since.mark
            unsent.written = frozenset(unsent.window.ids if since.written is None else since.written)

    async def _are_still_selected(self, unsent: _UnsentWindow, ids: frozenset[str]) -> bool:
        """False where it is better to read the page again."""
        if len(ids) > _MOST_LOOK_UPS or time.monotonic() - unsent.read_at > _FRESH_SECONDS:
            return False
        with suppress(asyncpg.PostgresError):  # A migration has just come, which a new read will tell.
            async with self._snapshots.changelog.database.snapshot(self._head.table.quoted) as connection:
                return all([await self._windows.selects(connection, self._predicate, id) for id in ids])
        return False


class SortedRead(WindowedRead):
    """In an order that no cursor can continue. It goes through a file, so no connection waits (G11)."""

    _file: "SpooledTemporaryFile[bytes] | None" = None

    async def step(self, most: int) -> Step:
        if self._file is None:
            self._file = SpooledTemporaryFile(PAGE_BYTES)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._sealing = self._saw(await self._write(self._file))
            self._file.seek(0)
        if lines := self._file.readlines(PAGE_BYTES):
            return Step(Parts(len(lines), lambda: b"".join(lines)[:-1]), None, False)
        return self._step(Parts(), None, self._sealing)

    async def _write(self, file: "SpooledTemporaryFile[bytes]") -> SnapshotCheck:
        async def write(connection: Connection, checks: Sequence[SnapshotCheck]) -> SnapshotCheck:
            file.seek(0)
            file.truncate()
            await self._windows.write_sorted(connection, self._predicate, self.goal.selection.terms, file)
            return checks[0]

        try:
            return await self._snapshots.read_with_checks(self.needs, write)
        except asyncpg.ProgramLimitExceededError:  # Windows say which value is too large.
            self._order = WINDOW_ORDERS[0]
            while not (await super().step(_MOST_AHEAD)).ends_phase:
                pass
            raise
