"""Where the rows of a tree come from: the tables as they are, or as they were at a cut.

A table at a cut is the live table, less the rows that changed since, plus their images at the cut. So the
user's own indexes do the joins. A row that is wanted by its key comes from the changelog alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from sqlalchemy import (
    FromClause,
    Select,
    Text,
    and_,
    bindparam,
    case,
    false,
    func,
    or_,
    select,
    true,
    union,
    union_all,
)

from wakeline.changelog import Column, TrackedTable, changes, lookups, unsealed_ids
from wakeline.database import constant
from wakeline.query.expressions import (
    Row,
    Sql,
    as_jsonb,
    cast_to,
    chain,
    comparable,
    fenced,
    inner,
    is_json,
    lookup_of,
    stored_text,
    whole_value_in,
)
from wakeline.query.shape import Shape

if TYPE_CHECKING:
    from wakeline.query.tree import TableNode, Uses

_SPELLINGS = {"integer": "bigint", **{kind: kind for kind in ("bigint", "text", "uuid", "date", "enum")}}
Wanted: TypeAlias = Sequence[tuple[Column, Sql, Column]]
"""Columns, each with the value that it must have, and the column that this is a value of."""

_VERSION = "wakeline.version"


class Rows(Protocol):
    def having(self, node: TableNode, wanted: Wanted) -> tuple[FromClause, Sql]:
        """Returns a row source, and the condition to filter it by."""

    def version(self, node: TableNode, row: Row) -> Sql: ...


class LiveRows:
    def having(self, node: TableNode, wanted: Wanted) -> tuple[FromClause, Sql]:
        row = node.shape.rows.alias()
        return row, _has(row, wanted)

    def version(self, node: TableNode, row: Row) -> Sql:
        return func.wakeline.version_of(constant(node.shape.table.id), node.shape.id_of(row))


LIVE = LiveRows()


class ImageRow:
    """One of the changelog's images, read as a row of its table."""

    def __init__(self, shape: Shape, image: Sql) -> None:
        self.c = self
        self._columns = shape.by_column_name
        self._image = image

    def __getitem__(self, name: str) -> Sql:
        return whole_value_in(self._image, self._columns[name])


class RowsAt:
    """For one statement, which takes each table's position as its `parameter`."""

    def __init__(self, cut: str, uses: Uses) -> None:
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

    def having(self, node: TableNode, wanted: Wanted) -> tuple[FromClause, Sql]:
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

    def version(self, node: TableNode, row: Row) -> Sql:
        if _VERSION in row.c:
            version: Sql = row.c[_VERSION]
            return version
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


def below(node: TableNode, parent: Row) -> Wanted:
    """What the rows of `node` have that belong to a row of its parent."""
    return [(far, parent.c[near.name], near) for near, far in node.by]


def above(node: TableNode, row: Row) -> Wanted:
    """What the rows of the parent have that a row of `node` belongs to."""
    return [(near, row.c[far.name], far) for near, far in node.by]


def is_not_among(id: Sql, rows: FromClause) -> Sql:
    """The planner takes an array to be short, and so hashes it. Else it might scan it for each row."""
    ids = func.array(select(rows.alias().c.id).scalar_subquery())
    return or_(~select(rows.alias()).exists(), id.not_in(select(func.unnest(ids, type_=Text))))


def _has(row: FromClause, wanted: Wanted) -> Sql:
    return and_(*(comparable(row.c[own.name], own) == comparable(value, of) for own, value, of in wanted))


def _from_row(value: Sql, column: Column) -> Sql:
    """Of the same type as `whole_value_in`, so that properties read both alike."""
    return as_jsonb(value, column) if is_json(column) else cast_to(value, column.type)


class ChangeFinder(NamedTuple):
    """How the changelog finds the changed rows that have some values: by their key, or through `lookups`."""

    shape: Shape
    pairs: Sequence[tuple[Column, Column]]
    """Each column of the table, with the column whose value it must have."""

    @property
    def textual(self) -> list[Column]:
        """The columns whose values are equal just where their texts are, which is what is indexed."""
        return [
            own
            for own, other in self.pairs
            if own.deterministic and other.deterministic and own.kind in _SPELLINGS
            if _SPELLINGS[own.kind] == _SPELLINGS.get(other.kind)
        ]

    @property
    def by_key(self) -> bool:
        return {column.name for column in self.textual} >= set(self.shape.table.key)

    @property
    def indexed(self) -> Column | None:
        """The last one, as the first of several tends to be a tenant's."""
        column = self.textual[-1] if self.textual else None
        return column if column and column.name in self.shape.table.lookups else None

    @property
    def is_quick(self) -> bool:
        return self.by_key or self.indexed is not None

    @property
    def lacking(self) -> Column | None:
        """The column that the changes should be indexed by, and are not."""
        return None if self.is_quick or not self.textual else self.textual[-1]


def finders_to(node: TableNode, column: Column) -> list[ChangeFinder]:
    """Those that lead from a value of the column up to the entities."""
    upwards = [ChangeFinder(each.parent.shape, each.by) for each in node.lineage() if each.parent]
    return [ChangeFinder(node.shape, [(column, column)]), *upwards]


class ChangedRows:
    """The rows of one table that have changed since a cut, and had or have some values.

    `lookups` lists most of them by value. The `others` are read once for the whole statement.
    """

    def __init__(self, finder: ChangeFinder, position: Sql, row_then: Callable[[Sql], FromClause]) -> None:
        self._finder = finder
        self._table = finder.shape.table
        self._position = position
        indexed = finder.indexed
        sealed = self._sealed(self._table.lookups[indexed.name] if indexed else None)
        ids = union(sealed, unsealed_ids(self._table)).subquery()
        then = row_then(ids.c.id)
        values = (then.c[own.name].label(f"c{n}") for n, (own, _) in enumerate(finder.pairs))
        others = select(ids.c.id, *values).select_from(ids.outerjoin(then, true()))
        self.others = others.cte().prefix_with("materialized")
        """Those that are unsealed, or older than the index, or all if there is none."""

    def ids(self, values: Sequence[Sql]) -> Sql:
        """As the keys of an object, or NULL. Of the `others`, only those that had the values."""
        pairs, others = self._finder.pairs, self.others.alias()
        any_changed: Sql = select(self.others.alias()).exists()
        if indexed := self._finder.indexed:
            n = [own for own, _ in pairs].index(indexed)
            text = stored_text(values[n], indexed)
            found = union_all(
                self._looked_up(lookup_of(self._table, indexed, text)), self._others_at(n, text)
            )
            ids: FromClause = found.lateral()
            any_changed = or_(any_changed, self._sealed().exists())
        else:
            equal = (others.c[f"c{n}"] == comparable(values[n], of) for n, (_, of) in enumerate(pairs))
            ids = inner(others.c.id).where(*equal).lateral()
        return case((any_changed, inner(func.jsonb_object_agg(ids.c.id, false())).scalar_subquery()))

    def _sealed(self, until: int | None = None) -> Select[Any]:
        change = changes.alias()
        since = change.c.table_id == constant(self._table.id), change.c.position > self._position
        ids = select(change.c.id).where(*since)
        return ids if until is None else ids.where(change.c.position <= constant(until))

    def _looked_up(self, lookup: Sql) -> Select[Any]:
        table_id, entry, change = constant(self._table.id), lookups.alias(), changes.alias()
        id = inner(change.c.id).where(change.c.table_id == table_id, change.c.position == entry.c.position)
        # Adding 0 keeps the planner off the index by position.
        return (
            inner(id.scalar_subquery().label("id"))
            .select_from(entry)
            .where(entry.c.lookup == lookup, entry.c.position > self._position)
            .where(entry.c.table_id + constant(0) == table_id)
        )

    def _others_at(self, n: int, text: Sql) -> Select[Any]:
        """From an object made once, so that an unsealed bulk write is not scanned for every parent."""
        others = self.others.alias()
        held = stored_text(others.c[f"c{n}"], self._finder.pairs[n][0]).label("held")
        groups = (
            select(held, func.jsonb_agg(others.c.id).label("ids")).where(held.is_not(None)).group_by(held)
        )
        by_text = select(func.jsonb_object_agg(*groups.subquery().c)).scalar_subquery()
        return inner(func.jsonb_array_elements_text(by_text.op("->")(text)))
