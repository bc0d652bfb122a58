"""One inherited operation at one route, and one call of it."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any

import asyncpg
from msgspec import Struct

from wakeline.changelog import Changelog
from wakeline.database import Connection, Transaction, is_raised, is_violation, row_violation
from wakeline.entities.plan import EntityPlan, EntityRules
from wakeline.entities.preconditions import Preconditions
from wakeline.entities.statements import FoundEntity, refused_value
from wakeline.entities.values import Values
from wakeline.protocol import (
    InvalidInput,
    Limits,
    NotFound,
    Refusal,
    Rejection,
    SchemaViolation,
    Unavailable,
)
from wakeline.query import FORMULA_ERRORS, Predicate, QueryResolver, warnings_of


class InheritedOperation:
    """Keeps a route's plan, and makes a new one when a migration changes its tables."""

    def __init__(self, rules: EntityRules, changelog: Changelog, limits: Limits) -> None:
        self.database = changelog.database
        self.importing = asyncio.Lock()
        """Imports take turns, so that they leave connections for the table's feeds."""
        self._rules = rules
        self._changelog = changelog
        self._resolver = QueryResolver(rules, limits)
        self._plan: EntityPlan | None = None

    async def plan(self, *, sealed: bool = False) -> EntityPlan:
        """Only with `sealed` does it wait for earlier commits to enter the changelog."""
        if sealed:
            await self._changelog.cut([self._rules.entity.table])
        query = await self._resolver.now(self._changelog)
        if self._plan is None or self._plan.query is not query:
            self._plan = EntityPlan(self._rules, query)
        return self._plan

    async def check(self, plan: EntityPlan) -> list[str]:
        inputs = *(self._rules.input or ()), *self._rules.given
        return [*plan.warnings(), *await warnings_of(self.database, plan.query, feed=False, inputs=inputs)]


class EntityCall(Struct, frozen=True):
    """Gives one call its connection and its scope, and turns Postgres's errors into rejections."""

    operation: InheritedOperation
    plan: EntityPlan
    """Made before the transaction began, which would otherwise hold one connection and wait for another."""
    inputs: Mapping[str, Any]
    transaction: Transaction | None = None
    """Every write has one."""
    preconditions: Preconditions = Preconditions()

    def step(self, values: Values) -> AbstractAsyncContextManager[Connection]:
        """The transaction's connection. If one of the `values` is refused, the error names it."""
        assert self.transaction
        return self.transaction.step(partial(self._explain, values))

    @asynccontextmanager
    async def snapshot(self, *tables: str) -> AsyncIterator[Connection]:
        try:
            async with self.operation.database.snapshot(*tables) as connection:
                yield connection
        except asyncpg.UntranslatableCharacterError:
            raise InvalidInput("The path holds a character that the database's encoding lacks.") from None
        except asyncpg.PostgresError as error:
            if migrated := await self._migrated_meanwhile(error):
                raise migrated from None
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

    async def read(self, connection: Connection, scope: Predicate) -> FoundEntity | None:
        queries = self.plan.queries
        try:
            found = await queries.read(connection, scope)
        except FORMULA_ERRORS as error:
            if self.transaction and (failure := await self._failed_formula(error, scope)):
                raise failure from None
            raise
        if found and self.transaction:
            self.transaction.entities.update(
                queries.nested_tables, [f"{self.plan.shape.table.id}:{found.id}"]
            )
        return found

    async def read_expected(self, connection: Connection, scope: Predicate) -> FoundEntity:
        if (found := await self.read(connection, scope)) is None:
            raise no_entity()
        await self.preconditions.check(connection, found, self.plan)
        return found

    async def _failed_formula(self, error: asyncpg.PostgresError, scope: Predicate) -> Rejection | None:
        """A write is refused, since sending it again would not help, and an outbox would wait for ever."""
        query = self.plan.query
        names = [name for name in (*scope.names, *query.output) if query.root.property(name).can_fail]
        if not names or await self._migrated_meanwhile(error):
            return None
        return Refusal(
            "CONSTRAINT_VIOLATION",
            f"Nothing was written, because {' or '.join(names)} cannot be computed for the row. "
            "Mend its values, or have the formula allow for them, as with nullif or case.",
            details={"property": names[0]} if len(names) == 1 else {},
        )

    async def _explain(
        self, values: Values, error: asyncpg.PostgresError, connection: Connection
    ) -> Rejection | None:
        if known := await self._migrated_meanwhile(error):
            return known
        # Postgres does not say whose value a type refused, so the values are tried one by one.
        is_of_a_value = not (error.as_dict().get("table_name") or is_raised(error))
        if is_of_a_value and (known := await refused_value(connection, values)):
            return known
        if not is_violation(error):
            return None
        properties = {self.plan.shape.table.quoted: self.plan.properties}
        return (await row_violation(error, connection, properties)).rejection()

    async def _migrated_meanwhile(self, error: asyncpg.PostgresError) -> Rejection | None:
        """A statement may fail because a migration ran after it was built. Sent again, the call works."""
        stale = isinstance(error, asyncpg.SyntaxOrAccessError | asyncpg.FeatureNotSupportedError)
        if stale and await self.operation.plan() is not self.plan:
            return Unavailable("The table has just been migrated. Send the request again.")
        return None


def no_entity() -> NotFound:
    return NotFound("This collection has no such entity.")
