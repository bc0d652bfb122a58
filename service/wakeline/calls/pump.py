"""Reading a stream in a task of its own.

A generator must begin, run and end in one task, or the timeouts and task groups inside it break. Its
reader, though, may change from task to task, or wait for it only so long. So the pump owns it. The pump
is cancelled at most once, and whoever closes it waits for the generator's clean-up.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

from wakeline.protocol import ExecutionCancelled, Rejection

logger = logging.getLogger("wakeline")

_AHEAD_BYTES = 64 * 1024
_TURN_SECONDS = 0.002


class Pump:
    """Nothing is read until it is waited for. After that it stays a little ahead, and no more."""

    def __init__(
        self, opening: AbstractAsyncContextManager[AsyncIterator[Any]], encode: Callable[[Any], bytes]
    ) -> None:
        self._items: list[bytes] = []
        self._room = 1  # The first item is handed over before the generator goes on.
        self._failure: Exception | None = None
        self._closing = False
        self._opened = asyncio.Event()
        self._wanted = asyncio.Event()
        self._ready = asyncio.Event()
        self._task = asyncio.create_task(self._run(opening, encode))
        self._task.add_done_callback(self._end)

    async def opened(self) -> None:
        await self._opened.wait()
        self._raise_failure()

    async def wait(self, seconds: float | None = None) -> None:
        """Until an item or the end is there. A failure is raised once the items before it are taken."""
        self._wanted.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._ready.wait()
        self._raise_failure()

    async def take(self, seconds: float | None = None) -> list[bytes] | None:
        """`None` at the end, and no items where none came in time."""
        await self.wait(seconds)
        if not self._items:
            return None if self._task.done() else []
        items, self._items, self._room = self._items, [], _AHEAD_BYTES
        if not self._task.done():
            self._ready.clear()
        self._wanted.set()
        return items

    async def aclose(self) -> None:
        if not self._closing:
            self._closing = True
            self._task.cancel()
        await asyncio.wait((self._task,))
        failure, self._failure = self._failure, None
        if failure and not isinstance(failure, Rejection):
            logger.error("A stream failed after its reader had left.", exc_info=failure)

    async def _run(
        self, opening: AbstractAsyncContextManager[AsyncIterator[Any]], encode: Callable[[Any], bytes]
    ) -> None:
        try:
            async with opening as source:
                self._opened.set()
                await self._wanted.wait()
                await self._read(source, encode)
        except Exception as error:
            self._failure = error

    async def _read(self, source: AsyncIterator[Any], encode: Callable[[Any], bytes]) -> None:
        turn_ends = 0.0
        async for value in source:
            if self._closing:  # The generator swallowed the cancellation.
                return
            self._items.append(item := encode(value))
            self._room -= len(item) + 1
            self._ready.set()
            while self._room <= 0:
                self._wanted.clear()
                await self._wanted.wait()
            if time.monotonic() > turn_ends:  # A generator need never give way to other tasks.
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + _TURN_SECONDS

    def _end(self, _: object) -> None:
        self._opened.set()
        self._ready.set()

    def _raise_failure(self) -> None:
        if self._items or not self._task.done():
            return
        if failure := self._failure:
            self._failure = None
            raise failure
        if self._task.cancelled() or self._closing:
            raise ExecutionCancelled
