"""Finding the row that names the columns, and with it the separator."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence

from msgspec import Struct

from wakeline.entities import Field
from wakeline.protocol import InvalidInput

HEAD_LINES = 50
HEAD_CHARACTERS = 64 * 1024
"""The header is looked for among so many lines, and so many characters."""

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^\w"\r\n ])"?[,;\s]*', re.IGNORECASE)


class Layout(Struct, frozen=True, kw_only=True):
    """What a route makes of a sheet's columns."""

    taken: tuple[Field, ...]
    """The sheet may have these, and must have those of the key that have no default."""
    refused: tuple[Field, ...] = ()
    overridden: tuple[Field, ...] = ()
    """The path gives their values."""


class Header(Struct, frozen=True):
    line: int
    separator: str
    names: list[str]
    columns: dict[int, Field]
    """By place in the row."""
    unknown: list[str]
    quoted: bool
    """Then the sheet was saved with quotes around all text, and they say nothing about a cell."""


def _simplified(name: str) -> str:
    """`productID`, `Product ID` and `product_id` are the same name."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def find_header(lines: Sequence[str], layout: Layout, *, is_cut: bool) -> Header:
    """The header is the first of the rows that name the most columns. A last line that `is_cut` is none."""
    if not (is_cut or any(line.strip() for line in lines)):
        raise InvalidInput(f"The sheet is empty. {_expected(layout)}")
    if "\0" in lines[0]:
        raise InvalidInput('The upload is not CSV text. Save the sheet as "CSV UTF-8" and send that file.')
    known = {_simplified(name) for name, column in _names(layout) if column not in layout.refused}
    candidates = _candidates(lines[:-1] or [""] if is_cut else lines)
    line, separator, names = max(candidates, key=lambda row: len(known & set(map(_simplified, row[2]))))
    if known.isdisjoint(map(_simplified, names)):
        where = f"the first {HEAD_LINES} lines, or {HEAD_CHARACTERS:,} characters"
        raise InvalidInput(f"There is no header within {where}. {_expected(layout)}")
    while not names[-1]:
        names.pop()
    return Header(
        line, separator, names, *_place(names, line, layout), lines[line - 1].lstrip().startswith('"')
    )


def _names(layout: Layout) -> Iterator[tuple[str, Field]]:
    """A key of one column is known both by its own name and as `id`."""
    every = (*layout.taken, *layout.overridden, *layout.refused)
    if len(key := [column for column in every if column.key]) == 1:
        yield from (("id", key[0]), (key[0].column.name, key[0]))
    yield from ((column.property, column) for column in every)


def _candidates(lines: Sequence[str]) -> Iterator[tuple[int, str, list[str]]]:
    declared = _SEPARATOR_LINE.fullmatch(lines[0])
    for start in range(min(len(lines), HEAD_LINES)):
        for separator in declared[1] if declared else _SEPARATORS:
            try:
                cells = next(csv.reader(lines[start:], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                cells = []
            yield start + 1, separator, [cell.strip() for cell in cells]


def _place(names: list[str], line: int, layout: Layout) -> tuple[dict[int, Field], list[str]]:
    exact = dict(_names(layout))
    alike: dict[str, list[Field]] = {}
    for name, column in exact.items():
        if column not in alike.setdefault(_simplified(name), []):
            alike[_simplified(name)].append(column)

    places: dict[Field, int] = {}
    unknown = []
    for place, name in enumerate(names):
        if not name:
            continue
        match [exact[name]] if name in exact else alike.get(_simplified(name), []):
            case []:
                unknown.append(name)
            case [column] if column in layout.refused:
                raise _mistake(line, name, f"this route does not take the column {name!r}. Remove it")
            case [column] if column in places:
                raise _mistake(line, name, f"two columns are {column.property}. Remove one of them")
            case [column]:
                places[column] = place
            case several:
                choices = " or ".join(column.property for column in several)
                raise _mistake(line, name, f"{name!r} could be {choices}. Write the name exactly")
    for column in layout.taken:
        # A key under a name that is not known must not make a new row of every old one.
        if column.key and column not in places and (unknown or not column.column.has_default):
            reason = f"the header lacks {column.property}, which tells rows apart. Add that column"
            if column.column.has_default:
                reason += f". If every row is new, remove the column {unknown[0]!r} instead"
            raise _mistake(line, column.property, reason)
    if not (taken := {place: column for column, place in places.items() if column in layout.taken}):
        raise InvalidInput(f"Line {line} names no column that this route takes. {_expected(layout)}")
    return taken, unknown


def _mistake(line: int, column: str, reason: str) -> InvalidInput:
    return InvalidInput(f"Line {line}: {reason}.", details={"line": line, "column": column})


def _expected(layout: Layout) -> str:
    names = ", ".join(column.property for column in layout.taken)
    return f"Begin it with a row that names its columns, out of: {names}."
