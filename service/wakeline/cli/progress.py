"""How a command tells of its work."""

import time
from collections.abc import Callable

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
