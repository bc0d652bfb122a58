"""Keeping a copy in step with a feed: send the last token, apply the parts, keep the new token."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar, overload

import msgspec
from msgspec.structs import replace

from wakeline.client.copies import MemoryCopy, SqliteCopy
from wakeline.client.download import Download
from wakeline.client.errors import AskAgain
from wakeline.client.follower import RoundResult, SyncLoop
from wakeline.client.parts import Change
from wakeline.client.retry import is_expiry
from wakeline.client.source import CopyBookmark, Source
from wakeline.client.transport import Transport
from wakeline.client.users import NOBODY, Credential
from wakeline.protocol import NDJSON, Rejection, SetupError

T = TypeVar("T")


class EntryReader(ABC):
    """The entries of one feed, wherever they are kept."""

    _source: Source

    @overload
    def entries(self) -> list[dict[str, Any]]: ...
    @overload
    def entries(self, type: type[T]) -> list[T]: ...
    def entries(self, type: Any = dict) -> list[Any]:
        """Ordered only in a live list. `type` is anything that msgspec decodes, such as a dataclass."""
        stored = self._entries()
        if places := {id: place for place, id in enumerate(self._bookmark().listing.ids)}:
            # An entity whose creation is still queued has no place yet, and goes first.
            stored = {id: stored[id] for id in sorted(stored, key=lambda id: places.get(id, -1))}
        return list(map(msgspec.json.Decoder(type).decode, stored.values()))

    @overload
    def get(self, id: str) -> dict[str, Any] | None: ...
    @overload
    def get(self, id: str, type: type[T]) -> T | None: ...
    def get(self, id: str, type: Any = dict) -> Any:
        stored = self._entry(id)
        return None if stored is None else msgspec.json.decode(stored, type=type)

    @abstractmethod
    def count(self) -> int:
        """How many entries are held."""

    @property
    def more(self) -> bool:
        """Whether the collection goes on past the end of a live list."""
        return self._bookmark().listing.more

    @property
    def total(self) -> int | None:
        """The size of a live list's whole collection, if it was opened with `count`."""
        return self._bookmark().listing.count

    async def load_more(self, count: int | None = None) -> bool:
        """Lengthens a live list by `count` entries, or else by its first `top`, and returns `more`."""
        await self._read_list(self._source.longer(self._bookmark(), count))
        return self.more

    async def turn_to(self, offset: int) -> None:
        """Makes a live list the page that begins after `offset` entities. Only the difference is read."""
        self._source.turn_to(offset)
        await self._read_list(0)

    @abstractmethod
    def _bookmark(self) -> CopyBookmark: ...

    @abstractmethod
    def _entries(self) -> dict[str, str]: ...

    @abstractmethod
    def _entry(self, id: str) -> str | None: ...

    @abstractmethod
    async def _read_list(self, least: int) -> None:
        """Catches up, with a list of at least that length."""


class Feed(SyncLoop, EntryReader):
    """A feed and its copy. `Client.feed` makes one."""

    def __init__(self, transport: Transport, source: Source, copy: MemoryCopy | SqliteCopy) -> None:
        super().__init__()
        self._transport = transport
        self._source = source
        self._copy = copy

    def count(self) -> int:
        with self._copy.at_one_instant():
            return self._copy.count() if self._shown() else 0

    async def next_window(self) -> bool:
        """Reads one window, and says whether there may be another.

        If the token has expired, it reads on until the new copy is whole.
        """
        await self._read(partial(self._step, paged=True), lambda _: not self._bookmark().replacing)
        return not self._bookmark().windows_read

    def sign_out(self) -> int:
        """Erases the copy, unless it was read with no credential. A feed has no unsent writes, so it is 0."""
        if (stored := self._copy.bookmark()) and stored.user != NOBODY:
            self._copy.erase()
            self._interrupt()
            self._notify()
        return 0

    async def _read_list(self, least: int) -> None:
        await self._read(partial(self._step, top=least))
        self._interrupt()

    async def _step(
        self, wait: bool, advanced: Callable[[], None], *, paged: bool = False, top: int = 0
    ) -> RoundResult:
        credential, stored = await self._transport.sign_in.credential(), self._copy.bookmark()
        user = stored.user if stored and credential.user is None else credential.user
        if credential.user is None and user == NOBODY:
            user = None  # What is read with a credential is not for all.
        resumed = stored if stored and self._is_for(stored, user) else CopyBookmark(self._source.name)
        with Download(self._source, stored, replace(resumed, user=user), top) as download:
            try:
                async with self._interruptible(wait):
                    await self._download(download.url(wait=wait, paged=paged), download, credential, advanced)
            except Rejection as error:
                if is_expiry(error):
                    await self._commit(download, download.bookmark.expired(), [])
                raise
            await self._store(download, ended=True)
            return RoundResult(download.is_caught_up(), empty=not download.count)

    async def _download(
        self, url: str, download: Download, credential: Credential, advanced: Callable[[], None]
    ) -> None:
        headers = {"accept": NDJSON}
        if download.bookmark.replacing and not download.bookmark.token:
            # A stored first reply may end in the token that just expired.
            headers["cache-control"] = "no-cache"
        async with (
            self._transport.send("GET", url, headers, patient=False, credential=credential) as response,
            aclosing(self._parts(response, self._source.address)) as parts,
        ):
            limit = response.headers.get("wakeline-limit", "")
            download.limit = int(limit) if limit.isdecimal() else None
            download.phase = response.headers.get("wakeline-phase", "")
            async for said in parts:
                if download.token:
                    await self._store(download, ended=False)
                    advanced()
                download.add(said)

    async def _store(self, download: Download, *, ended: bool) -> None:
        moved = download.moved(ended=ended, whole=ended and download.is_caught_up())
        if download.phase not in ("window", "changes"):
            raise SetupError(
                f"{self._source.address} sent no wakeline-phase header. A proxy must pass it on."
            )
        await self._commit(download, moved, download.changes())

    async def _commit(self, download: Download, moved: CopyBookmark, changes: Iterable[Change]) -> None:
        if not await self._copy.commit(download, moved, changes):
            if (source := (self._copy.bookmark() or moved).source) != moved.source:
                raise SetupError(f"This copy is in use for {source}. Give each feed a copy of its own.")
            raise AskAgain
        download.go_on_from(moved)

    def _bookmark(self) -> CopyBookmark:
        return self._shown() or CopyBookmark(self._source.name)

    def _bookmarks(self) -> list[CopyBookmark]:
        return [self._bookmark()]

    def _entries(self) -> dict[str, str]:
        with self._copy.at_one_instant():
            return self._copy.entries() if self._shown() else {}

    def _entry(self, id: str) -> str | None:
        with self._copy.at_one_instant():
            return self._copy.get(id) if self._shown() else None

    def _shown(self) -> CopyBookmark | None:
        """The stored bookmark, unless the copy is of another source or another user (G17)."""
        stored = self._copy.bookmark()
        return stored if stored and self._is_for(stored, self._transport.sign_in.user()) else None

    def _is_for(self, stored: CopyBookmark, user: str | None) -> bool:
        return stored.source == self._source.name and (user is None or stored.user in (user, NOBODY, None))
