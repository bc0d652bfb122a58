"""The import of a sheet over HTTP."""

from email.message import Message
from typing import Any

import msgspec

from wakeline.entities import EntityCall
from wakeline.http.endpoints.base import Runtime
from wakeline.http.endpoints.inherited import InheritedEndpoint
from wakeline.http.endpoints.transactional import (
    refuse_key,
)
from wakeline.http.replies import Reply
from wakeline.http.requests import Request, read_upload
from wakeline.imports import Report, import_sheet
from wakeline.manifest import Route, choices
from wakeline.operations import Context
from wakeline.protocol import exactly


class ImportEndpoint(InheritedEndpoint):
    def __init__(self, route: Route, runtime: Runtime) -> None:
        super().__init__(route, runtime)
        known = Report.__struct_fields__
        self._output = known if isinstance(route.output, bool) else route.output
        for name in self._output:
            if name not in known:
                raise route.mistake("io:output", f"an import does not answer {name}. {choices(name, known)}")

    async def answer(self, request: Request) -> Reply:
        refuse_key(request)
        upload, media_type = read_upload(request), self._media_type(request)
        headers = Message()
        headers["content-type"] = request.header("content-type") or ""
        plan = await self.collection.plan()
        transaction = self._dispatcher.transaction(request.identity, plan.shape.table.quoted)

        async def run(inputs: dict[str, Any], _: Context) -> msgspec.Raw:
            call = EntityCall(self.collection, plan, inputs, transaction)
            report = await import_sheet(
                call, upload.stream, headers.get_content_charset("utf-8"), self._route.currency
            )
            return msgspec.Raw(exactly({name: getattr(report, name) for name in self._output}))

        # Each upload keeps a file, so their number is capped.
        with self._runtime.open_streams.hold(request, endless=False):
            async with self._dispatcher.rejections(), transaction:
                result = await self._execute(request, {}, transaction, run)
        return result.reply(media_type)
