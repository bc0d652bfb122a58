"""A feed: it takes a cut, pages an algorithm's steps up to it, signs the token, and waits for the next."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing, suppress
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.json import encode
from msgspec.structs import replace

from wakeline.changelog import Changelog, Column, Cut, history_of
from wakeline.feeds.deployment import Deployment
from wakeline.feeds.description import CatalogReader, describe_groups, describe_output
from wakeline.feeds.plain import PlainAlgorithm
from wakeline.feeds.related import Differences, Lists, RelatedReads, Totals, check_grouping, entry_columns
from wakeline.feeds.replies import FeedReply, Page
from wakeline.feeds.requests import FeedDeclaration, FeedQuery, FeedRequest, read_query, read_wait, unpageable
from wakeline.feeds.sharing import SharedReads, background
from wakeline.feeds.snapshots import Moved, Snapshots
from wakeline.feeds.steps import Algorithm, Goal, Reading, Step
from wakeline.feeds.tokens import OtherDefinition, Terms, sign, verify
from wakeline.protocol import Limits, Rejection
from wakeline.query import (
    QueryResolver,
    RouteQuery,
    Selection,
    UnnamedRow,
    digest,
    index_changes,
    warnings_of,
)

_ATTEMPTS = 4
_FIRST_PAGE = 1000
"""Few parts, so that a client soon has something to show."""
_LATER_PAGE = 12_000
_HEAD_START_SECONDS = 0.002
_MOST_RECENT = 32
_MOST_PAUSED = 8
_PAUSE_SECONDS = 2
_STALL_SECONDS = 600
"""Only a read shows that an entity was mended, and its client may never come back."""
_NEEDED = {"id": "tell which entity an entry is", "VERSION": "tell an older state from a newer"}


class FeedReader:
    def __init__(
        self,
        declaration: FeedDeclaration,
        changelog: Changelog,
        limits: Limits,
        deployment: Deployment | None = None,
    ) -> None:
        self.declaration = declaration
        self._changelog = changelog
        self._limits = limits
        self._resolver = QueryResolver(declaration, limits)
        self._definition = _definition(declaration, self._resolver)
        self._deployment = deployment or Deployment(changelog.database)
        self._deployment.add(self._definition)
        snapshots = Snapshots(changelog)
        related = RelatedReads(snapshots)
        self._lists = Lists(related)
        self._whole: Algorithm[Any]
        if declaration.grouping:
            self._whole = Totals(related, declaration.grouping, limits.max_groups)
        else:
            self._whole = (
                PlainAlgorithm(snapshots) if self._resolver.parsed.is_plain else Differences(related)
            )
        self._catalog = CatalogReader(changelog.database)
        self._indexed: RouteQuery | None = None
        self._indexing: SharedReads[bool] = SharedReads()
        self._selections: WeakKeyDictionary[FeedQuery, tuple[Selection, Terms]] = WeakKeyDictionary()
        """Kept as long as its query is, since a client that waits comes back at every commit."""
        self._recent: deque[FeedQuery] = deque(maxlen=_MOST_RECENT)
        """It keeps their selections from one request to the next."""
        self._latest: tuple[FeedRequest, FeedQuery] | None = None
        self._idle: tuple[object, FeedReply] | None = None
        """Clients that have caught up all ask alike. This is the last empty reply, after what it answered."""
        self._paused: dict[tuple[FeedQuery, str | None], Reading] = {}
        self._stalled: Terms | None = None

    @property
    def tables(self) -> Sequence[str]:
        """Those that a cut must have."""
        return self._resolver.tables

    async def check(self) -> list[str]:
        """Warnings, or `SetupError` where the declaration does not fit its tables."""
        route = await self._resolver.now(self._changelog)
        if grouping := self.declaration.grouping:
            await check_grouping(self._changelog.database, grouping, route)
        lacking = [name for name in _NEEDED if not grouping and name not in route.output]
        return [
            *(f"io:output lacks {name}, so a client cannot {_NEEDED[name]}." for name in lacking),
            *await warnings_of(self._changelog.database, route),
        ]

    async def describe(self, cut: Cut, written: Collection[str]) -> dict[str, object]:
        """The kind of each property of an entry, and those that make up the table's keys.

        A property that is not in the output is named only if it is among `written`.
        """
        route = await self._resolver.at(self._changelog.database, cut)
        facts = await self._catalog.facts(route.root)
        if grouping := self.declaration.grouping:
            return describe_groups(entry_columns(grouping, route.root), route.root, facts)
        head = next(each for each in cut.heads if each.table.id == route.root.shape.table.id)
        known = (
            [name for name in key if name in route.output or name in written] for key in facts.unique_keys
        )
        described = describe_output(route.root, route.output, facts)
        return described | {"unique": list(filter(None, known)), "history": history_of(head)}

    async def select(self, query: FeedQuery) -> Selection:
        """For a read with no token, such as an export. Postgres has checked the client's values."""
        selection, _ = self._select(await self._resolver.now(self._changelog), query, self._algorithm(query))
        await selection.check(self._changelog.database)
        return selection

    def query(self, request: FeedRequest) -> FeedQuery:
        self._deployment.note_request()
        if self._latest is None or self._latest[0] != request:
            self._latest = request, read_query(request, self.declaration, self._limits)
        return self._latest[1]

    async def cut(self) -> Cut:
        return await self._changelog.cut(self.tables, self.columns_used)

    async def columns_used(self, cut: Cut) -> list[Column]:
        """A cut need not wait for a migration of any other."""
        route = await self._resolver.at(self._changelog.database, cut)
        sortable = {"CREATED"} & route.root.shape.moments.keys()  # Also where the route does not name it.
        used = route.root.uses([*route.names, *route.output, *sortable])
        return [column for columns in used.values() for column in columns.values()]

    async def open(self, request: FeedRequest, ending: "asyncio.Future[Any] | None" = None) -> FeedReply:
        """Every refusal is raised here. `ending` cuts a wait short."""
        query, token = self.query(request), request.parameters.get("token")
        wait = read_wait(request.parameters.get("wait"), self._limits)
        if self._paused and (reading := self._paused.pop((query, token), None)):
            with suppress(Rejection):  # Whatever has happened meanwhile, a new cut will tell.
                return await self._reply(reading, may_pause=True)
        reply, cut = await self.read(query, token, await self.cut(), may_pause=not query.live)
        if query.live:
            return FeedReply(reply.phase, reply.limit, reply.first, self._live(query, reply, cut))
        deadline = time.monotonic() + wait
        while wait and reply.is_idle:
            later = await self._changelog.next_cut(
                cut, deadline - time.monotonic(), ending, self.columns_used
            )
            if later == cut:
                break
            reply, cut = await self.read(query, reply.first.token, later)
        return reply

    async def read(
        self, query: FeedQuery, token: str | None, cut: Cut, *, may_pause: bool = False
    ) -> tuple[FeedReply, Cut]:
        """A reply up to `cut`, or else, if a migration has come since, up to the newer cut beside it.

        With `may_pause`, the next window may be read ahead for the next call of `open`.
        """
        self._changelog.route_use.used(self.declaration.name)  # An open stream makes no further request.
        if self._idle and self._idle[0] == (query, token, cut):
            return self._idle[1], cut
        for _ in range(_ATTEMPTS):
            try:
                reply = await self._reply(await self._begin(query, token, cut), may_pause=may_pause)
            except Moved:
                cut = await self.cut()
                continue
            if reply.is_idle:
                self._idle = (query, token, cut), reply
            return reply, cut
        raise Moved

    async def _begin(self, query: FeedQuery, token: str | None, cut: Cut) -> Reading:
        algorithm = self._algorithm(query)
        if token is not None and query.is_unpageable:  # Changes come in no order.
            reading = await self._begin(replace(query, sort="", is_unpageable=False), token, cut)
            if reading.phase == "window":
                raise unpageable(query)
            return reading
        selection, terms = self._select(await self._route_at(cut), query, algorithm)
        if query.is_unpageable and query.limit:
            raise unpageable(query)
        by_id = {head.table.id: head for head in cut.heads}
        goal = Goal(query, selection, terms, tuple([by_id[table.id] for table in selection.tables]))
        if token is None:  # A token shows that Postgres has read the values in the criteria before.
            await selection.check(self._changelog.database)
            await self._deployment.before_first_read(self._definition)
            return algorithm.begin(goal, None)
        try:
            kind: type = algorithm.bookmark_type
            reading = algorithm.begin(goal, verify(token, kind, terms, goal.heads[0].keys))
        except OtherDefinition as refusal:
            await self._deployment.before_refusing(refusal.definition, self._definition)
            raise
        for head, oldest in zip(reading.needs.heads, reading.needs.oldest, strict=True):
            self._changelog.route_use.resumed(self.declaration.name, head.table.id, oldest.position)
        if lost := reading.needs.refusal():
            raise lost
        return reading

    def _algorithm(self, query: FeedQuery) -> Algorithm[Any]:
        return self._whole if query.top is None else self._lists

    async def _route_at(self, cut: Cut) -> RouteQuery:
        database = self._changelog.database
        route = await self._resolver.at(database, cut)
        if route is not self._indexed:
            if await self._indexing.read(route, index_changes, database, route):
                raise Moved  # That gave the table a new revision.
            self._indexed = route
        return route

    def _select(
        self, route: RouteQuery, query: FeedQuery, algorithm: Algorithm[Any]
    ) -> tuple[Selection, Terms]:
        known = self._selections.get(query)
        if known is None or known[0].route is not route:
            selection = route.select(query.path, query.variables, query.criteria, query.sort, query.search)
            terms = Terms(algorithm.binding(selection), self._definition, digest(sorted(query.variables))[:4])
            known = self._selections[query] = selection, terms
            self._recent.append(query)
        return known

    async def _reply(self, reading: Reading, *, may_pause: bool) -> FeedReply:
        # A route that declares no limit has one window, whatever the client asks for.
        limit = reading.goal.query.limit if reading.phase == "changes" or self.declaration.limit else None
        return await FeedReply.of(reading.phase, limit, self._pages(reading, limit, may_pause))

    async def _pages(self, reading: Reading, left: int | None, may_pause: bool) -> AsyncGenerator[Page, None]:
        """Postgres reads the next step while one is encoded and sent."""
        query, _, terms, heads = reading.goal
        step = await self._step(reading, min(left or _FIRST_PAGE, _FIRST_PAGE))
        while True:
            parts, bookmark, ends_phase = step
            left = left and left - parts.count
            if ends_phase or left == 0:
                break
            coming = background(self._step(reading, min(left or _LATER_PAGE, _LATER_PAGE)))
            try:
                if parts.count:
                    # Encoding blocks the loop, which the step needs until its long query is under way.
                    await asyncio.wait((coming,), timeout=_HEAD_START_SECONDS)
                    lines, token = parts.lines, None
                    if bookmark is not None and query.checkpoints:
                        reached = await bookmark if isinstance(bookmark, asyncio.Future) else bookmark
                        token = sign(reached, terms, heads[0].keys)
                    yield Page(lines, parts.count, token, checkpoint=token is not None)
                step = await coming
            finally:
                coming.cancel()
        assert bookmark is not None
        reached = await bookmark if isinstance(bookmark, asyncio.Future) else bookmark
        stops = query.stop and reading.phase == "window"
        token = sign(reached.stopped() if stops else reached, terms, heads[0].keys)
        if may_pause and not (ends_phase or stops):
            self._pause(reading, token)
        yield Page(parts.lines, parts.count, token)

    async def _step(self, reading: Reading, most: int) -> Step:
        """Tells `status` of an entity that cannot be sent, until a read of that same collection ends."""
        route, collection = (self.declaration.entity.table, self.declaration.name), reading.goal.terms
        try:
            step = await reading.step(most)
        except Rejection as refusal:
            if "id" in refusal.details or isinstance(refusal, UnnamedRow):
                self._stalled = collection
                problem = refusal.named if isinstance(refusal, UnnamedRow) else str(refusal)
                await self._changelog.report_route(*route, problem, _STALL_SECONDS)
            raise
        if step.ends_phase and self._stalled == collection:
            self._stalled = None
            await self._changelog.report_route(*route, None)
        return step

    def _pause(self, reading: Reading, token: str) -> None:
        """A client that has not reached the end will likely come back for the next page."""
        key = reading.goal.query, token
        if len(self._paused) < _MOST_PAUSED and reading.keep_reading():
            self._paused[key] = reading
            asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._paused.pop, key, None)

    async def _live(self, query: FeedQuery, reply: FeedReply, cut: Cut) -> AsyncGenerator[Page, None]:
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
                cut = await self._changelog.next_cut(cut, pause, None, self.columns_used)
            else:
                cut = await self.cut()
            reply, cut = await self.read(query, token, cut)
            # Changes that do not match still move the token, which keeps it from expiring.
            moved = reply.first.token != told and (not caught_up or time.monotonic() - told_at >= pause)
            if reply.first.count or moved:
                told, told_at = reply.first.token, time.monotonic()
                yield reply.first


def _definition(declaration: FeedDeclaration, resolver: QueryResolver) -> bytes:
    """It leaves out what no token is bound to, so that such a change is not taken for a 410's cause."""
    used = {name: each for name, each in declaration.entities.items() if each.table in resolver.tables}
    return digest(encode(replace(declaration, entities=used, limit=None), order="sorted"))
