"""What processes say to one another. During an upgrade two releases do, so fields are only ever added."""

from typing import Any

import msgspec
from msgspec import Struct

from wakeline.auth import Identity


class RelayMessage(Struct, frozen=True, kw_only=True, tag=True):
    stream: str
    """Chosen by the caller. At most one question about a stream is open, so it also addresses the answer."""


class RelayQuestion(RelayMessage, frozen=True, kw_only=True):
    sender: str


class Open(RelayQuestion, frozen=True, kw_only=True):
    """Admit this call, and keep its answers as `stream`."""

    name: str
    inputs: dict[str, Any]
    identity: Identity | None
    chain: tuple[str, ...]
    upload: tuple[str, str, str | None] | None
    """The stream that the sender keeps it as, its type, and the type to answer in."""
    trace_id: str | None = None


class Pull(RelayQuestion, frozen=True, kw_only=True):
    pass


class Answer(RelayMessage, frozen=True, kw_only=True):
    items: list[bytes] | None = None
    """`None` at the end of the stream."""
    error: dict[str, Any] | None = None
    refused: bool = False
    """The error is the operation's own, even where its code is also one of the service's."""


class Keep(RelayMessage, frozen=True, kw_only=True):
    """The reader is still there, though it may not be reading."""


class Close(RelayMessage, frozen=True, kw_only=True):
    pass


decoder: "msgspec.json.Decoder[Open | Pull | Answer | Keep | Close]" = msgspec.json.Decoder(
    Open | Pull | Answer | Keep | Close
)


def pack(value: Any) -> bytes:
    return b"b" + value if isinstance(value, bytes) else b"j" + msgspec.json.encode(value)


def unpack(item: bytes) -> Any:
    return item[1:] if item.startswith(b"b") else msgspec.json.decode(item[1:])
