"""YAML that holds the types of JSON and no others.

Reading keeps `no`, `089` and `2026-01-05` as text. Values are built straight from the parser's events:
PyYAML's own loader first builds a graph of nodes, which takes some 200 bytes for each byte of `[1,1,1]`.

What is written means the same to a YAML 1.1 reader, such as PyYAML, and to a 1.2 one, such as js-yaml.
"""

import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import yaml

_WORDS = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]*)")
_FRACTION = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# Left bare, these read as numbers or booleans somewhere. A leading dash could begin a multipart
# delimiter, and an unescaped line break could put one inside the text.
_NEEDS_QUOTES = re.compile(
    r"-.*|[yYnN]|\+?0[box][0-9a-fA-F_]+|\+?[0-9._][0-9._:]*([eE][-+]?[0-9]+)?|.*[\r\n\x85\u2028\u2029].*",
    re.DOTALL,
)


class TooManyValues(Exception):
    pass


def read_yaml(
    data: bytes, *, max_depth: int, max_values: float = math.inf, exact_numbers: bool = False
) -> Any:
    """Raises `ValueError` with the line of a mistake, and `RecursionError` past `max_depth`."""
    fraction = Decimal if exact_numbers else _finite
    try:
        return _build(yaml.parse(data, yaml.CSafeLoader), max_depth, max_values, fraction)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has a limit of its own.
            raise RecursionError from None
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{line}{error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).splitlines()[0]) from None


def _build(events: Iterable[Any], max_depth: int, max_values: float, fraction: Callable[[str], Any]) -> Any:
    documents: list[Any] = []
    nests: list[Any] = [documents]
    key, count = None, 0
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            nests.pop()
        elif not isinstance(event, yaml.NodeEvent):
            if documents and isinstance(event, yaml.DocumentStartEvent):
                raise _mistake(event, "a second document is not accepted")
        elif isinstance(event, yaml.AliasEvent) or getattr(event, "tag", None):
            raise _mistake(event, "aliases and tags are not accepted")
        elif key is None and isinstance(nests[-1], dict):
            key = _key(event, nests[-1])
        else:
            if (count := count + 1) > max_values:
                raise TooManyValues
            value = _value(event, fraction)
            if key is None:
                nests[-1].append(value)
            else:
                nests[-1][key], key = value, None
            if isinstance(event, yaml.CollectionStartEvent):
                if len(nests) > max_depth:
                    raise RecursionError
                nests.append(value)
    return documents[0] if documents else None


def _key(event: yaml.Event, mapping: dict[str, Any]) -> str:
    if not isinstance(event, yaml.ScalarEvent):
        raise _mistake(event, "a key must be text")
    if event.value in mapping:
        raise _mistake(event, f"{event.value} appears twice")
    return event.value


def _value(event: yaml.Event, fraction: Callable[[str], Any]) -> Any:
    """A collection is still empty."""
    if not isinstance(event, yaml.ScalarEvent):
        return {} if isinstance(event, yaml.MappingStartEvent) else []
    text = event.value
    if event.style:  # It is quoted, or a block.
        return text
    try:
        if _WHOLE.fullmatch(text):
            return int(text)
        return fraction(text) if _FRACTION.fullmatch(text) else _WORDS.get(text, text)
    except (ValueError, ArithmeticError):
        raise _mistake(event, "the number is out of range") from None


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise OverflowError
    return number


def _mistake(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Writer(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(writer: _Writer, text: str) -> yaml.ScalarNode:
    style = '"' if _NEEDS_QUOTES.fullmatch(text) else None
    return writer.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Writer.add_representer(str, _represent_text)


def write_yaml(value: Any) -> bytes:
    """`value` holds only the types of JSON."""
    text = yaml.dump(value, Dumper=_Writer, allow_unicode=True, sort_keys=False, width=2**30)
    return text.removesuffix("\n...\n").removesuffix("\n").encode()
