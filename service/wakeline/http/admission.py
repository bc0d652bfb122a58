"""Who is calling, from which origin, and whether the route admits them."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from litestar.utils import ensure_async_callable

from wakeline.auth import EXPIRED, Identity, Verifier
from wakeline.http.requests import Request
from wakeline.http.subrequests import SignIns
from wakeline.protocol import Forbidden, Unauthenticated, Unavailable

_SENT_BY_BROWSERS = ("basic", "digest", "negotiate", "ntlm")
_EXPOSED = (
    "wakeline-phase, wakeline-limit, wakeline-idempotency-days, wakeline-method, "
    "etag, location, retry-after, content-disposition"
)


class Cors:
    """Lets pages of other origins call. Credentials travel in a header, so cookies are never allowed.

    Litestar's `CORSConfig` replaces `vary: accept`, so a cache would answer in another client's framing. It
    also applies to a whole application, and a mounted manifest is only a part of one.
    """

    def __init__(self, origins: Collection[str]) -> None:
        self._origins = {origin.lower().removesuffix("/") for origin in origins}
        self._everyone = "*" in self._origins
        self._vary = "accept, origin" if origins and not self._everyone else "accept"

    def lists(self, origin: str | None) -> bool:
        return self._everyone or origin in self._origins

    def headers(self, request: Request) -> dict[str, str]:
        origin = "*" if self._everyone else request.header("origin")
        if origin is None or origin not in self._origins:
            return {"vary": self._vary}
        headers = {"vary": self._vary, "access-control-allow-origin": origin}
        if request.method != "OPTIONS":
            return headers | {"access-control-expose-headers": _EXPOSED}
        return headers | {
            "access-control-allow-methods": "GET, HEAD, POST, PUT, PATCH, DELETE",
            "access-control-allow-headers": request.header("access-control-request-headers") or "",
            "access-control-max-age": "7200",
        }


class Admission:
    """The manifest's `authenticate` takes the place of credentials. A plain function runs in a thread."""

    def __init__(self, verifier: Verifier, authenticate: Callable[..., Any] | None, cors: Cors) -> None:
        self._cors = cors
        self._verifier = verifier
        self._authenticate = ensure_async_callable(authenticate) if authenticate else None
        self.is_custom = authenticate is not None
        self.caller_claim = None if authenticate else verifier.subject_claim

    async def admit(self, request: Request) -> None:
        route = request.route
        if route.cache_seconds:  # A reply that all callers share must not depend on who asked first.
            return
        identity = await (self.caller(request) if route.access.anonymous else self.known_caller(request))
        if identity and self._authenticate:
            refuse_cross_origin_write(request.method, request.connection.headers, self._cors)
        if not (route.access.anonymous or route.access.admits(identity, request.variables)):
            raise Forbidden("The credential is good, but this route's access rules do not admit it.")
        request.identity = identity
        if self._authenticate:
            request.sign_ins = SignIns()
            request.sign_ins.answers.append((request.connection, identity))
        if route.claims:
            request.claims = route.claim_variables(identity)

    async def caller(self, request: Request) -> Identity | None:
        """For a route that is open to everyone, where a bad credential counts as none."""
        try:
            return await self._identify(request)
        except (Unauthenticated, Unavailable):
            return None

    async def known_caller(self, request: Request) -> Identity:
        if identity := await self._identify(request):
            return identity
        if self._authenticate:
            raise Unauthenticated("This route needs a caller who is signed in.")
        raise Unauthenticated('This route needs a credential, sent as "authorization: Bearer CREDENTIAL".')

    async def _identify(self, request: Request) -> Identity | None:
        if not self._authenticate:
            authorization = request.raw_headers.get(b"authorization")
            return await self._verifier.identify(authorization) if authorization else None
        identity: object = await self._authenticate(request.connection)
        if identity is None:
            return None
        if not (isinstance(identity, Identity) and isinstance(identity.sub, str) and identity.sub):
            raise TypeError(
                "authenticate must return None, or an Identity whose sub is a string, and not empty."
            )
        if identity.expires_at <= time.time():
            raise Unauthenticated(EXPIRED)
        return identity


def refuse_cross_origin_write(method: str, headers: Mapping[str, str], cors: Cors) -> None:
    """Keeps a page of another origin from writing as whoever has it open. `headers` are in lower case.

    A browser attaches cookies and a remembered password whichever page asks, and says in headers that no
    page can forge where the request comes from. A caller that sends neither header is no browser.
    """
    origin, scheme = headers.get("origin"), headers.get("authorization", "").partition(" ")[0].lower()
    attached = "cookie" in headers or (scheme in _SENT_BY_BROWSERS and not cors.lists(origin))
    if method in ("GET", "HEAD", "OPTIONS") or not attached:
        return
    refusal = "A write that carries a cookie or a password must come from a page of this server's own origin."
    if site := headers.get("sec-fetch-site"):
        if site not in ("same-origin", "none"):
            raise Forbidden(refusal)
    elif origin is not None:  # Browsers leave sec-fetch-site out over plain HTTP.
        hosts = [headers.get("host", ""), *headers.get("x-forwarded-host", "").split(",")]
        if origin.split("://")[-1].lower() not in filter(None, (host.strip().lower() for host in hosts)):
            raise Forbidden(
                f"{refusal} This one is from {origin}, and was sent to {hosts[0]}. "
                "A proxy must pass the header host on, with its port."
            )
