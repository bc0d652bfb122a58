"""Bringing changelogs up to every commit and every migration."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import asyncpg

from wakeline.changelog.heads import read_states
from wakeline.changelog.stalls import SEALING, Stalls
from wakeline.changelog.steps import Pace, Progress, RetryStep, pause
from wakeline.database import Database
from wakeline.protocol import SetupError

_STALL_SECONDS = 10
_BACK_OFF_SECONDS = 0.01
_STEP = "select * from wakeline.seal_step($1, $2, unchecked => $3, early => $4)"


class Sealer:
    def __init__(self, database: Database, stalls: Stalls | None = None) -> None:
        self._database = database
        self._stalls = stalls or Stalls(database)
        self._paces: defaultdict[int, Pace] = defaultdict(Pace)
        self._noting: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._settling: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._working: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def seal(self, ids: Sequence[int], behind: Iterable[int]) -> list[Any] | None:
        """The tables' states at one cut, in which columns may be settling. `None` if writers are ahead again.

        A table with much to do is worked off alone first, so that it holds up no other's feeds (G4).
        """
        working = any(self._working[id].locked() for id in ids)
        if not working and (states := await self._seal_in_one_step(ids, quick=True)):
            return states
        for id in behind:
            await self._work(id, None, early=True)
        async with self._database.long_work:
            return await self._seal_in_one_step(ids, quick=False)

    async def work_off(self, id: int, progress: Progress | None = None, *, unchecked: bool = False) -> int:
        """Takes all the steps that one table needs. Returns how many changes comparisons appended."""
        appended, settling = await self._work(id, progress, early=True, unchecked=unchecked)
        if settling and not unchecked:
            appended += (await self._work(id, progress, early=False))[0]
        return appended

    async def note(self, id: int) -> None:
        """Brings the table's record up to its migrations. That is quick, and needs no seal lock."""
        async with self._noting[id]:
            async with self._database.autocommit() as connection:
                if await connection.fetchval("select wakeline.is_noted(wakeline.record_of($1))", id):
                    return
            for function in ("mend_triggers", "note_migration"):
                async with self._database.long_work, self._database.transaction() as connection:
                    try:
                        await connection.execute(f"select wakeline.{function}($1)", id)
                    except asyncpg.SerializationError:
                        await connection.execute("rollback and chain")  # The caller finds it migrated again.

    async def _seal_in_one_step(self, ids: Sequence[int], *, quick: bool) -> list[Any] | None:
        pace = min((self._paces[id] for id in ids), key=lambda each: each.rows)
        with suppress(RetryStep, asyncpg.PostgresError):  # Working off meets the same error, and reports it.
            async with pace.step(self._database, grow=False) as connection:
                rows = pace.quick_rows if quick else pace.rows
                if await connection.fetchval(_STEP, ids, rows, False, True) is None:
                    return await read_states(connection, ids, [None] * len(ids))
        return None

    async def _work(
        self, id: int, progress: Progress | None, *, early: bool, unchecked: bool = False
    ) -> tuple[int, bool]:
        """The steps up to a seal: how many changes comparisons appended, and whether columns still settle.

        Those who do not wait for such columns (`early`) queue apart, and seal between the others' steps.
        """
        async with (self._working if early else self._settling)[id]:
            try:
                outcome = await self._steps(id, progress, early, unchecked)
            except asyncpg.PostgresError as error:
                problem = (
                    f"Sealing fails. Postgres says: {error.args[0]}. Mend that, and it goes on by itself."
                )
                await self._stalls.report(id, SEALING, problem)
                raise SetupError(problem) from error
            except SetupError as error:
                await self._stalls.report(id, SEALING, str(error))
                raise
            if not outcome[1]:
                await self._stalls.report(id, SEALING, None)
            return outcome

    async def _steps(
        self, id: int, progress: Progress | None, early: bool, unchecked: bool
    ) -> tuple[int, bool]:
        pace, moved_at = self._paces[id], time.monotonic()
        compared = appended = migrations = 0
        pace.restart()
        while True:
            try:
                async with self._database.long_work, pace.step(self._database) as connection:
                    rows = pace.rows if early else pace.quick_rows  # Other readers wait for each step.
                    step = await connection.fetchrow(_STEP, [id], rows, unchecked, early)
            except RetryStep as retry:
                if retry.locked and time.monotonic() - moved_at > _STALL_SECONDS:
                    moved_at = time.monotonic()
                    await self._report_holders(id, progress)
                await pause()
                continue
            assert step
            moved_at = time.monotonic()
            if step["work"] in ("sealed", "settling"):
                return appended, step["work"] == "settling"
            if step["work"] == "migrated":
                # Should they never end. A pause after the note would let the next one in before any step.
                await asyncio.sleep(min(migrations * _BACK_OFF_SECONDS, 1))
                await self.note(id)
                migrations += 1
                pace.restart()
                continue
            migrations = 0
            if step["rows"]:
                compared, appended = compared + step["rows"], appended + step["appended"]
                if progress:
                    progress(f"{compared:,} rows")

    async def _report_holders(self, id: int, progress: Progress | None) -> None:
        async with self._database.transaction() as connection:
            holders = await connection.fetchval("select wakeline.lock_holders($1, $2)", id, _STALL_SECONDS)
        problem = holders and (
            f"Sealing waits for a lock that a transaction holds (process {holders}). "
            "Let it end, or end it with pg_terminate_backend."
        )
        await self._stalls.report(id, SEALING, problem)
        if progress and problem:
            progress(problem)
