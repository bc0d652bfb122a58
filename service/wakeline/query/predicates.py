"""Criteria as SQL. One predicate is made for rows and for images, so windows and changes agree."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, TypeAlias, assert_never

import asyncpg
from sqlalchemy import FromClause, and_, bindparam, false, func, or_, select, true
from sqlalchemy.types import NullType

from wakeline.changelog import Column
from wakeline.database import Connection, Statement
from wakeline.query.comparisons import (
    ORDERINGS,
    array_of,
    cannot_select,
    cases_of,
    check_spelling,
    compared,
    has_item,
    operand_in,
    texts_of,
)
from wakeline.query.criteria import AllOf, AnyOf, Comparison, Criteria, comparisons_of, required_of
from wakeline.query.expressions import Sql, cast_to, comparable, from_text, stored_text
from wakeline.query.shape import Shape

_Read: TypeAlias = Callable[[Column, Comparison], Sql]


class Predicate:
    """Statements that use it take `values`. Predicates with one `form` can share their statements."""

    def __init__(self, shape: Shape, criteria: Criteria, prefix: str = "v", *, fixed: bool = False) -> None:
        """`prefix` begins the keys of `values`, so that one statement can hold several predicates.

        `fixed` values are the same for every request, so statements hold them and take none.
        """
        self._shape = shape
        self._prefix = prefix
        self._fixed = fixed
        self._criteria = self._resolved(criteria)
        self.form = _form(self._criteria)
        self.values: dict[str, Any] = {}
        self.columns: list[Column] = []
        self.equalities: dict[str, tuple[Column, str]] = {}
        """The columns in which all that match have one value, each with its key in `values`."""
        required = set(map(id, required_of(self._criteria)))
        for number, comparison in enumerate(comparisons_of(self._criteria)):
            self.columns += shape.columns_behind(comparison.property)
            if present := texts_of(comparison):
                self.values[f"{prefix}{number}"] = present[0] if len(present) == 1 else present
                self.values |= {f"{prefix}{number}c{n}": each for n, each in enumerate(cases_of(comparison))}
                column = shape.columns.get(comparison.property)
                if (
                    column
                    and id(comparison) in required
                    and comparison.operator == "in"
                    and len(comparison.values) == 1
                ):
                    self.equalities.setdefault(column.name, (column, f"{prefix}{number}"))

    def on_row(self, row: FromClause) -> Sql:
        """Like any condition it may be NULL, which counts as false."""

        def read(column: Column, _: Comparison) -> Sql:
            if column.kind == "json":  # An image cannot tell JSON's null from SQL's.
                return stored_text(func.wakeline.jsonb_of(row.c[column.name]), column)
            return comparable(row.c[column.name], column)

        return self._sql(self._criteria, read, count())

    def on_image(self, image: Sql) -> Sql:
        """True or false, and false for the missing image of a deleted entity."""
        matches = self._sql(self._criteria, lambda column, each: operand_in(image, column, each), count())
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
            column, texts = self._shape.columns.get(each.property), texts_of(each)
            # The database's encoding may lack a character.
            if column and texts and not (column.kind == "text" and all(map(str.isascii, texts))):
                values[each.property, each.operator in ORDERINGS] += texts
        for (name, ordered), texts in values.items():
            try:
                await _reading(self._shape.columns[name], ordered).fetch(connection, texts=texts)
            except asyncpg.UndefinedFunctionError:
                raise cannot_select(name, "its type cannot be compared in that way") from None
            except (asyncpg.DataError, asyncpg.PostgresSyntaxError) as error:
                raise cannot_select(name, error.args[0]) from None

    def _resolved(self, criteria: Criteria) -> Criteria:
        """With `id` turned into the columns of the key."""
        if not isinstance(criteria, Comparison):
            return type(criteria)(tuple(self._resolved(term) for term in criteria.terms))
        shape, name = self._shape, criteria.property
        if not shape.has(name) or name == "VERSION":
            raise cannot_select(name, "criteria cannot use it")
        if name == "id":
            names = [
                next(each for each in shape.columns if shape.columns[each] is part) for part in shape.key
            ]
            if criteria.operator == "contains" and len(names) > 1:
                raise cannot_select(name, "it stands for several columns. Name one of them")
            keys = [shape.key_of(id) for id in texts_of(criteria)]
            resolved = _on_key(names, criteria, keys)
        else:
            resolved = criteria
        for each in comparisons_of(resolved):
            check_spelling(each, shape.columns.get(each.property))
        return resolved

    def _sql(self, criteria: Criteria, read: _Read, numbers: Iterator[int]) -> Sql:
        match criteria:
            case AllOf(terms):
                return and_(true(), *(self._sql(term, read, numbers) for term in terms))
            case AnyOf(terms):
                return or_(false(), *(self._sql(term, read, numbers) for term in terms))
            case Comparison():
                (column,) = self._shape.columns_behind(criteria.property)
                key, moment = f"{self._prefix}{next(numbers)}", criteria.property in self._shape.moments
                cases = [self._given(f"{key}c{n}") for n in range(len(cases_of(criteria)))]
                return compared(
                    criteria, read(column, criteria), column, self._given(key), cases, moment=moment
                )
        assert_never(criteria)

    def _given(self, key: str) -> Sql:
        value = self.values.get(key) if self._fixed else None
        return bindparam(key, value, type_=NullType(), unique=self._fixed)


@lru_cache(maxsize=256)
def _reading(column: Column, ordered: bool) -> Statement:
    text = func.unnest(cast_to(bindparam("texts"), "text[]")).column_valued()
    if column.kind == "array":
        return Statement(select(func.count(has_item(array_of(text, column), column, text))))
    value = from_text(text, column)
    return Statement(select(func.count(value < value if ordered else value == value)))


def _form(criteria: Criteria) -> tuple[Any, ...]:
    if isinstance(criteria, Comparison):
        values = min(len(texts_of(criteria)), 2), None in criteria.values, bool(cases_of(criteria))
        return criteria.property, criteria.operator, *values
    return type(criteria), *map(_form, criteria.terms)


def _on_key(names: list[str], comparison: Comparison, keys: list[Sequence[str]]) -> Criteria:
    kind = comparison.operator
    if len(names) == 1:
        return Comparison(names[0], kind, comparison.values)

    def parts(key: Sequence[str], how: Any) -> tuple[Comparison, ...]:
        return tuple(Comparison(name, how, (part,)) for name, part in zip(names, key, strict=True))

    absent = [Comparison(names[0], kind, (None,))] * (None in comparison.values)  # A related row can be.
    if kind == "in":
        return AnyOf((*absent, *(AllOf(parts(key, "in")) for key in keys)))
    if kind == "out":
        return AllOf((*absent, *(AnyOf(parts(key, "out")) for key in keys)))
    strictly = "lt" if kind in ("lt", "le") else "gt"
    return AnyOf(
        tuple(
            AllOf((*parts(key, "in")[:n], parts(key, strictly if n < len(names) - 1 else kind)[n]))
            for key in keys
            for n in range(len(names))
        )
    )
