"""The entities of a collection at a cut: in order, or counted.

An entity that no change has touched since is as the live tables have it, where the user's indexes find the
first ones. The others are judged one by one, as they were.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self, TypeAlias

from msgspec.json import decode
from sqlalchemy import (
    FromClause,
    Select,
    Text,
    and_,
    bindparam,
    cast,
    false,
    func,
    or_,
    select,
    true,
    union_all,
)

from wakeline.changelog import Column
from wakeline.database import Connection, constant
from wakeline.feeds.related.candidates import ChangeWalk, members
from wakeline.feeds.related.id_files import IdFile
from wakeline.feeds.related.spans import Span
from wakeline.query import (
    LIVE,
    Property,
    Row,
    Rows,
    RowsAt,
    Selection,
    SortTerms,
    Sql,
    Uses,
    WideRow,
    cast_to,
    chain,
    collated,
    is_not_among,
    json_list,
    json_parameter,
    order_by,
)

_Nulls: TypeAlias = tuple[bool, ...] | None
"""Which of the cursor's values are NULL, if there is a cursor."""


class MatchingRows(NamedTuple):
    """Some of the entities that match. `query` has one `row` for each, whose related rows are in `rows`."""

    query: Select[Any]
    row: Row
    rows: Rows

    @classmethod
    def among(cls, selection: Selection, ids: FromClause, rows: RowsAt) -> Self:
        listed = ids.alias()
        row = rows.with_id(selection.root, listed.c.id)
        return cls(
            select(constant(1)).select_from(chain(listed, row)).where(selection.matches(row, rows)), row, rows
        )

    @classmethod
    def live_except(cls, selection: Selection, ids: FromClause, uses: Uses) -> Self:
        row = WideRow(selection.root, uses)
        query = select(constant(1)).select_from(row.source).where(selection.matches(row))
        return cls(query.where(is_not_among(selection.root.shape.id_of(row), ids)), row, LIVE)

    @classmethod
    def all(cls, selection: Selection, uses: Uses, *, by_tenant: bool = False) -> list[Self]:
        """At the newer cut. With `by_tenant`, all are found in the changelog, from the tenant's value."""
        rows = RowsAt("new", uses)
        touched = _touched(selection, rows, uses, by_tenant)
        return [
            cls.among(selection, touched, rows),
            *([] if by_tenant else [cls.live_except(selection, touched, uses)]),
        ]

    def whole(self) -> Self:
        """For a statement that reads every one of them."""
        is_live = isinstance(self.row, WideRow)
        return self._replace(query=self.query.where(WideRow.MAY_BE_SCANNED)) if is_live else self

    def value(self, of: Property) -> Sql:
        return typed(of.value(self.row, self.rows), of.column)

    def keyed(self, selection: Selection) -> Select[Any]:
        """Each one's `id`, and the values that it is sorted by as `k0`, `k1` and so on."""
        keys = (self.value(each).label(f"k{n}") for n, (each, _) in enumerate(selection.terms))
        return self.query.with_only_columns(selection.root.shape.id_of(self.row).label("id"), *keys)

    def counted(self) -> Sql:
        return self.query.with_only_columns(func.count()).scalar_subquery()


async def list_ids(connection: Connection, span: Span, count: int, after: str | None) -> list[str]:
    """At the span's newer cut. `after` is the id of an entity that matched there."""
    values, nulls = await _cursor_at(connection, span, after)
    (ids,) = await span.selection.statement(_ids, nulls).fetchrow(connection, count=count, **values)
    return decode(ids, type=list[str])


async def id_file(connection: Connection, span: Span, after: str | None) -> IdFile:
    """As `list_ids`, with no limit."""
    values, nulls = await _cursor_at(connection, span, after)
    return await IdFile.of(connection, first_in_order(span.selection, nulls), values | {"count": None}, after)


async def _cursor_at(connection: Connection, span: Span, id: str | None) -> tuple[dict[str, object], _Nulls]:
    if id is None:
        return span.values, None
    cursor = await span.selection.statement(_sort_values).fetchrow(connection, id=id, **span.values)
    values = span.values | {f"k{n}": text for n, text in enumerate(cursor)}
    return values, tuple(text is None for text in cursor)


async def count_matches(connection: Connection, span: Span) -> int:
    """At the span's newer cut."""
    return int((await span.selection.statement(_count).fetchrow(connection, **span.values))[0])


async def count_growth(connection: Connection, span: Span, *, by_tenant: bool) -> int:
    """How many more match at the newer cut than at the older."""
    statement = span.selection.statement(_growth, by_tenant)
    return int((await statement.fetchrow(connection, **span.values))[0])


def first_in_order(selection: Selection, nulls: _Nulls = None, *, by_tenant: bool = False) -> Select[Any]:
    """The first `count` at the newer cut, as `MatchingRows.keyed` has them."""
    terms = selection.terms
    touched, *untouched = MatchingRows.all(selection, selection.selecting, by_tenant=by_tenant)
    sources = [touched.keyed(selection).where(_after_cursor(touched, terms, nulls))]
    for live in untouched:
        if terms[0][0].stored:
            stretches = list(_stretches(live, terms, nulls))
        else:  # No index serves it, and each stretch would compute it for the whole table.
            stretches = [(and_(WideRow.MAY_BE_SCANNED, _after_cursor(live, terms, nulls)), None)]
        for condition, place in stretches:
            keyed = live.keyed(selection).where(condition)
            keys = [
                each.value(live.row) if each.stored else keyed.selected_columns[f"k{n}"]
                for n, (each, _) in enumerate(terms)
            ]
            order = order_by(terms[place:], keys[place:], nulls_from=0 if place is None else 1)
            sources.append(keyed.order_by(*order).limit(bindparam("count")))
    merged = union_all(*sources).subquery()
    return select(merged).order_by(*in_order(merged, terms)).limit(bindparam("count"))


def sort_keys(keyed: FromClause, terms: SortTerms) -> list[Sql]:
    return [keyed.c[f"k{n}"] for n in range(len(terms))]


def in_order(keyed: FromClause, terms: SortTerms) -> list[Sql]:
    return order_by(terms, sort_keys(keyed, terms))


def typed(value: Sql, column: Column) -> Sql:
    """In the column's type and collation, whether it comes from a row, an image or a cached text."""
    return collated(cast_to(value, column.type), column.collation)


def given_ids() -> FromClause:
    """Those of the parameter `ids`."""
    ids = func.json_array_elements_text(json_parameter("ids")).column_valued()
    return select(cast(ids, Text).collate("C").label("id")).subquery()


def _ids(selection: Selection, nulls: _Nulls) -> Select[Any]:
    return select(json_list(first_in_order(selection, nulls).subquery().c.id))


def _count(selection: Selection) -> Select[Any]:
    touched, untouched = MatchingRows.all(selection, selection.selecting)
    if selection.predicate.related:  # Else an index alone may give the count.
        untouched = untouched.whole()
    return select(touched.counted() + untouched.counted())


def _growth(selection: Selection, by_tenant: bool) -> Select[Any]:
    old, new = (RowsAt(cut, selection.selecting) for cut in ("old", "new"))
    before = _touched(selection, old, selection.selecting, by_tenant)
    after = _touched(selection, new, selection.selecting, by_tenant) if by_tenant else before
    return select(
        MatchingRows.among(selection, after, new).counted()
        - MatchingRows.among(selection, before, old).counted()
    )


def _sort_values(selection: Selection) -> Select[Any]:
    rows = RowsAt("new", selection.selecting)
    row = rows.with_id(selection.root, cast_to(bindparam("id"), "text"))
    texts: list[Sql] = [cast(each.value(row, rows), Text) for each, _ in selection.terms]
    return select(*texts).select_from(row)


def _touched(selection: Selection, rows: RowsAt, uses: Uses, by_tenant: bool) -> FromClause:
    """With `by_tenant`, all that may match."""
    if by_tenant and selection.tenant:
        ids = members(selection.tenant, rows).distinct()
    else:
        ids = select(ChangeWalk(rows, uses).touched(selection.root))
    return ids.cte().prefix_with("materialized")


def _after_cursor(matching: MatchingRows, terms: SortTerms, nulls: _Nulls) -> Sql:
    return (
        or_(false(), *(condition for condition, _ in _stretches(matching, terms, nulls))) if nulls else true()
    )


def _stretches(matching: MatchingRows, terms: SortTerms, nulls: _Nulls) -> Iterator[tuple[Sql, int | None]]:
    """What lies after the cursor, in pieces that an index can serve, each with the first term that orders it.

    NULL is least here, and an index keeps it at the other end. So in each piece that term is never NULL.
    """
    same: list[Sql] = []
    for n, (term, descending) in enumerate(terms if nulls else terms[:1]):
        value, nullable = term.value(matching.row, matching.rows), term.column.nullable
        last = cast_to(cast_to(bindparam(f"k{n}", None), "text"), term.column.type)
        if nulls and not nulls[n]:
            yield and_(*same, value < last if descending else value > last), n
        elif not (nulls and descending):
            yield and_(*same, value.is_not(None) if nullable else true()), n
        if nullable and (not nulls or (descending and not nulls[n])):
            yield and_(*same, value.is_(None)), n
        same.append(value.is_(None) if nulls and nulls[n] else value == last)
