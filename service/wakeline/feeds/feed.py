"""A feed's front door: it takes a cut, has a reader answer up to it, and waits for the next."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from wakeline.changelog import Changelog, Cut
from wakeline.feeds.description import describe_output
from wakeline.feeds.differences import DifferenceReader
from wakeline.feeds.errors import Moved
from wakeline.feeds.messages import FeedDeclaration, FeedReply, FeedRequest, Page, Query, Reader
from wakeline.feeds.parameters import read_query, read_wait
from wakeline.feeds.plain import PlainReader
from wakeline.protocol import Limits
from wakeline.query import QueryResolver

_ATTEMPTS = 4
_NEEDED = {"id": "tell which entity an entry is", "VERSION": "tell an older state from a newer"}


class Feed:
    def __init__(self, declaration: FeedDeclaration, changelog: Changelog, limits: Limits) -> None:
        self._resolver = resolver = QueryResolver(declaration, limits)
        self.declaration = declaration
        self._changelog = changelog
        self._limits = limits
        self._plain = PlainReader(declaration, changelog, resolver)
        self._differences = DifferenceReader(declaration, changelog, resolver)
        self._latest: tuple[FeedRequest, Query] | None = None
        """Clients that have caught up all ask alike."""

    async def check(self) -> list[str]:
        """Warnings, or `SetupError` where the declaration does not fit its tables."""
        output = self.declaration.output
        lacking = [name for name in _NEEDED if output is not None and name not in output]
        return [
            *(f"io:output lacks {name}, so a client cannot {_NEEDED[name]}." for name in lacking),
            *await (await self._resolver.now(self._changelog)).warnings(self._changelog.database),
        ]

    async def open(self, request: FeedRequest, ending: "asyncio.Future[Any] | None" = None) -> FeedReply:
        """Every refusal is raised here. `ending` cuts a wait short."""
        query, wait = self.query(request), read_wait(request.parameters.get("wait"), self._limits)
        reply, cut = await self.read(query, request.parameters.get("token"), await self.cut(query))
        if query.live:
            return FeedReply(reply.phase, reply.limit, reply.first, self._live(query, reply, cut))
        deadline = time.monotonic() + wait
        while wait and reply.is_idle:
            later = await self._changelog.next_cut(cut, deadline - time.monotonic(), ending)
            if later == cut:
                break
            reply, cut = await self.read(query, reply.first.token, later)
        return reply

    def query(self, request: FeedRequest) -> Query:
        if self._latest is None or self._latest[0] != request:
            self._latest = request, read_query(request, self.declaration.limit, self._limits)
        return self._latest[1]

    def tables(self, query: Query) -> Sequence[str]:
        return self._reader(query).tables(query)

    async def cut(self, query: Query) -> Cut:
        return await self._changelog.cut(self.tables(query))

    async def describe(self, cut: Cut) -> dict[str, object]:
        """The kind of each property of an entry, and those that make up the table's key."""
        route = await self._resolver.at(self._changelog.database, cut)
        return describe_output(route.root, route.output)

    async def read(self, query: Query, token: str | None, cut: Cut) -> tuple[FeedReply, Cut]:
        """A reply up to `cut`, or else, if a migration has come since, up to the newer cut beside it."""
        reader = self._reader(query)
        for _ in range(_ATTEMPTS):
            try:
                return await reader.read(query, token, cut), cut
            except Moved:
                cut = await self.cut(query)
        raise Moved

    def _reader(self, query: Query) -> Reader:
        return self._differences if self._differences.takes(query) else self._plain

    async def _live(self, query: Query, reply: FeedReply, cut: Cut) -> AsyncGenerator[Page, None]:
        """What follows the first page of `reply`, for ever."""
        pause = self._limits.heartbeat_seconds
        told, told_at = reply.first.token, time.monotonic()
        while True:
            count, token = reply.first.count, reply.first.token
            if reply.rest:
                async with aclosing(reply.rest) as pages:
                    async for page in pages:
                        count, token = count + page.count, page.token
                        yield page
                told = token
            if caught_up := reply.is_caught_up(count):
                cut = await self._changelog.next_cut(cut, pause, None)
            else:
                cut = await self.cut(query)
            reply, cut = await self.read(query, token, cut)
            # Changes that do not match still move the token, which keeps it from expiring.
            moved = reply.first.token != told and (not caught_up or time.monotonic() - told_at >= pause)
            if reply.first.count or moved:
                told, told_at = reply.first.token, time.monotonic()
                yield reply.first
