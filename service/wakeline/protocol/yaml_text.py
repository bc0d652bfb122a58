"""YAML that means the same to a 1.1 reader, such as PyYAML, and to a 1.2 reader, such as js-yaml."""

import math
import re
from decimal import Decimal
from typing import Any

import yaml

_TAG = "tag:yaml.org,2002:"
_CORE_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?((\.[0-9]+|(0|[1-9][0-9]*)\.[0-9]*)([eE][-+]?[0-9]+)?|(0|[1-9][0-9]*)[eE][-+]?[0-9]+)",
}

# Left bare, these read as numbers or booleans somewhere. A leading dash could begin a multipart
# delimiter, and an unescaped line break could put one inside the text.
_NEEDS_QUOTES = re.compile(
    r"-.*|[yYnN]|\+?0[box][0-9a-fA-F_]+|\+?[0-9._][0-9._:]*([eE][-+]?[0-9]+)?|.*[\r\n\x85\u2028\u2029].*",
    re.DOTALL,
)


class _Reader(yaml.CSafeLoader):
    """Reads the types of JSON and no others, so `no`, `089` and `2026-01-05` stay text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be text", problem_mark=key.start_mark)
            if key.value in mapping:
                raise yaml.MarkedYAMLError(problem=f"{key.value} appears twice", problem_mark=key.start_mark)
            mapping[key.value] = self.construct_object(value, deep=deep)
        return mapping


class _ExactReader(_Reader):
    """Keeps every digit of a fraction."""


class _Writer(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(writer: _Writer, text: str) -> yaml.ScalarNode:
    return writer.represent_scalar(_TAG + "str", text, style='"' if _NEEDS_QUOTES.fullmatch(text) else None)


def _construct_float(_: _Reader, node: yaml.ScalarNode) -> float:
    if math.isinf(number := float(node.value)):
        raise yaml.MarkedYAMLError(problem="the number is out of range", problem_mark=node.start_mark)
    return number


_Reader.yaml_implicit_resolvers = {}
for _name, _pattern in _CORE_SCALARS.items():
    _Reader.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)
_Reader.add_constructor(_TAG + "float", _construct_float)
_ExactReader.add_constructor(_TAG + "float", lambda _, node: Decimal(node.value))
_Writer.add_representer(str, _represent_text)


def read_yaml(data: bytes, *, max_depth: int, exact_numbers: bool = False) -> Any:
    """Raises `ValueError` with the line of the mistake."""
    try:
        _screen(data, max_depth)
        return yaml.load(data, _ExactReader if exact_numbers else _Reader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{line}{error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).splitlines()[0]) from None


def _screen(data: bytes, max_depth: int) -> None:
    """Refuses, before any value is built, what would exhaust the stack or the memory."""
    depth = 0
    for event in yaml.parse(data, _Reader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > max_depth:
            raise ValueError(f"it is nested deeper than the limit of {max_depth}")
        if isinstance(event, yaml.AliasEvent) or getattr(event, "tag", None):
            line = f"line {event.start_mark.line + 1}: " if event.start_mark else ""
            raise ValueError(f"{line}aliases and tags are not accepted")


def write_yaml(value: Any) -> bytes:
    """`value` holds only the types of JSON."""
    text = yaml.dump(value, Dumper=_Writer, allow_unicode=True, sort_keys=False, width=2**30)
    return text.removesuffix("\n...\n").removesuffix("\n").encode()
