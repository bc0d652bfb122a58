"""Criteria as SQL. One predicate serves live rows, rows at a cut and images, so all of them agree.

Criteria that follow relations are a WHERE over a left join of each relation that they name.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import count
from typing import Any, NamedTuple, Self, cast

from msgspec.structs import replace
from sqlalchemy import FromClause, and_, bindparam, case, false, func, or_, true
from sqlalchemy.types import NullType

from wakeline.changelog import Column
from wakeline.database import Connection, constant
from wakeline.protocol import InvalidInput
from wakeline.query.comparisons import (
    ORDERINGS,
    cannot_select,
    cases_of,
    check_spelling,
    check_values,
    compared,
    texts_of,
    with_offset,
)
from wakeline.query.criteria import (
    AllOf,
    AnyOf,
    Comparison,
    Criteria,
    Operator,
    all_of,
    comparisons_of,
    required_of,
)
from wakeline.query.expressions import Row, Sql, fenced, from_text, inner, one_row
from wakeline.query.properties import Id, Moment, Property, Version
from wakeline.query.rows import LIVE, ImageRow, Rows, TableNode, WideRow


class Equality(NamedTuple):
    """Whatever matches has a row at `node` whose `column` has the value of the parameter `key`."""

    node: TableNode
    column: Column
    key: str

    @property
    def value(self) -> Sql:
        return from_text(bindparam(self.key, None), self.column)


class _Test(Comparison, frozen=True):
    """A comparison whose name is resolved. `of` is a property of the table that the name leads to."""

    of: Property
    key: str
    can_fail: bool


class Predicate:
    """Statements that use it take `values`. Predicates with one `form` can share their statements."""

    def __init__(
        self,
        node: TableNode,
        named: Mapping[str, Property],
        groups: Sequence[Criteria],
        variables: Sequence[str],
        fixed: bool,
    ) -> None:
        """A row matches all `groups`, each of which has a join of its own. `named` has their properties.

        Each of the `variables` is a property that must equal a value, which `bound` gives later.
        `fixed` values are the same for every request, so statements hold them and take none.
        """
        self._node = node
        self._named = named
        self._fixed = fixed
        self._keys = (f"v{number}" for number in count())
        self._variables = [(name, self._unbound_tests(name)) for name in variables]
        unbound = [test for _, tests in self._variables for test in tests]
        first, *others = map(self._resolved, groups)
        self._groups = [all_of(*unbound, first), *map(all_of, others)]
        whole = all_of(*self._groups)
        self._tests = _tests(whole)
        self._unchecked = self._tests[len(unbound) :]
        self.names = list(named)
        self.form = tuple(map(_form, self._groups))
        self.can_fail = _can_fail(whole)
        self.columns = [column for test in self._tests for at, column in test.of.reads() if at is node]
        """Those of its own table that it compares or computes from."""
        self.values: dict[str, Any] = {}
        for test in self._unchecked:
            if texts := texts_of(test):
                if test.operator != "search":
                    texts = [with_offset(text, test.of.column) for text in texts]
                self.values[test.key] = texts[0] if len(texts) == 1 else texts
                self.values |= {f"{test.key}c{n}": each for n, each in enumerate(cases_of(test))}
        self.equalities = [
            Equality(test.of.node, test.of.stored, test.key)
            for test in _tests(AllOf(tuple(required_of(whole))))
            if test.of.stored and test.operator == "in" and len(test.values) == len(texts_of(test)) == 1
        ]

    def bound(self, texts: Iterable[str]) -> Self:
        """With a value for each of its `variables`. Only these are left to `check`."""
        bound = copy(self)
        bound.values, bound._unchecked = dict(self.values), []
        for (name, tests), text in zip(self._variables, texts, strict=True):
            parts = [text] if len(tests) == 1 else _key_of(tests[0].of.node, text, name)
            for test, part in zip(tests, parts, strict=True):
                given = replace(test, values=(part,))
                check_spelling(given, test.of.column, milliseconds=isinstance(test.of, Moment))
                bound.values[test.key] = with_offset(part, test.of.column)
                bound._unchecked.append(given)
        return bound

    def reads(self) -> Iterator[tuple[TableNode, Column]]:
        for each in self._named.values():
            yield from each.reads()

    @property
    def related(self) -> set[int]:
        """The ids of the tables that it joins to its own."""
        return {each.shape.table.id for each in self._node.with_joins(self.reads()) if each.parent}

    @property
    def is_circular(self) -> bool:
        """Whether it leads back to its own table, where a written row could put itself in scope."""
        return self._node.shape.table.id in self.related

    def on_row(self, row: Row, rows: Rows = LIVE) -> Sql:
        """Like any condition it may be NULL, which counts as false."""
        safe = self.safe_part(row, rows)
        if not self.can_fail:
            return safe
        # Postgres may test a joined table first, with rows that no entity names.
        if isinstance(row, WideRow):
            row = row.table
        # AND has no order. Without CASE, a formula that fails on one tenant's row would stop all tenants.
        *earlier, last = (self._group(each.terms, row, rows) for each in self._groups if _can_fail(each))
        for group in reversed(earlier):
            last = case((group, last))
        return and_(safe, case((safe, last)))

    def safe_part(self, row: Row, rows: Rows = LIVE) -> Sql:
        """The terms that compute nothing that can fail. It holds for every row that matches."""
        groups = ([term for term in group.terms if not _can_fail(term)] for group in self._groups)
        return and_(true(), *(self._group(terms, row, rows) for terms in groups))

    def on_image(self, image: Sql) -> Sql:
        """True or false, and false for the missing image of a deleted entity."""
        if not self._tests:
            return image.is_not(None)
        return and_(
            image.is_not(None), func.coalesce(self.on_row(ImageRow(self._node.shape, image)), false())
        )

    async def check(self, connection: Connection) -> None:
        """Has Postgres read every value, which a query does only when it meets a row."""
        values: defaultdict[tuple[str, Column, bool], list[str]] = defaultdict(list)
        for test in self._unchecked:
            column = Id(self._node).column if test.operator == "search" else test.of.column
            if texts := texts_of(test):
                values[test.property, column, test.operator in ORDERINGS] += texts
        for (name, column, ordered), texts in values.items():
            await check_values(connection, name, column, texts, ordered=ordered)

    def _resolved(self, criteria: Criteria) -> Criteria:
        """With a `_Test` for each comparison, and with `id` turned into the columns of the key."""
        if not isinstance(criteria, Comparison):
            return type(criteria)(tuple(self._resolved(term) for term in criteria.terms))
        name = criteria.property
        parts = self._compared_parts(name, criteria.operator)

        def test(place: int, operator: Operator, *values: str | None) -> _Test:
            resolved = self._test(name, parts[place], operator, values)
            check_spelling(resolved, resolved.of.column, milliseconds=isinstance(resolved.of, Moment))
            return resolved

        if len(parts) == 1:
            return test(0, criteria.operator, *criteria.values)
        if criteria.operator == "contains":
            raise cannot_select(name, "it stands for several columns. Name one of them")
        return _on_key(criteria, [_key_of(parts[0].node, id, name) for id in texts_of(criteria)], test)

    def _unbound_tests(self, name: str) -> list[_Test]:
        """The empty text stands in for the value, since the SQL is the same for any."""
        return [self._test(name, part, "in", ("",)) for part in self._compared_parts(name, "in")]

    def _compared_parts(self, name: str, operator: Operator) -> Sequence[Property]:
        # A lookup is joined like a dotted name, so that Postgres and the changelog can begin at its far end.
        of = self._named[name].source
        if isinstance(of, Version):
            raise cannot_select(name, "criteria cannot use it")
        return of.parts if isinstance(of, Id) and (len(of.parts) == 1 or operator != "search") else [of]

    def _test(self, name: str, part: Property, operator: Operator, values: tuple[str | None, ...]) -> _Test:
        named, path = self._named[name], part.node.path[len(self._node.path) :]
        said = name if part is named.source else ".".join((*path, part.node.shape.name_of(part.column)))
        return _Test(said, operator, values, part, next(self._keys), named.can_fail)

    def _group(self, terms: Sequence[Criteria], row: Row, rows: Rows) -> Sql:
        at = row.rows if isinstance(row, WideRow) else {self._node: row}
        at_hand = [term for term in terms if not self._relations(term, at)]
        joined = [term for term in terms if self._relations(term, at)]
        found = []
        if len(joined) == 1 and isinstance(joined[0], AnyOf):
            # As in a search. One join of several relations would multiply their rows, for each entity.
            alike: defaultdict[frozenset[TableNode], list[Criteria]] = defaultdict(list)
            for term in joined[0].terms:
                alike[frozenset(self._relations(term, at))].append(term)
            found.append(or_(*(self._exists(AnyOf(tuple(each)), at, rows) for each in alike.values())))
        elif joined:
            found.append(self._exists(AllOf(tuple(joined)), at, rows))
        return and_(self._condition(AllOf(tuple(at_hand)), at, rows), *found)

    def _relations(self, criteria: Criteria, at: Mapping[TableNode, Row]) -> list[TableNode]:
        """Those that must be joined to the rows `at` hand, parents first."""
        steps = (step for test in _tests(criteria) for step in test.of.node.lineage(self._node))
        return [step for step in dict.fromkeys(steps) if step not in at]

    def _exists(self, joined: Criteria, at_hand: Mapping[TableNode, Row], rows: Rows) -> Sql:
        at = dict(at_hand)
        source: FromClause | None = None
        conditions = []
        for node in self._relations(joined, at_hand):
            assert node.parent
            related, condition = node.rows_of(at[node.parent], rows)
            at[node] = related
            if _needs_a_row(joined, node):  # An inner join lets the planner begin at that end.
                source = related if source is None else source.join(related, true())
                conditions.append(condition)
            else:
                source = (one_row() if source is None else source).outerjoin(related, condition)
        if source is None:
            return self._condition(joined, at, rows)
        found = inner(constant(1)).select_from(source).where(*conditions, self._condition(joined, at, rows))
        # With OFFSET, Postgres computes a formula for this row's related rows only, and not for all at once.
        return (found.offset(constant(0)) if _can_fail(joined) else found).exists()

    def _condition(self, criteria: Criteria, at: Mapping[TableNode, Row], rows: Rows) -> Sql:
        """`at` has a row for each table that it reads."""
        named = Counter(test.of for test in _tests(criteria))
        values = {each: self._value(each, at[each.node], rows) for each in named}
        repeated = [
            each for each in named if named[each] > 1 and any(n is not each.node for n, _ in each.reads())
        ]
        if not repeated:
            return self._sql(criteria, values)
        # A rollup is a subquery, which Postgres would plan and run again wherever it is written.
        once = fenced(inner(*(values[each].label(f"v{n}") for n, each in enumerate(repeated))))
        values |= zip(repeated, once.c, strict=True)
        return inner(self._sql(criteria, values)).select_from(once).scalar_subquery()

    def _value(self, of: Property, row: Row, rows: Rows) -> Sql:
        return of.value(row, rows) if of.node is self._node else of.outer_value(row, rows)

    def _sql(self, criteria: Criteria, values: Mapping[Property, Sql]) -> Sql:
        if not isinstance(criteria, Comparison):
            terms = [self._sql(term, values) for term in criteria.terms]
            return and_(true(), *terms) if isinstance(criteria, AllOf) else or_(false(), *terms)
        (test,) = _tests(criteria)
        cases = [self._given(f"{test.key}c{n}") for n in range(len(cases_of(test)))]
        return compared(test, values[test.of], test.of.column, self._given(test.key), cases)

    def _given(self, key: str) -> Sql:
        value = self.values.get(key) if self._fixed else None
        return bindparam(key, value, type_=NullType(), unique=self._fixed)


def _tests(resolved: Criteria) -> list[_Test]:
    return cast(list[_Test], list(comparisons_of(resolved)))


def _can_fail(resolved: Criteria) -> bool:
    return any(test.can_fail for test in _tests(resolved))


def _needs_a_row(criteria: Criteria, node: TableNode) -> bool:
    if isinstance(criteria, Comparison):
        matches_null = (None in criteria.values) != (criteria.operator == "out")
        return node in _tests(criteria)[0].of.node.lineage() and not matches_null
    needs = (_needs_a_row(term, node) for term in criteria.terms)
    return any(needs) if isinstance(criteria, AllOf) else all(needs)


def _form(criteria: Criteria) -> tuple[Any, ...]:
    if isinstance(criteria, Comparison):
        values = min(len(texts_of(criteria)), 2), None in criteria.values, bool(cases_of(criteria))
        return criteria.property, criteria.operator, *values
    return type(criteria), *map(_form, criteria.terms)


def _key_of(node: TableNode, id: str, name: str) -> Sequence[str]:
    try:
        return node.shape.key_of(id)
    except InvalidInput as error:
        raise InvalidInput(error.message, details={"property": name}) from None


def _on_key(
    comparison: Comparison, keys: list[Sequence[str]], test: Callable[[int, Operator, str | None], Criteria]
) -> Criteria:
    """A comparison of an id of several columns. `test` compares the column at one place in the key."""
    kind = comparison.operator

    def each(key: Sequence[str], operator: Operator) -> tuple[Criteria, ...]:
        return tuple(test(n, operator, text) for n, text in enumerate(key))

    absent = [test(0, kind, None)] if None in comparison.values else []  # A related row can be.
    if kind == "in":
        return AnyOf((*absent, *(AllOf(each(key, "in")) for key in keys)))
    if kind == "out":
        return AllOf((*absent, *(AnyOf(each(key, "out")) for key in keys)))
    strictly: Operator = "lt" if kind in ("lt", "le") else "gt"
    return AnyOf(
        tuple(
            AllOf((*each(key[:n], "in"), test(n, strictly if n < len(key) - 1 else kind, key[n])))
            for key in keys
            for n in range(len(key))
        )
    )
