"""Changes, read from the images in the changelog.

Of each entity's changes up to the head, at most one is sent (G6):

- its last change, as `entry`, if that matches;
- otherwise the change at which it last stopped matching, as `removed` (G5).

Neither rule depends on where a reply begins or ends. A change that is passed over is always followed
by one that is sent, so a limit may cut the list anywhere and nothing is lost.
"""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import FromClause, Select, and_, bindparam, case, func, select

from wakeline.changelog import Predicate, Projection, Shape, Sql, changes, lookups, stored_text
from wakeline.database import Connection, Statements, constant
from wakeline.feeds.parts import Entry, Removed, lines_of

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
    ) -> list[Any]:
        """Up to `count` rows, each with its `position`."""
        indexed = next(
            (name for name in predicate.equalities if self._table.lookups.get(name, head) <= after), None
        )
        statement = self._statements.get((predicate.form, indexed), self._relevant, predicate, indexed)
        rows: list[Any] = []
        while len(rows) < count and after < head:
            until = head if indexed else min(head, after + _STRETCH)
            rows += await statement.fetch(
                connection, after=after, until=until, head=head, count=count - len(rows), **predicate.values
            )
            after = until
        return rows

    def lines(self, rows: Sequence[Any]) -> bytes:
        pairs = zip(rows, self._projection.entities(rows), strict=True)
        return lines_of([Entry(entity) if row[-1] is None else Removed(row[-1]) for row, entity in pairs])

    def _relevant(self, predicate: Predicate, indexed: str | None) -> Select[Any]:
        change = self._change
        matches = predicate.on_image(change.c.image)
        is_last = _first(change, lambda later: later.c.version > change.c.version, _sealed_by_head).is_(None)
        stays_out = _first(
            change,
            lambda later: later.c.version > change.c.version,
            lambda later: case((_sealed_by_head(later), predicate.on_image(later.c.image))),
        ).is_(None)
        if predicate.columns:
            left = _first(
                change,
                lambda earlier: earlier.c.version == change.c.version - constant(1),
                lambda earlier: case(
                    (earlier.c.version == change.c.version - constant(1), predicate.on_image(earlier.c.image))
                ),
            ).is_not(None)
            stays_out = case((and_(change.c.version > constant(1), left), stays_out))
        statement = select(
            *self._projection.columns, change.c.position, case((~matches, change.c.id)).label("removed")
        )
        position, table_id = change.c.position, constant(self._table.id)
        if indexed:
            column, value = predicate.equality(indexed)
            lookup = func.wakeline.lookup_of(table_id, constant(indexed), stored_text(value, column))
            # As a subquery with an offset it stays the outer loop, whatever the statistics say.
            found = (
                select(lookups.c.position)
                .where(
                    lookups.c.lookup == select(lookup).scalar_subquery(),
                    lookups.c.table_id + constant(0) == table_id,
                )
                .where(lookups.c.position > bindparam("after"), lookups.c.position <= bindparam("until"))
                .order_by(lookups.c.position)
                .offset(constant(0))
                .subquery("found")
            )
            one = (
                statement.where(change.c.table_id == table_id, position == found.c.position)
                .where(case((matches, is_last), else_=stays_out))
                .correlate(found)
                .offset(constant(0))
                .lateral("one")
            )
            return select(one).select_from(found, one).order_by(found.c.position).limit(bindparam("count"))
        return (
            statement.where(
                change.c.table_id == table_id, position > bindparam("after"), position <= bindparam("until")
            )
            .where(case((matches, is_last), else_=stays_out))
            .order_by(position)
            .limit(bindparam("count"))
        )


def _sealed_by_head(change: FromClause) -> Sql:
    return change.c.position <= bindparam("head")


def _first(change: FromClause, *conditions: Callable[[FromClause], Sql]) -> Sql:
    """The entity's first version that meets the conditions. NOT EXISTS could be planned as a quadratic join."""
    other = changes.alias()
    return (
        select(other.c.version)
        .where(other.c.entity == change.c.entity, *(condition(other) for condition in conditions))
        .order_by(other.c.version)
        .limit(constant(1))
        .correlate(change)
        .scalar_subquery()
    )
