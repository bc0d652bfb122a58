"""The rows of a CSV sheet, while it uploads."""

import asyncio
import codecs
import csv
import io
import re
from collections.abc import AsyncIterator, Iterator, Sequence

from wakeline.imports.sheets.header import HEAD_CHARACTERS, HEAD_LINES, Header, Layout, find_header
from wakeline.imports.sheets.rows import ROW_CHARACTERS, SheetRow, check_length, too_long
from wakeline.protocol import InvalidInput, UnsupportedMediaType

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^\w"\r\n ])"?[,;\s]*', re.IGNORECASE)
_SAVE = 'Save the sheet as "CSV UTF-8" and send that file'
# Python also lists codecs for host names and source code as text encodings.
_NOT_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")
_SLICE_BYTES = 16 * 1024


async def open_csv(
    upload: AsyncIterator[bytes], charset: str, layout: Layout
) -> tuple[Header, AsyncIterator[list[SheetRow]]]:
    """The header, and in batches the rows from there on."""
    # The module has one limit for the whole process, so a host's higher one is left as it is.
    csv.field_size_limit(max(csv.field_size_limit(), ROW_CHARACTERS))
    text = _decoded(upload, charset)
    head, breaks, is_cut = io.StringIO(newline=""), 0, False
    async for piece in text:
        head.write(piece)
        breaks += piece.count("\n")
        if is_cut := breaks > HEAD_LINES or head.tell() > HEAD_CHARACTERS:
            break
    head.seek(0)
    lines = head.readlines() or [""]
    if "\0" in lines[0]:
        raise InvalidInput(f"The upload is not CSV text. {_SAVE}.")
    # The last line of what was cut may be half a line.
    candidates = list(_candidates(lines[:-1] or [""] if is_cut else lines))
    header, place = find_header([row for row, _ in candidates], layout, has_more=is_cut)

    async def batches() -> AsyncIterator[list[SheetRow]]:
        opening = lines[header.line - 1 :]
        parser = _Parser(header.line, candidates[place][1], all_quoted=opening[0].lstrip().startswith('"'))
        yield parser.feed("".join(opening))
        async for piece in text:
            yield parser.feed(piece)
        yield parser.finish()

    return header, batches()


def _candidates(lines: Sequence[str]) -> Iterator[tuple[SheetRow, str]]:
    """Each of the first lines, as each separator would divide it."""
    declared = _SEPARATOR_LINE.fullmatch(lines[0])
    for start in range(min(len(lines), HEAD_LINES)):
        for separator in declared[1] if declared else _SEPARATORS:
            try:
                cells = next(csv.reader(lines[start:], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                cells = []
            yield SheetRow(start + 1, [cell.strip() for cell in cells]), separator


class _Parser:
    """`csv.reader` cannot wait for more text, so the last row is held back and read again with the next."""

    def __init__(self, line: int, separator: str, *, all_quoted: bool) -> None:
        """Where the header is in quotes, the program quoted all text, and quotes say nothing about a cell."""
        self._line = line
        self._separator = separator
        self._all_quoted = all_quoted
        self._held = io.StringIO(newline="")
        self._enough = 0

    def feed(self, text: str) -> list[SheetRow]:
        self._held.write(text)
        # Waiting until the text has doubled keeps a long row that trickles in from costing quadratic time.
        return list(self._read(final=False)) if self._held.tell() >= self._enough else []

    def finish(self) -> list[SheetRow]:
        return list(self._read(final=True))

    def _read(self, *, final: bool) -> Iterator[SheetRow]:
        self._held.seek(0)
        lines = self._held.readlines()
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        done = 0
        try:
            for row in reader:
                if reader.line_num == len(lines) and not final:
                    break
                text = "".join(lines[done : reader.line_num])
                check_length(self._line + done, len(text))
                yield self._row(self._line + done, text, row)
                done = reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_long(self._line + done) from None
            if final or reader.line_num < len(lines):
                raise _unreadable(self._line + done, error) from None
        self._line += done
        self._held = io.StringIO(newline="")
        held = self._held.write("".join(lines[done:]))
        check_length(self._line, held)
        self._enough = min(2 * held, ROW_CHARACTERS + 1)

    def _row(self, line: int, text: str, read: list[str]) -> SheetRow:
        """`csv.reader` does not tell which cells were quoted, so this walks the text beside its cells."""
        row = SheetRow(line, [cell.strip() for cell in read])
        if self._separator.join(row.cells) == text.rstrip("\r\n"):
            return row
        at = 0
        for place, cell in enumerate(read):
            start = at
            while text.startswith(" ", at):
                at += 1
            if quoted := text.startswith('"', at):
                at += len(cell) + cell.count('"') + 2
                (row.quoted if self._all_quoted else row.literal).add(place)
            else:
                at += len(cell)
                cell = text[start:at]
            if cell != row.cells[place] or (quoted and not cell):
                row.untrimmed[place] = cell
            at += len(self._separator)
        return row


def _unreadable(line: int, error: csv.Error) -> InvalidInput:
    """After a broken quote there is no telling where the next row begins, so the whole sheet is refused."""
    return InvalidInput(
        f"Line {line}: the row cannot be read ({error}). A cell that begins with a quote "
        'must end with one, and a quote inside it is written twice: "a 12"" pan".',
        details={"line": line},
    )


async def _decoded(stream: AsyncIterator[bytes], charset: str) -> AsyncIterator[str]:
    """Pieces of text, none empty, without a byte-order mark."""
    decoder = _decoder(charset)
    lines, begun = 0, False
    async for data, final in _slices(stream):
        try:
            text = decoder.decode(data, final)
        except UnicodeError as error:
            read = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line = lines + read.count(b"\n") + 1
            raise InvalidInput(
                f"Line {line} is not {charset} text. {_SAVE}, or name its encoding, "
                "as in content-type: text/csv; charset=windows-1252."
            ) from None
        if text and not begun:
            text, begun = text.removeprefix("\ufeff"), True
        lines += text.count("\n")
        if text:
            yield text


def _decoder(charset: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(charset)
        if codecs.lookup(charset).name not in _NOT_CHARSETS:
            return codecs.getincrementaldecoder(charset)()
    except (LookupError, ValueError):
        pass
    raise UnsupportedMediaType(f"The charset {charset!r} is not known. {_SAVE} with charset=utf-8.")


async def _slices(stream: AsyncIterator[bytes]) -> AsyncIterator[tuple[bytes, bool]]:
    """Each with whether it is the last."""
    async for chunk in stream:
        for start in range(0, len(chunk), _SLICE_BYTES):
            yield chunk[start : start + _SLICE_BYTES], False
            await asyncio.sleep(0)  # A fast upload never has to wait, and would keep the loop to itself.
    yield b"", True
