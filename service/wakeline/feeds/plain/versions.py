"""The VERSION of each entity in a window. The table does not hold it, so it comes from the changelog."""

from itertools import repeat

from msgspec.json import decode, encode
from sqlalchemy import Text, bindparam, case, cast, func, select

from wakeline.changelog import changes, unsealed_ids, unsealed_versions
from wakeline.database import Connection, Statement, by_column, constant
from wakeline.query import Shape, Sql, cast_to

_FEWEST_TO_SCAN = 100
_SCANNED_PER_ID = 6
"""A look-up costs about as much as scanning eight entries of the index."""
_FEW_WRITES = 1000


class VersionReader:
    def __init__(self, shape: Shape) -> None:
        self._table = shape.table
        self._can_scan = shape.has_short_ids
        ids = cast_to(cast_to(bindparam("ids"), "text"), "json")  # asyncpg is slow to encode an array.
        given = func.json_array_elements_text(ids).table_valued("id").render_derived("given")
        version = _sealed_version(shape, given.c.id.collate("C"))
        self._look_up = Statement(by_column(select(version.label("version")).select_from(given)))
        first, last = (shape.entity_of(cast_to(bindparam(name), "text")) for name in ("first", "last"))
        scanned = (
            select(changes.c.entity, changes.c.version)
            .where(changes.c.entity.between(first, last))
            .order_by(changes.c.entity, changes.c.version)
            .limit(bindparam("most"))
            .subquery()
        ).c
        id = func.split_part(scanned.entity, constant(":"), constant(2))
        later = func.json_object_agg(id, scanned.version).filter(scanned.version > constant(1))
        self._scan = Statement(select(func.count(), cast(later, Text)))
        self._written = Statement(unsealed_ids(shape.table).limit(constant(_FEW_WRITES)))

    async def read(self, connection: Connection, ids: list[str], unsealed: bool, adjacent: bool) -> list[int]:
        """`adjacent` says that few other ids may lie between these. Then one scan of the index finds most."""
        scans = adjacent and self._can_scan and len(ids) >= _FEWEST_TO_SCAN
        versions, unknown = await self._scanned(connection, ids) if scans else ({}, ids)
        if unknown:
            row = await self._look_up.fetchrow(connection, ids=encode(unknown).decode())
            versions.update(zip(unknown, decode(row["version"]), strict=True))
        if unsealed:
            written = [id for (id,) in await self._written.fetch(connection)]
            if doubtful := list(set(written).intersection(ids)) if len(written) < _FEW_WRITES else ids:
                versions |= await unsealed_versions(connection, self._table, doubtful)
        return list(map(versions.get, ids, repeat(1)))

    async def _scanned(self, connection: Connection, ids: list[str]) -> tuple[dict[str, int], list[str]]:
        """The versions above 1, and the ids that the scan did not cover."""
        # The index orders ids as texts, in which longer numbers lie between shorter ones.
        length = sorted(map(len, ids))[-_FEWEST_TO_SCAN]
        alike = [id for id in ids if len(id) == length]
        first, last, most = min(alike), max(alike), len(alike) * _SCANNED_PER_ID
        scanned, later = await self._scan.fetchrow(connection, first=first, last=last, most=most)
        if scanned == most:
            return {}, ids
        outside = [id for id in ids if not first <= id <= last] if len(alike) < len(ids) else []
        return decode(later or "{}"), outside  # Of the values under one key, the last stays.


def version_of(shape: Shape, id: Sql) -> Sql:
    """The entity's version in this snapshot, whether or not its last writes are sealed."""
    counted = func.wakeline.version_of(constant(shape.table.id), id)
    return case((id.in_(unsealed_ids(shape.table)), counted), else_=_sealed_version(shape, id))


def _sealed_version(shape: Shape, id: Sql) -> Sql:
    last = changes.alias("wakeline_last")
    version = (
        select(last.c.version)
        .where(last.c.entity == shape.entity_of(id))
        .order_by(last.c.version.desc())
        .limit(constant(1))
        .correlate_except(last)
        .scalar_subquery()
    )
    return func.coalesce(version, constant(1))
