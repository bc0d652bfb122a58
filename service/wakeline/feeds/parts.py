"""The parts of a feed's reply, as lines of JSON."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

_encode_lines = msgspec.json.Encoder().encode_lines


class Entry(Struct, gc=False):
    entry: object


class Removed(Struct, gc=False):
    removed: str


def lines_of(parts: Iterable[Entry | Removed]) -> bytes:
    return _encode_lines(list(parts))[:-1]
