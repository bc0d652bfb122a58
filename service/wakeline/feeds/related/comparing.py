"""From ids to parts: each entity is read at both cuts, and sent only if it differs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import asyncpg
from msgspec.json import encode
from sqlalchemy import (
    BigInteger,
    FromClause,
    Integer,
    Select,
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
)

from wakeline.database import Connection, constant
from wakeline.feeds.related.spans import Span
from wakeline.feeds.replies import PAGE_BYTES
from wakeline.feeds.tokens import expired
from wakeline.protocol import Unavailable
from wakeline.query import Nesting, RowsAt, Selection, Sql, cast_to, fenced, inner, json_parameter, one_row


class Compared(NamedTuple):
    lines: bytes = b""
    parts: int = 0
    read: int = 0
    """How many of the ids are dealt with."""
    last_sent: int = 0
    """How many of the ids are dealt with up to the last one that gave a part."""
    withheld: bool = False
    """An entry was left out, as its entity has since gone out of scope."""
    oversized: bool = False
    """The last that was read has too many related rows, and no part."""


async def compare(
    connection: Connection,
    span: Span,
    ids: Sequence[str],
    count: int,
    *,
    resend: bool = False,
    unchanged: frozenset[int] = frozenset(),
) -> Compared:
    """Stops at `count` parts, or when the page is full. Without an older cut, all of `ids` must match.

    `unchanged` has the ids of tables that nobody has written to since the newer cut.
    """
    statement = span.selection.statement(_page, span.old is not None, span.scope_has_moved, unchanged)
    # The statement leaves the planner no choice, and planning it would take a tenth of a page's time.
    await connection.execute("set local plan_cache_mode = force_generic_plan")
    values = {"count": count, "resend": resend, **span.values}
    try:
        lines, *facts = await statement.fetchrow(connection, ids=encode(ids).decode(), **values)
    except asyncpg.ProgramLimitExceededError:
        if span.new != span.now:
            raise expired("invalid", "A past state that the token needs is too large to be sent.") from None
        await connection.execute("rollback and chain")
        for id in ids:  # Postgres does not say which it was.
            try:
                await statement.fetchrow(connection, ids=encode([id]).decode(), **values)
            except asyncpg.ProgramLimitExceededError:
                raise Unavailable(
                    f"The entity {id} cannot be sent: as text, it is past the 1 GB that Postgres can hold. "
                    "Mend or delete the row that makes it so, or leave the property out of io:output.",
                    details={"id": id},
                ) from None
        raise
    return Compared(lines or b"", *facts)


def _page(selection: Selection, has_old: bool, guarded: bool, unchanged: frozenset[int]) -> Select[Any]:
    """A recursive query is the one loop that can stop at a number of bytes, with no work on the rest."""
    ids = select(json_parameter("ids", "jsonb")).scalar_subquery()
    zero = cast(constant(0), Integer)
    page = select(
        zero.label("read"),
        zero.label("parts"),
        cast(zero, BigInteger).label("bytes"),
        cast(null(), Text).collate("C").label("part"),
        false().label("withheld"),
        false().label("oversized"),
    ).cte("page", recursive=True)
    so_far = page.alias("so_far")
    given = fenced(inner(ids.op("->>", return_type=Text)(so_far.c.read).collate("C").label("id")))
    next_one = _outcome(selection, given.c.id, has_old, guarded, unchanged)
    page = page.union_all(
        select(
            so_far.c.read + constant(1),
            so_far.c.parts + cast(next_one.c.part.is_not(None), Integer),
            so_far.c.bytes + next_one.c.bytes,
            next_one.c.part.collate("C"),
            next_one.c.withheld,
            next_one.c.oversized,
        )
        .select_from(so_far.join(given, true()).join(next_one, true()))
        .where(so_far.c.read < func.jsonb_array_length(ids), ~so_far.c.oversized)
        .where(so_far.c.parts < bindparam("count"), so_far.c.bytes < constant(PAGE_BYTES))
    )
    return select(
        func.convert_to(func.string_agg(page.c.part, func.chr(constant(10))), constant("UTF8")),
        func.max(page.c.parts),
        func.max(page.c.read),
        func.coalesce(func.max(page.c.read).filter(page.c.part.is_not(None)), constant(0)),
        func.bool_or(page.c.withheld),
        func.bool_or(page.c.oversized),
    )


def _outcome(
    selection: Selection, id: Sql, has_old: bool, guarded: bool, unchanged: frozenset[int]
) -> FromClause:
    """Always one row."""
    root, rows = selection.root, RowsAt("new", selection.uses, unchanged)
    row = rows.with_id(root, id)
    entity = Nesting(rows, selection.route.limits.max_related_rows).entity(root, selection.output, row)
    new = inner(entity.label("entity"), rows.version(root, row).label("version")).select_from(row)
    new_state = fenced(new.where(selection.matches(row, rows)) if has_old else new)
    states = one_row().outerjoin(new_state, true())
    matches = new_state.c.version.is_not(None)
    due: Sql = matches
    left: Sql = false()
    if has_old:
        old_state = _old_state(selection, id, new_state)
        states = states.outerjoin(old_state, true())
        differs = new_state.c.entity.collate("C").is_distinct_from(old_state.c.entity.collate("C"))
        due = and_(matches, or_(cast_to(bindparam("resend"), "boolean"), differs))
        left = and_(~matches, old_state.c.matched.is_not(None))
    withheld = case((due, ~_in_scope_now(selection, id)), else_=false()) if guarded else false()
    facts = fenced(
        inner(new_state.c.entity, due.label("due"), left.label("left"), withheld.label("withheld"))
        .add_columns(and_(matches, new_state.c.entity.is_(None)).label("oversized"))
        .select_from(states)
    )
    part = case(
        (and_(facts.c.due, ~facts.c.withheld), _part("entry", facts.c.entity)),
        (facts.c.left, _part("removed", cast(func.to_json(id), Text))),
    )
    size = func.octet_length(func.coalesce(facts.c.entity, id))  # One that is not sent took as long to read.
    return fenced(inner(part.label("part"), size.label("bytes"), facts.c.withheld, facts.c.oversized))


def _old_state(selection: Selection, id: Sql, new_state: FromClause) -> FromClause:
    rows = RowsAt("old", selection.uses)
    row, version = rows.with_id(selection.root, id), new_state.c.version
    entity = Nesting(rows, selection.route.limits.max_related_rows).entity(
        selection.root, selection.output, row, version if selection.route.declaration.skip_unchanged else None
    )
    old = inner(case((version.is_not(None), entity)).label("entity"), true().label("matched"))
    return fenced(old.select_from(row).where(selection.matches(row, rows)))


def _in_scope_now(selection: Selection, id: Sql) -> Sql:
    """An entity is sent only if its client may still see it (G13)."""
    rows = RowsAt("now", selection.uses)
    row = rows.with_id(selection.root, id)
    return inner(constant(1)).select_from(row).where(selection.scope.on_row(row, rows)).exists()


def _part(kind: str, value: Sql) -> Sql:
    return constant(f'{{"{kind}":').op("||")(value).op("||")(constant("}"))
