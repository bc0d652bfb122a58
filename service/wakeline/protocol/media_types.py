"""Values as JSON or YAML, and choosing a media type by the request's headers."""

from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from math import inf
from typing import Any

import msgspec

from wakeline.protocol.errors import (
    InvalidInput,
    NotAcceptable,
    SchemaViolation,
    TooLarge,
    UnsupportedMediaType,
)
from wakeline.protocol.yaml_values import TooManyValues, read_yaml, write_yaml

JSON = "application/json"
YAML = "application/yaml"
VALUE_TYPES = (JSON, YAML)
OCTETS = "application/octet-stream"

_COUNTED_AT_ONCE = 64 * 1024
_exact_json = msgspec.json.Decoder(float_hook=Decimal)


def encode(value: Any, media_type: str) -> bytes:
    """`value` may hold `msgspec.Raw` JSON. YAML goes through JSON, so that the two always agree."""
    data = msgspec.json.encode(value)
    return write_yaml(msgspec.json.decode(data)) + b"\n" if media_type == YAML else data


def decode(
    data: bytes,
    media_type: str,
    *,
    max_depth: int,
    max_values: float = inf,
    max_yaml_values: float = inf,
    exact_numbers: bool = False,
    shape: Any = None,
) -> Any:
    """With `exact_numbers`, a fraction is a `Decimal`. A `shape` is a msgspec type to read it as.

    A value takes up to 50 times its text in memory, so a body with too many is refused before they are built.
    YAML's values can be counted only by reading them, which is slow. So it has a lower limit too.
    """
    try:
        if media_type == YAML:
            most = min(max_values, max_yaml_values)
            value = read_yaml(data, max_depth=max_depth, max_values=most, exact_numbers=exact_numbers)
            return _read_shaped(exactly(value), shape) if shape else value
        if media_type == JSON:
            _count_json_values(data, max_values)
            data = data.removeprefix(BOM_UTF8)
            return _read_shaped(data, shape) if shape else _read_json(data, max_depth, exact_numbers)
    except RecursionError:
        raise InvalidInput(
            f"The body is nested deeper than the limit of {max_depth}, WAKELINE_MAX_INPUT_DEPTH."
        ) from None
    except TooManyValues:
        limit = f"{max_values} values, WAKELINE_MAX_INPUT_VALUES"
        if media_type == YAML and max_yaml_values < max_values:
            limit = f"{max_yaml_values} values, WAKELINE_MAX_YAML_VALUES. Send it as JSON"
        raise TooLarge(f"The body holds more than the limit of {limit}.") from None
    except (ValueError, ArithmeticError) as error:
        raise InvalidInput(f"The body cannot be read as {media_type}: {error}.") from None
    raise UnsupportedMediaType(f"The body is {media_type}. Send it with content-type {JSON} or {YAML}.")


def _count_json_values(data: bytes, max_values: float) -> None:
    """Each value but the outermost follows a comma, or is the first in its object or array."""
    if len(data) <= max_values:
        return
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    count, in_string = 1, 0
    for start in range(0, len(unescaped), _COUNTED_AT_ONCE):
        pieces = unescaped[start : start + _COUNTED_AT_ONCE].split(b'"')
        marks = b'"'.join(pieces[in_string::2])
        in_string ^= (len(pieces) - 1) % 2
        count += sum(map(marks.count, b",[{")) - marks.count(b"[]") - marks.count(b"{}")
        if count > max_values:
            raise TooManyValues


def _read_shaped(data: bytes, shape: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=shape)
    except msgspec.ValidationError as error:
        raise SchemaViolation(f"{error}.") from None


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


def media_type_of(header: str) -> str:
    """The type in a `content-type` header, without its parameters."""
    return header.partition(";")[0].strip().lower()


def covers(pattern: str, media_type: str) -> bool:
    return pattern in ("*/*", media_type) or (pattern.endswith("/*") and media_type.startswith(pattern[:-1]))


@lru_cache(maxsize=256)
def negotiate(accept: str, offered: Sequence[str]) -> str:
    """The offer with the highest weight; of equals, the first that the client named, or that is offered."""
    ranges = [(media_type_of(item), _weight(item)) for item in accept.split(",") if item.strip()]
    ranked = []
    for order, offer in enumerate(offered):
        matches = [
            (pattern.count("*"), place, weight)
            for place, (pattern, weight) in enumerate(ranges or [("*/*", 1.0)])
            if covers(pattern, offer)
        ]
        if matches:
            wildcards, place, weight = min(matches)  # The most specific range decides.
            if weight > 0:
                ranked.append((-weight, wildcards, place, order))
    if not ranked:
        raise NotAcceptable(f"This route answers in {', '.join(offered)}. Name one of them in accept.")
    return offered[min(ranked)[-1]]


@lru_cache(maxsize=256)
def negotiate_coding(accept_encoding: str, offered: Sequence[str]) -> str | None:
    """The offer with the highest weight, and of equals the first; `None` for no compression."""
    weights = {media_type_of(item): _weight(item) for item in accept_encoding.split(",")}
    offers = {offer: weights.get(offer, weights.get("*", 0)) for offer in offered}
    best = max(offers, key=offers.__getitem__)
    return best if offers[best] > 0 and offers[best] >= weights.get("identity", 0) else None


def _weight(item: str) -> float:
    for parameter in item.split(";")[1:]:
        name, _, value = parameter.partition("=")
        if name.strip().lower() == "q":
            try:
                return float(value)
            except ValueError:
                return 0.0
    return 1.0
