"""Requests that stay open, and sending a reply while it is produced.

Litestar's own `Stream` is not used: it swallows pieces of the request's body, and cancels the
`await`s in a generator's `finally`. Here one task pumps the generator and is cancelled at most once.
It asks for the next batch only when the server has taken the last, which is the back-pressure (G11).
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from enum import Enum, auto
from math import inf
from typing import Any, TypeAlias

from wakeline.http.replies import ByteStream, Checkpoint, PartStream, rejection_for
from wakeline.http.requests import Request
from wakeline.protocol import Framing, Rejection, Unavailable

GRACE_SECONDS = 5
_LONGEST_SLEEP_SECONDS = 86400
Send = Callable[[Any], Awaitable[None]]

_LAST_WRITE_SECONDS = 2


class Interruption(Enum):
    DEPARTURE = auto()
    SHUTDOWN = auto()


Ending: TypeAlias = "asyncio.Future[Interruption | Rejection]"
"""What ends an open request from outside. A rejection says why its caller is no longer admitted."""


class OpenStreams:
    def __init__(self, max_open: int) -> None:
        self._max_open = max_open
        self._endless: dict[Ending, bool] = {}
        self.shutting_down = False
        """From then on, a request that is cancelled has outlasted the time that the server gives it."""

    def __len__(self) -> int:
        return len(self._endless)

    @contextmanager
    def hold(self, request: Request, *, endless: bool) -> Iterator[Ending]:
        """Counts the request as open. At shutdown, one that is not `endless` gets a little time to finish."""
        if len(self._endless) >= self._max_open:
            raise Unavailable(
                f"This server has {self._max_open} streams open, which is its limit, "
                "WAKELINE_MAX_OPEN_STREAMS. Try again shortly."
            )
        loop = asyncio.get_running_loop()
        ending: Ending = loop.create_future()
        request.departure.add_done_callback(lambda _: _end(ending, Interruption.DEPARTURE))
        may_lapse = request.seconds_to_next_check < inf
        watching = loop.create_task(_watch_caller(request, ending)) if may_lapse else None
        self._endless[ending] = endless
        if self.shutting_down:
            _end_for_shutdown(ending, endless)
        try:
            yield ending
        finally:
            del self._endless[ending]
            if watching:
                watching.cancel()

    def shut_down(self) -> None:
        self.shutting_down = True
        for ending, endless in self._endless.items():
            _end_for_shutdown(ending, endless)


async def _watch_caller(request: Request, ending: Ending) -> None:
    try:
        while True:
            await asyncio.sleep(min(request.seconds_to_next_check, _LONGEST_SLEEP_SECONDS))
            await request.check_caller()
    except Exception as error:
        _end(ending, rejection_for(error, request.pattern))


def _end_for_shutdown(ending: Ending, endless: bool) -> None:
    ending.get_loop().call_later(0 if endless else GRACE_SECONDS, _end, ending, Interruption.SHUTDOWN)


def _end(ending: Ending, reason: Interruption | Rejection) -> None:
    if not ending.done():
        ending.set_result(reason)


class BodyWriter:
    """The body of one reply. Returning before its last message makes the server abort the connection."""

    def __init__(self, send: Send, route: str, ending: Ending) -> None:
        self._send = send
        self._ending = ending
        self._route = route
        self._turn = asyncio.Lock()
        self._written_at = time.monotonic()
        self._torn = False

    async def send_bytes(self, reply: ByteStream) -> None:
        async def pump() -> None:
            async with aclosing(reply.chunks) as chunks:
                async for chunk in chunks:
                    await self._write(chunk)

        if await self._run(pump()) is None:
            await self._finish(b"")

    async def send_parts(
        self,
        reply: PartStream,
        framing: Framing,
        *,
        heartbeat_seconds: float,
        cached: bool,
        count_parts: Callable[[int], None],
    ) -> None:
        async def pump() -> None:
            async with aclosing(reply.batches) as batches:
                await self._write(framing.opening())
                async for batch in batches:
                    lines, token = (
                        (batch.lines, batch.token) if isinstance(batch, Checkpoint) else (batch, None)
                    )
                    await self._write(framing.page(lines, token))
                    count_parts(lines.count(b"\n") + bool(lines))

        heart = asyncio.create_task(self._beat(framing, heartbeat_seconds))
        try:
            outcome = await self._run(pump())
            if outcome is None:
                await self._finish(framing.ending(), heart)
            elif cached or outcome is Interruption.DEPARTURE:
                return  # A cache would keep a failure that ends in good order.
            else:
                # A client that has stopped reading must not keep an interrupted stream open.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LAST_WRITE_SECONDS if self._ending.done() else None):
                        await self._finish(_closing_bytes(framing, outcome, reply), heart)
        finally:
            heart.cancel()

    async def _run(self, pumping: Awaitable[None]) -> Interruption | Rejection | None:
        """What stopped the pump, or `None` where it reached the end."""
        pump = asyncio.ensure_future(pumping)
        try:
            await asyncio.wait((pump, self._ending), return_when=asyncio.FIRST_COMPLETED)
        finally:
            if interrupted := pump.cancel():
                await asyncio.wait((pump,))
        error = None if pump.cancelled() else pump.exception()
        rejection = rejection_for(error, self._route) if isinstance(error, Exception) else None
        if interrupted:
            return self._ending.result()
        if pump.cancelled():
            return rejection_for(RuntimeError("The stream raised CancelledError."), self._route)
        return rejection

    async def _beat(self, framing: Framing, seconds: float) -> None:
        while True:
            idle = time.monotonic() - self._written_at
            if idle >= seconds and not self._turn.locked():
                await self._write(framing.heartbeat())
            else:
                await asyncio.sleep(seconds - idle if idle < seconds else seconds)

    async def _write(self, data: bytes) -> None:
        async with self._turn:
            self._torn = True
            await self._send({"type": "http.response.body", "body": data, "more_body": True})
            self._torn = False
            self._written_at = time.monotonic()
        await asyncio.sleep(0)  # Neither a generator nor a send need ever give way to other tasks.

    async def _finish(self, data: bytes, heart: "asyncio.Task[None] | None" = None) -> None:
        async with self._turn:
            if heart:
                heart.cancel()
            if not self._torn:
                await self._send({"type": "http.response.body", "body": data})


def _closing_bytes(framing: Framing, cause: Interruption | Rejection, reply: PartStream) -> bytes:
    if not isinstance(cause, Rejection):
        if reply.endless:
            return framing.ending()
        cause = Unavailable("The server is shutting down. Send the request again.")
    return framing.feed_failure(cause) if reply.is_feed else framing.failure(cause)
