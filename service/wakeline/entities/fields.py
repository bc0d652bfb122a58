"""The columns that a caller may write, under the names that the caller knows."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from msgspec import Struct

from wakeline.changelog import Column
from wakeline.query import Shape


class Field(Struct, frozen=True):
    property: str
    column: Column
    key: bool = False


Values: TypeAlias = dict[Field, Any]


def fields_of(shape: Shape, input: Sequence[str]) -> dict[str, Field]:
    """By the column's name. Each goes by what `input` calls it; else a key of one column goes by `id`."""
    names = {column.name: name for name, column in shape.columns.items()}
    if len(shape.key) == 1:
        names[shape.key[0].name] = "id"
    names |= {shape.columns[name].name: name for name in input if name in shape.columns}
    return {each.name: Field(names[each.name], each, each in shape.key) for each in shape.columns.values()}
