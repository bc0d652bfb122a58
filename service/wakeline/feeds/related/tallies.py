"""A tally: each group's totals at one cut. It moves to another by the candidates' old and new shares."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import asyncpg
import msgspec
from msgspec.json import decode, encode

from wakeline.changelog import Column
from wakeline.database import Connection, Database
from wakeline.feeds.related.cells import totals_anew, totals_moved
from wakeline.feeds.related.spans import Seals, Span
from wakeline.feeds.requests import Grouping
from wakeline.protocol import SetupError
from wakeline.query import (
    EntityNode,
    Property,
    RouteQuery,
    operand,
    rollup_column,
)

_BYTES_A_GROUP = 200


class Tally(NamedTuple):
    cut: Seals
    cells: str
    """As JSON, which only Postgres reads."""
    entries: dict[str, bytes]
    """Each group's part, by its id."""

    @property
    def size(self) -> int:
        return len(self.cells) + sum(_BYTES_A_GROUP + len(entry) for entry in self.entries.values())


def entry_columns(grouping: Grouping, root: EntityNode) -> dict[str, Column]:
    """What an entry holds beside its id and VERSION. Raises `SetupError` where the names do not fit."""
    columns = {name: _single(root, name, "query.group").column for name in grouping.group}
    for name, column in columns.items():
        if column.kind in ("json", "array"):
            raise SetupError(
                f"query.group: {name} holds JSON or an array. Group by a formula that picks one value."
            )
    for total in grouping.totals:
        key = f"query.totals.{total.name}"
        of = operand(_single(root, total.of or "id", key)).column
        try:
            columns[total.name] = rollup_column(total.function, of)
        except SetupError as error:
            raise SetupError(f"{key}: {error}") from None
    return columns


async def check_grouping(database: Database, grouping: Grouping, route: RouteQuery) -> None:
    """Raises `SetupError`, also for a type that Postgres cannot group or compare."""
    entry_columns(grouping, route.root)
    statement = route.select().statement(totals_anew, grouping, False)
    async with database.snapshot() as connection:
        try:
            await connection.prepare(statement.sql, name="")
        except asyncpg.UndefinedFunctionError as error:
            raise SetupError(
                f"query.group or query.totals names a value whose type does not allow that: {error.args[0]}. "
                "Name a formula that casts it."
            ) from None


async def read_tally(
    grouping: Grouping, most: int, connection: Connection, span: Span, *, by_tenant: bool
) -> Tally | None:
    """At the span's newer cut. `None` where it has more than `most` groups."""
    statement = span.selection.statement(totals_anew, grouping, by_tenant)
    return _tally(grouping, span, await statement.fetchrow(connection, most=most, **span.values))


async def move_tally(
    grouping: Grouping, most: int, connection: Connection, span: Span, tally: Tally, candidates: Sequence[str]
) -> Tally | None:
    """From the span's `old` to its `new`, which may be the earlier one."""
    values = {"cells": tally.cells, "ids": encode(candidates).decode(), "most": most, **span.values}
    return _tally(
        grouping, span, await span.selection.statement(totals_moved, grouping).fetchrow(connection, **values)
    )


def _tally(grouping: Grouping, span: Span, row: Any) -> Tally | None:
    if row is None:
        return None
    root, entries = span.selection.root, {}
    paths = [(*node.path, own) for node, own in map(root.find, grouping.group)]
    paths += [(total.name,) for total in grouping.totals]
    for identity, *values in decode(row["groups"], type=list[list[str]]):
        id = blake2b(identity.encode(), digest_size=12).hexdigest()
        entry: dict[str, Any] = {"id": id, "VERSION": 1}
        for (*relations, name), value in zip(paths, values, strict=True):
            within = entry
            for relation in relations:
                within = within.setdefault(relation, {})
            within[name] = msgspec.Raw(value)
        entries[id] = encode({"entry": entry})
    return Tally(span.new, row["cells"], entries)


def _single(root: EntityNode, name: str, key: str) -> Property:
    if root.property(name).many:
        raise SetupError(
            f"{key}: {name} has several values for each entity. Give one value a name under entity.computed, "
            f"as in NAME: {{ sum: {name} }}, and use that name here."
        )
    if root.find(name)[1] == "VERSION":
        raise SetupError(f"{key}: VERSION counts writes, and nothing can be computed from it. Use a column.")
    return root.property(name)
