"""Servers with two manifests side by side, as in a rolling deploy.

A token names the *definition* of the route that issued it. If each server refused the other's tokens, a
client would read everything again at each request. So of two definitions that are being served, the one
that began later wins: its servers answer 410, and the other's answer 503, which has the client try again.
Once a definition is no longer served it has no say, so a rollback needs nothing of its own. Nor has it a say
once its servers turn out to get no requests, as when a load balancer was switched back.

A client that got the 410 must not start again on an old server, where it would earn another. So for a
while after it, those answer 503 to a first read too.
"""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from math import inf
from typing import Any, NoReturn
from uuid import uuid4

import asyncpg
import msgspec
from sqlalchemy import Column, DateTime, MetaData, Table, Uuid
from sqlalchemy.dialects.postgresql import JSONB

from wakeline.database import AWAY, Database
from wakeline.protocol import Rejection, SetupError, Unavailable

metadata = MetaData(schema="wakeline")
Table(
    "servers",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("seen_at", DateTime(timezone=True), nullable=False),
    Column("asked_at", DateTime(timezone=True), nullable=False),
    # By definition, in seconds since 1970: since when it has been served, and when a token of it was refused.
    Column("serves", JSONB, nullable=False),
    Column("refused", JSONB, nullable=False, server_default="{}"),
)

_BEAT_SECONDS = 5
_GONE_SECONDS = 15
_REFUSED_SECONDS = 30
_UNREACHED_SECONDS = 60
_FORGOTTEN_SECONDS = 86_400
_PATIENCE_SECONDS = 2
_FAILURES = (Rejection, SetupError, asyncpg.PostgresError, TimeoutError)

_NOW = "extract(epoch from now())::float8"
_LIVE = "seen_at > now() - make_interval(secs => $1)"
_SINCE = f"""
    select jsonb_object_agg(definition, coalesce(
        (select min((serves ->> definition)::float8) from wakeline.servers where {_LIVE}), {_NOW}
    ))::text from unnest($2::text[]) definition
"""
_BEAT = f"""
    with gone as (
        delete from wakeline.servers
        where id in (select id from wakeline.servers where not {_LIVE} and id <> $2 for update skip locked)
    )
    insert into wakeline.servers (id, seen_at, serves, asked_at)
    values ($2, now(), $3::text::jsonb, now() - make_interval(secs => $4))
    on conflict (id) do update set seen_at = now(), asked_at = excluded.asked_at
"""
# Servers that began at once may disagree on since when. By the latest, no two refuse each other's tokens.
_ASKED_IF_NEWER = f"""
    select array[extract(epoch from max(asked_at))::float8, {_NOW}] from wakeline.servers
    where {_LIVE} and serves ? $2 having max((serves ->> $2)::float8) > $3
"""
_REFUSE = (
    f"update wakeline.servers set refused = refused || jsonb_build_object($2::text, {_NOW}) where id = $1"
)
_IS_REFUSED = f"""
    select max((refused ->> $2)::float8) > greatest($3, {_NOW} - $4) from wakeline.servers where {_LIVE}
"""


class Deployment:
    """One worker's part in it. If it is never announced, every token of another definition is 410."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._id = uuid4()
        self._definitions: set[str] = set()
        self._since: dict[str, float] = {}
        self._refused_at: dict[str, float] = {}
        self._asked_at = time.monotonic()
        self._deferred_at: dict[str, float] = {}
        """By newer definition: since when clients have been sent there, with no sign that any arrived.

        It is by the database's clock, as that sign is. A slow query would blur a comparison of two clocks.
        """
        self._beaten_at = time.monotonic()
        self._outage = (-inf, -inf)
        """The last run of failed beats, from the one before them."""
        self._beating: asyncio.Task[NoReturn] | None = None

    def add(self, definition: bytes) -> None:
        self._definitions.add(definition.hex())

    def note_request(self) -> None:
        self._asked_at = time.monotonic()

    async def announce(self, exits: AsyncExitStack) -> None:
        """Tells the other servers what this one serves, until `exits` is closed. The database may be away."""
        if self._beating is None:
            self._beating = asyncio.create_task(self._keep_beating())
            exits.push_async_callback(self._leave, self._beating)
            await self._beat()

    async def before_refusing(self, theirs: bytes, ours: bytes) -> None:
        """Raises `Unavailable` where the token is of a newer definition."""
        if (since := await self._served_since(ours)) is None:
            return
        other = theirs.hex()
        if newer := await self._ask(_ASKED_IF_NEWER, self._with_outage(_GONE_SECONDS), other, since):
            asked_at, now = newer
            if self._deferred_at.get(other, -inf) < asked_at:
                self._deferred_at[other] = now
            if now - self._deferred_at[other] < _UNREACHED_SECONDS:
                raise _superseded()
        if (now := time.monotonic()) > self._refused_at.get(other, -inf) + _BEAT_SECONDS:
            await self._ask(_REFUSE, self._id, other)
            self._refused_at[other] = now

    async def before_first_read(self, ours: bytes) -> None:
        """Raises `Unavailable` where a newer server would refuse the token."""
        since = await self._served_since(ours)
        gone, refused = self._with_outage(_GONE_SECONDS), self._with_outage(_REFUSED_SECONDS)
        if since and await self._ask(_IS_REFUSED, gone, ours.hex(), since, refused):
            raise _superseded()

    def _with_outage(self, seconds: float) -> float:
        """Time without the database does not count: no other server could beat, and no client could read."""
        start, end = self._outage
        return seconds + (end - start if time.monotonic() < end + seconds else 0)

    async def _served_since(self, ours: bytes) -> float | None:
        """A server that the others do not know of yet must neither issue a token nor refuse one."""
        if self._beating and not self._since:
            await self._beat()
            if not self._since:
                raise Unavailable(AWAY)
        return self._since.get(ours.hex())

    async def _leave(self, beating: "asyncio.Task[NoReturn]") -> None:
        beating.cancel()
        await asyncio.wait((beating,))
        with suppress(*_FAILURES):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._ask("delete from wakeline.servers where id = $1", self._id)

    async def _keep_beating(self) -> NoReturn:
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            await self._beat()

    async def _beat(self) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                since = self._since or msgspec.json.decode(
                    await self._ask(_SINCE, _GONE_SECONDS, [*self._definitions])
                )
                idle = time.monotonic() - self._asked_at
                serves = msgspec.json.encode(since).decode()
                await self._ask(_BEAT, _FORGOTTEN_SECONDS, self._id, serves, idle)
                self._since, self._beaten_at = since, time.monotonic()
        except _FAILURES:  # Requests and /ready tell of a database that is away.
            self._outage = self._beaten_at, time.monotonic()

    async def _ask(self, query: str, *arguments: object) -> Any:
        async with self._database.autocommit() as connection:
            return await connection.fetchval(query, *arguments, timeout=self._database.max_query_seconds)


def _superseded() -> Unavailable:
    return Unavailable(
        "Another server has a newer version of this feed. Try again shortly, to reach that one."
    )
