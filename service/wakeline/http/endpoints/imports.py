"""The import of a sheet over HTTP."""

from email.message import Message

from wakeline.calls import ImportRoute
from wakeline.http.endpoints.base import Runtime
from wakeline.http.endpoints.entities import InheritedEndpoint
from wakeline.http.replies import Reply, result_reply
from wakeline.http.requests import Request, read_upload
from wakeline.manifest import Route


class ImportEndpoint(InheritedEndpoint):
    target: ImportRoute

    def __init__(self, route: Route, runtime: Runtime) -> None:
        self.target = ImportRoute(route, runtime.runner, runtime.changelog)
        self._open_streams = runtime.open_streams

    async def answer(self, request: Request) -> Reply:
        request.refuse_idempotency_key()
        upload, media_type = read_upload(request), self._media_type(request)
        headers = Message()
        headers["content-type"] = request.header("content-type") or ""
        charset = headers.get_content_charset("utf-8")
        # Each upload keeps a file, so their number is capped.
        with self._open_streams.hold(request, endless=False):
            result = await self.target.import_sheet(request.identity, request.inputs, upload, charset)
        return result_reply(result, media_type)
