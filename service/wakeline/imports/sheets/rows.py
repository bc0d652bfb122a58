"""The rows of a sheet, while it uploads."""

import csv
import io
from collections.abc import AsyncIterator, Iterator

from msgspec import Struct

from wakeline.imports.sheets.header import HEAD_CHARACTERS, HEAD_LINES, Header, Layout, find_header
from wakeline.protocol import InvalidInput, TooLarge

_ROW_CHARACTERS = 1024 * 1024


class Row(Struct, frozen=True, array_like=True):
    line: int
    """On which it begins."""
    cells: list[str]
    """Without the spaces around them."""
    written: dict[int, tuple[str, bool]]
    """By place, the cells that had such spaces or were `""`: each as written, and whether in quotes."""


async def open_rows(text: AsyncIterator[str], layout: Layout) -> tuple[Header, AsyncIterator[list[Row]]]:
    """The header, and in batches each row below it that is not blank."""
    head, breaks, is_cut = io.StringIO(newline=""), 0, False
    async for piece in text:
        head.write(piece)
        breaks += piece.count("\n")
        if is_cut := breaks > HEAD_LINES or head.tell() > HEAD_CHARACTERS:
            break
    head.seek(0)
    lines = head.readlines()
    header = find_header(lines, layout, is_cut=is_cut)

    async def batches() -> AsyncIterator[list[Row]]:
        parser = _Parser(header)
        yield parser.feed("".join(lines[header.line - 1 :]))
        async for piece in text:
            yield parser.feed(piece)
        yield parser.finish()

    return header, batches()


class _Parser:
    """`csv.reader` cannot wait for more text, so the last row is held back and read again with the next."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._line = header.line
        self._held = io.StringIO(newline="")
        self._enough = 0

    def feed(self, text: str) -> list[Row]:
        self._held.write(text)
        # Waiting until the text has doubled keeps a long row that trickles in from costing quadratic time.
        return list(self._read(final=False)) if self._held.tell() >= self._enough else []

    def finish(self) -> list[Row]:
        return list(self._read(final=True))

    def _read(self, *, final: bool) -> Iterator[Row]:
        self._held.seek(0)
        lines = self._held.readlines()
        names = self._header.names
        reader = csv.reader(lines, delimiter=self._header.separator, skipinitialspace=True, strict=True)
        done = 0
        try:
            for row in reader:
                if reader.line_num == len(lines) and not final:
                    break
                cells, text = [cell.strip() for cell in row], "".join(lines[done : reader.line_num])
                _check_length(self._line + done, len(text))
                # The header comes again where sheets were joined, or printed in pages.
                if any(cells) and cells[: len(names)] != names:
                    yield Row(self._line + done, cells, _as_written(text, row, cells, self._header.separator))
                done = reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise _too_long(self._line + done, "a cell", csv.field_size_limit()) from None
            if final or reader.line_num < len(lines):
                raise _unreadable(self._line + done, error) from None
        self._line += done
        self._held = io.StringIO(newline="")
        held = self._held.write("".join(lines[done:]))
        _check_length(self._line, held)
        self._enough = min(2 * held, _ROW_CHARACTERS + 1)


def _as_written(text: str, row: list[str], cells: list[str], separator: str) -> dict[int, tuple[str, bool]]:
    """`csv.reader` does not tell which cells were quoted, so this walks the row's text beside its cells."""
    written: dict[int, tuple[str, bool]] = {}
    if separator.join(cells) == text.rstrip("\r\n"):
        return written
    at = 0
    for place, cell in enumerate(row):
        start = at
        while text.startswith(" ", at):
            at += 1
        if quoted := text.startswith('"', at):
            at += len(cell) + cell.count('"') + 2
        else:
            at += len(cell)
            cell = text[start:at]
        if cell != cells[place] or (quoted and not cell):
            written[place] = cell, quoted
        at += len(separator)
    return written


def _check_length(line: int, characters: int) -> None:
    if characters > _ROW_CHARACTERS:
        raise _too_long(line, "a row", _ROW_CHARACTERS)


def _too_long(line: int, what: str, limit: int) -> TooLarge:
    return TooLarge(
        f"Line {line}: {what} may hold {limit:,} characters, and this one is longer. "
        "If it should be short, look there for a quote that is not closed.",
        details={"line": line},
    )


def _unreadable(line: int, error: csv.Error) -> InvalidInput:
    """After a broken quote there is no telling where the next row begins, so the whole sheet is refused."""
    return InvalidInput(
        f"Line {line}: the row cannot be read ({error}). A cell that begins with a quote "
        'must end with one, and a quote inside it is written twice: "a 12"" pan".',
        details={"line": line},
    )
