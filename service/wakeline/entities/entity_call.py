"""One call of an inherited operation: its connection, its scope, and what it is told of a failure."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any

import asyncpg
from msgspec import Struct

from wakeline.database import Connection, Transaction, is_violation, row_violation
from wakeline.entities.collection import Collection
from wakeline.entities.fields import Values
from wakeline.entities.plan import EntityPlan
from wakeline.entities.preconditions import Preconditions
from wakeline.entities.statements import EntityQueries, Found, refused_value
from wakeline.protocol import InvalidInput, NotFound, Rejection, SchemaViolation, Unavailable
from wakeline.query import Predicate


class EntityCall(Struct, frozen=True):
    collection: Collection
    plan: EntityPlan
    """Made before the transaction began, which would otherwise hold one connection and wait for another."""
    inputs: Mapping[str, Any]
    transaction: Transaction | None = None
    """Every write has one."""
    preconditions: Preconditions = Preconditions()

    def step(self, values: Values) -> AbstractAsyncContextManager[Connection]:
        """In the transaction. `values` are those that it writes."""
        assert self.transaction
        return self.transaction.step(partial(self._explain, values))

    @asynccontextmanager
    async def snapshot(self, *tables: str) -> AsyncIterator[Connection]:
        try:
            async with self.collection.database.snapshot(*tables) as connection:
                yield connection
        except asyncpg.UntranslatableCharacterError:
            raise InvalidInput("The path holds a character that the database's encoding lacks.") from None
        except asyncpg.PostgresError as error:
            if overtaken := await self._overtaken(error):
                raise overtaken from None
            raise

    async def scope(self, connection: Connection) -> Predicate:
        try:
            scope = self.plan.scope(self.inputs)
            await scope.check(connection)
        except SchemaViolation:
            raise
        except InvalidInput as error:
            # Any text may be an id. One that no key can spell is merely not there.
            if self.plan.selects_one and self.plan.is_of_key(error.details.get("property", "id")):
                raise no_entity() from None
            raise
        return scope

    def queries(self, scope: Predicate) -> EntityQueries:
        return self.collection.queries(self.plan, scope)

    async def read(self, connection: Connection, scope: Predicate) -> Found | None:
        queries = self.queries(scope)
        found = await queries.read(connection, scope)
        if found and self.transaction:
            self.transaction.entities.update(
                queries.nested_tables, [f"{self.plan.shape.table.id}:{found.id}"]
            )
        return found

    async def read_expected(self, connection: Connection, scope: Predicate) -> Found:
        if (found := await self.read(connection, scope)) is None:
            raise no_entity()
        self.preconditions.check(found, self.plan.shape)
        return found

    async def _explain(
        self, values: Values, error: asyncpg.PostgresError, connection: Connection
    ) -> Rejection | None:
        if known := await self._overtaken(error):
            return known
        # Postgres does not say whose value a type refused, so the values are tried one by one.
        if not error.as_dict().get("table_name") and (known := await refused_value(connection, values)):
            return known
        if not is_violation(error):
            return None
        properties = {self.plan.shape.table.quoted: self.plan.properties}
        return (await row_violation(error, connection, properties)).rejection()

    async def _overtaken(self, error: asyncpg.PostgresError) -> Rejection | None:
        """A statement that a migration overtook is no bug, and passes when it is sent again."""
        stale = isinstance(error, asyncpg.SyntaxOrAccessError | asyncpg.FeatureNotSupportedError)
        if stale and await self.collection.plan() is not self.plan:
            return Unavailable("The table has just been migrated. Send the request again.")
        return None


def no_entity() -> NotFound:
    return NotFound("This collection has no such entity.")
