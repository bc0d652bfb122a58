"""Criteria that follow relations: a WHERE over a left join of each relation that they name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import FromClause, Select, and_, false, or_, true

from wakeline.changelog import Column
from wakeline.database import Connection, constant
from wakeline.protocol import InvalidInput
from wakeline.query.criteria import (
    AllOf,
    Comparison,
    Criteria,
    all_of,
    comparisons_of,
    properties_of,
    required_of,
)
from wakeline.query.expressions import Sql
from wakeline.query.predicates import Predicate
from wakeline.query.rows import LIVE, Rows, below
from wakeline.query.subqueries import chain, inner, one_row
from wakeline.query.tree import TableNode


class Equality(NamedTuple):
    """Whatever matches has a row at `node` whose `column` has the value of the parameter `key`."""

    node: TableNode
    column: Column
    key: str


class Scope:
    """As a `Predicate`: statements that use it take `values`, and those of one `form` can be shared."""

    def __init__(
        self, node: TableNode, criteria: Criteria, prefix: str = "v", *, fixed: bool = False
    ) -> None:
        """`fixed` values are the same for every request, so statements hold them and take none."""
        self._node = node
        self.names = sorted(properties_of(criteria))
        terms = all_of(criteria).terms
        own = [term for term in terms if all(map(node.is_own, properties_of(term)))]
        self._joined = AllOf(tuple(term for term in terms if term not in own))
        self.related = bool(self._joined.terms)
        self.own = Predicate(node.shape, AllOf(tuple(own)), prefix, fixed=fixed)
        """Of the terms that name no relation."""
        self.values: dict[str, Any] = dict(self.own.values)
        self.equalities = [Equality(node, *each) for each in self.own.equalities.values()]
        self._leaves: dict[int, tuple[TableNode, Predicate]] = {}
        required = set(map(id, required_of(self._joined)))
        for number, comparison in enumerate(comparisons_of(self._joined)):
            far, name = node.find(comparison.property)
            with _named_in_full(far):
                leaf = Predicate(
                    far.shape, replace(comparison, property=name), f"{prefix}_{number}_", fixed=fixed
                )
            self._leaves[id(comparison)] = far, leaf
            self.values |= leaf.values
            if id(comparison) in required:
                self.equalities += [Equality(far, *each) for each in leaf.equalities.values()]
        self.form = self.own.form, self._form(self._joined)

    @property
    def is_circular(self) -> bool:
        """Whether it leads back to its own table, where a written row could vouch for itself."""
        table = self._node.shape.table
        return any(each.parent and each.shape.table.id == table.id for each in self._node.uses(self.names))

    def on_row(self, row: FromClause, rows: Rows = LIVE) -> Sql:
        """Like any condition it may be NULL, which counts as false."""
        if not self.related:
            return self.own.on_row(row)
        joined: FromClause | None = None
        conditions, at = [], {self._node: row}
        reached = dict.fromkeys(each for far, _ in self._leaves.values() for each in far.lineage())
        for node in (each for each in reached if each.parent and len(each.path) > len(self._node.path)):
            assert node.parent
            at[node], condition = related_rows(node, at[node.parent], rows)
            if self._needs_a_row(self._joined, node):  # An inner join lets the planner begin at that end.
                joined = at[node] if joined is None else joined.join(at[node], true())
                conditions.append(condition)
            else:
                joined = one_row() if joined is None else joined
                joined = joined.outerjoin(at[node], condition)
        assert joined is not None
        found = inner(constant(1)).select_from(joined).where(*conditions, self._sql(self._joined, at))
        return and_(self.own.on_row(row), found.exists())

    async def check(self, connection: Connection) -> None:
        await self.own.check(connection)
        for far, leaf in self._leaves.values():
            with _named_in_full(far):
                await leaf.check(connection)

    def _sql(self, criteria: Criteria, at: dict[TableNode, FromClause]) -> Sql:
        if isinstance(criteria, Comparison):
            far, leaf = self._leaves[id(criteria)]
            return leaf.on_row(at[far])
        terms = [self._sql(term, at) for term in criteria.terms]
        return and_(true(), *terms) if isinstance(criteria, AllOf) else or_(false(), *terms)

    def _form(self, criteria: Criteria) -> tuple[Any, ...]:
        if isinstance(criteria, Comparison):
            return criteria.property, self._leaves[id(criteria)][1].form
        return type(criteria), *map(self._form, criteria.terms)

    def _needs_a_row(self, criteria: Criteria, node: TableNode) -> bool:
        if isinstance(criteria, Comparison):
            matches_null = (None in criteria.values) != (criteria.operator == "out")
            return node in self._leaves[id(criteria)][0].lineage() and not matches_null
        needs = (self._needs_a_row(term, node) for term in criteria.terms)
        return any(needs) if isinstance(criteria, AllOf) else all(needs)


def related_rows(node: TableNode, parent: FromClause, rows: Rows) -> tuple[FromClause, Sql]:
    """The rows of the relation for a row of its parent: those of the first that meet the second."""
    row, condition = rows.having(node, below(node, parent))
    return row, and_(condition, Scope(node, node.criteria, fixed=True).on_row(row, rows))


def rows_along(node: TableNode, root: FromClause, rows: Rows) -> tuple[FromClause, Select[Any]]:
    """The rows of `node` that a row of the root leads to, and a query with one row for each."""
    steps, conditions = [root], []
    for each in node.lineage()[1:]:
        row, condition = related_rows(each, steps[-1], rows)
        steps.append(row)
        conditions.append(condition)
    return steps[-1], inner(constant(1)).select_from(chain(*steps[1:] or [one_row()])).where(*conditions)


@contextmanager
def _named_in_full(node: TableNode) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        own = error.details.get("property", "id")
        name = ".".join((*node.path, own))
        message = error.message.replace(f"by {own}:", f"by {name}:", 1)
        raise InvalidInput(message, details={"property": name}) from None
