"""Where a copy stands in its feed, and how a reply moves it. Nothing here does I/O."""

from msgspec import Struct
from msgspec.structs import replace


class Bookmark(Struct, frozen=True):
    source: str
    """The URL and query that the copy is of."""
    token: str | None = None
    windows_read: bool = False
    replacing: bool = False
    """After a 410, replies fill a new set of entries. Readers see the old until the new is whole."""
    synced_at: int | None = None
    """When the copy last caught up, in epoch milliseconds."""


class Reply(Struct, frozen=True):
    """What a reply says beside its changes."""

    token: str
    phase: str
    count: int
    limit: float

    @property
    def short(self) -> bool:
        return self.count < self.limit

    @property
    def caught_up(self) -> bool:
        """Windows are read at different moments, so only a short reply of changes makes a copy whole (G3)."""
        return self.phase == "changes" and self.short


def resume(stored: Bookmark | None, source: str) -> Bookmark:
    """The stored bookmark, unless it is of another source."""
    return stored if stored and stored.source == source else Bookmark(source)


def after_expiry(bookmark: Bookmark) -> Bookmark:
    return replace(bookmark, token=None, windows_read=False, replacing=True)


def after_reply(bookmark: Bookmark, reply: Reply, *, stop: bool, now: int) -> Bookmark:
    windows_read = reply.phase == "changes" or reply.short or stop
    moved = replace(bookmark, token=reply.token, windows_read=windows_read)
    return replace(moved, replacing=False, synced_at=now) if reply.caught_up else moved
