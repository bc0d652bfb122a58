"""HTTP, with the credential added and every failure turned into one of the client's errors."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urljoin, urlsplit

import aiohttp
import msgspec

from wakeline.client.errors import AskAgain, ConnectionLost, HttpStatus, rejection_in
from wakeline.client.parts import NdjsonParser
from wakeline.client.users import Credential, SignIn
from wakeline.protocol import NDJSON, Rejection, SetupError, proxy_for, rejection_from

Body: TypeAlias = bytes | Path | AsyncIterable[bytes]

_CONNECT_SECONDS = 10
_MOST_REDIRECTS = 10
_SILENCE_SECONDS = 60  # A connection can die without closing. This is longer than a wait.


class Transport:
    def __init__(self, base: str, sign_in: SignIn) -> None:
        self._base = _checked(base)
        self.sign_in = sign_in
        self._session: aiohttp.ClientSession | None = None

    def open(self) -> None:
        # Every feed that is followed holds a connection, so a cap on them would starve the next.
        connector = aiohttp.TCPConnector(limit=0)
        self._session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), proxy=proxy_for(self._base)
        )

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def url(self, path: str) -> str:
        """Always under the base, so that no path can send the credential to another host."""
        if not path.startswith("/"):
            raise SetupError(f"A path begins with a slash, and {path} does not.")
        return self._base + path

    @asynccontextmanager
    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: Body | None = None,
        *,
        patient: bool = True,
        credential: Credential | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful reply. Leaving before its end closes the connection.

        After 401 it asks for a new credential, once, unless the body cannot be read again. A request that
        comes with its `credential` was made for that user, and is never sent as another (G17).
        One that is not `patient` gives up on a silent connection.
        """
        if not self._session:
            raise SetupError('The client is not open. Use it inside "async with Client(url) as client".')
        timeout = aiohttp.ClientTimeout(
            sock_connect=_CONNECT_SECONDS, sock_read=None if patient else _SILENCE_SECONDS
        )
        repeatable, redirects = not isinstance(body, AsyncIterable), 0
        signed = credential or await self.sign_in.credential()
        while True:
            try:
                async with AsyncExitStack() as exits:
                    request = self._session.request(
                        method,
                        url,
                        headers={**headers, **signed.header},
                        data=exits.enter_context(body.open("rb")) if isinstance(body, Path) else body,
                        timeout=timeout,
                        # aiohttp would follow a 301 with a GET, and so answer a write that it never made.
                        allow_redirects=method.upper() in ("GET", "HEAD"),
                    )
                    response = await exits.enter_async_context(request)
                    if response.status < 300:
                        yield response
                        return
                    if response.status == 401 and repeatable and signed.renewable:
                        signed = await self.sign_in.credential(renew=True)
                        if credential and signed.user != credential.user:
                            self.sign_in.use_next(signed)
                            raise AskAgain
                    elif repeatable and redirects < _MOST_REDIRECTS and (moved := _safe_redirect(response)):
                        url, redirects = moved, redirects + 1
                    else:
                        retry_after = response.headers.get("retry-after", "")
                        raise await _rejection(response) from HttpStatus(response.status, retry_after)
            except aiohttp.SocketTimeoutError:
                raise ConnectionLost(f"{self._base} has gone silent.") from None
            except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
                raise ConnectionLost(f"The connection to {self._base} failed: {_reason(error)}") from error


async def parts_of(
    response: aiohttp.ClientResponse, on_bytes: Callable[[int], None] = lambda count: None
) -> AsyncGenerator[list[msgspec.Raw], None]:
    """The parts of an NDJSON reply, in the batches in which they arrive. Bytes count as they were sent."""
    if response.content_type != NDJSON:
        problem = f"{_address(response)} answered {response.content_type} instead of a stream."
        # A page in place of the reply is a network's sign-in screen, which will go away.
        raise ConnectionLost(problem) if response.content_type == "text/html" else SetupError(problem)
    parser, received = NdjsonParser(), 0
    while not parser.ended and (data := await response.content.readany()):
        on_bytes(response.content.total_raw_bytes - received)
        received = response.content.total_raw_bytes
        yield parser.parts(data)
    parser.conclude()


def _location(response: aiohttp.ClientResponse) -> str | None:
    if response.status < 400 and "location" in response.headers:
        with suppress(ValueError):
            return urljoin(str(response.url), response.headers["location"])
    return None


def _safe_redirect(response: aiohttp.ClientResponse) -> str | None:
    """Where a redirect leads, if it keeps the method and the origin."""
    location = _location(response)
    same_origin = location and location.startswith(f"{response.url.origin()}/")
    return location if same_origin and response.status in (307, 308) else None


async def _rejection(response: aiohttp.ClientResponse) -> Rejection:
    if location := _location(response):
        return rejection_from(
            f"HTTP_{response.status}",
            f"{_address(response)} redirects to {location.partition('?')[0]}, and the request was not "
            "sent on. If the service has moved, give the client its new address.",
            {"location": location},
        )
    return rejection_in(await response.read(), response.status, _address(response))


def _checked(base: str) -> str:
    try:
        parts = urlsplit(base)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment or "@" in parts.netloc:
        raise SetupError(
            "The service's URL must look like https://example.com or http://127.0.0.1:8000, "
            "with no user name or password in it."
        )
    return base.rstrip("/")


def _address(response: aiohttp.ClientResponse) -> str:
    """Without the query, which holds the token."""
    return str(response.url.with_query(None))


def _reason(error: Exception) -> str:
    """aiohttp's messages are passed on only where they hold no URL, and so no token."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"{error.os_error}."
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered with status {error.status}."
    if isinstance(error, TimeoutError):
        return f"no answer in {_CONNECT_SECONDS} seconds."
    return "the reply was cut, or is not HTTP."
