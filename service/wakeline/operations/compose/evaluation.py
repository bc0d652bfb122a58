"""The value of an expression.

It is JavaScript's, with one exception: `undefined` never becomes a value. Only `??` and `?.` may be
handed something that is missing. Anywhere else it raises `Missing`, where JavaScript would go on to NaN.
"""

import math
import re
from typing import Any

from lark import Token

from wakeline.operations.compose.grammar import Expression
from wakeline.operations.compose.javascript import BINARY, PREFIX, code_units, to_number, to_text, truthy

_UNDEFINED = object()
_KEYWORDS = {"true": True, "false": False, "null": None}
_ESCAPES = dict(zip("bfnrtv", "\b\f\n\r\t\v", strict=True))
_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_EXACT = 2**53


class Missing(Exception):
    """The expression reads a part or a property that is not there."""


def evaluate(expression: Expression, parts: list[Any]) -> Any:
    return _as_json(_value(expression, parts))


def _value(expression: Expression, parts: list[Any]) -> Any:
    if (value := _perhaps(expression, parts)) is _UNDEFINED:
        raise Missing
    return value


def _perhaps(expression: Expression, parts: list[Any]) -> Any:
    children: list[Any] = expression.children
    match expression.data, children:
        case "parts", _:
            return parts
        case "literal", [token]:
            return _literal(token)
        case "array", items:
            return [_value(item, parts) for item in items]
        case "object", pairs:
            return {_literal(pair.children[0]): _value(pair.children[1], parts) for pair in pairs}
        case "chain", [start, *steps]:
            return _follow(_perhaps(start, parts), steps, parts)
        case "number", [operand]:
            return to_number(_value(operand, parts))
        case "prefix", [sign, operand]:
            return PREFIX[sign](_value(operand, parts))
        case "binary", [left, sign, right]:
            return BINARY[sign](_value(left, parts), _value(right, parts))
        case "both", [left, right]:
            return _value(right, parts) if truthy(value := _value(left, parts)) else value
        case "either", [left, right]:
            return value if truthy(value := _value(left, parts)) else _value(right, parts)
        case "fallback", [left, right]:
            return _perhaps(right, parts) if _nullish(value := _perhaps(left, parts)) else value
        case "choose", [condition, yes, no]:
            return _value(yes if truthy(_value(condition, parts)) else no, parts)
    raise AssertionError(expression.data)


def _follow(value: Any, steps: list[Any], parts: list[Any]) -> Any:
    for step in steps:
        if _nullish(value):
            if step.data == "optional":
                return _UNDEFINED
            raise Missing
        (key,) = step.children
        value = _member(value, str(key) if isinstance(key, Token) else to_text(_value(key, parts)))
    return value


def _member(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return value.get(key, _UNDEFINED)
    if not isinstance(value, list | str):
        return _UNDEFINED
    units = code_units(value) if isinstance(value, str) else b""
    length = len(value) if isinstance(value, list) else len(units) // 2
    if key == "length":
        return length
    if not _INDEX.fullmatch(key) or (index := int(key)) >= length:
        return _UNDEFINED
    return value[index] if isinstance(value, list) else chr(int.from_bytes(units[2 * index : 2 * index + 2]))


def _nullish(value: Any) -> bool:
    return value is None or value is _UNDEFINED


def _literal(token: Token) -> Any:
    match token.type:
        case "NUMBER":
            return float(token)
        case "KEYWORD":
            return _KEYWORDS[token]
        case "STRING":
            return re.sub(r"\\(u....|.)", lambda escape: _unescaped(escape[1]), token[1:-1])
    return str(token)


def _unescaped(escape: str) -> str:
    return chr(int(escape[1:], 16)) if escape[0] == "u" else _ESCAPES.get(escape, escape)


def _as_json(value: Any) -> Any:
    """As `JSON.stringify` writes numbers. Half of a surrogate pair becomes the replacement character."""
    match value:
        case float() if not math.isfinite(value):
            return None
        case float() if value.is_integer() and abs(value) <= _EXACT:
            return int(value)
        case str() if not value.isascii():
            return code_units(value).decode("utf-16-be", "replace")
        case list():
            return [_as_json(item) for item in value]
        case dict():
            return {_as_json(name): _as_json(item) for name, item in value.items()}
    return value
