"""A collection with relations, brought from one cut to another a page at a time.

A first read is the difference from nothing. The cut that a difference leads to stays fixed while it is paged,
so the token says exactly what the copy holds: the newer cut up to its cursor, and the older one beyond.
"""

from collections.abc import AsyncGenerator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from wakeline.changelog import Head
from wakeline.database import Connection
from wakeline.feeds.differences.comparing import Compared, compare
from wakeline.feeds.differences.dead_ends import no_dead_end
from wakeline.feeds.differences.id_lists import IdLists
from wakeline.feeds.differences.selection import Seals, Span
from wakeline.feeds.differences.tenants import UnaffectedTenants
from wakeline.feeds.sharing import SharedReads
from wakeline.feeds.snapshots import Needs, Snapshots
from wakeline.query import Selection, too_many_rows

_PAGE = 1000


class Bookmark(Struct, frozen=True, array_like=True):
    old: Seals | None
    """What the copy holds beyond the cursor. `None` in the windows."""
    new: Seals | None = None
    """What it holds up to the cursor. `None` between two differences."""
    cursor: str | None = None
    withheld_at: Seals | None = None
    """An entry was withheld (G13), for what this cut showed."""
    resend: bool = False
    """That happened in the difference before, so the copy may lack what `old` has."""

    def needs(self, heads: Sequence[Head]) -> Needs:
        oldest, newest = self.old or self.new, self.withheld_at or self.new or self.old
        assert oldest and newest
        return Needs(heads, oldest, newest, of_token=bool(self.old or self.cursor is not None))


class Step(NamedTuple):
    lines: bytes
    parts: int
    bookmark: Bookmark
    public: bool
    """A token may hold the bookmark. The id of a candidate that was not sent may be another tenant's."""


class Pager:
    def __init__(self, snapshots: Snapshots, tenants: UnaffectedTenants) -> None:
        self._snapshots = snapshots
        self._tenants = tenants
        self._shared: SharedReads[Step] = SharedReads()
        self._lists = IdLists()

    async def steps(
        self, selection: Selection, heads: Sequence[Head], bookmark: Bookmark, limit: int | None
    ) -> AsyncGenerator[tuple[Step, bool], None]:
        """Each with whether it is the last: at `limit`, at the end of the windows, or at `heads`."""
        now, windows = tuple(head.seal for head in heads), bookmark.old is None
        while True:
            count = min(limit or _PAGE, _PAGE)
            step = await self._shared.read(
                (selection, now, bookmark, count), self._step, selection, heads, bookmark, count
            )
            bookmark, limit = step.bookmark, limit and limit - step.parts
            last = limit == 0 or (bookmark.new is None and (windows or bookmark.old == now))
            yield step, last
            if last:
                return

    async def _step(self, selection: Selection, heads: Sequence[Head], at: Bookmark, count: int) -> Step:
        now, needs = tuple(head.seal for head in heads), at.needs(heads)
        span = Span(selection, at.old, at.new or now, now)
        if at.new is None:
            if at.old == now or (not at.withheld_at and await self._tenants.is_unaffected(span, needs)):
                return Step(b"", 0, Bookmark(now), True)
            at = Bookmark(at.old, now, resend=at.withheld_at is not None)
        return await self._snapshots.read(needs, lambda connection: self._read(connection, span, at, count))

    async def _read(self, connection: Connection, span: Span, at: Bookmark, count: int) -> Step:
        wanted = count if at.old is None else _PAGE  # A candidate may turn out to have no part.
        with no_dead_end(span):
            ids, to_the_end = await self._lists.after(connection, span, at.cursor, wanted, resend=at.resend)
            page = await compare(connection, span, ids, count, resend=at.resend) if ids else Compared()
        if page.oversized:  # If it has been mended since, the next difference sends it.
            since, id = Span(span.selection, span.new, span.now, span.now), ids[page.read - 1]
            if span.new == span.now or (await compare(connection, since, [id], 1)).oversized:
                raise too_many_rows(id, span.selection.route.limits.max_related_rows)
        withheld_at = span.now if page.withheld or page.oversized else at.withheld_at
        if to_the_end and page.read == len(ids) and page.parts < count:
            self._lists.forget(span, resend=at.resend)
            return Step(page.lines, page.parts, Bookmark(span.new, withheld_at=withheld_at), True)
        at = replace(at, cursor=ids[page.read - 1], withheld_at=withheld_at)
        return Step(page.lines, page.parts, at, page.last_sent == page.read)
