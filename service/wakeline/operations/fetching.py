"""`flow:fetch`: content from a URL that an operation chose."""

import asyncio
import logging
import string
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal, Self
from urllib.parse import quote

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from wakeline.protocol import NotFound, proxy_for

logger = logging.getLogger("wakeline")

MAX_REDIRECTS = 5

_REDIRECTS = (301, 302, 303, 307, 308)
_PASSED_ON = ("content-type", "content-length", "content-encoding", "etag")
_FAILURES = (aiohttp.ClientError, OSError, ValueError)


class _FetchOptions(Struct, frozen=True, forbid_unknown_fields=True):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    headers: dict[str, str] = {}
    body: str | None = None


class _FetchRequest(Struct, frozen=True, forbid_unknown_fields=True):
    url: str
    options: _FetchOptions = _FetchOptions()


@dataclass(frozen=True)
class FetchedContent:
    headers: dict[str, str]
    chunks: AsyncIterator[bytes]


class Fetcher:
    """The caller learns neither the address nor why a fetch failed. The log has both, without the path."""

    def __init__(self, other_origins: Collection[str], max_idle_seconds: float) -> None:
        self._other_origins = {_origin(URL(origin)) for origin in other_origins}
        self._max_idle_seconds = max_idle_seconds

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # Slow clients must not make others queue.
            cookie_jar=aiohttp.DummyCookieJar(),  # One caller's cookies would go out with the next.
            headers={"accept-encoding": "identity"},
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @asynccontextmanager
    async def open(self, located: Any) -> AsyncIterator[FetchedContent]:
        """`located` is what the operation answered. Leaving abandons the fetch."""
        target = msgspec.convert({"url": located} if isinstance(located, str) else located, _FetchRequest)
        try:
            async with asyncio.timeout(self._max_idle_seconds):
                response = await self._follow(_as_written(target.url), target.options)
        except _FAILURES as error:
            raise _failed(type(error).__name__) from None
        async with response:
            if not 200 <= response.status < 300:
                raise _failed(f"{_origin(response.url)} answered {response.status}")
            found = ((name, response.headers.get(name, "")) for name in _PASSED_ON)
            headers = {
                name: value for name, value in found if value and value.isascii() and value.isprintable()
            }
            yield FetchedContent(headers, self._chunks(response))

    async def _follow(self, url: URL, options: _FetchOptions) -> aiohttp.ClientResponse:
        home = _origin(url)
        method, headers, body = options.method, options.headers, options.body
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._session.request(
                method, url, headers=headers, data=body, allow_redirects=False, proxy=proxy_for(str(url))
            )
            if response.status not in _REDIRECTS or "location" not in response.headers:
                return response
            response.close()
            url = url.join(_as_written(response.headers["location"]))
            if (origin := _origin(url)) != home:
                if origin not in self._other_origins:
                    raise _failed(f"{home} redirects to {origin}, which flow:redirects does not list")
                headers = {}
            if response.status <= 303:
                method, body = "GET", None
        raise _failed(f"{home} redirects more than {MAX_REDIRECTS} times")

    async def _chunks(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        while True:
            try:
                async with asyncio.timeout(self._max_idle_seconds):
                    chunk = await response.content.readany()
            except _FAILURES as error:
                raise _failed(
                    f"the body from {_origin(response.url)} broke off: {type(error).__name__}"
                ) from None
            if not chunk:
                return
            yield chunk


def no_content() -> NotFound:
    return NotFound("There is no such content, or it could not be fetched.")


def _failed(cause: str) -> NotFound:
    logger.warning("A fetch failed: %s.", cause)
    return no_content()


def _origin(url: URL) -> str:
    return f"{url.scheme}://{(url.host_subcomponent or '').lower()}:{url.port}"


def _as_written(url: str) -> URL:
    """Escapes are kept as they are, since a signed URL would not survive their normal form."""
    return URL(quote(url, safe=string.punctuation), encoded=True)
