"""A sheet, checked while it uploads and kept on disk until all of it has arrived."""

import asyncio
import re
from bisect import insort
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec
from msgspec import Struct

from wakeline.entities import Field
from wakeline.imports.sheets.cells import read_cell, refuse_error, stands_for_null
from wakeline.imports.sheets.csv_rows import open_csv
from wakeline.imports.sheets.formulas import guarded, unguarded
from wakeline.imports.sheets.header import Header, Layout
from wakeline.imports.sheets.notation import Doubt, Notation, Undecided
from wakeline.imports.sheets.rows import SheetRow
from wakeline.imports.sheets.total_rows import RunningSums
from wakeline.imports.sheets.workbook import OPENINGS, open_workbook
from wakeline.protocol import InvalidInput

MOST_PROBLEMS = 100
TEXT_KINDS = ("text", "enum", "json", "other")
"""Those whose values can look like a formula, be empty, or begin or end with a space."""

_WORDS = re.compile("(bpchar|citext)$")
_KEPT_AS_TEXT = re.compile(r'="([^"]+)"')  # Programs write ="007" so that Excel keeps the zeros.
_MEMORY_BYTES = 256 * 1024
_BATCH_BYTES = 512 * 1024
_TURN_BYTES = 16 * 1024
_SHOWN_CHARACTERS = 60


class Problem(Struct, frozen=True):
    line: int
    column: str | None
    """`None` where the whole row is at fault."""
    reason: str


class Report(Struct):
    """How many rows were imported and rejected, and the first problems by line."""

    imported: int = 0
    rejected: int = 0
    problems: list[Problem] = []

    def reject(self, *problems: Problem) -> None:
        """Counts one row."""
        self.rejected += 1
        for problem in problems:
            self.note(problem)

    def note(self, problem: Problem) -> None:
        insort(self.problems, problem, key=lambda each: each.line)
        del self.problems[MOST_PROBLEMS:]


class Sheet:
    def __init__(self, header: Header, layout: Layout, accepted: IO[bytes], undecided: IO[bytes]) -> None:
        self.fields = tuple(header.columns.values())
        self.report = Report()
        self.has_altered_cells = False
        """Whether any row has `written`."""
        self._header = header
        self._layout = layout
        self._accepted = accepted
        self._undecided = undecided
        self._notation = Notation(header.currencies, layout.money)
        for name in header.unknown[:MOST_PROBLEMS]:
            reason = f"There is no column {_shown(name)}, so its cells were left out."
            self.report.note(Problem(header.line, name, reason))
        for name in header.computed[:MOST_PROBLEMS]:
            reason = f"The column {_shown(name)} is worked out from others, so its cells were left out."
            self.report.note(Problem(header.line, name, reason))

    def batches(self) -> Iterator[list[bytes]]:
        """The accepted rows in the text format of COPY: the line's number, `written`, `doubts`, `fields`.

        `written` has each cell that reading altered, as it was written. `doubts` has the reason to reject
        each cell that is NULL for being doubtful. Both are NULL, or JSON objects by place among `fields`.
        """
        self._accepted.seek(0)
        return iter(lambda: self._accepted.readlines(_BATCH_BYTES), [])

    async def fill(self, batches: AsyncIterator[list[SheetRow]]) -> None:
        totals, names = RunningSums(self._header), self._header.names
        async for rows in batches:
            for row in rows:
                if not (any(row.cells) or row.faults) or self._header.is_layout(row):
                    continue
                if not row.faults and (name := totals.column_summed_by(row.cells)) is not None:
                    reason = f"The row is the total of {_shown(name)} in the rows above, so it was left out."
                    self.report.reject(Problem(row.line, None, reason))
                elif misfit := _misfit(row.cells, len(names)) or self._take_key_from_id(row):
                    self.report.reject(Problem(row.line, None, misfit))
                else:
                    self._add(row)
        self._notation.complete = True
        self._undecided.seek(0)
        while waiting := self._undecided.readlines(_TURN_BYTES):
            for encoded in waiting:
                self._add(msgspec.json.decode(encoded, type=SheetRow))
            await asyncio.sleep(0)

    def _take_key_from_id(self, row: SheetRow) -> str | None:
        """Fills in the key's cells from a column `id`, as an export has it. Returns why it cannot."""
        header, place = self._header, self._header.id_place
        if place is None:
            return None
        width = len(header.names)
        row.cells[width:] = [""] * len(self._layout.key)
        id = row.untrimmed.get(place, row.cells[place]) if place in row.literal else row.cells[place]
        if not id:
            return row.faults.get(place) and f"The id {row.faults[place]}."
        try:
            parts = dict(zip(self._layout.key, self._layout.key_of(unguarded(id)), strict=True))
        except InvalidInput:
            return f"{_shown(id)} is not the id of a row. Leave it as it was exported."
        for own, field in header.columns.items():
            if field.key and not row.cells[own]:
                row.cells[own] = guarded(parts[field]) if _is_text(field) else parts[field]
                row.literal.add(own)
            elif field.key and len(parts) == 1 and unguarded(row.cells[own]) != unguarded(row.cells[place]):
                return f"Its id and its {header.names[own]} differ, and both are the key. Empty one of them."
        return None

    def _add(self, row: SheetRow) -> None:
        values: list[str | None] = []
        written: dict[int, str] = {}
        problems: list[Problem] = []
        doubts: dict[int, str] = {}
        undecided = False
        for number, (place, field) in enumerate(self._header.columns.items()):
            text, original = _text_of(row, place, field)
            if original is not None:
                written[number] = original
            try:
                values.append(self._value(row, place, field, text, may_be_stored=original is not None))
            except Undecided:
                undecided = True
            except ValueError as error:
                reason = f"{_shown(text) if text else f'The cell for {field.property}'} {error}."
                problems.append(Problem(row.line, field.property, reason))
                if isinstance(error, Doubt) and not field.key:
                    written[number], doubts[number] = row.cells[place], reason
                    values.append(None)
        if undecided:
            self._undecided.write(msgspec.json.encode(row) + b"\n")
        elif len(problems) > len(doubts):
            self.report.reject(*problems)
        else:
            self.has_altered_cells |= bool(written)
            notes = (msgspec.json.encode(each).decode() if each else None for each in (written, doubts))
            self._accepted.write(
                "\t".join(map(_copy_field, (str(row.line), *notes, *values))).encode() + b"\n"
            )

    def _value(
        self, row: SheetRow, place: int, field: Field, text: str | None, *, may_be_stored: bool
    ) -> str | None:
        if place in row.faults:
            raise ValueError(row.faults[place])
        # Whether a blank text may be NULL is left to the table, which may hold just that text.
        if text is None and may_be_stored and not field.key:
            return None
        is_literal = place in row.literal and field.column.kind in TEXT_KINDS
        if text and not is_literal:
            if place not in row.quoted:
                refuse_error(text)
            if stands_for_null(text, field, self._notation, quoted=place in row.quoted):
                text = None
        return read_cell(text, field, self._notation, exact=place in row.exact)


@asynccontextmanager
async def read_sheet(
    upload: AsyncIterator[bytes], charset: str, layout: Layout, turn: asyncio.Lock
) -> AsyncIterator[Sheet]:
    """Reads the upload to its end. A sheet that cannot be read at all raises a `Rejection`.

    A workbook is opened only in its `turn`, since each takes a process.
    """
    opening = b""
    while len(opening) < len(OPENINGS[0]) and (chunk := await anext(upload, None)) is not None:
        opening += chunk

    async def whole() -> AsyncIterator[bytes]:
        yield opening
        async for chunk in upload:
            yield chunk

    with SpooledTemporaryFile(_MEMORY_BYTES) as accepted, SpooledTemporaryFile(_MEMORY_BYTES) as undecided:
        async with AsyncExitStack() as reading:
            if opening.startswith(OPENINGS):
                header, rows = await reading.enter_async_context(open_workbook(whole(), layout, turn))
            else:
                header, rows = await open_csv(whole(), charset, layout)
            sheet = Sheet(header, layout, accepted, undecided)
            await sheet.fill(rows)
        yield sheet


def _text_of(row: SheetRow, place: int, field: Field) -> tuple[str | None, str | None]:
    """Returns the cell's text, `None` if it is empty, and the text as written if that differs."""
    text, original = row.cells[place] or None, None
    if not _is_text(field):
        return unguarded(text) if text and field.column.kind == "array" else text, None
    if place in row.untrimmed:
        if place in row.literal and (
            field.column.kind in ("text", "enum") or _WORDS.search(field.column.type)
        ):
            text = row.untrimmed[place]
        else:
            original = row.untrimmed[place]
    if text and place not in row.literal and (kept := _KEPT_AS_TEXT.fullmatch(text)):
        return kept[1], original or text
    if text and text != (meant := unguarded(text)):
        # A key in quotes is an export's, and must not lead to a row whose key has the apostrophe.
        return meant, None if field.key and place in row.literal else original or text
    return text, original


def _is_text(field: Field) -> bool:
    return field.column.kind in TEXT_KINDS


def _misfit(cells: list[str], width: int) -> str | None:
    if len(cells) >= width and not any(cells[width:]):
        return None
    remedy = "Give every column a cell" if len(cells) < width else "Quote any cell that holds a separator"
    return f"The row has {len(cells)} cell{'s' * (len(cells) > 1)} and the header {width}. {remedy}."


def _copy_field(value: str | None) -> str:
    if value is None:
        return r"\N"
    return value.replace("\\", r"\\").replace("\t", r"\t").replace("\n", r"\n").replace("\r", r"\r")


def _shown(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")
