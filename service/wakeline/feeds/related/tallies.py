"""A tally: each group's totals at one cut. It moves to another by the candidates' old and new shares.

A tally that was moved must read exactly as one that is read anew. So it is kept in *cells*, finer than its
groups, in which subtracting is exact:

- A sum of 1.5 and 2.25 has two decimals, and only one again once 2.25 has left. So each scale has its own
  cell, and so have NaN and the infinities, which cannot be subtracted.
- Equal values may be spelled in several ways, as in citext. Each spelling of a group has its own cell.
- Floats are added as `numeric`, so that their order does not matter.

Only when a minimum or a maximum leaves must its group be read anew.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import asyncpg
import msgspec
from msgspec.json import decode, encode
from sqlalchemy import (
    FromClause,
    Integer,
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
from sqlalchemy.dialects.postgresql import aggregate_order_by, array

from wakeline.changelog import Column
from wakeline.database import Connection, Database, constant
from wakeline.feeds.related.listing import Matching, given_ids, typed
from wakeline.feeds.related.spans import Seals, Span
from wakeline.feeds.requests import Grouping, Total
from wakeline.protocol import SetupError
from wakeline.query import (
    Property,
    RouteQuery,
    RowsAt,
    Selection,
    Sql,
    TableNode,
    cast_to,
    json_text,
    operand,
    rollup_column,
)

_KEPT, _OLD, _NEW = range(3)
"""Where a cell comes from: the tally, or the candidates at either cut."""
_BYTES_A_GROUP = 200


class Tally(NamedTuple):
    cut: Seals
    cells: str
    """As JSON, which only Postgres reads."""
    entries: dict[str, bytes]
    """Each group's part, by its id."""

    @property
    def size(self) -> int:
        return len(self.cells) + sum(_BYTES_A_GROUP + len(entry) for entry in self.entries.values())


def entry_columns(grouping: Grouping, root: TableNode) -> dict[str, Column]:
    """What an entry holds beside its id and VERSION. Raises `SetupError` where the names do not fit."""
    columns = {name: _single(root, name, "query.group").column for name in grouping.group}
    for name, column in columns.items():
        if column.kind in ("json", "array"):
            raise SetupError(
                f"query.group: {name} holds JSON or an array. Group by a formula that picks one value."
            )
    for total in grouping.totals:
        key = f"query.totals.{total.name}"
        of = operand(_single(root, total.of or "id", key)).column
        try:
            columns[total.name] = rollup_column(total.function, of)
        except SetupError as error:
            raise SetupError(f"{key}: {error}") from None
    return columns


async def check_grouping(database: Database, grouping: Grouping, route: RouteQuery) -> None:
    """Raises `SetupError`, also for a type that Postgres cannot group or compare."""
    entry_columns(grouping, route.root)
    statement = route.select().statement(_read, grouping, False)
    async with database.snapshot() as connection:
        try:
            await connection.prepare(statement.sql, name="")
        except asyncpg.UndefinedFunctionError as error:
            raise SetupError(
                f"query.group or query.totals names a value whose type does not allow that: {error.args[0]}. "
                "Name a formula that casts it."
            ) from None


async def read_tally(
    grouping: Grouping, most: int, connection: Connection, span: Span, *, by_tenant: bool
) -> Tally | None:
    """At the span's newer cut. `None` where it has more than `most` groups."""
    statement = span.selection.statement(_read, grouping, by_tenant)
    return _tally(grouping, span, await statement.fetchrow(connection, most=most, **span.values))


async def move_tally(
    grouping: Grouping, most: int, connection: Connection, span: Span, tally: Tally, candidates: Sequence[str]
) -> Tally | None:
    """From the span's `old` to its `new`, which may be the earlier one."""
    values = {"cells": tally.cells, "ids": encode(candidates).decode(), "most": most, **span.values}
    return _tally(
        grouping, span, await span.selection.statement(_moved, grouping).fetchrow(connection, **values)
    )


def _tally(grouping: Grouping, span: Span, row: Any) -> Tally | None:
    if row is None:
        return None
    root, entries = span.selection.root, {}
    paths = [(*node.path, own) for node, own in map(root.find, grouping.group)]
    paths += [(total.name,) for total in grouping.totals]
    for identity, *values in decode(row["groups"] or "[]", type=list[list[str]]):
        id = blake2b(identity.encode(), digest_size=12).hexdigest()
        entry: dict[str, Any] = {"id": id, "VERSION": 1}
        for (*relations, name), value in zip(paths, values, strict=True):
            within = entry
            for relation in relations:
                within = within.setdefault(relation, {})
            within[name] = msgspec.Raw(value)
        entries[id] = encode({"entry": entry})
    return Tally(span.new, row["cells"] or "[]", entries)


def _single(root: TableNode, name: str, key: str) -> Property:
    if root.property(name).many:
        raise SetupError(
            f"{key}: {name} has several values for each entity. Give one value a name under entity.computed, "
            f"as in NAME: {{ sum: {name} }}, and use that name here."
        )
    if root.find(name)[1] == "VERSION":
        raise SetupError(f"{key}: VERSION counts writes, and nothing can be computed from it. Use a column.")
    return root.property(name)


def _read(selection: Selection, grouping: Grouping, by_tenant: bool) -> SelectBase:
    cells = _Cells(selection, grouping)
    return cells.finished(cells.of(Matching.all(selection, selection.uses, by_tenant=by_tenant)))


def _moved(selection: Selection, grouping: Grouping) -> SelectBase:
    cells = _Cells(selection, grouping)
    sides = [cells.given().add_columns(constant(_KEPT).label("side"))]
    for side, cut in (_OLD, "old"), (_NEW, "new"):
        matching = Matching.among(selection, given_ids(), RowsAt(cut, selection.uses))
        sides.append(cells.of([matching]).add_columns(constant(side)))
    merged = cells.merged(union_all(*sides).subquery()).cte().prefix_with("materialized")
    kept = select(*(merged.c[name] for name in cells.types))
    if not any(total.function in ("min", "max") for total in grouping.totals):
        return cells.finished(kept)

    def is_lost(first: Sql | None) -> Sql:
        """Whole groups, by their first value, which an index may serve."""
        each = merged.alias()
        lost = select(each).where(each.c.lost)
        if first is None:
            return lost.exists()
        among = first == func.any(func.array(lost.with_only_columns(each.c.g0).scalar_subquery()))
        return and_(
            lost.exists(), or_(among, and_(first.is_(None), lost.where(each.c.g0.is_(None)).exists()))
        )

    first = selection.root.property(grouping.group[0]) if grouping.group else None
    anew = [
        each._replace(query=each.query.where(is_lost(first.value(each.row, each.rows) if first else None)))
        for each in Matching.all(selection, selection.uses)
    ]
    return cells.finished(union_all(kept.where(is_lost(merged.c.get("g0")).is_not(True)), cells.of(anew)))


class _Cells:
    """The SQL of cells. A column's name is a letter, with the number of a group's property or of a total.

    `g` is the group's value and `s` its spelling, and `c` is the class of a total's input: these tell cells
    apart. `n` counts entities, `m` a total's inputs that are not NULL, and `t` is their sum or extreme.
    """

    def __init__(self, selection: Selection, grouping: Grouping) -> None:
        root = selection.root
        self._groups = [root.property(name) for name in grouping.group]
        self._totals = [
            (total, operand(root.property(total.of)) if total.of else None) for total in grouping.totals
        ]
        self._results = entry_columns(grouping, root)
        self.types: dict[str, Column | str] = {}
        for n, group in enumerate(self._groups):
            self.types |= {f"g{n}": group.column} | (
                {f"s{n}": "text"} if _has_spellings(group.column) else {}
            )
        for n, (total, of) in enumerate(self._totals):
            if of and _class_of(null(), total, of.column) is not None:
                self.types[f"c{n}"] = "integer"
        self._keys = list(self.types)
        self.types["n"] = "bigint"
        for n, (total, of) in enumerate(self._totals):
            if of:
                self.types[f"m{n}"] = "bigint"
            if of and total.function != "count":
                self.types[f"t{n}"] = _sum_type(of.column) if _adds(total) else of.column

    def of(self, sources: Sequence[Matching]) -> Select[Any]:
        """OFFSET has each value computed once, however often it is used."""

        def inputs(each: Matching) -> Select[Any]:
            groups = (each.value(group).label(f"g{n}") for n, group in enumerate(self._groups))
            values = {
                total.of: each.value(of).label(f"v{self._first_use(total)}")
                for total, of in self._totals
                if of
            }
            return each.query.with_only_columns(constant(1).label("one"), *groups, *values.values()).offset(
                constant(0)
            )

        row = union_all(*map(inputs, sources)).subquery().c
        columns: dict[str, Sql | None] = {"n": func.count()}
        for n in range(len(self._groups)):
            columns |= {f"g{n}": row[f"g{n}"], f"s{n}": cast(row[f"g{n}"], Text).collate("C")}
        for n, (total, of) in enumerate(self._totals):
            if of:
                value = row[f"v{self._first_use(total)}"]
                combined = (
                    func.sum(_addend(value, of.column))
                    if _adds(total)
                    else getattr(func, total.function)(value)
                )
                columns |= {
                    f"c{n}": _class_of(value, total, of.column),
                    f"m{n}": func.count(value),
                    f"t{n}": combined,
                }
        return self._grouped(columns).select_from(row.one.table).having(func.count() > constant(0))

    def given(self) -> Select[Any]:
        cell = func.json_array_elements(cast_to(cast_to(bindparam("cells"), "text"), "json")).column_valued()
        return select(*(self._typed(name, cell.op("->>")(constant(n))) for n, name in enumerate(self.types)))

    def merged(self, sides: FromClause) -> Select[Any]:
        """One more column, `lost`, says that the cell no longer knows an extreme."""
        cell, side = sides.c, sides.c.side

        def net(value: Sql) -> Sql:
            return func.sum(case((side == constant(_OLD), -value), else_=value))

        columns: dict[str, Sql | None] = {name: cell[name] for name in self._keys} | {"n": net(cell.n)}
        lost: list[Sql] = []
        for n, (total, of) in enumerate(self._totals):
            if of:
                columns[f"m{n}"] = net(cell[f"m{n}"])
            if of and _adds(total):
                is_finite = cell[f"c{n}"] >= constant(0) if f"c{n}" in cell else true()
                columns[f"t{n}"] = func.coalesce(
                    net(case((is_finite, cell[f"t{n}"]))), func.max(cell[f"t{n}"])
                )
            elif of and total.function != "count":
                extreme, best = (
                    (func.min, func.least) if total.function == "min" else (func.max, func.greatest)
                )
                kept, old, new = (
                    extreme(cell[f"t{n}"]).filter(side == constant(each)) for each in (_KEPT, _OLD, _NEW)
                )
                some_stay = net(cell[f"m{n}"] * cast(side != constant(_NEW), Integer)) > constant(0)
                columns[f"t{n}"] = case((some_stay, best(kept, new)), else_=new)
                lost.append(and_(some_stay, old == kept, best(kept, new).is_distinct_from(new)))
        return (
            self._grouped(columns)
            .add_columns(or_(false(), *lost).label("lost"))
            .having(net(cell.n) > constant(0))
        )

    def finished(self, cells: SelectBase) -> SelectBase:
        """One row, unless the groups are too many: the cells, and each group's identity and values."""
        all_cells = cells.cte().prefix_with("materialized")
        cell = all_cells.alias().c
        keys = [cell[f"g{n}"] for n in range(len(self._groups))]
        shown = [
            typed(func.min(cell[f"s{n}"]), group.column) if f"s{n}" in cell else keys[n]
            for n, group in enumerate(self._groups)
        ]
        same = [
            _json(_one_spelling(value, group.column), group.column)
            for value, group in zip(shown, self._groups, strict=True)
        ]
        values = [*shown, *(self._total(n, cell) for n in range(len(self._totals)))]
        texts = [_json(value, column) for value, column in zip(values, self._results.values(), strict=True)]
        identity = func.concat_ws(constant(","), constant(""), *same)
        most = cast_to(bindparam("most"), "bigint")
        groups = (
            select(array([identity.collate("C"), *texts]).label("texts"))
            .select_from(cell.n.table)
            .group_by(*keys)
            .order_by(*(key.asc().nulls_first() for key in keys))
            .limit(most + constant(1))
            .subquery()
        )
        stored = array([cast(each, Text).collate("C") for each in all_cells.c])
        return select(
            select(cast(func.json_agg(stored), Text)).scalar_subquery().label("cells"),
            cast(func.json_agg(groups.c.texts), Text).label("groups"),
        ).having(func.count() <= most)

    def _total(self, n: int, cell: Any) -> Sql:
        total, of = self._totals[n]
        result = self._results[total.name]
        count = func.coalesce(func.sum(cell[f"m{n}" if of else "n"]), constant(0))
        if total.function == "count":
            return cast_to(count, result.type)
        value = cell[f"t{n}"]
        if total.function == "sum":
            return cast_to(func.coalesce(func.sum(value), constant("0")), result.type)
        if total.function == "avg":
            divisor = func.nullif(count, constant(0))
            return cast_to(func.sum(value), result.type).op("/")(divisor)
        if result.kind == "decimal":  # Of equal values, Postgres keeps the last.
            value = aggregate_order_by(value, func.scale(value))
        return cast_to(getattr(func, total.function)(value), result.type)

    def _first_use(self, total: Total) -> int:
        return [each.of for each, _ in self._totals].index(total.of)

    def _grouped(self, columns: dict[str, Any]) -> Select[Any]:
        labelled = {name: self._typed(name, columns[name]) for name in self.types}
        return select(*labelled.values()).group_by(*(columns[name] for name in self._keys))

    def _typed(self, name: str, value: Sql) -> Sql:
        kind = self.types[name]
        if not isinstance(kind, str):
            return typed(value, kind).label(name)
        return (cast(value, Text).collate("C") if kind == "text" else cast_to(value, kind)).label(name)


def _adds(total: Total) -> bool:
    return total.function in ("sum", "avg")


def _sum_type(of: Column) -> str:
    return "interval" if of.type == "interval" else "numeric"


def _addend(value: Sql, of: Column) -> Sql:
    """A float goes by its text, since a cast keeps only 15 digits."""
    if of.kind == "float":
        return cast_to(cast(cast_to(value, "double precision"), Text), "numeric")
    return cast_to(value, "numeric") if of.type == "money" else value


def _class_of(value: Sql, total: Total, of: Column) -> Sql | None:
    """Values of one class can share a cell. It is negative for those that are not finite."""
    if total.function == "count" or not (of.kind == "decimal" or (of.kind == "float" and _adds(total))):
        return None
    odd = {constant(text): constant(-n) for n, text in enumerate(("NaN", "Infinity", "-Infinity"), 1)}
    if of.kind == "float":
        return case(odd, value=value, else_=constant(0))
    return func.coalesce(func.scale(value), case(odd, value=value))


def _has_spellings(column: Column) -> bool:
    return column.kind in ("decimal", "other") or not column.deterministic


def _one_spelling(value: Sql, column: Column) -> Sql:
    """So that a group keeps its id when another spelling of its value joins it."""
    if column.kind == "decimal":
        return func.trim_scale(value)
    if column.type.endswith("citext") or not column.deterministic:
        return cast_to(func.lower(cast(value, Text)), column.type)
    return value


def _json(value: Sql, column: Column) -> Sql:
    return func.coalesce(json_text(value, column), constant("null")).collate("C")
