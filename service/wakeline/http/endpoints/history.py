"""An entity's versions over HTTP."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from wakeline.entities import (
    EntityCall,
    history,
)
from wakeline.http.endpoints.base import Runtime
from wakeline.http.endpoints.inherited import InheritedEndpoint
from wakeline.http.endpoints.inherited_reads import InheritedRead
from wakeline.http.replies import PartStream, Reply, WholeReply
from wakeline.http.requests import Request
from wakeline.manifest import Route
from wakeline.protocol import STREAM_TYPES


class HistoryEndpoint(InheritedEndpoint):
    def __init__(self, route: Route, runtime: Runtime) -> None:
        super().__init__(route, runtime)
        self._read = InheritedRead(route, runtime)

    async def answer(self, request: Request) -> Reply:
        media_type = self._media_type(request, STREAM_TYPES)
        scope, _ = await self._read.admit(request, {})
        if self._route.output is False:
            return WholeReply(204)
        call = EntityCall(self.collection, await self.collection.plan(sealed=True), request.inputs | scope)
        rest = history(call)
        first = await anext(rest)

        async def batches() -> AsyncGenerator[bytes, None]:
            async with aclosing(rest):
                yield first
                async for lines in rest:
                    yield lines

        return PartStream(request.status, media_type, batches())
