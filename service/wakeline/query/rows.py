"""The tables that a route joins, and where their rows come from: as they are, or as they were at a cut.

A table at a cut is the live table, less the rows that changed since, plus their images at the cut. So the
user's own indexes do the joins. A row that is wanted by its key comes from the changelog alone.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any, Protocol, Self, TypeAlias

from sqlalchemy import (
    FromClause,
    Select,
    Text,
    and_,
    bindparam,
    case,
    func,
    literal_column,
    or_,
    select,
    true,
    union_all,
)

from wakeline.changelog import Column, TrackedTable, changes
from wakeline.database import constant
from wakeline.query.changed_rows import ChangedRows, ChangeFinder
from wakeline.query.expressions import (
    Row,
    Sql,
    as_jsonb,
    cast_to,
    chain,
    comparable,
    fenced,
    first_few,
    inner,
    is_json,
    one_row,
    whole_value_in,
)
from wakeline.query.shape import Shape

Uses: TypeAlias = "dict[TableNode, dict[str, Column]]"
"""The tables that some properties reach, parents first, each with the columns that are read there."""
RequiredValues: TypeAlias = Sequence[tuple[Column, Sql, Column]]
"""Triples of a column, the value that it must have, and the column that describes that value."""

_VERSION = "wakeline.version"
_NEWEST = 4
_BIGINT = 2**63 - 1


class RowFilter(Protocol):
    """A relation's own criteria. They may follow further relations, so `Predicate` is built on this file."""

    can_fail: bool

    def reads(self) -> Iterable[tuple[TableNode, Column]]: ...

    def on_row(self, row: Row, rows: Rows) -> Sql: ...


class TableNode:
    """One table at one place in a route's tree of relations. It holds for one revision of each table."""

    predicate: RowFilter

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.parent: Self | None = None
        self.path: tuple[str, ...] = ()
        self.many = False
        self.by: tuple[tuple[Column, Column], ...] = ()
        """Each of the parent's columns, with the one here that equals it."""

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def lineage(self, start: TableNode | None = None) -> list[TableNode]:
        """The relations that lead here from `start`, which is by default the root."""
        return [*self.parent.lineage(start), self] if self.parent and self is not start else []

    def with_joins(self, reads: Iterable[tuple[TableNode, Column]]) -> Uses:
        """Adds to some columns the keys, joins and criteria of the relations that lead to them."""
        found: Uses = {}

        def add(node: TableNode, columns: Iterable[Column]) -> None:
            if node not in found:
                if node.parent:
                    add(node.parent, (near for near, _ in node.by))
                found[node] = {each.name: each for each in (*node.shape.key, *(far for _, far in node.by))}
                for at, column in node.predicate.reads():
                    add(at, [column])
            found[node] |= {column.name: column for column in columns}

        add(self, ())
        for node, column in reads:
            add(node, [column])
        return found

    def rows_of(self, parent: Row, rows: Rows) -> tuple[FromClause, Sql]:
        """This relation's rows for a row of its parent: a row source, and the condition to filter it by."""
        row, condition = rows.having(self, [(far, parent.c[near.name], near) for near, far in self.by])
        return row, and_(condition, self.predicate.on_row(row, rows))

    def rows_from(self, row: Row, rows: Rows, start: TableNode | None = None) -> tuple[Row, Select[Any]]:
        """The rows here that a row of `start` leads to, and a query with one row for each."""
        sources, conditions = [], []
        for step in self.lineage(start):
            row, condition = step.rows_of(row, rows)
            sources.append(row)
            conditions.append(condition)
        return row, inner(constant(1)).select_from(chain(*sources or [one_row()])).where(*conditions)


class Rows:
    """The tables as they are."""

    def having(self, node: TableNode, wanted: RequiredValues) -> tuple[FromClause, Sql]:
        """Returns a row source, and the condition to filter it by."""
        row = node.shape.rows.alias()
        return row, _live_has(row, wanted)

    def version(self, node: TableNode, row: Row) -> Sql:
        return func.wakeline.version_of(constant(node.shape.table.id), node.shape.id_of(row))


LIVE = Rows()


class WideRow:
    """Each row of a live table, with the rows that it names by their keys joined to it.

    For a read of many entities. Postgres can hash a join, where it would run a lookup's subquery for each
    row, and it drops the joins that nothing reads.
    """

    MAY_BE_SCANNED = literal_column("wide.ctid", Text) >= cast_to(constant("(0,0)"), "tid")
    """Every row meets it. A snapshot forbids sequential scans, since the changelog's statistics are stale,
    so Postgres would go through a whole index instead. This gives it a scan of the table's pages back."""

    def __init__(self, root: TableNode, uses: Uses) -> None:
        self.table = root.shape.rows.alias("wide")
        self.c = self.table.c
        self.source: FromClause = self.table
        self.rows: dict[TableNode, Row] = {root: self}
        for node in uses:
            if node.parent and node.parent in self.rows and _can_be_joined(node):
                related, condition = node.rows_of(self.rows[node.parent], LIVE)
                self.source, self.rows[node] = self.source.outerjoin(related, condition), related


def _can_be_joined(node: TableNode) -> bool:
    """A second row would count an entity twice, and any unique index but the key's can be dropped unseen."""
    compared_exactly = {far.name for near, far in node.by if near.deterministic}
    return not node.many and compared_exactly >= set(node.shape.table.key) and not node.predicate.can_fail


class ImageRow:
    """One of the changelog's images, read as a row of its table."""

    def __init__(self, shape: Shape, image: Sql) -> None:
        self.c = self
        self._columns = shape.by_column_name
        self._image = image

    def __getitem__(self, name: str) -> Sql:
        return whole_value_in(self._image, self._columns[name])


class RowsAt(Rows):
    """The tables at a cut, for one statement, which takes each table's position as its `parameter`."""

    def __init__(self, cut: str, uses: Uses, unchanged: Collection[int] = ()) -> None:
        """The tables with an id in `unchanged` are as they were at the cut, and are read as they are."""
        self._unchanged = unchanged
        self._cut = cut
        self._uses = uses
        self._changed: dict[tuple[TableNode, ChangeFinder], ChangedRows] = {}

    @staticmethod
    def parameter(cut: str, table: TrackedTable) -> str:
        return f"{cut}_{table.id}"

    def position(self, shape: Shape) -> Sql:
        return cast_to(bindparam(self.parameter(self._cut, shape.table), None), "bigint")

    def with_id(self, node: TableNode, id: Sql) -> FromClause:
        """One row or none."""
        last = self._last_change(node.shape, id)
        values = (
            whole_value_in(last.c.image, column).label(name) for name, column in self._uses[node].items()
        )
        return fenced(inner(*values, last.c.version.label(_VERSION)).where(last.c.image.is_not(None)))

    def having(self, node: TableNode, wanted: RequiredValues) -> tuple[FromClause, Sql]:
        if node.shape.table.id in self._unchanged:
            return super().having(node, wanted)
        shape, finder = node.shape, ChangeFinder(node.shape, tuple((own, of) for own, _, of in wanted))
        if finder.by_key:
            key = inner(*{own.name: value.label(own.name) for own, value, _ in wanted}.values()).lateral()
            row = self.with_id(node, shape.id_of(key))
            return inner(row).select_from(chain(key, row)).where(_has(row, wanted)).lateral(), true()
        if (node, finder) not in self._changed:
            self._changed[node, finder] = ChangedRows(
                finder, self.position(shape), partial(self.with_id, node)
            )
        since = self._changed[node, finder]
        changed, columns = since.having([value for _, value, _ in wanted]), self._uses[node]

        def unlisted(live: FromClause) -> Sql:
            listed = changed.c.ids.bool_op("?")(shape.id_of(live).self_group())
            return and_(_live_has(live, wanted), or_(changed.c.ids.is_(None), ~listed))

        live, busy = shape.rows.alias(), shape.rows.alias()
        unchanged = inner(*(_from_row(live.c[name], column).label(name) for name, column in columns.items()))
        unchanged = unchanged.where(
            ~changed.c.many, unlisted(live), is_not_among(shape.id_of(live), since.others)
        )
        ids = union_all(
            inner(func.jsonb_object_keys(changed.c.ids).collate("C").label("id")),
            inner(shape.id_of(busy)).where(changed.c.many, unlisted(busy)),
        )
        past = self.with_id(node, (listed := fenced(ids)).c.id)
        as_they_were = inner(*(past.c[name] for name in columns)).select_from(chain(listed, past))
        both = fenced(union_all(unchanged, as_they_were.where(_has(past, wanted))))
        return inner(both).select_from(chain(changed, both)).lateral(), true()

    def version(self, node: TableNode, row: Row) -> Sql:
        if _VERSION in row.c:
            version: Sql = row.c[_VERSION]
            return version
        return inner(self._last_change(node.shape, node.shape.id_of(row)).c.version).scalar_subquery()

    def _last_change(self, shape: Shape, id: Sql) -> FromClause:
        """The entity's last change up to the cut. It is among the newest few, unless the row is busy."""
        change, entity, cut = changes.alias(), shape.entity_of(id), self.position(shape)
        all_of_them = inner(change.c.version, change.c.position, change.c.image).where(
            change.c.entity == entity
        )
        newest = first_few(all_of_them.order_by(change.c.version.desc()), _NEWEST)
        is_past = newest.c.position <= cut
        image = case((is_past, newest.c.image)).label("image")
        recent = inner(newest.c.version, image).where(or_(is_past, newest.c.version == constant(1)))
        searched = func.wakeline.change_at(entity, cut).table_valued("version", "image")
        return union_all(recent, inner(searched.c.version, searched.c.image)).limit(constant(1)).lateral()


def above(node: TableNode, row: Row) -> RequiredValues:
    """What the rows of the parent have that a row of `node` belongs to."""
    return [(near, row.c[far.name], far) for near, far in node.by]


def is_not_among(id: Sql, rows: FromClause) -> Sql:
    """The planner takes an array to be short, and so hashes it. Else it might scan it for each row."""
    ids = func.array(select(rows.alias().c.id).scalar_subquery())
    return or_(~select(rows.alias()).exists(), id.not_in(select(func.unnest(ids, type_=Text))))


def _has(row: FromClause, wanted: RequiredValues) -> Sql:
    return and_(*(comparable(row.c[own.name], own) == comparable(value, of) for own, value, of in wanted))


def _live_has(row: FromClause, wanted: RequiredValues) -> Sql:
    """Postgres would cast some columns, which no index serves. So the value is also cast to their type."""
    implied = []
    for own, value, of in wanted:
        if own.kind in ("integer", "bigint") and of.kind == "decimal":
            fits = func.abs(value) <= constant(_BIGINT)
            implied.append(row.c[own.name] == case((fits, cast_to(value, "bigint"))))
        elif own.type.endswith("citext") and of.kind == "text" and own.deterministic and of.deterministic:
            implied.append(row.c[own.name] == cast_to(value, own.type))
    return and_(*implied, _has(row, wanted))


def _from_row(value: Sql, column: Column) -> Sql:
    """Of the same type as `whole_value_in`, so that properties read both alike."""
    return as_jsonb(value, column) if is_json(column) else cast_to(value, column.type)


def finders_to(node: TableNode, column: Column) -> list[ChangeFinder]:
    """The finders that lead from a value of the column up to the entities."""
    upwards = [ChangeFinder(each.parent.shape, each.by) for each in node.lineage() if each.parent]
    return [ChangeFinder(node.shape, [(column, column)]), *upwards]
