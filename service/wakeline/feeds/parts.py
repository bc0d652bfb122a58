"""The parts of a feed's reply, as lines of JSON."""

from collections.abc import Iterable
from typing import TypeAlias

import msgspec
from msgspec import Struct

_encode_lines = msgspec.json.Encoder().encode_lines


class Entry(Struct, gc=False):
    entry: object


class Removed(Struct, gc=False):
    removed: str


Part: TypeAlias = Entry | Removed


def lines_of(parts: Iterable[Part]) -> bytes:
    return _encode_lines(parts)[:-1]
