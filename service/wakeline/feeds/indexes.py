"""The indexes that keep a feed fast: those of the changelog, which it makes, and those of the table."""

from collections.abc import Iterable

from wakeline.changelog import Column, index_advice, index_by, leading_columns
from wakeline.database import Database
from wakeline.query import Shape

_ONE_SPELLING = ("integer", "bigint", "text", "uuid", "date", "enum")
"""Kinds whose equal values are equal as text, which is what the changelog indexes."""


async def index_changes(
    database: Database, shape: Shape, variables: Iterable[str], selectors: Iterable[str]
) -> bool:
    """Indexes changes by what the path gives, and by the selectors that the table has an index on.

    Returns whether it added any, which gives the table a new revision.
    """
    async with database.connection() as connection:
        leading = {index[0] for index in await leading_columns(connection, shape.table) if index}
    columns = [shape.columns[name] for name in selectors if name in shape.columns]
    wanted = [
        *_given(shape, variables),
        *(each for each in columns if each.name in leading and (each,) != shape.key),
    ]
    names = {each.name for each in wanted if each.kind in _ONE_SPELLING and each.deterministic}
    missing = names - shape.table.lookups.keys()
    if missing:
        await index_by(database, shape.table, missing)
    return bool(missing)


async def missing_indexes(database: Database, shape: Shape, variables: Iterable[str]) -> list[str]:
    """`variables` are the entity's own properties that the path gives."""
    async with database.connection() as connection:
        indexes = await leading_columns(connection, shape.table)
    given = [column.name for column in _given(shape, variables)]
    key = [name for name in shape.table.key if name not in given]
    needs = {}
    if given and not any(index and index[0] in given for index in indexes):
        needs["The path selects without an index"] = [*given, *key]
    if created := shape.moments.get("CREATED"):
        after_given = ([name for name in index if name not in given] for index in indexes)
        if not any(names[:1] == [created.name] for names in after_given):
            needs["No index serves the order by CREATED"] = [*given, created.name, *key]
    async with database.connection() as connection:
        return [
            f"{problem}, so each window reads the whole table. "
            f"Run: {await index_advice(connection, shape.table, names)}"
            for problem, names in needs.items()
        ]


def _given(shape: Shape, variables: Iterable[str]) -> list[Column]:
    return [column for name in variables for column in shape.columns_behind(name)]
