"""Keeping a spreadsheet from running a text. An export puts in apostrophes, and an import takes them out.

A spreadsheet whose separator is `;` or a tab takes no notice of quotes in the middle of what it sees as one
cell. For it, a cell also begins after each of these in a text, and after each line break.
"""

import re

_BREAK, _SIGN = r"([;\t\r\n])", r"""([ '"]*[-=+@])"""
_START = r"""([\s'"]*[-=+@]|'*[\t\r])"""

GUARDS = ((f"^{_START}", r"'\1"), (_BREAK + _SIGN, r"\1'\2"))
"""Patterns and their replacements, which Postgres reads as Python does."""

_GUARDED = re.compile(f"^'(?={_START})|(?<={_BREAK})'(?={_SIGN})", re.ASCII)


def guarded(text: str) -> str:
    for pattern, replacement in GUARDS:
        text = re.sub(pattern, replacement, text, flags=re.ASCII)
    return text


def unguarded(text: str) -> str:
    return _GUARDED.sub("", text) if "'" in text else text
