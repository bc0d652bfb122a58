"""A whole collection, brought from one cut to another a page at a time.

A first read is the difference from nothing. The cut that a difference leads to stays fixed while it is paged,
so the token says exactly what the copy holds: the newer cut up to its cursor, and the older one beyond.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Self

from msgspec.structs import replace

from wakeline.changelog import SnapshotCheck
from wakeline.database import Connection
from wakeline.feeds.related import candidates
from wakeline.feeds.related.candidates import all_candidates, candidate_file, fewest_candidates
from wakeline.feeds.related.comparing import Compared, compare
from wakeline.feeds.related.id_files import IdFile
from wakeline.feeds.related.listing import id_file, list_ids
from wakeline.feeds.related.reads import RelatedReads
from wakeline.feeds.related.spans import Seals, Span
from wakeline.feeds.replies import Parts
from wakeline.feeds.snapshots import Needs
from wakeline.feeds.steps import Goal, Reading, Step
from wakeline.feeds.tokens import Bookmark
from wakeline.query import Binding, Selection, related_binding, too_many_rows

_PAGE = 1000
_BUDGETS = [500 * 8**n for n in range(12)]
_GROWTH = 8
"""Windows begin with a short list of ids, as many clients only scroll."""
_BYTES_AN_ID = 60


class DifferenceBookmark(Bookmark, frozen=True):
    FORMATS = (2,)

    old: Seals | None
    """What the copy holds beyond the cursor. `None` in the windows."""
    new: Seals | None = None
    """What it holds up to the cursor. `None` between two differences."""
    cursor: str | None = None
    withheld_at: Seals | None = None
    """An entry was withheld (G13), for what this cut showed."""
    resend: bool = False
    """That happened in the difference before, so the copy may lack what `old` has."""

    def stopped(self) -> Self:
        return type(self)(self.new, withheld_at=self.withheld_at) if self.new else self


class _Ids(NamedTuple):
    ids: list[str]
    to_the_end: bool
    file: IdFile | None = None
    """It has the next ones."""
    last_start: int = 0
    """Where the last page began. The next cursor is most likely just past it."""

    def place_after(self, cursor: str | None) -> int | None:
        if cursor is not None:
            for start in self.last_start, 0:
                with suppress(ValueError):
                    return self.ids.index(cursor, start) + 1
        return None


class Differences:
    bookmark_type = DifferenceBookmark

    def __init__(self, reads: RelatedReads) -> None:
        self._reads = reads

    def binding(self, selection: Selection) -> Binding:
        return related_binding(selection, top=False)

    def begin(self, goal: Goal, start: DifferenceBookmark | None) -> Reading:
        start = start or DifferenceBookmark(None, Span.towards(goal, None).now)
        return _DifferenceRead(goal, start, self._reads)


class _DifferenceRead(Reading):
    def __init__(self, goal: Goal, start: DifferenceBookmark, reads: RelatedReads) -> None:
        super().__init__(goal)
        self.phase = "changes" if start.old else "window"
        self.needs = self._needs(start)
        self._at = start
        self._reads = reads

    async def step(self, most: int) -> Step:
        span, count = Span.towards(self.goal, self._at.old, self._at.new), min(most, _PAGE)
        key = span.selection, span.now, self._at, count
        page, at = await self._reads.shared.read(key, self._step, span, self._at, count)
        self._at = at
        parts = Parts(page.parts, lambda: page.lines)
        if at.new is None:
            ends = self.phase == "window" or at.old == span.now
            return Step(parts, self._in_route_order(at), ends)
        # The id of a candidate that was not sent may be another tenant's, and a token can be read.
        resumable = page.last_sent == page.read and not self.goal.query.is_unpageable
        return Step(parts, at if resumable else None, False)

    def _needs(self, at: DifferenceBookmark) -> Needs:
        oldest, newest = at.old or at.new, at.withheld_at or at.new or at.old
        assert oldest and newest
        return Needs(self.goal.heads, oldest, newest, of_token=bool(at.old or at.cursor is not None))

    def _in_route_order(self, end: DifferenceBookmark) -> DifferenceBookmark:
        """The token goes on without a `sort` that it cannot continue, and so without that sort's tables."""
        query, selection = self.goal.query, self.goal.selection
        if not query.is_unpageable:
            return end
        unsorted = selection.route.select(query.path, query.variables, query.criteria, "", query.search)
        places = [selection.tables.index(table) for table in unsorted.tables]
        old, withheld_at = (cut and tuple(cut[n] for n in places) for cut in (end.old, end.withheld_at))
        return DifferenceBookmark(old, withheld_at=withheld_at)

    async def _step(
        self, span: Span, at: DifferenceBookmark, count: int
    ) -> tuple[Compared, DifferenceBookmark]:
        needs = self._needs(at)
        if at.new is None:
            if at.old == span.now or (
                not at.withheld_at and await self._reads.tenants.is_unaffected(span, needs)
            ):
                return Compared(), DifferenceBookmark(span.now)
            at = DifferenceBookmark(at.old, span.now, resend=at.withheld_at is not None)
        return await self._reads.read(span, needs, partial(self._read, span, at, count))

    async def _read(
        self,
        span: Span,
        at: DifferenceBookmark,
        count: int,
        connection: Connection,
        checks: Sequence[SnapshotCheck],
    ) -> tuple[Compared, DifferenceBookmark]:
        wanted = count if at.old is None else _PAGE  # A candidate may turn out to have no part.
        ids, to_the_end, *_ = await self._next_ids(connection, span, at, wanted)
        # Each set of tables has a statement of its own to compile, which pays only in a first read.
        unchanged = span.unchanged_tables(checks) if at.old is None else frozenset()
        page = (
            await compare(connection, span, ids, count, resend=at.resend, unchanged=unchanged)
            if ids
            else Compared()
        )
        if page.oversized:  # If it has been mended since, the next difference sends it.
            since, id = span.between(span.new, span.now), ids[page.read - 1]
            if span.new == span.now or (await compare(connection, since, [id], 1)).oversized:
                raise too_many_rows(id, span.selection.route.limits.max_related_rows)
        withheld_at = span.now if page.withheld or page.oversized else at.withheld_at
        if to_the_end and page.read == len(ids) and page.parts < count:
            self._reads.cache.drop(_key(span, at))
            return page, DifferenceBookmark(span.new, withheld_at=withheld_at)
        return page, replace(at, cursor=ids[page.read - 1], withheld_at=withheld_at)

    async def _next_ids(self, connection: Connection, span: Span, at: DifferenceBookmark, count: int) -> _Ids:
        """A long list is cached for the later pages. Any worker can compute the rest from the token."""
        known: _Ids = self._reads.cache.get(_key(span, at)) or _Ids([], False)
        start = known.place_after(at.cursor)
        if start is None or (start == len(known.ids) and not known.to_the_end):
            known, start = await self._find_ids(connection, span, at, known, count), 0
        self._reads.cache.put(_key(span, at), known._replace(last_start=start), len(known.ids) * _BYTES_AN_ID)
        return _Ids(known.ids[start : start + count], known.to_the_end and start + count >= len(known.ids))

    async def _find_ids(
        self, connection: Connection, span: Span, at: DifferenceBookmark, last: _Ids, count: int
    ) -> _Ids:
        longest = candidates.LONGEST_LIST
        if span.old is None and not self.goal.query.is_unpageable:  # An index gives each list quickly.
            size = min(max(count, len(last.ids) * _GROWTH), longest)
            windows = await list_ids(connection, span, size, at.cursor)
            return _Ids(windows, len(windows) < size)
        if (file := last.file) is None or (ids := file.after(at.cursor, longest)) is None:
            found = await (_all_changed if span.old else _all_sorted)(connection, span, at)
            if not isinstance(found, IdFile):
                return _Ids(found, True)
            file, ids = found, found.after(at.cursor, longest) or []
        return _Ids(ids, True) if len(ids) < longest else _Ids(ids, False, file)


async def _all_sorted(connection: Connection, span: Span, at: DifferenceBookmark) -> list[str] | IdFile:
    ids = await list_ids(connection, span, candidates.LONGEST_LIST, at.cursor)
    return ids if len(ids) < candidates.LONGEST_LIST else await id_file(connection, span, at.cursor)


async def _all_changed(connection: Connection, span: Span, at: DifferenceBookmark) -> list[str] | IdFile:
    found = None
    if span.selection.tenant and not at.resend:  # A tenant's own rows would all be sent again.
        found = await fewest_candidates(connection, span, at.cursor, _BUDGETS)
    elif span.changes < candidates.LONGEST_LIST:
        found = await all_candidates(connection, span, at.cursor)
    if found and len(found.ids) < candidates.LONGEST_LIST:
        return found.ids
    return await candidate_file(connection, span, at.cursor, by_tenant=bool(found and found.by_tenant))


def _key(span: Span, at: DifferenceBookmark) -> Hashable:
    return span.selection, span.old, span.new, at.resend
