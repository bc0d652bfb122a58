"""A collection, served as windows and then as changes."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from wakeline.changelog import Changelog
from wakeline.feeds.indexes import missing_indexes
from wakeline.feeds.messages import FeedDeclaration, FeedReply, FeedRequest, Page
from wakeline.feeds.reading import Reading, Source
from wakeline.feeds.view import View, read_query
from wakeline.protocol import Limits

_NEEDED = {"id": "tell which entity an entry is", "VERSION": "tell an older state from a newer"}


class Feed:
    def __init__(self, declaration: FeedDeclaration, changelog: Changelog, limits: Limits) -> None:
        read_query(declaration, limits)
        self._changelog = changelog
        self._source = Source(declaration, changelog, limits)

    async def check(self) -> list[str]:
        """Warnings, or `SetupError` where the declaration does not fit the table."""
        source = self._source
        shape = await self._changelog.shape(source.declaration.entity, patient=True)
        view = View(source.declaration, shape, source.limits)
        await view.check(source.database)
        lacking = [name for name in _NEEDED if name not in view.output]
        return [
            *(f"io:output lacks {name}, so a client cannot {_NEEDED[name]}." for name in lacking),
            *await missing_indexes(source.database, view),
        ]

    async def open(self, request: FeedRequest, ending: "asyncio.Future[Any] | None" = None) -> FeedReply:
        """Every refusal is raised here. `ending` cuts a wait short."""
        reading, follower = Reading(self._source, request), self._source.follower
        reply = await reading.reply(reading.asked.token, await follower.head())
        if request.live:
            return FeedReply(reply.phase, reply.limit, reply.first, self._live(reading, reply))
        deadline = time.monotonic() + reading.asked.wait
        while reading.asked.wait and reply.phase == "changes" and not reply.first.count:
            head = await follower.next_head(reading.head, deadline - time.monotonic(), ending)
            if head is reading.head:
                break
            reply = await reading.reply(reply.first.token, head)
        return reply

    async def _live(self, reading: Reading, reply: FeedReply) -> AsyncGenerator[Page, None]:
        """What follows the first page of `reply`, for ever."""
        follower, pause = self._source.follower, self._source.limits.heartbeat_seconds
        told, told_at = reply.first.token, time.monotonic()
        while True:
            count, token = reply.first.count, reply.first.token
            if reply.rest:
                async with aclosing(reply.rest) as pages:
                    async for page in pages:
                        count, token = count + page.count, page.token
                        yield page
                told = token
            caught_up = reply.phase == "changes" and count != reply.limit
            head = await (follower.next_head(reading.head, pause, None) if caught_up else follower.head())
            reply = await reading.reply(token, head)
            # Changes that do not match still move the token, which keeps it from expiring.
            moved = reply.first.token != told and (not caught_up or time.monotonic() - told_at >= pause)
            if reply.first.count or moved:
                told, told_at = reply.first.token, time.monotonic()
                yield reply.first
