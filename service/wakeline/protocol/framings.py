"""A stream of parts as bytes. Each reply has a framing object of its own.

Parts are handed in as lines of JSON. Encoded JSON never holds a raw line break, so no value can
forge a delimiter, and a whole batch is framed by one `replace`.
"""

from abc import ABC, abstractmethod

import msgspec

from wakeline.protocol.errors import Rejection, error_body
from wakeline.protocol.media_types import JSON, YAML
from wakeline.protocol.yaml_values import write_yaml

NDJSON = "application/x-ndjson"
EVENTS = "text/event-stream"
STREAM_TYPES = (JSON, YAML, NDJSON, EVENTS)


class Framing(ABC):
    content_type: str

    def opening(self) -> bytes:
        return b""

    @abstractmethod
    def parts(self, lines: bytes) -> bytes:
        """Frames one or more JSON values, joined by LF."""

    def token(self, token: str) -> bytes:
        return self.parts(token_line(token))

    def page(self, lines: bytes, token: str | None) -> bytes:
        """Frames parts and the token after them, either of which may be missing."""
        return (self.parts(lines) if lines else b"") + (self.token(token) if token else b"")

    @abstractmethod
    def heartbeat(self) -> bytes:
        """Bytes that keep an idle connection open and that a reader passes over."""

    @abstractmethod
    def ending(self) -> bytes: ...

    @abstractmethod
    def failure(self, rejection: Rejection) -> bytes: ...

    def feed_failure(self, rejection: Rejection) -> bytes:
        return self.failure(rejection)


class _Multipart(Framing):
    content_type = "multipart/json; boundary=cut"
    _BEGIN, _END, _BLANK = b"\r\n\r\n", b"\r\n--cut", b" "

    def __init__(self) -> None:
        self._begun = False

    def opening(self) -> bytes:
        return b"--cut" + self.parts(b'"ACK"')

    def parts(self, lines: bytes) -> bytes:
        framed = self._begin() + self._joined(lines) + self._END
        self._begun = False
        return framed

    def heartbeat(self) -> bytes:
        """Begins the next part early, with blank space before its value."""
        return self._begin() + self._BLANK

    def ending(self) -> bytes:
        return self.parts(b'"FIN"') + b"--"

    def failure(self, rejection: Rejection) -> bytes:
        return self.parts(_error_line(rejection)) + self.ending()

    def feed_failure(self, rejection: Rejection) -> bytes:
        """A feed's readers know only its own kinds of parts, and can tell by the missing token (G10)."""
        return self.ending()

    def _begin(self) -> bytes:
        begun, self._begun = self._begun, True
        return b"" if begun else self._BEGIN

    def _joined(self, lines: bytes) -> bytes:
        return lines.replace(b"\n", self._END + self._BEGIN)


class _YamlMultipart(_Multipart):
    content_type = "multipart/yaml; boundary=cut"
    _BLANK = b"\n"

    def _joined(self, lines: bytes) -> bytes:
        return (self._END + self._BEGIN).join(map(write_yaml, msgspec.json.Decoder().decode_lines(lines)))


class _Ndjson(Framing):
    content_type = NDJSON

    def parts(self, lines: bytes) -> bytes:
        return b'{"chunk":%b}\n' % lines.replace(b"\n", b'}\n{"chunk":')

    def heartbeat(self) -> bytes:
        return b" "

    def ending(self) -> bytes:
        return b'{"done":true}\n'

    def failure(self, rejection: Rejection) -> bytes:
        return _error_line(rejection) + b"\n"


class _Events(Framing):
    content_type = EVENTS

    def opening(self) -> bytes:
        return self.heartbeat()  # A browser reports the stream as open only once it has a byte.

    def parts(self, lines: bytes) -> bytes:
        return b"data: %b\n\n" % lines.replace(b"\n", b"\n\ndata: ")

    def token(self, token: str) -> bytes:
        return b"id: %b\n%b" % (token.encode(), super().token(token))

    def heartbeat(self) -> bytes:
        return b":\n\n"

    def ending(self) -> bytes:
        return b"event: done\ndata: true\n\n"

    def failure(self, rejection: Rejection) -> bytes:
        return b"event: error\ndata: %b\n\n" % msgspec.json.encode(error_body(rejection))


def _error_line(rejection: Rejection) -> bytes:
    body = error_body(rejection)
    return msgspec.json.encode({"error": body.pop("message"), **body})


_FRAMINGS: dict[str, type[Framing]] = {
    JSON: _Multipart,
    YAML: _YamlMultipart,
    NDJSON: _Ndjson,
    EVENTS: _Events,
}


def framing_for(media_type: str) -> Framing:
    return _FRAMINGS[media_type]()


def token_line(token: str | None) -> bytes:
    return b'{"token":"%b"}' % token.encode() if token else b""


def whole_body(media_type: str, lines: bytes, token: str | None) -> tuple[bytes, str]:
    """A whole body, and its type."""
    framing = framing_for(media_type)
    return framing.opening() + framing.page(lines, token) + framing.ending(), framing.content_type
