"""The cut of one set of tables, for all the requests of a process that want it.

A request may use only a check that began after it arrived (G2). So requests that arrive during a
check gather for the next one, and however many there are, they cost one query.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from wakeline.changelog.heads import Cut, Head, head_from, is_readable, read_states
from wakeline.changelog.sealer import Sealer
from wakeline.changelog.tracked import TrackedTable, find_tracked
from wakeline.database import AWAY, Connection, Database
from wakeline.protocol import Unavailable

PATIENCE_SECONDS = 10

_Arrival = asyncio.Future[Cut]


class Busy(Unavailable):
    """The changelog is still catching up with the table."""

    def __init__(self) -> None:
        super().__init__("The changelog is catching up with a bulk write or a migration. Try again shortly.")


class KnownTable:
    """What this process has last seen of a tracked table."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.table: TrackedTable | None = None
        self.head: Head | None = None
        self.mark: str | None = None
        """Of a snapshot in which `head` left nothing unsealed."""

    async def load(self, connection: Connection) -> TrackedTable:
        """One revision stays one object, since shapes and statements are cached by it."""
        found = await find_tracked(connection, self._name)
        if not self.table or (self.table.id, self.table.revision) != (found.id, found.revision):
            self.table, self.mark = found, None
        return self.table

    def saw(self, state: Any, table: TrackedTable, mark: str | None) -> Head:
        head = head_from(state, table)
        if head != self.head:
            self.head = head
        assert self.head
        self.mark = mark
        return self.head


class CutChecker:
    """It lives while requests keep arriving, and then calls `ended`."""

    def __init__(
        self,
        database: Database,
        sealer: Sealer,
        tables: Mapping[str, KnownTable],
        ended: Callable[[], object],
    ) -> None:
        self._database = database
        self._sealer = sealer
        self._names = tuple(tables)
        self._known = list(tables.values())
        self._ended = ended
        self._checking: list[_Arrival] = []
        self._arrivals: list[_Arrival] = []
        self._task = asyncio.create_task(self._keep_checking())

    def cut(self) -> _Arrival:
        arrival: _Arrival = asyncio.get_running_loop().create_future()
        self._arrivals.append(arrival)
        return arrival

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait((self._task,))
        _answer([*self._checking, *self._arrivals], Unavailable(AWAY))

    async def _keep_checking(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while self._arrivals:
                self._checking, self._arrivals = self._arrivals, []
                self._timer = loop.call_later(PATIENCE_SECONDS, self._turn_away)
                try:
                    while (cut := await self._check()) is None:
                        # The next check begins after these arrived, so it will do for them too.
                        self._checking += self._arrivals
                        self._arrivals = []
                    _answer(self._checking, cut)
                except Exception as error:
                    _answer(self._checking, error)
                finally:
                    self._timer.cancel()
        finally:
            self._ended()

    def _turn_away(self) -> None:
        """The work goes on, for whoever comes next."""
        _answer([*self._checking, *self._arrivals], Busy())
        self._checking, self._arrivals = [], []
        self._timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._turn_away)

    async def _check(self) -> Cut | None:
        """`None` after work that has brought the cut closer."""
        async with self._database.autocommit() as connection:
            tables = [known.table or await known.load(connection) for known in self._known]
            ids, marks = [table.id for table in tables], [known.mark for known in self._known]
            heads = [known.head for known in self._known]
            states = await read_states(connection, ids, marks, self._database.max_query_seconds)
        if any(state["mark"] is None for state in states):
            await self._reload()
            return None
        # A table whose mark is unchanged tells nothing more.
        fresh = [n for n, state in enumerate(states) if state["mark"] != marks[n]]
        if any(states[n]["recovering"] for n in fresh):
            raise Unavailable(AWAY)
        mark = states[0]["mark"]
        if behind := {
            ids[n] for n in fresh if states[n]["unsealed"] or not is_readable(states[n], tables[n])
        }:
            sealed = await self._sealer.seal(ids, behind)
            if sealed is None:
                return None
            states, fresh, mark = sealed, list(range(len(ids))), None
        if not all(
            is_readable(states[n], tables[n]) and states[n]["revision"] == tables[n].revision for n in fresh
        ):
            await self._reload()
            return None
        for n in fresh:
            heads[n] = self._known[n].saw(states[n], tables[n], mark)
        return Cut(self._names, tuple(head for head in heads if head))

    async def _reload(self) -> None:
        async with self._database.autocommit() as connection:
            for known in self._known:
                await known.load(connection)


def _answer(arrivals: list[_Arrival], outcome: Cut | Exception) -> None:
    for arrival in arrivals:
        if not arrival.done():
            if isinstance(outcome, Cut):
                arrival.set_result(outcome)
            else:
                arrival.set_exception(outcome)
