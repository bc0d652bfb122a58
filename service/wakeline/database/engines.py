"""The database as operations see it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

import asyncpg
from sqlalchemy import Connection as SyncConnection
from sqlalchemy import event, exc, func, select
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from wakeline.database.connecting import Connection
from wakeline.database.errors import driver_error
from wakeline.database.pool import Database
from wakeline.database.transactions import Transaction
from wakeline.database.violations import is_violation, statement_rejection
from wakeline.protocol import Unavailable

_ACTOR = "wakeline_actor"


class Engines:
    """Settings are made for each transaction: behind a pooler, a session belongs to someone else."""

    def __init__(self, engine: AsyncEngine, max_query_seconds: float) -> None:
        self._engine = engine.execution_options()  # A view, so that the engine's other users are unaffected.
        self._timeout = str(round(max_query_seconds * 1000))
        self.database: Database | None = None
        """The service's own, where there are entities."""
        self.renamed: dict[str, Mapping[str, str]] = {}
        """By table, the columns that are served under other names."""
        event.listen(self._engine.sync_engine, "begin", self._prepare)

    def acting_as(self, actor: str) -> AsyncEngine:
        return self._engine.execution_options(**{_ACTOR: actor})

    def transaction(self, actor: str, table: str | None) -> Transaction:
        """With a `table`, it is for inherited operations alone, and takes from that table's share."""
        begin = partial(self._begin, actor, table) if table else partial(self._begin_lent, actor)
        return Transaction(begin, self.renamed)

    @asynccontextmanager
    async def rejections(self) -> AsyncIterator[None]:
        """Turns a database error that no operation handled into what the caller is told."""
        try:
            yield
        except exc.TimeoutError as error:
            raise Unavailable(
                "Operations hold every connection of WAKELINE_POOL_SIZE. Try again shortly."
            ) from error
        except exc.DBAPIError as error:
            if isinstance(cause := driver_error(error), asyncpg.PostgresError) and is_violation(cause):
                async with self.rejections(), self._begin_lent("") as (connection, _):
                    if known := await statement_rejection(cause, connection, self.renamed):
                        raise known from error
            raise

    @asynccontextmanager
    async def _begin(self, actor: str, table: str) -> AsyncIterator[tuple[Connection, None]]:
        assert self.database
        async with self.database.transaction(table) as connection:
            await connection.execute("select set_config('wakeline.actor', $1, true)", actor)
            yield connection, None

    @asynccontextmanager
    async def _begin_lent(self, actor: str) -> AsyncIterator[tuple[Connection, AsyncConnection]]:
        """From the operations' pool, so that whatever they hold, feeds are served (G11)."""
        async with self.acting_as(actor).execution_options(isolation_level="READ COMMITTED").begin() as lent:
            connection = (await lent.get_raw_connection()).driver_connection
            assert connection
            if self.database:
                await connection.execute(self.database.write_limits)
            endings = [(lent.sync_connection, name, _refuse_ending) for name in ("commit", "rollback")]
            for each in endings:
                event.listen(*each)
            try:
                yield connection, lent
            finally:
                for each in endings:
                    event.remove(*each)
            if not lent.in_transaction():  # The operation caught the refusal.
                _refuse_ending()

    def _prepare(self, connection: SyncConnection) -> None:
        connection.execute(
            select(
                func.set_config("statement_timeout", self._timeout, True),
                func.set_config("wakeline.actor", connection.get_execution_options()[_ACTOR], True),
            )
        )


def _refuse_ending(*_: object) -> None:
    raise RuntimeError(
        "An operation ended context.connection's transaction, which is the call's. "
        "Return to commit it, raise to roll it back, or use begin_nested()."
    )
