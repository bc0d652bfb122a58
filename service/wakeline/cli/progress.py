"""How a command tells of its work."""

import math
import time
from collections.abc import Callable, Sequence

import rich_click as click

_SECONDS = 1


def progress_of(subject: str) -> Callable[[str], None]:
    """Writes a line a second at most, to standard error, so that a quick command stays quiet."""
    due = time.monotonic() + _SECONDS

    def report(text: str) -> None:
        nonlocal due
        if time.monotonic() >= due or text.startswith("waiting"):
            due = time.monotonic() + _SECONDS
            click.echo(f"{subject}: {text}", err=True)

    return report


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def rounded_up(seconds: float) -> str:
    """As a DURATION is written, in the largest unit of which it is at least two."""
    units = {"d": 86_400, "h": 3600, "m": 60}
    unit = next((unit for unit, size in units.items() if seconds >= 2 * size), "s")
    return f"{math.ceil(seconds / units.get(unit, 1))}{unit}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
