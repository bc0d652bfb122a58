"""Changes, read from the images in the changelog.

Of each entity's changes up to the head, at most one is sent (G6):

- its last change, as `entry`, if that matches;
- otherwise the change at which it last stopped matching, as `removed` (G5).

Neither rule depends on where a reply begins or ends. A change that is passed over is always followed
by one that is sent, so a limit may cut the list anywhere and nothing is lost.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.json import decode
from sqlalchemy import FromClause, Select, and_, bindparam, case, func, or_, select, true

from wakeline.changelog import (
    Column,
    Predicate,
    Projection,
    Shape,
    Sql,
    changes,
    lookups,
    seals,
    stored_text,
    text_in,
)
from wakeline.database import Connection, Statements, by_column, constant
from wakeline.feeds.parts import Parts

_STRETCH = 50_000
"""The most positions that one statement scans, which keeps it inside the time limit."""


class ChangeReader:
    def __init__(self, shape: Shape, output: Sequence[str]) -> None:
        self._table = shape.table
        self._change = changes.alias("change")
        self._projection = Projection.of_change(shape, output, self._change)
        self._statements = Statements()

    async def read(
        self, connection: Connection, predicate: Predicate, after: int, head: int, count: int
    ) -> tuple[Parts, list[int]]:
        """Up to `count` parts, and the position of each."""
        indexed = next(
            (name for name in predicate.equalities if self._table.lookups.get(name, head) <= after), None
        )
        statement = self._statements.get(
            (predicate.form, indexed),
            lambda: by_column(self._look_up(predicate, indexed) if indexed else self._scan(predicate)),
        )
        parts = Parts(self._projection.entity)
        positions: list[int] = []
        while len(parts) < count and after < head:
            until = head if indexed else min(head, after + _STRETCH)
            arrays = await statement.fetchrow(
                connection, after=after, until=until, head=head, count=count - len(parts), **predicate.values
            )
            parts.add(self._projection.values(arrays).values(), decode(arrays["removed"]))
            positions += decode(arrays["position"])
            after = until
        return parts, positions

    async def touched(self, connection: Connection, column: Column, after: int, head: int) -> set[str]:
        """The texts that a column held before or after any of these changes."""
        statement = self._statements.get(column.name, self._held, column)
        return {text for row in await statement.fetch(connection, after=after, until=head) for text in row}

    def _scan(self, predicate: Predicate) -> Select[Any]:
        position = self._change.c.position
        return self._sent(predicate).where(_in_stretch(position)).order_by(position).limit(bindparam("count"))

    def _look_up(self, predicate: Predicate, name: str) -> Select[Any]:
        """Visits only the changes into or out of the value that the predicate wants in this column."""
        column, value = predicate.equality(name)
        table_id = constant(self._table.id)
        lookup = select(func.wakeline.lookup_of(table_id, constant(name), stored_text(value, column)))
        # Adding 0 keeps the planner off the index by position, and the offsets keep the loops in this order.
        found = (
            select(lookups.c.position)
            .where(lookups.c.lookup == lookup.scalar_subquery(), lookups.c.table_id + constant(0) == table_id)
            .where(_in_stretch(lookups.c.position))
            .order_by(lookups.c.position)
            .offset(constant(0))
            .subquery("found")
        )
        each = self._sent(predicate).where(self._change.c.position == found.c.position)
        sent = each.correlate(found).offset(constant(0)).lateral("sent")
        return select(sent).select_from(found, sent).order_by(found.c.position).limit(bindparam("count"))

    def _held(self, column: Column) -> Select[Any]:
        change = self._change
        return select(
            text_in(change.c.image, column), _previous(change, lambda image: text_in(image, column))
        ).where(change.c.table_id == constant(self._table.id), _in_stretch(change.c.position))

    def _sent(self, predicate: Predicate) -> Select[Any]:
        change = self._change
        matches = predicate.on_image(change.c.image)
        superseded = select(seals.c.superseded).where(
            seals.c.table_id == constant(self._table.id), seals.c.position == bindparam("head")
        )
        is_last = or_(change.c.position > superseded.scalar_subquery(), ~_has_later(change, lambda _: true()))
        stays_out = ~_has_later(change, predicate.on_image)
        # With no criteria, only a deletion does not match, and what it deleted did.
        removes = case((_previous(change, predicate.on_image), stays_out)) if predicate.columns else stays_out
        removed = case((~matches, change.c.id)).label("removed")
        return select(*self._projection.columns, change.c.position, removed).where(
            change.c.table_id == constant(self._table.id), case((matches, is_last), else_=removes)
        )


def _in_stretch(position: Sql) -> Sql:
    return and_(position > bindparam("after"), position <= bindparam("until"))


def _has_later(change: FromClause, wanted: Callable[[Sql], Sql]) -> Sql:
    """Not with EXISTS, which can be planned as a join that is quadratic for a row with many changes."""
    later = changes.alias()
    sealed, condition = later.c.position <= bindparam("head"), wanted(later.c.image)
    first = (
        select(later.c.version)
        .where(later.c.entity == change.c.entity, later.c.version > change.c.version)
        .where(case((sealed, condition)))  # An image past the head may have other columns.
        .order_by(later.c.version)
        .limit(constant(1))
    )
    return first.correlate(change).scalar_subquery().is_not(None)


def _previous(change: FromClause, read: Callable[[Sql], Sql]) -> Sql:
    previous = changes.alias()
    value = select(read(previous.c.image)).where(
        previous.c.entity == change.c.entity, previous.c.version == change.c.version - constant(1)
    )
    return value.correlate(change).scalar_subquery()
