"""Windows, read from the table itself by keyset, on its own indexes."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import repeat
from typing import IO, Any, NamedTuple

from msgspec.json import decode, encode
from sqlalchemy import Select, Text, bindparam, case, cast, func, null, select, tuple_

from wakeline.changelog import SnapshotCheck, changes, unsealed_ids, unsealed_versions
from wakeline.database import (
    Connection,
    Statement,
    Statements,
    by_column,
    constant,
    unpacked,
    write_json_lines,
)
from wakeline.feeds.plain.batches import BatchStatements
from wakeline.feeds.plain.bookmark import Cursor
from wakeline.feeds.replies import encode_parts
from wakeline.feeds.sharing import SharedReads
from wakeline.query import (
    LIVE,
    Nesting,
    Order,
    Predicate,
    Projection,
    RouteQuery,
    Shape,
    SortTerms,
    Sql,
    cast_to,
    comparable,
    from_stored_text,
    order_by,
)

_FEWEST_TO_SCAN = 100
_SCANNED_PER_ID = 12
"""A look-up costs about as much as scanning so many entries of the index."""
_FEW_WRITES = 1000


class Window(NamedTuple):
    encode: Callable[[int, int], bytes]
    """Its entities from one place up to another, as lines."""
    ids: list[str]
    cursor_after: Callable[[int], Cursor]
    """So many of its entities."""
    ends: bool


class WindowReader:
    def __init__(self, route: RouteQuery) -> None:
        shape, output = route.shape, route.output
        self._route = route
        self._shape = shape
        self._output = output
        self._projection = Projection.of_row(shape, output, shape.rows, cast(null(), Text))
        self._versions = _VersionReader(shape) if "VERSION" in output else None
        unread = {self._projection.labels["VERSION"]: lambda _: null()} if self._versions else {}
        self._statements = BatchStatements(self._projection, unread)
        self._look_ups = Statements()
        self.collation = "".join(column.order_stamp for column in shape.key)
        self.shared: SharedReads[tuple[Window, SnapshotCheck]] = SharedReads()

    async def read(
        self,
        connection: Connection,
        predicate: Predicate,
        order: Order,
        cursor: Cursor,
        count: int,
        unsealed: bool,
    ) -> Window:
        """Up to `count` entities after `cursor`."""
        dated, *later = self._stretches(order, cursor)
        row = await self._fetch(connection, predicate, order, dated, cursor, count)
        if later and not row["count"]:
            row = await self._fetch(connection, predicate, order, dated := later.pop(), (), count)
        ids = unpacked(row[self._statements.id])
        known = {"id": ids}
        if self._versions:
            adjacent = dated is None and not predicate.equalities
            known["VERSION"] = await self._versions.read(connection, ids, unsealed, adjacent)
        values = cache(lambda: self._projection.values(row, known))

        @lru_cache(maxsize=1)  # Clients that share a window mostly take the same entities of it.
        def lines(start: int, end: int) -> bytes:
            return encode_parts(self._projection.entities(each[start:end] for each in values()))

        moments = [] if dated is None else [unpacked(row["moment"])]
        ends = len(ids) < count and not row["full"] and not later
        return Window(lines, ids, lambda n: tuple(each[n - 1] for each in (*moments, ids)), ends)

    async def _fetch(
        self,
        connection: Connection,
        predicate: Predicate,
        order: Order,
        dated: bool | None,
        after: Cursor,
        count: int,
    ) -> Any:
        form = (order, dated, bool(after))
        keyset = [*after[:-1], *self._shape.key_of(after[-1] or "")] if after else []
        values = {f"k{n}": text for n, text in enumerate(each for each in keyset if each is not None)}
        rows = partial(self._window, predicate, *form)
        return await self._statements.fetch(
            connection, (predicate.form, form), rows, count=count, **predicate.values, **values
        )

    async def selects(self, connection: Connection, predicate: Predicate, id: str) -> bool:
        """Whether the entity exists, and matches."""
        statement = self._look_ups.get(predicate.form, self._look_up, predicate)
        key = {f"k{n}": text for n, text in enumerate(self._shape.key_of(id))}
        return [id] == [found for (found,) in await statement.fetch(connection, **predicate.values, **key)]

    async def write_sorted(
        self, connection: Connection, predicate: Predicate, terms: SortTerms, file: IO[bytes]
    ) -> None:
        """Writes the whole collection in any order, as lines. NULL is least."""
        shape, rows = self._shape, self._shape.rows
        version = version_in_snapshot(shape, shape.id_of(rows))
        entity = Nesting(LIVE, 0).entity(self._route.root, self._output, rows, version)
        line = constant('{"entry":').concat(entity).concat(constant("}"))
        order = order_by(terms, (each.value(rows) for each, _ in terms))
        statement = self._matching(predicate, [line]).order_by(*order)
        await write_json_lines(connection, statement, predicate.values, file)

    def _stretches(self, order: Order, cursor: Cursor) -> Sequence[bool | None]:
        """By CREATED, the rows without one are read apart, since an index keeps them at the other end."""
        name, descending = order[0]
        if name == "id":
            return [None]
        stretches = [False, True] if self._shape.moments[name].nullable else [True]
        if descending:
            stretches.reverse()
        present = bool(cursor) and cursor[0] is not None
        return stretches[stretches.index(present) :] if cursor and present in stretches else stretches

    def _matching(self, predicate: Predicate, columns: Sequence[Sql]) -> Select[Any]:
        return select(*columns).select_from(self._shape.rows).where(predicate.on_row(self._shape.rows))

    def _look_up(self, predicate: Predicate) -> Select[Any]:
        rows = self._shape.rows
        same_key = (
            comparable(rows.c[column.name], column) == from_stored_text(bindparam(f"k{n}"), column)
            for n, column in enumerate(self._shape.key)
        )
        return self._matching(predicate, [self._shape.id_of(rows)]).where(*same_key)

    def _window(self, predicate: Predicate, order: Order, dated: bool | None, continued: bool) -> Select[Any]:
        rows, descending = self._shape.rows, order[0][1]
        statement, columns = self._matching(predicate, self._projection.columns), list(self._shape.key)
        if "id" not in self._output:
            statement = statement.add_columns(self._shape.id_of(rows).label("id"))
        if dated is not None:
            created = self._shape.moments["CREATED"]
            moment = rows.c[created.name]
            statement = statement.add_columns(cast(moment, Text).label("moment"))
            statement = statement.where(moment.is_not(None) if dated else moment.is_(None))
            columns = [created, *columns] if dated else columns
        keys = [comparable(rows.c[column.name], column) for column in columns]
        if continued:
            last = tuple_(*(from_stored_text(bindparam(f"k{n}"), column) for n, column in enumerate(columns)))
            statement = statement.where(tuple_(*keys) < last if descending else tuple_(*keys) > last)
        statement = statement.order_by(*(key.desc() if descending else key for key in keys))
        return statement.limit(bindparam("count"))


class _VersionReader:
    """The table does not hold an entity's VERSION, so it comes from the changelog."""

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
            versions.update(zip(unknown, unpacked(row["version"]), strict=True))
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


def version_in_snapshot(shape: Shape, id: Sql, *, of_all: bool = False) -> Sql:
    """The entity's version, whether or not its last writes are sealed. With `of_all`, every row is read."""
    counted = func.wakeline.version_of(constant(shape.table.id), id)
    sealed = _scanned_version(shape, id) if of_all and shape.has_short_ids else _sealed_version(shape, id)
    return case((id.in_(unsealed_ids(shape.table)), counted), else_=sealed)


def _scanned_version(shape: Shape, id: Sql) -> Sql:
    """From one scan of the index, for the whole statement. Of the values under one key, the last stays."""
    entity, version, table = changes.c.entity, changes.c.version, shape.table.id
    is_later = entity > constant(f"{table}:"), entity < constant(f"{table};"), version > constant(1)
    later = select(entity, version).where(*is_later).order_by(entity, version).subquery()
    versions = select(func.jsonb_object_agg(later.c.entity, later.c.version)).scalar_subquery()
    return func.coalesce(cast_to(versions.op("->")(shape.entity_of(id).self_group()), "bigint"), constant(1))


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
