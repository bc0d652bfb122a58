"""A column's value in SQL, read from a row or from an image. Both ways must agree."""

from typing import Any, TypeAlias

from sqlalchemy import BigInteger, ColumnElement, Text, case, cast, extract, func, literal_column
from sqlalchemy.types import UserDefinedType

from wakeline.changelog import Column, TrackedTable
from wakeline.database import constant

Sql: TypeAlias = ColumnElement[Any]


class _NamedType(UserDefinedType[Any]):
    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: Any) -> str:
        return self.name


def cast_to(value: Sql, type_name: str) -> Sql:
    return cast(value, _NamedType(type_name))


def from_text(text: Sql, column: Column, *, array: bool = False) -> Sql:
    """A value that a client wrote, in the column's type."""
    suffix = "[]" if array else ""
    value = cast_to(text, "text" + suffix)
    if column.kind == "timestamp":  # Read as it is, its offset would be dropped.
        value = cast_to(value, "timestamptz" + suffix)
    return cast_to(value, column.type + suffix)


def comparable(value: Sql, column: Column) -> Sql:
    """A domain over an enum has no operators of its own."""
    return cast_to(value, column.type) if column.kind == "enum" else value


def stored_text(value: Sql, column: Column) -> Sql:
    """The text that an image holds for a value."""
    if column.kind in ("integer", "bigint", "decimal", "boolean", "text", "uuid", "date", "enum"):
        return cast(value, Text)
    if column.kind in ("timestamp", "timestamptz"):
        return func.btrim(cast(func.to_json(value), Text), constant('"'))
    return func.to_jsonb(value).op("#>>", return_type=Text)(constant("{}"))


def text_in(image: Sql, column: Column) -> Sql:
    if column.missing is None and not column.oversized:
        return image.op("->>", return_type=Text)(constant(column.slot))
    return json_in(image, column).op("#>>", return_type=Text)(constant("{}"))


def json_in(image: Sql, column: Column) -> Sql:
    value: Sql = image.op("->")(constant(column.slot))
    if column.missing is not None:
        value = func.coalesce(value, case((image.is_not(None), cast_to(constant(column.missing), "jsonb"))))
    return func.wakeline.checked(value) if column.oversized else value


def value_in(image: Sql, column: Column) -> Sql:
    """With the column's type and collation. Of an array or JSON, it tells only whether it is NULL."""
    if column.kind in ("json", "array"):
        return text_in(image, column)
    value = cast_to(text_in(image, column), column.type)
    return value.op("collate", precedence=4)(literal_column(column.collation)) if column.collation else value


def lookup_of(table: TrackedTable, column: Column, text: Sql) -> Sql:
    """What `lookups` holds for the changes into or out of the value that is stored as this text."""
    return func.wakeline.lookup_of(constant(table.id), constant(column.slot), text)


def epoch_milliseconds(moment: Sql) -> Sql:
    return case(
        (func.isfinite(moment), cast(func.floor(extract("epoch", moment) * constant(1000)), BigInteger))
    )
