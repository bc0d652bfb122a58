"""One client's collection, over one revision of each table."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from sqlalchemy import ClauseElement, FromClause, and_

from wakeline.changelog import Column, Seal, TrackedTable
from wakeline.database import Statement, Statements
from wakeline.feeds.order import Order
from wakeline.feeds.tokens import Binding
from wakeline.query import LIVE, Equality, Rows, RowsAt, Scope, Sql, TableNode, Uses, searches_to

Seals: TypeAlias = tuple[Seal, ...]
"""A cut as a token holds it: a seal for each of a selection's tables."""


@dataclass(eq=False, kw_only=True)
class Selection:
    root: TableNode
    output: Sequence[str]
    scope: Scope
    """Of the path, the claims and the route."""
    asked: Scope
    """Of the client, with a join of its own."""
    order: Order
    binding: Binding
    skip_unchanged: bool
    max_related_rows: int
    statements: Statements
    checked: bool = False

    def matches(self, row: FromClause, rows: Rows = LIVE) -> Sql:
        return and_(self.scope.on_row(row, rows), self.asked.on_row(row, rows))

    def statement(self, build: Callable[..., ClauseElement], *options: Hashable) -> Statement:
        return self.statements.get((build, self.form, options), build, self, *options)

    @cached_property
    def form(self) -> Hashable:
        """Selections of one form differ only in their `values`."""
        return self.root, self.scope.form, self.asked.form, self.order

    @cached_property
    def values(self) -> dict[str, object]:
        return self.scope.values | self.asked.values

    @cached_property
    def terms(self) -> list[tuple[Column, bool]]:
        """The order, by column."""
        behind = self.root.shape.columns_behind
        return [(column, descending) for name, descending in self.order for column in behind(name)]

    @cached_property
    def selecting(self) -> Uses:
        """What decides whether an entity matches, and where it stands."""
        return self.root.uses([*self.scope.names, *self.asked.names, *dict(self.order)])

    @cached_property
    def uses(self) -> Uses:
        return self.root.uses([*self.scope.names, *self.asked.names, *dict(self.order), *self.output])

    @cached_property
    def versioned(self) -> set[TableNode]:
        """Where the output shows every change."""
        shown = {node for node, name in map(self.root.find, self.output) if name == "VERSION"}
        return shown - {self.root} if self.skip_unchanged else shown

    @cached_property
    def tables(self) -> list[TrackedTable]:
        by_id = {node.shape.table.id: node.shape.table for node in self.uses}
        return [by_id[id] for id in sorted(by_id)]

    @cached_property
    def scope_tables(self) -> set[int]:
        return {node.shape.table.id for node in self.root.uses(self.scope.names)}

    @cached_property
    def equalities(self) -> list[Equality]:
        return [*self.scope.equalities, *self.asked.equalities]

    @cached_property
    def tenant(self) -> Equality | None:
        """An equality from which the changelog's indexes lead to the entities."""
        for each in self.equalities:
            if all(search.is_quick for search in searches_to(each.node, each.column)):
                return each
        return None


@dataclass(frozen=True)
class Span:
    """From the cut that a copy is at, if it holds anything, to the one that it is brought to."""

    selection: Selection
    old: Seals | None
    new: Seals
    now: Seals
    """No earlier than the request."""

    @cached_property
    def values(self) -> dict[str, object]:
        """For the selection's statements."""
        cuts = {"old": self.old or self.new, "new": self.new, "now": self.now}
        return self.selection.values | {
            RowsAt.parameter(cut, table): seal.position
            for cut, seals in cuts.items()
            for table, seal in zip(self.selection.tables, seals, strict=True)
        }

    @property
    def changes(self) -> int:
        """How many there are since the older cut."""
        return sum(
            now.position - old.position for old, now in zip(self.old or self.new, self.now, strict=True)
        )

    @property
    def scope_has_moved(self) -> bool:
        seals = zip(self.selection.tables, self.new, self.now, strict=True)
        return any(new != now for table, new, now in seals if table.id in self.selection.scope_tables)
