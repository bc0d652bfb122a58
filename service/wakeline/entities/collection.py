"""The entities inside one route's scope, read and written.

A write locks its row, and only then reads the version, in a statement of its own: under READ COMMITTED
that statement sees whoever held the lock before. So of racing writes with one etag, one wins.
The scope is checked in the statement that takes the lock, and again after every trigger has run.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Container, Mapping
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
from msgspec import Struct

from wakeline.changelog import Changelog, Predicate, State, read_history
from wakeline.criteria import equals
from wakeline.database import Connection
from wakeline.entities.binding import Binding, Declaration, Values
from wakeline.entities.faults import check_values, is_about_a_type, is_fault_of_data, row_fault
from wakeline.entities.importing import Import
from wakeline.entities.sheets import Report, read_sheet
from wakeline.entities.statements import Found, Statements, encoded, insert, read_id
from wakeline.protocol import InvalidInput, NotFound, Refusal, SetupError, StaleVersion, Unavailable

_NOT_FOUND = "This collection has no such entity."


class Call(Struct, frozen=True, kw_only=True):
    path: Mapping[str, str]
    """The text of each property that the path gives."""
    actor: str | None
    versions: Container[str] | None
    """The entity must be at one of these."""


class Collection:
    def __init__(self, declaration: Declaration, changelog: Changelog) -> None:
        self._declaration = declaration
        self._changelog = changelog
        self._database = changelog.database
        self._binding: Binding | None = None
        self._statements: dict[Binding, Statements] = {}
        self._importing = asyncio.Lock()

    async def bind(self, *, patient: bool = False) -> Binding:
        shape = await self._changelog.shape(self._declaration.entity, patient=patient)
        if self._binding is None or self._binding.shape is not shape:
            self._binding, self._statements = Binding(self._declaration, shape), {}
        return self._binding

    async def check(self) -> list[str]:
        binding = await self.bind(patient=True)
        try:
            async with self._database.snapshot() as connection:
                await Predicate(binding.shape, self._declaration.criteria).check(connection)
        except InvalidInput as error:
            raise SetupError(f"query.criteria: {error}") from None
        return binding.warnings()

    async def get(self, call: Call) -> Found:
        binding = await self.bind()
        async with (
            self._migrations(binding),
            self._database.snapshot(binding.shape.table.quoted) as connection,
        ):
            scope = await _scope(connection, binding, call)
            return _expected(await self._prepared(binding, scope).read(connection, scope), call)

    async def create(self, call: Call, body: Mapping[str, Any]) -> Found:
        binding = await self.bind()
        values = binding.values(call.path, body)
        async with self._writing(binding, call, values) as (connection, scope):
            inserted = await insert(binding.shape, tuple(values)).fetchrow(connection, given=encoded(values))
            if inserted is None:
                raise Refusal("CONSTRAINT_VIOLATION", "A trigger of the table turned the row away.")
            scope = binding.predicate(call.path, equals("id", inserted[0]))
            return await _written(connection, self._prepared(binding, scope), scope, binding)

    async def update(self, call: Call, body: Mapping[str, Any]) -> Found:
        """As `replace`, it also gives each writable property that the body lacks its default."""
        binding = await self.bind()
        values = binding.values(call.path, body)
        replaced = binding.writable if self._declaration.action == "replace" else ()
        reset = tuple(field for field in replaced if field not in values)
        async with self._writing(binding, call, values) as (connection, scope):
            statements = self._prepared(binding, scope)
            await _locked(connection, statements, scope, call)
            if values or reset:
                update = statements.update(tuple(values), reset)
                await update.fetch(connection, given=encoded(values), **scope.values)
            return await _written(connection, statements, scope, binding)

    async def delete(self, call: Call) -> Found:
        """The entity as it was."""
        binding = await self.bind()
        async with self._writing(binding, call, {}) as (connection, scope):
            statements = self._prepared(binding, scope)
            found = await _locked(connection, statements, scope, call)
            await statements.delete.fetch(connection, **scope.values)
            return found

    async def history(self, call: Call) -> tuple[str, list[State], AsyncGenerator[list[State], None]]:
        """The entity's id, its first states and the rest."""
        binding = await self.bind()
        async with self._database.snapshot() as connection:
            scope = await _scope(connection, binding, call)
            given = binding.path_values(call.path)
            try:
                id = await read_id(connection, binding.shape, {field: given[field] for field in binding.key})
            except (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError):
                raise NotFound(_NOT_FOUND) from None
        states = read_history(self._database, binding.shape, id, scope, binding.output)
        if first := await anext(states, None):
            return id, first, states
        raise NotFound(_NOT_FOUND)

    async def import_sheet(self, call: Call, upload: AsyncIterator[bytes], charset: str) -> Report:
        binding = await self.bind()
        values = binding.values(call.path, {})
        await check_values(self._database, values)
        # Imports take turns, so that they leave connections for the table's feeds.
        async with (
            read_sheet(upload, charset, binding.layout()) as sheet,
            self._importing,
            self._writing(binding, call, values) as (connection, scope),
        ):
            await Import(connection, binding, scope, values, sheet).run(self._database.max_query_seconds)
            return sheet.report

    def _prepared(self, binding: Binding, scope: Predicate) -> Statements:
        if binding not in self._statements:
            self._statements[binding] = Statements(binding.shape, binding.output, scope)
        return self._statements[binding]

    @asynccontextmanager
    async def _writing(
        self, binding: Binding, call: Call, values: Values
    ) -> AsyncIterator[tuple[Connection, Predicate]]:
        try:
            async with (
                self._migrations(binding),
                self._database.transaction(binding.shape.table.quoted) as connection,
            ):
                await connection.execute("select set_config('wakeline.actor', $1, true)", call.actor or "")
                yield connection, await _scope(connection, binding, call)
        except asyncpg.PostgresError as error:
            if not is_fault_of_data(error):
                raise
            if is_about_a_type(error):
                await check_values(self._database, values)
            async with self._database.snapshot() as connection:
                fault = await row_fault(
                    error, binding, connection, deleting=self._declaration.action == "delete"
                )
            raise fault.rejection() from None

    @asynccontextmanager
    async def _migrations(self, binding: Binding) -> AsyncIterator[None]:
        """A statement that a migration overtook is no bug, and passes when it is sent again."""
        try:
            yield
        except (asyncpg.SyntaxOrAccessError, asyncpg.FeatureNotSupportedError):
            if await self.bind() is binding:
                raise
            raise Unavailable("The table has just been migrated. Send the request again.") from None


async def _scope(connection: Connection, binding: Binding, call: Call) -> Predicate:
    try:
        scope = binding.predicate(call.path)
        await scope.check(connection)
    except InvalidInput as error:
        # Any text may be an id. One that no key can spell is merely not there.
        blamed = binding.fields.get(error.details.get("property", "id"))
        if binding.selects_one and (blamed is None or blamed.key):
            raise NotFound(_NOT_FOUND) from None
        raise
    return scope


async def _locked(connection: Connection, statements: Statements, scope: Predicate, call: Call) -> Found:
    locked = await statements.lock.fetchrow(connection, **scope.values)
    return _expected(await statements.read(connection, scope) if locked else None, call)


def _expected(found: Found | None, call: Call) -> Found:
    if found is None:
        raise NotFound(_NOT_FOUND)
    if call.versions is not None and str(found.version) not in call.versions:
        raise StaleVersion(f"The entity is at VERSION {found.version}. Read it again, and send that etag.")
    return found


async def _written(
    connection: Connection, statements: Statements, scope: Predicate, binding: Binding
) -> Found:
    await connection.execute("set constraints all immediate")  # Deferred triggers may move the row too.
    found = await statements.read(connection, scope)
    if found is None:
        raise Refusal("OUT_OF_SCOPE", f"The write would leave the entity outside {binding.scope_in_words}.")
    return found
