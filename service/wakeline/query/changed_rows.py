"""The rows of a table that have changed since a cut, found by the values that a relation joins them by.

The cost for one entity must not grow with the changes to other entities' rows, nor with how often one row
has changed. The changelog's `lookups` provide for both; see `lookups.sql`.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.json import encode
from sqlalchemy import (
    FromClause,
    Select,
    Text,
    and_,
    case,
    cast,
    false,
    func,
    or_,
    select,
    true,
    union,
    union_all,
)
from sqlalchemy.dialects.postgresql import array

from wakeline.changelog import Column, changes, lookups, unsealed_ids
from wakeline.database import constant
from wakeline.query.expressions import Sql, chain, fenced, first_few, inner, is_text, lookup_of, stored_text
from wakeline.query.shape import Shape

_MANY_CHANGES = 20
"""If one value's rows have more changes, it is quicker to read all those rows from the changelog."""
_NUMBERS = ("integer", "bigint", "decimal")
_SPELLINGS = {"integer": "bigint", **{kind: kind for kind in ("bigint", "text", "uuid", "date", "enum")}}
_ALSO_ONE_SPELLING = re.compile(
    r"boolean|real|double precision|timestamp.*|time without.*|bytea|inet|cidr|macaddr8?"
)


class ChangeFinder(NamedTuple):
    """How the changelog finds the changed rows that have some values: by their key, or through `lookups`."""

    shape: Shape
    pairs: Sequence[tuple[Column, Column]]
    """Each column of the table, with the column whose value it must have."""

    @property
    def textual(self) -> list[Column]:
        """The columns whose values are equal just where their texts are."""
        return [own for own, other in self.pairs if _is_textual(own, other)]

    @property
    def by_key(self) -> bool:
        return {column.name for column in self.textual} >= set(self.shape.table.key)

    @property
    def join(self) -> str:
        """The name of the index that is made for it."""
        parts = [own.slot for own, _ in self.pairs], [_rule(*pair) for pair in self.pairs]
        return "\x01" + encode(parts).decode()

    @property
    def index_name(self) -> str | None:
        """The index for this join, or else a plain feed's index by one of its columns."""
        names = self.join, *(column.name for column in reversed(self.textual))
        return next((name for name in names if name in self.shape.table.lookups), None)

    @property
    def is_quick(self) -> bool:
        return self.by_key or self.index_name is not None


class ChangedRows:
    """For one statement. `lookups` lists most of them by value, and the `others` are read once."""

    def __init__(self, finder: ChangeFinder, position: Sql, row_then: Callable[[Sql], FromClause]) -> None:
        self._finder = finder
        self._table = finder.shape.table
        self._position = position
        sealed = self._sealed(self._table.lookups[finder.index_name] if finder.index_name else None)
        ids = union(sealed, unsealed_ids(self._table)).subquery()
        then = row_then(ids.c.id)
        key = self._key([stored_text(then.c[own.name], own) for own, _ in finder.pairs])
        others = select(ids.c.id, key.label("key")).select_from(ids.outerjoin(then, true()))
        self.others = others.cte().prefix_with("materialized")
        """Those that are unsealed, or older than the index, or all if there is none."""

    def having(self, values: Sequence[Sql]) -> FromClause:
        """One row. `ids` has those that had or have the values, as the keys of an object, or is NULL.

        Where `many` is true, it lacks those that still have the values.
        """
        finder = self._finder
        texts = [stored_text(value, of) for value, (_, of) in zip(values, finder.pairs, strict=True)]
        any_changed = or_(select(self.others.alias()).exists(), self._sealed().exists())
        wanted = fenced(inner(case((any_changed, self._key(texts))).label("key")))
        key = wanted.c.key
        found = [self._others_with(key)]
        if finder.index_name == finder.join:
            every, departed = (lookup_of(self._table, finder.join + end, key) for end in ("", "<"))
            entries = self._entries(every)
            first = first_few(entries.order_by(entries.selected_columns.position), _MANY_CHANGES + 1)
            has_many = inner(first).offset(constant(_MANY_CHANGES)).exists()
            heat = fenced(inner(case((key.is_not(None), has_many), else_=false()).label("many")))
            found.append(self._ids(case((heat.c.many, departed), else_=every)))
        else:
            heat = fenced(inner(false().label("many")))
            for (own, of), text in zip(finder.pairs, texts, strict=True):
                if own.name == finder.index_name and _is_textual(own, of):
                    found.append(self._ids(lookup_of(self._table, own.slot, text)))
        ids = union_all(*found).lateral()
        listed = case((key.is_not(None), inner(func.jsonb_object_agg(ids.c.id, false())).scalar_subquery()))
        return fenced(inner(listed.label("ids"), heat.c.many).select_from(chain(wanted, heat)))

    def _key(self, texts: Sequence[Sql]) -> Sql:
        """As the database function `join_key_in`."""
        pairs = zip(texts, self._finder.pairs, strict=True)
        keys = [
            func.wakeline.join_key(text.collate("C"), constant(_rule(*pair)), type_=Text)
            for text, pair in pairs
        ]
        return case((and_(*(text.is_not(None) for text in texts)), cast(array(keys), Text)))

    def _sealed(self, until: int | None = None) -> Select[Any]:
        change = changes.alias()
        since = change.c.table_id == constant(self._table.id), change.c.position > self._position
        ids = select(change.c.id).where(*since)
        return ids if until is None else ids.where(change.c.position <= constant(until))

    def _entries(self, lookup: Sql) -> Select[Any]:
        entry = lookups.alias()
        # Adding 0 keeps the planner off the index by position.
        return inner(entry.c.position).where(
            entry.c.lookup == lookup,
            entry.c.position > self._position,
            entry.c.table_id + constant(0) == constant(self._table.id),
        )

    def _ids(self, lookup: Sql) -> Select[Any]:
        entries, change = self._entries(lookup), changes.alias()
        position = entries.selected_columns.position
        id = inner(change.c.id).where(
            change.c.table_id == constant(self._table.id), change.c.position == position
        )
        return entries.with_only_columns(id.scalar_subquery().label("id"), maintain_column_froms=True)

    def _others_with(self, key: Sql) -> Select[Any]:
        """From an object made once, so that an unsealed bulk write is not scanned for every parent."""
        others = self.others.alias()
        groups = select(others.c.key, func.jsonb_agg(others.c.id).label("ids")).group_by(others.c.key)
        by_key = select(
            func.jsonb_object_agg(*groups.having(others.c.key.is_not(None)).subquery().c)
        ).scalar_subquery()
        return inner(func.jsonb_array_elements_text(by_key.op("->")(key)).label("id"))


def _is_textual(own: Column, other: Column) -> bool:
    spelling = _SPELLINGS.get(own.kind)
    return (
        own.deterministic
        and other.deterministic
        and spelling is not None
        and spelling == _SPELLINGS.get(other.kind)
    )


def _rule(own: Column, other: Column) -> str:
    """For the database function `join_key`."""
    pair = own, other
    if _is_textual(own, other) or (own.type == other.type and _ALSO_ONE_SPELLING.fullmatch(own.type)):
        return "exact"
    if all(each.kind in _NUMBERS for each in pair):
        return "number"
    if loose := [each for each in pair if not each.deterministic]:
        # A new version of the collation may hash otherwise, and has a new stamp.
        return f"{loose[0].order_stamp}:{loose[0].collation}" if own.kind == other.kind == "text" else "any"
    return "folded" if all(map(is_text, pair)) else "any"
