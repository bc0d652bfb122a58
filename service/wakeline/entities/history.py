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
from wakeline.query import FORMULA_ERRORS, ImageRow, Predicate, Projection, Property, Shape, Sql, cast_to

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
        self._output = [*(() if is_whole else ["id"]), *plan.own_output]
        stored = list(filter(shape.has, self._output))
        self._formulas = {
            name: _PastFormula(shape, plan.node.property(name)) for name in self._output if name not in stored
        }
        self._projection = Projection.of_change(
            shape, stored, change, current=_current(change, list(shape.moments.values()))
        )
        judged = list(plan.node.uses(scope.names)[plan.node].values())
        ended_a_match = exists().where(
            earlier.c.entity == change.c.entity,
            earlier.c.version == change.c.version - constant(1),
            scope.on_image(_current(earlier, judged)),
        )
        deleted = change.c.image.is_(None)
        facts = (
            change.c.position,
            change.c.id,
            change.c.version,
            change.c.at,
            change.c.actor,
            deleted.label("deleted"),
        )
        states = select(*self._projection.columns, *facts).where(
            _is_asked(shape, change),
            or_(scope.on_image(_current(change, judged)), and_(deleted, ended_a_match)),
        )
        self._statement = Statement(by_column(states.order_by(change.c.position)))
        self._scope = scope

    async def read(self, call: EntityCall, positions: Sequence[int]) -> bytes:
        scope, lines = self._scope, []
        async for row in _rows(call, self._statement, positions, scope):
            values, facts = self._projection.values(row), list(map(unpacked, row[-6:]))
            stored = {
                name: dict(zip(facts[0], each, strict=True))
                for name, each in zip(self._projection.labels, values, strict=True)
            }
            known = stored | {name: await each.read(call, facts[0]) for name, each in self._formulas.items()}
            for position, id, version, at, actor, deleted in zip(*facts, strict=True):
                entry = {name: known[name][position] for name in self._output if position in known[name]}
                time = int(datetime.fromisoformat(at).timestamp() * 1000)
                part = {"VERSION": version, "time": time, "actor": actor}
                lines.append(msgspec.json.encode(part | ({"removed": id} if deleted else {"entry": entry})))
        return b"\n".join(lines)


class _PastFormula:
    """A formula's values, by position. It has none where it fails, or its inputs were since rewritten."""

    def __init__(self, shape: Shape, formula: Property) -> None:
        change = changes.alias("change")
        image = _current(change, [column for _, column in formula.reads()])
        values = select(change.c.position, formula.as_json(ImageRow(shape, change.c.image)).label("value"))
        self._statement = Statement(by_column(values.where(_is_asked(shape, change), image.is_not(None))))

    async def read(self, call: EntityCall, positions: Sequence[int]) -> dict[int, msgspec.Raw]:
        return {
            position: msgspec.Raw(text or "null")
            async for row in _rows(call, self._statement, positions)
            for position, text in zip(*map(unpacked, row), strict=True)
        }


async def _rows(
    call: EntityCall, statement: Statement, positions: Sequence[int], scope: Predicate | None = None
) -> AsyncGenerator[Any, None]:
    """The statement's row. Where a formula fails, one for each run of positions on which it does not."""
    try:
        async with call.snapshot(*(call.plan.tables if scope and scope.related else ())) as connection:
            row = await statement.fetchrow(connection, positions=positions, **(scope.values if scope else {}))
    except FORMULA_ERRORS:
        if scope and not scope.can_fail:
            raise
        half = len(positions) // 2
        for part in (positions[:half], positions[half:]) if half else ():
            async for row in _rows(call, statement, part, scope):
                yield row
    else:
        yield row


def _is_asked(shape: Shape, change: FromClause) -> Sql:
    asked = any_(cast_to(bindparam("positions"), "bigint[]"))
    return and_(change.c.table_id == constant(shape.table.id), change.c.position == asked)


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
