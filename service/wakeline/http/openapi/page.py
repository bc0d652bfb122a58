"""The description as a page: Litestar's for Swagger UI, whose files come from this server."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
from litestar.openapi.plugins import SwaggerRenderPlugin

from wakeline.http.files import file_in
from wakeline.http.openapi.schemas import Json
from wakeline.http.replies import WholeReply
from wakeline.http.requests import Request
from wakeline.http.sending import Answer


class _Page(SwaggerRenderPlugin):
    @staticmethod
    def render_json(request: Any, openapi_schema: Json) -> bytes:
        """It stands inside a script element, which a docstring or an enum's label must not end."""
        return msgspec.json.encode(openapi_schema).replace(b"<", rb"\u003c")


def docs_page(request: Request, document: Json) -> WholeReply:
    # Relative, so that it works behind a proxy that takes a prefix off the path.
    folder = "../" * (request.pattern.count("/") - 1 + request.path.endswith("/")) + "_wakeline/docs"
    page = _Page(
        js_url=f"{folder}/swagger-ui-bundle.js",
        css_url=f"{folder}/swagger-ui.css",
        standalone_preset_js_url=f"{folder}/swagger-ui-standalone-preset.js",
        favicon='<link rel="icon" href="data:,">',
    )
    return WholeReply(200, page.render(request.connection, document), "text/html; charset=utf-8")


async def docs_file(request: Request) -> Answer:
    return file_in(Path(str(files("swagger_ui"))) / "static", request)
