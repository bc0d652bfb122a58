"""What a feed's entries hold, for a client that keeps them in typed columns and shows its writes in them."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wakeline.changelog import Column, Kind
from wakeline.database import Database
from wakeline.query import EntityNode

_FRESH_SECONDS = 60
# An index names the columns in its expressions, as in lower(email), only by depending on them.
_UNIQUE_COLUMNS = """
    select array(
        select attname::text from pg_attribute
        where attrelid = indrelid and attnum > 0 and (
            attnum = any((indkey::int2[])[:indnkeyatts - 1]) or indexprs is not null and attnum in (
                select refobjsubid from pg_depend
                where classid = 'pg_class'::regclass and objid = indexrelid and refobjid = indrelid
            )
        )
        order by attnum
    )
    from pg_index where indrelid = to_regclass($1) and indisunique order by indexrelid
"""
_MONEY_DECIMALS = (
    "select scale(0::money::numeric) from set_config('lc_monetary', wakeline.monetary_locale(), true)"
)


class CatalogFacts(NamedTuple):
    unique_keys: list[list[str]]
    """The properties of each."""
    money_decimals: int


class CatalogReader:
    """For one feed. A new index gives a table no new revision, so the facts are read now and then."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: tuple[EntityNode, CatalogFacts] | None = None
        self._stale_at = 0.0

    async def facts(self, root: EntityNode) -> CatalogFacts:
        if not self._known or self._known[0] is not root or time.monotonic() > self._stale_at:
            self._stale_at = time.monotonic() + _FRESH_SECONDS
            async with self._database.connection() as connection:
                rows = await connection.fetch(_UNIQUE_COLUMNS, root.shape.table.quoted)
                decimals = await connection.fetchval(_MONEY_DECIMALS)
            names = {column.name: name for name, column in root.shape.columns.items()}
            keys = [[names[each] for each in columns if each in names] for (columns,) in rows]
            self._known = root, CatalogFacts(keys, decimals)
        return self._known[1]


def describe_output(root: EntityNode, output: Sequence[str], facts: CatalogFacts) -> dict[str, object]:
    shape = root.shape
    properties: dict[str, Kind] = {}
    types: dict[str, str] = {}
    nested: dict[str, object] = {}
    for name, branch in root.nested(output).items():
        if branch:
            properties[name] = "json"
            joining = {"many": branch.node.many, "on": _joined_on(root, branch.node, output)}
            nested[name] = joining | describe_output(branch.node, branch.output, facts)
        else:
            is_key = name == "id" and len(shape.key) == 1
            column = shape.key[0] if is_key else root.property(name).column
            properties[name], types[name] = column.kind, _type_of(column, facts)
    shown = {shape.columns[name]: name for name in output if name in shape.columns}
    key = [shown[column] for column in shape.key] if shown.keys() >= set(shape.key) else []
    return {"properties": properties, "key": key, "types": types, "entity": root.component, "nested": nested}


def describe_groups(
    columns: Mapping[str, Column], root: EntityNode, facts: CatalogFacts
) -> dict[str, object]:
    """Of totals, whose entries have these columns."""
    properties: dict[str, Kind] = {"id": "text", "VERSION": "integer"}
    for name, column in columns.items():
        properties |= {name: column.kind} if root.is_own(name) else {name.partition(".")[0]: "json"}
    types = {name: _type_of(column, facts) for name, column in columns.items() if root.is_own(name)}
    return {"properties": properties, "key": [], "types": types}


def _type_of(column: Column, facts: CatalogFacts) -> str:
    """With its modifiers, as `numeric(10,2)`. A domain goes by the type beneath it, without any."""
    if column.type == "money":  # Its text alone cannot tell whether 1.000 is one or a thousand.
        return f"money({facts.money_decimals})"
    return column.declared_type if "(" in column.declared_type else column.type


def _joined_on(parent: EntityNode, child: EntityNode, output: Sequence[str]) -> Mapping[str, str]:
    """Each property of the related rows, with the parent's that it equals. It is empty if one has no name."""
    ours, theirs = ({c.name: name for name, c in node.shape.columns.items()} for node in (parent, child))
    if len(key := parent.shape.key) == 1 and ours.get(key[0].name) not in output:
        ours[key[0].name] = "id"
    if not all(mine.name in ours and other.name in theirs for mine, other in child.by):
        return {}
    return {theirs[other.name]: ours[mine.name] for mine, other in child.by}
