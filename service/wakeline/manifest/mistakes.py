"""How a mistake in the manifest is told."""

from collections.abc import Iterable
from difflib import get_close_matches

from wakeline.protocol import SetupError


def mistake(key: str, remedy: str) -> SetupError:
    return SetupError(f"{key}: {remedy}")


def choices(written: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or else all of them."""
    spellings = {name.lower(): name for name in known}
    suffixed = [name for name in spellings if name.endswith(":" + written.lower())]
    if near := suffixed or get_close_matches(written.lower(), spellings, n=1):
        return f"Did you mean {spellings[near[0]]}?"
    return f"Choose from: {', '.join(spellings.values())}." if spellings else "There are none here."
