"""One cell as the text that Postgres reads into its column."""

import re
import unicodedata
from datetime import UTC, time

from wakeline.entities import Field, fit_number
from wakeline.imports.sheets.dates import read_moment
from wakeline.imports.sheets.notation import Notation
from wakeline.imports.sheets.numbers import read_number

_BOOLEANS = {
    **dict.fromkeys(
        ("true", "t", "yes", "y", "on", "1", "wahr", "ja", "vrai", "oui", "verdadero", "sí"), "t"
    ),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "falsch", "nein", "faux", "non", "falso"), "f"),
}
_INFINITIES = ("Infinity", "-Infinity", "infinity", "-infinity")
_ZERO_FRACTION = re.compile(r"(?<=^[01])[.,]00?$")
# A spreadsheet saves a long code such as 4006381333931 as it shows it: 4.00638E+12.
_SHORTENED = re.compile(r"[0-9][.,][0-9]{1,5}E\+1[1-9]")


def read_cell(text: str | None, field: Field, notation: Notation) -> str | None:
    """`None` is NULL. Raises `ValueError` with what is wrong with the text, or `Undecided`."""
    column = field.column
    if text is None:
        if not (column.nullable or (field.key and column.has_default)):
            raise ValueError("is empty. Fill it in")
        return None
    if "\0" in text:
        raise ValueError("holds a NUL character, which Postgres cannot store. Remove it")
    if (field.key or column.kind in ("integer", "bigint")) and _SHORTENED.fullmatch(text):
        raise ValueError("has lost digits to the spreadsheet. Format the column as text and save it again")
    match column.kind:
        case "decimal" | "float" | "date" | "timestamp" | "timestamptz" if text in _INFINITIES:
            return text
        case "integer" | "bigint" | "decimal" | "float":
            return fit_number(read_number(text, field, notation), column)
        case "boolean":
            word = _ZERO_FRACTION.sub("", _folded(text))
            if word not in _BOOLEANS:
                raise ValueError("is neither true nor false. Write true or false, yes or no, 1 or 0")
            return _BOOLEANS[word]
        case "date":
            moment = read_moment(text, notation)
            if moment.time() != time():
                raise ValueError(f"has a time of day, and the column keeps none. Write {moment.date()}")
            return moment.date().isoformat()
        case "timestamp" | "timestamptz":
            return read_moment(text, notation).astimezone(UTC).isoformat()
        case "enum" if text not in column.labels:
            alike = [label for label in column.labels if _folded(label) == _folded(text)]
            if len(alike) != 1:
                raise ValueError(f"is not one of {', '.join(column.labels)}")
            return alike[0]
        case _:
            return text


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()
