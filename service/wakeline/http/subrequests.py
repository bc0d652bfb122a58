"""A request that arrives inside another, as one feed of several or one call of a batch does.

It takes the way of a request of its own, through Litestar's router and a host's middleware and guards.
Its handler then admits it and hands it back here, in place of answering it. An open stream is admitted
again in the same way, since a host's middleware may be what tells `authenticate` who is signed in.
"""

import asyncio
import time
from collections.abc import Mapping
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from wakeline.auth import Identity
from wakeline.http.litestar_internals import LitestarRequest, body_already_read, with_body
from wakeline.http.routing import ALLOW, NOTHING_HERE, PREFIX, opt_at, routable_path
from wakeline.protocol import (
    JSON,
    Forbidden,
    InternalError,
    InvalidInput,
    MethodNotAllowed,
    NotFound,
    Rejection,
    Unauthenticated,
    Unavailable,
)

T = TypeVar("T")

# Keys of a scope. Under the second is the scope as it was before any of Litestar's middleware ran.
SUBREQUEST, AS_ARRIVED = "wakeline.subrequest", "wakeline.as_arrived"

MAX_URL_BYTES = 65_535
"""The limit of the server's parser. A request inside another skips that parser, so it is checked here."""

# Together, the 30 seconds within which a sign-out takes effect.
_CHECK_SECONDS, _ANSWER_SECONDS = 25, 5

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_OF_THE_WHOLE = (b"content-", b"transfer-encoding", b"expect", b"if-", b"idempotency-key", b"last-event-id")
_PRINTABLE = "".join(map(chr, range(0x21, 0x7F)))
_REFUSALS: dict[int, type[Rejection]] = {
    400: InvalidInput,
    401: Unauthenticated,
    404: NotFound,
    429: Unavailable,
    500: InternalError,
    503: Unavailable,
}


class Subrequest(Generic[T]):
    def __init__(self, whole: LitestarRequest) -> None:
        self._whole = whole
        scope: Mapping[str, Any] = whole.scope
        self._arrived = scope[AS_ARRIVED]
        self._outcome: T | Rejection | None = None

    async def ask(self, method: str, base: str, target: str, body: bytes) -> T:
        scope = self._scope(method, base, target, body)
        opt = opt_at(scope, method)
        if opt.get(PREFIX) != self._whole.route_handler.opt[PREFIX]:  # A host's handler would be run.
            raise NotFound(NOTHING_HERE)
        if ALLOW in opt:
            raise MethodNotAllowed(f"This path takes {opt[ALLOW]}.")
        return await self._admit(scope, body)

    async def repeat(self) -> T:
        """The whole request once more."""
        return await self._admit(self._arrived, body_already_read(self._whole.scope) or b"")

    def admitted(self, request: T, *, is_route: bool) -> None:
        self._outcome = request if is_route else NotFound(NOTHING_HERE)

    def refused(self, rejection: Rejection) -> None:
        self._outcome = rejection

    async def _admit(self, scope: Mapping[str, Any], body: bytes) -> T:
        received: asyncio.Queue[Any] = asyncio.Queue()
        received.put_nowait({"type": "http.request", "body": body})
        sent: asyncio.Queue[Any] = asyncio.Queue()
        await self._whole.app(with_body(scope, body) | {SUBREQUEST: self}, received.get, sent.put)
        if self._outcome is None:
            status = sent.get_nowait()["status"]
            raise refusal_with(status, f"The application answers this request with the status {status}.")
        if isinstance(self._outcome, Rejection):
            raise self._outcome
        return self._outcome

    def _scope(self, method: str, base: str, target: str, body: bytes) -> Mapping[str, Any]:
        if method not in _METHODS:
            raise InvalidInput(f"The method must be one of {', '.join(_METHODS)}.")
        if not target.startswith("/"):
            raise InvalidInput("A path must begin with a slash, as /orders/ does.")
        if len(target) > MAX_URL_BYTES:
            raise InvalidInput(f"The path is longer than the limit of {MAX_URL_BYTES} bytes, as for any URL.")
        path, _, query = quote(target, safe=_PRINTABLE, errors="surrogatepass").encode().partition(b"?")
        headers = [line for line in self._arrived["headers"] if not line[0].startswith(_OF_THE_WHOLE)]
        if body:
            headers += (b"content-type", JSON.encode()), (b"content-length", b"%d" % len(body))
        scope = {
            **self._arrived,
            "method": method,
            "raw_path": quote(base).encode() + path,
            "query_string": query,
            "headers": headers,
        }
        return scope | {"path": routable_path(scope)}


def refusal_with(status: int, message: str) -> Rejection:
    """The rejection that comes closest to a status from Litestar or from the host application."""
    return _REFUSALS.get(status, Unavailable if status > 500 else Forbidden)(message)


class SignIns:
    """What `authenticate` answered for a request, or for each of its parts.

    It is asked again while the request is open, so that a sign-out ends it.
    """

    def __init__(self) -> None:
        self.answers: list[tuple[LitestarRequest, Identity | None]] = []
        self._checked = time.monotonic()
        self._refusal: Rejection | None = None

    @property
    def seconds_to_next_check(self) -> float:
        return self._checked + _CHECK_SECONDS - time.monotonic()

    async def check(self) -> None:
        """Raises if an answer has changed or cannot be had, and from then on."""
        if not self._refusal and self.seconds_to_next_check <= 0:
            began = time.monotonic()
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    await asyncio.gather(*(_ask_again(*answer) for answer in self.answers))
                self._checked = began
            except TimeoutError:
                self._refusal = Unavailable("The caller's sign-in could not be checked. Try again shortly.")
            except Rejection as rejection:
                self._refusal = rejection
        if self._refusal:
            raise self._refusal


async def _ask_again(connection: LitestarRequest, identity: Identity | None) -> None:
    again = await Subrequest[Any](connection).repeat()
    if _rights_of(again.identity) != _rights_of(identity):
        raise Unauthenticated("The caller's sign-in has changed. Send the request again.")


def _rights_of(identity: Identity | None) -> object:
    """Without `expires_at`, which a session that renews itself moves at every request."""
    return identity and (identity.sub, set(identity.roles), identity.claims)
