"""POST /_wakeline/feeds: several feeds on one connection."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.json import encode

from wakeline.calls import stored_keys
from wakeline.changelog import Cut
from wakeline.feeds import FeedReader, RequestedFeed, read_wait, take_cut
from wakeline.http.endpoints.base import Endpoint, Runtime
from wakeline.http.endpoints.feeds import FeedEndpoint
from wakeline.http.replies import Checkpoint, PartStream, Reply, WholeReply, rejection_for
from wakeline.http.requests import Request
from wakeline.manifest import Route
from wakeline.protocol import (
    STREAM_TYPES,
    InvalidInput,
    Rejection,
    TokenExpired,
    TooLarge,
    error_body,
    status_of,
    token_line,
    whole_body,
)
from wakeline.query import wrong_parameter

_PATH = "/_wakeline/feeds"
_MOST_FEEDS = 50
_WHOLE_BYTES = 16 * 1024


class _AskedFeeds(Struct, forbid_unknown_fields=True):
    feeds: dict[str, str]
    wait: float = 0
    describe: bool = False
    writes: list[str] = []
    """Idempotency keys. The reply says which of them are stored."""


class SeveralFeedsEndpoint(Endpoint):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._routes: dict[FeedReader, Route] = {}

    async def answer(self, request: Request) -> Reply:
        request.compressible = True
        runtime, media_type = self._runtime, request.negotiate(STREAM_TYPES)
        body = _checked(await request.body.value())
        wait = read_wait(f"{body.wait:f}", runtime.limits)
        feeds = {name: await self._admit(request, target) for name, target in body.feeds.items()}
        members = [each for each in feeds.values() if isinstance(each, RequestedFeed)]
        if not members:
            cut = None
        elif wait and len(members) == len(feeds):
            with runtime.open_streams.hold(request, endless=True) as ending:
                cut = await take_cut(runtime.changelog, members, wait, ending)
        else:
            cut = await take_cut(runtime.changelog, members, 0, None)
        about = await self._about(request.caller, body.writes) if body.describe else {}
        return await _reply(media_type, self._parts(feeds, cut, about))

    async def _about(self, caller: str | None, writes: list[str]) -> dict[str, Any]:
        """The keys are looked up after the cut was taken, so a write that the feeds show is among them."""
        if writes:
            async with self._runtime.database.autocommit() as connection:
                writes = await stored_keys(connection, caller, writes)
        claim, days = self._runtime.admission.caller_claim, self._runtime.limits.idempotency_days
        named = {"caller_claim": claim} if caller and claim not in (None, "sub") else {}
        return {"caller": caller, **named, "idempotency_days": days, "writes": writes}

    @cached_property
    def _written(self) -> set[str]:
        """The names of the properties that some route takes."""
        return {name for route in self._runtime.endpoints for name in route.input or ()}

    async def _admit(self, request: Request, target: str) -> RequestedFeed | Rejection:
        try:
            asked = await request.subrequest("GET", target)
            endpoint = self._runtime.endpoints[asked.route]
            if not isinstance(endpoint, FeedEndpoint) or not endpoint.sends_entries:
                raise InvalidInput(f"{asked.route.path} is not a feed that sends entries.")
            if "wait" in asked.parameters:
                raise wrong_parameter("wait", "wait is for all the feeds. Put it beside them.")
            self._routes[endpoint.feed] = asked.route
            return await endpoint.member(asked)
        except Exception as error:
            return rejection_for(error, _PATH)

    async def _parts(
        self, feeds: dict[str, RequestedFeed | Rejection], cut: Cut | None, about: dict[str, Any]
    ) -> AsyncGenerator[bytes, None]:
        consistent = True
        for name in list(feeds):
            member = feeds.pop(name)  # With it goes its first page.
            try:
                if isinstance(member, Rejection):
                    raise member
                reply, count = await member.reply(), 0
                heading: dict[str, object] = {"feed": name, "phase": reply.phase, "limit": reply.limit}
                if about and member.cut:
                    heading |= await member.feed.describe(member.cut, self._written)
                    heading |= {key: about[key] for key in ("caller", "caller_claim") if key in about}
                opening = encode(heading)
                async with aclosing(reply.pages()) as pages:
                    async for page in pages:
                        yield b"\n".join(filter(None, (opening, page.lines, token_line(page.token))))
                        opening, count = b"", count + page.count
                consistent &= reply.is_caught_up(count) and member.cut == cut
            except Exception as error:
                consistent = False
                rejection = rejection_for(error, _PATH)
                if isinstance(rejection, TokenExpired) and isinstance(member, RequestedFeed):
                    self._runtime.counters.expired(self._routes[member.feed], rejection)
                yield encode({"feed": name, "status": status_of(rejection), "error": error_body(rejection)})
        yield encode({"consistent": consistent, **about})


async def _reply(media_type: str, parts: AsyncGenerator[bytes, None]) -> Reply:
    """Most replies are small, and cost less whole than as a stream."""
    ready: list[bytes] = []

    async def streamed() -> AsyncGenerator[bytes | Checkpoint, None]:
        async with aclosing(parts):
            while ready:
                yield ready.pop(0)
            async for lines in parts:
                yield lines

    async for lines in parts:
        ready.append(lines)
        if sum(map(len, ready)) > _WHOLE_BYTES:
            return PartStream(200, media_type, streamed(), is_feed=True)
    return WholeReply(200, *whole_body(media_type, b"\n".join(ready), None))


def _checked(value: object) -> _AskedFeeds:
    try:
        body = msgspec.convert(value, _AskedFeeds)
    except msgspec.ValidationError as error:
        raise InvalidInput(
            f'Send {{"feeds": {{"NAME": "/path/?token=…"}}, "wait": SECONDS}}. {error}.'
        ) from None
    if len(body.feeds) > _MOST_FEEDS:
        raise TooLarge(f"One request reads up to {_MOST_FEEDS} feeds, and this one has {len(body.feeds)}.")
    return body
