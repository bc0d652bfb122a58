"""Criteria as SQL. One predicate is made for rows and for images, so windows and changes agree."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, assert_never

import asyncpg
from sqlalchemy import FromClause, and_, any_, bindparam, false, func, not_, or_, select, true

from wakeline.changelog.expressions import (
    Sql,
    cast_to,
    comparable,
    epoch_milliseconds,
    from_text,
    stored_text,
    value_in,
)
from wakeline.changelog.shape import Shape
from wakeline.changelog.tracked import Column
from wakeline.criteria import AllOf, AnyOf, Comparison, Criteria, comparisons_of
from wakeline.database import Connection, Statement
from wakeline.protocol import InvalidInput

_ORDERINGS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}

# Postgres also takes "today", which would move a collection without any change, and guesses at 01/02/03.
_DATE = r"-?infinity|\d{4,}-\d\d-\d\d"
_SPELLINGS = {
    "date": (re.compile(_DATE + "( BC)?"), "a date such as 2024-12-31"),
    "timestamp": (re.compile(_DATE + "([T ].*)?", re.I), "a time such as 2024-12-31T18:30:00Z"),
    "timestamptz": (re.compile(_DATE + "([T ].*)?", re.I), "a time such as 2024-12-31T18:30:00Z"),
}
_MOVING = re.compile(r"\b(now|today|tomorrow|yesterday)\b", re.I)
_MILLISECONDS = re.compile(r"-?\d{1,18}", re.ASCII)


class Predicate:
    """Statements that use it take `values`. Predicates with one `form` can share their statements."""

    def __init__(self, shape: Shape, criteria: Criteria) -> None:
        self._shape = shape
        self._criteria = self._resolved(criteria)
        self.form = _form(self._criteria)
        self.values: dict[str, Any] = {}
        self.columns: list[Column] = []
        self.equalities: dict[str, tuple[Column, str]] = {}
        """The columns in which all that match have one value, each with its key in `values`."""
        required = set(map(id, _required(self._criteria)))
        for number, comparison in enumerate(comparisons_of(self._criteria)):
            self.columns += shape.columns_behind(comparison.property)
            if present := _present(comparison):
                self.values[f"v{number}"] = present[0] if len(present) == 1 else present
                column = shape.columns.get(comparison.property)
                if (
                    column
                    and id(comparison) in required
                    and comparison.operator == "in"
                    and len(comparison.values) == 1
                ):
                    self.equalities.setdefault(column.name, (column, f"v{number}"))

    def on_row(self, row: FromClause) -> Sql:
        """Like any condition it may be NULL, which counts as false."""

        def read(column: Column) -> Sql:
            if column.kind == "json":  # An image cannot tell JSON's null from SQL's.
                return stored_text(func.wakeline.jsonb_of(row.c[column.name]), column)
            return comparable(row.c[column.name], column)

        return self._sql(self._criteria, read, count())

    def on_image(self, image: Sql) -> Sql:
        """True or false, and false for the missing image of a deleted entity."""
        matches = self._sql(self._criteria, lambda column: value_in(image, column), count())
        return (
            and_(image.is_not(None), func.coalesce(matches, false())) if self.columns else image.is_not(None)
        )

    def equality(self, name: str) -> tuple[Column, Sql]:
        """The column and the value of one of `equalities`."""
        column, key = self.equalities[name]
        return column, from_text(bindparam(key, None), column)

    async def check(self, connection: Connection) -> None:
        """Has Postgres read every value, which a query does only when it meets a row."""
        values: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
        for each in comparisons_of(self._criteria):
            column = self._shape.columns.get(each.property)
            if column and column.kind != "text" and _present(each):
                values[each.property, each.operator in _ORDERINGS] += _present(each)
        for (name, ordered), texts in values.items():
            value = func.unnest(
                from_text(bindparam("texts"), self._shape.columns[name], array=True)
            ).column_valued()
            try:
                await Statement(select(func.count(value < value if ordered else value == value))).fetch(
                    connection, texts=texts
                )
            except asyncpg.UndefinedFunctionError:
                raise _invalid(name, "its type cannot be compared in that way") from None
            except (asyncpg.DataError, asyncpg.PostgresSyntaxError) as error:
                raise _invalid(name, error.args[0]) from None

    def _resolved(self, criteria: Criteria) -> Criteria:
        """With `id` turned into the columns of the key."""
        if not isinstance(criteria, Comparison):
            return type(criteria)(tuple(self._resolved(term) for term in criteria.terms))
        shape, name = self._shape, criteria.property
        if name not in shape.properties or name == "VERSION":
            raise _invalid(name, "criteria cannot use it")
        if name == "id":
            names = [
                next(each for each in shape.columns if shape.columns[each] is part) for part in shape.key
            ]
            keys = [shape.key_of(id) for id in _present(criteria)]
            resolved = _on_key(names, criteria, keys)
        else:
            resolved = criteria
        for each in comparisons_of(resolved):
            for text in _present(each):
                _check_spelling(each.property, shape.columns.get(each.property), text)
        return resolved

    def _sql(self, criteria: Criteria, read: Callable[[Column], Sql], numbers: Iterator[int]) -> Sql:
        match criteria:
            case AllOf(terms):
                return and_(true(), *(self._sql(term, read, numbers) for term in terms))
            case AnyOf(terms):
                return or_(false(), *(self._sql(term, read, numbers) for term in terms))
            case Comparison():
                return self._compared(criteria, read, f"v{next(numbers)}")
        assert_never(criteria)

    def _compared(self, comparison: Comparison, read: Callable[[Column], Sql], name: str) -> Sql:
        (column,) = self._shape.columns_behind(comparison.property)
        present = _present(comparison)
        given: Sql = bindparam(name, None)
        many = len(present) > 1
        if comparison.property in self._shape.moments:
            left = epoch_milliseconds(read(column))
            right = cast_to(cast_to(given, "text" + "[]" * many), "bigint" + "[]" * many)
        else:
            left, right = read(column), from_text(given, column, array=many)
        if comparison.operator in _ORDERINGS:
            return _ORDERINGS[comparison.operator](left, right) if present else false()
        listed = (left == any_(right) if many else left == right) if present else false()
        if None in comparison.values:
            listed = or_(left.is_(None), listed)
        return listed if comparison.operator == "in" else not_(func.coalesce(listed, false()))


def _present(comparison: Comparison) -> list[str]:
    return [value for value in comparison.values if value is not None]


def _required(criteria: Criteria) -> Iterator[Comparison]:
    if isinstance(criteria, Comparison):
        yield criteria
    elif isinstance(criteria, AllOf) or len(criteria.terms) == 1:
        for term in criteria.terms:
            yield from _required(term)


def _form(criteria: Criteria) -> tuple[Any, ...]:
    if isinstance(criteria, Comparison):
        return criteria.property, criteria.operator, min(len(_present(criteria)), 2), None in criteria.values
    return type(criteria), *map(_form, criteria.terms)


def _on_key(names: list[str], comparison: Comparison, keys: list[Sequence[str]]) -> Criteria:
    kind = comparison.operator
    if len(names) == 1:
        return Comparison(names[0], kind, comparison.values)

    def parts(key: Sequence[str], how: Any) -> tuple[Comparison, ...]:
        return tuple(Comparison(name, how, (part,)) for name, part in zip(names, key, strict=True))

    if kind == "in":
        return AnyOf(tuple(AllOf(parts(key, "in")) for key in keys))
    if kind == "out":
        return AllOf(tuple(AnyOf(parts(key, "out")) for key in keys))
    strictly = "lt" if kind in ("lt", "le") else "gt"
    return AnyOf(
        tuple(
            AllOf((*parts(key, "in")[:n], parts(key, strictly if n < len(names) - 1 else kind)[n]))
            for key in keys
            for n in range(len(names))
        )
    )


def _check_spelling(name: str, column: Column | None, text: str) -> None:
    if "\0" in text:
        raise _invalid(name, "no value holds a NUL character")
    if column is None:
        if not _MILLISECONDS.fullmatch(text):
            raise _invalid(name, f"{text!r} is not a whole number of milliseconds since 1970")
    elif column.kind in ("json", "array"):
        raise _invalid(name, "JSON and arrays can be compared with null alone")
    elif column.kind in _SPELLINGS and not _SPELLINGS[column.kind][0].fullmatch(text):
        raise _invalid(name, f"{text!r} is not {_SPELLINGS[column.kind][1]}")
    elif re.search("time|date|range", column.type) and column.kind != "enum" and _MOVING.search(text):
        raise _invalid(name, f"{text!r} changes with the clock. Write the time out")


def _invalid(name: str, reason: str) -> InvalidInput:
    return InvalidInput(f"Cannot select by {name}: {reason}.", details={"property": name})
