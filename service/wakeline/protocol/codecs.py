"""Single values as JSON or YAML."""

from decimal import Decimal
from typing import Any

import msgspec

from wakeline.protocol.errors import InvalidInput, UnsupportedMediaType
from wakeline.protocol.yaml_text import read_yaml, write_yaml

JSON = "application/json"
YAML = "application/yaml"
VALUE_TYPES = (JSON, YAML)

_exact_json = msgspec.json.Decoder(float_hook=Decimal)


def encode(value: Any, media_type: str) -> bytes:
    """`value` may hold `msgspec.Raw` JSON. YAML goes through JSON, so that the two always agree."""
    data = msgspec.json.encode(value)
    return write_yaml(msgspec.json.decode(data)) + b"\n" if media_type == YAML else data


def decode(data: bytes, media_type: str, *, max_depth: int, exact_numbers: bool = False) -> Any:
    """With `exact_numbers`, a fraction is a `Decimal`."""
    try:
        if media_type == YAML:
            return read_yaml(data, max_depth=max_depth, exact_numbers=exact_numbers)
        if media_type == JSON:
            return _read_json(data, max_depth, exact_numbers)
    except (ValueError, ArithmeticError) as error:
        raise InvalidInput(f"The body cannot be read as {media_type}: {error}.") from None
    raise UnsupportedMediaType(f"The body is {media_type}. Send it with content-type {JSON} or {YAML}.")


def _read_json(data: bytes, max_depth: int, exact_numbers: bool) -> Any:
    too_deep = ValueError(f"it is nested deeper than the limit of {max_depth}")
    try:
        value = _exact_json.decode(data) if exact_numbers else msgspec.json.decode(data)
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(max_depth + 1):
        nests = [item for item in level if isinstance(item, dict | list)]
        if not nests:
            return value
        level = [item for nest in nests for item in (nest.values() if isinstance(nest, dict) else nest)]
    raise too_deep
