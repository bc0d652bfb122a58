"""A feed's whole collection as a CSV sheet, which an import reads back unchanged.

Postgres writes it in one snapshot, with COPY, into a temporary file. So a slow client holds no connection.
"""

import asyncio
import csv
import io
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from tempfile import TemporaryFile
from typing import IO, Any

import asyncpg
import msgspec
from sqlalchemy import Select, Text, cast, func, select
from sqlalchemy.dialects.postgresql import aggregate_order_by

from wakeline.changelog import Column
from wakeline.database import Database, constant, with_databases_money, with_values
from wakeline.feeds import FeedQuery, FeedReader, FeedRequest, entry_columns, version_in_snapshot
from wakeline.imports.sheets import GUARDS, TEXT_KINDS, guarded
from wakeline.protocol import Unavailable
from wakeline.query import (
    FORMULA_ERRORS,
    LIVE,
    Property,
    Selection,
    Sql,
    WideRow,
    comparable,
    failing_row,
    order_by,
    wrong_parameter,
)

CSV = "text/csv"

_BYTE_ORDER_MARK = "\ufeff"  # Without it, Excel takes the text for the system's own encoding.
_CHUNK_BYTES = 64 * 1024
_AT_ONCE = 2
_MOST_UNREAD_BYTES = 2**30
_exact = msgspec.json.Decoder(float_hook=str)


def check_export(parameters: Mapping[str, str]) -> None:
    for name, value in parameters.items():
        if name in ("token", "wait", "stop", "count") or (name == "limit" and value != "all"):
            raise wrong_parameter(name, f"A sheet is the whole collection at one instant. Remove {name}.")


class Exporter:
    """Writes the sheets of one feed, a few at a time."""

    def __init__(self, feed: FeedReader, database: Database) -> None:
        self._feed = feed
        self._database = database
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._unread_bytes = 0

    async def export(self, request: FeedRequest) -> AsyncGenerator[bytes, None]:
        """The first chunk is empty, and any refusal is raised before it."""
        query = self._feed.query(request)
        with TemporaryFile() as file:
            async with self._turns:
                if self._unread_bytes >= _MOST_UNREAD_BYTES:
                    raise Unavailable("Too many sheets of this feed are being downloaded. Try again shortly.")
                write = self._write_groups if self._feed.declaration.grouping else self._write_entities
                await write(query, file)
            size = file.tell()
            self._unread_bytes += size
            try:
                yield b""
                file.seek(0)
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
            finally:
                self._unread_bytes -= size

    async def _write_entities(self, query: FeedQuery, file: IO[bytes]) -> None:
        selection = await self._feed.select(query)
        try:
            await self._copy(selection, query, file)
        except (*FORMULA_ERRORS, asyncpg.SyntaxOrAccessError) as error:
            if (await self._feed.select(query)).route is not selection.route:
                raise Unavailable("The table has just been migrated. Send the request again.") from None
            raise await failing_row(self._database, selection) or error from None

    async def _copy(self, selection: Selection, query: FeedQuery, file: IO[bytes]) -> None:
        statement, texts = _SheetQuery(selection, query).build()
        file.write(_BYTE_ORDER_MARK.encode() + _line(list(map(guarded, dict.fromkeys(selection.output)))))
        in_quotes = False

        async def write(rows: bytes) -> None:
            """COPY ends a row with LF, and CSV with CRLF. A line break inside quotes is the text's own."""
            nonlocal in_quotes
            pieces = bytes(rows).split(b'"')
            outside = slice(in_quotes, None, 2)
            if pieces[outside]:
                pieces[outside] = b"\0".join(pieces[outside]).replace(b"\n", b"\r\n").split(b"\0")
            in_quotes ^= len(pieces) % 2 == 0
            file.write(b'"'.join(pieces))

        tables = (table.quoted for table in selection.tables)
        async with self._database.snapshot(*tables) as connection, with_databases_money(connection):
            # Texts are in quotes, so that an import takes them as they are, spaces and NULL too.
            await connection.copy_from_query(
                with_values(statement, selection.values),
                output=write,
                format="csv",
                force_quote=texts or None,
            )

    async def _write_groups(self, query: FeedQuery, file: IO[bytes]) -> None:
        grouping, root = self._feed.declaration.grouping, (await self._feed.select(query)).root
        assert grouping
        columns = entry_columns(grouping, root)
        file.write(_BYTE_ORDER_MARK.encode() + _line(list(map(guarded, columns))))
        reply, _ = await self._feed.read(query, None, await self._feed.cut())
        async with aclosing(reply.pages()) as pages:
            async for page in pages:
                for part in _exact.decode_lines(page.lines):
                    file.write(_line([_cell(part["entry"], *each) for each in columns.items()]))


class _SheetQuery:
    def __init__(self, selection: Selection, query: FeedQuery) -> None:
        self._selection = selection
        self._query = query
        self._root = selection.root
        self._row = WideRow(self._root, selection.uses)
        self._values: dict[Property, Sql] = {}

    def build(self) -> tuple[Select[Any], list[str]]:
        """The statement, and the names of its columns that hold texts."""
        selection, cells, texts = self._selection, [], []
        for number, name in enumerate(dict.fromkeys(selection.output)):
            value, is_text = self._cell(name)
            cells.append(value.label(f"c{number}"))
            texts += [f"c{number}"] * is_text
        order = order_by(selection.terms, (self._value(each) for each, _ in selection.terms))
        statement = select(*cells).select_from(self._row.source).where(selection.matches(self._row))
        if self._query.top is not None:
            statement = statement.limit(constant(self._query.top)).offset(constant(self._query.offset))
        return statement.order_by(*order), texts

    def _cell(self, name: str) -> tuple[Sql, bool]:
        """Returns its SQL, and whether it is a text."""
        shown, (node, own) = self._root.property(name), self._root.find(name)
        if own == "id" and len(shown.parts) == 1:
            shown = shown.parts[0]
        if name == "VERSION":
            is_whole = not self._selection.predicate.names and self._query.top is None
            return version_in_snapshot(node.shape, node.shape.id_of(self._row), of_all=is_whole), False
        if shown.many:
            return _guarded_sql(self._listed(shown.source)), True
        # As a property, JSON is jsonb, which its column might not read back as it was.
        value = self._row.c[shown.stored.name] if shown.stored else self._value(shown)
        if _may_be_text(shown.column):
            return _guarded_sql(value), True
        return cast(value, Text) if shown.column.kind == "boolean" else value, False

    def _value(self, of: Property) -> Sql:
        """The same object for a cell and for the sort, so that Postgres computes it once."""
        if of not in self._values:
            self._values[of] = of.value(self._row)
        return self._values[of]

    def _listed(self, of: Property) -> Sql:
        far, found = of.node.rows_from(self._row, LIVE)
        order = (comparable(far.c[part.name], part) for part in of.node.shape.key)
        text = func.coalesce(cast(of.value(far), Text), constant(""))
        listed = func.string_agg(text, aggregate_order_by(constant("; "), *order))
        return found.with_only_columns(listed).scalar_subquery()


def _may_be_text(column: Column) -> bool:
    return column.kind in (*TEXT_KINDS, "array") and column.type != "money"


def _guarded_sql(value: Sql) -> Sql:
    text: Sql = cast(value, Text).collate("C")
    for pattern, replacement in GUARDS:
        text = func.regexp_replace(text, constant(pattern), constant(replacement), constant("g"))
    return text


def _cell(entry: Any, name: str, column: Column) -> Any:
    while entry is not None and name not in entry:
        relation, _, name = name.partition(".")
        entry = entry[relation]
    value = entry and entry[name]
    if value is None:
        return None
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return guarded(text) if _may_be_text(column) else text


def _line(cells: list[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode()
