"""A row of a sheet, whichever kind of file it came from."""

from msgspec import Struct

from wakeline.protocol import TooLarge

ROW_CHARACTERS = 1024 * 1024


class SheetRow(Struct, frozen=True, array_like=True):
    """All but `line` and `cells` are by a cell's place in the row."""

    line: int
    """On which it begins."""
    cells: list[str]
    """Without the spaces around them."""
    untrimmed: dict[int, str] = {}
    """The cells that had such spaces or were `""`, as they were written."""
    literal: set[int] = set()
    """Those that were marked as text, as by quotes."""
    quoted: set[int] = set()
    """Those in quotes, in a sheet that quotes all of its text."""
    exact: set[int] = set()
    """A workbook's numbers, whose decimal mark is always a point."""
    faults: dict[int, str] = {}
    """Why a workbook's cell has no value."""
    shown: dict[int, str] = {}
    """A workbook's numbers as their formats show them, for a column of texts. 7 may be `A-007`."""


def check_length(line: int, characters: int) -> None:
    if characters > ROW_CHARACTERS:
        raise too_long(line)


def too_long(line: int) -> TooLarge:
    return TooLarge(
        f"Line {line}: a row may hold {ROW_CHARACTERS:,} characters, and this one is longer. "
        "If it should be short, look there for a quote that is not closed.",
        details={"line": line},
    )
