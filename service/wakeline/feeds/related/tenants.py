"""Many tenants at one cut, as when a commit wakes them all.

Each would walk from the same few changes, only to find that they are someone else's. So one query walks
from the changes to the tenants that they affect, and the other tenants need no query of their own.
"""

from functools import partial
from typing import Any

from msgspec.json import decode, encode
from sqlalchemy import Select, Text, and_, bindparam, case, cast, false, func, select, union_all

from wakeline.database import Connection, constant
from wakeline.feeds.related.candidates import LONGEST_LIST, ChangeWalk
from wakeline.feeds.related.spans import Span
from wakeline.feeds.sharing import Gathering
from wakeline.feeds.snapshots import Needs, Snapshots
from wakeline.query import (
    FORMULA_ERRORS,
    RowsAt,
    Selection,
    cast_to,
    chain,
    comparable,
    fenced,
    from_text,
    inner,
    json_parameter,
)

_CHANGES_A_TENANT = 200
"""Walking from so many costs less than one tenant's own read."""


class UnaffectedTenants:
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._gathering: Gathering[Selection, set[Selection]] = Gathering()

    async def is_unaffected(self, span: Span, needs: Needs) -> bool:
        """True only if nothing that matches at either cut has changed. A lone caller gets False."""
        selection = span.selection
        if not selection.predicate.equalities:
            return False
        key = selection.route, selection.form, span.old, span.new
        return selection in await self._gathering.ask(key, selection, partial(self._unaffected, span, needs))

    async def _unaffected(self, span: Span, needs: Needs, gathered: list[Selection]) -> set[Selection]:
        most = min(len(gathered) * _CHANGES_A_TENANT, LONGEST_LIST)
        if len(gathered) == 1 or span.changes > most:
            return set()
        tenants = [[each.values[equality.key] for equality in each.predicate.equalities] for each in gathered]

        async def read(connection: Connection) -> str:
            statement = span.selection.statement(_unaffected_places)
            (places,) = await statement.fetchrow(
                connection, tenants=encode(tenants).decode(), most=most, **span.values
            )
            return str(places or "[]")

        try:
            return {gathered[place - 1] for place in decode(await self._snapshots.read(needs, read))}
        except FORMULA_ERRORS:  # Each finds out for itself whether that row is its own.
            return set()


def _unaffected_places(selection: Selection) -> Select[Any]:
    """NULL where the changes reach too many entities."""
    root, cuts = selection.root, [RowsAt(cut, selection.uses) for cut in ("old", "new")]
    walked = ChangeWalk(cuts[0], selection.uses, selection.versioned, distinct=False).touched(root)
    most = cast_to(bindparam("most"), "bigint")
    found = select(walked).limit(most).cte().prefix_with("materialized")
    given = func.json_array_elements(json_parameter("tenants"))
    tenant = given.table_valued("wanted", with_ordinality="place").render_derived()
    affected = []
    for n, (node, column, _) in enumerate(selection.predicate.equalities):
        held = []
        for rows in cuts:
            ids = select(found.alias()).distinct().subquery()
            entity = rows.with_id(root, ids.c.id)
            row, each = node.rows_from(entity, rows)
            values = fenced(each.with_only_columns(comparable(row.c[column.name], column).label("value")))
            held.append(select(values).select_from(chain(ids, entity, values)))
        wanted = from_text(tenant.c.wanted.op("->>")(constant(n)), column)
        affected.append(wanted == func.any(func.array(union_all(*held).scalar_subquery())))
    places = inner(cast(func.json_agg(tenant.c.place), Text))
    unaffected = places.where(func.coalesce(and_(*affected), false()).is_(False)).scalar_subquery()
    count = select(func.count()).select_from(found.alias()).scalar_subquery()
    return select(case((count < most, unaffected)))
