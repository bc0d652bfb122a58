"""What one reply brings for one feed, held back until a token covers it."""

import pickle
import time
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Self

from msgspec.structs import replace

from wakeline.client.errors import ConnectionLost
from wakeline.client.parts import Change, Listing, Mark
from wakeline.client.source import CopyBookmark, Source
from wakeline.protocol import SetupError

_MAX_MEMORY_BYTES = 8 * 1024 * 1024


class Download:
    """A long reply has tokens along the way. One is stored when more follows it, or the reply ends well.

    A reply may also hold a whole table before its only token, so the changes overflow into a file.
    """

    def __init__(
        self, source: Source, stored: CopyBookmark | None, bookmark: CopyBookmark, top: int = 0
    ) -> None:
        """`bookmark` is where the request starts, given what is `stored`. `top` grows a live list."""
        self.source = source
        self.stored = stored
        self.bookmark = bookmark
        self.grown = source.grown(bookmark, top)
        self.phase = ""
        self.limit: int | None = None
        self.count = 0
        self.token: str | None = None
        self._listing: Listing | None = None
        self._runs = 0
        self._spool = SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def url(self, *, wait: bool, paged: bool) -> str:
        return self.source.url(self.bookmark, self.grown, wait=wait, paged=paged)

    def add(self, said: list[Change] | Mark) -> None:
        if isinstance(said, Mark):
            self.token, self._listing = said.token, said.listing or self._listing
        else:
            try:
                pickle.dump(said, self._spool)
            except OSError as error:
                raise SetupError(f"Cannot hold a long reply in a temporary file: {error}.") from error
            self._runs += 1
            self.count += len(said)

    def changes(self) -> Iterator[Change]:
        self._spool.seek(0)
        for _ in range(self._runs):
            yield from pickle.load(self._spool)

    def is_short(self) -> bool:
        """For a reply that has ended: whether it did so before reaching its limit."""
        return self.limit is None or self.count < self.limit

    def is_caught_up(self) -> bool:
        """Windows are read at different moments, so only a short reply of changes makes a copy whole (G3)."""
        return self.phase == "changes" and self.is_short()

    def moved(self, *, ended: bool, whole: bool) -> CopyBookmark:
        """The bookmark at the last token. It is `whole` once caught up; in a replica, once all feeds are."""
        if not self.token:
            raise ConnectionLost("The reply was cut before its token.")
        before = self.bookmark
        if self._runs and self.token == before.token:
            address = self.source.address
            raise ConnectionLost(f"{address} repeated its last reply. A cache must not ignore the query.")
        listing = self._listing or before.newest_listing
        moved = replace(
            before,
            token=self.token,
            windows_read=self.phase == "changes" or (ended and self.is_short()) or self.source.stop,
            listing=listing if whole or before.in_first_read else before.listing,
            newest_listing=listing,
            grown=self.grown,
        )
        return replace(moved, replacing=False, synced_at=now()) if whole else moved

    def go_on_from(self, stored: CopyBookmark) -> None:
        self.stored = self.bookmark = stored
        self.token, self._runs = None, 0
        self._spool.seek(0)
        self._spool.truncate()


def now() -> int:
    """In epoch milliseconds."""
    return time.time_ns() // 1_000_000
