"""Numbers as people write them."""

import re
import unicodedata
from decimal import Decimal

from wakeline.entities.sheets.notation import Notation

_SIGNED = re.compile(r"\+?(?P<plus>[^-()].*(?<!-))|-(?P<before>.+)|(?P<after>.+)-|\((?P<bracketed>.+)\)")
_MAGNITUDES = {
    mark: re.compile(
        rf"(?=[{mark}]?[0-9])"
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{other} '’])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*)"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?(?P<exponent>[eE][-+]?[0-9]{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}


def read_number(text: str, notation: Notation) -> Decimal:
    """Raises `ValueError` with what is wrong and how to mend it."""
    if text.isascii() and text.isdigit():
        return Decimal(text)
    readings = _readings(text)
    if not readings:
        raise ValueError("is not a number. Write digits alone, without a unit, as in 1234.5")
    if len(readings) == 1:
        [(mark, number)] = readings.items()
        notation.witness("decimal mark", mark)
        return number
    if readings["."] == readings[","]:
        return readings["."]
    if decided := notation.answer("decimal mark"):
        return readings[decided]
    fraction, whole = sorted(readings.values(), key=abs)
    raise ValueError(f"could be a fraction or have a thousands separator. Write {fraction}0 or {whole}")


def _readings(text: str) -> dict[str, Decimal]:
    """The number under each decimal mark with which the text is well formed."""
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
