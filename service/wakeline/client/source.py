"""Which feed is meant, where a copy stands in it, and the URL of its next request. No I/O is done here."""

from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from wakeline.client.criteria import criteria_text
from wakeline.client.parts import Listing
from wakeline.protocol import SetupError

WAIT_SECONDS = 25


class CopyBookmark(Struct, frozen=True):
    source: str
    """The URL and query that the copy is of."""
    token: str | None = None
    windows_read: bool = False
    replacing: bool = False
    """After a 410, replies fill a new set of entries. Readers see the old until the new is whole."""
    synced_at: int | None = None
    """When the copy last caught up, in epoch milliseconds."""
    listing: Listing = Listing()
    """The one that belongs to the entries that readers see."""
    newest_listing: Listing = Listing()
    grown: tuple[int, int] | None = None
    """The `top` that a live list was opened with, and the one that it has now."""
    user: str | None = None
    """Who last read it, if that is known."""
    history: str | None = None
    """The service's name for the state of the database that the entries on show come from."""

    @property
    def in_first_read(self) -> bool:
        """Then there is no earlier state to keep on show."""
        return self.synced_at is None and not self.replacing

    def expired(self) -> "CopyBookmark":
        """The bookmark after a 410."""
        return replace(self, token=None, windows_read=False, replacing=True)


class Source:
    def __init__(self, url: str, options: Mapping[str, object]) -> None:
        parts = urlsplit(url)
        self.address = parts._replace(query="", fragment="").geturl()
        query = self._query = dict(parse_qsl(parts.query, keep_blank_values=True))
        given = {name: text for name, value in options.items() if (text := _parameter(value)) is not None}
        if query.get("criteria") and given.get("criteria"):
            given["criteria"] = f"({query['criteria']});({given['criteria']})"
        query |= given
        self.stop = query.pop("stop", "false") != "false"
        if ours := query.keys() & {"token", "wait"}:
            raise SetupError(f"Take {min(ours)} out of the feed's URL. The client sends it by itself.")
        self.top = _number("top", query.pop("top")) if "top" in query else None
        if self.top == 0 and "count" not in query:
            raise SetupError("top is the number of entries in the list, from 1 up, or 0 beside count.")
        self._offset = 0
        if "offset" in query:
            self.turn_to(query.pop("offset"))

        # A token is not bound to the limit. After `stop` the copy is: the limit chose its entries.
        unbound = ("count",) if self.stop else ("count", "limit")
        identity = {name: value for name, value in query.items() if name not in unbound}
        flags = {"stop": self.stop, "top": self.top is not None}
        identity |= {name: "true" for name, given in flags.items() if given}
        self.name = _with_query(self.address.removesuffix("/"), identity)

    def has_path_of(self, bookmark: CopyBookmark) -> bool:
        return bookmark.source.partition("?")[0] == self.name.partition("?")[0]

    def grown(self, bookmark: CopyBookmark, least: int = 0) -> tuple[int, int] | None:
        """A list keeps the length that it has grown to, until it is opened with another `top`."""
        if self.top is None:
            return None
        opened_with, length = bookmark.grown or (0, 0)
        return self.top, max(length if opened_with == self.top else self.top, least)

    def longer(self, bookmark: CopyBookmark, by: int | None) -> int:
        if not (grown := self.grown(bookmark)):
            raise SetupError(f"{self.address} is not a live list. Open it with top to load more.")
        return grown[1] + (grown[0] if by is None else by)

    def turn_to(self, offset: int | str) -> None:
        if self.top is None:
            raise SetupError(f"{self.address} is not a live list. Give top, the size of a page, with offset.")
        self._offset = _number("offset", str(offset))

    def url(self, bookmark: CopyBookmark, grown: tuple[int, int] | None, *, wait: bool, paged: bool) -> str:
        """Unless it is `paged` or has a limit of its own, the reply runs to the end of its phase."""
        query = dict(self._query)
        if grown:
            query["top"] = str(grown[1])
        elif not (paged or self.stop):
            query.setdefault("limit", "all")
        if self._offset:
            query["offset"] = str(self._offset)
        if bookmark.token:
            query["token"] = bookmark.token
        elif self.stop:
            query["stop"] = "true"
        if wait and bookmark.windows_read:
            query["wait"] = str(WAIT_SECONDS)
        return _with_query(self.address, query)


def _parameter(value: object) -> str | None:
    """`None` for an option that is left out."""
    if isinstance(value, Mapping):
        return criteria_text(value) or None
    if isinstance(value, bool):
        return "true" if value else None
    return None if value is None else str(value)


def _number(name: str, text: str) -> int:
    if not text.isdecimal():
        raise SetupError(f"{name} is a number of entries, and not {text!r}.")
    return int(text)


def _with_query(address: str, query: Mapping[str, str]) -> str:
    return f"{address}?{urlencode(sorted(query.items()))}" if query else address
