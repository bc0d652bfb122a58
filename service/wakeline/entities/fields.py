"""The columns that a caller may write, under the names that the caller knows."""

from collections.abc import Container

from msgspec import Struct

from wakeline.changelog import Column, Shape


class Field(Struct, frozen=True):
    property: str
    column: Column
    key: bool = False


def fields_of(shape: Shape, input: Container[str]) -> dict[str, Field]:
    """By property. A key of one column goes by `id`, unless `input` has it under its own name."""
    return {
        name: Field(
            "id" if shape.key == (column,) and name not in input else name, column, column in shape.key
        )
        for name, column in shape.columns.items()
    }
