"""An entity's versions over HTTP."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from wakeline.calls import EntityRoute, InheritedRead
from wakeline.entities import (
    EntityCall,
    history,
)
from wakeline.http.endpoints.base import Runtime
from wakeline.http.endpoints.entities import InheritedEndpoint
from wakeline.http.replies import PartStream, Reply, WholeReply
from wakeline.http.requests import Request
from wakeline.manifest import Route
from wakeline.protocol import STREAM_TYPES


class HistoryEndpoint(InheritedEndpoint):
    def __init__(self, route: Route, runtime: Runtime) -> None:
        self.target = EntityRoute(route, runtime.runner, runtime.changelog)
        self._read = InheritedRead(route, runtime.runner)

    async def answer(self, request: Request) -> Reply:
        media_type = self._media_type(request, STREAM_TYPES)
        scope, _ = await self._read.admit(request.identity, request.scope, {})
        if request.route.output is False:
            return WholeReply(204)
        collection = self.target.collection
        call = EntityCall(collection, await collection.plan(sealed=True), request.inputs | scope)
        rest = history(call)
        first = await anext(rest)

        async def batches() -> AsyncGenerator[bytes, None]:
            async with aclosing(rest):
                yield first
                async for lines in rest:
                    yield lines

        return PartStream(request.route.status, media_type, batches())
