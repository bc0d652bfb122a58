"""When each route was last used, and how far behind its clients were, for `wakeline status`.

A request only changes a value in memory. Every few seconds, a worker merges its values into one row for each
route and day. So nothing is written for a request, and nothing is kept for a client.
"""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import NoReturn

import asyncpg

from wakeline.database import Database
from wakeline.protocol import Rejection, SetupError

_STORE_SECONDS = 10
_LAST_STORE_SECONDS = 1
# A client is as far behind as the first change that it lacks is old. That is the retention which it needed.
# Times are sent as ages, so that only the database's clock counts.
_STORE = """
    insert into wakeline.route_use as kept (route, day, used_at, behind)
    select route, (now() at time zone 'UTC')::date, max(asked_at), max(case when position is not null then
        greatest(interval '0', asked_at - (
            select s.at from wakeline.seals s
            where s.table_id = noted.table_id and s.position > noted.position order by s.position limit 1
        ))
    end)
    from unnest($1::text[], $2::float8[], $3::integer[], $4::bigint[]) noted(route, age, table_id, position),
        lateral (select now() - age * interval '1 second') asked(asked_at)
    group by route order by route
    on conflict (route, day) do update
    set used_at = greatest(kept.used_at, excluded.used_at), behind = greatest(kept.behind, excluded.behind)
"""
_PRUNE = "delete from wakeline.route_use where day < current_date - 400"


class RouteUse:
    """Routes are given by their keys in the manifest."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._used: dict[str, float] = {}
        self._oldest: dict[tuple[str, int], tuple[int, float]] = {}
        """By route and table: the lowest position in a token, and when it came."""
        self._listed_on: date | None = None

    def used(self, route: str) -> None:
        self._used[route] = time.monotonic()

    def resumed(self, route: str, table_id: int, position: int) -> None:
        """A client has come with a token at this position."""
        known = self._oldest.get((route, table_id))
        if known is None or position <= known[0]:
            self._oldest[route, table_id] = position, time.monotonic()

    async def keep_storing(self, names: Mapping[str, str]) -> NoReturn:
        """Until it is cancelled, and then once more. `names` says what `status` calls each route."""
        try:
            while True:
                await asyncio.sleep(_STORE_SECONDS)
                await self._store(names)
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._store(names), _LAST_STORE_SECONDS)

    async def _store(self, names: Mapping[str, str]) -> None:
        now, today = time.monotonic(), datetime.now(UTC).date()
        used, oldest = dict(self._used), dict(self._oldest)
        # Once a day each route gets a row, so that `status` can tell since when one has not been used.
        idle = names if today != self._listed_on else ()
        rows = [
            *((names[route], None, None, None) for route in idle),
            *((names[route], now - at, None, None) for route, at in used.items()),
            *((names[route], now - at, id, position) for (route, id), (position, at) in oldest.items()),
        ]
        if not rows:
            return
        # While the database is away, the values stay for the next time.
        with suppress(Rejection, SetupError, asyncpg.PostgresError):
            async with self._database.transaction() as connection:
                await connection.execute(_STORE, *zip(*rows, strict=True))
                if idle:
                    await connection.execute(_PRUNE)
            self._listed_on = today
            self._used = dict(self._used.items() - used.items())
            self._oldest = dict(self._oldest.items() - oldest.items())
