"""Numbers as people write them."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct

from wakeline.changelog import Column
from wakeline.entities import Field
from wakeline.imports.sheets.currencies import SIGN, is_same_currency
from wakeline.imports.sheets.notation import Doubt, Notation

NUMBER_KINDS = ("integer", "bigint", "decimal", "float")

_PLAIN = re.compile(r"-?[0-9]+(\.[0-9][0-9]?)?")
_SIGNED = re.compile(r"\+?(?P<plus>[^-()].*(?<!-))|-(?P<before>.+)|(?P<after>.+)-|\((?P<bracketed>.+)\)")
_MAGNITUDES = {
    mark: re.compile(
        rf"(?=[{mark}]?[0-9])"
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{other} '’])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*)"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?(?P<exponent>[eE][-+]?[0-9]{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}
_CURRENCY = re.compile(rf"^([-−+(]?)({SIGN})\s*|\s?({SIGN})([-)]?)$")


class Spelling(Struct, frozen=True):
    readings: dict[str, Decimal]
    """The number under each decimal mark with which the text is well formed."""
    currency: str = ""


def read_number(text: str, field: Field, notation: Notation, *, exact: bool = False) -> Decimal:
    """An `exact` one has a point for its mark. Raises `ValueError` with what is wrong and how to mend it."""
    spelling = spelling_of(text)
    readings, sign = spelling.readings, spelling.currency
    if not readings or (sign and field.key):
        raise ValueError("is not a number. Write digits alone, without a unit, as in 1234.5")
    subject, currency = "currency of " + field.property, notation.currencies.get(field.property)
    notation.note(subject, sign)
    number = readings["."] if exact and "." in readings else _choose(readings, field, notation)
    if sign and currency and not is_same_currency(sign, currency):
        raise ValueError(f"is in {sign}, and {field.property} is in {currency}. Convert it")
    if sign and not currency and not notation.settled(subject):
        raise ValueError(f"is in {sign}, and other rows are not. Give all of them one sign, or none")
    return number


def _choose(readings: dict[str, Decimal], field: Field, notation: Notation) -> Decimal:
    if len(readings) == 1:
        [(mark, number)] = readings.items()
        notation.note("decimal mark", mark)
        return number
    if readings["."] == readings[","]:
        return readings["."]
    (_, fraction), (mark, whole) = sorted(readings.items(), key=lambda reading: abs(reading[1]))
    if fraction != int(fraction) and _takes_no_fraction(field.column, notation):
        # Weaker than a mark that is seen: beside 18.50, 4.321 is a fraction in the wrong column.
        notation.note("decimal mark that the types ask for", mark)
    if decided := notation.settled("decimal mark", "decimal mark that the types ask for"):
        return readings[decided]
    raise Doubt(f"could be a fraction or have a thousands separator. Write {fraction}0 or {whole}")


def _takes_no_fraction(column: Column, notation: Notation) -> bool:
    if column.type == "money":
        return notation.money.places == 0
    return column.kind in ("integer", "bigint") or column.declared_type.endswith(",0)")


@lru_cache(maxsize=64)  # Each cell is asked for twice: for its value, and for its column's sum.
def spelling_of(text: str) -> Spelling:
    if plain := _PLAIN.fullmatch(text):
        number = Decimal(text)
        return Spelling({".": number} if plain[1] else {".": number, ",": number})
    if (readings := _readings(text)) or not (found := _CURRENCY.search(text)):
        return Spelling(readings)
    return Spelling(_readings(_CURRENCY.sub(r"\1\4", text, count=1)), found[2] or found[3])


def _readings(text: str) -> dict[str, Decimal]:
    if not text.isascii():
        # Full-width digits and no-break spaces become plain ones. So would the 2 of 10², which must not.
        text = "".join(unicodedata.normalize("NFKC", c) if c.isdecimal() or c.isspace() else c for c in text)
        text = text.translate({ord("−"): "-", ord("．"): ".", ord("，"): ",", ord("－"): "-"})
    signed = _SIGNED.fullmatch(text)
    if not signed or not signed.lastgroup:
        return {}
    sign = "" if signed.lastgroup == "plus" else "-"
    readings = {}
    for mark, pattern in _MAGNITUDES.items():
        if parts := pattern.fullmatch(signed[signed.lastgroup]):
            whole = parts["whole"].replace(parts["group"], "") if parts["group"] else parts["whole"]
            if not (parts["group"] and parts["exponent"]):
                readings[mark] = Decimal(f"{sign}{whole}.{parts['fraction'] or ''}{parts['exponent'] or ''}")
    return readings
