"""A column's value in SQL, read from a row or from an image, and as clients see it. Both ways must agree."""

from typing import Any, Protocol, TypeAlias

import sqlalchemy
from msgspec.structs import replace
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Select,
    SelectBase,
    Text,
    bindparam,
    case,
    cast,
    extract,
    func,
    literal_column,
    null,
    select,
    true,
)
from sqlalchemy.types import UserDefinedType

from wakeline.changelog import Column, TrackedTable
from wakeline.database import constant

Sql: TypeAlias = ColumnElement[Any]
Shown: TypeAlias = tuple[Sql, bool]
"""An expression, and whether its text is JSON. That stays text, as it may nest too deep to decode."""


class Row(Protocol):
    """A table, a subquery or an `ImageRow`. `c` has its columns, by name."""

    @property
    def c(self) -> Any: ...


class _NamedType(UserDefinedType[Any]):
    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: Any) -> str:
        return self.name


def cast_to(value: Sql, type_name: str) -> Sql:
    return cast(value, _NamedType(type_name))


def json_parameter(name: str, type_name: str = "json") -> Sql:
    """It is sent as text. Lists travel so too, since asyncpg is slow to encode an array."""
    return cast_to(cast_to(bindparam(name, None), "text"), type_name)


def json_list(value: Sql) -> Sql:
    """An aggregate: the values, as the text of a JSON array."""
    return func.coalesce(cast(func.json_agg(value), Text), constant("[]"))


def from_text(text: Sql, column: Column, *, array: bool = False) -> Sql:
    """A value that a client wrote, in the column's type."""
    suffix = "[]" if array else ""
    value = cast_to(text, "text" + suffix)
    if column.monetary != "C":  # Money is written as the database does, whatever this transaction's setting.
        example = cast_to(null(), column.type + suffix)
        return func.wakeline.read_in_locale(cast(value, Text), example, constant(column.monetary))
    if column.kind != "timestamp":
        return cast_to(value, column.type + suffix)
    # Read as a timestamp, its offset would be dropped.
    in_utc = func.timezone(constant("UTC"), cast_to(func.unnest(value) if array else value, "timestamptz"))
    return func.array(inner(in_utc).scalar_subquery()) if array else in_utc


def from_stored_text(text: Sql, column: Column) -> Sql:
    """Undoes `stored_text`, as for a part of an id."""
    return from_text(text, replace(column, monetary="C"))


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


def is_text(column: Column) -> bool:
    return column.kind == "text" or column.type.rpartition(".")[2] in ("bpchar", "citext")


def has_spellings(column: Column) -> bool:
    """Whether equal values may read differently, as 1.0 and 1.00 do, or `a` and `A` in citext."""
    return column.kind in ("decimal", "other") or not column.deterministic


def spelling(value: Sql, column: Column) -> Sql:
    """A text that tells those apart, and casts back to the value. A cast would trim a `char(n)`."""
    return (stored_text(value, column) if column.type == "bpchar" else cast(value, Text)).collate("C")


def _text_in(image: Sql, column: Column) -> Sql:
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
        return _text_in(image, column)
    return collated(cast_to(_text_in(image, column), column.type), column.collation)


def whole_value_in(image: Sql, column: Column) -> Sql:
    """As `value_in`, with the items of an array. What `is_json` comes as jsonb."""
    if is_json(column):
        return func.nullif(json_in(image, column), constant("null"))
    if column.kind != "array":
        return value_in(image, column)
    items = sqlalchemy.column("items", _NamedType(column.type))
    record = func.jsonb_to_record(func.jsonb_build_object(constant("items"), json_in(image, column)))
    source = record.table_valued(items).render_derived(with_types=True)
    return collated(select(source.c["items"]).correlate_except(source).scalar_subquery(), column.collation)


def is_json(column: Column) -> bool:
    """An array of JSON counts too: in an image, it looks like an array of more dimensions."""
    return column.kind == "json" or column.element in ("json", "array")


def as_jsonb(value: Sql, column: Column) -> Sql:
    return cast_to(value, "jsonb") if column.type == "jsonb" else func.wakeline.jsonb_of(value)


def collated(value: Sql, collation: str | None) -> Sql:
    return value.op("collate", precedence=4)(literal_column(collation)) if collation else value


def lookup_of(table: TrackedTable, index: str, text: Sql) -> Sql:
    """What `lookups` holds for the changes into or out of a value. `index` is a slot, or a join."""
    return func.wakeline.lookup_of(constant(table.id), constant(index), text)


def epoch_milliseconds(moment: Sql) -> Sql:
    return case(
        (func.isfinite(moment), cast(func.floor(extract("epoch", moment) * constant(1000)), BigInteger))
    )


def shown_in_row(value: Sql, column: Column) -> Shown:
    if column.monetary != "C":
        return shown_as_json(as_jsonb(value, column), column)
    match column.kind:
        case "integer" | "boolean":
            return cast_to(value, column.type), False
        case "timestamp" | "timestamptz":
            return cast_to(value, "timestamptz"), False
        case "float":
            return cast(func.to_jsonb(value), Text), True
        case "json" | "array":
            return shown_as_json(as_jsonb(value, column), column)
    return stored_text(value, column), False


def shown_in_image(image: Sql, column: Column) -> Shown:
    if column.monetary != "C":
        return shown_as_json(json_in(image, column), column)
    match column.kind:
        case "integer" | "boolean":
            return value_in(image, column), False
        case "timestamp":
            return cast_to(_text_in(image, column), "timestamptz"), False
        case "float" | "json" | "array":
            return shown_as_json(json_in(image, column), column)
    return _text_in(image, column), False


def shown_as_json(value: Sql, column: Column) -> Shown:
    if column.monetary != "C":
        # A composite is read as jsonb, and only its declared type says where the money is.
        example = cast_to(null(), column.declared_type if column.type == "jsonb" else column.type)
        value = func.wakeline.respelled(value, example, constant("C"), constant(column.monetary))
    if (kind := column.element or column.kind) in ("bigint", "decimal", "timestamp"):
        value = func.wakeline.presented(value, constant(kind))
    return cast(value, Text), True


def json_text(value: Sql, column: Column) -> Sql:
    """The value as clients see it, as the text of its JSON. It is NULL for NULL."""
    shown, finished = shown_in_row(value, column)
    return cast(shown if finished or column.kind in ("integer", "boolean") else func.to_json(shown), Text)


def inner(*columns: Sql | FromClause) -> Select[Any]:
    """A subquery that reads the rows of the queries around it, however far out."""
    return select(*columns).correlate_except(None)


def fenced(query: Any) -> FromClause:
    """Run once for each row before it. OFFSET keeps the planner, whose statistics are stale, from joining."""
    whole: SelectBase = query.offset(constant(0))
    return whole.lateral()


def first_few(query: Select[Any], count: int) -> FromClause:
    """Of a query in the order of an index, however many rows it has.

    The limit is hidden in a subquery. A planner that expects fewer rows would otherwise fetch and sort all.
    """
    return query.limit(select(constant(count)).scalar_subquery()).lateral()


def chain(first: FromClause, *rest: FromClause) -> FromClause:
    for each in rest:
        first = first.join(each, true())
    return first


def one_row() -> FromClause:
    """For the left side of an outer join."""
    return select(constant(1)).subquery()
