"""Changes, read from the images in the changelog.

Of each entity's changes up to the head, at most one is sent (G6):

- its last change, as `entry`, if that matches. With `skip_unchanged`, it is the last that brought the
  entity in or altered its output;
- otherwise the change at which it last stopped matching, as `removed` (G5).

No rule depends on where a reply begins or ends. A change that is passed over either tells nothing new or
is followed by one that is sent, so a limit may cut the list anywhere and nothing is lost. And an entry
always matches at the head, however old the token is (G13).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace
from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    FromClause,
    Grouping,
    Integer,
    Select,
    Text,
    and_,
    bindparam,
    case,
    cast,
    false,
    func,
    or_,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import JSONB, array

from wakeline.changelog import TrackedTable, changes, lookups, seals
from wakeline.database import Connection, Statement, constant, unpacked
from wakeline.feeds.plain.batches import BatchStatements
from wakeline.feeds.replies import Parts, encode_parts
from wakeline.query import Predicate, Projection, RouteQuery, Sql, json_in, lookup_of, stored_text

_STRETCH = 50_000
"""The most positions that one statement scans, so that it soon gives its connection back."""
BACKLOGS = range(20_000, 1_000_000)
"""Those whose `LastChanges` are found. A longer one would hold back its reply for seconds."""


@dataclass(frozen=True, eq=False)
class LastChanges:
    """Which changes of a long backlog are their entities' last: a bit for each position, in words of 64.

    Asking that of each change takes a descent of an index, which costs four times as much as finding them in
    one pass. But the pass serves only one head, so it pays only in a reply that runs all the way there.
    """

    first: int
    """The number of the first word."""
    words: tuple[int, ...]

    def skip(self, after: int) -> int:
        """Past the words that mark nothing, as of a bulk write that a later one replaced."""
        marked = (n for n in range(after // 64 - self.first, len(self.words)) if self.words[n])
        return max(after, (self.first + next(marked, 0)) * 64 - 1)

    def between(self, after: int, until: int) -> dict[str, object]:
        """The values that `_is_marked` takes."""
        start = after // 64
        return {"first": start, "words": self.words[start - self.first : until // 64 - self.first + 1]}


class ChangeReader:
    def __init__(self, route: RouteQuery) -> None:
        shape, output = route.shape, route.output
        self._root = route.root
        self._shape, self._table = shape, shape.table
        self._output = output
        self._skip_unchanged = route.declaration.skip_unchanged
        self._change = changes.alias("change")
        self._projection = Projection.of_change(shape, output, self._change)
        self._statements = BatchStatements(
            self._projection, {"position": func.max, "removed": _without_nulls}
        )

    def index_for(self, predicate: Predicate, after: int) -> str | None:
        """The column by whose value these changes can be looked up, if any."""
        indexed = self._table.lookups
        names = (each.column.name for each in predicate.equalities)
        return next((name for name in names if indexed.get(name, after + 1) <= after), None)

    def sends_last_changes(self, predicate: Predicate) -> bool:
        """Whether a change is sent exactly if it is its entity's last."""
        return not predicate.columns and not self._skip_unchanged

    async def read(
        self,
        connection: Connection,
        predicate: Predicate,
        after: int,
        head: int,
        count: int,
        last: LastChanges | None,
    ) -> tuple[Parts, int]:
        """Up to `count` parts, and the position up to which they cover the changes."""
        index = self.index_for(predicate, after)
        after = last.skip(after) if last else after
        until = head if index else min(head, after + _STRETCH)
        values = {"after": after, "until": until, "head": head, "count": count}
        row = await self._statements.fetch(
            connection,
            (predicate.form, index, bool(last)),
            partial(self._batch, predicate, index, bool(last)),
            **values,
            **(last.between(after, until) if last else predicate.values),
        )
        parts = Parts(row["count"], partial(self._encoded, row))
        return parts, row["position"] if parts.count == count or row["full"] else until

    def _encoded(self, row: Any) -> bytes:
        gone = set(unpacked(row["removed"]))
        removed = [id if id in gone else None for id in unpacked(row[self._statements.id])] if gone else ()
        return encode_parts(self._projection.entities(self._projection.values(row)), removed)

    def _batch(self, predicate: Predicate, index: str | None, marked: bool) -> Select[Any]:
        position = self._change.c.position
        each = self._selected(predicate).where(_is_marked(position) if marked else self._is_sent(predicate))
        found = (
            self._look_up(each, predicate, index)
            if index
            else each.where(in_stretch(position)).order_by(position)
        )
        sent = found.limit(bindparam("count")).subquery("sent")
        projection = Projection.of_change(self._shape, self._output, sent)
        removed = case((sent.c.image.is_(None), sent.c.id)).label("removed")
        rows = select(*projection.columns, sent.c.position, removed)
        return rows if "id" in self._output else rows.add_columns(sent.c.id)

    def _look_up(self, each: Select[Any], predicate: Predicate, name: str) -> Select[Any]:
        """Visits only the changes into or out of the value that the predicate wants in this column."""
        column, value = next((e.column, e.value) for e in predicate.equalities if e.column.name == name)
        table_id = constant(self._table.id)
        lookup = select(lookup_of(self._table, column.slot, stored_text(value, column)))
        # Adding 0 keeps the planner off the index by position, and the offsets keep the loops in this order.
        found = (
            select(lookups.c.position)
            .where(lookups.c.lookup == lookup.scalar_subquery(), lookups.c.table_id + constant(0) == table_id)
            .where(in_stretch(lookups.c.position))
            .order_by(lookups.c.position)
            .offset(constant(0))
            .subquery("found")
        )
        sent = (
            each.where(self._change.c.position == found.c.position)
            .correlate(found)
            .offset(constant(0))
            .lateral("each")
        )
        return select(sent).select_from(found, sent).order_by(found.c.position)

    def _selected(self, predicate: Predicate) -> Select[Any]:
        """A change that removes an entity has no image."""
        change = self._change
        # Adding nothing to an image unpacks it once, instead of once for each property.
        image = case((predicate.on_image(change.c.image), change.c.image.op("||")(constant("{}"))))
        return select(change.c.id, change.c.version, change.c.position, image.label("image")).where(
            change.c.table_id == constant(self._table.id)
        )

    def _is_sent(self, predicate: Predicate) -> Sql:
        change = self._change
        stays_out = ~_has_later(change, predicate.on_image)
        # With no criteria, only a deletion does not match, and what it deleted did.
        removes = case((previous(change, predicate.on_image), stays_out)) if predicate.columns else stays_out
        return case((predicate.on_image(change.c.image), self._is_entry(predicate)), else_=removes)

    def _is_entry(self, predicate: Predicate) -> Sql:
        """Of a change that matches."""
        change = self._change

        def differs(image: Sql) -> Sql:
            return case((predicate.on_image(image), self._output_differs(image)), else_=true())

        if self._skip_unchanged:
            return and_(func.coalesce(previous(change, differs), true()), ~_has_later(change, differs))
        return or_(
            change.c.position > _superseded_at_head(self._table), ~_has_later(change, lambda _: true())
        )

    def _output_differs(self, image: Sql) -> Sql:
        """A value that cannot be sent must still compare, or mending it would not mend the feed."""
        shown = {
            replace(each, oversized=False)
            for name in self._output
            for _, each in self._root.property(name).reads()
        }
        ours, theirs = (
            func.to_jsonb(array([json_in(each, column) for column in shown], type_=JSONB))
            for each in (self._change.c.image, image)
        )
        return ~func.wakeline.same(ours, theirs, type_=Boolean) if shown else false()


def _without_nulls(column: Sql) -> Sql:
    return cast(func.json_agg(column).filter(column.is_not(None)), Text)


def in_stretch(position: Sql) -> Sql:
    return and_(position > bindparam("after"), position <= bindparam("until"))


def previous(change: FromClause, read: Callable[[Sql], Sql]) -> Sql:
    """What `read` makes of the entity's image before the change; NULL where there is none."""
    earlier = changes.alias()
    value = select(read(earlier.c.image)).where(
        earlier.c.entity == change.c.entity, earlier.c.version == change.c.version - constant(1)
    )
    return value.correlate(change).scalar_subquery()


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


def _is_marked(position: Sql) -> Sql:
    words = Grouping(cast(bindparam("words"), ARRAY(BigInteger)))
    word = words[cast(_word(position) - bindparam("first", type_=BigInteger), Integer) + constant(1)]
    return word.bitwise_and(_bit(position)) != constant(0)


def _superseded_at_head(table: TrackedTable) -> Sql:
    """Every change after this position is its entity's last."""
    at_head = (seals.c.table_id == constant(table.id), seals.c.position == bindparam("head"))
    return select(seals.c.superseded).where(*at_head).scalar_subquery()


async def find_last_changes(
    connection: Connection, table: TrackedTable, after: int, head: int
) -> LastChanges | None:
    """`None` where the seals tell it of most changes already."""
    last = (
        select(func.max(changes.c.position).label("position"))
        .where(changes.c.table_id == constant(table.id), changes.c.position.between(after + 1, head))
        .where(_superseded_at_head(table) > after + (head - after) // 3)
        .group_by(changes.c.id)
        .subquery()
    ).c.position
    await connection.execute("set local work_mem = '32MB'")  # Else 100,000 ids spill to disk.
    found = dict(
        await Statement(select(_word(last), func.bit_or(_bit(last))).group_by(_word(last))).fetch(
            connection, head=head
        )
    )
    if not found:
        return None
    return LastChanges(after // 64, tuple(found.get(word, 0) for word in range(after // 64, head // 64 + 1)))


def _word(position: Sql) -> Sql:
    return position.bitwise_rshift(constant(6))


def _bit(position: Sql) -> Sql:
    return cast(constant(1), BigInteger).bitwise_lshift(cast(position.bitwise_and(constant(63)), Integer))
