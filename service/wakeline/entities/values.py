"""The values that a caller writes, checked against their columns.

Postgres has the last word on every value. What is checked here is what it would take and get wrong:
`true` for a text, `01/02/2024` for a date, an offset on a timestamp that keeps no zone, or a number that it
would round without a word.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import MAX_PREC, Context, Decimal
from functools import cache
from math import isfinite
from typing import Any, TypeAlias
from uuid import UUID

from msgspec import Struct

from wakeline.changelog import Column, Kind
from wakeline.protocol import SchemaViolation
from wakeline.query import Shape

NUMBER = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?$"
BOUNDS = {"smallint": 2**15, "integer": 2**31, "bigint": 2**63}
"""A whole number of the type lies from minus this up to just below it."""

_EXACT = Context(prec=MAX_PREC)
_MOST_DIGITS = 1000
# Binary arithmetic leaves 0.30000000000000004 for 0.3. So many places past the scale, digits are such dust.
_DUST_PLACES = 9
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_EXPECTED = {
    "integer": "a whole number",
    "bigint": 'a whole number, or a string such as "12"',
    "decimal": 'a number, or a string such as "12.50"',
    "float": "a number",
    "boolean": "true or false",
    "date": "a date such as 2024-12-31",
    "timestamp": "a time such as 2024-12-31T18:30:00Z",
    "timestamptz": "a time such as 2024-12-31T18:30:00Z",
    "array": "a list",
}


class Field(Struct, frozen=True):
    """A column that a caller may write, under the name that the caller knows."""

    property: str
    column: Column
    key: bool = False

    def may_be_serial(self) -> bool:
        return self.column.has_default and self.column.kind in ("integer", "bigint")


Values: TypeAlias = dict[Field, Any]


def fields_of(shape: Shape, input: Sequence[str]) -> dict[str, Field]:
    """By the column's name. Each goes by what `input` calls it; else a key of one column goes by `id`."""
    names = {column.name: name for name, column in shape.columns.items()}
    if len(shape.key) == 1:
        names[shape.key[0].name] = "id"
    names |= {shape.columns[name].name: name for name in input if name in shape.columns}
    return {each.name: Field(names[each.name], each, each in shape.key) for each in shape.columns.values()}


def checked_value(name: str, value: Any, column: Column) -> Any:
    """The value as `jsonb_to_record` should read it."""
    try:
        if value is None and not column.nullable:
            raise ValueError("must not be null")
        if name == "id" and isinstance(value, str) and column.kind in ("integer", "float", "boolean"):
            return value  # An id is a string, whatever the type of the key.
        return _converted(value, column.kind, column)
    except ValueError as error:
        raise wrong_property(name, str(error)) from None


def wrong_property(name: str, reason: str) -> SchemaViolation:
    return SchemaViolation(f"The property {name} {reason}.", details={"property": name})


def _converted(value: Any, kind: Kind, column: Column) -> Any:
    match kind, value:
        case "json", dict() if column.type.removesuffix("[]").rpartition(".")[2] == "hstore":
            return ", ".join(f"{_in_hstore(key)}=>{_in_hstore(item)}" for key, item in value.items())
        case (_, None) | ("json", _) | ("boolean", bool()) | ("text" | "uuid" | "other", str()):
            return value
        case _, date() | UUID():  # This and a float come from an operation, and never from a body.
            return _converted(str(value), kind, column)
        case _, float():
            return _converted(Decimal(repr(value)) if isfinite(value) else str(Decimal(value)), kind, column)
        case "array", list() if element := column.element:
            nests = element != "json"
            return [
                _converted(item, kind if nests and isinstance(item, list) else element, column)
                for item in value
            ]
        case "other", int() if column.type.removesuffix("[]") == "money" and not isinstance(value, bool):
            return str(value)
        case "enum", str():
            if column.labels and value not in column.labels:
                raise ValueError(f"must be one of {', '.join(column.labels)}")
            return value
        case "integer" | "bigint" | "decimal" | "float", int() | Decimal() if not isinstance(value, bool):
            return fit_number(Decimal(value), column)
        case "bigint" | "decimal", str() if re.fullmatch(NUMBER, value):
            return fit_number(Decimal(value), column)
        case "decimal" | "float", str() if value in _NOT_FINITE:
            return value
        case "date" | "timestamp" | "timestamptz", "infinity" | "-infinity":
            return value
        case "date", str() if _DATE.fullmatch(value):
            with suppress(ValueError):
                return date.fromisoformat(value).isoformat()
        case "timestamp" | "timestamptz", str() if _DATE.match(value):
            with suppress(ValueError, OverflowError):
                moment = datetime.fromisoformat(value.upper())
                return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
    raise ValueError(f"must be {_EXPECTED.get(kind, 'a string')}")


def fit_number(number: Decimal, column: Column) -> str:
    """The text to hand to Postgres. Raises `ValueError` if the column cannot hold the number."""
    if abs(number.adjusted()) > _MOST_DIGITS:
        raise ValueError(f"is out of range for {column.type}")
    if bound := BOUNDS.get(column.type.removesuffix("[]")):
        if not -bound <= number < bound:
            raise ValueError(f"is out of range. It must be from {-bound} to {bound - 1}")
        if number != int(number):
            raise ValueError("is not a whole number")
        return str(int(number))
    scale = _scale(column.declared_type)
    return str(number) if scale is None else fit_places(number, scale)


def fit_places(number: Decimal, places: int) -> str:
    rounded = _EXACT.quantize(number, Decimal(1).scaleb(-places))
    if rounded != number and _EXACT.subtract(number, rounded).adjusted() >= -places - _DUST_PLACES:
        raise ValueError(f"has more decimal places than the {places} that are kept. Round it")
    return str(number)


@cache
def _scale(declared_type: str) -> int | None:
    found = re.match(r"numeric\(\d+,(-?\d+)\)", declared_type)
    return int(found[1]) if found else None


def _in_hstore(text: Any) -> str:
    """A feed shows an hstore as an object, which its type cannot read."""
    if text is None:
        return "NULL"
    if not isinstance(text, str):
        raise ValueError("must be an object of strings and nulls")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
