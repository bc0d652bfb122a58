"""The loop that a feed and a replica share: make a request, tell the listeners, pause after a failure."""

import asyncio
import logging
import math
import time
from abc import ABC, abstractmethod
from asyncio import sleep
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime
from typing import Literal, NamedTuple, TypeAlias

import aiohttp

from wakeline.client.errors import AskAgain, ConnectionLost, status_behind
from wakeline.client.parts import Change, Mark, read_parts
from wakeline.client.retry import Patience, is_expiry, is_missing_route
from wakeline.client.source import CopyBookmark
from wakeline.client.transport import parts_of
from wakeline.protocol import Rejection, SetupError

Status: TypeAlias = Literal["idle", "syncing", "live", "retrying", "failed"]

_ATTEMPTS = 5
_LEAST_EMPTY_WAIT_SECONDS = 1

_log = logging.getLogger("wakeline.client")


class RoundResult(NamedTuple):
    caught_up: bool
    empty: bool


RunRound: TypeAlias = Callable[[bool, Callable[[], None]], Awaitable[RoundResult]]
"""Makes one request, which may wait if its first argument says so, and stores the reply.
It calls the second whenever it has stored something on the way."""


class SyncLoop(ABC):
    def __init__(self) -> None:
        self._listeners: dict[object, Callable[[], object]] = {}
        self._reads: dict[object, Status] = {}
        self._waits: set[asyncio.Timeout] = set()
        self.error: Exception | None = None
        """The cause, while retrying or failed."""
        self.reread_cause: str | None = None
        """Why the service last sent it back to the start, with a 410: `pruned`, `migrated` and so on."""
        self.downloaded_bytes = 0
        self.downloaded_parts = 0
        """The entries and removals that this object has read."""

    @property
    def status(self) -> Status:
        return next(iter(self._reads.values()), None) or ("failed" if self.error else "idle")

    @property
    def synced_at(self) -> datetime | None:
        """When it last caught up."""
        moments = [bookmark.synced_at or 0 for bookmark in self._bookmarks()]
        return datetime.fromtimestamp(min(moments) / 1000, UTC) if moments and all(moments) else None

    def subscribe(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Calls `listener` after each change of contents or status, until the returned function is called."""
        key = object()
        self._listeners[key] = listener

        def unsubscribe() -> None:
            self._listeners.pop(key, None)

        return unsubscribe

    async def sync(self) -> None:
        """Reads until it has caught up."""
        await self._read(self._step)

    async def follow(self) -> None:
        """Catches up, then applies each change as it is committed, until its task is cancelled.

        It outlasts any outage, and raises only what asking again cannot mend.
        """
        await self._read(self._step, lambda _: False, following=True)

    @abstractmethod
    async def _step(self, wait: bool, advanced: Callable[[], None]) -> RoundResult: ...

    @abstractmethod
    def _bookmarks(self) -> list[CopyBookmark]: ...

    def _outlasts(self, error: Exception) -> bool:
        """Whether following goes on after an error that would end `sync`."""
        if status_behind(error) == 401:
            return True
        return is_missing_route(error) and any(each.token or each.replacing for each in self._bookmarks())

    async def _read(
        self,
        step: RunRound,
        until: Callable[[RoundResult], bool] = lambda outcome: outcome.caught_up,
        *,
        following: bool = False,
    ) -> None:
        read, patience, live = object(), Patience(math.inf if following else _ATTEMPTS), False
        failure = None

        def advanced() -> None:
            patience.succeeded(caught_up=False)
            self._publish(read, "syncing")

        self._publish(read, "syncing")
        try:
            while True:
                began = time.monotonic()
                try:
                    outcome = await step(live, advanced)
                except AskAgain:
                    continue
                except (Rejection, ConnectionLost) as error:
                    if isinstance(error, Rejection) and is_expiry(error):
                        self.reread_cause = error.details.get("cause")
                        _log.info("Reading a feed again (%s): %s", self.reread_cause, error)
                    delay = patience.delay_seconds(error, passing=following and self._outlasts(error))
                    if delay is None:
                        raise
                    live = False
                    self._publish(read, "retrying" if delay else "syncing", error if delay else None)
                    if delay:
                        await sleep(delay)
                    continue
                waited_for_nothing, live = live and outcome.empty, outcome.caught_up
                patience.succeeded(caught_up=live)
                if until(outcome):
                    return
                self._publish(read, "live" if live else "syncing")
                # A cache, or a server that is shutting down, answers a wait at once.
                if waited_for_nothing and (early := began + _LEAST_EMPTY_WAIT_SECONDS - time.monotonic()) > 0:
                    await sleep(early)
        except Exception as error:
            failure = error
            raise
        finally:
            self._publish(read, None, failure)

    async def _parts(
        self, response: aiohttp.ClientResponse, address: str
    ) -> AsyncGenerator[list[Change] | Mark, None]:
        async with aclosing(parts_of(response, self._count_bytes)) as batches:
            async for parts in batches:
                try:
                    for said in read_parts(parts):
                        self.downloaded_parts += 0 if isinstance(said, Mark) else len(said)
                        yield said
                except ValueError:
                    raise SetupError(f"{address} must be a feed with id in its io:output.") from None

    def _count_bytes(self, count: int) -> None:
        self.downloaded_bytes += count

    @asynccontextmanager
    async def _interruptible(self, wait: bool) -> AsyncIterator[None]:
        """Around a request. If it is one that waits, `_interrupt` ends it with `AskAgain`."""
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                if wait:
                    self._waits.add(deadline)
                yield
        except TimeoutError as error:
            raise (AskAgain() if deadline.expired() else error) from None
        finally:
            self._waits.discard(deadline)

    def _interrupt(self) -> None:
        while self._waits:
            self._waits.pop().reschedule(0)

    def _publish(self, read: object, status: Status | None, error: Exception | None = None) -> None:
        """`status` is `None` once the read has ended."""
        if status:
            self._reads[read] = status
        else:
            del self._reads[read]
        self.error = error
        self._notify()

    def _notify(self) -> None:
        for listener in list(self._listeners.values()):
            try:
                listener()
            except Exception:
                _log.exception("A listener failed.")
