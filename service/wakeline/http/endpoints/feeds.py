"""A feed over HTTP.

Behind a cache, a client whose token is dead starts again, and might be handed a stored first reply
that ends in the same dead token. So a first reply is stored only briefly, and a 410 is held back
until every first reply that is older than it has left the cache. One 410 is then followed by success,
whatever the client does in between.
"""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from functools import lru_cache
from urllib.parse import quote

from wakeline.calls import InheritedRoute
from wakeline.feeds import (
    FeedDeclaration,
    FeedReader,
    FeedReply,
    FeedRequest,
    Grouping,
    LimitRange,
    RequestedFeed,
)
from wakeline.http.endpoints.base import Endpoint, Runtime, begun
from wakeline.http.replies import ByteStream, Checkpoint, PartStream, Reply, WholeReply, error_reply
from wakeline.http.requests import Request
from wakeline.imports import CSV, Exporter, check_export
from wakeline.manifest import Route
from wakeline.protocol import EVENTS, STREAM_TYPES, SetupError, TokenExpired, token_line, whole_body

_FIRST_REPLY_SECONDS = 1
_HOLD_BACK_SECONDS = _FIRST_REPLY_SECONDS + 1.1  # Caches count in whole seconds.


class FeedEndpoint(Endpoint):
    def __init__(self, route: Route, runtime: Runtime) -> None:
        self._route = route
        self._segments = route.segments
        self._runtime = runtime
        self._counters = runtime.counters
        self._checks = InheritedRoute(route, runtime.runner)
        try:
            self.feed = FeedReader(_declaration(route), runtime.changelog, runtime.limits, runtime.deployment)
        except SetupError as error:
            raise _located(route, error) from None
        self._exporter = Exporter(self.feed, runtime.changelog.database)
        self.sends_entries = route.output is not False or self.feed.declaration.grouping is not None

    async def start(self) -> None:
        await self._runtime.deployment.announce(self._runtime.exits)

    async def check(self) -> list[str]:
        try:
            return await self.feed.check()
        except SetupError as error:
            raise _located(self._route, error) from None

    async def answer(self, request: Request) -> Reply:
        request.compressible = True
        may_be_sheet = CSV in (request.header("accept") or "").lower()
        media_type = request.negotiate((*STREAM_TYPES, CSV) if may_be_sheet else STREAM_TYPES)
        live, parameters = media_type == EVENTS, request.parameters
        if live and (last := request.header("last-event-id")):
            parameters = {**parameters, "token": last}  # A browser reconnects to its first URL.
        asked = await self._admitted(request, parameters, live)
        if not self.sends_entries:
            return WholeReply(204)
        if media_type == CSV:
            check_export(parameters)
            headers = {"content-disposition": f'attachment; filename="{quote(self._route.component)}.csv"'}
            sheet = await begun(self._runtime, request, self._exporter.export(asked))
            return ByteStream(200, f"{CSV}; charset=utf-8", sheet, headers)
        try:
            if "wait" in asked.parameters:
                with self._runtime.open_streams.hold(request, endless=True) as ending:
                    reply = await self.feed.open(asked, ending)
            else:
                reply = await self.feed.open(asked)
        except TokenExpired as expired:
            self._counters.expired(self._route, expired)
            if live or not self._route.cache_seconds:
                raise
            await asyncio.sleep(_HOLD_BACK_SECONDS)
            return error_reply(
                expired, request.header("accept"), {"cache-control": _shared(_FIRST_REPLY_SECONDS)}
            )
        headers = {"wakeline-phase": reply.phase}
        if reply.limit is not None:
            headers["wakeline-limit"] = str(reply.limit)
        if self._route.cache_seconds:
            headers["cache-control"] = _caching(self._route.cache_seconds, parameters, reply, live)
        if reply.rest is not None:
            return PartStream(
                200, media_type, self._batches(reply, live), headers, endless=live, is_feed=True
            )
        page = reply.first
        if not page.count:
            return WholeReply(200, *_whole_token(media_type, b"", page.token), headers)
        self._counters.parts.inc(page.count)
        return WholeReply(200, *whole_body(media_type, page.lines, page.token), headers)

    async def member(self, request: Request) -> RequestedFeed:
        """The request as one of several."""
        asked = await self._admitted(request, request.parameters, live=False)
        return RequestedFeed(self.feed, self.feed.query(asked), asked.parameters.get("token"))

    async def _admitted(self, request: Request, parameters: Mapping[str, str], live: bool) -> FeedRequest:
        scope, parameters = await self._checks.admit_stream(request.identity, request.scope, parameters)
        values = iter(request.variables.values())
        path = tuple([next(values) if word is None else word for word in self._segments])
        # A cache keeps a first reply only briefly, so one that held everything would spare nothing.
        if (
            self._route.cache_seconds
            and parameters.get("limit") == "all"
            and (limit := self.feed.declaration.limit)
        ):
            parameters = {**parameters, "limit": str(limit.most)}
        return FeedRequest(path, scope, parameters, live)

    async def _batches(self, reply: FeedReply, live: bool) -> AsyncGenerator[bytes | Checkpoint, None]:
        """In multipart a feed ends alike when it fails. So a token along the way is sent with the parts
        after it, and only a whole reply ends in a token (G10)."""
        held = None
        try:
            async with aclosing(reply.pages()) as pages:
                async for page in pages:
                    if live and page.token:
                        yield Checkpoint(page.lines, page.token)
                        continue
                    if page.count:
                        yield token_line(held) + b"\n" + page.lines if held else page.lines
                    held = page.token
        except TokenExpired as expired:
            self._counters.expired(self._route, expired)
            raise
        if held:
            yield Checkpoint(b"", held)


_whole_token = lru_cache(maxsize=1024)(whole_body)


def _caching(seconds: int, parameters: Mapping[str, str], reply: FeedReply, live: bool) -> str:
    # A stored answer to a wait that found nothing would send its client straight round again.
    if live or ("wait" in parameters and not reply.first.count):
        return "no-store"
    return _shared(seconds if parameters.get("token") else _FIRST_REPLY_SECONDS)


def _shared(seconds: int) -> str:
    """For shared caches alone: a browser's own cache would add its time to theirs."""
    return f"public, max-age=0, s-maxage={seconds}"


def _declaration(route: Route) -> FeedDeclaration:
    assert route.entity
    if route.method != "GET":
        raise route.mistake("endpoint", "a feed is read with GET. Move it there.")
    route.refuse("io:input", "map:stream", "map:instance", "flow:compose", beside="a feed")
    query, limit = route.query, route.query.limit
    declaration = FeedDeclaration(
        name=route.key,
        entity=route.entity,
        entities=route.entities,
        output=None if isinstance(route.output, bool) else route.output,
        criteria=query.criteria,
        selectors=None if query.selectors is None else tuple(query.selectors),
        search=tuple(query.search),
        sort=query.sort,
        limit=LimitRange(limit.value, *limit.range) if limit and limit.range else None,
        variables=tuple(route.scope),
        skip_unchanged=query.skip_unchanged,
    )
    return declaration.grouped(_grouping(route)) if route.endpoint == "totals" else declaration


def _grouping(route: Route) -> Grouping:
    route.refuse("query.limit", "query.sort", "query.skip_unchanged", beside="totals, which come whole")
    if not isinstance(route.output, bool):
        raise route.mistake("io:output", "an entry holds query.group and query.totals. Remove it.")
    if route.query.group is None:
        raise route.mistake("query.group", "name the properties to group by, or write [] for one entry.")
    return Grouping.of(route.query.group, route.query.totals)


def _located(route: Route, error: SetupError) -> SetupError:
    return error if str(error).startswith(route.key) else route.mistake("", str(error))
