"""A component's own operation over HTTP: as a value, parts, a composed value, bytes or fetched content."""

from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from typing import Any, TypeVar

from wakeline.calls import Batch, FetchRoute, OperationRoute, RouteCall, run_batch
from wakeline.http.endpoints.base import Endpoint, Runtime, begun
from wakeline.http.replies import ByteStream, PartStream, Reply, WholeReply, result_reply, value_reply
from wakeline.http.requests import Request
from wakeline.manifest import Route
from wakeline.operations import Fetcher
from wakeline.protocol import JSON, OCTETS, STREAM_TYPES, VALUE_TYPES

T = TypeVar("T")

_STATUS_SECONDS = 1
_NEVER_READ = "without io:output it answers 204, and nothing is read. Add io:output."


class OperationEndpoint(Endpoint):
    def __init__(self, route: Route, runtime: Runtime) -> None:
        self.target = OperationRoute(route, runtime.runner)
        self._route = route
        self._operation = self.target.operation
        self._runtime = runtime

    async def check(self) -> list[str]:
        return [_NEVER_READ] if self._route.output is False and self._operation.streaming else []

    async def answer(self, request: Request) -> Reply:
        route, operation, target = self._route, self._operation, self.target
        if not operation.options.transaction:
            request.refuse_idempotency_key()
        call, produced = await self._read(request)
        if operation.options.transaction:
            media_type = JSON if route.output is False else request.negotiate(VALUE_TYPES)
            batch = Batch([call], request.identity, request.idempotency_key(), is_single_write=True)
            (result,) = await self._run_for(request, run_batch(self._runtime.runner, batch))
            return result_reply(result, media_type)
        if route.output is False:
            await self._run_for(request, target.run_unread(call))
            return WholeReply(204)
        if target.answers_bytes and operation.streaming:
            chunks = await begun(self._runtime, request, self._batches(call, b"", None))
            return ByteStream(route.status, produced, chunks)
        if target.answers_bytes:
            return WholeReply(
                route.status, await self._run_for(request, target.run_for_bytes(call)), produced
            )
        if operation.streaming and not target.composition:
            media_type = request.negotiate(STREAM_TYPES)
            batches = self._batches(call, b"\n", self._status_seconds())
            return PartStream(route.status, media_type, await begun(self._runtime, request, batches))
        media_type = request.negotiate(VALUE_TYPES)
        if target.composition:
            return value_reply(await self._run_for(request, target.compose(call)), media_type, route.status)
        return result_reply(await self._run_for(request, target.run(call)), media_type)

    async def _read(self, request: Request) -> tuple[RouteCall, str]:
        """The call, and the media type of any bytes that it answers."""
        if request.method != "GET":
            request.refuse_parameters()
        given, body, produced = self.target.given(request.parameters, request.inputs), {}, None
        if self._route.upload:
            given[self._route.upload.property] = upload = request.upload()
            produced = upload.accept
        else:
            body = await request.body.properties()
        call = RouteCall(
            target=self.target, identity=request.identity, variables=request.variables, given=given, body=body
        )
        return call, produced or OCTETS

    async def _run_for(self, request: Request, work: Coroutine[Any, Any, T]) -> T:
        """Runs the call until the client leaves. One with a stream or an upload counts as an open stream."""
        if not (self._operation.streaming or self._route.upload):
            return await request.while_connected(work)
        with self._runtime.open_streams.hold(request, endless=False) as ending:
            # An upload's caller is checked as it is read. Once it is whole, its operation may finish.
            return await request.while_connected(work, ending if self._operation.streaming else None)

    def _status_seconds(self) -> float:
        """How long the status waits for the first part, so that a refusal before it is not sent as a 2xx."""
        longest = self._runtime.limits.heartbeat_seconds
        return longest if self._operation.options.errors else min(longest, _STATUS_SECONDS)

    async def _batches(
        self, call: RouteCall, separator: bytes, status_seconds: float | None
    ) -> AsyncGenerator[bytes, None]:
        async with aclosing(self.target.open(call)) as pump:
            await pump.opened()
            await pump.wait(status_seconds)
            yield b""
            while items := await pump.take():
                yield separator.join(items)


class FetchEndpoint(Endpoint):
    def __init__(self, route: Route, runtime: Runtime) -> None:
        self.target = FetchRoute(route, runtime.runner)
        self._route = route
        self._runtime = runtime
        self._fetcher = Fetcher(route.redirects, runtime.limits.max_fetch_idle_seconds)

    async def check(self) -> list[str]:
        return [_NEVER_READ] if self._route.output is False else []

    async def start(self) -> None:
        await self._runtime.exits.enter_async_context(self._fetcher)

    async def answer(self, request: Request) -> Reply:
        request.refuse_parameters()
        request.refuse_idempotency_key()
        given = {
            "authority": request.header("host") or "",
            "path": request.path,
            "parameters": request.inputs,
        }
        located = await request.while_connected(self.target.locate(request.identity, given))
        if self._route.output is False:
            return WholeReply(204)
        if request.header("if-none-match") is not None:
            return WholeReply(304)
        headers: dict[str, str] = {}

        async def body() -> AsyncGenerator[bytes, None]:
            async with self._fetcher.open(located) as content:
                headers.update(content.headers)
                yield b""
                async for chunk in content.chunks:
                    yield chunk

        chunks = await begun(self._runtime, request, body())
        return ByteStream(self._route.status, headers.pop("content-type", OCTETS), chunks, headers)
