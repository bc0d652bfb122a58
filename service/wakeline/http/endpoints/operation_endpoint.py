"""What the routes to a component's own operations have in common."""

from collections.abc import AsyncGenerator, Mapping
from functools import partial
from typing import Any

from wakeline.http.endpoints.base import Endpoint, Runtime
from wakeline.http.replies import rejection_for
from wakeline.http.requests import Request
from wakeline.manifest import Query, Route
from wakeline.operations import Call, Operation, Relay, dispatcher_of


class OperationEndpoint(Endpoint):
    def __init__(self, route: Route, runtime: Runtime, operation: Operation) -> None:
        self.operation = operation
        self._route = route
        self._runtime = runtime
        self._dispatcher = dispatcher_of(runtime.executor)
        if route.query != Query():
            raise route.mistake("query", f"it applies to an entity, and not to {operation.name}. Remove it.")

    async def check(self) -> list[str]:
        if self._route.output is False and (self.operation.streaming or self._route.fetch):
            return ["without io:output it answers 204, and nothing is read. Add io:output."]
        return []

    async def start(self) -> None:
        """One relay serves all routes, since any operation may call a stateful one."""
        runtime = self._runtime
        if self._dispatcher.elsewhere is None and any(
            operation.options.stateful for operation in runtime.registry.values()
        ):
            explain = partial(rejection_for, route="a stateful call")
            await runtime.exits.enter_async_context(Relay(self._dispatcher, runtime.database, explain))

    def _takes(self, name: str) -> bool:
        return self.operation.input is None or name in self.operation.input.properties

    def _call(self, request: Request, inputs: Mapping[str, Any]) -> Call:
        instance = request.variables[self._route.instance] if self._route.instance else None
        return Call(self.operation.name, inputs, request.identity, instance)

    async def _begun(
        self, request: Request, body: AsyncGenerator[bytes, None]
    ) -> AsyncGenerator[bytes, None]:
        """Runs a body up to its first `yield`, which sends nothing.

        What it raises until then is a refusal with a status of its own. From then on, closing it
        releases what it holds, even if it is never read.
        """

        async def begin() -> None:
            await anext(body)

        with self._runtime.open_streams.hold(request, endless=False) as ending:
            await request.while_connected(begin(), ending)
        return body
