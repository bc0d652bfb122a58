"""All that Wakeline uses of Litestar beyond its documented interface.

A release of Litestar may change any of it, so `pyproject.toml` bounds the version, and
`tests/http/test_litestar_internals.py` says whether the bound can be raised.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Self, TypeAlias

from litestar import Litestar, Request, Response, Router
from litestar.constants import RESERVED_KWARGS
from litestar.exceptions import HTTPException
from litestar.types import ASGIApp
from litestar.utils import normalize_path
from litestar.utils.scope.state import CONNECTION_STATE_KEY, ScopeState

LitestarRequest: TypeAlias = Request[Any, Any, Any]

RESERVED_NAMES: Collection[str] = RESERVED_KWARGS
"""Litestar refuses these for a path variable."""


class UncopiedRouter(Router):
    """Litestar copies a router as it registers it, and a host's guards may hold what cannot be copied."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


class BareResponse(Response[bytes]):
    """Litestar's constructor, which converts its arguments, would take a twentieth of an empty poll."""

    def __init__(self, content: bytes, status_code: int, headers: dict[str, str]) -> None:
        self.content, self.status_code, self.headers, self.cookies = content, status_code, headers, []
        self.background = self.media_type = None
        self.encoding, self.response_type_encoders = "utf-8", {}


@contextmanager
def ahead_of_router(
    app: Litestar, hook: Callable[[ASGIApp, Any, Any, Any], Awaitable[None]]
) -> Iterator[None]:
    """Middleware runs only after routing. `hook` is given the rest of the application, and the request."""
    rest = app.asgi_handler
    app.asgi_handler = partial(hook, rest)
    try:
        yield
    finally:
        app.asgi_handler = rest


def handler_opt(app: Litestar, method: str, path: str) -> Mapping[str, Any]:
    """The `opt` of the handler that would answer. It is empty where there is none."""
    try:
        return dict(app.asgi_router.handle_routing(path=normalize_path(path), method=method)[1].opt)
    except HTTPException:
        return {}


def body_already_read(scope: Any) -> bytes | None:
    """Litestar keeps the body, if a guard or a middleware has read it."""
    body = ScopeState.from_scope(scope).body
    return body if isinstance(body, bytes) else None


def with_body(scope: Mapping[str, Any], body: bytes) -> Any:
    """A copy of the scope, without the headers, URL and body that Litestar has cached for the original."""
    cached = ScopeState()
    cached.body = body
    return {**scope, "state": {**scope["state"], CONNECTION_STATE_KEY: cached}}
