"""A sheet, checked while it uploads and kept on disk until all of it has arrived."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec

from wakeline.entities.sheets.cells import read_cell
from wakeline.entities.sheets.header import Header, Layout
from wakeline.entities.sheets.notation import Notation, Undecided
from wakeline.entities.sheets.report import MOST_PROBLEMS, Problem, Report, shown
from wakeline.entities.sheets.rows import Row, open_rows
from wakeline.entities.sheets.text import decoded

_MEMORY_BYTES = 256 * 1024
_BATCH_BYTES = 512 * 1024
_TURN_BYTES = 16 * 1024


class Sheet:
    def __init__(self, header: Header, accepted: IO[bytes], undecided: IO[bytes]) -> None:
        self.fields = tuple(header.columns.values())
        self.report = Report()
        self._header = header
        self._accepted = accepted
        self._undecided = undecided
        self._notation = Notation()
        for name in header.unknown[:MOST_PROBLEMS]:
            reason = f"There is no column {shown(name)}, so its cells were left out."
            self.report.note(Problem(header.line, name, reason))

    def batches(self) -> Iterator[list[bytes]]:
        """The accepted rows in the text format of COPY: the line's number, then `fields`."""
        self._accepted.seek(0)
        return iter(lambda: self._accepted.readlines(_BATCH_BYTES), [])

    async def fill(self, batches: AsyncIterator[list[Row]]) -> None:
        async for rows in batches:
            for line, cells in rows:
                self._add(line, cells)
        self._notation.complete = True
        self._undecided.seek(0)
        while waiting := self._undecided.readlines(_TURN_BYTES):
            for row in waiting:
                self._add(*msgspec.json.decode(row))
            await asyncio.sleep(0)

    def _add(self, line: int, cells: list[str]) -> None:
        width = len(self._header.names)
        if len(cells) < width or any(cells[width:]):
            remedy = (
                "Give every column a cell" if len(cells) < width else "Quote any cell that holds a separator"
            )
            reason = (
                f"The row has {len(cells)} cell{'s' * (len(cells) > 1)} and the header {width}. {remedy}."
            )
            return self.report.reject(Problem(line, None, reason))
        fields, problems, undecided = [str(line)], [], False
        for place, column in self._header.columns.items():
            try:
                fields.append(_copy_field(read_cell(cells[place], column, self._notation)))
            except Undecided:
                undecided = True
            except ValueError as error:
                subject = shown(cells[place]) if cells[place] else "The cell"
                problems.append(Problem(line, column.property, f"{subject} {error}."))
        if undecided:
            self._undecided.write(msgspec.json.encode((line, cells)) + b"\n")
        elif problems:
            self.report.reject(*problems)
        else:
            self._accepted.write("\t".join(fields).encode() + b"\n")
        return None


@asynccontextmanager
async def read_sheet(stream: AsyncIterator[bytes], charset: str, layout: Layout) -> AsyncIterator[Sheet]:
    """Reads the upload to its end. A sheet that cannot be read at all raises a `Rejection`."""
    with SpooledTemporaryFile(_MEMORY_BYTES) as accepted, SpooledTemporaryFile(_MEMORY_BYTES) as undecided:
        header, rows = await open_rows(decoded(stream, charset), layout)
        sheet = Sheet(header, accepted, undecided)
        await sheet.fill(rows)
        yield sheet


def _copy_field(value: str | None) -> str:
    if value is None:
        return r"\N"
    return value.replace("\\", r"\\").replace("\t", r"\t").replace("\n", r"\n").replace("\r", r"\r")
