"""A program that reads a workbook, and prints each row of its first sheet as a `SheetRow` in JSON.

Its argument is the most characters that the sheet may hold. It imports nothing of Wakeline, to start quickly.
"""

import json
import re
import sys
import zipfile
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import IO, Any

_TOO_LARGE, _DAMAGED = 3, 4
_MEMORY_BYTES = 512 * 2**20
_LAST_LINE = 1_048_576
_DIGITS = 15  # A spreadsheet keeps no more.
_LITERALS = re.compile(r'\[\$([^-\]]*)[^\]]*\]|"([^"]*)"|\\(.)|\[[^\]]*\]|[_*].|([$£¥€%])')
_PIECES = re.compile(r'\[[^\]]*\]|[_*].|"([^"]*)"|\\(.)|([ ()+/-])|(.)')
_UP_TO = re.compile(r"\[<=(\d+)\]([^;]*);(.*)")  # As for phone numbers of two lengths.
_DECIMALS = re.compile(r"0\.(0+)")
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")
_NOT_WORKED_OUT = "is a formula with no result. Open the workbook in a spreadsheet and save it again"


class _Formulas:
    """Tells which cells are formulas. That takes a second reading, begun only if a cell is in doubt."""

    def __init__(self, file: IO[bytes]) -> None:
        self._rows = enumerate(_rows(file, results=False), 1)
        self._line = 0
        self._cells: Any = ()
        # Programs that cannot calculate store 0 as each result, and ask the spreadsheet to do it.
        with zipfile.ZipFile(file) as archive:
            book = next(name for name in archive.namelist() if name.startswith("xl/workbook"))
            self._zero_is_no_result = bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(book)))

    def lacks_result(self, cell: Any, line: int, place: int) -> bool:
        if cell.data_type != "n" or not (cell.value is None or (cell.value == 0 and self._zero_is_no_result)):
            return False
        while self._line < line:
            self._line, self._cells = next(self._rows)
        return bool(self._cells[place].data_type == "f")


def _rows(file: IO[bytes], *, results: bool) -> Iterator[Any]:
    import openpyxl

    book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
    sheet: Any = next(sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the sheet short.
    yield from sheet.iter_rows()


def _row(line: int, cells: Any, formulas: _Formulas) -> list[Any]:
    texts: list[str] = []
    untrimmed, literal, exact, faults, shown = {}, [], [], {}, {}
    for place, cell in enumerate(cells):
        text = _text(cell)
        if cell.data_type == "e":
            faults[place] = "is an error of the spreadsheet's. Mend that cell"
        elif hasattr(cell, "parent") and formulas.lacks_result(cell, line, place):
            text, faults[place] = "", _NOT_WORKED_OUT
        elif text and cell.data_type == "n":
            exact.append(place)
            if (code := _as_shown(cell.value, cell.number_format)) not in (None, text):
                shown[place] = code
        elif text != text.strip():
            untrimmed[place] = text
        elif text and (cell.number_format == "@" or cell.style_array.quotePrefix):
            literal.append(place)
        texts.append(text.strip())
    return [line, texts, untrimmed, literal, [], exact, faults, shown]


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case str():
            return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _number(value: float, format: str) -> str:
    """With all of its digits, and with what its format adds to its meaning."""
    number = Decimal(f"{value:.{_DIGITS}g}")
    if number.adjusted() >= _DIGITS:
        return f"{number:E}"  # The exponent tells that it may have lost digits.
    if (unit := _unit(format)) == "%":
        return f"{number.scaleb(2):f}%"
    return f"{number:f} {unit}".rstrip()


def _as_shown(value: float, format: str) -> str | None:
    """A number that stands for a code, in a format such as `00000` or `"SKU-"000`. `None` for any other."""
    if format == "General" or not 0 <= value < 10**_DIGITS:
        return None
    if decimals := _DECIMALS.fullmatch(format):
        return text if float(text := f"{value:.{len(decimals[1])}f}") == value else None
    if two := _UP_TO.fullmatch(format):
        format = two[2] if value <= int(two[1]) else two[3]
    pieces = _PIECES.findall(format.partition(";")[0])
    marks = "".join(mark for *_, mark in pieces)
    if not marks or marks.strip("0#") or value != int(value):
        return None
    digits, left, shown = list(f"{int(value):0{len(marks.lstrip('#'))}}"), len(marks), ""
    for *texts, mark in reversed(pieces):
        if mark:
            left -= 1
            start = -1 if left else 0  # The first mark takes all the digits that are left.
            texts, digits[start:] = digits[start:], []
        shown = "".join(texts) + shown
    return shown.strip()


@cache
def _unit(format: str) -> str:
    """The currency, the percent sign or the other unit that a format shows beside a positive number."""
    pieces = ("".join(found) for found in _LITERALS.findall(format.partition(";")[0]))
    return "".join(pieces).strip(" \xa0()+-,.'")


def _main(most_characters: int) -> None:
    file = sys.stdin.buffer
    formulas = _Formulas(file)
    for line, cells in enumerate(_rows(file, results=True), 1):
        row = _row(line, cells, formulas)
        # One long text may be shared by every cell, and one cell far to the right makes a wide row.
        most_characters -= len(cells) + sum(map(len, (*row[1], *row[7].values())))
        if most_characters < 0 or line > _LAST_LINE:
            raise MemoryError
        if any(row[1]) or row[6]:
            sys.stdout.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    # openpyxl would load these where they are installed, and numpy alone reserves more than the limit.
    sys.modules.update(dict.fromkeys(("numpy", "pandas", "PIL")))  # type: ignore[arg-type]
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    try:
        _main(int(sys.argv[1]))
    except MemoryError:
        sys.exit(_TOO_LARGE)
    except ImportError:
        raise
    except Exception:  # openpyxl lets through whatever a malformed part happens to raise.
        sys.exit(_DAMAGED)
