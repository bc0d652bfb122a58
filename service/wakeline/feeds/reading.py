"""From a token to a reply that ends in the next token."""

from collections.abc import AsyncGenerator
from typing import IO

from wakeline.changelog import Changelog, Head
from wakeline.feeds import tokens
from wakeline.feeds.indexes import index_changes
from wakeline.feeds.messages import FeedDeclaration, FeedReply, FeedRequest, Page
from wakeline.feeds.order import WINDOW_ORDERS
from wakeline.feeds.parameters import read_parameters
from wakeline.feeds.sharing import SharedSteps
from wakeline.feeds.steps import Moved, Stepper, another_history, refusal
from wakeline.feeds.tokens import Bookmark
from wakeline.feeds.view import Selection, View
from wakeline.protocol import InvalidInput, Limits

_PAGE = 1000
"""The most parts that a request holds in memory (G11)."""
_PAGE_BYTES = 256 * 1024
_ATTEMPTS = 4
_ONLY_WINDOW_ORDERS = (
    "Beside a limit or a token, sort takes only id or CREATED, which never change for an entity: "
    "id, id:desc, CREATED or CREATED:desc."
)


class Source:
    """What the readings of one feed share."""

    def __init__(self, declaration: FeedDeclaration, changelog: Changelog, limits: Limits) -> None:
        self.declaration = declaration
        self.limits = limits
        self.database = changelog.database
        self.follower = changelog.follow(declaration.entity.table)
        self.stepper = Stepper(self.database, self.follower)
        self.steps = SharedSteps(self.stepper)
        self._view: View | None = None

    async def view(self, head: Head) -> View:
        if self._view is None or self._view.shape.table is not head.table:
            view = View(self.declaration, self.follower.shape(self.declaration.entity, head), self.limits)
            if await index_changes(self.database, view):
                raise Moved
            if self._view is None or self._view.shape is not view.shape:
                self._view = view
        return self._view


class Reading:
    """One request. One that waits gets a reply at each new head, until it has something to send."""

    head: Head
    """Of the latest reply."""

    def __init__(self, source: Source, request: FeedRequest) -> None:
        self.asked = read_parameters(request.parameters, source.declaration.limit, source.limits)
        self._source = source
        self._request = request
        self._selection: Selection | None = None

    async def reply(self, token: str | None, head: Head) -> FeedReply:
        for _ in range(_ATTEMPTS):
            self.head = head
            try:
                selection = await self._select()
                if selection.order not in WINDOW_ORDERS and (
                    token is not None or self.asked.limit or self._request.live
                ):
                    raise InvalidInput(_ONLY_WINDOW_ORDERS, details={"parameter": "sort"})
                if token is None:
                    await selection.view.check(self._source.database, selection)
                    return await self._from(Bookmark(head.seal.position, head.seal, ()), selection)
                return await self._from(_resumed(token, selection, head), selection)
            except Moved:
                head = await self._source.follower.head()
        raise Moved

    async def _select(self) -> Selection:
        view, request = await self._source.view(self.head), self._request
        if self._selection is None or self._selection.view is not view:
            variables = tuple(request.variables.items())
            self._selection = view.select(request.path, variables, self.asked.criteria, self.asked.sort)
        return self._selection

    async def _from(self, bookmark: Bookmark, selection: Selection) -> FeedReply:
        head = self.head
        # A route that declares no limit has one window, whatever the client asks for.
        limit = self.asked.limit if bookmark.cursor is None or self._source.declaration.limit else None
        if bookmark.cursor is None and bookmark.position == head.seal.position:
            return FeedReply("changes", limit, Page(b"", 0, _token(bookmark, selection, head)), None)
        if selection.order in WINDOW_ORDERS:
            pages = self._pages(bookmark, selection, head, limit)
        else:
            file, end = await self._source.stepper.spool(selection, head, bookmark, _PAGE)
            pages = _spooled(file, _token(end, selection, head))
        first = await anext(pages)
        if first.token:
            await pages.aclose()
        return FeedReply(
            "changes" if bookmark.cursor is None else "window", limit, first, None if first.token else pages
        )

    async def _pages(
        self, bookmark: Bookmark, selection: Selection, head: Head, limit: int | None
    ) -> AsyncGenerator[Page, None]:
        left = limit
        while True:
            count = _PAGE if left is None else min(left, _PAGE)
            step = await self._source.steps.step(selection, head, bookmark, count)
            bookmark, left = step.bookmark, left and left - len(step.parts)
            if len(step.parts) < count or left == 0:
                break
            yield Page(step.lines, len(step.parts), None)
        if self.asked.stop:
            bookmark = Bookmark(bookmark.position, bookmark.witness, None)
        yield Page(step.lines, len(step.parts), _token(bookmark, selection, head))


def _resumed(token: str, selection: Selection, head: Head) -> Bookmark:
    """A witness that is older than the head is looked up later, in the snapshot that is read."""
    bookmark = tokens.verify(token, selection.binding, head.keys)
    if objection := refusal(selection, bookmark, head.horizon, head.forgotten):
        raise objection
    if bookmark.witness != head.seal and bookmark.witness.position >= head.seal.position:
        raise another_history()
    return bookmark


async def _spooled(file: IO[bytes], token: str) -> AsyncGenerator[Page, None]:
    with file:
        while lines := file.readlines(_PAGE_BYTES):
            yield Page(b"".join(lines)[:-1], len(lines), None)
    yield Page(b"", 0, token)


def _token(bookmark: Bookmark, selection: Selection, head: Head) -> str:
    return tokens.sign(bookmark, selection.binding, head.keys)
