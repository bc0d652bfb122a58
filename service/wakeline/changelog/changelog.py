"""The changelog as one process uses it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from math import inf
from typing import Any, Self, TypeAlias

from wakeline.changelog.checker import PATIENCE_SECONDS, Busy, CutChecker, KnownTable
from wakeline.changelog.heads import Cut, Head, Seal, SnapshotCheck, check_snapshot, read_states
from wakeline.changelog.sealer import Sealer
from wakeline.changelog.stalls import Stall, Stalls
from wakeline.changelog.tracked import Column, TrackedTable
from wakeline.changelog.upkeep import Upkeep
from wakeline.changelog.usage import RouteUse
from wakeline.changelog.watcher import Watcher
from wakeline.database import Connection, Database
from wakeline.protocol import Rejection, SetupError

_ATTEMPTS = 8
_SETTLING_SECONDS = 1

UsedColumns: TypeAlias = Callable[[Cut], Awaitable[Iterable[Column]]]
"""The columns that a reader would use at a cut."""


async def no_columns(_: Cut) -> Iterable[Column]:
    """For a caller that needs only the position."""
    return ()


class Changelog:
    """Tables are named as in SQL. While it is open, it seals and prunes them all in the background."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._stalls = Stalls(database)
        self._sealer = Sealer(database, self._stalls)
        self.route_use = RouteUse(database)
        self._watcher = Watcher(database)
        self._upkeep = Upkeep(database, self._sealer, self._stalls)
        self._known: dict[str, KnownTable] = {}
        self._checkers: dict[tuple[str, ...], CutChecker] = {}

    async def __aenter__(self) -> Self:
        self._background = asyncio.create_task(self._upkeep.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._background.cancel()
        await asyncio.wait((self._background,))
        await self._watcher.close()
        for checker in list(self._checkers.values()):
            await checker.close()

    @property
    def waiting(self) -> int:
        """How many clients wait for a change."""
        return self._watcher.waiting

    @property
    def sealing_lag_seconds(self) -> float:
        """For how long this process has known of writes that are still unsealed."""
        return self._upkeep.lag_seconds

    @property
    def problems(self) -> list[Stall]:
        return self._stalls.present

    async def cut(
        self, tables: Iterable[str], uses: UsedColumns | None = None, *, patient: bool = False
    ) -> Cut:
        """It covers every commit that ended before this call. `patient` waits out a long migration.

        It waits for the columns that are settling: for all of them, or for those that the caller `uses`.
        """
        names = tuple(sorted(set(tables)))
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                cut = await self._checker(names).cut()
            except Busy:
                if patient:
                    continue
                raise
            settling = [head.table for head in cut.heads if head.table.settling]
            if not settling or (uses and not any(column.settling for column in await uses(cut))):
                return cut
            for table in settling:
                self._upkeep.seal(table.id, table.quoted)
            if time.monotonic() > deadline and not patient:
                raise Busy
            await self._watcher.moved(cut, _SETTLING_SECONDS, None)

    async def next_cut(
        self,
        known: Cut,
        seconds: float,
        ending: "asyncio.Future[Any] | None",
        uses: UsedColumns | None = None,
    ) -> Cut:
        """The first cut that differs from `known`; or `known`, once the time is up or `ending` is done."""
        deadline = time.monotonic() + seconds
        while await self._watcher.moved(known, deadline - time.monotonic(), ending):
            with suppress(Busy):
                if (cut := await self.cut(known.tables, uses)) != known:
                    return cut
        return known

    async def check_snapshot(
        self, connection: Connection, witnessed: Sequence[tuple[Head, Seal]]
    ) -> list[SnapshotCheck]:
        """How the connection's snapshot stands to each head, and to the witness beside it."""
        marks = {id(known.head): known.mark for known in self._known.values()}
        return await check_snapshot(connection, witnessed, [marks.get(id(head)) for head, _ in witnessed])

    async def current_table(self, name: str) -> TrackedTable:
        """With the columns that the table has now. It waits for no seal and no comparison."""
        known = self._table(name)
        for _ in range(_ATTEMPTS):
            async with self.database.autocommit() as connection:
                table, mark = known.table or await known.load(connection), known.mark
                (state,) = await read_states(connection, [table.id], [mark], self.database.max_query_seconds)
                if (mark and state["mark"] == mark) or (
                    state["noted"] and state["revision"] == table.revision
                ):
                    return table
                if state["noted"] is not False:
                    await known.load(connection)
                    continue
            await self._sealer.note(table.id)
        raise Busy

    async def next_migration(self) -> None:
        """For one caller. Returns once the record of a tracked table has changed since it last returned."""
        await self._upkeep.migrated.wait()
        self._upkeep.migrated.clear()

    async def report_route(self, table: str, route: str, problem: str | None, seconds: float = inf) -> None:
        """Tells `status`, the metrics and the log why a route of the table is not served, or that it is."""
        known = self._table(table)
        if problem and not known.table:
            with suppress(Rejection, SetupError):
                async with self.database.autocommit() as connection:
                    await known.load(connection)
        await self._stalls.report(known.table.id if known.table else 0, route, problem, seconds)

    def _checker(self, names: tuple[str, ...]) -> CutChecker:
        if names not in self._checkers:
            known = {name: self._table(name) for name in names}
            self._checkers[names] = CutChecker(
                self.database, self._sealer, known, lambda: self._checkers.pop(names)
            )
        return self._checkers[names]

    def _table(self, name: str) -> KnownTable:
        if name not in self._known:
            self._known[name] = KnownTable(name)
        return self._known[name]
