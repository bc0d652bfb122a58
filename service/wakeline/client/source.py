"""Which feed is meant, and the URL of its next request. Nothing here does I/O."""

from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode, urlsplit

from wakeline.client.bookmark import Bookmark
from wakeline.protocol import SetupError

_WAIT_SECONDS = 25


class Source:
    def __init__(self, url: str, options: Mapping[str, object], *, stop: bool) -> None:
        parts = urlsplit(url)
        self.address = parts._replace(query="", fragment="").geturl()
        self._query = dict(parse_qsl(parts.query, keep_blank_values=True))
        self._query |= {name: str(value) for name, value in options.items() if value is not None}
        self.stop = self._query.pop("stop", "false") != "false" or stop
        if ours := self._query.keys() & {"token", "wait"}:
            raise SetupError(f"Take {min(ours)} out of the feed's URL. The client sends it by itself.")

        # A token is not bound to the limit. After `stop` the copy is: the limit chose its entries.
        identity = {name: value for name, value in self._query.items() if self.stop or name != "limit"}
        if self.stop:
            identity["stop"] = "true"
        self.name = _with_query(self.address.removesuffix("/"), identity)

    def url(self, bookmark: Bookmark, *, wait: bool) -> str:
        query = dict(self._query)
        if bookmark.token:
            query["token"] = bookmark.token
        elif self.stop:
            query["stop"] = "true"
        if wait and bookmark.windows_read:
            query["wait"] = str(_WAIT_SECONDS)
        return _with_query(self.address, query)


def _with_query(address: str, query: Mapping[str, str]) -> str:
    return f"{address}?{urlencode(sorted(query.items()))}" if query else address
