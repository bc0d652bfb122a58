"""The ids of a collection at a cut, in order.

An entity that no change has touched since is as the live tables have it, where the user's indexes find the
first ones. The others are judged one by one, as they were.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import asyncpg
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

from wakeline.database import Connection, constant
from wakeline.feeds.differences.candidates import Walk, members
from wakeline.feeds.differences.selection import Span
from wakeline.protocol import InvalidInput
from wakeline.query import (
    LIVE,
    Rows,
    RowsAt,
    Selection,
    SortTerms,
    Sql,
    cast_to,
    chain,
    from_text,
    inner,
    is_not_among,
)

_Nulls: TypeAlias = tuple[bool, ...] | None
"""Which of the cursor's values are NULL, if there is a cursor."""


async def list_ids(
    connection: Connection,
    span: Span,
    count: int,
    after: str | None = None,
    *,
    by_tenant: bool = False,
) -> list[str]:
    """At the span's newer cut. `after` is the id of an entity that matched there."""
    values, nulls = {**span.values}, None
    if after is not None:
        cursor = await span.selection.statement(_sort_values).fetchrow(connection, id=after, **values)
        values |= {f"k{n}": text for n, text in enumerate(cursor)}
        nulls = tuple(text is None for text in cursor)
    try:
        (ids,) = await span.selection.statement(_first, nulls, by_tenant).fetchrow(
            connection, count=count, **values
        )
    except asyncpg.UndefinedFunctionError:
        raise InvalidInput("sort names a property whose type has no order.") from None
    return decode(ids or "[]", type=list[str])


async def count_matches(connection: Connection, span: Span) -> int:
    """At the span's newer cut."""
    return int((await span.selection.statement(_count).fetchrow(connection, **span.values))[0])


async def count_growth(connection: Connection, span: Span, *, by_tenant: bool) -> int:
    """How many more match at the newer cut than at the older."""
    statement = span.selection.statement(_growth, by_tenant)
    return int((await statement.fetchrow(connection, **span.values))[0])


def _first(selection: Selection, nulls: _Nulls, by_tenant: bool) -> Select[Any]:
    rows, shape, terms = RowsAt("new", selection.selecting), selection.root.shape, selection.terms

    def keyed(row: FromClause, rows: Rows, matching: Select[Any]) -> Select[Any]:
        keys = (
            cast_to(each.value(row, rows), each.column.type).label(f"k{n}")
            for n, (each, _) in enumerate(terms)
        )
        return matching.with_only_columns(shape.id_of(row).label("id"), *keys)

    touched = _touched(selection, rows, by_tenant)
    row, as_they_were = _matching_at(selection, rows, touched)
    later = or_(false(), *(condition for condition, _ in _stretches(row, rows, terms, nulls)))
    sources = [keyed(row, rows, as_they_were).where(later)]
    if not by_tenant:
        row, untouched = _matching_live(selection, touched)
        for condition, place in _stretches(row, LIVE, terms, nulls):
            keys = [each.value(row) for each, _ in terms[place:]]
            stretch = keyed(row, LIVE, untouched).where(condition).order_by(*_ordered(keys, terms[place:], 1))
            sources.append(stretch.limit(bindparam("count")))
    merged = union_all(*sources).subquery()
    order = _ordered([merged.c[f"k{n}"] for n in range(len(terms))], terms, 0)
    first = select(merged.c.id).order_by(*order).limit(bindparam("count")).subquery()
    return select(cast(func.json_agg(first.c.id), Text))


def _count(selection: Selection) -> Select[Any]:
    rows = RowsAt("new", selection.selecting)
    touched = _touched(selection, rows, False)
    return select(
        _counted(_matching_live(selection, touched)) + _counted(_matching_at(selection, rows, touched))
    )


def _growth(selection: Selection, by_tenant: bool) -> Select[Any]:
    old, new = (RowsAt(cut, selection.selecting) for cut in ("old", "new"))
    before = _touched(selection, old, by_tenant)
    after = _touched(selection, new, by_tenant) if by_tenant else before
    return select(
        _counted(_matching_at(selection, new, after)) - _counted(_matching_at(selection, old, before))
    )


def _sort_values(selection: Selection) -> Select[Any]:
    rows = RowsAt("new", selection.selecting)
    row = rows.with_id(selection.root, cast_to(bindparam("id"), "text"))
    return inner(*(cast(each.value(row, rows), Text) for each, _ in selection.terms)).select_from(row)


def _touched(selection: Selection, rows: RowsAt, by_tenant: bool) -> FromClause:
    """With `by_tenant`, all that may match."""
    if by_tenant and selection.tenant:
        ids = members(selection.tenant, rows).distinct()
    else:
        ids = select(Walk(rows, selection.selecting).touched(selection.root))
    return ids.cte().prefix_with("materialized")


def _matching_at(selection: Selection, rows: RowsAt, ids: FromClause) -> tuple[FromClause, Select[Any]]:
    listed = ids.alias()
    row = rows.with_id(selection.root, listed.c.id)
    return row, select(constant(1)).select_from(chain(listed, row)).where(selection.matches(row, rows))


def _matching_live(selection: Selection, but: FromClause) -> tuple[FromClause, Select[Any]]:
    shape = selection.root.shape
    row = shape.rows.alias()
    matching = select(constant(1)).select_from(row).where(selection.matches(row))
    return row, matching.where(is_not_among(shape.id_of(row), but))


def _counted(matching: tuple[FromClause, Select[Any]]) -> Sql:
    return matching[1].with_only_columns(func.count()).scalar_subquery()


def _stretches(row: FromClause, rows: Rows, terms: SortTerms, nulls: _Nulls) -> Iterator[tuple[Sql, int]]:
    """What lies after the cursor, in pieces that an index can serve, each with the first term that orders it.

    NULL is least here, and an index keeps it at the other end. So in each piece that term is never NULL.
    """
    same: list[Sql] = []
    for n, (each, descending) in enumerate(terms if nulls else terms[:1]):
        value, column = each.value(row, rows), each.column
        last = from_text(bindparam(f"k{n}", None), column)
        if nulls and not nulls[n]:
            yield and_(*same, value < last if descending else value > last), n
        elif not (nulls and descending):
            yield and_(*same, value.is_not(None) if column.nullable else true()), n
        if column.nullable and (not nulls or (descending and not nulls[n])):
            yield and_(*same, value.is_(None)), n
        same.append(value.is_(None) if nulls and nulls[n] else value == last)


def _ordered(values: Sequence[Sql], terms: SortTerms, nulls_from: int) -> list[Sql]:
    order: list[Sql] = []
    for n, (value, (each, descending)) in enumerate(zip(values, terms, strict=True)):
        term = value.desc() if descending else value.asc()
        if each.column.nullable and n >= nulls_from:
            term = term.nulls_last() if descending else term.nulls_first()
        order.append(term)
    return order
