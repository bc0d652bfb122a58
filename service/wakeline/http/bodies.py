"""A request's body: receiving it within its limits, and reading it as a value or as an upload."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from wakeline.http.litestar_internals import LitestarRequest, body_already_read
from wakeline.manifest import UploadRule
from wakeline.protocol import (
    JSON,
    OCTETS,
    VALUE_TYPES,
    InvalidInput,
    Limits,
    Rejection,
    SchemaViolation,
    TimedOut,
    TooLarge,
    UnsupportedMediaType,
    covers,
    decode,
    media_type_of,
)

_IDLE = "The body stood still for longer than the limit of {:g} s, WAKELINE_MAX_BODY_IDLE_SECONDS."
_DECODED_IN_PLACE_BYTES = 16 * 1024

# More threads would decode no faster, and each would hold a half-built body.
_decoding = ThreadPoolExecutor(max_workers=1, thread_name_prefix="wakeline-decoding")


class RequestBody:
    def __init__(
        self,
        receiver: "BodyReceiver",
        headers: Mapping[bytes, bytes],
        limits: Limits,
        check_caller: Callable[[], Awaitable[None]],
    ) -> None:
        """`check_caller` is awaited for each piece, since a credential can expire during a slow body."""
        self._receiver = receiver
        self._headers = headers
        self._limits = limits
        self._check_caller = check_caller

    async def properties(self, *, exact_numbers: bool = False) -> dict[str, Any]:
        body = await self.value(exact_numbers=exact_numbers)
        if body is None:
            return {}
        if not isinstance(body, dict):
            raise SchemaViolation("The body must be an object.")
        return body

    async def value(self, *, exact_numbers: bool = False, shape: Any = None) -> Any:
        """`None` where the body is empty. The options are those of `decode`."""
        limits, media_type = self._limits, self._media_type or JSON
        if self._length:
            self._check_type(media_type, VALUE_TYPES)
        data = bytearray()
        async for chunk in self._limited(limits.max_body_bytes, "WAKELINE_MAX_BODY_BYTES"):
            data += chunk
        if not data:
            return None
        is_small = len(data) <= _DECODED_IN_PLACE_BYTES
        read = partial(
            decode,
            bytes(data),
            media_type,
            max_depth=limits.max_input_depth,
            max_values=limits.max_input_values,
            max_yaml_values=limits.max_yaml_values,
            exact_numbers=exact_numbers,
            shape=shape,
        )
        del data
        return read() if is_small else await asyncio.get_running_loop().run_in_executor(_decoding, read)

    def stream(self, rule: UploadRule) -> tuple[AsyncIterator[bytes], str]:
        """Returns its pieces as they arrive, and its media type."""
        media_type = self._media_type or OCTETS
        self._check_type(media_type, rule.accept or ("*/*",))
        if rule.max_bytes is None:
            return self._limited(self._limits.max_upload_bytes, "WAKELINE_MAX_UPLOAD_BYTES"), media_type
        return self._limited(rule.max_bytes, "which map:stream sets for this route"), media_type

    @property
    def _media_type(self) -> str:
        return media_type_of(self._headers.get(b"content-type", b"").decode("latin-1"))

    @property
    def _length(self) -> int:
        return int(self._headers.get(b"content-length") or 0)

    def _check_type(self, media_type: str, patterns: tuple[str, ...]) -> None:
        if not any(covers(pattern, media_type) for pattern in patterns):
            raise UnsupportedMediaType(
                f"The body is {media_type}. Send content-type {' or '.join(patterns)}."
            )
        if (self._headers.get(b"content-encoding") or b"identity").lower() != b"identity":
            raise UnsupportedMediaType("Send the body uncompressed, without content-encoding.")

    def _limited(self, max_bytes: int, source: str) -> AsyncIterator[bytes]:
        too_large = f"The body is larger than the limit of {max_bytes} bytes, {source}."
        if self._length > max_bytes:
            raise TooLarge(too_large)

        async def counted() -> AsyncIterator[bytes]:
            count = 0
            async for chunk in self._receiver.chunks():
                count += len(chunk)
                if count > max_bytes:
                    raise TooLarge(too_large)
                await self._check_caller()
                yield chunk
            await self._check_caller()
            # uvicorn drops the body of such a request, which must not pass for an empty one.
            announced = self._length or self._headers.get(b"transfer-encoding")
            if announced and not count and self._headers.get(b"upgrade"):
                raise InvalidInput(
                    "A body cannot be sent with an upgrade header. Set the client to HTTP/1.1."
                )

        return counted()


class BodyReceiver:
    """What a client sends after its headers: a body, and at last the news that it has left.

    Both come through one ASGI channel, so one task reads it for everyone. A second reader, watching
    for the departure, would swallow pieces of the body.
    """

    def __init__(self, connection: LitestarRequest, max_idle_seconds: float) -> None:
        self._connection = connection
        self._max_idle_seconds = max_idle_seconds
        self._chunks: asyncio.Queue[bytes | None] = asyncio.Queue(maxsize=2)
        self._complete = False
        self._failure: Rejection | None = None
        self._listening: asyncio.Task[None] | None = None

    def listen(self) -> "asyncio.Future[None]":
        """The future is done once the client has left.

        Listening answers `expect: 100-continue`, so it starts only once the request is wanted.
        """
        if self._listening is None:
            self._listening = asyncio.create_task(self._listen())
        return self._listening

    def close(self) -> None:
        if self._listening:
            self._listening.cancel()

    async def chunks(self) -> AsyncIterator[bytes]:
        """A body that is cut raises, so that nobody takes its beginning for the whole."""
        if (body := body_already_read(self._connection.scope)) is not None:
            yield body
            return
        self.listen()
        while not (self._complete and self._chunks.empty()):
            try:
                async with asyncio.timeout(self._max_idle_seconds):
                    chunk = None if self._failure else await self._chunks.get()
            except TimeoutError:
                raise TimedOut(_IDLE.format(self._max_idle_seconds)) from None
            if self._failure:
                raise self._failure
            if chunk:
                yield chunk

    async def _listen(self) -> None:
        receive: Callable[[], Awaitable[Any]] = self._connection.receive
        while (message := await receive())["type"] == "http.request":
            if not self._failure:
                if body := message.get("body"):
                    await self._offer(body)
                self._complete = not (self._failure or message.get("more_body"))
                self._wake()
        if not self._complete:
            self._failure = InvalidInput("The connection closed before the body ended.")
            self._wake()

    async def _offer(self, body: bytes) -> None:
        """A body that nobody reads is dropped in the end, since the departure lies behind it."""
        try:
            async with asyncio.timeout(self._max_idle_seconds):
                await self._chunks.put(body)
        except TimeoutError:
            self._failure = TimedOut(_IDLE.format(self._max_idle_seconds))

    def _wake(self) -> None:
        if self._chunks.empty():
            self._chunks.put_nowait(None)
