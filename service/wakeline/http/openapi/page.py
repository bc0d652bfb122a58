"""The description as a page of Swagger UI, whose files come from this server.

Litestar's own page for it cannot be taught to show a stream.
"""

from pathlib import Path
from string import Template

import msgspec

from wakeline.http.files import file_in
from wakeline.http.openapi.schemas import Json
from wakeline.http.replies import WholeReply
from wakeline.http.requests import Request
from wakeline.http.sending import ReplyOrFile

_HERE = Path(__file__).parent


def docs_page(request: Request, document: Json) -> WholeReply:
    # Relative, so that it works behind a proxy that takes a prefix off the path.
    folder = "../" * (request.pattern.count("/") - 1 + request.path.endswith("/")) + "_wakeline/docs"
    csrf = request.connection.app.csrf_config
    settings = {"spec": document, "csrf": csrf and {"cookie": csrf.cookie_name, "header": csrf.header_name}}
    # It stands inside a script element, which a docstring or an enum's label must not end.
    script = msgspec.json.encode(settings).decode().replace("<", r"\u003c")
    page = Template((_HERE / "page.html").read_text()).substitute(folder=folder, settings=script)
    return WholeReply(200, page.encode(), "text/html; charset=utf-8")


async def docs_file(request: Request) -> ReplyOrFile:
    return file_in(_HERE / "vendor", request)
