"""From a token to a reply that ends in the next token."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

from wakeline.changelog import Changelog, Cut, Head
from wakeline.feeds.differences.paging import Bookmark, Pager
from wakeline.feeds.differences.selection import Selection
from wakeline.feeds.differences.tenants import UnaffectedTenants
from wakeline.feeds.differences.top import ListBookmark, Lister
from wakeline.feeds.differences.view import View
from wakeline.feeds.errors import Moved
from wakeline.feeds.messages import FeedDeclaration, FeedReply, Page, Query
from wakeline.feeds.order import WINDOW_ORDERS
from wakeline.feeds.query import require_window_order, route_query
from wakeline.feeds.sharing import SharedReads
from wakeline.feeds.snapshots import Snapshots
from wakeline.feeds.stalls import Stall
from wakeline.feeds.tokens import TokenFormat
from wakeline.protocol import Limits, Rejection
from wakeline.query import Model, TableNode, properties_of

_TOKENS = TokenFormat(2, Bookmark)
_LIST_TOKENS = TokenFormat(3, ListBookmark)


class DifferenceReader:
    def __init__(self, declaration: FeedDeclaration, changelog: Changelog, limits: Limits) -> None:
        self._declaration = declaration
        self._changelog = changelog
        self._limits = limits
        names = (
            *(declaration.output or ()),
            *(declaration.selectors or ()),
            *declaration.variables,
            *sorted(properties_of(route_query(declaration, limits)[0])),
        )
        self._model = Model(declaration.entity, declaration.entities, names)
        self._tables = tuple(dict.fromkeys(entity.table for entity in self._model.entities))
        self._stall = Stall(changelog, declaration)
        self._view: View | None = None
        self._views: SharedReads[View] = SharedReads()
        snapshots = Snapshots(changelog)
        tenants = UnaffectedTenants(snapshots)
        self._pager, self._lister = Pager(snapshots, tenants), Lister(snapshots, tenants)

    def takes(self, query: Query) -> bool:
        return self._model.related or query.top is not None

    def tables(self, query: Query) -> Sequence[str]:
        return self._tables

    async def check(self) -> list[str]:
        root = self._model.root(
            [await self._changelog.current_table(entity.table) for entity in self._model.entities]
        )
        view = View(self._declaration, root, self._limits)
        await view.check(self._changelog.database)
        return await view.warnings(self._changelog.database)

    async def read(self, query: Query, token: str | None, cut: Cut) -> FeedReply:
        selection = (await self._view_at(cut)).select(query)
        if token is None and not selection.checked:  # A token shows that Postgres has read the values.
            async with self._changelog.database.snapshot() as connection:
                await selection.scope.check(connection)
                await selection.asked.check(connection)
            selection.checked = True
        by_id = {cut[name].table.id: cut[name] for name in self._tables}
        heads = [by_id[table.id] for table in selection.tables]
        if query.top is not None:
            pages = self._list(selection, heads, token, query.top, query.count)
            return await FeedReply.of("window" if token is None else "changes", None, pages)
        require_window_order(selection.order, query, token)
        if token is None:
            bookmark = Bookmark(None, tuple(head.seal for head in heads))
        else:
            bookmark = _TOKENS.verify(token, selection.binding, heads[0].keys)
        # A route that declares no limit has one window, whatever the client asks for.
        limit = query.limit if bookmark.old or self._declaration.limit else None
        pages = self._pages(selection, heads, bookmark, limit, query)
        return await FeedReply.of("changes" if bookmark.old else "window", limit, pages)

    async def _view_at(self, cut: Cut) -> View:
        root = self._model.root([cut[entity.table].table for entity in self._model.entities])
        if self._view is None or self._view.root is not root:
            self._view = await self._views.read(root, self._prepared_view, root)
        return self._view

    async def _prepared_view(self, root: TableNode) -> View:
        view = View(self._declaration, root, self._limits)
        await view.check(self._changelog.database)
        if await view.index_changes(self._changelog.database):
            raise Moved
        return view

    async def _pages(
        self, selection: Selection, heads: Sequence[Head], start: Bookmark, limit: int | None, query: Query
    ) -> AsyncGenerator[Page, None]:
        def token(bookmark: Bookmark) -> str:
            return _TOKENS.sign(bookmark, selection.binding, heads[0].keys)

        if refusal := start.needs(heads).refusal():
            raise refusal
        checkpoints = query.checkpoints and selection.order in WINDOW_ORDERS
        steps = self._pager.steps(selection, heads, start, limit)
        async with self._reporting_stall(selection), aclosing(steps):
            async for (lines, parts, bookmark, public), last in steps:
                if last:
                    if bookmark.new is None:
                        await self._stall.passed(selection.binding)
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
        binding, keys = selection.binding, heads[0].keys
        held = None if token is None else _LIST_TOKENS.verify(token, binding, keys)
        if held and (refusal := held.needs(heads).refusal()):
            raise refusal
        pages = self._lister.pages(selection, heads, held, top, counted)
        async with self._reporting_stall(selection), aclosing(pages):
            async for lines, parts, bookmark in pages:
                if bookmark:
                    await self._stall.passed(binding)
                yield Page(lines, parts, _LIST_TOKENS.sign(bookmark, binding, keys) if bookmark else None)

    @asynccontextmanager
    async def _reporting_stall(self, selection: Selection) -> AsyncIterator[None]:
        try:
            yield
        except Rejection as refusal:
            if "id" in refusal.details:  # It is about one entity, and not about the request.
                await self._stall.report(selection.binding, refusal)
            raise
