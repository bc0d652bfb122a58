"""One comparison of criteria: which values it takes, and what it is in SQL."""

import operator
import re
from collections.abc import Sequence
from functools import lru_cache

import asyncpg
from sqlalchemy import Text, any_, bindparam, false, func, not_, or_, select
from sqlalchemy.dialects.postgresql import array

from wakeline.changelog import Column
from wakeline.database import Connection, Statement, constant
from wakeline.protocol import InvalidInput
from wakeline.query.criteria import Comparison
from wakeline.query.expressions import Sql, cast_to, collated, from_text, is_json, is_text, stored_text

ORDERINGS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}

# Postgres also takes "today", which would move a collection without any change, and guesses at 01/02/03.
_DATE = r"-?infinity|\d{4,}-\d\d-\d\d"
_SPELLINGS = {
    "date": (re.compile(_DATE + "( BC)?"), "a date such as 2024-12-31"),
    "timestamp": (re.compile(_DATE + "([T ].*)?", re.I), "a time such as 2024-12-31T18:30:00Z"),
    "timestamptz": (re.compile(_DATE + "([T ].*)?", re.I), "a time such as 2024-12-31T18:30:00Z"),
}
MOVING_TIMES = re.compile(r"\b(now|today|tomorrow|yesterday)\b", re.I)
_WITHOUT_OFFSET = re.compile(r"\d{4,}-\d\d-\d\d([T ][\d:.]+)?", re.I)
_SURELY_VALID = {
    "smallint": re.compile(r"\d{1,4}", re.ASCII),
    "integer": re.compile(r"\d{1,9}", re.ASCII),
    "bigint": re.compile(r"\d{1,18}", re.ASCII),
    "uuid": re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
}
"""The usual spellings of keys, by type. Postgres need not be asked about these."""
_MILLISECONDS = re.compile(r"-?\d{1,18}", re.ASCII)


def compared(comparison: Comparison, value: Sql, of: Column, given: Sql, cases: Sequence[Sql]) -> Sql:
    """`given` holds the comparison's values, and `cases` its `cases_of`."""
    present = texts_of(comparison)
    if comparison.operator == "search":
        return _holds_text(_searched_text(value, of), of, given, cases)
    if comparison.operator == "contains":
        return _has_item(value, of, given) if of.kind == "array" else _holds_text(value, of, given, cases)
    many = len(present) > 1
    left, right = value, from_text(given, of, array=many)
    if comparison.operator in ORDERINGS:
        return ORDERINGS[comparison.operator](left, right) if present else false()
    listed = (left == any_(right) if many else left == right) if present else false()
    if None in comparison.values:
        listed = or_(left.is_(None), listed)
    return listed if comparison.operator == "in" else not_(func.coalesce(listed, false()))


def texts_of(comparison: Comparison) -> list[str]:
    return [value for value in comparison.values if value is not None]


def with_offset(text: str, of: Column) -> str:
    """A time without an offset is in UTC, also inside a write, which runs in the database's own time zone."""
    is_time = (of.element or of.kind) in ("timestamp", "timestamptz")
    return f"{text} UTC" if is_time and _WITHOUT_OFFSET.fullmatch(text) else text


def cases_of(comparison: Comparison) -> tuple[str, ...]:
    """The value's letters beyond ASCII in upper and in lower case, which the locale C does not relate."""
    text = "".join(texts_of(comparison)) if comparison.operator in ("contains", "search") else ""
    pairs = {(each.upper(), each.lower()) for each in text if not each.isascii()}
    # The capital of ÿ or µ is not in Latin-1, which may be the database's encoding.
    plain = sorted(
        (upper, lower)
        for upper, lower in pairs
        if upper != lower and len(upper) == len(lower) == 1 and lower not in "ÿµ" and upper.lower() == lower
    )
    return tuple(map("".join, zip(*plain, strict=True)))


def _has_item(items: Sql, of: Column, text: Sql) -> Sql:
    return cast_to(items, of.type).bool_op("@>")(_array_of(text, of))


def _array_of(text: Sql, of: Column) -> Sql:
    item = cast_to(text, "text")
    if of.element == "timestamp":
        item = func.timezone(constant("UTC"), cast_to(item, "timestamptz"))
    return cast_to(array([item]), of.type) if of.monetary == "C" else from_text(array([item]), of)


def _searched_text(value: Sql, of: Column) -> Sql:
    if of.kind == "array":  # No word holds a space, so none is found across two items.
        return func.array_to_string(value, constant(" "))
    return value if is_text(of) else stored_text(value, of)


def _holds_text(value: Sql, of: Column, text: Sql, cases: Sequence[Sql]) -> Sql:
    """With ILIKE, which a trigram index serves."""
    pattern = cast_to(text, "text")
    for special in "\\%_":
        pattern = func.replace(pattern, constant(special), constant("\\" + special), type_=Text)
    whole = collated(cast_to(value, "text"), None if of.deterministic else '"default"')
    sides = [(whole, constant("%").concat(pattern).concat(constant("%")))]
    if cases:
        upper, lower = (cast_to(each, "text") for each in cases)
        sides.append((func.translate(whole, upper, lower), func.translate(sides[0][1], upper, lower)))
    return or_(*(left.bool_op("ilike")(right.self_group()) for left, right in sides))


def check_spelling(comparison: Comparison, of: Column, *, milliseconds: bool) -> None:
    name, contains = comparison.property, comparison.operator == "contains"
    if contains and not (is_text(of) or (of.kind == "array" and not is_json(of))):
        raise cannot_select(name, "=contains= takes a text, or an array of plain values")
    for text in texts_of(comparison):
        if "\0" in text:
            raise cannot_select(name, "no value holds a NUL character")
        if comparison.operator == "search":
            continue
        if milliseconds and not _MILLISECONDS.fullmatch(text):
            raise cannot_select(name, f"{text!r} is not a whole number of milliseconds since 1970")
        kind = (contains and of.element) or of.kind
        if kind == "json":
            raise cannot_select(name, "JSON can be compared with null alone")
        if kind == "array":
            raise cannot_select(name, "an array takes =contains=, or can be compared with null alone")
        if kind in _SPELLINGS and not _SPELLINGS[kind][0].fullmatch(text):
            raise cannot_select(name, f"{text!r} is not {_SPELLINGS[kind][1]}")
        if re.search("time|date|range", of.type) and kind != "enum" and MOVING_TIMES.search(text):
            raise cannot_select(name, f"{text!r} changes with the clock. Write the time out")


async def check_values(
    connection: Connection, name: str, of: Column, texts: Sequence[str], *, ordered: bool
) -> None:
    """Has Postgres read the texts as values of the type, and compare them for equality or for order."""
    # Any ASCII is a valid text. The database's encoding may lack other characters.
    if of.kind == "text" and all(map(str.isascii, texts)):
        return
    if of.type in _SURELY_VALID and all(map(_SURELY_VALID[of.type].fullmatch, texts)):
        return
    try:
        await _reading(of, ordered).fetch(connection, texts=texts)
    except asyncpg.UndefinedFunctionError:
        raise cannot_select(name, "its type cannot be compared in that way") from None
    except (asyncpg.DataError, asyncpg.PostgresSyntaxError) as error:
        raise cannot_select(name, error.args[0]) from None


@lru_cache(maxsize=256)
def _reading(column: Column, ordered: bool) -> Statement:
    text = func.unnest(cast_to(bindparam("texts"), "text[]")).column_valued()
    if column.kind == "array":
        return Statement(select(func.count(_has_item(_array_of(text, column), column, text))))
    value = from_text(text, column)
    return Statement(select(func.count(value < value if ordered else value == value)))


async def is_defined(connection: Connection, expression: Sql) -> bool:
    """Whether Postgres has its operator or function. If not, the transaction is lost."""
    try:
        await Statement(select(expression.is_(None))).fetch(connection)
    except (asyncpg.UndefinedFunctionError, asyncpg.AmbiguousFunctionError):
        return False
    return True


def cannot_select(name: str, reason: str) -> InvalidInput:
    return InvalidInput(f"Cannot select by {name}: {reason}.", details={"property": name})
