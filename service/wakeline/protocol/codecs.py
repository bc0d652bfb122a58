"""Single values as JSON or YAML."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from wakeline.protocol.errors import InvalidInput, UnsupportedMediaType
from wakeline.protocol.yaml_reading import read_yaml
from wakeline.protocol.yaml_writing import write_yaml

JSON = "application/json"
YAML = "application/yaml"
VALUE_TYPES = (JSON, YAML)
OCTETS = "application/octet-stream"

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
            return _read_json(data.removeprefix(BOM_UTF8), max_depth, exact_numbers)
    except RecursionError:
        raise InvalidInput(
            f"The body is nested deeper than the limit of {max_depth}, WAKELINE_MAX_INPUT_DEPTH."
        ) from None
    except (ValueError, ArithmeticError) as error:
        raise InvalidInput(f"The body cannot be read as {media_type}: {error}.") from None
    raise UnsupportedMediaType(f"The body is {media_type}. Send it with content-type {JSON} or {YAML}.")


def _read_json(data: bytes, max_depth: int, exact_numbers: bool) -> Any:
    value = _exact_json.decode(data) if exact_numbers else msgspec.json.decode(data)
    level = [value]
    for _ in range(max_depth + 1):
        nests = [item for item in level if isinstance(item, dict | list)]
        if not nests:
            return value
        level = [item for nest in nests for item in (nest.values() if isinstance(nest, dict) else nest)]
    raise RecursionError


def plain(value: Any) -> Any:
    """A copy of the value, in JSON's own types."""
    return msgspec.to_builtins(value, str_keys=True, enc_hook=_as_builtin)


def decoded(encoded: msgspec.Raw) -> Any:
    """A number that a float would round stays a `Decimal`, which `exactly` writes as a number again."""
    return _lossless.decode(encoded)


def exactly(value: Any) -> bytes:
    return _exact.encode(value)


def _number(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _as_builtin(value: Any) -> Any:
    if isinstance(value, Mapping):  # Such as a row from SQLAlchemy's `mappings()`, whose keys subclass `str`.
        return {str(name): item for name, item in value.items()}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"An operation answered a {type(value).__name__}, which JSON cannot carry.")


_lossless = msgspec.json.Decoder(float_hook=_number)
_exact = msgspec.json.Encoder(decimal_format="number", enc_hook=_as_builtin)
