"""Reading a stream of parts in the NDJSON framing. Nothing here does I/O."""

from typing import Any

import msgspec

from wakeline.client.errors import ConnectionLost
from wakeline.protocol import rejection_from


class _Line(msgspec.Struct, gc=False):
    chunk: msgspec.Raw = msgspec.Raw()
    done: bool = False
    error: str | None = None
    code: str = "INTERNAL"
    details: dict[str, Any] | None = None


_lines = msgspec.json.Decoder(_Line)


class Parser:
    """Takes a reply's bytes, split anywhere, until `ended`. Then `conclude` says how it ended."""

    def __init__(self) -> None:
        self.ended = False
        self._unfinished: list[bytes] = []
        self._failure: Exception | None = ConnectionLost("The reply was cut before its end.")

    def parts(self, data: bytes) -> list[msgspec.Raw]:
        """The JSON of each part that `data` completes. The parts before a failure are still given."""
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        self._unfinished.append(rest)
        parts = []
        for text in lines:
            try:
                line = _lines.decode(text)
            except (ValueError, RecursionError):
                line = _Line()
            if not line.chunk:
                self.ended, self._failure = True, _failure_in(line, text)
                break
            parts.append(line.chunk)
        return parts

    def conclude(self) -> None:
        """Raises unless the stream ended well."""
        if self._failure:
            raise self._failure


def _failure_in(line: _Line, text: bytes) -> Exception | None:
    if line.error is not None:
        return rejection_from(line.code, line.error, line.details)
    return None if line.done else ConnectionLost(f"The reply holds a line that is not a part: {text[:80]!r}")
