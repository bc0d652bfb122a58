"""A sheet, checked while it uploads and kept on disk until all of it has arrived."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec

from wakeline.imports.sheets.cells import read_cell
from wakeline.imports.sheets.header import Header, Layout
from wakeline.imports.sheets.notation import Notation, Undecided
from wakeline.imports.sheets.report import MOST_PROBLEMS, Problem, Report, shown
from wakeline.imports.sheets.rows import Row, open_rows
from wakeline.imports.sheets.text import decoded
from wakeline.imports.sheets.totals import Totals

_MEMORY_BYTES = 256 * 1024
_BATCH_BYTES = 512 * 1024
_TURN_BYTES = 16 * 1024
_SPACED_KINDS = ("text", "json", "other")
"""Those whose values can be empty, or begin or end with a space."""


class Sheet:
    def __init__(self, header: Header, accepted: IO[bytes], undecided: IO[bytes]) -> None:
        self.fields = tuple(header.columns.values())
        self.report = Report()
        self.has_trimmed_cells = False
        self._header = header
        self._accepted = accepted
        self._undecided = undecided
        self._notation = Notation()
        for name in header.unknown[:MOST_PROBLEMS]:
            reason = f"There is no column {shown(name)}, so its cells were left out."
            self.report.note(Problem(header.line, name, reason))

    def batches(self) -> Iterator[list[bytes]]:
        """The accepted rows in the text format of COPY: the line's number, `untrimmed`, then `fields`.

        `untrimmed` is NULL, or a JSON object of the texts that lost their spaces, by place among `fields`.
        """
        self._accepted.seek(0)
        return iter(lambda: self._accepted.readlines(_BATCH_BYTES), [])

    async def fill(self, batches: AsyncIterator[list[Row]]) -> None:
        totals = Totals(self._header)
        async for rows in batches:
            for row in rows:
                if (name := totals.column_summed_by(row.cells)) is None:
                    self._add(row)
                else:
                    reason = f"The row is the total of {shown(name)} in the rows above, so it was left out."
                    self.report.reject(Problem(row.line, None, reason))
        self._notation.complete = True
        self._undecided.seek(0)
        while waiting := self._undecided.readlines(_TURN_BYTES):
            for encoded in waiting:
                self._add(msgspec.json.decode(encoded, type=Row))
            await asyncio.sleep(0)

    def _add(self, row: Row) -> None:
        if reason := _misfit(row.cells, len(self._header.names)):
            return self.report.reject(Problem(row.line, None, reason))
        values: list[str | None] = []
        untrimmed, problems, undecided = {}, [], False
        for number, (place, field) in enumerate(self._header.columns.items()):
            text = row.cells[place] or None
            if place in row.written and field.column.kind in _SPACED_KINDS:
                written, quoted = row.written[place]
                if quoted and not self._header.quoted and field.column.kind == "text":
                    text = written
                else:
                    untrimmed[number] = written
            try:
                # Whether a blank text may be NULL is left to the table, which may hold just that text.
                is_blank = text is None and number in untrimmed and not field.key
                values.append(None if is_blank else read_cell(text, field, self._notation))
            except Undecided:
                undecided = True
            except ValueError as error:
                problems.append(
                    Problem(row.line, field.property, f"{shown(text) if text else 'The cell'} {error}.")
                )
        if undecided:
            self._undecided.write(msgspec.json.encode(row) + b"\n")
        elif problems:
            self.report.reject(*problems)
        else:
            self.has_trimmed_cells |= bool(untrimmed)
            fields = str(row.line), msgspec.json.encode(untrimmed).decode() if untrimmed else None, *values
            self._accepted.write("\t".join(map(_copy_field, fields)).encode() + b"\n")
        return None


@asynccontextmanager
async def read_sheet(stream: AsyncIterator[bytes], charset: str, layout: Layout) -> AsyncIterator[Sheet]:
    """Reads the upload to its end. A sheet that cannot be read at all raises a `Rejection`."""
    with SpooledTemporaryFile(_MEMORY_BYTES) as accepted, SpooledTemporaryFile(_MEMORY_BYTES) as undecided:
        header, rows = await open_rows(decoded(stream, charset), layout)
        sheet = Sheet(header, accepted, undecided)
        await sheet.fill(rows)
        yield sheet


def _misfit(cells: list[str], width: int) -> str | None:
    if len(cells) >= width and not any(cells[width:]):
        return None
    remedy = "Give every column a cell" if len(cells) < width else "Quote any cell that holds a separator"
    return f"The row has {len(cells)} cell{'s' * (len(cells) > 1)} and the header {width}. {remedy}."


def _copy_field(value: str | None) -> str:
    if value is None:
        return r"\N"
    return value.replace("\\", r"\\").replace("\t", r"\t").replace("\n", r"\n").replace("\r", r"\r")
