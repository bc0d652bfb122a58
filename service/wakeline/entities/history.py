"""The states that one entity has had."""

from collections.abc import AsyncGenerator, Sequence
from datetime import datetime
from typing import Any

import asyncpg
import msgspec
from msgspec import Struct
from sqlalchemy import FromClause, and_, bindparam, case, exists, func, or_, select, true

from wakeline.changelog import Column, changes
from wakeline.database import Database, Statement, by_column, constant
from wakeline.entities.collection import EntityCall, no_entity
from wakeline.entities.statements import read_id
from wakeline.query import Predicate, Projection, Shape, Sql, cast_to

_BATCH = 500


class State(Struct, frozen=True):
    version: int
    at: datetime
    actor: str | None
    entity: Any
    """`None` where it was deleted."""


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
    states = _read_states(call.collection.database, plan.shape, id, scope, output)
    if first := await anext(states, None):
        return id, first, states
    raise no_entity()


async def _read_states(
    database: Database, shape: Shape, id: str, predicate: Predicate, output: Sequence[str] | None
) -> AsyncGenerator[list[State], None]:
    """Oldest first, in batches, of which none is empty. No connection is held between them (G11).

    It holds the states that match, and each deletion of one. A state from before a migration rewrote
    a column of the criteria cannot be judged by them, and is left out.
    """
    change, earlier = changes.alias("change"), changes.alias("earlier")
    projection = Projection.of_change(
        shape, output, change, current=_current(change, list(shape.moments.values()))
    )
    ended_a_match = exists().where(
        earlier.c.entity == change.c.entity,
        earlier.c.version == change.c.version - constant(1),
        predicate.on_image(_current(earlier, predicate.columns)),
    )
    deleted = change.c.image.is_(None)
    states = (
        select(*projection.columns, change.c.version, change.c.at, change.c.actor, deleted.label("deleted"))
        .where(
            change.c.entity
            == func.wakeline.entity_of(constant(shape.table.id), cast_to(bindparam("id"), "text")),
            change.c.version > bindparam("after"),
            or_(predicate.on_image(_current(change, predicate.columns)), and_(deleted, ended_a_match))
            if predicate.columns
            else true(),
        )
        .order_by(change.c.version)
        .limit(constant(_BATCH))
    )
    statement, after = Statement(by_column(states)), 0
    while True:
        async with database.snapshot() as connection:
            arrays = await statement.fetchrow(connection, id=id, after=after, **predicate.values)
        facts = map(msgspec.json.decode, arrays[-4:])
        batch = [
            State(version, datetime.fromisoformat(at), actor, None if gone else entity)
            for entity, version, at, actor, gone in zip(projection.entities(arrays), *facts, strict=True)
        ]
        if batch:
            yield batch
        if len(batch) < _BATCH:
            return
        after = batch[-1].version


def _current(change: FromClause, columns: Sequence[Column]) -> Sql:
    """The image, unless it was superseded before one of the columns got its present values."""
    since = max((column.since for column in columns), default=0)
    if not since:
        return change.c.image
    later = changes.alias()
    superseded = exists().where(
        later.c.entity == change.c.entity,
        later.c.version == change.c.version + constant(1),
        later.c.position <= constant(since),
    )
    return case((~superseded.correlate(change), change.c.image))
