"""The usual check constraints, in words for someone who does not read SQL."""

import re
from collections.abc import Mapping

_BOUNDS = {">=": "at least", ">": "more than", "<=": "at most", "<": "less than", "<>": "other than"}
_TIMES = {">=": "on or after", ">": "after", "<=": "on or before", "<": "before", "<>": "other than"}
_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|::[a-z ]+?(?=[^a-z ]| AND| [<>=])(?:\[\])?|[()]""")
_NAME = r'[a-z_][\w$]*|"(?:[^"]|"")*"'
_VALUE = r"-?[\d.]+|'(?:[^']|'')*'"
_COMPARISON = re.compile(rf"(?:(char_length|length) )?({_NAME}) ([<>]=?|<>) ({_VALUE}|{_NAME})")
_CHOICE = re.compile(rf"({_NAME}) = ANY ARRAY\[((?:(?:{_VALUE})(?: ?, )?)+) ?\]")


def check_in_words(definition: str, properties: Mapping[str, str], times: bool) -> str | None:
    """`CHECK (price >= 0::numeric)` is "price must be at least 0". `None` where it is not that simple.

    `properties` has the name for each column, and `times` says that they hold dates or times.
    """
    bare = _TOKEN.sub(lambda token: token[0] if token[0][0] in "'\"" else " ", definition)
    terms = " ".join(bare.removeprefix("CHECK").removesuffix("NOT VALID").split()).split(" AND ")
    demands: dict[str, list[str]] = {}
    for term in terms:
        if choice := _CHOICE.fullmatch(term):
            column, demand = (
                choice[1],
                "be one of " + ", ".join(map(_unquoted, re.findall(_VALUE, choice[2]))),
            )
        elif comparison := _COMPARISON.fullmatch(term):
            length, column, operator, other = comparison.groups()
            bound = _unquoted(other) if re.fullmatch(_VALUE, other) else properties.get(_unquoted(other))
            if bound is None:
                return None
            demand = f"be {(_TIMES if times else _BOUNDS)[operator]} {bound}" if bound else "not be empty"
            if length:
                demand = f"have {_BOUNDS[operator]} {bound} characters"
        else:
            return None
        if (name := properties.get(_unquoted(column))) is None:
            return None
        demands.setdefault(name, []).append(demand)
    return ", and ".join(f"{name} must {' and '.join(each)}" for name, each in demands.items())


def _unquoted(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if text[0] in "'\"" else text
