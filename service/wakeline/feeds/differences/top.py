"""A live list: the first entities of a collection in some order.

The token holds a cut and the list's length, from which the changelog gives back the list that the client has.
"""

from collections.abc import AsyncGenerator, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import replace

from wakeline.changelog import Head
from wakeline.database import Connection
from wakeline.feeds.differences.candidates import fewest_candidates
from wakeline.feeds.differences.comparing import Compared, compare
from wakeline.feeds.differences.dead_ends import no_dead_end
from wakeline.feeds.differences.listing import count_growth, count_matches, list_ids
from wakeline.feeds.differences.selection import Seals, Span
from wakeline.feeds.differences.tenants import UnaffectedTenants
from wakeline.feeds.sharing import SharedReads
from wakeline.feeds.snapshots import Needs, Snapshots
from wakeline.query import Selection, too_many_rows

_BUDGETS = (500, 4000)


class ListBookmark(Struct, frozen=True, array_like=True):
    cut: Seals
    length: int
    more: bool
    count: int | None

    def needs(self, heads: Sequence[Head]) -> Needs:
        return Needs(heads, self.cut, self.cut)


class _Unread(NamedTuple):
    came: list[str]
    stayed: list[str]
    """Only those that may have changed."""


class _Difference(NamedTuple):
    bookmark: ListBookmark
    entries: Compared = Compared()
    unread: _Unread = _Unread([], [])
    ending: Sequence[object] = ()


class Lister:
    def __init__(self, snapshots: Snapshots, tenants: UnaffectedTenants) -> None:
        self._snapshots = snapshots
        self._tenants = tenants
        self._shared: SharedReads[_Difference] = SharedReads()

    async def pages(
        self, selection: Selection, heads: Sequence[Head], held: ListBookmark | None, top: int, counted: bool
    ) -> AsyncGenerator[tuple[bytes, int, ListBookmark | None], None]:
        """Lines, how many they are, and with the last the bookmark."""
        now = tuple(head.seal for head in heads)
        span = Span(selection, held.cut if held else None, now, now)
        needs = held.needs(heads) if held else Needs(heads, now, now, of_token=False)
        bookmark, entries, unread, ending = await self._shared.read(
            (selection, now, held, top, counted), self._difference, span, needs, held, top, counted
        )
        while any(unread):
            if entries.parts:
                yield entries.lines, entries.parts, None
            entries, unread = await self._snapshots.read(needs, partial(_entries, span, unread))
        lines = filter(None, [entries.lines, *map(encode, ending)])
        yield b"\n".join(lines), entries.parts + len(ending), bookmark

    async def _difference(
        self, span: Span, needs: Needs, held: ListBookmark | None, top: int, counted: bool
    ) -> _Difference:
        is_the_list = held is not None and _answers(held, top, counted)
        if held and is_the_list and (held.cut == span.new or await self._tenants.is_unaffected(span, needs)):
            return _Difference(replace(held, cut=span.new))

        async def read(connection: Connection) -> _Difference:
            with no_dead_end(span):
                return await _read(connection, span, held, top, counted)

        return await self._snapshots.read(needs, read)


def _answers(held: ListBookmark, top: int, counted: bool) -> bool:
    """Whether it is the list that is asked for, as long as nothing changes."""
    return (held.length == top if held.more else held.length <= top) and counted == (held.count is not None)


async def _read(
    connection: Connection, span: Span, held: ListBookmark | None, top: int, counted: bool
) -> _Difference:
    found = await fewest_candidates(connection, span, None, _BUDGETS) if held else None
    if held and found and not found.ids and _answers(held, top, counted):
        return _Difference(replace(held, cut=span.new))
    by_tenant = found is not None and found.by_tenant
    ids = await list_ids(connection, span, top + 1)
    ids, more, count = ids[:top], len(ids) > top, None
    if counted and not more:
        count = len(ids)
    elif counted and held and held.count is not None:
        count = held.count + await count_growth(connection, span, by_tenant=by_tenant)
    elif counted:
        count = await count_matches(connection, span)
    before = []
    if held:
        then = Span(span.selection, None, held.cut, span.now)
        before = await list_ids(connection, then, held.length, by_tenant=by_tenant)
    had, has = set(before), set(ids)
    ending: list[object] = [{"removed": id} for id in before if id not in has]
    if held is None or (before, held.more, held.count) != (ids, more, count):
        ending.append({"list": {"ids": ids, "more": more, **({"count": count} if counted else {})}})
    suspects = had.intersection(found.ids) if found else had
    unread = _Unread([id for id in ids if id not in had], [id for id in ids if id in suspects])
    entries, unread = await _entries(span, unread, connection) if any(unread) else (Compared(), unread)
    return _Difference(ListBookmark(span.new, len(ids), more, count), entries, unread, ending)


async def _entries(span: Span, unread: _Unread, connection: Connection) -> tuple[Compared, _Unread]:
    ids = unread.came or unread.stayed
    page = await compare(connection, span, ids, len(ids), resend=bool(unread.came))
    if page.oversized:
        raise too_many_rows(ids[page.read - 1], span.selection.route.limits.max_related_rows)
    rest = ids[page.read :]
    return page, _Unread(rest, unread.stayed) if unread.came else _Unread([], rest)
