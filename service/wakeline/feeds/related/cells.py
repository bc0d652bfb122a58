"""The SQL of totals. They are kept in *cells*, finer than their groups, in which subtracting is exact.

So totals that were moved from another cut read exactly as those that are read anew:

- A sum of 1.5 and 2.25 has two decimals, and only one again once 2.25 has left. So each scale has its own
  cell, and so have NaN and the infinities, which cannot be subtracted.
- Equal values may be spelled in several ways, as in citext. Each spelling of a group has its own cell.
- Floats are added as `numeric`, so that their order does not matter.

Only when a minimum or a maximum leaves must its group be read anew.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from sqlalchemy import (
    FromClause,
    Function,
    Select,
    SelectBase,
    Text,
    and_,
    bindparam,
    case,
    cast,
    false,
    func,
    null,
    or_,
    select,
    true,
    union_all,
)
from sqlalchemy.dialects.postgresql import array

from wakeline.changelog import Column
from wakeline.database import constant
from wakeline.feeds.related.listing import MatchingRows, given_ids, typed
from wakeline.feeds.requests import Grouping
from wakeline.query import (
    Property,
    RowsAt,
    Selection,
    Sql,
    cast_to,
    collated,
    extreme,
    has_spellings,
    json_list,
    json_parameter,
    json_text,
    operand,
    rollup_column,
    spelling,
)

_KEPT, _OLD, _NEW = map(constant, range(3))
"""The side that a cell comes from: the cache, or the candidates at either cut."""

_Types: TypeAlias = dict[str, Column | str]
"""Columns of a cell, each with its type."""


def totals_anew(selection: Selection, grouping: Grouping, by_tenant: bool) -> SelectBase:
    """At the newer cut. One row, unless the groups are more than `most`: see `_Cells.finished`."""
    cells = _Cells(selection, grouping)
    sources = MatchingRows.all(selection, selection.uses, by_tenant=by_tenant)
    return cells.finished(cells.of([each.whole() for each in sources]))


def totals_moved(selection: Selection, grouping: Grouping) -> SelectBase:
    """The same, from the `cells` of the other cut and the `ids` of the candidates."""
    cells = _Cells(selection, grouping)
    sides = [cells.given().add_columns(_KEPT.label("side"))]
    for side, cut in (_OLD, "old"), (_NEW, "new"):
        matching = MatchingRows.among(selection, given_ids(), RowsAt(cut, selection.uses))
        sides.append(cells.of([matching]).add_columns(side))
    merged = cells.merged(union_all(*sides).subquery()).cte().prefix_with("materialized")
    kept = select(*(merged.c[name] for name in cells.types))
    if not any(total.function in ("min", "max") for total in grouping.totals):
        return cells.finished(kept)
    anew = []
    for each in MatchingRows.all(selection, selection.uses):
        first = (
            selection.root.property(grouping.group[0]).value(each.row, each.rows) if grouping.group else None
        )
        anew.append(each._replace(query=each.query.where(_is_lost(merged, first))))
    kept = kept.where(_is_lost(merged, merged.c.get("group0")).is_not(True))
    return cells.finished(union_all(kept, cells.of(anew)))


def _is_lost(merged: FromClause, first: Sql | None) -> Sql:
    """Whether a group must be read anew. It goes by the group's first value, which an index may serve."""
    cell = merged.alias()
    lost = select(cell).where(cell.c.lost)
    if first is None:
        return lost.exists()
    among = first == func.any(func.array(lost.with_only_columns(cell.c.group0).scalar_subquery()))
    return and_(
        lost.exists(), or_(among, and_(first.is_(None), lost.where(cell.c.group0.is_(None)).exists()))
    )


class _Count:
    """One total's columns in a cell. Every kind counts the values that are not NULL."""

    def __init__(self, number: int, function: str, of: Property | None) -> None:
        self.of = of
        self.function = function
        self.count, self.value, self.class_ = (f"{name}{number}" for name in ("count", "value", "class"))
        self.keys: _Types = {}
        """Those that tell cells apart."""
        self.types: _Types = {self.count: "bigint"}

    def from_rows(self, value: Sql) -> dict[str, Sql]:
        return {self.count: func.count(value)}

    def from_sides(self, cell: Any) -> dict[str, Sql]:
        return {self.count: _net(cell, cell[self.count])}

    def is_lost(self, cell: Any) -> Sql:
        return false()

    def result(self, cell: Any) -> Sql:
        """Of the cells of one group, as JSON."""
        return cast(func.coalesce(func.sum(cell[self.count]), constant(0)), Text)


class _OfValues(_Count):
    def __init__(self, number: int, function: str, of: Property) -> None:
        super().__init__(number, function, of)
        self.column, self.result_column = of.column, rollup_column(function, of.column)
        if self._class_of(null()) is not None:
            self.keys[self.class_] = "integer"

    def from_rows(self, value: Sql) -> dict[str, Sql]:
        found = self._class_of(value)
        return super().from_rows(value) | ({} if found is None else {self.class_: found})

    def _class_of(self, value: Sql) -> Sql | None:
        """Values of one class can share a cell. It is negative for those that are not finite."""
        odd = {constant(text): constant(-n) for n, text in enumerate(("NaN", "Infinity", "-Infinity"), 1)}
        if self.column.kind == "decimal":
            return func.coalesce(func.scale(value), case(odd, value=value))
        return case(odd, value=value, else_=constant(0)) if self.column.kind == "float" else None

    def _json(self, value: Sql) -> Sql:
        return _json(cast_to(value, self.result_column.type), self.result_column)


class _Sum(_OfValues):
    """Or an average."""

    def __init__(self, number: int, function: str, of: Property) -> None:
        super().__init__(number, function, of)
        self.types[self.value] = "interval" if of.column.type == "interval" else "numeric"

    def from_rows(self, value: Sql) -> dict[str, Sql]:
        addend = cast_to(value, "numeric") if self.column.type == "money" else value
        if self.column.kind == "float":  # By its text, since a cast keeps only 15 digits.
            addend = cast_to(cast(cast_to(value, "double precision"), Text), "numeric")
        return super().from_rows(value) | {self.value: func.sum(addend)}

    def from_sides(self, cell: Any) -> dict[str, Sql]:
        finite = case((cell[self.class_] >= constant(0) if self.keys else true(), cell[self.value]))
        total = func.coalesce(_net(cell, finite), func.max(cell[self.value]))
        return super().from_sides(cell) | {self.value: total}

    def result(self, cell: Any) -> Sql:
        total = func.sum(cell[self.value])
        if self.function == "sum":
            return self._json(func.coalesce(total, constant("0")))
        count = func.nullif(func.sum(cell[self.count]), constant(0))
        return self._json(cast_to(total, self.result_column.type).op("/")(count))


class _Extreme(_OfValues):
    def __init__(self, number: int, function: str, of: Property) -> None:
        super().__init__(number, function, of)
        self.types[self.value] = of.column

    def from_rows(self, value: Sql) -> dict[str, Sql]:
        # Numbers of one class have one spelling, and need no sort.
        best = getattr(func, self.function)(value) if self.keys else self._best(value)
        return super().from_rows(value) | {self.value: best}

    def from_sides(self, cell: Any) -> dict[str, Sql]:
        best = case((self._some_stay(cell), self._on(cell, _KEPT, _NEW)), else_=self._on(cell, _NEW))
        return super().from_sides(cell) | {self.value: best}

    def is_lost(self, cell: Any) -> Sql:
        """The extreme has left, others stay, and none that came is as extreme."""
        best, new = (spelling(self._on(cell, *sides), self.column) for sides in ((_KEPT, _NEW), (_NEW,)))
        has_left = self._on(cell, _OLD) == self._on(cell, _KEPT)
        return and_(has_left, self._some_stay(cell), best.is_distinct_from(new))

    def result(self, cell: Any) -> Sql:
        return self._json(self._best(cell[self.value]))

    def _best(self, value: Sql) -> Function[Any]:
        return extreme(self.function, value, self.column)

    def _on(self, cell: Any, *sides: Sql) -> Sql:
        return self._best(cell[self.value]).filter(cell.side.in_(sides))

    def _some_stay(self, cell: Any) -> Sql:
        return _net(cell, case((cell.side != _NEW, cell[self.count]))) > constant(0)


class _Cells:
    def __init__(self, selection: Selection, grouping: Grouping) -> None:
        root = selection.root
        self._groups = {f"group{n}": root.property(name) for n, name in enumerate(grouping.group)}
        self._totals: list[_Count] = []
        for n, total in enumerate(grouping.totals):
            of = operand(root.property(total.of)) if total.of else None
            if of is None or total.function == "count":
                self._totals.append(_Count(n, "count", of))
            else:
                self._totals.append(
                    (_Sum if total.function in ("sum", "avg") else _Extreme)(n, total.function, of)
                )
        self._keys: _Types = {name: group.column for name, group in self._groups.items()}
        self._keys |= {
            f"{name}_text": "text" for name, each in self._groups.items() if has_spellings(each.column)
        }
        self.types: _Types = {"entities": "bigint"}
        for each in self._totals:
            self._keys |= each.keys
            self.types |= each.types
        self.types |= self._keys

    def of(self, sources: Sequence[MatchingRows]) -> Select[Any]:
        used = dict.fromkeys([*self._groups.values(), *(each.of for each in self._totals if each.of)])

        def inputs(source: MatchingRows) -> Select[Any]:
            """OFFSET has each value computed once, however often it is used."""
            values = (source.value(each).label(f"v{n}") for n, each in enumerate(used))
            return source.query.with_only_columns(constant(1).label("one"), *values).offset(constant(0))

        rows = union_all(*map(inputs, sources)).subquery()
        value: dict[Property | None, Sql] = dict(zip([None, *used], rows.c, strict=True))
        columns: dict[str, Sql] = {"entities": func.count()}
        for name, group in self._groups.items():
            columns |= {name: value[group], f"{name}_text": spelling(value[group], group.column)}
        for each in self._totals:
            columns |= each.from_rows(value[each.of])
        return self._grouped(columns).select_from(rows)

    def given(self) -> Select[Any]:
        cell = func.json_array_elements(json_parameter("cells")).column_valued()
        return select(*(self._typed(name, cell.op("->>")(constant(n))) for n, name in enumerate(self.types)))

    def merged(self, sides: FromClause) -> Select[Any]:
        """One more column, `lost`, says that the cell no longer knows an extreme."""
        cell = sides.c
        columns: dict[str, Sql] = {name: cell[name] for name in self._keys}
        columns["entities"] = _net(cell, cell.entities)
        for each in self._totals:
            columns |= each.from_sides(cell)
        lost = or_(false(), *(each.is_lost(cell) for each in self._totals))
        return self._grouped(columns).add_columns(lost.label("lost"))

    def finished(self, cells: SelectBase) -> SelectBase:
        """The `cells`, and the `groups`: for each, a text that identifies it, and then its values as JSON."""
        stored = cells.cte().prefix_with("materialized")
        source, most = stored.alias(), cast_to(bindparam("most"), "bigint")
        cell, identity, shown = source.c, list[Sql](), list[Sql]()
        for name, group in self._groups.items():
            text = cell.get(f"{name}_text")
            value = cell[name] if text is None else typed(func.min(text), group.column)
            identity.append(_json(_one_spelling(value, group.column), group.column))
            shown.append(_json(value, group.column))
        texts = [func.concat_ws(constant(","), constant(""), *identity), *shown]
        texts += [each.result(cell) for each in self._totals]
        keys = [cell[name] for name in self._groups]
        # With count, it has one row even where there is no group and no total.
        groups = select(array([each.collate("C") for each in texts]).label("texts"), func.count())
        first = (
            groups.select_from(source).group_by(*keys).order_by(*(key.asc().nulls_first() for key in keys))
        )
        as_texts = array([self._text(name, stored.c[name]) for name in self.types])
        return select(
            select(json_list(as_texts)).scalar_subquery().label("cells"),
            json_list(first.limit(most + constant(1)).subquery().c.texts).label("groups"),
        ).having(func.count() <= most)

    def _grouped(self, columns: dict[str, Sql]) -> Select[Any]:
        cells = select(*(self._typed(name, columns[name]) for name in self.types))
        return cells.group_by(*(columns[name] for name in self._keys)).having(
            columns["entities"] > constant(0)
        )

    def _text(self, name: str, value: Sql) -> Sql:
        kind = self.types[name]
        return cast(value, Text).collate("C") if isinstance(kind, str) else spelling(value, kind)

    def _typed(self, name: str, value: Sql) -> Sql:
        kind = self.types[name]
        if not isinstance(kind, str):
            return typed(value, kind).label(name)
        return collated(cast_to(value, kind), '"C"' if kind == "text" else None).label(name)


def _net(cell: Any, value: Sql) -> Sql:
    return func.sum(case((cell.side == _OLD, -value), else_=value))


def _one_spelling(value: Sql, column: Column) -> Sql:
    """An equal value, so that a group keeps its id when another spelling joins it."""
    if column.kind == "decimal":
        return func.trim_scale(value)
    if column.type == "interval":
        return func.justify_interval(value)
    if column.type == "bpchar":
        value = cast_to(cast(value, Text), column.type)
    if column.type.endswith("citext") or not column.deterministic:
        lower = cast_to(func.lower(cast(value, Text)), column.type)
        return case((lower == value, lower), else_=value)
    return value


def _json(value: Sql, column: Column) -> Sql:
    return func.coalesce(json_text(value, column), constant("null"))
