"""The service's connections to one database, and the transactions that it opens on them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cached_property
from typing import Any, Self, cast

import asyncpg
from sqlalchemy import QueuePool
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from wakeline.database.connecting import Connection, Connector
from wakeline.database.errors import AWAY, setup_error, translate
from wakeline.database.settings import OUR_SETTINGS
from wakeline.protocol import Unavailable

_ACQUIRE_SECONDS = 10
_LOCK_SECONDS = 5
_BEGIN_SECONDS = _LOCK_SECONDS + 2
# No transaction waits for a client. One that idles belongs to a frozen server, and must give up its locks.
_IDLE_SECONDS = 30
_EXHAUSTED = "Every connection of WAKELINE_POOL_SIZE is in use. Try again shortly."

# The changelog can grow a thousandfold between two runs of ANALYZE, so its plans must not rest on statistics.
_BY_INDEX = "set local enable_seqscan = off;"
_IN_INDEX_ORDER = "set local enable_bitmapscan = off; set local enable_sort = off;"
# Where the role has lost its right to bypass policies, the read then fails instead of missing rows.
_EVERY_ROW = "set local row_security = off;"
_BROKEN = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)


class Database:
    """Connects on demand, so it opens while Postgres is away and carries on when Postgres is back."""

    def __init__(
        self, url: str, *, standby_url: str | None = None, pool_size: int = 10, max_query_seconds: float = 30
    ) -> None:
        self._connect = Connector(url)
        self._pool_size = pool_size
        # Queries on a locked table keep their connections, so no table may take all of them (G4).
        half = max(1, pool_size // 2)
        self._shares: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(half))
        self.long_work = asyncio.Semaphore(half)
        """Held around each step of long work, on however many tables at once."""
        self.long_reads = asyncio.Semaphore(max(1, pool_size // 4))
        """Held around each step of a scan far behind the head."""
        self.max_query_seconds = max_query_seconds
        self.standby = (
            Database(standby_url, pool_size=pool_size, max_query_seconds=max_query_seconds)
            if standby_url
            else None
        )

    async def __aenter__(self) -> Self:
        self._pool = await asyncpg.create_pool(
            min_size=0, max_size=self._pool_size, connect=self._connect, reset=_keep_session
        )
        if self.standby:
            await self.standby.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.standby:
            await self.standby.__aexit__()
        if "engine" in vars(self):
            await self.engine.dispose()
        self._pool.terminate()

    @cached_property
    def engine(self) -> AsyncEngine:
        """For operations. Its pool is separate, so that whatever they hold, feeds are served (G11)."""
        return create_async_engine(
            "postgresql+asyncpg://",
            pool_size=self._pool_size,
            max_overflow=0,
            pool_timeout=_ACQUIRE_SECONDS,
            pool_pre_ping=True,
            connect_args={
                "async_creator_fn": self._open,
                "prepared_statement_cache_size": 0,
                "prepared_statement_name_func": str,
            },
        )

    @property
    def connections_in_use(self) -> int:
        """Of both pools."""
        operations = cast(QueuePool, self.engine.pool).checkedout() if "engine" in vars(self) else 0
        return self._pool.get_size() - self._pool.get_idle_size() + operations

    @asynccontextmanager
    async def connection(self, after_failure: str = "select") -> AsyncIterator[Connection]:
        """A pooled connection outside any transaction. `after_failure` ends whatever its user leaves open.

        A query that is cancelled between its parsing and its run leaves a transaction, which asyncpg does
        not know of. Any statement ends that one.
        """
        try:
            connection = await self._pool.acquire(timeout=_ACQUIRE_SECONDS)
        except _BROKEN as error:
            full = isinstance(error, TimeoutError) and self._pool.get_size() == self._pool_size
            raise Unavailable(_EXHAUSTED if full else AWAY) from error
        has_failed = True
        try:
            yield connection
            has_failed = False
        except (ConnectionError, TimeoutError) as error:
            raise Unavailable(AWAY) from error
        except (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            if known := translate(error) or setup_error(error):
                raise known from error
            raise
        finally:
            if has_failed:  # Shielded as one, so that nobody else gets the connection halfway.
                await asyncio.shield(self._tidy_and_release(connection, after_failure))
            else:
                await self._release(connection)

    async def _tidy_and_release(self, connection: Connection, statement: str) -> None:
        with suppress(*_BROKEN):
            try:
                async with asyncio.timeout(_ACQUIRE_SECONDS):
                    await connection.execute(statement)
            except BaseException:
                connection.terminate()
                raise
        await self._release(connection)

    async def _release(self, connection: Any) -> None:
        with suppress(*_BROKEN):  # The pool drops a broken connection.
            await self._pool.release(connection, timeout=_ACQUIRE_SECONDS)

    def autocommit(self) -> AbstractAsyncContextManager[Connection]:
        """For single statements, with no round trip to begin a transaction where that is harmless.

        A SERIALIZABLE read of the inbox would conflict with the writers, and abort some of them (G4).
        """
        return self.transaction() if self._connect.serializable else self.connection()

    def transaction(
        self, table: str | None = None, *, seconds: float | None = None, lock_seconds: float = _LOCK_SECONDS
    ) -> AbstractAsyncContextManager[Connection]:
        """A write transaction. `table` names the table on whose locks it may have to wait.

        A statement may take `seconds`, and wait `lock_seconds` for a lock. Zero is for ever.
        """
        return self._begin("read committed", table, self.limits(seconds, lock_seconds))

    def snapshot(self, *tables: str | None) -> AbstractAsyncContextManager[Connection]:
        """A read of one instant, of the changelog and of these tables, whose names are quoted.

        They are locked before the snapshot is taken, because to an older snapshot a table that was
        truncated or rewritten looks empty.
        """
        named = sorted({table for table in tables if table})
        prelude = self.limits() + _BY_INDEX + (_EVERY_ROW if named else _IN_INDEX_ORDER)
        return self._begin("repeatable read read only", ", ".join(named), prelude, named)

    @asynccontextmanager
    async def _begin(
        self, isolation: str, waits_for: str | None, prelude: str, locked: Sequence[str] = ()
    ) -> AsyncIterator[Connection]:
        share = self._shares[waits_for] if waits_for else None
        if share:
            await _take(share)
        try:
            async with self.connection("rollback") as connection:
                if connection.get_server_version().major >= 17:
                    # It would end the session, and name no cause.
                    prelude += "set local transaction_timeout = 0;"
                begin = f"begin isolation level {isolation}; {OUR_SETTINGS}{prelude}"
                await _begin_with_locks(connection, begin, list(locked))
                yield connection
                await connection.execute("commit")
        finally:
            if share:
                share.release()

    def limits(self, seconds: float | None = None, lock_seconds: float = _LOCK_SECONDS) -> str:
        """The statements that give a transaction its limits, as `transaction` describes them."""
        seconds = self.max_query_seconds if seconds is None else seconds
        return (
            "set local jit = off;"
            f"set local idle_in_transaction_session_timeout = {round(_IDLE_SECONDS * 1000)};"
            f"set local statement_timeout = {round(seconds * 1000)};"
            f"set local lock_timeout = {round(lock_seconds * 1000)};"
        )

    async def _open(self) -> "asyncpg.Connection[Any]":
        try:
            return await self._connect()
        except _BROKEN as error:
            raise Unavailable(AWAY) from error


async def _keep_session(connection: Connection) -> None:
    """No session state is ever set, so a released connection needs no round trip to reset it."""


async def _begin_with_locks(connection: Connection, begin: str, tables: list[str]) -> None:
    """It waits only for the first. Waiting for one table while it holds another can deadlock a migration."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        locks = "".join(
            f"lock table {name} in access share mode {'nowait' if place else ''};"
            for place, name in enumerate(tables)
        )
        # A server can vanish and close nothing. Cancelling a query needs an answer too, so this hangs up.
        hang_up = asyncio.get_running_loop().call_later(_BEGIN_SECONDS, connection.terminate)
        try:
            await connection.execute(begin + locks)
            return
        except asyncpg.LockNotAvailableError:
            if time.monotonic() >= deadline:
                raise
        finally:
            hang_up.cancel()
        await connection.execute("rollback")
        tables = [*tables[1:], tables[0]]


async def _take(share: asyncio.Semaphore) -> None:
    try:
        async with asyncio.timeout(_ACQUIRE_SECONDS):
            await share.acquire()
    except TimeoutError:
        raise Unavailable("Too many requests are waiting for this table. Try again shortly.") from None
