"""A live list: the entities of a collection from one place in some order to another.

The token holds a cut, the list's offset and its length, from which the changelog gives back the list that
the client has. That needs no sort key in the token, so any sort will do.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.json import encode
from msgspec.structs import replace

from wakeline.database import Connection
from wakeline.feeds.related.comparing import compare
from wakeline.feeds.related.listing import count_growth, count_matches
from wakeline.feeds.related.reads import RelatedReads, ResultMover
from wakeline.feeds.related.runs import Run, move_run, read_run
from wakeline.feeds.related.spans import Seals, Span
from wakeline.feeds.replies import PAGE_BYTES, Parts
from wakeline.feeds.snapshots import Needs
from wakeline.feeds.steps import Goal, Reading, Step
from wakeline.feeds.tokens import Bookmark
from wakeline.query import Binding, Selection, related_binding, too_many_rows


class ListBookmark(Bookmark, frozen=True):
    FORMATS = (3, 4)

    cut: Seals
    length: int
    more: bool
    count: int | None
    offset: int = 0

    @property
    def format(self) -> int:
        """A server of release 0.2 would overlook the offset, so it must not take the token."""
        return 4 if self.offset else 3


class _Unsent(NamedTuple):
    """What is left of a difference between two lists."""

    bookmark: ListBookmark
    came: Sequence[str] = ()
    stayed: Sequence[str] = ()
    """Only those that may have changed."""
    ending: Sequence[bytes] = ()
    """The removals, and the `list` part."""


class Lists:
    bookmark_type = ListBookmark

    def __init__(self, reads: RelatedReads) -> None:
        self._reads = reads

    def binding(self, selection: Selection) -> Binding:
        return related_binding(selection, top=True)

    def begin(self, goal: Goal, start: ListBookmark | None) -> Reading:
        return _ListRead(goal, start, self._reads)


class _ListRead(Reading):
    def __init__(self, goal: Goal, held: ListBookmark | None, reads: RelatedReads) -> None:
        super().__init__(goal)
        self._span = span = Span.towards(goal, held.cut if held else None)
        self.phase = "changes" if held else "window"
        self.needs = Needs(goal.heads, span.old or span.now, span.old or span.now, of_token=held is not None)
        self._held = held
        self._top, self._offset, self._counted = goal.query.top or 0, goal.query.offset, goal.query.count
        self._reads = reads
        self._unsent: _Unsent | None = None

    async def step(self, most: int) -> Step:
        span, unsent = self._span, self._unsent
        if rest := unsent:
            parts, unsent = await self._reads.read(span, self.needs, lambda on, _: self._send(rest, on))
        elif self._held and self._held.cut == span.now and self._is_held(self._held):
            return Step(Parts(), self._held, True)
        else:
            key = span.selection, span.now, self._held, self._top, self._offset, self._counted
            parts, unsent = await self._reads.shared.read(key, self._first_step)
        self._unsent, ends = unsent, not (unsent.came or unsent.stayed)
        return Step(parts, unsent.bookmark if ends else None, ends)

    def _is_held(self, held: ListBookmark) -> bool:
        """Whether the copy is the list that is asked for, as long as nothing changes."""
        long_enough = held.length == self._top if held.more else held.length <= self._top
        return long_enough and held.offset == self._offset and self._counted == (held.count is not None)

    async def _first_step(self) -> tuple[Parts, _Unsent]:
        held, span = self._held, self._span
        if held and self._is_held(held) and await self._reads.tenants.is_unaffected(span, self.needs):
            return Parts(), self._unchanged(held)

        async def read(connection: Connection, _: object) -> tuple[Parts, _Unsent]:
            return await self._send(await self._difference(connection), connection)

        return await self._reads.read(span, self.needs, read)

    def _unchanged(self, held: ListBookmark) -> _Unsent:
        self._reads.keep_unchanged((self._span.selection, held.offset), self._span)
        return _Unsent(replace(held, cut=self._span.now))

    async def _difference(self, connection: Connection) -> _Unsent:
        held, top, offset = self._held, self._top, self._offset
        mover = ResultMover(self._reads, connection, self.goal, self._span)
        found = await mover.candidates(held.cut) if held else None
        if held and found and not found.ids and self._is_held(held):
            return self._unchanged(held)
        by_tenant = found is not None and found.by_tenant
        before, ids = await self._both_lists(connection, mover, by_tenant)
        count = await self._count(connection, len(ids), by_tenant) if self._counted else None
        ids, more = ids[:top], len(ids) > top if top else (count or 0) > offset

        had, has = set(before), set(ids)
        ending = [encode({"removed": id}) for id in before if id not in has]
        if held is None or (before, held.more, held.count) != (ids, more, count):
            listed = {"ids": ids, "more": more} | ({"count": count} if self._counted else {})
            ending.append(encode({"list": listed}))
        suspects = had.intersection(found.ids) if found else had
        came, stayed = [id for id in ids if id not in had], [id for id in ids if id in suspects]
        return _Unsent(ListBookmark(self._span.now, len(ids), more, count, offset), came, stayed, ending)

    async def _both_lists(
        self, connection: Connection, mover: ResultMover, by_tenant: bool
    ) -> tuple[list[str], list[str]]:
        """The ids that the copy has, and those that it should have, with one more if there is one."""
        held, span, offset = self._held, self._span, self._offset
        cached = (
            self._reads.cache.get((span.selection, each))
            for each in {offset, held.offset if held else offset}
        )
        known: list[Run] = [run for run in cached if run]

        async def run_at(cut: Seals, start: int, count: int, by_tenant: bool) -> Run:
            run = await mover.moved([each for each in known if each.holds(start, count)], cut, move_run)
            if run is None or not run.holds(start, count):
                return await read_run(connection, span.between(None, cut), start, count, by_tenant=by_tenant)
            return run

        before, ids = list[str](), list[str]()
        if self._top:
            known.append(new := await run_at(span.now, offset, self._top + 1, False))
            self._reads.keep((span.selection, offset), new.around(offset, self._top + 1))
            ids = new.page(offset, self._top + 1)
        if held and held.length:
            before = (await run_at(held.cut, held.offset, held.length, by_tenant)).page(
                held.offset, held.length
            )
        return before, ids

    async def _count(self, connection: Connection, found: int, by_tenant: bool) -> int:
        if 0 < found <= self._top:  # The page is the last.
            return self._offset + found
        if self._held and self._held.count is not None:
            return self._held.count + await count_growth(connection, self._span, by_tenant=by_tenant)
        return await count_matches(connection, self._span)

    async def _send(self, unsent: _Unsent, connection: Connection) -> tuple[Parts, _Unsent]:
        """The entries that fit in a page, and after the last of them the ending."""
        bookmark, came, stayed, ending = unsent
        pieces, count = list[bytes](), 0
        while (ids := came or stayed) and sum(map(len, pieces)) < PAGE_BYTES:
            span = self._span.between(None, self._span.now) if came else self._span
            page = await compare(connection, span, ids, len(ids))
            if page.oversized:
                raise too_many_rows(ids[page.read - 1], span.selection.route.limits.max_related_rows)
            came, stayed = (came[page.read :], stayed) if came else ((), stayed[page.read :])
            pieces, count = [*pieces, page.lines], count + page.parts
        if not (came or stayed):
            pieces, count = [*pieces, *ending], count + len(ending)
        return Parts(count, lambda: b"\n".join(filter(None, pieces))), _Unsent(bookmark, came, stayed, ending)
