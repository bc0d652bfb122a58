"""A server's background work on every tracked table.

No guarantee rests on it, since a reader seals what it needs. It keeps readers from paying for that.
"""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NoReturn
from uuid import UUID

import asyncpg

from wakeline.changelog.pruning import discard_orphans, erase_retired, prune_to
from wakeline.changelog.sealer import Sealer
from wakeline.changelog.stalls import Stalls
from wakeline.database import Database
from wakeline.protocol import Rejection, SetupError

logger = logging.getLogger("wakeline")

_UPKEEP_SECONDS = 1
_TIDY_SECONDS = 30
_TABLES = """
    select id, format('%I.%I', schema_name, table_name) as name, revision, mark,
        case when mark = $1 then false
            else wakeline.has_unsealed(id) or not wakeline.is_settled(t) end as behind,
        retired <> '{}' as retired,
        (
            select case when at <= now() - retention then now() - retention end from wakeline.seals
            where table_id = t.id and position > horizon order by position limit 1
        ) as cutoff
    from wakeline.snapshot_mark() mark, wakeline.tables t
"""


class Upkeep:
    def __init__(self, database: Database, sealer: Sealer, stalls: Stalls) -> None:
        self._database = database
        self._sealer = sealer
        self._stalls = stalls
        self._chores: dict[tuple[int, str], asyncio.Task[None]] = {}
        self._complaints: dict[tuple[int, str], str] = {}
        self._behind_since: dict[int, float] = {}
        self._mark: str | None = None
        self._revisions: dict[int, UUID | None] = {}
        self._tidy_at: dict[int, float] = {}
        self._orphans_at = 0.0
        self.migrated = asyncio.Event()
        """Set when a table's revision has changed."""

    @property
    def lag_seconds(self) -> float:
        now = time.monotonic()
        return now - min(self._behind_since.values(), default=now)

    async def run(self) -> NoReturn:
        try:
            while True:
                await asyncio.sleep(_UPKEEP_SECONDS)
                try:
                    await self._start_chores()
                    await self._stalls.refresh()
                except (Rejection, SetupError, asyncpg.PostgresError):
                    pass  # Requests and /ready tell of a database that is away, or halfway through a restore.
                except Exception:  # Were this task to end, nothing would be pruned until a restart.
                    logger.exception("The upkeep of the changelog failed, and is tried again.")
        finally:
            for chore in self._chores.values():
                chore.cancel()
            await asyncio.gather(*self._chores.values(), return_exceptions=True)

    def seal(self, id: int, quoted_name: str) -> None:
        """Begins to work the table off, unless that is under way."""
        self._start(id, f"Sealing {quoted_name}", self._seal(id))

    async def _start_chores(self) -> None:
        async with self._database.transaction() as connection:
            tables = await connection.fetch(_TABLES, self._mark)
        now, behind = time.monotonic(), {table["id"] for table in tables if table["behind"]}
        self._mark = tables[0]["mark"] if tables and not behind else None
        self._behind_since = {id: self._behind_since.get(id, now) for id in behind}
        self._stalls.forget_sealing_except(behind)
        revisions = {table["id"]: table["revision"] for table in tables}
        if changed := revisions.items() ^ self._revisions.items():
            self._revisions = revisions
            self._tidy_at |= {id: now for id, _ in changed}
            self.migrated.set()
        for table in tables:
            id = table["id"]
            if table["behind"]:
                self.seal(id, table["name"])
            if table["retired"]:
                self._start(id, f"Erasing columns of {table['name']}", erase_retired(self._database, id))
            if table["cutoff"]:
                self._start(id, f"Pruning {table['name']}", prune_to(self._database, id, table["cutoff"]))
            if table["revision"] and self._tidy_at.get(id, now + 1) <= now:
                self._start(id, f"Renewing the triggers of {table['name']}", self._tidy(id))
        if self._orphans_at <= now:
            self._orphans_at = now + _TIDY_SECONDS
            self._start(0, "Discarding the writes of untracked tables", discard_orphans(self._database))

    def _start(self, id: int, what: str, work: Coroutine[Any, Any, object]) -> None:
        if (id, what) in self._chores:
            work.close()
        else:
            self._chores[id, what] = asyncio.create_task(self._tend((id, what), work))

    async def _tend(self, key: tuple[int, str], work: Coroutine[Any, Any, object]) -> None:
        try:
            await work
            self._complaints.pop(key, None)
        except Exception as error:
            if self._complaints.get(key) != str(error):
                self._complaints[key] = str(error)
                expected = isinstance(error, Rejection | SetupError)
                logger.warning("%s is held up: %s", key[1], error, exc_info=not expected)
        finally:
            del self._chores[key]

    async def _seal(self, id: int) -> None:
        with suppress(SetupError):  # The sealer has reported it.
            await self._sealer.work_off(id)
            self._behind_since.pop(id, None)

    async def _tidy(self, id: int) -> None:
        """Triggers that still do their job are replaced only when nobody is in the way."""
        self._tidy_at[id] = time.monotonic() + _TIDY_SECONDS
        with suppress(SetupError):
            async with self._database.long_work, self._database.transaction() as connection:
                await connection.execute("select wakeline.mend_triggers($1, thorough => true)", id)
            del self._tidy_at[id]
