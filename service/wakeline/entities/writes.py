"""Writing inside a route's scope.

A write locks its row, and only then reads the version, in a statement of its own: under READ COMMITTED
that statement sees whoever held the lock before. So of racing writes with one etag, one wins.
The scope is checked in the statement that takes the lock, and again after every trigger has run.
"""

from functools import partial

from wakeline.database import Connection, ScopeCheck
from wakeline.entities.entity_call import EntityCall, no_entity
from wakeline.entities.statements import Found, insert
from wakeline.protocol import Refusal, Rejection, StaleVersion
from wakeline.query import Predicate, equals

_DRIFTED = "select wakeline.has_drifted($1, $2)"


async def create(call: EntityCall) -> Found:
    plan, values = call.plan, call.plan.values(call.inputs)
    async with call.step(values) as connection:
        written = await insert(connection, plan, await call.scope(connection), values)
    if written is None:
        raise _skipped()
    if not written.allowed:
        raise _out_of_scope(call)
    return await _written(call, plan.scope(call.inputs, equals("id", written.id)))


async def update(call: EntityCall) -> Found:
    """As `replace`, it also gives each writable property that the input lacks its default."""
    values = call.plan.values(call.inputs)
    replaced = call.plan.writable if call.plan.rules.action == "replace" else ()
    reset = tuple(field for field in replaced if field not in values)
    async with call.step(values) as connection:
        scope, _ = await _locked(call, connection)
        queries = call.queries(scope)
        if values or reset:
            written = await queries.update(connection, scope, values, reset)
            if written and not written.allowed:
                raise _out_of_scope(call)
            if not (written or await queries.has_already(connection, scope, values, reset)):
                raise await _unwritten(call, connection, scope)
    return await _written(call, scope)


async def delete(call: EntityCall) -> Found:
    """The entity as it was."""
    assert call.transaction
    async with call.step({}) as connection:
        scope, found = await _locked(call, connection)
        if not await call.queries(scope).delete.fetch(connection, **scope.values):
            raise await _unwritten(call, connection, scope)
    call.transaction.note_write(call.plan.shape.table.quoted, call.plan.properties, None)
    return found


async def _locked(call: EntityCall, connection: Connection) -> tuple[Predicate, Found]:
    scope = await call.scope(connection)
    if not await call.queries(scope).lock.fetch(connection, **scope.values):
        raise no_entity()
    found = await call.read_expected(connection, scope)
    if call.preconditions.versions and await connection.fetchval(
        _DRIFTED, call.plan.shape.table.id, found.id
    ):
        raise StaleVersion("A migration has changed the entity. Read it again, and send that etag.")
    return scope, found


async def _written(call: EntityCall, scope: Predicate) -> Found:
    """Deferred triggers may move the row too. They run here unless a call follows."""
    plan, transaction = call.plan, call.transaction
    assert transaction
    refusal = _out_of_scope(call)
    last = transaction.call == transaction.last_call
    later = None if last else ScopeCheck(partial(call.queries(scope).is_inside, scope), refusal)
    transaction.note_write(plan.shape.table.quoted, plan.properties, later)
    if last:
        await transaction.settle()
    async with call.step({}) as connection:
        if found := await call.read(connection, scope):
            return found
    raise refusal


async def _unwritten(call: EntityCall, connection: Connection, scope: Predicate) -> Rejection:
    """The row is locked, but a related one may have taken it out of the scope meanwhile."""
    return _skipped() if await call.queries(scope).is_inside(scope, connection) else no_entity()


def _out_of_scope(call: EntityCall) -> Refusal:
    return Refusal("OUT_OF_SCOPE", f"The write would leave the entity outside {call.plan.scope_in_words}.")


def _skipped() -> Refusal:
    return Refusal("CONSTRAINT_VIOLATION", "A trigger or a policy of the table turned the write away.")
