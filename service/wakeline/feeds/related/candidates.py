"""The entities that may differ between two cuts. Either way may find too many, and neither too few.

From the changes: if an entity's tree differs at any two instants since the older cut, then on the way down
from its root there is a first row that has changed. One of that row's images names its parent. The rows
above it have not changed, so the live tables lead from there to the root.

From the tenant: whatever matches at a cut is reached, at that cut, from the rows with the tenant's value.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from msgspec.json import decode
from sqlalchemy import (
    FromClause,
    Select,
    bindparam,
    case,
    func,
    or_,
    select,
    true,
    union,
    union_all,
)
from sqlalchemy.dialects.postgresql import array

from wakeline.changelog import Column, changes, unsealed_ids
from wakeline.database import Connection, constant
from wakeline.feeds.related.id_files import IdFile
from wakeline.feeds.related.spans import Span
from wakeline.query import (
    LIVE,
    Equality,
    RowsAt,
    Selection,
    Sql,
    TableNode,
    Uses,
    above,
    cast_to,
    chain,
    fenced,
    from_stored_text,
    from_text,
    inner,
    json_in,
    json_list,
    value_in,
)

LONGEST_LIST = 50_000


class ChangeWalk(NamedTuple):
    """From the rows that changed after `since`, up to the root."""

    since: RowsAt
    uses: Uses
    versioned: Collection[TableNode] = ()
    """Where every change counts. Elsewhere only a change to a column in `uses` does."""
    distinct: bool = True
    """Without it an id may come many times, but a LIMIT ends the work."""

    def touched(self, node: TableNode) -> FromClause:
        """The id at the root, and elsewhere the columns that name the parent."""
        sources = [self._sealed(node), *self._unsealed(node)]
        for child in (each for each in self.uses if each.parent is node):
            touched = self.touched(child)
            row, belongs = LIVE.having(node, above(child, touched))
            parent = fenced(inner(*_upwards(node, row)).where(belongs))
            sources.append(select(parent).select_from(chain(touched, parent)))
        return (union if self.distinct else union_all)(*sources).subquery()

    def _sealed(self, node: TableNode) -> Select[Any]:
        change, earlier = changes.alias(), changes.alias()
        before = fenced(
            inner(earlier.c.image).where(
                earlier.c.entity == change.c.entity, earlier.c.version == change.c.version - constant(1)
            )
        )
        images = change.c.image, before.c.image
        used = (func.row(*(json_in(image, each) for each in self.uses[node].values())) for image in images)
        found = select(change.c.id).where(
            change.c.table_id == constant(node.shape.table.id),
            change.c.position > self.since.position(node.shape),
        )
        if node.parent is None and node in self.versioned:
            return found
        found = found.select_from(change.outerjoin(before, true()))
        if node not in self.versioned:
            found = found.where(func.record_image_ne(*used))  # Unlike <>, it tells 1.0 from 1.00.
        if node.parent is None:
            return found
        each = func.unnest(array(images)).table_valued("image").render_derived()
        links = (value_in(each.c.image, far).label(name) for name, far in _links(node).items())
        return found.with_only_columns(*links).join(each, each.c.image.is_not(None))

    def _unsealed(self, node: TableNode) -> list[Select[Any]]:
        ids = unsealed_ids(node.shape.table).subquery()
        if node.parent is None:
            return [select(ids.c.id)]
        key = zip(node.shape.key, _key_texts(ids.c.id, len(node.shape.key)), strict=True)
        row, has_id = LIVE.having(
            node, [(column, from_stored_text(text, column), column) for column, text in key]
        )
        rows = self.since.with_id(node, ids.c.id), fenced(inner(row).where(has_id))
        return [select(*_upwards(node, each)).select_from(chain(ids, each)) for each in rows]


def members(tenant: Equality, rows: RowsAt) -> Select[Any]:
    node, column, key = tenant
    steps = [rows.having(node, [(column, from_text(bindparam(key, None), column), column)])[0]]
    while node.parent:
        steps.append(rows.having(node.parent, above(node, steps[-1]))[0])
        node = node.parent
    return select(*_upwards(node, steps[-1])).select_from(chain(*steps))


class Candidates(NamedTuple):
    ids: list[str]
    """In bytewise order, and at most `LONGEST_LIST`."""
    by_tenant: bool


async def candidate_file(connection: Connection, span: Span, after: str | None, *, by_tenant: bool) -> IdFile:
    ids = _in_order(_found(span.selection, by_tenant, distinct=True))
    return await IdFile.of(connection, ids, span.values | {"after": after}, after)


async def all_candidates(connection: Connection, span: Span, after: str | None) -> Candidates:
    """From the changes, so that they hold whatever differed at any instant in between."""
    found = await _within(connection, span, after, None, by_tenant=False)
    assert found
    return found


async def fewest_candidates(
    connection: Connection, span: Span, after: str | None, budgets: Sequence[int]
) -> Candidates | None:
    """Tries both ways with each budget in turn, and so costs a multiple of the cheaper one."""
    for budget in budgets:
        for by_tenant, worth_trying in (False, span.changes < budget), (True, span.selection.tenant):
            if worth_trying and (
                found := await _within(connection, span, after, budget, by_tenant=by_tenant)
            ):
                return found
    return None


async def _within(
    connection: Connection,
    span: Span,
    after: str | None,
    budget: int | None,
    *,
    by_tenant: bool,
) -> Candidates | None:
    statement = span.selection.statement(_listed, by_tenant, budget is not None)
    (ids,) = await statement.fetchrow(connection, after=after, budget=budget, **span.values)
    return None if ids is None else Candidates(decode(ids), by_tenant)


def _found(selection: Selection, by_tenant: bool, *, distinct: bool) -> FromClause:
    old, new = (RowsAt(cut, selection.uses) for cut in ("old", "new"))
    if by_tenant and selection.tenant:
        return union_all(members(selection.tenant, old), members(selection.tenant, new)).subquery()
    return ChangeWalk(old, selection.uses, selection.versioned, distinct).touched(selection.root)


def _in_order(found: FromClause) -> Select[Any]:
    id, after = found.c.id.collate("C").label("id"), cast_to(bindparam("after", None), "text")
    return select(id).distinct().where(or_(after.is_(None), id > after)).order_by(id)


def _listed(selection: Selection, by_tenant: bool, limited: bool) -> Select[Any]:
    found = _found(selection, by_tenant, distinct=not limited)
    budget = cast_to(bindparam("budget", None), "bigint")
    if limited:
        found = select(found).limit(budget).cte().prefix_with("materialized")
    first = _in_order(found).limit(constant(LONGEST_LIST)).subquery()
    listed = select(json_list(first.c.id)).scalar_subquery()
    if not limited:
        return select(listed)
    return select(case((select(func.count()).select_from(found).scalar_subquery() < budget, listed)))


def _links(node: TableNode) -> dict[str, Column]:
    return {far.name: far for _, far in node.by}


def _upwards(node: TableNode, row: FromClause) -> list[Sql]:
    if node.parent is None:
        return [node.shape.id_of(row).label("id")]
    return [cast_to(row.c[name], far.type).label(name) for name, far in _links(node).items()]


def _key_texts(id: Sql, count: int) -> list[Sql]:
    """As `Shape.key_of`."""
    if count == 1:
        return [id.collate("default")]
    parts = (func.split_part(id.collate("default"), constant("_"), constant(n + 1)) for n in range(count))
    return [
        func.replace(func.replace(part, constant("~1"), constant("_")), constant("~0"), constant("~"))
        for part in parts
    ]
