"""The rows of one table that have changed since a cut, and had or have some values."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import FromClause, Select, case, false, func, or_, select, true, union, union_all

from wakeline.changelog import changes, lookups, unsealed_ids
from wakeline.database import constant
from wakeline.query.expressions import Sql, comparable, lookup_of, stored_text
from wakeline.query.lookups import Search
from wakeline.query.subqueries import inner


class ChangedRows:
    """`lookups` lists most of them by value. The `others` are read once for the whole statement."""

    def __init__(self, search: Search, position: Sql, row_then: Callable[[Sql], FromClause]) -> None:
        self._search = search
        self._table = search.shape.table
        self._position = position
        indexed = search.indexed
        sealed = self._sealed(self._table.lookups[indexed.name] if indexed else None)
        ids = union(sealed, unsealed_ids(self._table)).subquery()
        then = row_then(ids.c.id)
        values = (then.c[own.name].label(f"c{n}") for n, (own, _) in enumerate(search.pairs))
        others = select(ids.c.id, *values).select_from(ids.outerjoin(then, true()))
        self.others = others.cte().prefix_with("materialized")
        """Those that are unsealed, or older than the index, or all if there is none."""

    def ids(self, values: Sequence[Sql]) -> Sql:
        """As the keys of an object, or NULL. Of the `others`, only those that had the values."""
        pairs, others = self._search.pairs, self.others.alias()
        any_changed: Sql = select(self.others.alias()).exists()
        if indexed := self._search.indexed:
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
        held = stored_text(others.c[f"c{n}"], self._search.pairs[n][0]).label("held")
        groups = (
            select(held, func.jsonb_agg(others.c.id).label("ids")).where(held.is_not(None)).group_by(held)
        )
        by_text = select(func.jsonb_object_agg(*groups.subquery().c)).scalar_subquery()
        return inner(func.jsonb_array_elements_text(by_text.op("->")(text)))
