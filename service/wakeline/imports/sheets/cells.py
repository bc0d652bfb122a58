"""One cell as the text that Postgres reads into its column."""

import re
import unicodedata
from datetime import UTC, time
from decimal import Decimal

from wakeline.entities import Field, fit_number, fit_places
from wakeline.imports.sheets.currencies import Money
from wakeline.imports.sheets.dates import read_moment
from wakeline.imports.sheets.notation import Doubt, Notation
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
_NULL_WORDS = frozenset(
    ("NULL", "null", "Null", "\\N", "(null)", "(NULL)", "[null]", "[NULL]", "<null>", "<NULL>")
)
_WORDLESS_TYPES = re.compile(r"time.*|interval|money|inet|cidr|macaddr8?|bit.*|.*range|point|oid")
# Postgres prints these. People and pandas mean something else by them.
_RARELY_MEANT = re.compile(r"NaN|\d{4,}-\d\d-\d\d.* BC|\d{5,}-\d\d-\d\d.*")
# What a spreadsheet saves for a failed formula, in English and German, or for a column that is too narrow.
_ERROR = re.compile(r"#(N/A|NV|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR|BEZUG|WERT|ZAHL)!|#{4,})")


def refuse_error(text: str) -> None:
    if _ERROR.fullmatch(text):
        raise Doubt("is an error of the spreadsheet's. Mend that cell, or put it in quotes if it is meant")


def stands_for_null(text: str, field: Field, notation: Notation, *, quoted: bool) -> bool:
    """Whether it is how a database's export writes NULL. Raises `Doubt` or `Undecided` if it may be a text.

    The word in a column of dates or numbers shows what the sheet means by it in a column of texts.
    """
    if text not in _NULL_WORDS:
        return False
    column, subject = field.column, f"NULL as {text}, quoted: {quoted}"
    if text in column.labels or (column.kind == "json" and text == "null"):
        return False
    if column.kind not in ("text", "other") or _WORDLESS_TYPES.fullmatch(column.type):
        notation.note(subject, "yes")
        return True
    if notation.settled(subject):
        return True
    if quoted or text == "Null":  # That is also a surname.
        return False
    raise Doubt(
        f'could be no value or a text. Leave the cell empty, or write "{text}" in quotes '
        "(in a workbook, format the cell as text)"
    )


def read_cell(text: str | None, field: Field, notation: Notation, *, exact: bool = False) -> str | None:
    """`None` is NULL. Raises `ValueError` with what is wrong with the text, or `Undecided`."""
    column = field.column
    if text is None:
        if not (column.nullable or (field.key and column.has_default)):
            raise ValueError("is empty. Fill it in")
        return None
    if "\0" in text:
        raise ValueError("holds a NUL character, which Postgres cannot store. Remove it")
    is_code = field.key or column.kind in ("integer", "bigint", "text")
    if is_code and ("E+" in text if exact else _SHORTENED.fullmatch(text)):
        raise Doubt("has lost digits to the spreadsheet. Format the column as text and save it again")
    match column.kind:
        case "decimal" | "float" | "date" | "timestamp" | "timestamptz" if text in _INFINITIES:
            return text
        case "decimal" | "float" | "date" | "timestamp" | "timestamptz" if _RARELY_MEANT.fullmatch(text):
            raise Doubt("is not a number" if text == "NaN" else "is not a date from the year 1 to 9999")
        case "integer" | "bigint" | "decimal" | "float":
            return fit_number(read_number(text, field, notation, exact=exact), column)
        case "other" if column.type == "money":
            amount = text.replace(notation.money.sign, "", 1) if notation.money.is_signed(text) else text
            return _as_money(read_number(amount.strip(), field, notation, exact=exact), notation.money)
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


def _as_money(amount: Decimal, money: Money) -> str:
    """Postgres skips whatever its locale separates thousands with, so it would read 10,90 as 1090."""
    return format(Decimal(fit_places(amount, money.places)), "f").replace(".", money.mark)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()
