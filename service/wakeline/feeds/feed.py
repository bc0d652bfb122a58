"""A collection, served as windows and then as changes. The way of a token begins and ends here."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import IO, Any

from wakeline.changelog import Changelog, Head
from wakeline.feeds import tokens
from wakeline.feeds.indexes import index_changes, missing_indexes
from wakeline.feeds.messages import FeedDeclaration, FeedReply, FeedRequest, Page
from wakeline.feeds.order import ONLY_WINDOW_ORDERS, WINDOW_ORDERS
from wakeline.feeds.parameters import Parameters, read_parameters
from wakeline.feeds.sharing import SharedSteps
from wakeline.feeds.steps import Moved, Stepper, another_history, refusal
from wakeline.feeds.tokens import Bookmark
from wakeline.feeds.view import Selection, View, read_query
from wakeline.protocol import InvalidInput, Limits

_PAGE = 1000
"""The most parts that a request holds in memory (G11)."""
_PAGE_BYTES = 256 * 1024
_ATTEMPTS = 4


class Feed:
    def __init__(self, declaration: FeedDeclaration, changelog: Changelog, limits: Limits) -> None:
        read_query(declaration, limits)
        self._declaration = declaration
        self._changelog = changelog
        self._limits = limits
        self._follower = changelog.follow(declaration.entity.table)
        self._stepper = Stepper(changelog.database, self._follower)
        self._steps = SharedSteps(self._stepper)
        self._view: View | None = None

    async def check(self) -> list[str]:
        """Warnings, or `SetupError` where the declaration does not fit the table."""
        shape = await self._changelog.shape(self._declaration.entity, patient=True)
        view = View(self._declaration, shape, self._limits)
        await view.check(self._changelog.database)
        lacks = {"id": "tell which entity an entry is", "VERSION": "tell an older state from a newer"}
        return [
            *(
                f"io:output lacks {name}, so a client cannot {use}."
                for name, use in lacks.items()
                if name not in view.output
            ),
            *await missing_indexes(self._changelog.database, view),
        ]

    async def open(self, request: FeedRequest, ending: "asyncio.Future[Any] | None" = None) -> FeedReply:
        """Every refusal is raised here. `ending` cuts a wait short."""
        asked = read_parameters(request.parameters, self._declaration.limit, self._limits)
        head, reply = await self._reply(request, asked, asked.token, await self._follower.head())
        if request.live:
            return FeedReply(reply.phase, reply.limit, reply.first, self._live(request, asked, head, reply))
        deadline = time.monotonic() + asked.wait
        while asked.wait and reply.phase == "changes" and not reply.first.count:
            newer = await self._follower.next_head(head, deadline - time.monotonic(), ending)
            if newer is head:
                break
            head, reply = await self._reply(request, asked, reply.first.token, newer)
        return reply

    async def _live(
        self, request: FeedRequest, asked: Parameters, head: Head, reply: FeedReply
    ) -> AsyncGenerator[Page, None]:
        """What follows the first page of `reply`, for ever."""
        told, told_at, pause = reply.first.token, time.monotonic(), self._limits.heartbeat_seconds
        while True:
            count, token = reply.first.count, reply.first.token
            if reply.rest:
                async with aclosing(reply.rest) as pages:
                    async for page in pages:
                        count, token = count + page.count, page.token
                        yield page
                told = token
            if reply.phase == "changes" and count != reply.limit:
                head = await self._follower.next_head(head, pause, None)
            else:
                head = await self._follower.head()
            head, reply = await self._reply(request, asked, token, head)
            # Changes that do not match still move the token, which keeps it from expiring.
            if reply.first.count or (reply.first.token != told and time.monotonic() - told_at >= pause):
                told, told_at = reply.first.token, time.monotonic()
                yield reply.first

    async def _reply(
        self, request: FeedRequest, asked: Parameters, token: str | None, head: Head
    ) -> tuple[Head, FeedReply]:
        for _ in range(_ATTEMPTS):
            try:
                view = self._view
                if view is None or view.shape.table is not head.table:
                    view = await self._renew_view(head)
                selection = view.select(
                    request.path, tuple(request.variables.items()), asked.criteria, asked.sort
                )
                if selection.order not in WINDOW_ORDERS and (token is not None or request.live):
                    raise InvalidInput(ONLY_WINDOW_ORDERS, details={"parameter": "sort"})
                return head, await self._begin(selection, asked, token, head)
            except Moved:
                head = await self._follower.head()
        raise Moved

    async def _renew_view(self, head: Head) -> View:
        view = View(self._declaration, self._follower.shape(self._declaration.entity, head), self._limits)
        if await index_changes(self._changelog.database, view):
            raise Moved
        if self._view is None or self._view.shape is not view.shape:
            self._view = view
        return self._view

    async def _begin(
        self, selection: Selection, asked: Parameters, token: str | None, head: Head
    ) -> FeedReply:
        if token is None:
            await selection.view.check(self._changelog.database, selection)
            bookmark = Bookmark(head.seal.position, head.seal, ())
        else:
            bookmark = tokens.verify(token, selection.binding, head.keys)
            if objection := refusal(selection, bookmark, head.horizon, head.forgotten):
                raise objection
            if bookmark.witness != head.seal and bookmark.witness.position >= head.seal.position:
                raise another_history()
            if bookmark.position == head.seal.position and bookmark.cursor is None:
                return FeedReply(
                    "changes", asked.limit, Page(b"", 0, _token(selection, head, bookmark)), None
                )
        if selection.order in WINDOW_ORDERS:
            pages = self._pages(selection, asked, head, bookmark)
        else:
            file, end = await self._stepper.spool(selection, head, bookmark, _PAGE)
            pages = _spooled(file, _token(selection, head, end))
        first = await anext(pages)
        if first.token:
            await pages.aclose()
        return FeedReply(
            "changes" if bookmark.cursor is None else "window",
            asked.limit,
            first,
            None if first.token else pages,
        )

    async def _pages(
        self, selection: Selection, asked: Parameters, head: Head, bookmark: Bookmark
    ) -> AsyncGenerator[Page, None]:
        left = asked.limit
        while True:
            count = _PAGE if left is None else min(left, _PAGE)
            step = await self._steps.step(selection, head, bookmark, count)
            bookmark, left = step.bookmark, left and left - step.count
            if step.count < count or left == 0:
                break
            yield Page(step.lines, step.count, None)
        if asked.stop:
            bookmark = Bookmark(bookmark.position, bookmark.witness, None)
        yield Page(step.lines, step.count, _token(selection, head, bookmark))


async def _spooled(file: IO[bytes], token: str) -> AsyncGenerator[Page, None]:
    with file:
        while lines := file.readlines(_PAGE_BYTES):
            yield Page(b"".join(lines)[:-1], len(lines), None)
    yield Page(b"", 0, token)


def _token(selection: Selection, head: Head, bookmark: Bookmark) -> str:
    return tokens.sign(bookmark, selection.binding, head.keys)
