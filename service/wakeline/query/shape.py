"""A tracked table seen as entities: their properties and their ids."""

import re
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import filterfalse

import sqlalchemy
from msgspec import Struct
from sqlalchemy import Text, func, quoted_name

from wakeline.changelog import Column, TrackedTable
from wakeline.database import constant
from wakeline.protocol import InvalidInput, SetupError
from wakeline.query.criteria import Criteria, comparisons_of
from wakeline.query.expressions import Sql, stored_text
from wakeline.query.names import Names, column_names, property_names

_MOMENTS = ("date", "timestamp", "timestamptz")
_SHORT = ("integer", "bigint", "uuid")
"""Kinds whose text is short and holds neither `_` nor `~`."""


class Relation(Struct, frozen=True, kw_only=True):
    """Either `one` or `many` names the component at the far side."""

    one: str | None = None
    many: str | None = None
    by: dict[str, str]
    """This table's columns, each with that table's."""
    criteria: str = ""


class Entity(Struct, frozen=True, kw_only=True):
    """The table behind a component, named as in SQL, and the columns behind CREATED and UPDATED."""

    table: str
    created: str | None = None
    updated: str | None = None
    properties: dict[str, str] = {}
    """Each with the column that is served under its name."""
    relations: dict[str, Relation] = {}

    def __hash__(self) -> int:
        return hash(self.table)


class Shape:
    """It holds for one revision of the table, so whatever is derived from it may be cached by it."""

    def __init__(self, entity: Entity, table: TrackedTable) -> None:
        self.table = table
        self._entity = entity
        self.by_column_name = by_name = column_names(table)
        self.key = tuple(by_name[name] for name in table.key)
        self.columns = property_names(table, entity.properties)
        """By property. `id` is among them only where that is the name of the whole key."""
        declared = {"CREATED": entity.created, "UPDATED": entity.updated}
        self.moments = {name: _moment(by_name, name, each, table) for name, each in declared.items() if each}
        """The columns behind CREATED and UPDATED, where the entity has them."""
        self.properties = tuple(dict.fromkeys(("id", *self.columns, "VERSION", *self.moments)))
        self.rows = sqlalchemy.table(
            quoted_name(table.table_name, True),
            *(sqlalchemy.column(quoted_name(name, True)) for name in by_name),
            schema=quoted_name(table.schema_name, True),
        )

    def has(self, name: str) -> bool:
        return name in self.columns or name in self.properties

    def require(self, properties: Iterable[str], where: str) -> None:
        """`where` is the manifest's key that names them."""
        table, relations = self.table.name, self._entity.relations
        for name in filterfalse(self.has, properties):
            if name in ("CREATED", "UPDATED"):
                raise SetupError(f"{where} names {name}. Name the column behind it as entity.{name.lower()}.")
            if name in relations:
                raise SetupError(
                    f"{where} names the relation {name}. Name its properties, such as {name}.id."
                )
            if "." in name:
                known = f"It has: {', '.join(relations)}. " if relations else ""
                raise SetupError(
                    f"{where} names {name}, and {table} has no relation {name.partition('.')[0]}. "
                    f"{known}Declare it under entity.relations."
                )
            raise SetupError(
                f"{where} names {name}, which {table} lacks or excludes. "
                f"Its properties are: {', '.join(self.properties)}."
            )

    def renamed(self, properties: Iterable[str]) -> list[str]:
        """Warnings of former names, among these and among the columns that the entity names."""
        entity, columns = self._entity, self.by_column_name
        named = filter(None, (entity.created, entity.updated, *entity.properties.values()))
        return [
            *(
                f"entity names the column {name}, which has been renamed. Write {columns[name].name} instead."
                for name in named
                if columns.is_former(name)
            ),
            *(
                f"{name} has been renamed to {self.columns[name].name}, and is served under its former name. "
                f"To keep it so, declare entity.properties: {{ {name}: {self.columns[name].name} }}."
                for name in sorted(set(properties))
                if self.columns.is_former(name)
            ),
        ]

    def columns_behind(self, name: str) -> tuple[Column, ...]:
        if name in ("id", "VERSION"):
            return self.key
        return (self.moments.get(name) or self.columns[name],)

    def order_stamps(self, criteria: Criteria) -> list[str]:
        """They stand for the collations that decide what matches. One that never changed has none."""
        return [
            column.order_stamp
            for each in comparisons_of(criteria)
            for column in self.columns_behind(each.property)
            if column.order_stamp
            and not (each.operator in ("in", "out") and column.kind == "text" and column.deterministic)
        ]

    def key_of(self, id: str) -> Sequence[str]:
        """The text of each column of the key."""
        if len(self.key) == 1:
            return (id,)
        parts = id.split("_")
        if len(parts) != len(self.key) or re.search("~(?![01])", id):
            raise InvalidInput(f"{id!r} is not an id of this collection.")
        return [part.replace("~1", "_").replace("~0", "~") for part in parts]

    def id_of(self, row: sqlalchemy.FromClause) -> Sql:
        """Equal to what the changelog's `id_of` makes of the row's image."""
        parts = [stored_text(row.c[column.name], column).collate("C") for column in self.key]
        if len(parts) == 1:
            return parts[0]
        escaped = [
            part if c.kind in _SHORT else _escaped(part) for part, c in zip(parts, self.key, strict=True)
        ]
        return reduce(lambda left, right: left.concat(constant("_")).concat(right), escaped)

    @property
    def has_short_ids(self) -> bool:
        """Then an entity is the table's id, a colon and the id, all in ASCII."""
        return all(column.kind in _SHORT for column in self.key) and len(self.key) < 20

    def entity_of(self, id: Sql) -> Sql:
        """What the changes of the entity with this id are indexed by."""
        if self.has_short_ids:
            return constant(f"{self.table.id}:").op("||", return_type=Text)(id)  # Saves a call for each row.
        return func.wakeline.entity_of(constant(self.table.id), id, type_=Text).collate("C")


def _moment(columns: Names, property: str, name: str, table: TrackedTable) -> Column:
    if name not in columns or columns[name].kind not in _MOMENTS:
        fitting = ", ".join(each for each, column in columns.items() if column.kind in _MOMENTS) or "none"
        raise SetupError(
            f"entity.{property.lower()} is {name}, which is no date or timestamp column of {table.name}. "
            f"It has: {fitting}."
        )
    return columns[name]


def _escaped(text: Sql) -> Sql:
    tildes = func.replace(text, constant("~"), constant("~0"))
    return func.replace(tildes, constant("_"), constant("~1"), type_=Text)
