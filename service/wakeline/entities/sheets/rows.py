"""The rows of a sheet, while it uploads."""

import csv
import io
from collections.abc import AsyncIterator, Iterator
from typing import TypeAlias

from wakeline.entities.sheets.header import HEAD_LINES, Header, Layout, find_header
from wakeline.protocol import InvalidInput, TooLarge

Row: TypeAlias = tuple[int, list[str]]
"""The line on which it begins, and its cells."""

_HEAD_CHARACTERS = 64 * 1024
_ROW_CHARACTERS = 1024 * 1024


async def open_rows(text: AsyncIterator[str], layout: Layout) -> tuple[Header, AsyncIterator[list[Row]]]:
    """The header, and in batches each row below it that is not blank."""
    head, breaks = io.StringIO(newline=""), 0
    async for piece in text:
        head.write(piece)
        breaks += piece.count("\n")
        if breaks > HEAD_LINES or head.tell() > _HEAD_CHARACTERS:
            break
    head.seek(0)
    lines = head.readlines()
    header = find_header(lines, layout)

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
                cells = [cell.strip() for cell in row]
                # The header comes again where sheets were joined, or printed in pages.
                if any(cells) and cells[: len(names)] != names:
                    yield self._line + done, cells
                done = reader.line_num
        except csv.Error as error:
            if final or reader.line_num < len(lines):
                raise _unreadable(self._line + done, error) from None
        self._line += done
        self._held = io.StringIO(newline="")
        held = self._held.write("".join(lines[done:]))
        if held > _ROW_CHARACTERS:
            raise TooLarge(f"Line {self._line}: the row is longer than {_ROW_CHARACTERS:,} characters.")
        self._enough = min(2 * held, _ROW_CHARACTERS + 1)


def _unreadable(line: int, error: csv.Error) -> InvalidInput:
    """After a broken quote there is no telling where the next row begins, so the whole sheet is refused."""
    return InvalidInput(
        f"Line {line}: the row cannot be read ({error}). A cell that begins with a quote "
        'must end with one, and a quote inside it is written twice: "a 12"" pan".',
        details={"line": line},
    )
