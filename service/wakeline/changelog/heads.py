"""Where a table's changelog stands, and how a snapshot stands to that."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Select, Text, func, select

from wakeline.changelog.tracked import TrackedTable
from wakeline.database import Connection, constant

_MANY_WRITES = 1000
_STATES = """
    select state.* from unnest($1::integer[], $2::text[]) with ordinality asked(id, mark, place)
        left join wakeline.table_state(asked.id, asked.mark) state on true
    order by place
"""
_CHECKS = """
    select state.*, wakeline.stamp_at(id, at_head) as held, wakeline.stamp_at(id, at_witness) as witnessed
    from unnest($1::integer[], $2::text[], $3::bigint[], $4::bigint[])
            with ordinality asked(id, mark, at_head, at_witness, place)
        left join wakeline.table_state(asked.id, asked.mark) state on true
    order by place
"""
_SINCE = """
    select state.*, wakeline.stamp_at($1, $3) as held, wakeline.stamp_at($1, $4) as witnessed,
        wakeline.written_since($1, $5, $6) as written
    from (select) one left join wakeline.table_state($1, $2) state on true
    where (mark = $2) is not true
"""
# asyncpg is slow to encode an array.
_VERSIONS = (
    "select * from wakeline.unsealed_versions($1, array(select json_array_elements_text($2::text::json)))"
)


class Seal(Struct, frozen=True, array_like=True):
    """Its stamp is random, so no other history has the same one at this position."""

    position: int
    stamp: int


class SigningKey(Struct, frozen=True):
    id: bytes
    secret: bytes


class Head(Struct, frozen=True, kw_only=True):
    """Every image up to `seal` can be read with the columns of `table`, unless they are settling."""

    table: TrackedTable
    seal: Seal
    horizon: int
    forgotten: int
    """The position of the newest change whose predecessor was erased."""
    keys: tuple[SigningKey, ...]
    """The newest is last."""
    boot: str


class Cut(Struct, frozen=True):
    """A head for each of several tables, all of one instant (G12)."""

    tables: tuple[str, ...]
    heads: tuple[Head, ...]

    def __getitem__(self, table: str) -> Head:
        return self.heads[self.tables.index(table)]


class SnapshotCheck(Struct, frozen=True, kw_only=True):
    """How a snapshot stands to a head."""

    fits: bool
    """It has the head's seal, and the head's columns."""
    witnessed: bool
    settled: bool
    unsealed: bool
    seal: Seal
    horizon: int
    forgotten: int
    keys: tuple[SigningKey, ...]
    boot: str


class Since(Struct, frozen=True):
    """What has happened to a table since an earlier snapshot."""

    mark: str | None
    check: SnapshotCheck
    written: list[str] | None
    """The ids of the entities that were written, unless they are very many."""


async def read_states(
    connection: Connection, ids: Sequence[int], marks: Sequence[str | None], seconds: float | None = None
) -> list[Any]:
    """See the database function `table_state`. The mark is null for a table that is not tracked."""
    return await connection.fetch(_STATES, ids, marks, timeout=seconds)


async def check_snapshot(
    connection: Connection, witnessed: Sequence[tuple[Head, Seal]], marks: Sequence[str | None]
) -> list[SnapshotCheck]:
    """Each mark is of a snapshot in which its head left nothing unsealed."""
    states = await connection.fetch(
        _CHECKS,
        [head.table.id for head, _ in witnessed],
        marks,
        [head.seal.position for head, _ in witnessed],
        [witness.position for _, witness in witnessed],
    )
    return [_checked(state, *pair, mark) for state, pair, mark in zip(states, witnessed, marks, strict=True)]


async def check_since(
    connection: Connection, head: Head, witness: Seal, seen: Seal, mark: str | None, seconds: float
) -> Since | None:
    """`None` if nothing has been committed since the answer with this mark."""
    arguments = head.table.id, mark, head.seal.position, witness.position, seen.position, _MANY_WRITES
    if not (state := await connection.fetchrow(_SINCE, *arguments, timeout=seconds)):
        return None
    written = state["written"] if len(state["written"]) < _MANY_WRITES else None
    return Since(state["mark"], _checked(state, head, witness, None), written)


def unsealed_ids(table: TrackedTable) -> Select[Any]:
    """The entities that a snapshot sees written and not yet in the changelog. An `id` may repeat."""
    found = func.wakeline.unsealed_ids(constant(table.id), type_=Text).column_valued(joins_implicitly=True)
    return select(found.collate("C").label("id"))


async def unsealed_versions(
    connection: Connection, table: TrackedTable, ids: Sequence[str]
) -> dict[str, int]:
    """The VERSION of each of these entities that is ahead of the changelog."""
    rows = await connection.fetch(_VERSIONS, table.id, msgspec.json.encode(ids).decode())
    return {row["id"]: row["version"] for row in rows}


def is_readable(state: Any, table: TrackedTable) -> bool:
    """Whether the changelog accounts for the table in this state, apart from columns that are settling."""
    return bool(
        state["settled"] or (table.settling and state["noted"] and state["revision"] == table.revision)
    )


def head_from(state: Any, table: TrackedTable) -> Head:
    pairs = zip(state["key_ids"] or (), state["secrets"] or (), strict=True)
    return Head(
        table=table,
        seal=Seal(state["head"], state["stamp"]),
        horizon=state["horizon"],
        forgotten=state["forgotten"],
        keys=tuple(SigningKey(id.bytes[:4], secret) for id, secret in pairs),
        boot=state["boot"],
    )


def _checked(state: Any, head: Head, witness: Seal, mark: str | None) -> SnapshotCheck:
    same = mark is not None and state["mark"] == mark
    seen = head if same or state["mark"] is None else head_from(state, head.table)
    return SnapshotCheck(
        fits=state["held"] == head.seal.stamp and (same or state["revision"] == head.table.revision),
        witnessed=state["witnessed"] == witness.stamp,
        settled=same or is_readable(state, head.table),
        unsealed=bool(state["unsealed"]),
        seal=seen.seal,
        horizon=seen.horizon,
        forgotten=seen.forgotten,
        keys=seen.keys,
        boot=seen.boot,
    )
