"""The way of every request: admission, endpoint, reply."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from litestar import Litestar, Response, Router
from litestar.exceptions import HTTPException
from litestar.types import ASGIApp, Receive, Send

from wakeline.http.admission import Cors
from wakeline.http.broken_routes import BrokenRoutes
from wakeline.http.counters import Counters
from wakeline.http.endpoints.base import Runtime
from wakeline.http.endpoints.choosing import COMBINED
from wakeline.http.files import READ_ONLY, client_file, page_in
from wakeline.http.handlers import HandlerOptions, Target, handlers_for, other_method_reply
from wakeline.http.litestar_internals import LitestarRequest, ahead_of_router
from wakeline.http.openapi import describe, docs_file, docs_page
from wakeline.http.replies import Reply, error_reply, is_foreseen, rejection_for, value_reply
from wakeline.http.requests import Request
from wakeline.http.routing import ALLOW, PREFIX, opt_at, routable_path
from wakeline.http.sending import ReplySender, keeping_vary
from wakeline.http.streams import OpenStreams
from wakeline.http.subrequests import AS_ARRIVED, refusal_with
from wakeline.manifest import Route
from wakeline.protocol import JSON, ExecutionCancelled, Limits, NotFound, Rejection, SetupError

_NOT_STARTED = (
    "Wakeline was not started, since its Litestar application's lifespan did not run. Inside another "
    "framework, enter `async with app.lifespan():` in that framework's own lifespan. In a test, enter "
    "`with TestClient(app):`."
)
_STOPPED = "The server stopped before the request had ended."
_CLEAN_UP_SECONDS = 2


class Site:
    """A manifest's routes as Litestar handlers. They answer while the site is `running`."""

    def __init__(
        self,
        routes: Sequence[Route],
        limits: Limits,
        cors_origins: Collection[str],
        *,
        prefix: str,
        combined: bool,
    ) -> None:
        self.routes = routes
        self.open_streams = OpenStreams(limits.max_open_streams)
        self.counters = Counters()
        self.cors = Cors(cors_origins)
        self._sender = ReplySender(self.cors, self.open_streams, self.counters)
        self._limits = limits
        self._prefix = prefix
        self._combined = combined
        self._runtime: Runtime | None = None
        self._answering: dict[Request, asyncio.Task[Any] | None] = {}

    def handlers(
        self, options: HandlerOptions, *, taken: Collection[str] = (), at_root: Collection[str] = ()
    ) -> list[Router]:
        """Of `/docs` and `/openapi.json`, those `at_root` are served there too."""
        descriptions = ("/_wakeline/docs", "/_wakeline/openapi.json", *at_root)
        targets = [
            *(Target(route.method, route.path, route=route) for route in self.routes),
            *(Target("POST", path, self._answer_combined) for path in COMBINED),
            *(Target("GET", path, self._description) for path in descriptions),
            Target("GET", "/_wakeline/docs/:file", docs_file),
            Target("GET", "/_wakeline/client/:file", client_file),
            Target("GET", "/_wakeline/client/:folder/:file", client_file),
        ]
        return list(handlers_for(targets, self._respond, prefix=self._prefix, options=options, taken=taken))

    @asynccontextmanager
    async def running(self, app: Litestar, runtime: Runtime, broken: BrokenRoutes) -> AsyncIterator[None]:
        self._runtime, self._broken = runtime, broken
        try:
            with ahead_of_router(app, self._arrive):
                yield
            # A stopping server cancels what is left, and ends the process as soon as this returns.
            if cancelled := [task for task in self._answering.values() if task and task.cancelling()]:
                await asyncio.wait(cancelled, timeout=_CLEAN_UP_SECONDS)
        finally:
            self._runtime = None

    def unrouted(
        self, pages: Path | None, connection: LitestarRequest, error: HTTPException
    ) -> Response[Any]:
        """An exception handler for what Litestar refuses, in an application that is all ours."""
        request, status = Request(connection, self._limits), error.status_code
        try:
            if status == 404:
                answer = page_in(pages, request)
            elif status == 405:
                allow = opt_at(connection.scope, "OPTIONS").get(ALLOW, READ_ONLY)
                answer = other_method_reply(request, allow)
            else:
                raise refusal_with(status, f"{error.detail}.") if status < 500 else error
        except Exception as failure:
            answer = error_reply(rejection_for(failure, ""), request.header("accept"))
        return self._sender.response(request, answer)

    def _arrive(self, rest: ASGIApp, scope: Any, receive: Receive, send: Send) -> Awaitable[None]:
        """Sees every request of the application, ahead of its router and its middleware."""
        escaped = b"%2f" in scope.get("raw_path", b"").lower()
        if escaped and opt_at(scope, "OPTIONS").get(PREFIX) == self._prefix:
            scope["path"] = routable_path(scope)  # The router would split an id at its slash.
        scope[AS_ARRIVED] = {**scope, "state": dict(scope.get("state", ()))}
        return rest(scope, receive, keeping_vary(scope, send) if scope["litestar_app"].cors_config else send)

    async def _respond(self, target: Target, connection: LitestarRequest) -> Response[Any]:
        request = Request(connection, self._limits, target.path, target.route)
        self._answering[request] = asyncio.current_task()
        try:
            request.variables = target.variables_in(request.raw_path)
            if route := target.route:
                runtime = self._running
                await runtime.admission.admit(request)
                runtime.changelog.route_use.used(route.key)
                if route in self._broken.routes:
                    await self._broken.check(route)
            if request.waiting_parent:
                request.waiting_parent.admitted(request, is_route=bool(route))
                return Response(None, status_code=204)
            answer = await (target.own_answer or self._running.endpoints[request.route].answer)(request)
        except asyncio.CancelledError:
            request.close()
            if request.waiting_parent or not self.open_streams.shutting_down:
                raise
            answer = error_reply(ExecutionCancelled(_STOPPED), request.header("accept"))
        except Exception as error:
            request.close()
            if not is_foreseen(error) and _host_handles(connection, error):
                raise
            rejection = rejection_for(error, request.pattern)
            if request.waiting_parent:
                request.waiting_parent.refused(rejection)
            if _host_handles(connection, rejection):
                raise rejection from None
            answer = error_reply(rejection, request.header("accept"))
            # It and its frames refer to one another, and would keep the body until the next collection.
            error.__traceback__ = None
        finally:
            del self._answering[request]
        return self._sender.response(request, answer)

    @property
    def _running(self) -> Runtime:
        if self._runtime is None:
            raise SetupError(_NOT_STARTED)
        return self._runtime

    async def _answer_combined(self, request: Request) -> Reply:
        if not self._combined:
            raise NotFound("This route is off. WakelinePlugin turns it on with combined_requests=True.")
        request.identity = await self._running.admission.caller(request)
        return await COMBINED[request.pattern](self._running).answer(request)

    async def _description(self, request: Request) -> Reply:
        document = await describe(self._running, base=request.base, combined=self._combined)
        is_page = request.pattern.endswith("/docs")
        return docs_page(request, document) if is_page else value_reply(document, JSON, 200)


def _host_handles(connection: LitestarRequest, error: Exception) -> bool:
    """A handler for any exception is meant for failures, and gets no refusal."""
    handled = connection.route_handler.resolve_exception_handlers()
    kinds = type(error).__mro__
    if isinstance(error, Rejection):
        return any(kind in handled for kind in kinds if issubclass(kind, Rejection))
    return isinstance(error, HTTPException) or any(kind in handled for kind in (*kinds, 500))
