"""Reading and writing one entity inside a route's scope.

A write locks its row, and only then reads the version, in a statement of its own: under READ COMMITTED
that statement sees whoever held the lock before. So of racing writes with one etag, one wins.
The scope is checked in the statement that takes the lock, and again after every trigger has run.
"""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from wakeline.database import Connection, ScopeCheck, move_sequence_past
from wakeline.entities.operation import EntityCall, no_entity
from wakeline.entities.plan import Action
from wakeline.entities.preconditions import Preconditions
from wakeline.entities.statements import FoundEntity, LockedRow, OutOfScope
from wakeline.protocol import Refusal, StaleVersion
from wakeline.query import FORMULA_ERRORS, Predicate, equals, failing_row_in

_DRIFTED = "select wakeline.has_drifted($1, $2)"


async def get(call: EntityCall) -> FoundEntity:
    plan = call.plan
    try:
        async with call.step({}) if call.transaction else call.snapshot(*plan.tables) as connection:
            return await call.read_expected(connection, await call.scope(connection))
    except FORMULA_ERRORS as error:
        database, scope = call.operation.database, plan.scope(call.inputs)
        raise await failing_row_in(database, plan.query, scope, scope, plan.query.output) or error from None


async def create(call: EntityCall) -> FoundEntity:
    plan, values = call.plan, call.plan.values(call.inputs)
    async with call.step(values) as connection:
        try:
            id = await plan.queries.insert(connection, await call.scope(connection), values)
        except OutOfScope:
            raise _out_of_scope(call) from None
        if id is None:
            raise _skipped()
        for field, value in values.items():
            if field.key and field.may_be_serial():
                table, name = plan.shape.table.quoted, field.column.name
                await move_sequence_past(connection, table, name, "select $1::text", value)
    return await _written(call, plan.scope_with_id(call.inputs, id))


async def update(call: EntityCall) -> FoundEntity:
    """As `replace`, it also gives each writable property that the input lacks its default."""
    values = call.plan.values(call.inputs)
    replaced = call.plan.writable if call.plan.rules.action == "replace" else ()
    reset = tuple(field for field in replaced if field not in values)
    async with call.step(values) as connection:
        scope, locked = await _lock(call, connection)
        if call.preconditions != Preconditions():
            await _read_locked(call, connection, scope)
        queries = call.plan.queries
        try:
            is_done = not (values or reset) or await queries.update(connection, scope, values, reset)
        except OutOfScope:
            raise _out_of_scope(call) from None
        if not (is_done or await queries.has_already(connection, scope, values, reset)):
            await _require_change(call, connection, scope, locked)
    return await _written(call, scope)


async def delete(call: EntityCall) -> FoundEntity:
    """The entity as it was."""
    assert call.transaction
    async with call.step({}) as connection:
        scope, locked = await _lock(call, connection)
        found = await _read_locked(call, connection, scope)
        if not await call.plan.queries.delete(connection, scope):
            await _require_change(call, connection, scope, locked)
    call.transaction.note_write(call.plan.shape.table.quoted, call.plan.properties, None)
    return found


ACTIONS: Mapping[Action, Callable[[EntityCall], Awaitable[FoundEntity]]] = {
    "get": get,
    "create": create,
    "replace": update,
    "update": update,
    "delete": delete,
}


async def _lock(call: EntityCall, connection: Connection) -> tuple[Predicate, LockedRow]:
    scope = await call.scope(connection)
    if (locked := await call.plan.queries.lock(connection, scope)) is None:
        raise no_entity()
    return scope, locked


async def _read_locked(call: EntityCall, connection: Connection, scope: Predicate) -> FoundEntity:
    found = await call.read_expected(connection, scope)
    if call.preconditions.versions and await connection.fetchval(
        _DRIFTED, call.plan.shape.table.id, found.id
    ):
        raise StaleVersion("A migration has changed the entity. Read it again, and send that etag.")
    return found


async def _require_change(
    call: EntityCall, connection: Connection, scope: Predicate, locked: LockedRow
) -> None:
    """The statement wrote no row. A rule or a trigger may have done it another way, as a soft delete."""
    queries = call.plan.queries
    if not await queries.has_changed(connection, locked, call.plan.node.where(equals("id", locked.id))):
        # The row is locked, but a related one may have taken it out of the scope meanwhile.
        raise _skipped() if await queries.is_inside(scope, connection) else no_entity()


async def _written(call: EntityCall, scope: Predicate) -> FoundEntity:
    """Deferred triggers may move the row too. They run here unless a call follows."""
    plan, transaction = call.plan, call.transaction
    assert transaction
    last = transaction.call == transaction.last_call
    later = None if last else ScopeCheck(partial(call.plan.queries.is_inside, scope), _out_of_scope(call))
    transaction.note_write(plan.shape.table.quoted, plan.properties, later)
    if last:
        await transaction.settle()
    async with call.step({}) as connection:
        if found := await call.read(connection, scope):
            return found
    raise _out_of_scope(call)


def _out_of_scope(call: EntityCall) -> Refusal:
    names = " and ".join(call.plan.scope_names)
    cause = f", which is set by {names}" if names else ""
    return Refusal("OUT_OF_SCOPE", f"The write would leave the entity outside this route's scope{cause}.")


def _skipped() -> Refusal:
    return Refusal("CONSTRAINT_VIOLATION", "A trigger or a policy of the table turned the write away.")
