"""Letting a manifest write `[$[0].month, $[1].month]`, where YAML itself would need quotes.

Between brackets or braces, YAML takes the bracket of an index for the start of a list. So where a text
is not YAML as it stands, the brackets of its indexes are hidden from the parser and put back afterwards.
"""

import re
from typing import Any

import msgspec

from wakeline.protocol import read_yaml

_INDEXED = re.compile(rb"\$(?:[\w.?]|\[(?:[^][,\n]|\[[^][,\n]*\])*\])+")
_OPENING, _CLOSING = "\U0010fffc".encode(), "\U0010fffd".encode()  # Unicode keeps these for private use.


def read_yaml_with_expressions(data: bytes, *, max_depth: int) -> Any:
    try:
        return read_yaml(data, max_depth=max_depth)
    except ValueError:
        hidden = _INDEXED.sub(lambda found: found[0].replace(b"[", _OPENING).replace(b"]", _CLOSING), data)
    encoded = msgspec.json.encode(read_yaml(hidden, max_depth=max_depth))
    return msgspec.json.decode(encoded.replace(_OPENING, b"[").replace(_CLOSING, b"]"))
