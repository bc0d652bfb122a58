"""Which changes of a long backlog are their entities' last, found in one pass.

Asking that of each change takes a descent of an index, which costs four times as much. But the pass
serves only one head, so it pays only in a reply that runs all the way there.
"""

from dataclasses import dataclass

from sqlalchemy import ARRAY, BigInteger, Grouping, Integer, bindparam, cast, func, select

from wakeline.changelog import TrackedTable, changes, seals
from wakeline.database import Connection, Statement, constant
from wakeline.query import Sql

BACKLOGS = range(20_000, 1_000_000)
"""Of these lengths. A longer one would hold back its reply for seconds."""


@dataclass(frozen=True, eq=False)
class LastChanges:
    """A bit for each position, in words of 64 that begin with word number `first`."""

    first: int
    words: tuple[int, ...]

    def skip(self, after: int) -> int:
        """Past the words that mark nothing, as of a bulk write that a later one replaced."""
        marked = (n for n in range(after // 64 - self.first, len(self.words)) if self.words[n])
        return max(after, (self.first + next(marked, 0)) * 64 - 1)

    def between(self, after: int, until: int) -> dict[str, object]:
        """The values that `is_marked` takes."""
        start = after // 64
        return {"first": start, "words": self.words[start - self.first : until // 64 - self.first + 1]}


def is_marked(position: Sql) -> Sql:
    words = Grouping(cast(bindparam("words"), ARRAY(BigInteger)))
    word = words[cast(_word(position) - bindparam("first", type_=BigInteger), Integer) + constant(1)]
    return word.bitwise_and(_bit(position)) != constant(0)


def superseded_at_head(table: TrackedTable) -> Sql:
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
        .where(superseded_at_head(table) > after + (head - after) // 3)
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
