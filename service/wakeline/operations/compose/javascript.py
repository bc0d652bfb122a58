"""JavaScript's conversions and operators, on the values of JSON."""

import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_DECIMAL = re.compile(r"[+-]?(Infinity|(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?)", re.ASCII)
_PREFIXED = re.compile(r"0([xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")


def truthy(value: Any) -> bool:
    return isinstance(value, dict | list) or (bool(value) and value == value)  # NaN differs from itself.


def to_number(value: Any) -> float:
    value = _primitive(value)
    if isinstance(value, str):
        text = value.strip(_SPACE) or "0"
        if not _PREFIXED.fullmatch(text):
            return float(text) if _DECIMAL.fullmatch(text) else math.nan
        value = int(text, 0)
    try:
        return 0.0 if value is None else float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def to_text(value: Any) -> str:
    match value:
        case str():
            return value
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case list():
            return ",".join("" if item is None else to_text(item) for item in value)
        case dict():
            return "[object Object]"
    return _number_text(to_number(value))


def code_units(text: str) -> bytes:
    """JavaScript measures, indexes and orders text in UTF-16."""
    return text.encode("utf-16-be", "surrogatepass")


def _number_text(number: float) -> str:
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    if number == 0:
        return "0"
    shortest = Decimal(repr(number)).normalize()
    return format(shortest, "f" if 1e-6 <= abs(number) < 1e21 else "e")


def _primitive(value: Any) -> Any:
    return to_text(value) if isinstance(value, dict | list) else value


def _add(left: Any, right: Any) -> Any:
    left, right = _primitive(left), _primitive(right)
    if isinstance(left, str) or isinstance(right, str):
        return to_text(left) + to_text(right)
    return to_number(left) + to_number(right)


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _remainder(left: float, right: float) -> float:
    return math.nan if math.isinf(left) or right == 0 else math.fmod(left, right)


def _power(base: float, exponent: float) -> float:
    if math.isnan(exponent) or (abs(base) == 1 and math.isinf(exponent)):
        return math.nan
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and exponent % 1:
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, str) and isinstance(right, str):
        return code_units(left) == code_units(right)
    if type(left) in (int, float) and type(right) in (int, float):
        return to_number(left) == to_number(right)
    return left is right


def _alike(left: Any, right: Any) -> bool:
    if left is None or right is None or (isinstance(left, dict | list) and isinstance(right, dict | list)):
        return left is right
    return _comparing(operator.eq)(left, right)


def _comparing(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def compared(left: Any, right: Any) -> bool:
        left, right = _primitive(left), _primitive(right)
        if isinstance(left, str) and isinstance(right, str):
            return compare(code_units(left), code_units(right))
        return compare(to_number(left), to_number(right))

    return compared


def _numeric(calculate: Callable[[float, float], float]) -> Callable[[Any, Any], float]:
    return lambda left, right: calculate(to_number(left), to_number(right))


PREFIX: dict[str, Callable[[Any], Any]] = {
    "!": lambda value: not truthy(value),
    "+": to_number,
    "-": lambda value: -to_number(value),
}
BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": _add,
    "-": _numeric(operator.sub),
    "*": _numeric(operator.mul),
    "/": _numeric(_divide),
    "%": _numeric(_remainder),
    "**": _numeric(_power),
    "<": _comparing(operator.lt),
    "<=": _comparing(operator.le),
    ">": _comparing(operator.gt),
    ">=": _comparing(operator.ge),
    "===": _same,
    "!==": lambda left, right: not _same(left, right),
    "==": _alike,
    "!=": lambda left, right: not _alike(left, right),
}
