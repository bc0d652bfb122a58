"""What the routes to an entity's inherited operations have in common, but for its feed."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast

import msgspec

from wakeline.database import Transaction
from wakeline.entities import (
    Action,
    Collection,
    EntityRules,
    inherited_operation,
)
from wakeline.http.endpoints.base import Endpoint, Runtime
from wakeline.http.endpoints.transactional import (
    Result,
)
from wakeline.http.requests import Request
from wakeline.manifest import Route
from wakeline.operations import Call, Context, dispatcher_of
from wakeline.protocol import JSON, VALUE_TYPES, SetupError, exactly


class InheritedEndpoint(Endpoint):
    def __init__(self, route: Route, runtime: Runtime) -> None:
        assert route.entity
        _check_keys(route)
        rules = EntityRules(
            entity=route.entity,
            entities=route.entities,
            action=cast(Action, route.endpoint),
            criteria=route.query.criteria,
            given=tuple(route.inputs),
            variables=tuple(route.scope),
            input=route.input or (),
            output=None if route.output is True else () if route.endpoint == "import" else route.output or (),
        )
        self._route = route
        self._runtime = runtime
        self._dispatcher = dispatcher_of(runtime.executor)
        try:
            self.collection = Collection(rules, runtime.changelog, runtime.limits)
        except SetupError as error:
            raise route.mistake("", str(error)) from error

    async def check(self) -> list[str]:
        try:
            return await self.collection.check(await self.collection.plan())
        except SetupError as error:
            raise self._route.mistake("", str(error)) from error

    def _media_type(self, request: Request, offered: tuple[str, ...] = VALUE_TYPES) -> str:
        """It is chosen first: nothing is written for a reply that would be refused."""
        request.refuse_parameters()
        return JSON if self._route.output is False else request.negotiate(offered)

    async def _execute(
        self,
        request: Request,
        body: Mapping[str, Any],
        transaction: Transaction | None,
        run: Callable[[dict[str, Any], Context], Awaitable[msgspec.Raw]],
    ) -> Result:
        name = f"{self._route.component}.{self._route.endpoint}"
        call = Call(name, {**body, **request.inputs}, request.identity, transaction=transaction)
        operation = inherited_operation(name, self._dispatcher.options_of_inherited(name), run)
        result = await self._dispatcher.execute(call, operation)
        if self._route.output is False:
            return Result(204)
        return Result(request.status, msgspec.Raw(exactly(result)))


def _check_keys(route: Route) -> None:
    name = route.endpoint
    takes_input = name not in ("get", "delete", "history")
    if route.method == "GET" and name not in ("get", "history"):
        raise route.mistake("endpoint", f"{name} writes, which a GET must not. Move it to another method.")
    if takes_input and route.input is None:
        raise route.mistake("", f"{name} needs io:input. List the properties that callers may write.")
    if not takes_input:
        route.refuse("io:input", beside=name)
    route.refuse("map:stream.produces" if name == "import" else "map:stream", beside=name)
    route.refuse(
        "query.limit",
        "query.selectors",
        "query.sort",
        "query.search",
        "map:instance",
        "flow:compose",
        beside=name,
    )
    route.refuse("query.skip_unchanged", *(() if name == "history" else ("io:framing",)), beside=name)
