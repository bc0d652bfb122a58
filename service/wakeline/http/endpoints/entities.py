"""`get`, `create`, `replace`, `update` and `delete` over HTTP."""

import re

from wakeline.calls import Batch, EntityRoute, RouteCall, run_batch
from wakeline.entities import Preconditions
from wakeline.http.endpoints.base import Endpoint, Runtime
from wakeline.http.replies import Reply, result_reply
from wakeline.http.requests import Request, read_properties
from wakeline.manifest import Route
from wakeline.protocol import JSON, VALUE_TYPES, InvalidInput

# A proxy that compresses a reply marks its etag as weak, or adds the coding. It still names the version.
_ETAG = re.compile(r'(?:W/)?"([^"-]*)[^"]*"')


class InheritedEndpoint(Endpoint):
    """What the routes to an entity's inherited operations have in common, but for its feeds."""

    target: EntityRoute

    async def check(self) -> list[str]:
        return await self.target.check()

    def _media_type(self, request: Request, offered: tuple[str, ...] = VALUE_TYPES) -> str:
        """It is chosen first: nothing is written for a reply that would be refused."""
        request.refuse_parameters()
        return JSON if request.route.output is False else request.negotiate(offered)


class EntityEndpoint(InheritedEndpoint):
    def __init__(self, route: Route, runtime: Runtime) -> None:
        self.target = EntityRoute(route, runtime.runner, runtime.changelog)
        self._runner = runtime.runner

    async def answer(self, request: Request) -> Reply:
        media_type, action = self._media_type(request), request.route.endpoint
        versions = _etags(request, "if-match")
        call = RouteCall(
            target=self.target,
            identity=request.identity,
            variables=request.variables,
            given=request.inputs,
            preconditions=Preconditions(
                versions=None if versions in ((), ("*",)) else versions,
                other_than=() if action == "get" else _etags(request, "if-none-match"),
            ),
            body={} if action in ("get", "delete") else await read_properties(request, exact_numbers=True),
        )
        if action == "get":
            return result_reply(await self.target.get(call), media_type)
        batch = Batch([call], request.identity, request.idempotency_key(), is_single_write=True)
        (result,) = await run_batch(self._runner, batch)
        return result_reply(result, media_type)


def _etags(request: Request, name: str) -> tuple[str, ...]:
    header = request.header(name)
    if header is None or header == "*":
        return (header,) if header else ()
    versions = _ETAG.findall(header)
    if not versions or _ETAG.sub("", header).strip(", \t"):
        raise InvalidInput(f'{name} must be an etag with its quotes, as in {name}: "3".')
    return tuple(versions)
