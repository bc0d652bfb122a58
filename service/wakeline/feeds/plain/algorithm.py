"""Chooses the reading for a bookmark, and holds the catch-up: the changes from a position to the head.

A commit wakes all that wait at one bookmark, whatever their criteria, and most find that it is not
theirs. So those that come together first ask, in one statement, whom it concerns.
"""

from contextlib import nullcontext

import asyncpg

from wakeline.feeds.plain.batches import read_naming_oversized
from wakeline.feeds.plain.bookmark import PlainBookmark
from wakeline.feeds.plain.changes import BACKLOGS, ChangeReader, LastChanges, find_last_changes
from wakeline.feeds.plain.concerned import ConcernFinder
from wakeline.feeds.plain.first_read import SortedRead, WindowedRead
from wakeline.feeds.plain.windows import WindowReader
from wakeline.feeds.replies import Parts
from wakeline.feeds.sharing import Gathering, SharedReads
from wakeline.feeds.snapshots import Snapshots
from wakeline.feeds.steps import Goal, Reading, Step
from wakeline.feeds.tokens import expired
from wakeline.query import Binding, Predicate, RouteQuery, Selection, plain_binding

_FEW_CHANGES = 1000


class _Readers:
    """For one revision of the table."""

    def __init__(self, route: RouteQuery) -> None:
        self.route = route
        self.windows = WindowReader(route)
        self.changes = ChangeReader(route)
        self.concerns = ConcernFinder(route.shape.table)
        self.shared: SharedReads[Step] = SharedReads()
        self.gathering: Gathering[Predicate, set[Predicate]] = Gathering()


class PlainAlgorithm:
    bookmark_type = PlainBookmark

    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._readers: _Readers | None = None

    def binding(self, selection: Selection) -> Binding:
        return plain_binding(selection)

    def begin(self, goal: Goal, start: PlainBookmark | None) -> Reading:
        if self._readers is None or self._readers.route is not goal.selection.route:
            self._readers = _Readers(goal.selection.route)
        if start is None:
            (head,) = goal.heads
            start = PlainBookmark(head.seal.position, head.seal, ())
        if start.cursor is None:
            return _CatchUp(goal, start, self._readers, self._snapshots)
        kind = SortedRead if goal.query.is_unpageable else WindowedRead
        return kind(goal, start, self._readers.windows, self._snapshots)


class _CatchUp(Reading):
    phase = "changes"

    def __init__(self, goal: Goal, start: PlainBookmark, readers: _Readers, snapshots: Snapshots) -> None:
        super().__init__(goal)
        (self._head,), self._predicate = goal.heads, goal.selection.predicate
        self.needs = start.needs(self._head, self._predicate)
        self._start = self._at = start
        self._readers = readers
        self._snapshots = snapshots
        self._last: LastChanges | None = None

    async def step(self, most: int) -> Step:
        at, head = self._at, self._head
        if at.position == head.seal.position:
            return Step(Parts(), at, True)
        if at is self._start and self.goal.query.limit is None:
            self._last = await self._last_changes()
        key = self.goal.selection, head, at, most, self._last
        step = await self._readers.shared.read(key, self._read, at, most)
        assert isinstance(step.bookmark, PlainBookmark)
        self._at = step.bookmark
        return step

    async def _last_changes(self) -> LastChanges | None:
        table, after, until = self._head.table, self._at.position, self._head.seal.position
        if until - after not in BACKLOGS or not self._readers.changes.sends_last_changes(self._predicate):
            return None
        async with self._snapshots.changelog.database.long_reads:
            return await self._snapshots.read(
                self.needs, lambda on: find_last_changes(on, table, after, until)
            )

    async def _read(self, at: PlainBookmark, most: int) -> Step:
        changes, predicate, head = self._readers.changes, self._predicate, self._head
        after, until = at.position, head.seal.position
        few = until - after <= _FEW_CHANGES
        quick = few or changes.index_for(predicate, after)
        parts, reached = Parts(), until
        try:
            if not (few and predicate.columns) or await self._is_concerned(at):
                async with nullcontext() if quick else self._snapshots.changelog.database.long_reads:
                    parts, reached = await read_naming_oversized(
                        self._snapshots,
                        at.needs(head, predicate),
                        lambda on, _: changes.read(on, predicate, after, until, most, self._last),
                    )
        except asyncpg.DataError:
            raise expired("migrated", "A column's type has changed since the token was issued.") from None
        return Step(parts, PlainBookmark(reached, head.seal, None), reached == until)

    async def _is_concerned(self, at: PlainBookmark) -> bool:
        head, find = self._head, self._readers.concerns.find

        async def concerned(predicates: list[Predicate]) -> set[Predicate]:
            if len(predicates) == 1:  # One read is quicker than two.
                return set(predicates)
            return await read_naming_oversized(
                self._snapshots,
                at.needs(head, self._predicate),
                lambda on, _: find(on, predicates, at.position, head.seal.position),
            )

        return self._predicate in await self._readers.gathering.ask((head, at), self._predicate, concerned)
