"""Refusing a request that the server cannot parse, and that so never reaches the site."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from wakeline.http import error_reply
from wakeline.protocol import InvalidInput

_MAX_URL_BYTES = 65_535  # The parser's own.
_TOO_LONG = (
    f"The URL is longer than the limit of {_MAX_URL_BYTES} bytes. "
    "Criteria have a limit of their own, WAKELINE_MAX_CRITERIA_BYTES."
)
_HEAD = (
    b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
    b"vary: accept\r\ncache-control: no-store\r\nconnection: close\r\n\r\n"
)


class HttpProtocol(HttpToolsProtocol):
    """uvicorn's own answers in plain text, with neither a code nor a cause."""

    url = b""

    def send_400_response(self, msg: str) -> None:
        malformed = "The request is not valid HTTP/1.1. Percent-encode a space or non-ASCII text in its URL."
        body = error_reply(
            InvalidInput(_TOO_LONG if len(self.url) > _MAX_URL_BYTES else malformed), None
        ).body
        self.transport.write(_HEAD % len(body) + body)
        self.transport.close()
