"""What a stream may yield, and how its chunks add up to one result."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from enum import Enum
from typing import Any, get_args, get_origin

from msgspec import inspect

from wakeline.operations.schemas import alternatives
from wakeline.protocol import InvalidInput, plain

MAX_MERGE_DEPTH = 32
BYTES = (bytes, bytearray, memoryview)

_ITERATORS = (AsyncGenerator, AsyncIterable, AsyncIterator)
_OBJECTS = (
    inspect.AnyType,
    inspect.CustomType,
    inspect.DataclassType,
    inspect.DictType,
    inspect.StructType,
    inspect.TypedDictType,
)
_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    tuple: "array",
}


class Yields(Enum):
    OBJECTS = "objects"
    LISTS = "lists"
    """Objects too."""
    VALUES = "values"
    """Any that JSON can carry."""
    BYTES = "bytes"


def item_type(annotation: Any) -> Any:
    """The `T` of `AsyncIterator[T]` and its kin, or `None` for any other annotation."""
    if (get_origin(annotation) or annotation) not in _ITERATORS:
        return None
    return next(iter(get_args(annotation)), Any)


def yields_of(declared: Any) -> Yields:
    if declared is bytes:
        return Yields.BYTES
    others = [kind for kind in alternatives(inspect.type_info(declared)) if not isinstance(kind, _OBJECTS)]
    if not others:
        return Yields.OBJECTS
    return Yields.LISTS if all(isinstance(kind, inspect.ListType) for kind in others) else Yields.VALUES


def checked_chunk(chunk: Any, index: int, yields: Yields) -> Any:
    """A copy of the chunk, so that the operation may go on changing what it yielded."""
    if yields is Yields.BYTES and isinstance(chunk, BYTES):
        return bytes(chunk)
    value = plain(chunk)
    if isinstance(value, dict) or (yields is Yields.LISTS and isinstance(value, list | tuple)):
        return value
    if yields is Yields.VALUES:
        return value
    actual = _JSON_TYPES.get(type(value), "string")
    raise InvalidInput(
        f"Chunk {index} is of type {actual}. The operation must yield {yields.value}.",
        details={"code": "STREAM_CHUNK_NOT_OBJECT", "chunk_index": index, "actual_type": actual},
    )


def merge_chunks(left: Any, right: Any, depth: int = 0) -> Any:
    """Takes both over: `left` is changed in place, so a merge costs only as much as `right` is large."""
    if not (isinstance(left, dict) and isinstance(right, dict)) or depth >= MAX_MERGE_DEPTH:
        return right
    for name, value in right.items():
        left[name] = merge_chunks(left.get(name), value, depth + 1)
    return left
