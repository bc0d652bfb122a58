"""Dates and times as people write them."""

import re
from datetime import UTC, date, datetime

from wakeline.imports.sheets.notation import Notation

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_YEAR, _DAY, _NAME = r"(?P<year>\d{4})", r"(?P<day>\d\d?)", r"(?P<month>[a-z]{3,9})\.?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<offset>[-+]\d\d(?::?\d\d)?))?)?"
)
_FORMS = [
    re.compile(day + _TIME, re.ASCII)
    for day in (
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.]{_DAY}",
        rf"(?P<first>\d\d?)[-/.] ?(?P<next>\d\d?)[-/.] ?{_YEAR}",
        rf"{_DAY}(?:st|nd|rd|th|\.)?[- ]{_NAME},?[- ]{_YEAR}",
        rf"{_NAME} {_DAY}(?:st|nd|rd|th)?,? {_YEAR}",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_SHORT_YEAR = re.compile(r"\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d\d(?!\d)")
_NOT_A_DATE = "is not a date. Write it as 2024-12-31, or with a time as 2024-12-31 18:30"
_DAY_NUMBER = "is not a date, but may be a spreadsheet's number for one. Format the column as dates"


def read_moment(text: str, notation: Notation) -> datetime:
    """With the offset that it was written in, else UTC. Raises `ValueError` with how to mend it."""
    text = " ".join(text.lower().split())
    parts = next((found.groupdict() for form in _FORMS if (found := form.fullmatch(text))), None)
    if parts is None:
        if _SHORT_YEAR.match(text):
            raise ValueError("has a year of two digits. Write all four, as in 2024-12-31")
        raise ValueError(_DAY_NUMBER if re.fullmatch(r"\d{5}([.,]\d+)?", text) else _NOT_A_DATE)
    day = (
        _either_order(parts, notation)
        if "first" in parts
        else _day(parts["year"], parts["month"], parts["day"])
    )
    if day is None:
        raise ValueError(_NOT_A_DATE)
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(_NOT_A_DATE)
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    clock = f"{hour:02}:{parts['minute'] or '00'}:{parts['second'] or '00'}{parts['offset'] or 'Z'}"
    try:
        moment = datetime.fromisoformat(f"{day}T{clock}")
        moment.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(_NOT_A_DATE) from None
    return moment


def _either_order(parts: dict[str, str], notation: Notation) -> date | None:
    year, first, second = parts["year"], parts["first"], parts["next"]
    day_first, month_first = _day(year, second, first), _day(year, first, second)
    if day_first == month_first:
        return day_first
    if not (day_first and month_first):
        notation.note("date order", "day first" if day_first else "month first")
        return day_first or month_first
    if order := notation.settled("date order"):
        return day_first if order == "day first" else month_first
    raise ValueError(f"could have the day or the month first. Write {day_first} or {month_first}")


def _day(year: str, month: str, day: str) -> date | None:
    try:
        return date(int(year), _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None
