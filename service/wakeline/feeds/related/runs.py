"""A run: entities that are neighbours in a list, with the place of the first. It holds a page, and a margin.

To move it to another cut, Postgres sorts its entities together with the candidates, as they are at both
cuts. What lies between its first and its last entity is the new run. A candidate that lies before it
shifts its place by one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from msgspec.json import decode, encode
from sqlalchemy import FromClause, Select, Text, bindparam, case, cast, func, select, union_all
from sqlalchemy.dialects.postgresql import array

from wakeline.database import Connection, constant
from wakeline.feeds.related.listing import MatchingRows, first_in_order, given_ids, in_order, sort_keys, typed
from wakeline.feeds.related.spans import Seals, Span
from wakeline.query import FORMULA_ERRORS, RowsAt, Selection, Sql, json_list, json_parameter

_MARGIN = 100
_LONGEST_KEYS = 2000
"""In bytes. A run that is sorted by longer values is not moved, and so does not hold them."""
_BYTES_AN_ENTITY = 250
_KEPT, _OLD, _NEW = range(3)
"""Where a row comes from: the run, or a candidate at either cut. Equal rows are sorted in this order."""

_Keys: TypeAlias = list[str | None] | None
"""The values that an entity is sorted by, as texts."""


class Run(NamedTuple):
    cut: Seals
    start: int
    ids: list[str]
    keys: list[_Keys]
    ends: bool
    """Nothing follows it."""

    @property
    def size(self) -> int:
        return sum(_BYTES_AN_ENTITY + sum(len(text or "") for text in keys or ()) for keys in self.keys)

    def holds(self, offset: int, count: int) -> bool:
        return self.start <= offset and (self.ends or offset + count <= self.start + len(self.ids))

    def page(self, offset: int, count: int) -> list[str]:
        return self.ids[offset - self.start :][:count]

    def around(self, offset: int, count: int) -> "Run":
        """With no more than the margins, since it grows by whatever moves in."""
        first = max(0, min(offset - self.start, len(self.ids)) - _MARGIN)
        end = offset - self.start + count + _MARGIN
        ends = self.ends and end >= len(self.ids)
        return Run(self.cut, self.start + first, self.ids[first:end], self.keys[first:end], ends)


async def read_run(connection: Connection, span: Span, offset: int, count: int, *, by_tenant: bool) -> Run:
    """At the span's newer cut. Postgres passes over the entities before it, so they cost no memory here."""
    start, end = max(0, offset - _MARGIN), offset + count + _MARGIN
    statement = span.selection.statement(_read, by_tenant)
    (text,) = await statement.fetchrow(connection, start=start, count=end, **span.values)
    found = decode(text, type=list[tuple[str, _Keys]])
    return Run(
        span.new, start, [id for id, _ in found], [keys for _, keys in found], start + len(found) < end
    )


async def move_run(connection: Connection, span: Span, run: Run, candidates: Sequence[str]) -> Run | None:
    """From the span's `old` to its `new`, which may be the earlier one."""
    if None in run.keys or (run.start and not run.ids):
        return None
    terms = [term for term, _ in span.selection.terms]
    # A read computes a later term only for the first rows. So it may succeed where this fails on a candidate.
    may_fail_alone = terms[0].stored and any(term.can_fail for term in terms)
    if may_fail_alone:
        await connection.execute("savepoint moving")
    given = {
        "run": encode(list(zip(run.ids, run.keys, strict=True))).decode(),
        "ids": encode(candidates).decode(),
    }
    try:
        (text,) = await span.selection.statement(_sorted_together).fetchrow(
            connection, **given, **span.values
        )
    except FORMULA_ERRORS:
        if not may_fail_alone:
            raise
        await connection.execute("rollback to moving")
        return None
    changed = set(candidates)
    start, inside, ids, keys = run.start, run.start == 0, list[str](), list[_Keys]()
    for side, id, values in decode(text, type=list[tuple[int, str, _Keys]]):
        inside |= side == _KEPT
        if not inside:
            start += 1 if side == _NEW else -1
        elif side == _NEW or (side == _KEPT and id not in changed):
            ids.append(id)
            keys.append(values)
        if side == _KEPT and id == run.ids[-1] and not run.ends:
            break
    return Run(span.new, start, ids, keys, run.ends)


def _read(selection: Selection, by_tenant: bool) -> Select[Any]:
    run = first_in_order(selection, by_tenant=by_tenant).subquery()
    rest = select(run).offset(bindparam("start")).subquery()
    return select(json_list(func.json_build_array(rest.c.id, _texts(rest, selection))))


def _sorted_together(selection: Selection) -> Select[Any]:
    entity = func.json_array_elements(json_parameter("run")).column_valued()
    keys = (
        typed(entity.op("->")(constant(1)).op("->>")(constant(n)), term.column).label(f"k{n}")
        for n, (term, _) in enumerate(selection.terms)
    )
    id = entity.op("->>", return_type=Text)(constant(0)).collate("C").label("id")
    sides = [select(id, *keys, constant(_KEPT).label("side"))]
    for side, cut in (_OLD, "old"), (_NEW, "new"):
        matching = MatchingRows.among(selection, given_ids(), RowsAt(cut, selection.selecting))
        sides.append(matching.keyed(selection).add_columns(constant(side)))
    every = union_all(*sides).subquery()
    rows = select(every).order_by(*in_order(every, selection.terms), every.c.side).subquery()
    return select(json_list(func.json_build_array(rows.c.side, rows.c.id, _texts(rows, selection))))


def _texts(keyed: FromClause, selection: Selection) -> Sql:
    texts = array([cast(key, Text).collate("C") for key in sort_keys(keyed, selection.terms)])
    return case(
        (func.octet_length(func.array_to_string(texts, constant(""))) <= constant(_LONGEST_KEYS), texts)
    )
