"""From a token to a reply that ends in the next token."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import lru_cache

from wakeline.changelog import Changelog, Cut, Head
from wakeline.feeds.differences.paging import Bookmark, Pager
from wakeline.feeds.differences.tenants import UnaffectedTenants
from wakeline.feeds.differences.top import ListBookmark, Lister
from wakeline.feeds.errors import Moved
from wakeline.feeds.messages import FeedDeclaration, FeedReply, Page, Query
from wakeline.feeds.query import require_window_order
from wakeline.feeds.snapshots import Snapshots
from wakeline.feeds.stalls import Stall
from wakeline.feeds.tokens import TokenFormat
from wakeline.protocol import Rejection
from wakeline.query import (
    WINDOW_ORDERS,
    QueryResolver,
    RouteQuery,
    Selection,
    related_binding,
)

_TOKENS = TokenFormat(2, Bookmark)
_binding = lru_cache(maxsize=4096)(related_binding)
_LIST_TOKENS = TokenFormat(3, ListBookmark)


class DifferenceReader:
    def __init__(self, declaration: FeedDeclaration, changelog: Changelog, resolver: QueryResolver) -> None:
        self._declaration = declaration
        self._changelog = changelog
        self._resolver = resolver
        self._tables = resolver.tables
        self._stall = Stall(changelog, declaration)
        self._indexed: RouteQuery | None = None
        snapshots = Snapshots(changelog)
        tenants = UnaffectedTenants(snapshots)
        self._pager, self._lister = Pager(snapshots, tenants), Lister(snapshots, tenants)

    def takes(self, query: Query) -> bool:
        return not self._resolver.is_plain or query.top is not None

    def tables(self, query: Query) -> Sequence[str]:
        return self._tables

    async def read(self, query: Query, token: str | None, cut: Cut) -> FeedReply:
        route = await self._resolver.at(self._changelog.database, cut)
        if route is not self._indexed and await route.index_changes(self._changelog.database):
            raise Moved
        self._indexed = route
        selection = route.select(query.path, query.variables, query.criteria, query.sort)
        if token is None:
            await selection.check(self._changelog.database)
        by_id = {cut[name].table.id: cut[name] for name in self._tables}
        heads = [by_id[table.id] for table in selection.tables]
        if query.top is not None:
            pages = self._list(selection, heads, token, query.top, query.count)
            return await FeedReply.of("window" if token is None else "changes", None, pages)
        require_window_order(selection.order, query, token)
        if token is None:
            bookmark = Bookmark(None, tuple(head.seal for head in heads))
        else:
            bookmark = _TOKENS.verify(token, _binding(selection, False), heads[0].keys)
        # A route that declares no limit has one window, whatever the client asks for.
        limit = query.limit if bookmark.old or self._declaration.limit else None
        pages = self._pages(selection, heads, bookmark, limit, query)
        return await FeedReply.of("changes" if bookmark.old else "window", limit, pages)

    async def _pages(
        self, selection: Selection, heads: Sequence[Head], start: Bookmark, limit: int | None, query: Query
    ) -> AsyncGenerator[Page, None]:
        def token(bookmark: Bookmark) -> str:
            return _TOKENS.sign(bookmark, _binding(selection, False), heads[0].keys)

        if refusal := start.needs(heads).refusal():
            raise refusal
        checkpoints = query.checkpoints and selection.order in WINDOW_ORDERS
        steps = self._pager.steps(selection, heads, start, limit)
        async with self._reporting_stall(selection), aclosing(steps):
            async for (lines, parts, bookmark, public), last in steps:
                if last:
                    if bookmark.new is None:
                        await self._stall.passed(_binding(selection, False))
                    stops = query.stop and start.old is None and bookmark.new
                    end = Bookmark(bookmark.new, withheld_at=bookmark.withheld_at) if stops else bookmark
                    yield Page(lines, parts, token(end))
                elif parts and checkpoints and public:
                    yield Page(lines, parts, token(bookmark), checkpoint=True)
                elif parts:
                    yield Page(lines, parts, None)

    async def _list(
        self, selection: Selection, heads: Sequence[Head], token: str | None, top: int, counted: bool
    ) -> AsyncGenerator[Page, None]:
        binding, keys = _binding(selection, True), heads[0].keys
        held = None if token is None else _LIST_TOKENS.verify(token, binding, keys)
        if held and (refusal := held.needs(heads).refusal()):
            raise refusal
        pages = self._lister.pages(selection, heads, held, top, counted)
        async with self._reporting_stall(selection), aclosing(pages):
            async for lines, parts, bookmark in pages:
                if bookmark:
                    await self._stall.passed(_binding(selection, False))
                yield Page(lines, parts, _LIST_TOKENS.sign(bookmark, binding, keys) if bookmark else None)

    @asynccontextmanager
    async def _reporting_stall(self, selection: Selection) -> AsyncIterator[None]:
        try:
            yield
        except Rejection as refusal:
            if "id" in refusal.details:  # It is about one entity, and not about the request.
                await self._stall.report(_binding(selection, False), refusal)
            raise
