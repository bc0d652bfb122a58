"""Whether the database bears out the relations that a route follows."""

from collections.abc import Sequence

import asyncpg
from sqlalchemy import null, select

from wakeline.changelog import Column, leading_columns
from wakeline.database import Connection, Database, Statement, identifier
from wakeline.protocol import InvalidInput, SetupError
from wakeline.query.expressions import cast_to, comparable
from wakeline.query.scope import Scope
from wakeline.query.shape import Shape
from wakeline.query.tree import TableNode

_IS_UNIQUE = """
    select exists (
        select from pg_index i
        where i.indrelid = to_regclass($1) and i.indisunique and i.indisvalid and i.indpred is null
            and (i.indkey::int2[])[:i.indnkeyatts - 1]
                <@ array(select attnum from pg_attribute where attrelid = i.indrelid and attname = any($2))
    )
"""


async def check_relations(database: Database, root: TableNode) -> None:
    """Of those that a name has reached. Raises `SetupError`."""
    async with database.snapshot() as connection:
        for node in root.below():
            where = f"relations.{node.path[-1]}"
            for near, far in node.by:
                await _check_comparable(connection, near, far, where)
            table, names = node.shape.table, [far.name for _, far in node.by]
            if not node.many and not await connection.fetchval(_IS_UNIQUE, table.quoted, names):
                raise SetupError(
                    f"{where} is one, but {table.name} has no unique key on {' and '.join(names)}. "
                    f"Write many, or run: CREATE UNIQUE INDEX CONCURRENTLY {_on(node.shape, names)}"
                )
            try:
                await Scope(node, node.criteria).check(connection)
            except InvalidInput as error:
                raise SetupError(f"{where}.criteria: {error}") from None


async def relation_warnings(database: Database, root: TableNode, *, both_ways: bool = False) -> list[str]:
    """Raises as `check_relations`. A feed goes `both_ways`: from a changed row back to its entities."""
    await check_relations(database, root)
    warnings = []
    for node in root.below():
        assert node.parent
        warnings += await missing_index(database, node.shape, [far for _, far in node.by], node.name)
        if both_ways:
            near = [near for near, _ in node.by]
            warnings += await missing_index(database, node.parent.shape, near, node.name)
    return warnings


async def missing_index(database: Database, shape: Shape, columns: Sequence[Column], name: str) -> list[str]:
    async with database.connection() as connection:
        indexes = await leading_columns(connection, shape.table)
    names = [column.name for column in columns]
    if any(index and index[0] in names for index in indexes):
        return []
    return [
        f"No index serves {name}, so each look-up reads all of {shape.table.name}. "
        f"Run: CREATE INDEX CONCURRENTLY {_on(shape, names)}"
    ]


async def _check_comparable(connection: Connection, near: Column, far: Column, where: str) -> None:
    one, other = (comparable(cast_to(null(), each.type), each) for each in (near, far))
    remedy = "Relate columns of one type and collation."
    try:
        await Statement(select(one == other)).fetch(connection)
    except (asyncpg.UndefinedFunctionError, asyncpg.AmbiguousFunctionError):
        raise SetupError(
            f"{where}.by pairs {near.name}, a {near.type}, with {far.name}, a {far.type}. {remedy}"
        ) from None
    if len({near.collation, far.collation} - {None}) > 1:
        raise SetupError(f"{where}.by pairs {near.name} with {far.name}, whose collations differ. {remedy}")


def _on(shape: Shape, names: Sequence[str]) -> str:
    return f"ON {shape.table.name} ({', '.join(map(identifier, names))})"
