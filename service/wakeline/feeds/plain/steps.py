"""One step of a feed: from a bookmark to the next, in one snapshot.

A commit wakes all that wait at one bookmark, whatever their criteria, and most find that it is not
theirs. So those that come together first ask, in one statement, whom it concerns.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from typing import IO, NamedTuple

import asyncpg

from wakeline.changelog import Changelog, Head, Seal, SnapshotCheck
from wakeline.database import Connection
from wakeline.feeds.errors import Moved, expired
from wakeline.feeds.messages import FeedDeclaration
from wakeline.feeds.plain.batches import TOO_LARGE, Batch, Oversized, unsendable
from wakeline.feeds.plain.bookmark import Bookmark
from wakeline.feeds.plain.last_changes import BACKLOGS, LastChanges, find_last_changes
from wakeline.feeds.plain.selection import Selection, View
from wakeline.feeds.sharing import SharedReads
from wakeline.feeds.snapshots import Snapshots
from wakeline.feeds.stalls import Stall
from wakeline.protocol import Unavailable
from wakeline.query import Predicate

_FEW_CHANGES = 1000


class Wanted(NamedTuple):
    """All that a step depends on. It has up to `parts` parts."""

    selection: Selection
    head: Head
    start: Bookmark
    parts: int
    last: LastChanges | None = None

    @property
    def place(self) -> Hashable:
        return self.selection, self.head, self.start


class Step(NamedTuple):
    batch: Batch
    bookmark: Bookmark
    ends_phase: bool
    """The windows are read, or the head is reached."""
    bookmark_after: Callable[[int], Bookmark]
    """So many of its parts."""
    unsealed: bool = False
    """It may hold writes that the bookmark's witness does not cover."""

    def split(self, count: int) -> "tuple[Step, Step]":
        """So many parts, and the rest."""
        first, rest = self.batch.split(count)
        return (
            self._replace(batch=first, bookmark=self.bookmark_after(count), ends_phase=False),
            self._replace(batch=rest, bookmark_after=lambda more: self.bookmark_after(count + more)),
        )


class Steps:
    def __init__(self, changelog: Changelog, declaration: FeedDeclaration) -> None:
        self._changelog = changelog
        self._table = declaration.entity.table
        self._stall = Stall(changelog, declaration)
        self._snapshots = Snapshots(changelog)
        self._shared: SharedReads[Step] = SharedReads()
        self._gathering: dict[object, tuple[list[Selection], asyncio.Task[set[Predicate]]]] = {}

    def start(self, wanted: Wanted) -> "asyncio.Future[Step]":
        return self._shared.read(wanted, self._step, wanted)

    async def last_changes(self, selection: Selection, head: Head, start: Bookmark) -> LastChanges | None:
        """For steps that run from `start` all the way to the head."""
        after, until, changes = start.position, head.seal.position, selection.view.changes
        if until - after not in BACKLOGS or not changes.sends_last_changes(selection.predicate):
            return None
        async with self._changelog.database.long_reads:
            return await self._snapshots.read(
                selection.needs(head, start), lambda on: find_last_changes(on, head.table, after, until)
            )

    async def write_sorted(
        self, selection: Selection, head: Head, start: Bookmark, file: IO[bytes]
    ) -> Bookmark:
        """All windows in one step, into a file, so that no connection waits for the client (G11)."""

        async def write(connection: Connection, checks: Sequence[SnapshotCheck]) -> SnapshotCheck:
            file.seek(0)
            file.truncate()
            await selection.view.windows.write_sorted(connection, selection.predicate, selection.order, file)
            return checks[0]

        seen = await self._snapshots.read_with_checks(selection.needs(head, start), write)
        return Bookmark(start.position, await self.seal(head) if seen.unsealed else seen.seal, None)

    async def seal(self, head: Head) -> Seal:
        """A witness of every write that was seen since `head`. A failover could lose those not yet sealed."""
        sealed = (await self._changelog.cut([self._table]))[self._table]
        if sealed.boot != head.boot or sealed.table.id != head.table.id:
            raise Moved
        return sealed.seal

    async def _step(self, wanted: Wanted) -> Step:
        try:
            return await self._step_or_stall(wanted)
        except asyncpg.ProgramLimitExceededError:
            reason = f"The criteria meet a value that is {TOO_LARGE}."
            # A past state cannot be mended, but it can be left behind.
            raise Unavailable(reason) if wanted.start.cursor is not None else expired(reason) from None

    async def _step_or_stall(self, wanted: Wanted) -> Step:
        selection, head, start, *_ = wanted
        try:
            step = await (self._changes(wanted) if start.cursor is None else self._window(wanted))
        except Oversized as error:
            refusal = unsendable(await self._snapshots.read(selection.needs(head, start), error.find))
            await self._stall.report(selection.binding, refusal)
            raise refusal from None
        if step.ends_phase:
            await self._stall.passed(selection.binding)
        return step

    async def _window(self, wanted: Wanted) -> Step:
        selection, head, start, count, _ = wanted
        view = selection.view

        async def read(connection: Connection, checks: Sequence[SnapshotCheck]) -> Step:
            (seen,) = checks
            batch, cursor_after, ends = await view.windows.read(
                connection, selection.predicate, selection.order, start.cursor or (), count, seen.unsealed
            )

            def after(parts: int) -> Bookmark:
                return Bookmark(start.position, seen.seal, cursor_after(parts), view.collation)

            end = Bookmark(start.position, seen.seal, None) if ends else after(batch.count)
            return Step(batch, end, ends, after, seen.unsealed)

        return await self._snapshots.read_with_checks(selection.needs(head, start), read)

    async def _changes(self, wanted: Wanted) -> Step:
        selection, head, start, count, last = wanted
        changes, predicate = selection.view.changes, selection.predicate
        after, until = start.position, head.seal.position
        few = until - after <= _FEW_CHANGES
        quick = few or changes.index_for(predicate, after)
        batch, positions, reached = Batch(), list[int](), until
        try:
            if not (few and predicate.columns) or predicate in await self._gather(selection, head, start):
                async with nullcontext() if quick else self._changelog.database.long_reads:
                    batch, positions, reached = await self._snapshots.read(
                        selection.needs(head, start),
                        lambda on: changes.read(on, predicate, after, until, count, last),
                    )
        except asyncpg.DataError:
            raise expired("A column's type has changed since the token was issued.") from None
        end = Bookmark(reached, head.seal, None)
        return Step(
            batch, end, reached == until, lambda parts: Bookmark(positions[parts - 1], head.seal, None)
        )

    def _gather(self, selection: Selection, head: Head, start: Bookmark) -> "asyncio.Task[set[Predicate]]":
        place = (selection.view, head, start)
        if place not in self._gathering:  # The task begins after the steps that were started with this one.
            self._gathering[place] = [], asyncio.create_task(self._concerned(*place))
        selections, concerned = self._gathering[place]
        selections.append(selection)
        return concerned

    async def _concerned(self, view: View, head: Head, start: Bookmark) -> set[Predicate]:
        selections, _ = self._gathering.pop((view, head, start))
        predicates = [each.predicate for each in selections]
        if len(predicates) == 1:  # One read is quicker than two.
            return set(predicates)
        return await self._snapshots.read(
            selections[0].needs(head, start),
            lambda on: view.concerns.find(on, predicates, start.position, head.seal.position),
        )
