"""A request, as an endpoint sees it. Each part is parsed when it is asked for."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from wakeline.auth import Identity
from wakeline.http.inbound import Inbound
from wakeline.manifest import Route, StreamMapping
from wakeline.protocol import (
    JSON,
    VALUE_TYPES,
    ExecutionCancelled,
    InvalidInput,
    Limits,
    SchemaViolation,
    TooLarge,
    UnsupportedMediaType,
    covers,
    decode,
    media_type_of,
    negotiate,
)

T = TypeVar("T")

_DECODED_IN_PLACE_BYTES = 16 * 1024
_ANY_UPLOAD = StreamMapping(property="")


class Request:
    route: Route
    variables: dict[str, str]
    identity: Identity | None = None
    _inbound: Inbound | None = None

    def __init__(
        self, scope: Mapping[str, Any], receive: Callable[[], Awaitable[Any]], limits: Limits
    ) -> None:
        self.method: str = scope["method"]
        self.raw_path: bytes = scope["raw_path"]
        self.raw_headers: dict[bytes, bytes] = dict(scope["headers"])
        self._query: bytes = scope["query_string"]
        self._receive = receive
        self._limits = limits

    @property
    def path(self) -> str:
        """As the client wrote it, escapes and all."""
        return self.raw_path.decode("latin-1")

    @property
    def status(self) -> int:
        """Of a reply that succeeds and has a body."""
        return 201 if self.method == "POST" else 200

    @property
    def inputs(self) -> dict[str, str]:
        return {name: self.variables[variable] for name, variable in self.route.inputs.items()}

    @property
    def scope(self) -> dict[str, str]:
        return {name: self.variables[variable] for name, variable in self.route.scope.items()}

    @property
    def parameters(self) -> Mapping[str, str]:
        return _parameters_in(self._query)

    def refuse_parameters(self, *known: str) -> None:
        for name in self.parameters:
            if name not in known:
                raise InvalidInput(
                    f"There is no parameter {name}. This route takes {', '.join(known) or 'none'}."
                )

    def header(self, name: str) -> str | None:
        value = self.raw_headers.get(name.encode())
        return None if value is None else value.decode("latin-1")

    @property
    def content_type(self) -> str:
        return media_type_of(self.header("content-type") or "")

    @property
    def content_length(self) -> int | None:
        length = self.raw_headers.get(b"content-length")
        return int(length) if length else None

    def negotiate(self, offered: tuple[str, ...]) -> str:
        return negotiate(self.header("accept") or "", offered)

    async def value(self, *, exact_numbers: bool = False) -> Any:
        """The body as JSON or YAML, or `None` where it is empty."""
        media_type = self.content_type or JSON
        if self.content_length:
            self._check_type(media_type, VALUE_TYPES)
        data = bytearray()
        async for chunk in self._body(self._limits.max_body_bytes, "WAKELINE_MAX_BODY_BYTES"):
            data += chunk
        if not data:
            return None

        def read() -> Any:
            depth = self._limits.max_input_depth
            return decode(bytes(data), media_type, max_depth=depth, exact_numbers=exact_numbers)

        return read() if len(data) <= _DECODED_IN_PLACE_BYTES else await asyncio.to_thread(read)

    async def properties(self, *, exact_numbers: bool = False) -> dict[str, Any]:
        """The body as an object that holds nothing but what `io:input` lists."""
        body = await self.value(exact_numbers=exact_numbers)
        if body is None:
            return {}
        if not isinstance(body, dict):
            raise SchemaViolation("The body must be an object.")
        if (allowed := self.route.input) is not None:
            for name in body:
                if name not in allowed:
                    raise SchemaViolation(
                        f"This route does not take the property {name}. "
                        f"It takes {', '.join(allowed) or 'none'}.",
                        details={"property": name},
                    )
        return body

    def upload(self) -> tuple[AsyncIterator[bytes], str, str | None]:
        """The unparsed body, its type, and the type to answer in where the route produces bytes."""
        mapping = self.route.stream or _ANY_UPLOAD
        media_type = self.content_type or "application/octet-stream"
        self._check_type(media_type, mapping.accept or ("*/*",))
        if mapping.max_bytes is None:
            chunks = self._body(self._limits.max_upload_bytes, "WAKELINE_MAX_UPLOAD_BYTES")
        else:
            chunks = self._body(mapping.max_bytes, "which map:stream sets for this route")
        return chunks, media_type, self.negotiate(mapping.produces) if mapping.produces else None

    async def attend(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` for as long as the client stays. It is cancelled once, and its clean-up finishes."""
        departure = self.departure
        task = asyncio.create_task(work)
        try:
            await asyncio.wait((task, departure), return_when=asyncio.FIRST_COMPLETED)
        finally:
            if task.cancel():
                await asyncio.wait((task,))
        if task.cancelled():
            raise ExecutionCancelled("The call was cancelled before it ended.")
        return task.result()

    @property
    def departure(self) -> "asyncio.Future[None]":
        return self._listening().departure

    def close(self) -> None:
        if self._inbound:
            self._inbound.departure.cancel()

    def _listening(self) -> Inbound:
        """Listening answers `expect: 100-continue`, so it starts only once the request is wanted."""
        if self._inbound is None:
            self._inbound = Inbound(self._receive, self._limits.max_body_idle_seconds)
        return self._inbound

    def _check_type(self, media_type: str, patterns: tuple[str, ...]) -> None:
        if not any(covers(pattern, media_type) for pattern in patterns):
            raise UnsupportedMediaType(
                f"The body is {media_type}. Send content-type {' or '.join(patterns)}."
            )
        if (self.header("content-encoding") or "identity").lower() != "identity":
            raise UnsupportedMediaType("Send the body uncompressed, without content-encoding.")

    def _body(self, max_bytes: int, source: str) -> AsyncIterator[bytes]:
        too_large = f"The body is larger than the limit of {max_bytes} bytes, {source}."
        if (self.content_length or 0) > max_bytes:
            raise TooLarge(too_large)

        async def counted() -> AsyncIterator[bytes]:
            count = 0
            async for chunk in self._listening().chunks():
                count += len(chunk)
                if count > max_bytes:
                    raise TooLarge(too_large)
                yield chunk
            # uvicorn drops the body of such a request, which must not pass for an empty one.
            announced = self.content_length or self.header("transfer-encoding")
            if announced and not count and self.header("upgrade"):
                raise InvalidInput(
                    "A body cannot be sent with an upgrade header. Set the client to HTTP/1.1."
                )

        return counted()


@lru_cache(maxsize=256)  # Clients that have caught up all send the same token, again and again.
def _parameters_in(query: bytes) -> Mapping[str, str]:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except ValueError:
        raise InvalidInput("The query must be UTF-8, percent-encoded.") from None
    parameters = dict(pairs)
    if len(parameters) < len(pairs):
        ((repeated, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidInput(f"The parameter {repeated} is given twice. Give it once.")
    return parameters
