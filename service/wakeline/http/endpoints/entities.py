"""An entity's inherited operations over HTTP: get, the writes, history and import."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from email.message import Message

from wakeline.calls import Batch, EntityRoute, ImportRoute, RouteCall, run_batch
from wakeline.entities import Preconditions
from wakeline.http.endpoints.base import Endpoint, Runtime
from wakeline.http.replies import PartStream, Reply, WholeReply, result_reply
from wakeline.http.requests import Request
from wakeline.manifest import Route
from wakeline.protocol import JSON, STREAM_TYPES, VALUE_TYPES, InvalidInput, UnsupportedMediaType

# A proxy that compresses a reply marks its etag as weak, or adds the coding. It still names the version.
_ETAG = re.compile(r'(?:W/)?"([^"-]*)[^"]*"')


class InheritedEndpoint(Endpoint):
    """What the routes to an entity's inherited operations have in common, but for its feeds."""

    def __init__(self, route: Route, runtime: Runtime) -> None:
        kind = ImportRoute if route.endpoint == "import" else EntityRoute
        self.target = kind(route, runtime.runner, runtime.changelog)
        self._runtime = runtime

    async def check(self) -> list[str]:
        return await self.target.check()

    def _media_type(self, request: Request, offered: tuple[str, ...] = VALUE_TYPES) -> str:
        """It is chosen first: nothing is written for a reply that would be refused."""
        request.refuse_parameters()
        return JSON if request.route.output is False else request.negotiate(offered)


class EntityEndpoint(InheritedEndpoint):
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
            body={} if action in ("get", "delete") else await request.body.properties(exact_numbers=True),
        )
        if action == "get":
            return result_reply(await self.target.get(call), media_type)
        batch = Batch([call], request.identity, request.idempotency_key(), is_single_write=True)
        (result,) = await run_batch(self._runtime.runner, batch)
        return result_reply(result, media_type)


class HistoryEndpoint(InheritedEndpoint):
    async def answer(self, request: Request) -> Reply:
        media_type = self._media_type(request, STREAM_TYPES)
        rest = await self.target.history(request.identity, request.inputs, request.scope)
        if request.route.output is False:
            return WholeReply(204)
        first = await anext(rest)

        async def batches() -> AsyncGenerator[bytes, None]:
            async with aclosing(rest):
                yield first
                async for lines in rest:
                    yield lines

        return PartStream(request.route.status, media_type, batches())


class ImportEndpoint(InheritedEndpoint):
    async def answer(self, request: Request) -> Reply:
        assert isinstance(self.target, ImportRoute)
        request.refuse_idempotency_key()
        upload, media_type = request.upload(), self._media_type(request)
        headers = Message()
        headers["content-type"] = request.header("content-type") or ""
        if headers.get_content_maintype() == "multipart":
            raise UnsupportedMediaType(
                "The body is a form. Send the file itself as the body, as with curl --data-binary @FILE "
                'or fetch(url, { method: "POST", body: file }).'
            )
        charset = headers.get_content_charset("utf-8")
        # Each upload keeps a file, so their number is capped.
        with self._runtime.open_streams.hold(request, endless=False):
            result = await self.target.import_sheet(request.identity, request.inputs, upload, charset)
        return result_reply(result, media_type)


def _etags(request: Request, name: str) -> tuple[str, ...]:
    header = request.header(name)
    if header is None or header == "*":
        return (header,) if header else ()
    versions = _ETAG.findall(header)
    if not versions or _ETAG.sub("", header).strip(", \t"):
        raise InvalidInput(f'{name} must be an etag with its quotes, as in {name}: "3".')
    return tuple(versions)
