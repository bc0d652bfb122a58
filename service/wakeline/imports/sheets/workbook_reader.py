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
_MASK = re.compile(r"[0 ()-]+")  # As for postcodes and phone numbers, whose leading zeros count.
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
    untrimmed, literal, exact, faults = {}, [], [], {}
    for place, cell in enumerate(cells):
        text = _text(cell)
        if cell.data_type == "e":
            faults[place] = "is an error of the spreadsheet's. Mend that cell"
        elif hasattr(cell, "parent") and formulas.lacks_result(cell, line, place):
            text, faults[place] = "", _NOT_WORKED_OUT
        elif text and cell.data_type == "n":
            exact.append(place)
        elif text != text.strip():
            untrimmed[place] = text
        elif text and (cell.number_format == "@" or cell.style_array.quotePrefix):
            literal.append(place)
        texts.append(text.strip())
    return [line, texts, untrimmed, literal, [], exact, faults]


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
    mask = format.replace("\\", "").replace('"', "")
    if _MASK.fullmatch(mask) and number >= 0 and number == int(number):
        digits = list(f"{int(number):0{mask.count('0')}}")
        filled = "".join(digits.pop() if each == "0" else each for each in reversed(mask))
        return "".join(digits) + filled[::-1]
    return f"{number:f} {unit}".rstrip()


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
        most_characters -= len(cells) + sum(map(len, row[1]))
        if most_characters < 0 or line > _LAST_LINE:
            raise MemoryError
        if any(row[1]) or row[-1]:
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
