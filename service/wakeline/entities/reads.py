"""Reading one entity, as it is or as it has been."""

from collections.abc import AsyncGenerator

import asyncpg

from wakeline.entities.entity_call import EntityCall, no_entity
from wakeline.entities.history import State, read_history
from wakeline.entities.statements import Found, read_id


async def get(call: EntityCall) -> Found:
    async with call.step({}) if call.transaction else call.snapshot(*call.plan.tables) as connection:
        return await call.read_expected(connection, await call.scope(connection))


async def history(call: EntityCall) -> tuple[str, list[State], AsyncGenerator[list[State], None]]:
    """The entity's id, its first states and the rest."""
    plan = call.plan
    async with call.snapshot(*(plan.tables if plan.node.below() else ())) as connection:
        scope = await call.scope(connection)
        # The changelog of one table cannot tell what was related to a past state.
        if scope.related and not await call.queries(scope).is_inside(scope, connection):
            raise no_entity()
        given = plan.path_values(call.inputs)
        try:
            id = await read_id(connection, plan.shape, {field: given[field] for field in plan.key})
        except (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError):
            raise no_entity() from None
    output = plan.rules.output and list(filter(plan.shape.has, plan.rules.output))
    states = read_history(call.collection.database, plan.shape, id, scope, output)
    if first := await anext(states, None):
        return id, first, states
    raise no_entity()
