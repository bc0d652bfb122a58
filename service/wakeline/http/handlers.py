"""A Litestar handler for each route and method."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any, TypeAlias

import litestar
from litestar import HttpMethod, Response, Router
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Receive, Scope, Send

from wakeline.http.litestar_internals import RESERVED_NAMES, LitestarRequest, UncopiedRouter
from wakeline.http.replies import Reply, WholeReply, error_reply
from wakeline.http.requests import Request
from wakeline.http.routing import ALLOW, NAME, PREFIX, Pattern, raw_path_of, spellings, values_in
from wakeline.http.sending import ReplyOrFile
from wakeline.manifest import Route, choices
from wakeline.protocol import MethodNotAllowed, Rejection, SetupError

HandlerOptions: TypeAlias = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Target:
    """What answers a method at a path: a route of the manifest, or one of the service's own."""

    method: str
    path: str
    own_answer: Callable[[Request], Awaitable[ReplyOrFile]] | None = None
    route: Route | None = None

    @property
    def name(self) -> str:
        return f"{self.method} {self.path}"

    def is_named(self, wanted: str) -> bool:
        """So that `* /orders/*` leaves out no route of orders."""
        return fnmatchcase(self.name, wanted) or fnmatchcase(f"{self.name}/", wanted)

    @property
    def methods(self) -> list[str]:
        return ["GET", "HEAD"] if self.method == "GET" else [self.method]

    @cached_property
    def pattern(self) -> Pattern:
        return tuple(None if part.startswith(":") else part for part in self.path.split("/")[1:])

    @cached_property
    def variables(self) -> list[str]:
        return [part[1:] for part in self.path.split("/") if part.startswith(":")]

    def variables_in(self, raw_path: bytes) -> dict[str, str]:
        values = values_in(raw_path, self.pattern)
        return dict(zip(self.variables, values, strict=True)) if values else {}


def handlers_for(
    targets: Sequence[Target],
    respond: Callable[[Target, LitestarRequest], Awaitable[Response[Any]]],
    *,
    prefix: str,
    options: HandlerOptions,
    taken: Collection[str],
) -> Iterator[Router]:
    """`taken` are the names that Litestar would refuse for a path variable, such as a dependency's."""
    for wanted in options:
        if not any(target.is_named(wanted) for target in targets):
            names = [target.name for target in targets]
            raise SetupError(f"handler_options: no route is named {wanted}. {choices(wanted, names)}")

    def handler(target: Target, paths: list[str], methods: list[str], *given: Any) -> HTTPRouteHandler:
        # Litestar checks the annotation on each request, which is slow where it has type arguments.
        async def wakeline(request: litestar.Request) -> Response[bytes]:  # type: ignore[type-arg]
            return await respond(target, request)

        own = {
            "http_method": methods,
            "status_code": 201 if target.method == "POST" else 200,
            "include_in_schema": False,
            "operation_id": lambda handler, method, components: f"{method.value} {prefix}{target.path}",
            "opt": {NAME: target.name, PREFIX: prefix},
            "middleware": [partial(_with_true_variables, target)] if target.variables else [],
            "return_dto": None,
        }
        return HTTPRouteHandler(paths, **_merged(own, *given))(wakeline)

    at: dict[Pattern, list[Target]] = {}
    for target in targets:
        at.setdefault(target.pattern, []).append(target)
    for pattern, spelled in spellings(at).items():
        first = at[pattern][0]
        variables = _free(first.variables, {*RESERVED_NAMES, *taken})
        path, *aliases = (prefix + _template(each, pattern, variables) for each in (pattern, *spelled))
        allowed = [method for target in at[pattern] for method in target.methods]
        allow = ", ".join([*allowed, "OPTIONS"])

        async def other_method(request: Request, allow: str = allow) -> Reply:
            return other_method_reply(request, allow)

        # It comes first, or Litestar would add a handler for OPTIONS that knows of one method only.
        others = [method.value for method in HttpMethod if method not in allowed]
        refusing = Target("*", first.path, other_method)
        handlers = [handler(refusing, [path, *aliases], others, {"opt": {ALLOW: allow}})]
        for target in at[pattern]:
            given = [each for wanted, each in options.items() if target.is_named(wanted)]
            hidden = {"include_in_schema": False}
            handlers.append(handler(target, [path], target.methods, *given, {} if target.route else hidden))
            if aliases:
                handlers.append(handler(target, aliases, target.methods, *given, hidden))
        # One router for each path: Litestar goes over all of its routes for each thing that is registered.
        yield UncopiedRouter("/", route_handlers=handlers)


def other_method_reply(request: Request, allow: str) -> Reply:
    if request.method == "OPTIONS":
        return WholeReply(204, headers={"allow": allow})
    refusal = MethodNotAllowed(f"This path takes {allow}.")
    return error_reply(refusal, request.header("accept"), {"allow": allow})


def _with_true_variables(target: Target, app: ASGIApp) -> ASGIApp:
    """So that a guard judges the values that the route will use, whichever spelling was matched."""

    async def correcting(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(Rejection):  # The handler meets it again, and answers it.
            scope["path_params"] = scope["path_params"] | target.variables_in(raw_path_of(scope))
        await app(scope, receive, send)

    return correcting


def _template(spelling: Pattern, pattern: Pattern, variables: list[str]) -> str:
    names = iter(variables)
    parts = [f"{{{next(names)}:str}}" if word is None else word for word in pattern]
    return "".join(f"/{word or part}" for word, part in zip(spelling, parts, strict=True))


def _free(variables: list[str], taken: set[str]) -> list[str]:
    return [f"{name}_{n}" if name in taken else name for n, name in enumerate(variables)]


def _merged(*options: Mapping[str, Any]) -> dict[str, Any]:
    """Lists and mappings add up, so that one pattern's guards never displace another's."""
    merged: dict[str, Any] = {}
    for name, value in (item for each in options for item in each.items()):
        match merged.get(name), value:
            case [*earlier], [*later]:
                merged[name] = earlier + later
            case {**earlier_items}, {**later_items}:
                merged[name] = earlier_items | later_items
            case _:
                merged[name] = value
    return merged
