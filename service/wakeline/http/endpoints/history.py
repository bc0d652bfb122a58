"""An entity's versions over HTTP."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import msgspec

from wakeline.entities import (
    EntityCall,
    State,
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
        id, first, rest = await history(call)

        async def batches() -> AsyncGenerator[bytes, None]:
            async with aclosing(rest):
                yield _lines(id, first)
                async for states in rest:
                    yield _lines(id, states)

        return PartStream(request.status, media_type, batches())


def _lines(id: str, states: list[State]) -> bytes:
    def part(state: State) -> dict[str, Any]:
        facts = {"VERSION": state.version, "time": int(state.at.timestamp() * 1000), "actor": state.actor}
        return facts | ({"removed": id} if state.entity is None else {"entry": state.entity})

    return b"\n".join(msgspec.json.encode(part(state)) for state in states)
