"""How long changes are kept, as an operator writes it."""

import re
from datetime import timedelta

from wakeline.protocol import SetupError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LONGEST = timedelta(days=365_000)


def parse_duration(text: str) -> timedelta:
    match = re.fullmatch(r"(\d{1,8}) ?([smhdw])", text.strip().lower(), re.ASCII)
    if not match or (duration := timedelta(**{_UNITS[match[2]]: int(match[1])})) > _LONGEST:
        raise SetupError(
            f"{text!r} is not a duration of up to 1,000 years. Write it like 0s, 90m, 12h or 30d."
        )
    return duration


def format_duration(duration: timedelta) -> str:
    unit = next(
        each for each in "dhms" if each == "s" or (duration and not duration % parse_duration("1" + each))
    )
    return f"{duration // parse_duration('1' + unit)}{unit}"


def retention_interval(text: str) -> str:
    """A duration or `forever`, as the database function `track` takes it."""
    if text.strip().lower() == "forever":
        return "forever"
    written = format_duration(parse_duration(text))
    return f"{written[:-1]} {_UNITS[written[-1]]}"
