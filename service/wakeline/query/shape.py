"""A tracked table seen as entities: which column each name means, and how ids are made of the key."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

import sqlalchemy
from sqlalchemy import Text, func, quoted_name

from wakeline.changelog import Column, TrackedTable
from wakeline.database import constant
from wakeline.protocol import InvalidInput, SetupError
from wakeline.query.declarations import RESERVED, Entity
from wakeline.query.expressions import Row, Sql, stored_text

_MOMENTS = ("date", "timestamp", "timestamptz")
_SHORT = ("integer", "bigint", "uuid")
"""Kinds whose text is short and holds neither `_` nor `~`."""


class Shape:
    """It holds for one revision of the table, so whatever is derived from it may be cached by it."""

    def __init__(self, entity: Entity, table: TrackedTable) -> None:
        self.table = table
        self.entity = entity
        self.by_column_name = by_name = _column_names(table)
        self.key = tuple(by_name[name] for name in table.key)
        self.columns = _property_names(table, entity)
        """By property. `id` is among them only where that is the name of the whole key."""
        declared = {"CREATED": entity.created, "UPDATED": entity.updated}
        self.moments = {name: _moment(by_name, name, each, table) for name, each in declared.items() if each}
        """The columns behind CREATED and UPDATED, where the entity has them."""
        self.properties = tuple(dict.fromkeys(("id", *self.columns, "VERSION", *self.moments)))
        """What `io:output: true` shows, which is no computed property."""
        self.rows = sqlalchemy.table(
            quoted_name(table.table_name, True),
            *(sqlalchemy.column(quoted_name(name, True)) for name in by_name),
            schema=quoted_name(table.schema_name, True),
        )

    def has(self, name: str) -> bool:
        return name in self.columns or name in self.properties

    def renamed(self, properties: Iterable[str]) -> list[str]:
        """Warnings of former names, among these and among the columns that the entity names."""
        entity, columns = self.entity, self.by_column_name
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

    def name_of(self, column: Column) -> str:
        return next(name for name, each in self.columns.items() if each.name == column.name)

    def key_of(self, id: str) -> Sequence[str]:
        """The text of each column of the key."""
        if len(self.key) == 1:
            return (id,)
        parts = id.split("_")
        if len(parts) != len(self.key) or re.search("~(?![01])", id):
            raise InvalidInput(f"{id!r} is not an id of this collection.")
        return [part.replace("~1", "_").replace("~0", "~") for part in parts]

    def id_of(self, row: Row) -> Sql:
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


def _moment(columns: Mapping[str, Column], property: str, name: str, table: TrackedTable) -> Column:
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


class ColumnsByName(Mapping[str, Column]):
    """It lists today's names, and also finds a column by one that it was renamed from."""

    def __init__(self, present: dict[str, Column], former: dict[str, Column]) -> None:
        self._present = present
        self._all = former | present

    def __getitem__(self, name: str) -> Column:
        return self._all[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._present)

    def __len__(self) -> int:
        return len(self._present)

    def is_former(self, name: str) -> bool:
        return name in self._all and name not in self._present


def _column_names(table: TrackedTable) -> ColumnsByName:
    return ColumnsByName(
        {column.name: column for column in table.columns},
        {name: column for column in table.columns for name in column.former_names},
    )


def _property_names(table: TrackedTable, entity: Entity) -> ColumnsByName:
    """A column that `entity.properties` does not name goes by its own name, or `_name` if that is taken."""
    columns, declared = _column_names(table), entity.properties
    taken = {*declared, *entity.computed, *RESERVED}
    for property, name in declared.items():
        if property in RESERVED:
            raise SetupError(f"entity.properties cannot name {property}, which every entity has of its own.")
        if name not in columns:
            raise SetupError(
                f"entity.properties.{property} is {name}, which {table.name} lacks or excludes. "
                f"Its columns are: {', '.join(columns)}."
            )

    def free(name: str, column: Column) -> str:
        if name in taken and not (name == "id" and table.key == (column.name,)):
            while name in taken or name in list(columns):
                name = "_" + name
        return name

    present: dict[str, Column] = {}
    former: dict[str, Column] = {}
    for column in table.columns:
        if properties := [property for property, name in declared.items() if columns[name] is column]:
            present |= dict.fromkeys(properties, column)
        else:
            present[free(column.name, column)] = column
            former |= {free(name, column): column for name in column.former_names}
    former.pop("id", None)  # The key goes on being that, whatever its name.
    return ColumnsByName(present, former)
