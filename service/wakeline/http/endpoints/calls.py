"""A component's own operation over HTTP: as a value, a stream of parts, a composed value or bytes."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping
from contextlib import aclosing, nullcontext
from typing import Any, TypeVar

import msgspec

from wakeline.database import Transaction
from wakeline.http.endpoints.base import Runtime
from wakeline.http.endpoints.operation_endpoint import OperationEndpoint
from wakeline.http.endpoints.route_checks import answers_bytes, check_fit
from wakeline.http.endpoints.transactional import (
    AdmittedCall,
    Result,
    Run,
    TransactionalEndpoint,
    refuse_key,
    run_calls,
)
from wakeline.http.replies import ByteStream, PartStream, Reply, WholeReply, value_reply
from wakeline.http.requests import Request, read_properties, read_upload
from wakeline.manifest import Route
from wakeline.operations import Call, Composition, Pump
from wakeline.protocol import JSON, OCTETS, STREAM_TYPES, VALUE_TYPES, InvalidInput, Refusal, TooLarge

T = TypeVar("T")

_STATUS_SECONDS = 1


class CallEndpoint(OperationEndpoint):
    def __init__(self, route: Route, runtime: Runtime) -> None:
        super().__init__(route, runtime, runtime.registry[f"{route.component}.{route.endpoint}"])
        check_fit(route, self.operation)
        self._composition = None
        if route.compose is not msgspec.UNSET:
            self._composition = Composition(
                route.compose, lambda path, remedy: route.mistake(f"flow:compose{path}", remedy)
            )

    async def answer(self, request: Request) -> Reply:
        refuse_key(request)
        inputs, produced = await self._inputs(request)
        call = self._call(request, inputs)
        if self._route.output is False:
            await self._attend(request, self._unread(call))
            return WholeReply(204)
        if answers_bytes(self._route, self.operation):
            return await self._bytes(request, call, produced or OCTETS)
        if self.operation.streaming and not self._composition:
            media_type = request.negotiate(STREAM_TYPES)
            batches = self._batches(call, self._line, b"\n", self._status_seconds())
            return PartStream(request.status, media_type, await self._begun(request, batches))
        media_type = request.negotiate(VALUE_TYPES)
        if self._composition:
            parts = await self._attend(request, self._collected(call))
            return value_reply(self._composition.of(parts), media_type, request.status)
        return (await self._attend(request, self._result(request, call))).reply(media_type)

    async def _result(self, request: Request, call: Call) -> Result:
        result = await self._dispatcher.execute(call)
        if isinstance(result, bytes):
            raise TypeError(f"{self.operation.name} answered bytes. Annotate it with -> bytes.")
        shown = None if self._route.output is False else self._shown(result)
        if shown is None:
            return Result(204)
        return Result(request.status, msgspec.Raw(msgspec.json.encode(shown)))

    async def _inputs(self, request: Request) -> tuple[dict[str, Any], str | None]:
        """The path overrides the body. With the input comes the type that the route is to produce."""
        given = self._from_url(request)
        if self._route.upload is None:
            return await read_properties(request) | given, None
        upload = read_upload(request)
        return {**given, self._route.upload.property: upload}, upload.accept

    def _from_url(self, request: Request) -> dict[str, Any]:
        """A GET's query stands in for its body."""
        schema, listed = self.operation.input, self._route.input
        if request.method != "GET":
            request.refuse_parameters()
        for name in request.parameters:
            if not self._takes(name) or (listed is not None and name not in listed):
                known = listed if listed is not None else schema.properties if schema else ()
                raise InvalidInput(
                    f"There is no parameter {name}. This route takes {', '.join(known) or 'none'}."
                )
        return {
            name: self._from_text(name, text)
            for name, text in {**request.parameters, **request.inputs}.items()
            if self._takes(name)  # A variable may be there for an access rule alone.
        }

    def _from_text(self, name: str, text: str) -> Any:
        return self.operation.input.from_text(name, text) if self.operation.input else text

    async def _attend(self, request: Request, work: Coroutine[Any, Any, T]) -> T:
        """What reads a stream, in either direction, counts as an open one."""
        streams = self.operation.streaming or self._route.upload
        with self._runtime.open_streams.hold(request, endless=False) if streams else nullcontext() as ending:
            # An upload is checked as it is read. Once it is whole, its operation may finish.
            return await request.while_connected(work, ending if self.operation.streaming else None)

    async def _unread(self, call: Call) -> None:
        async with self._dispatcher.open(call) as answers:
            if not self.operation.streaming:
                await anext(answers)

    async def _bytes(self, request: Request, call: Call, media_type: str) -> Reply:
        if self.operation.streaming:
            batches = self._batches(call, _only_bytes, b"", None)
            return ByteStream(request.status, media_type, await self._begun(request, batches))
        result = await self._attend(request, self._dispatcher.execute(call))
        return WholeReply(request.status, _only_bytes(result), media_type)

    def _status_seconds(self) -> float:
        """How long the status waits for the first part, so that a refusal before it is not sent as a 2xx."""
        longest = self._runtime.limits.heartbeat_seconds
        return longest if self.operation.options.errors else min(longest, _STATUS_SECONDS)

    async def _batches(
        self, call: Call, encode: Callable[[Any], bytes], separator: bytes, status_seconds: float | None
    ) -> AsyncGenerator[bytes, None]:
        async with aclosing(Pump(self._dispatcher.open(call), encode)) as pump:
            await pump.opened()
            await pump.wait(status_seconds)
            yield b""
            while items := await pump.take():
                yield separator.join(items)

    async def _collected(self, call: Call) -> list[Any]:
        limits = self._runtime.limits
        lines: list[bytes] = []
        size = 0
        async with aclosing(Pump(self._dispatcher.open(call), self._line)) as pump:
            while items := await pump.take():
                lines += items
                size += sum(map(len, items))
                if len(lines) > limits.max_compose_parts:
                    raise _too_much(f"{limits.max_compose_parts} parts, WAKELINE_MAX_COMPOSE_PARTS")
                if size > limits.max_compose_bytes:
                    raise _too_much(f"{limits.max_compose_bytes} bytes, WAKELINE_MAX_COMPOSE_BYTES")
        return list(map(msgspec.json.decode, lines))

    def _line(self, chunk: Any) -> bytes:
        return msgspec.json.encode(self._shown(chunk))

    def _shown(self, value: Any) -> Any:
        """Through a list of properties, what has none does not pass."""
        if isinstance(listed := self._route.output, bool):
            return value
        if isinstance(value, list | tuple):
            return [self._shown(item) for item in value]
        return {name: value[name] for name in listed if name in value} if isinstance(value, dict) else None


class TransactionalCallEndpoint(CallEndpoint, TransactionalEndpoint):
    """An operation with `transaction=True`."""

    async def answer(self, request: Request) -> Reply:
        media_type = JSON if self._route.output is False else request.negotiate(VALUE_TYPES)
        call = AdmittedCall(self, request, await read_properties(request))
        (result,) = await self._attend(request, run_calls(self._runtime, request, [call]))
        return result.reply(media_type)

    async def prepare(self) -> tuple[Run, None]:
        return self._run, None

    async def _run(
        self, admitted: AdmittedCall, used: Mapping[str, msgspec.Raw], transaction: Transaction | None
    ) -> Result:
        request, body = admitted.request, dict(admitted.body)
        for name, output in used.items():
            value = msgspec.json.decode(output)
            body[name] = self._from_text(name, value) if isinstance(value, str) else value
        call = Call(
            self.operation.name, body | self._from_url(request), request.identity, transaction=transaction
        )
        return await self._result(request, call)


def _only_bytes(answered: Any) -> bytes:
    if not isinstance(answered, bytes):
        raise Refusal("NOT_BYTES", "This route answers bytes, and its operation answered a value.")
    return answered


def _too_much(limit: str) -> TooLarge:
    return TooLarge(f"The stream is too long to compose: the limit is {limit}. Ask for less.")
