"""From the bytes of an NDJSON reply to its parts, and to what they say. Nothing here does I/O."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import msgspec

from wakeline.client.errors import ConnectionLost
from wakeline.protocol import rejection_from

Change: TypeAlias = tuple[str, int | None, str | None]
"""An id, its VERSION, and the entry as the JSON that was sent. A removal has only the id."""


class Listing(msgspec.Struct, frozen=True):
    """The order of a live list, and what lies beyond it."""

    ids: tuple[str, ...] = ()
    more: bool = False
    count: int | None = None


class NestedOutput(msgspec.Struct, frozen=True):
    """A relation that a feed's entries show."""

    entity: str
    many: bool
    on: dict[str, str] = {}
    """Each property of the related rows, with the parent's that it equals."""
    properties: dict[str, str] = {}
    key: tuple[str, ...] = ()
    nested: "dict[str, NestedOutput]" = {}


class Mark(msgspec.Struct, gc=False):
    """A part that is not a change."""

    token: str | None = None
    listing: Listing | None = msgspec.field(default=None, name="list")

    # Among several feeds, the heading of one, or its refusal.
    feed: str | None = None
    phase: str = ""
    limit: int | None = None
    properties: dict[str, str] | None = None
    key: tuple[str, ...] = ()
    unique: list[list[str]] | None = None
    types: dict[str, str] | None = None
    entity: str | None = None
    nested: dict[str, NestedOutput] = {}
    history: str | None = None
    status: int = 0
    error: dict[str, Any] | None = None

    # The last part of several feeds.
    consistent: bool | None = None
    idempotency_days: float | None = None
    writes: list[str] | None = None
    """Of the idempotency keys that were asked about, those that the service has."""

    caller: str | None = None
    caller_claim: str | None = None


class _Part(msgspec.Struct, gc=False):
    entry: msgspec.Raw = msgspec.Raw()
    removed: str | None = None


class _EntryIdentity(msgspec.Struct, gc=False):
    id: str
    VERSION: int | None = None


_part = msgspec.json.Decoder(_Part).decode
_identity = msgspec.json.Decoder(_EntryIdentity).decode
_mark = msgspec.json.Decoder(Mark).decode


def read_parts(parts: list[msgspec.Raw]) -> Iterator[list[Change] | Mark]:
    """Runs of changes, and the marks between them. Raises `ValueError` for what is no part of a feed."""
    run: list[Change] = []
    for raw in parts:
        part = _part(raw)
        if part.entry:
            identity = _identity(part.entry)
            run.append((identity.id, identity.VERSION, str(part.entry, "utf-8")))
        elif part.removed is not None:
            run.append((part.removed, None, None))
        elif (mark := _mark(raw)) == Mark():
            raise ValueError("Not a part of a feed.")
        else:
            if run:
                yield run
                run = []
            yield mark
    if run:
        yield run


class _NdjsonLine(msgspec.Struct, gc=False):
    chunk: msgspec.Raw = msgspec.Raw()
    done: bool = False
    error: str | None = None
    code: str = "INTERNAL"
    details: dict[str, Any] | None = None


_lines = msgspec.json.Decoder(_NdjsonLine)


class NdjsonParser:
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
                line = _NdjsonLine()
            if not line.chunk:
                self.ended, self._failure = True, _failure_in(line, text)
                break
            parts.append(line.chunk)
        return parts

    def conclude(self) -> None:
        """Raises unless the stream ended well."""
        if self._failure:
            raise self._failure


def _failure_in(line: _NdjsonLine, text: bytes) -> Exception | None:
    if line.error is not None:
        return rejection_from(line.code, line.error, line.details)
    return None if line.done else ConnectionLost(f"The reply holds a line that is not a part: {text[:80]!r}")
