"""Criteria as data, such as `{"status": ["open", "held"], "total": {"ge": 100}}`, written out as RSQL."""

import re
from collections.abc import Mapping
from collections.abc import Set as AbstractSet
from typing import Any

import msgspec

from wakeline.protocol import SetupError

_OPERATORS = {"eq": "==", "ne": "!="} | {
    name: f"={name}=" for name in ("lt", "le", "gt", "ge", "in", "out", "contains")
}
_NAME = re.compile(r"""[^\s"'();,=!<>]+""")
_LISTS = (list, tuple, AbstractSet)


def criteria_text(criteria: Mapping[str, Any]) -> str:
    """Equal criteria give equal text, in whatever order they were written, since a token is bound to it."""
    conditions = []
    for name, wanted in sorted(criteria.items()):
        if not _NAME.fullmatch(name):
            raise SetupError(f"{name!r} in the criteria is not the name of a property.")
        if not isinstance(wanted, Mapping):
            wanted = {"in" if isinstance(wanted, _LISTS) else "eq": wanted}
        conditions += [_condition(name, operator, value) for operator, value in sorted(wanted.items())]
    return ";".join(filter(None, conditions))


def _condition(name: str, operator: str, value: Any) -> str:
    if operator not in _OPERATORS:
        raise SetupError(f"{operator!r} in the criteria of {name} is none of {', '.join(_OPERATORS)}.")
    if operator not in ("in", "out"):
        return f"{name}{_OPERATORS[operator]}{_literal(name, value)}"
    if not isinstance(value, _LISTS):
        raise SetupError(f"{operator} in the criteria of {name} takes a list, and not {value!r}.")
    if not value:  # RSQL has no empty list. Nothing is in one, and everything is out of it.
        return f"{name}==null;{name}!=null" if operator == "in" else ""
    literals = [_literal(name, each) for each in value]
    if isinstance(value, AbstractSet):
        literals.sort()
    return f"{name}{_OPERATORS[operator]}({','.join(literals)})"


def _literal(name: str, value: Any) -> str:
    if isinstance(value, (Mapping, *_LISTS)):
        raise SetupError(f"The criteria of {name} need a single value in place of {value!r}.")
    match plain := msgspec.to_builtins(value):
        case str():
            return '"' + plain.replace("\\", "\\\\").replace('"', '\\"') + '"'
        case float() if plain - plain != 0:  # JSON would write NaN and the infinities as null.
            raise SetupError(f'The criteria of {name} hold {plain}. Give a number, or a text such as "NaN".')
    return msgspec.json.encode(plain).decode()
