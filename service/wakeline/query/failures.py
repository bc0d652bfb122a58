"""Finding the row on which a formula fails, since Postgres's error does not name it."""

import logging
import re
from collections.abc import Iterable

import asyncpg
from sqlalchemy import FromClause, bindparam, case, func, select

from wakeline.database import Connection, Database, Statement
from wakeline.protocol import Unavailable
from wakeline.query.expressions import Sql, comparable
from wakeline.query.predicates import Predicate
from wakeline.query.rows import LIVE
from wakeline.query.selection import RouteQuery, Selection
from wakeline.query.tree import EntityNode

FORMULA_ERRORS = (
    asyncpg.DataError,
    asyncpg.PostgresSyntaxError,  # As from to_tsquery.
    asyncpg.FeatureNotSupportedError,  # As from a unit that extract does not take.
    asyncpg.ProgramLimitExceededError,
    asyncpg.IndeterminateCollationError,
)
"""What Postgres's immutable functions raise for a value that they cannot take."""

logger = logging.getLogger("wakeline")


class UnnamedRow(Unavailable):
    """A formula fails on a row whose id is not the caller's to know. `named` is for the operator."""

    named: str


async def failing_row(database: Database, selection: Selection) -> Unavailable | None:
    """After one of `FORMULA_ERRORS` in a read of the selection.

    `None` means that no such row fails now: the error had another cause, or the row has been mended.
    """
    shown = [*dict(selection.order), *selection.output]
    return await failing_row_in(database, selection.route, selection.scope, selection.predicate, shown)


async def failing_row_in(
    database: Database, route: RouteQuery, scope: Predicate, predicate: Predicate, shown: Iterable[str]
) -> Unavailable | None:
    """`predicate` selects among the rows of `scope`, and the names `shown` are read of what it selects."""
    root, guards = route.root, dict[str, Predicate | None]()
    for names, guard in (scope.names, None), (predicate.names, scope), (shown, predicate):
        guards |= {name: guard for name in names if root.property(name).can_fail and name not in guards}
    if not guards:
        return None
    async with database.snapshot(*(node.shape.table.quoted for node in root.uses(guards))) as connection:
        for name, guard in guards.items():
            if found := await _first_failure(connection, root, predicate, name, guard):
                return _named(route, name, *found, is_guarded=guard is not None)
    return None


async def _first_failure(
    connection: Connection, root: EntityNode, predicate: Predicate, name: str, guard: Predicate | None
) -> tuple[str, asyncpg.PostgresError] | None:
    """It halves the rows again and again, and so computes each about twice."""
    shape, table = root.shape, root.shape.rows.alias()
    rows = select(table).where(predicate.safe_part(table))
    key = (comparable(table.c[column.name], column) for column in shape.key)
    some = rows.order_by(*key).offset(bindparam("skip")).limit(bindparam("most")).subquery()
    value = _computed(root, name, some)
    if guard:
        value = case((guard.on_row(some), value))
    computing = Statement(select(func.count(value)).select_from(some))

    async def error_in(skip: int, most: int) -> asyncpg.PostgresError | None:
        try:
            await computing.fetch(connection, skip=skip, most=most, **predicate.values)
        except FORMULA_ERRORS as error:
            await connection.execute("rollback to computing")
            return error
        return None

    await connection.execute("savepoint computing")
    counting = Statement(rows.with_only_columns(func.count()).select_from(table))
    skip, (left,) = 0, await counting.fetchrow(connection, **predicate.values)
    while left > 1:
        half = left // 2
        skip, left = (skip, half) if await error_in(skip, half) else (skip + half, left - half)
    if not (error := await error_in(skip, left)):
        return None
    (id,) = await Statement(select(shape.id_of(some))).fetchrow(
        connection, skip=skip, most=1, **predicate.values
    )
    return id, error


def _computed(root: EntityNode, name: str, row: FromClause) -> Sql:
    """For every related row that the name leads to."""
    source = root.property(name).source
    if source.node is root:
        return source.value(row)
    far, found = source.node.rows_from(row, LIVE)
    return found.with_only_columns(func.count(source.value(far))).scalar_subquery()


def _named(
    route: RouteQuery, name: str, id: str, error: asyncpg.PostgresError, *, is_guarded: bool
) -> Unavailable:
    # Postgres's own message may quote a value that the route does not show.
    cause = re.sub("(?<=.)(?=[A-Z])", " ", type(error).__name__.removesuffix("Error")).lower()
    problem = f"cannot be sent, because its {name} cannot be computed: {cause}."
    remedy = "Mend the row, or have the formula allow for it, as with nullif or case."
    named = f"The entity {id} {problem} {remedy}"
    # Where the scope itself is computed, the search has also been through other callers' rows.
    is_in_scope = is_guarded or not any(
        route.root.property(each).can_fail for each in route.declaration.variables
    )
    if is_in_scope and route.declaration.shows_entities and "id" in route.output:
        return Unavailable(named, details={"id": id, "property": name})
    logger.warning("In %s: %s", route.shape.table.name, named)
    unnamed = UnnamedRow(f"An entity {problem} The server's log names it.", details={"property": name})
    unnamed.named = named
    return unnamed
