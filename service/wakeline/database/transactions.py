"""The transaction in which one call, or a batch of them, takes effect whole or not at all (G14).

It is under our settings, except around the statement that writes. One that is lent to operations is under
the database's, except during a step.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from copy import copy
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import asyncpg
from sqlalchemy import Connection as SyncConnection
from sqlalchemy import event, exc, func, select
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from wakeline.database.connecting import Connection
from wakeline.database.errors import driver_error, translate
from wakeline.database.pool import Database
from wakeline.database.settings import DATABASES_SETTINGS, OUR_SETTINGS
from wakeline.database.violations import is_violation, row_violation, statement_rejection
from wakeline.protocol import Rejection, Unavailable

Explain: TypeAlias = Callable[[asyncpg.PostgresError, Connection], Awaitable[Rejection | None]]

ANY_ENTITY = "*"

_HAS_DEFERRED_TRIGGERS = "select exists (select from pg_trigger where tgdeferrable and not tgisinternal)"
_ACTOR = "wakeline_actor"


@dataclass(frozen=True)
class ScopeCheck:
    holds: Callable[[Connection], Awaitable[bool]]
    refusal: Rejection


class Transaction:
    """It begins at its first use, so a call that waits for approval holds no connection."""

    def __init__(self, engines: "Engines", actor: str, table: str | None) -> None:
        """With a `table`, it is for inherited operations alone, and takes from that table's share."""
        self._engines = engines
        self._actor = actor
        self._table = table
        self._exits = AsyncExitStack()
        self._connection: Connection | None = None
        self._turn = asyncio.Lock()
        self._undo = "rollback and chain"
        self._properties: dict[str, Mapping[str, str]] = {}
        self._last_writers: dict[str | None, int] = {}
        self._scope_checks: list[tuple[int, ScopeCheck]] = []
        self._is_settled = False
        self.ended = False
        self.lent: AsyncConnection | None = None
        """The same connection for a component's own operations, where any of them takes part."""
        self.call = 0
        """The index of the call that runs; after a refusal, that of the one at fault."""
        self.last_call: int | None = 0
        self.entities: set[str] = set()
        """What the results may hold, as `forget` looks it up: `TABLE:ID`, `TABLE` or `ANY_ENTITY`."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *rest: Any) -> None:
        self.ended = True
        if kind:
            await self._exits.__aexit__(kind, *rest)
            return
        async with self._exits:
            await self.settle()

    async def connection(self) -> Connection:
        if self._connection is not None:
            return self._connection
        engines, enter = self._engines, self._exits.enter_async_context
        if self._table and engines.database:
            connection = await enter(engines.database.transaction(self._table))
            await connection.execute("select set_config('wakeline.actor', $1, true)", self._actor)
        else:
            connection, self.lent = await enter(engines.lend(self._actor))
        self._connection = connection
        return connection

    @asynccontextmanager
    async def savepoint(self) -> AsyncIterator[Self]:
        """For a call that an operation makes, and may outlive: its failure undoes its own writes alone."""
        async with self._turn:  # An operation may gather several.
            connection = await self.connection()
            self._is_settled = False
            inner = copy(self)  # What the calls note is shared.
            inner._turn, inner._undo, inner.last_call = asyncio.Lock(), "rollback to nested", None
            await connection.execute("savepoint nested")
            try:
                yield inner
                await connection.execute("release nested")
            except BaseException:
                if not connection.is_closed():
                    await connection.execute("rollback to nested; release nested")
                raise
            finally:
                inner.ended = True

    @asynccontextmanager
    async def step(self, explain: Explain) -> AsyncIterator[Connection]:
        """Statements whose errors `explain` puts in words."""
        connection = await self.connection()
        try:
            if self.lent:
                await connection.execute(OUR_SETTINGS)
            yield connection
            if self.lent:
                await connection.execute(DATABASES_SETTINGS)
        except asyncpg.PostgresError as error:
            if not translate(error):
                # Until then, no query can name the columns.
                await connection.execute(f"{self._undo}; {OUR_SETTINGS}")
                if known := await explain(error, connection):
                    raise known from error
            raise

    def note_write(self, table: str, properties: Mapping[str, str], scope: ScopeCheck | None) -> None:
        """So that `settle` can tell whose fault a deferred refusal is."""
        self._properties[table], self._last_writers[table] = properties, self.call
        if scope:
            self._scope_checks.append((self.call, scope))

    async def settle(self) -> None:
        """Checks deferred constraints, and that no deferred trigger takes a written row out of its scope."""
        if self._connection is None or self._is_settled:
            return
        async with self.step(self._explain_deferred) as connection:
            checks, self._scope_checks = self._scope_checks, []
            if checks and not await connection.fetchval(_HAS_DEFERRED_TRIGGERS):
                checks = []
            # A later call may have moved or deleted the row, by a right of its own.
            held = [(call, check) for call, check in checks if await check.holds(connection)]
            await connection.execute(f"{DATABASES_SETTINGS} set constraints all immediate; {OUR_SETTINGS}")
            self._is_settled = not self.lent
            for call, check in held:
                if not await check.holds(connection):
                    self.call = call
                    raise check.refusal

    async def _explain_deferred(
        self, error: asyncpg.PostgresError, connection: Connection
    ) -> Rejection | None:
        if not is_violation(error):
            return None
        violation = await row_violation(error, connection, self._properties)
        self.call = self._last_writers.get(violation.table, self.call)
        if self.lent and not violation.table:  # No inherited operation wrote the row.
            return (
                await statement_rejection(error, connection, self._engines.renamed) or violation.rejection()
            )
        return violation.rejection()


class Engines:
    """Gives operations their engine, and the transactions of calls their connections.

    Settings are made for each transaction: behind a pooler, a session belongs to someone else.
    """

    def __init__(
        self,
        engine: AsyncEngine,
        max_query_seconds: float,
        database: Database | None = None,
        renamed: Mapping[str, Mapping[str, str]] | None = None,
    ) -> None:
        self._engine = engine.execution_options()  # A view, so that the engine's other users are unaffected.
        self._timeout = str(round(max_query_seconds * 1000))
        self.database = database
        """The service's own, where there are entities."""
        self.renamed = renamed or {}
        """By table, the columns that are served under other names."""
        event.listen(self._engine.sync_engine, "begin", self._prepare)

    def acting_as(self, actor: str) -> AsyncEngine:
        return self._engine.execution_options(**{_ACTOR: actor})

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
                async with self.rejections(), self.lend("") as (connection, _):
                    await connection.execute(OUR_SETTINGS)
                    if known := await statement_rejection(cause, connection, self.renamed):
                        raise known from error
            raise

    @asynccontextmanager
    async def lend(self, actor: str) -> AsyncIterator[tuple[Connection, AsyncConnection]]:
        """From the operations' pool, so that whatever they hold, feeds are served (G11)."""
        async with self.acting_as(actor).execution_options(isolation_level="READ COMMITTED").begin() as lent:
            connection = (await lent.get_raw_connection()).driver_connection
            assert connection
            if self.database:
                await connection.execute(self.database.limits())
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
