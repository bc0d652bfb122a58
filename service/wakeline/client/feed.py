"""Keeping a copy in step with a feed: send the last token, apply the parts, keep the new token."""

import asyncio
import math
import time
from asyncio import sleep
from collections.abc import Callable, Iterable
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias, TypeVar, overload

import msgspec

from wakeline.client.bookmark import Bookmark, Reply, after_expiry, after_reply, resume
from wakeline.client.changes import Change, Changes
from wakeline.client.copy import Copy
from wakeline.client.errors import ConnectionLost
from wakeline.client.retry import Patience, is_expiry
from wakeline.client.source import Source
from wakeline.client.transport import Transport, parts_of
from wakeline.protocol import NDJSON, Rejection, SetupError

T = TypeVar("T")
Status: TypeAlias = Literal["idle", "syncing", "live", "retrying", "failed"]

_ATTEMPTS = 5
_LEAST_EMPTY_WAIT_SECONDS = 1
_SILENCE_SECONDS = 60  # A connection can die without closing. This is longer than a wait.


class Feed:
    """A feed and its copy. `Client.feed` makes one."""

    def __init__(self, transport: Transport, source: Source, copy: Copy) -> None:
        self._transport = transport
        self._source = source
        self._copy = copy
        self._listeners: dict[object, Callable[[], object]] = {}
        self._reads: dict[object, Status] = {}
        self.error: Exception | None = None
        """The cause, while retrying or failed."""
        self.downloaded_bytes = 0
        self.downloaded_parts = 0
        """The entries and removals that this object has read."""

    @property
    def status(self) -> Status:
        return next(iter(self._reads.values()), None) or ("failed" if self.error else "idle")

    @property
    def synced_at(self) -> datetime | None:
        """When the copy last caught up."""
        moment = self._bookmark().synced_at
        return None if moment is None else datetime.fromtimestamp(moment / 1000, UTC)

    @overload
    def entries(self) -> list[dict[str, Any]]: ...
    @overload
    def entries(self, type: type[T]) -> list[T]: ...
    def entries(self, type: Any = dict) -> list[Any]:
        """In no promised order. `type` is anything that msgspec decodes, such as a dataclass."""
        stored = self._copy.entries() if self._owns_copy() else []
        return list(map(msgspec.json.Decoder(type).decode, stored))

    @overload
    def get(self, id: str) -> dict[str, Any] | None: ...
    @overload
    def get(self, id: str, type: type[T]) -> T | None: ...
    def get(self, id: str, type: Any = dict) -> Any:
        stored = self._copy.get(id) if self._owns_copy() else None
        return None if stored is None else msgspec.json.decode(stored, type=type)

    def count(self) -> int:
        return self._copy.count() if self._owns_copy() else 0

    def subscribe(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Calls `listener` after each reply and change of status, until the returned function is called."""
        key = object()
        self._listeners[key] = listener

        def unsubscribe() -> None:
            self._listeners.pop(key, None)

        return unsubscribe

    async def sync(self) -> None:
        """Reads until the copy has caught up."""
        await self._read(lambda reply: reply.caught_up, _ATTEMPTS)

    async def next_window(self) -> bool:
        """Reads one window, and says whether there may be another.

        If the token has expired, it reads on until the new copy is whole.
        """
        await self._read(lambda _: not self._bookmark().replacing, _ATTEMPTS)
        return not self._bookmark().windows_read

    async def follow(self) -> None:
        """Catches up, then applies each change as it is committed, until its task is cancelled.

        It outlasts any outage, and raises only what asking again cannot mend.
        """
        await self._read(lambda _: False, math.inf)

    async def _read(self, until: Callable[[Reply], bool], attempts: float) -> None:
        read, patience, live = object(), Patience(attempts), False
        failure = None
        self._publish(read, "syncing")
        try:
            while True:
                began = time.monotonic()
                try:
                    reply = await self._step(wait=live)
                except (Rejection, ConnectionLost) as error:
                    if (delay := patience.delay_seconds(error)) is None:
                        raise
                    live = False
                    self._publish(read, "retrying" if delay else "syncing", error if delay else None)
                    if delay:
                        await sleep(delay)
                    continue
                waited_for_nothing = live and reply and not reply.count
                live = reply.caught_up if reply else live
                patience.succeeded(caught_up=live)
                if reply and until(reply):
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

    async def _step(self, *, wait: bool) -> Reply | None:
        """Sends one request and stores its outcome. `None` if another read moved the copy first."""
        base = self._copy.bookmark()
        bookmark = resume(base, self._source.name)
        with Changes() as changes:
            try:
                reply = await self._download(bookmark, changes, wait=wait)
            except Rejection as error:
                if is_expiry(error):
                    await self._commit(base, after_expiry(bookmark), [])
                raise
            moved = after_reply(bookmark, reply, stop=self._source.stop, now=time.time_ns() // 1_000_000)
            return reply if await self._commit(base, moved, changes) else None

    async def _download(self, bookmark: Bookmark, changes: Changes, *, wait: bool) -> Reply:
        url, address = self._source.url(bookmark, wait=wait), self._source.address
        headers = {"accept": NDJSON}
        if bookmark.replacing and not bookmark.token:
            # A stored first reply may end in the token that just expired.
            headers["cache-control"] = "no-cache"
        async with (
            self._transport.send("GET", url, headers, silence_seconds=_SILENCE_SECONDS) as response,
            aclosing(parts_of(response, self._count_bytes)) as batches,
        ):
            try:
                async for parts in batches:
                    self.downloaded_parts += changes.add(parts)
            except ValueError:
                raise SetupError(f"{address} must be a feed with id in its io:output.") from None
        if not changes.token:
            raise ConnectionLost("The reply was cut before its token.")
        if changes.count and changes.token == bookmark.token:
            raise ConnectionLost(f"{address} repeated its last reply. A cache must not ignore the query.")
        phase, limit = response.headers.get("wakeline-phase", ""), response.headers.get("wakeline-limit", "")
        if phase not in ("window", "changes"):
            raise SetupError(f"{address} sent no wakeline-phase header. A proxy must pass it on.")
        return Reply(changes.token, phase, changes.count, int(limit) if limit.isdecimal() else math.inf)

    async def _commit(self, base: Bookmark | None, moved: Bookmark, changes: Iterable[Change]) -> bool:
        if await self._copy.commit(base, moved, changes):
            return True
        if (source := (self._copy.bookmark() or moved).source) != moved.source:
            raise SetupError(f"This copy is in use for {source}. Give each feed a copy of its own.")
        return False

    def _bookmark(self) -> Bookmark:
        return resume(self._copy.bookmark(), self._source.name)

    def _owns_copy(self) -> bool:
        stored = self._copy.bookmark()
        return stored is not None and stored.source == self._source.name

    def _count_bytes(self, count: int) -> None:
        self.downloaded_bytes += count

    def _publish(self, read: object, status: Status | None, error: Exception | None = None) -> None:
        """`status` is `None` once the read has ended."""
        if status:
            self._reads[read] = status
        else:
            del self._reads[read]
        self.error = error
        for listener in list(self._listeners.values()):
            try:
                listener()
            except Exception as fault:
                context = {"message": "A feed's listener failed.", "exception": fault}
                asyncio.get_running_loop().call_exception_handler(context)
