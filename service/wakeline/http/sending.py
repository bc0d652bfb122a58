"""A reply as a Litestar response, to which a host's headers, cookies and hooks apply."""

import asyncio
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from litestar import Response
from litestar.datastructures import Cookie
from litestar.response import File

from wakeline.http.admission import Cors
from wakeline.http.compression import CODINGS, LEAST_BYTES, Compressor
from wakeline.http.counters import Counters
from wakeline.http.litestar_internals import BareResponse
from wakeline.http.replies import ByteStream, PartStream, Reply, WholeReply, error_reply
from wakeline.http.requests import Request
from wakeline.http.streams import BodyWriter, Ending, OpenStreams, Send
from wakeline.protocol import EVENTS, Unavailable, framing_for, negotiate_coding

VARY = "wakeline.vary"
"""The key in a scope under which a reply that a cache may keep leaves its `vary`."""

ReplyOrFile: TypeAlias = Reply | File

_BODILESS = (204, 304)
_ALWAYS = {"x-content-type-options": "nosniff", "cache-control": "no-store"}


@dataclass(frozen=True)
class ReplySender:
    """Turns one site's replies into responses."""

    cors: Cors
    open_streams: OpenStreams
    counters: Counters

    def response(self, request: Request, answer: ReplyOrFile) -> Response[Any]:
        """With the headers that every reply has."""
        headers = self.cors.headers(request) | _ALWAYS
        if request.method not in ("GET", "HEAD", "OPTIONS"):
            # A browser hides whether a redirect turned a write into a GET. This header tells.
            headers["wakeline-method"] = request.method
        if isinstance(answer, File):
            answer.headers = headers | answer.headers
            self.counters.answered(request, 200)
            self.counters.ended(request, 200)
            return answer
        if request.cache_seconds and answer.status < 400:
            headers["cache-control"] = f"public, max-age={request.cache_seconds}"
        headers.update(answer.headers)
        return ReplyResponse(self, request, answer, headers)


class ReplyResponse(BareResponse):
    def __init__(self, sender: ReplySender, request: Request, reply: Reply, headers: dict[str, str]) -> None:
        super().__init__(reply.body if isinstance(reply, WholeReply) else b"", reply.status, headers)
        self._sender, self._request, self._reply = sender, request, reply

    def to_asgi_response(
        self,
        app: Any,
        request: Any,
        *,
        cookies: Iterable[Cookie] | None = None,
        headers: dict[str, str] | None = None,
        **_: Any,
    ) -> Any:
        """The handler's `headers` give way to the reply's own, on which the guarantees rest."""
        if headers:
            self.headers = headers | self.headers
        if cookies:
            self.cookies += cookies
        return self._send

    async def _send(self, scope: Any, receive: Any, send: Send) -> None:
        reply = self._reply
        try:
            if isinstance(reply, WholeReply):
                await self._send_whole(reply.content_type, send)
            else:
                await self._send_and_close(reply, send)
        except asyncio.CancelledError:
            if not self._sender.open_streams.shutting_down:
                raise
        finally:
            self._request.close()
        self._sender.counters.ended(self._request, self._reply.status)
        if self.background:
            await self.background()

    async def _send_whole(self, content_type: str | None, send: Send) -> None:
        request = self._request
        if self._reply.status >= 500 and request.method == "GET" and request.header("accept") == EVENTS:
            self.status_code, content_type = 200, EVENTS
            self.content = _error_event(self.content, request.header("last-event-id"))
        body = self.content
        if len(body) >= LEAST_BYTES and (compressor := self._compressor()):
            body = await compressor.compress(body, last=True)
        if self.status_code not in _BODILESS:
            self.headers["content-length"] = str(len(body))
        await send(self._start(content_type))
        await send({"type": "http.response.body", "body": b"" if self._request.method == "HEAD" else body})

    async def _send_and_close(self, reply: PartStream | ByteStream, send: Send) -> None:
        body: Any = reply.chunks if isinstance(reply, ByteStream) else reply.batches
        try:
            await self._hold_and_stream(reply, send)
        finally:
            if not body.ag_running:  # Otherwise the writer's task is still closing it.
                await body.aclose()

    async def _hold_and_stream(self, reply: PartStream | ByteStream, send: Send) -> None:
        request, endless = self._request, isinstance(reply, PartStream) and reply.endless
        with ExitStack() as held:
            try:
                ending = held.enter_context(self._sender.open_streams.hold(request, endless=endless))
            except Unavailable as full:
                self._reply = refusal = error_reply(full, request.header("accept"))
                self.status_code, self.content = refusal.status, refusal.body
                kept = {name: value for name, value in self.headers.items() if name not in reply.headers}
                self.headers = {**kept, "cache-control": "no-store", **refusal.headers}
                return await self._send_whole(refusal.content_type, send)
            await asyncio.sleep(0)  # Lets `expect: 100-continue` be answered ahead of the reply.
            return await self._stream(reply, ending, send)

    async def _stream(self, reply: PartStream | ByteStream, ending: Ending, send: Send) -> None:
        request = self._request
        cached = self.headers["cache-control"].startswith("public")
        if not cached:  # nginx caches only what it buffers.
            self.headers["x-accel-buffering"] = "no"
        compressor = self._compressor() if isinstance(reply, PartStream) and not reply.endless else None
        writer = BodyWriter(compressor.before(send) if compressor else send, request.pattern, ending)
        if isinstance(reply, ByteStream):
            await send(self._start(reply.content_type))
        else:
            framing = framing_for(reply.media_type)
            await send(self._start(framing.content_type))
        if request.method == "HEAD":
            await send({"type": "http.response.body", "body": b""})
        elif isinstance(reply, ByteStream):
            await writer.send_bytes(reply)
        else:
            await writer.send_parts(
                reply,
                framing,
                heartbeat_seconds=request.limits.heartbeat_seconds,
                cached=cached,
                count_parts=self._sender.counters.parts.inc,
            )

    def _compressor(self) -> Compressor | None:
        """A host's own compression would compress the body a second time."""
        request = self._request
        if not request.compressible or request.connection.app.compression_config:
            return None
        self.headers["vary"] += ", accept-encoding"
        if coding := negotiate_coding(request.header("accept-encoding") or "", CODINGS):
            self.headers["content-encoding"] = coding
            return Compressor(coding)
        return None

    def _start(self, content_type: str | None) -> dict[str, Any]:
        if content_type:
            self.headers["content-type"] = content_type
        if self._request.cache_seconds:
            scope: Any = self._request.connection.scope
            scope[VARY] = self.headers["vary"]
        lines = list(_encoded(*self.headers.items()))
        for cookie in self.cookies:
            if not cookie.documentation_only:
                lines.append(cookie.to_encoded_header())
        self._sender.counters.answered(self._request, self._reply.status)
        return {"type": "http.response.start", "status": self.status_code, "headers": lines}


def _error_event(error: bytes, last_id: str | None) -> bytes:
    """An `EventSource` gives up for good at any status but 200, and asks again when a stream ends."""
    return b"id: %b\nevent: error\ndata: %b\n\n" % ((last_id or "").encode("latin-1"), error)


def keeping_vary(scope: Any, send: Send) -> Send:
    """Puts back what a host's `CORSConfig` takes out of the header `vary`."""

    async def sending(message: Any) -> None:
        if message["type"] == "http.response.start" and VARY in scope:
            message["headers"] = [*message["headers"], (b"vary", scope[VARY].encode())]
        await send(message)

    return sending


@lru_cache(maxsize=256)  # Most replies have the same headers.
def _encoded(*headers: tuple[str, str]) -> tuple[tuple[bytes, bytes], ...]:
    """Of names that differ only in case, the last wins."""
    return tuple({name.lower().encode(): value.encode() for name, value in headers}.items())
