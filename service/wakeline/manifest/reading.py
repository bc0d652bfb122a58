"""From a YAML file to a `Manifest`.

msgspec checks each value. The walk over the structs is ours, because msgspec's messages leave out
the keys of a mapping, and here those are the names of the components and paths.
"""

import re
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from wakeline.manifest.declarations import Manifest, Node, choices, mistake
from wakeline.protocol import SetupError, read_yaml

_MAX_DEPTH = 64
_QUOTE = " Between brackets, quote a value that holds a bracket or a comma."
_INDEXED = re.compile(rb"\$(?:[\w.?]|\[(?:[^][,\n]|\[[^][,\n]*\])*\])+")
_OPENING, _CLOSING = "\U0010fffc".encode(), "\U0010fffd".encode()  # Unicode keeps these for private use.
_PYTHON_ONLY = {Node: "paths", Manifest: "directory"}
_WORDS = {
    "`str`": "text",
    "`int`": "a whole number",
    "`float`": "a fraction",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a mapping",
    "`null`": "nothing",
}


def load_manifest(path: str | Path) -> Manifest:
    """Raises `SetupError`, with the path of the key, on a mistake."""
    try:
        document = _read_yaml(Path(path).read_bytes())
    except OSError as error:
        raise SetupError(
            f"Cannot read {path}: {error.strerror}. To write a manifest, run: wakeline init"
        ) from None
    except RecursionError:
        raise SetupError(f"{path} is nested deeper than the limit of {_MAX_DEPTH}.") from None
    except ValueError as error:
        hint = _QUOTE if "did not find expected ','" in str(error) else ""
        raise SetupError(f"{path} is not valid YAML: {error}.{hint}") from None
    if not isinstance(document, dict):
        raise SetupError(
            f"{path} must be a mapping with the key components. To write one, run: wakeline init"
        )
    manifest: Manifest = _struct(Manifest, document, "")
    return msgspec.structs.replace(manifest, directory=Path(path).resolve().parent)


def _read_yaml(data: bytes) -> Any:
    """Lets a manifest write `[$[0].month, $[1].month]`, where YAML itself would need quotes.

    Between brackets or braces, YAML takes the bracket of an index for the start of a list. So where a text
    is not YAML as it stands, the brackets of its indexes are hidden from the parser and put back afterwards.
    """
    try:
        return read_yaml(data, max_depth=_MAX_DEPTH)
    except ValueError:
        hidden = _INDEXED.sub(lambda found: found[0].replace(b"[", _OPENING).replace(b"]", _CLOSING), data)
    encoded = msgspec.json.encode(read_yaml(hidden, max_depth=_MAX_DEPTH))
    return msgspec.json.decode(encoded.replace(_OPENING, b"[").replace(_CLOSING, b"]"))


def _decode(kind: Any, value: Any, key: str) -> Any:
    if value is None:
        raise mistake(key, "it has no value. Give it one, indented below it, or remove the key.")
    for option in get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,):
        if isinstance(value, dict) and isinstance(option, type) and issubclass(option, Struct):
            return _struct(option, value, key)
        if isinstance(value, dict) and get_origin(option) is dict:
            return {name: _decode(get_args(option)[1], item, f"{key}.{name}") for name, item in value.items()}
        if isinstance(value, list) and get_origin(option) is list:
            return [_decode(get_args(option)[0], item, f"{key}[{n}]") for n, item in enumerate(value)]
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise mistake(key, _in_words(str(error))) from None


def _struct(kind: type[Struct], mapping: dict[str, Any], key: str) -> Any:
    fields = {
        field.encode_name: field
        for field in msgspec.structs.fields(kind)
        if field.name != _PYTHON_ONLY.get(kind)
    }
    values: dict[str, Any] = {}
    for name, value in mapping.items():
        inner = f"{key}.{name}" if key else name
        if name in fields:
            values[fields[name].name] = _decode(fields[name].type, value, inner)
        elif kind is Node and name.startswith("/"):
            values.setdefault("paths", {})[name] = _decode(Node, value, inner)
        else:
            raise mistake(inner, f"there is no such key here. {_remedy(kind, name, list(fields))}")
    for name, field in fields.items():
        if field.required and name not in mapping:
            raise mistake(key or "the manifest", f"add the key {name}.")
    return kind(**values)


def _remedy(kind: type[Struct], name: str, known: list[str]) -> str:
    if kind is Node and (
        name in ("endpoint", "query") or name.startswith(("io:", "map:", "flow:", "cache:"))
    ):
        return "Move it under a method, such as GET."
    return choices(name, known)


def _in_words(message: str) -> str:
    message = message.replace(" | null", "").replace(" | ", "` or `")
    for name, words in _WORDS.items():
        message = message.replace(name, words)
    return message.replace("Expected", "write").replace(", got", ", not") + "."
