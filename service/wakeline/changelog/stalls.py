"""What keeps a seal or a route from working, told to the log, the metrics and `wakeline status`.

A problem is stored for a short while, and again for as long as it lasts. So one that no server has any more,
because its manifest was mended, leaves `status` by itself.
"""

import logging
import time
from contextlib import suppress
from math import inf

import asyncpg
from msgspec import Struct

from wakeline.database import Database
from wakeline.protocol import Rejection, SetupError

logger = logging.getLogger("wakeline")

SEALING = "sealing"
_REFRESH_SECONDS = 20
_STORE = f"""
    insert into wakeline.problems (table_id, subject, problem, expires_at)
    select id, $2, $3, now() + interval '{3 * _REFRESH_SECONDS} seconds' from wakeline.tables where id = $1
    on conflict (table_id, subject) do update set problem = excluded.problem, expires_at = excluded.expires_at
"""
_CLEAR = "delete from wakeline.problems where table_id = $1 and subject = $2 or expires_at < now()"
_NAME = "select format('%I.%I', schema_name, table_name) from wakeline.tables where id = $1"


class Stall(Struct, frozen=True):
    table: str
    subject: str
    """`sealing`, or a route's key in the manifest."""
    message: str


class Stalls:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._present: dict[tuple[int, str], Stall] = {}
        self._ends_at: dict[tuple[int, str], float] = {}
        self._refreshed_at = time.monotonic()

    @property
    def present(self) -> list[Stall]:
        return list(self._present.values())

    async def report(self, table_id: int, subject: str, message: str | None, seconds: float = inf) -> None:
        """`None` says that there is none. It stands for at most `seconds`. Only a change costs a query."""
        key = (table_id, subject)
        self._ends_at[key] = time.monotonic() + seconds
        known = self._present.get(key)
        if message == (known and known.message):
            return
        table = known.table if known else "A table"
        # The database may be away, or halfway through a restore. The next refresh stores the problem then.
        with suppress(Rejection, SetupError, asyncpg.PostgresError):
            async with self._database.transaction() as connection:
                table = await connection.fetchval(_NAME, table_id) or table
                await connection.execute(*((_STORE, *key, message) if message else (_CLEAR, *key)))
        if message:
            self._present[key] = Stall(table, subject, message)
            logger.warning("%s: %s is stalled. %s", table, subject, message)
        elif self._present.pop(key, None):
            logger.info("%s: %s is no longer stalled.", table, subject)

    async def refresh(self) -> None:
        for key in [key for key in self._present if self._ends_at[key] <= time.monotonic()]:
            await self.report(*key, None)
        if self._present and time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()
            async with self._database.transaction() as connection:
                await connection.executemany(
                    _STORE, [(*key, each.message) for key, each in self._present.items()]
                )

    def forget_sealing_except(self, table_ids: set[int]) -> None:
        """Another server has sealed the other tables, or they are no longer tracked."""
        for id, subject in list(self._present):
            if subject == SEALING and id not in table_ids:
                del self._present[id, subject]
