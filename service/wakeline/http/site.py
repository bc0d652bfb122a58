"""The way of every request: route, access, endpoint, reply."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from wakeline.auth import Identity, Verifier
from wakeline.http.assets import Assets
from wakeline.http.cors import Cors, Headers
from wakeline.http.endpoint import Runtime
from wakeline.http.endpoints import endpoint_for
from wakeline.http.failures import error_reply, rejection_for
from wakeline.http.openapi import describe
from wakeline.http.replies import ByteStream, PartStream, Reply, Whole
from wakeline.http.requests import Request
from wakeline.http.routing import Router
from wakeline.http.streaming import Outflow
from wakeline.manifest import Route
from wakeline.protocol import (
    Forbidden,
    InvalidInput,
    MethodNotAllowed,
    Unauthenticated,
    Unavailable,
    framing_for,
)

Send = Callable[[Any], Awaitable[None]]

access_log = logging.getLogger("wakeline.access")

_BODILESS = (204, 304)


class Site:
    """An ASGI application. Making one does no I/O, and raises `SetupError` where a route does not fit."""

    def __init__(
        self,
        routes: Sequence[Route],
        runtime: Runtime,
        *,
        verifier: Verifier,
        cors: Cors,
        prefix: str,
        pages: Path | None,
    ) -> None:
        self._holds = runtime.holds
        self._meters = runtime.meters
        self.endpoints = {route: endpoint_for(route, runtime) for route in routes}
        self._router = Router(routes)
        self._assets = Assets(partial(describe, self.endpoints, runtime, prefix=prefix), pages)
        self._verifier = verifier
        self._cors = cors
        self._limits = runtime.limits
        self._prefix = prefix.encode()

    async def __call__(
        self, scope: Mapping[str, Any], receive: Callable[[], Awaitable[Any]], send: Send
    ) -> None:
        started = time.perf_counter()
        request = Request(scope, receive, self._limits)
        try:
            try:
                reply = await self._answer(request, self._path(scope))
            except Exception as error:
                reply = error_reply(rejection_for(error, _label(request)[1]), request.header("accept"))
            if isinstance(reply, Whole):
                await self._send_whole(request, reply, send)
            else:
                reply = await self._send_stream(request, reply, send)
        finally:
            request.close()
        if access_log.isEnabledFor(logging.DEBUG):
            # The pattern stands for the URL, which may hold a token.
            facts = {"method": request.method, "route": _label(request)[1], "status": reply.status}
            access_log.debug("Answered.", extra={**facts, "seconds": round(time.perf_counter() - started, 4)})

    def has_route(self, scope: Mapping[str, Any]) -> bool:
        try:
            return self._router.match(self._path(scope)) is not None
        except InvalidInput:
            return False

    def _path(self, scope: Mapping[str, Any]) -> bytes:
        path: bytes = scope["raw_path"].removeprefix(scope.get("root_path", "").encode())
        return path[len(self._prefix) :] if path.startswith(self._prefix) else b""

    async def _answer(self, request: Request, path: bytes) -> Reply:
        match = self._router.match(path)
        if match is None:
            return await self._assets.answer(request, path)
        methods, values = match
        route = methods.get(request.method)
        if route is None:
            allowed = ", ".join([*methods, "OPTIONS"])
            if request.method == "OPTIONS":
                return Whole(204, headers={"allow": allowed})
            refusal = MethodNotAllowed(f"This path takes {allowed}.")
            return error_reply(refusal, request.header("accept"), {"allow": allowed})
        request.route = route
        request.variables = dict(zip(route.variables, values, strict=True))
        if not route.cache_seconds:  # A reply that all callers share must not depend on who asked first.
            request.identity = await self._admit(request)
        return await self.endpoints[route].answer(request)

    async def _admit(self, request: Request) -> Identity | None:
        access = request.route.access
        authorization = request.raw_headers.get(b"authorization")
        if access.anonymous:
            try:
                return await self._verifier.identify(authorization) if authorization else None
            except (Unauthenticated, Unavailable):
                return None
        if not authorization:
            raise Unauthenticated(
                'This route needs a credential, sent as "authorization: Bearer CREDENTIAL".'
            )
        identity = await self._verifier.identify(authorization)
        if not access.admits(identity, request.variables):
            raise Forbidden("The credential is good, but this route's access rules do not admit it.")
        return identity

    async def _send_whole(self, request: Request, reply: Whole, send: Send) -> None:
        headers = self._headers(request, reply, reply.content_type)
        if reply.status not in _BODILESS:
            headers.append((b"content-length", b"%d" % len(reply.body)))
        await send(self._start(request, reply, headers))
        await send({"type": "http.response.body", "body": b"" if request.method == "HEAD" else reply.body})

    async def _send_stream(self, request: Request, reply: PartStream | ByteStream, send: Send) -> Reply:
        """Returns what was sent, which is a refusal where too many streams are open."""
        source = reply.chunks if isinstance(reply, ByteStream) else reply.batches
        try:
            with ExitStack() as held:
                try:
                    endless = isinstance(reply, PartStream) and reply.endless
                    ending = held.enter_context(self._holds.hold(request, endless=endless))
                except Unavailable as full:
                    refusal = error_reply(full, request.header("accept"))
                    await self._send_whole(request, refusal, send)
                    return refusal
                await asyncio.sleep(0)  # Lets `expect: 100-continue` be answered ahead of the reply.
                await self._flow(request, reply, ending, send)
                return reply
        finally:
            await source.aclose()

    async def _flow(
        self, request: Request, reply: PartStream | ByteStream, ending: "asyncio.Future[Any]", send: Send
    ) -> None:
        cached = _caching(request, reply).startswith("public")
        outflow = Outflow(send, _label(request)[1])
        if isinstance(reply, ByteStream):
            content_type, send_body = reply.content_type, partial(outflow.send_bytes, reply, ending)
        else:
            framing = framing_for(reply.media_type)
            content_type = framing.content_type
            send_body = partial(
                outflow.send_parts,
                reply,
                framing,
                ending,
                heartbeat_seconds=self._limits.heartbeat_seconds,
                cached=cached,
                count_parts=self._meters.parts.inc,
            )
        headers = self._headers(request, reply, content_type)
        if not cached:  # nginx caches only what it buffers.
            headers.append((b"x-accel-buffering", b"no"))
        await send(self._start(request, reply, headers))
        if request.method == "HEAD":
            await send({"type": "http.response.body"})
        else:
            await send_body()

    def _headers(self, request: Request, reply: Reply, content_type: str | None) -> Headers:
        headers = self._cors.headers(request)
        if content_type:
            headers += (b"content-type", content_type.encode()), (b"x-content-type-options", b"nosniff")
        if "cache-control" not in reply.headers:
            headers.append((b"cache-control", _caching(request, reply).encode()))
        for name, value in reply.headers.items():
            headers.append((name.encode(), value.encode()))
        return headers

    def _start(self, request: Request, reply: Reply, headers: Headers) -> dict[str, Any]:
        self._meters.requests(*_label(request), reply.status).inc()
        return {"type": "http.response.start", "status": reply.status, "headers": headers}


def _label(request: Request) -> tuple[str, str]:
    route: Route | None = getattr(request, "route", None)
    return (request.method, route.path) if route else ("", "")


def _caching(request: Request, reply: Reply) -> str:
    if own := reply.headers.get("cache-control"):
        return own
    route: Route | None = getattr(request, "route", None)
    if route and route.cache_seconds and reply.status < 400:
        return f"public, max-age={route.cache_seconds}"
    return "no-store"
