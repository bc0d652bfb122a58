"""Several feeds, read up to one cut (G12)."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wakeline.changelog import Changelog, Column, Cut
from wakeline.feeds.feed import FeedReader
from wakeline.feeds.replies import FeedReply
from wakeline.feeds.requests import FeedQuery
from wakeline.protocol import Rejection, SetupError


@dataclass(eq=False)
class RequestedFeed:
    """One of the feeds. It is read when its turn comes, so that one page is in memory at a time (G11)."""

    feed: FeedReader
    query: FeedQuery
    token: str | None
    cut: Cut | None = None
    """What it is read up to."""
    outcome: FeedReply | Exception | None = None

    async def reply(self) -> FeedReply:
        if isinstance(outcome := await self.read(), Exception):
            raise outcome
        return outcome

    async def read(self) -> FeedReply | Exception:
        if self.outcome is None:
            try:
                cut = self.cut or await self.feed.cut()
                self.outcome, self.cut = await self.feed.read(self.query, self.token, cut)
            except Exception as error:
                self.outcome = error
        return self.outcome


async def take_cut(
    changelog: Changelog, members: Sequence[RequestedFeed], wait: float, ending: "asyncio.Future[Any] | None"
) -> Cut | None:
    """Gives each member one cut: the first within `wait` seconds at which any has something to send.

    If one table gives no cut, it returns `None`. Each feed then takes its own, so the others still work.
    """
    deadline = time.monotonic() + wait

    async def used(cut: Cut) -> list[Column]:
        return [column for each in members for column in await each.feed.columns_used(cut)]

    try:
        cut = await changelog.cut(sorted({name for each in members for name in each.feed.tables}), used)
        while True:
            for each in members:
                each.cut, each.outcome = cut, None
            if not wait or not await _are_idle(members, cut):
                return cut
            later = await changelog.next_cut(cut, deadline - time.monotonic(), ending, used)
            if later == cut:
                return cut
            cut = later
    except (Rejection, SetupError):
        for each in members:
            each.cut, each.outcome = None, None
        await asyncio.gather(*map(_take_own_cut, members))
        return None


async def _are_idle(members: Sequence[RequestedFeed], cut: Cut) -> bool:
    for each in members:
        reply = await each.read()
        if isinstance(reply, Exception) or not reply.is_idle or each.cut != cut:
            return False
        each.token = reply.first.token
    return True


async def _take_own_cut(member: RequestedFeed) -> None:
    try:
        member.cut = await member.feed.cut()
    except Exception as error:
        member.outcome = error
