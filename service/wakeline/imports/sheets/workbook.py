"""The rows of an .xlsx workbook's first sheet.

A workbook is a zip of XML, and a small one can take gigabytes to read. So one that unpacks to too much is
refused unread, and the others are read in a process of their own, whose memory is capped and then given back.
"""

import asyncio
import sys
import zipfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import msgspec

from wakeline.imports.sheets.header import HEAD_LINES, Header, Layout, find_header
from wakeline.imports.sheets.rows import ROW_CHARACTERS, SheetRow, check_length, too_long
from wakeline.protocol import InvalidInput, Rejection, TooLarge, UnsupportedMediaType
from wakeline.query import is_text

_ZIP, _OLD_OR_ENCRYPTED = OPENINGS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_READER = Path(__file__).with_name("workbook_reader.py")
_TOO_LARGE, _DAMAGED = 3, 4  # The reader's exit codes.
_MOST_GROWTH, _ALWAYS_BYTES, _NEVER_BYTES = 100, 16 * 2**20, 2**30
_MOST_PARTS = 10_000
_SAVE = 'Save the sheet as "Excel Workbook (.xlsx)" without a password, or as "CSV UTF-8"'
_row = msgspec.json.Decoder(SheetRow)


@asynccontextmanager
async def open_workbook(
    upload: AsyncIterator[bytes], layout: Layout, turn: asyncio.Lock
) -> AsyncIterator[tuple[Header, AsyncIterator[list[SheetRow]]]]:
    """The header, and in batches the rows from there on."""
    with TemporaryFile() as file:
        async for chunk in upload:
            file.write(chunk)
        most_bytes = min(max(file.tell() * _MOST_GROWTH, _ALWAYS_BYTES), _NEVER_BYTES)
        async with turn:
            _check_archive(file, most_bytes)
            # -P keeps this folder's numbers.py from standing in for Python's own.
            command = sys.executable, "-P", "-Wignore", _READER, str(most_bytes)
            reader = await asyncio.create_subprocess_exec(
                *command, stdin=file, stdout=asyncio.subprocess.PIPE
            )
            try:
                yield await _below_header(_rows(reader), layout)
            finally:
                with suppress(ProcessLookupError):
                    reader.kill()
                await reader.communicate()


def _check_archive(file: IO[bytes], most_bytes: int) -> None:
    """`zipfile` never unpacks more of a part than the size that it claims."""
    file.seek(0)
    if file.read(len(_ZIP)) == _OLD_OR_ENCRYPTED:
        raise UnsupportedMediaType(f"The upload is an .xls workbook, or has a password. {_SAVE}.")
    # Listing the parts takes memory for each, so they are counted first.
    if sum(block.count(b"PK\x01\x02") for block in iter(lambda: file.read(2**20), b"")) > _MOST_PARTS:
        raise _too_large()
    try:
        with zipfile.ZipFile(file) as archive:
            parts = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
        raise _damaged() from None
    if not any(part.filename.startswith("xl/workbook") and part.filename.endswith(".xml") for part in parts):
        raise UnsupportedMediaType(f"The upload is an archive, or another kind of workbook. {_SAVE}.")
    if (unpacked := sum(part.file_size for part in parts)) > most_bytes:
        raise TooLarge(
            f"The workbook unpacks to {unpacked:,} bytes, and one of its size may unpack to {most_bytes:,}. "
            'Save the sheet as "CSV UTF-8".'
        )


async def _rows(reader: asyncio.subprocess.Process) -> AsyncIterator[list[SheetRow]]:
    assert reader.stdout
    held, line = bytearray(), 0
    while piece := await reader.stdout.read(64 * 1024):
        held += piece
        if b"\n" in piece:
            *whole, held = held.split(b"\n")
            rows = list(map(_row.decode, whole))
            for row in rows:
                check_length(line := row.line, sum(map(len, row.cells)))
            yield rows
            await asyncio.sleep(0)
        elif len(held) > 32 * ROW_CHARACTERS:
            raise too_long(line + 1)
    if (code := await reader.wait()) in (_TOO_LARGE, _DAMAGED):
        raise _too_large() if code == _TOO_LARGE else _damaged()
    if code:
        raise RuntimeError(f"The reader of workbooks ended with {code}.")


async def _below_header(
    batches: AsyncIterator[list[SheetRow]], layout: Layout
) -> tuple[Header, AsyncIterator[list[SheetRow]]]:
    opening: list[SheetRow] = []
    async for rows in batches:
        opening += rows
        if opening[-1].line > HEAD_LINES:
            break
    candidates = [row for row in opening if row.line <= HEAD_LINES]
    try:
        header, place = find_header(candidates, layout, has_more=len(candidates) < len(opening))
    except InvalidInput as error:
        raise InvalidInput(f"{error} Only a workbook's first sheet is read.", details=error.details) from None

    texts = {place for place, field in header.columns.items() if is_text(field.column)}
    if header.id_place is not None and all(
        is_text(field.column) for field in header.columns.values() if field.key
    ):
        texts.add(header.id_place)

    def completed(rows: list[SheetRow]) -> list[SheetRow]:
        """A workbook leaves out the empty cells at a row's end."""
        for row in rows:
            for place in texts.intersection(row.shown):
                row.cells[place] = row.shown[place]
            row.cells.extend([""] * (len(header.names) - len(row.cells)))
        return rows

    async def below() -> AsyncIterator[list[SheetRow]]:
        yield completed(opening[place + 1 :])
        async for rows in batches:
            yield completed(rows)

    return header, below()


def _too_large() -> Rejection:
    return TooLarge('The workbook holds too much to read. Save the sheet as "CSV UTF-8".')


def _damaged() -> Rejection:
    return InvalidInput(f"The workbook is damaged or cut short. {_SAVE}, and send it again.")
