"""Waking the clients of a process that wait, with one repeated query for all their tables.

Writers send no NOTIFY, which would queue their commits and which a pooler would not deliver.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any, TypeAlias

from wakeline.changelog.heads import Cut, Head
from wakeline.database import Database

# A table that has just changed is likely to change again. While all stay quiet, they are asked less often.
_SHORTEST_PAUSE_SECONDS = 0.001
_LONGEST_PAUSE_SECONDS = 0.05
_PAUSE_PER_QUIET_SECOND = 0.01

_MOVED = """
    select mark, array(
        select place::integer - 1
        from unnest($2::integer[], $3::uuid[], $4::bigint[], $5::bigint[], $6::bytea[])
            with ordinality known(id, revision, stamp, erased, key_ids, place)
        where mark is distinct from $1 and (
            wakeline.has_unsealed(id) or wakeline.stamp_at(id, wakeline.head(id)) is distinct from stamp
            or key_ids <> (
                select string_agg(substr(uuid_send(id), 1, 4), '' order by created_at) from wakeline.keys
            )
            or not exists (
                select from wakeline.tables t
                where t.id = known.id and t.revision = known.revision and t.horizon + t.forgotten = erased
                    and (t.comparison is null or t.settling)
            )
        )
    ) from wakeline.snapshot_mark() mark
"""

_Waiter: TypeAlias = "asyncio.Future[bool]"


class Watcher:
    """It does not read the catalog. The upkeep notes a migration within a second, and that shows here."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiters: dict[Cut, set[_Waiter]] = {}
        self._checked: set[Head] = set()
        self._mark: str | None = None
        """Of a snapshot in which none of the checked heads had moved."""
        self._moved_at = 0.0
        self._task: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiters.values()))

    async def moved(self, known: Cut, seconds: float, ending: "asyncio.Future[Any] | None") -> bool:
        """True once there may be a newer cut; false once the time is up or `ending` is done."""
        if seconds <= 0 or (ending and ending.done()):
            return False
        loop = asyncio.get_running_loop()
        waiter: _Waiter = loop.create_future()

        def give_up(*_: object) -> None:
            _answer({waiter}, False)

        timer = loop.call_later(seconds, give_up)
        if ending:
            ending.add_done_callback(give_up)
        waiters = self._waiters.setdefault(known, set())
        waiters.add(waiter)
        if self._task is None:
            self._task = asyncio.create_task(self._keep_watching())
        try:
            return await waiter
        finally:
            timer.cancel()
            if ending:
                ending.remove_done_callback(give_up)
            waiters.remove(waiter)
            if not waiters:
                del self._waiters[known]

    async def close(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait((task,))
        for waiters in self._waiters.values():
            _answer(waiters, False)

    async def _keep_watching(self) -> None:
        try:
            while self._waiters:
                began = time.monotonic()
                heads = {head for cut in self._waiters for head in cut.heads}
                moved = heads  # After a failure, each client meets it in its own check.
                with suppress(Exception):
                    moved = await self._moved_among(heads)
                ended = time.monotonic()
                if moved:
                    self._moved_at = ended
                    for cut, waiters in self._waiters.items():
                        if not moved.isdisjoint(cut.heads):
                            _answer(waiters, True)
                quiet = (ended - self._moved_at) * _PAUSE_PER_QUIET_SECOND
                await asyncio.sleep(
                    min(max(_SHORTEST_PAUSE_SECONDS, quiet, ended - began), _LONGEST_PAUSE_SECONDS)
                )
        finally:
            self._task = None

    async def _moved_among(self, heads: set[Head]) -> set[Head]:
        listed = list(heads)
        async with self._database.autocommit() as connection:
            mark, places = await connection.fetchrow(  # type: ignore[misc]
                _MOVED,
                self._mark if heads <= self._checked else None,
                [head.table.id for head in listed],
                [head.table.revision for head in listed],
                [head.seal.stamp for head in listed],
                [head.horizon + head.forgotten for head in listed],  # Neither ever falls.
                [b"".join(key.id for key in head.keys) for head in listed],
                timeout=self._database.max_query_seconds,
            )
        moved = {listed[place] for place in places}
        self._mark, self._checked = mark, heads - moved
        return moved


def _answer(waiters: set[_Waiter], moved: bool) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(moved)
