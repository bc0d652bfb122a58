"""Letting pages of other origins call. Credentials travel in a header, so cookies are never allowed."""

from collections.abc import Collection

from wakeline.http.requests import Request

Headers = list[tuple[bytes, bytes]]

_EXPOSED = b"wakeline-phase, wakeline-limit, etag, location, retry-after"


class Cors:
    def __init__(self, origins: Collection[str]) -> None:
        self._origins = {origin.lower().removesuffix("/").encode() for origin in origins}
        self._everyone = b"*" in self._origins
        self._vary = (b"vary", b"accept, origin" if origins and not self._everyone else b"accept")

    def headers(self, request: Request) -> Headers:
        origin = b"*" if self._everyone else request.raw_headers.get(b"origin")
        if origin not in self._origins:
            return [self._vary]
        headers = [self._vary, (b"access-control-allow-origin", origin)]
        if request.method != "OPTIONS":
            return [*headers, (b"access-control-expose-headers", _EXPOSED)]
        return [
            *headers,
            (b"access-control-allow-methods", b"GET, HEAD, POST, PUT, PATCH, DELETE"),
            (
                b"access-control-allow-headers",
                request.raw_headers.get(b"access-control-request-headers", b""),
            ),
            (b"access-control-max-age", b"7200"),
        ]
