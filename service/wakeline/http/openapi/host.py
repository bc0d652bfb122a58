"""The routes in the schema of the application that they are mounted in."""

from typing import Any

import msgspec
from litestar import Litestar
from litestar.openapi.spec import Operation
from litestar.routes import HTTPRoute

from wakeline.http.endpoints.base import Runtime
from wakeline.http.openapi.document import describe, referred_to
from wakeline.http.openapi.schemas import SCHEMAS, Json
from wakeline.http.routing import NAME, PREFIX

_APART = "wakeline."


async def describe_to_host(app: Litestar, runtime: Runtime, prefix: str) -> None:
    """Litestar lists a handler by its signature, which says nothing of a table. This fills in the rest."""
    listed = [
        (route.path_format, handler)
        for route in app.routes
        if isinstance(route, HTTPRoute) and app.openapi_config
        for handler in route.route_handlers
        if handler.opt.get(PREFIX) == prefix and handler.resolve_include_in_schema()
    ]
    if not listed:
        return
    # Our schemas are named apart from the host's, which may have an `Error` too.
    text = msgspec.json.encode(await describe(runtime)).decode()
    document = msgspec.json.decode(text.replace(SCHEMAS, SCHEMAS + _APART))
    operations = {
        each["x-route"]: each for methods in document["paths"].values() for each in methods.values()
    }
    definitions = {_APART + name: each for name, each in document["components"]["schemas"].items()}
    schema: Any = app.openapi_schema
    for path, handler in listed:
        ours, item = operations[handler.opt[NAME]], schema.paths[path]
        method = handler.opt[NAME].split()[0].lower()
        if isinstance(theirs := getattr(item, method), Operation):  # Or else an earlier start filled it in.
            setattr(item, method, _joined(ours, theirs.to_schema() | {"summary": handler.summary}))
            schema.components.schemas |= referred_to(ours, definitions)
        item.head = None
    schemes = schema.components.security_schemes or {}
    schema.components.security_schemes = document["components"]["securitySchemes"] | schemes


def _joined(ours: Json, theirs: Json) -> Json:
    """What the host says of a handler wins, and its path's parameters are named as it knows them."""
    parameters = [
        *theirs.get("parameters", ()),
        *(each for each in ours["parameters"] if each["in"] != "path"),
    ]
    said = {key: value for key, value in theirs.items() if value and key != "responses"}
    return ours | said | {"parameters": parameters}
