"""Where the rows of a tree come from: the tables as they are, or as they were at a cut.

A table at a cut is the live table, less the rows that changed since, plus their images at the cut. So the
user's own indexes do the joins. A row that is wanted by its key comes from the changelog alone.
"""

from collections.abc import Sequence
from functools import partial
from typing import Protocol, TypeAlias

from sqlalchemy import (
    FromClause,
    Text,
    and_,
    bindparam,
    func,
    or_,
    select,
    true,
    union_all,
)

from wakeline.changelog import Column, TrackedTable, changes
from wakeline.database import constant
from wakeline.query.changed_rows import ChangedRows
from wakeline.query.comparisons import has_items, items_in
from wakeline.query.expressions import Sql, cast_to, comparable, json_in, value_in
from wakeline.query.lookups import Search
from wakeline.query.shape import Shape
from wakeline.query.subqueries import chain, fenced, inner
from wakeline.query.tree import TableNode, Uses

Wanted: TypeAlias = Sequence[tuple[Column, Sql, Column]]
"""Columns, each with the value that it must have, and the column that this is a value of."""

_VERSION = "wakeline.version"


class Rows(Protocol):
    def having(self, node: TableNode, wanted: Wanted) -> tuple[FromClause, Sql]:
        """The rows are those of the first that meet the second."""

    def version(self, node: TableNode, row: FromClause) -> Sql: ...


class LiveRows:
    def having(self, node: TableNode, wanted: Wanted) -> tuple[FromClause, Sql]:
        row = node.shape.rows.alias()
        return row, _has(row, wanted)

    def version(self, node: TableNode, row: FromClause) -> Sql:
        return func.wakeline.version_of(constant(node.shape.table.id), node.shape.id_of(row))


LIVE = LiveRows()


class RowsAt:
    """For one statement, which takes each table's position as its `parameter`."""

    def __init__(self, cut: str, uses: Uses) -> None:
        self._cut = cut
        self._uses = uses
        self._changed: dict[tuple[TableNode, Search], ChangedRows] = {}

    @staticmethod
    def parameter(cut: str, table: TrackedTable) -> str:
        return f"{cut}_{table.id}"

    def position(self, shape: Shape) -> Sql:
        return cast_to(bindparam(self.parameter(self._cut, shape.table), None), "bigint")

    def with_id(self, node: TableNode, id: Sql) -> FromClause:
        """One row or none."""
        last = self._last_change(node.shape, id)
        values = (_from_image(last.c.image, column).label(name) for name, column in self._uses[node].items())
        return fenced(inner(*values, last.c.version.label(_VERSION)).where(last.c.image.is_not(None)))

    def having(self, node: TableNode, wanted: Wanted) -> tuple[FromClause, Sql]:
        shape, search = node.shape, Search(node.shape, tuple((own, of) for own, _, of in wanted))
        if search.by_key:
            key = inner(*{own.name: value.label(own.name) for own, value, _ in wanted}.values()).lateral()
            row = self.with_id(node, shape.id_of(key))
            return inner(row).select_from(chain(key, row)).where(_has(row, wanted)).lateral(), true()
        if (node, search) not in self._changed:
            self._changed[node, search] = ChangedRows(
                search, self.position(shape), partial(self.with_id, node)
            )
        since = self._changed[node, search]
        changed = fenced(inner(since.ids([value for _, value, _ in wanted]).label("ids")))

        live = shape.rows.alias()
        id, columns = shape.id_of(live), self._uses[node]
        unchanged = inner(*(_from_row(live.c[name], column).label(name) for name, column in columns.items()))
        unchanged = unchanged.where(
            _has(live, wanted),
            or_(changed.c.ids.is_(None), ~changed.c.ids.bool_op("?")(id.self_group())),
            is_not_among(id, since.others),
        )
        ids = func.jsonb_object_keys(changed.c.ids).table_valued("id").render_derived()
        past = self.with_id(node, ids.c.id.collate("C"))
        as_they_were = inner(*(past.c[name] for name in columns)).select_from(chain(ids, past))
        both = fenced(union_all(unchanged, as_they_were.where(_has(past, wanted))))
        return inner(both).select_from(chain(changed, both)).lateral(), true()

    def version(self, node: TableNode, row: FromClause) -> Sql:
        if _VERSION in row.c:
            return row.c[_VERSION]
        return inner(self._last_change(node.shape, node.shape.id_of(row)).c.version).scalar_subquery()

    def _last_change(self, shape: Shape, id: Sql) -> FromClause:
        change = changes.alias()
        return (
            inner(change.c.version, change.c.image)
            .where(change.c.entity == shape.entity_of(id), change.c.position <= self.position(shape))
            .order_by(change.c.version.desc())
            .limit(constant(1))
            .lateral()
        )


def below(node: TableNode, parent: FromClause) -> Wanted:
    """What the rows of `node` have that belong to a row of its parent."""
    return [(far, parent.c[near.name], near) for near, far in node.by]


def above(node: TableNode, row: FromClause) -> Wanted:
    """What the rows of the parent have that a row of `node` belongs to."""
    return [(near, row.c[far.name], far) for near, far in node.by]


def is_not_among(id: Sql, rows: FromClause) -> Sql:
    """The planner takes an array to be short, and so hashes it. Else it might scan it for each row."""
    ids = func.array(select(rows.alias().c.id).scalar_subquery())
    return or_(~select(rows.alias()).exists(), id.not_in(select(func.unnest(ids, type_=Text))))


def _has(row: FromClause, wanted: Wanted) -> Sql:
    return and_(*(comparable(row.c[own.name], own) == comparable(value, of) for own, value, of in wanted))


def _from_row(value: Sql, column: Column) -> Sql:
    if column.kind in ("json", "array") and not has_items(column):
        return func.wakeline.jsonb_of(value)
    return cast_to(value, column.type)


def _from_image(image: Sql, column: Column) -> Sql:
    """Of the same type as `_from_row`, so that criteria and output read both alike."""
    if has_items(column):
        return items_in(image, column)
    if column.kind in ("json", "array"):
        return func.nullif(json_in(image, column), constant("null"))
    return value_in(image, column)
