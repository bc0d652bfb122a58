"""All that Wakeline uses of uvicorn beyond its documented interface.

A release of uvicorn may change any of it, so `pyproject.toml` bounds the version, and
`tests/app/test_uvicorn_internals.py` and `test_serve.py` say whether the bound can be raised.
"""

import socket

from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from wakeline.http import MAX_URL_BYTES, error_reply
from wakeline.protocol import InvalidInput

_MAX_HEAD_BYTES = 512 * 1024  # More than one read, which may also hold the end of the request before.
_MALFORMED = "The request is not valid HTTP/1.1. Percent-encode a space or non-ASCII text in its URL."
_URL_TOO_LONG = (
    f"The URL is longer than the limit of {MAX_URL_BYTES} bytes. "
    "Criteria have a limit of their own, WAKELINE_MAX_CRITERIA_BYTES."
)
_REFUSAL = (
    b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
    b"vary: accept\r\ncache-control: no-store\r\nconnection: close\r\n\r\n%b"
)


class HttpProtocol(HttpToolsProtocol):
    """uvicorn's own keeps headers of any size, and refuses a malformed request without a code or a cause."""

    url = b""
    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle and self.cycle.scope is self.scope:  # The headers have ended.
            self._head_bytes = 0
            return
        self._head_bytes += len(data)
        if self._head_bytes > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self._refuse(f"The headers are longer than the limit of {_MAX_HEAD_BYTES} bytes.")

    def send_400_response(self, msg: str) -> None:
        self._refuse(_MALFORMED)

    def _refuse(self, cause: str) -> None:
        refusal = InvalidInput(_URL_TOO_LONG if len(self.url) > MAX_URL_BYTES else cause)
        body = error_reply(refusal, None).body
        self.transport.write(_REFUSAL % (len(body), body))
        self.transport.close()


def run_workers(config: Config, listener: socket.socket) -> None:
    """`uvicorn.run` would bind a socket of its own, and so too late to report a port that is in use."""
    Multiprocess(config, sockets=[listener]).run()
