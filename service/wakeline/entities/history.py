"""The versions that an entity has had, or all the entities whose keys begin alike.

Each version is judged by its own values, joined to today's related rows. That an entity is the caller's now
says nothing of its past: it may have been moved, or its key used before by someone else.
"""

from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

import asyncpg
import msgspec
from sqlalchemy import FromClause, Select, and_, any_, bindparam, case, exists, func, or_, select, union_all

from wakeline.changelog import Column, changes
from wakeline.database import Statement, by_column, constant, unpacked
from wakeline.entities.operation import EntityCall, InheritedOperation, no_entity
from wakeline.entities.plan import EntityPlan
from wakeline.entities.statements import read_id
from wakeline.query import FORMULA_ERRORS, Predicate, Projection, Shape, Sql, cast_to

_LISTED, _READ = 50_000, 500
"""So many changes are listed at a time, and so many of those are read at a time."""


async def history(operation: InheritedOperation, inputs: Mapping[str, Any]) -> AsyncGenerator[bytes, None]:
    """Lines of JSON, oldest first. With nothing to show, asking for the first raises `NotFound`.

    No connection is held between two of its batches (G11).
    """
    plan = await operation.plan(sealed=True)
    call = EntityCall(operation, plan, inputs)
    path = plan.path_values(call.inputs)
    key = {field: path[field] for field in takewhile(plan.scoped.__contains__, plan.key)}
    is_whole = len(key) == len(plan.key)
    async with call.snapshot() as connection:
        scope = await call.scope(connection)
        try:
            id = await read_id(connection, key, is_whole=is_whole)
        except (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError):
            raise no_entity() from None
    listing, versions = Statement(_positions(plan.shape, is_whole)), _Versions(plan, scope, is_whole)
    after, is_found = 0, False
    while True:
        async with call.snapshot() as connection:
            positions = (await listing.fetchrow(connection, id=id, after=after))[0]
        for start in range(0, len(positions), _READ):
            if lines := await versions.read(call, positions[start : start + _READ]):
                is_found = True
                yield lines
        if len(positions) < _LISTED:
            break
        after = positions[-1]
    if not is_found:
        raise no_entity()


def _positions(shape: Shape, is_whole: bool) -> Select[Any]:
    """Of the changes of the entity `id`. Unless it `is_whole`, of all whose ids begin with it."""
    id, entity, table = cast_to(bindparam("id"), "text"), changes.c.entity, shape.table.id
    if is_whole:
        ranges = [entity == func.wakeline.entity_of(constant(table), id)]
    else:
        # It ends in "_", which "`" follows. Ids that are too long for the index are hashed, after a "#".
        start = constant(f"{table}:").op("||")(id)
        end = func.left(start, constant(-1)).op("||")(constant("`"))
        hashed = (
            entity > constant(f"{table}#"),
            entity < constant(f"{table}$"),
            func.starts_with(changes.c.id, id),
        )
        ranges = [and_(entity >= start, entity < end), and_(*hashed)]
    # OFFSET keeps the planner on the index by entity, and off the one by position.
    found = (
        union_all(*(select(changes.c.position).where(each) for each in ranges)).offset(constant(0)).subquery()
    )
    listed = select(found).where(found.c.position > bindparam("after")).order_by(found.c.position)
    return select(func.array(listed.limit(constant(_LISTED)).scalar_subquery()))


class _Versions:
    """Of some positions: the states that are in the scope, and each deletion of one.

    A state that the scope cannot judge is left out: one from before a migration rewrote a column of the
    scope, or one on which a formula of the scope fails.
    """

    def __init__(self, plan: EntityPlan, scope: Predicate, is_whole: bool) -> None:
        shape, change, earlier = plan.shape, changes.alias("change"), changes.alias("earlier")
        output = [*(() if is_whole else ["id"]), *filter(shape.has, plan.query.output)]
        self._projection = Projection.of_change(
            shape, output, change, current=_current(change, list(shape.moments.values()))
        )
        judged = list(plan.node.uses(scope.names)[plan.node].values())
        ended_a_match = exists().where(
            earlier.c.entity == change.c.entity,
            earlier.c.version == change.c.version - constant(1),
            scope.on_image(_current(earlier, judged)),
        )
        deleted = change.c.image.is_(None)
        facts = change.c.id, change.c.version, change.c.at, change.c.actor, deleted.label("deleted")
        states = select(*self._projection.columns, *facts).where(
            change.c.table_id == constant(shape.table.id),
            change.c.position == any_(cast_to(bindparam("positions"), "bigint[]")),
            or_(scope.on_image(_current(change, judged)), and_(deleted, ended_a_match)),
        )
        self._statement = Statement(by_column(states.order_by(change.c.position)))
        self._scope = scope

    async def read(self, call: EntityCall, positions: Sequence[int]) -> bytes:
        scope = self._scope
        try:
            async with call.snapshot(*(call.plan.tables if scope.related else ())) as connection:
                row = await self._statement.fetchrow(connection, positions=positions, **scope.values)
        except FORMULA_ERRORS:
            if not scope.can_fail:
                raise
            half = len(positions) // 2
            halves = (positions[:half], positions[half:]) if half else ()
            return b"\n".join(filter(None, [await self.read(call, each) for each in halves]))
        return self._lines(row)

    def _lines(self, row: Any) -> bytes:
        entities, facts = self._projection.entities(self._projection.values(row)), map(unpacked, row[-5:])
        parts = (
            {"VERSION": version, "time": int(datetime.fromisoformat(at).timestamp() * 1000), "actor": actor}
            | ({"removed": id} if deleted else {"entry": entity})
            for entity, id, version, at, actor, deleted in zip(entities, *facts, strict=True)
        )
        return b"\n".join(map(msgspec.json.encode, parts))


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
