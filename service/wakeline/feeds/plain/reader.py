"""From a token to a reply that ends in the next token."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from tempfile import SpooledTemporaryFile

import asyncpg
from msgspec.structs import replace

from wakeline.changelog import Changelog, Cut, Head
from wakeline.feeds.errors import Moved, expired
from wakeline.feeds.messages import FeedDeclaration, FeedReply, Page, Phase, Query
from wakeline.feeds.parts import PAGE_BYTES
from wakeline.feeds.plain.ahead import ReadAhead
from wakeline.feeds.plain.bookmark import TOKENS, Bookmark
from wakeline.feeds.plain.selection import Selection, View
from wakeline.feeds.plain.steps import Step, Steps, Wanted
from wakeline.feeds.query import require_window_order
from wakeline.protocol import InvalidInput
from wakeline.query import WINDOW_ORDERS, QueryResolver

_FIRST_PAGE = 1000
"""Few parts, so that a client soon has something to show."""
_LATER_PAGE = 12_000
_HEAD_START_SECONDS = 0.002


class PlainReader:
    def __init__(self, declaration: FeedDeclaration, changelog: Changelog, resolver: QueryResolver) -> None:
        self._declaration = declaration
        self._changelog = changelog
        self._database = changelog.database
        self._resolver = resolver
        self._table = declaration.entity.table
        self._steps = Steps(changelog, declaration)
        self._ahead = ReadAhead(self._steps)
        self._view: View | None = None
        self._idle: tuple[object, FeedReply] | None = None
        """The latest reply with nothing to tell, after what it answered."""

    def tables(self, query: Query) -> Sequence[str]:
        return (self._table,)

    async def read(self, query: Query, token: str | None, cut: Cut) -> FeedReply:
        head = cut[self._table]
        if self._idle and self._idle[0] == (query, token, head):
            return self._idle[1]
        selection = (await self._view_at(head)).select(query)
        require_window_order(selection.order, query, token)
        if token is None:
            route = selection.view.route
            await route.select(query.path, query.variables, query.criteria, query.sort).check(self._database)
            start = Bookmark(head.seal.position, head.seal, ())
        else:
            start = _resumed(token, selection, head)
        # A route that declares no limit has one window, whatever the client asks for.
        limit = query.limit if start.cursor is None or self._declaration.limit else None
        if start.cursor is None and start.position == head.seal.position:
            reply = FeedReply("changes", limit, Page(b"", 0, _token(start, selection, head)), None)
            self._idle = (query, token, head), reply
            return reply
        if selection.order not in WINDOW_ORDERS:
            return await FeedReply.of("window", limit, self._sorted(query, selection, head, start))
        phase: Phase = "changes" if start.cursor is None else "window"
        return await FeedReply.of(phase, limit, self._pages(query, selection, head, start, limit))

    async def _view_at(self, head: Head) -> View:
        route = await self._resolver.over(self._database, [head.table])
        if self._view is None or self._view.route is not route:
            if await route.index_changes(self._database):
                raise Moved
            if self._view is None or self._view.route is not route:
                self._view = View(route)
        return self._view

    async def _pages(
        self, query: Query, selection: Selection, head: Head, start: Bookmark, limit: int | None
    ) -> AsyncGenerator[Page, None]:
        """Postgres reads the next page while one is encoded and sent."""
        steps, left, busy = self._steps, limit, False
        last = None if limit or start.cursor is not None else await steps.last_changes(selection, head, start)
        wanted = Wanted(selection, head, start, min(left or _FIRST_PAGE, _FIRST_PAGE), last)
        coming: asyncio.Future[Step] | None = self._ahead.take(wanted)
        while coming:
            step = read = await coming
            if left and (read.batch.count > left or (read.batch.count == left and read.ends_phase)):
                step, rest = read.split(left)
                self._ahead.put_back(wanted._replace(start=step.bookmark), rest)
            batch, bookmark = step.batch, step.bookmark
            left, busy = left and left - batch.count, busy or step.unsealed
            coming = ahead = None
            if not step.ends_phase and left != 0:
                coming = self._ahead.take(
                    wanted._replace(start=bookmark, parts=min(left or _LATER_PAGE, _LATER_PAGE))
                )
            elif query.stop:
                bookmark = Bookmark(bookmark.position, bookmark.witness, None)
            elif not read.ends_phase and _will_return(wanted):
                # Not much more than the client has used, which bounds the waste if it leaves.
                parts = min(2 * max(read.batch.count, wanted.parts), _LATER_PAGE)
                ahead = self._ahead.begin(wanted._replace(start=read.bookmark, parts=parts))
            if busy:
                # So for every later page too, whose step began with a witness that does not cover this one.
                bookmark = replace(bookmark, witness=await steps.seal(head))
            elif begun := coming or ahead:
                # Encoding blocks the loop, which the step needs for the round trips before its long query.
                await asyncio.wait((begun,), timeout=_HEAD_START_SECONDS)
            if not coming:
                yield Page(batch.lines, batch.count, _token(bookmark, selection, head))
            elif batch.count:
                token = _token(bookmark, selection, head) if query.checkpoints else None
                yield Page(batch.lines, batch.count, token, query.checkpoints)

    async def _sorted(
        self, query: Query, selection: Selection, head: Head, start: Bookmark
    ) -> AsyncGenerator[Page, None]:
        """The whole collection, in an order that no cursor can continue."""
        with SpooledTemporaryFile(PAGE_BYTES) as file:
            try:
                end = await self._steps.write_sorted(selection, head, start, file)
            except asyncpg.UndefinedFunctionError:
                raise InvalidInput("sort names a property whose type has no order.") from None
            except asyncpg.ProgramLimitExceededError:  # Windows say which value is too large.
                in_windows = selection.view.select(replace(query, sort=""))
                async for _ in self._pages(query, in_windows, head, start, None):
                    pass
                raise
            file.seek(0)
            while lines := file.readlines(PAGE_BYTES):
                yield Page(b"".join(lines)[:-1], len(lines), None)
        yield Page(b"", 0, _token(end, selection, head))


def _will_return(first: Wanted) -> bool:
    """A client that came back for a large page, and met no commit since its last, will likely do so again."""
    _, head, start, parts, _ = first
    return start.cursor != () and start.witness == head.seal and parts >= _FIRST_PAGE // 2


def _resumed(token: str, selection: Selection, head: Head) -> Bookmark:
    bookmark = TOKENS.verify(token, selection.binding, head.keys)
    if refusal := selection.needs(head, bookmark).refusal():
        raise refusal
    if bookmark.cursor and bookmark.collation != selection.view.collation:
        raise expired("The collation of the table's key has changed since the token was issued.")
    return bookmark


def _token(bookmark: Bookmark, selection: Selection, head: Head) -> str:
    return TOKENS.sign(bookmark, selection.binding, head.keys)
