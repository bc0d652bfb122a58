"""The document, made from the tables as they are now."""

import re
from collections import Counter
from importlib.metadata import version

from wakeline.http.endpoints.base import Runtime
from wakeline.http.endpoints.entities import InheritedEndpoint
from wakeline.http.endpoints.feeds import FeedEndpoint
from wakeline.http.endpoints.operations import FetchEndpoint, OperationEndpoint
from wakeline.http.openapi.calls import describe_batch, describe_call, describe_entity
from wakeline.http.openapi.feeds import describe_feed, describe_several_feeds
from wakeline.http.openapi.schemas import (
    ERROR,
    OBJECT,
    STRING,
    Json,
    RouteDescription,
    object_of,
)
from wakeline.imports import CSV
from wakeline.manifest import Route
from wakeline.protocol import NDJSON, STREAM_TYPES, VALUE_TYPES, SetupError, framing_for, media_type_of
from wakeline.query import QueryResolver

_ERROR = object_of({"code": STRING, "message": STRING, "details": OBJECT}, ("code", "message"))
_GUARDED = {401: "The credential is missing or bad.", 403: "The access rules do not admit the caller."}
_BEARER: Json = {"bearer": []}
_ALWAYS = {
    400: "The request is malformed. The message says how.",
    406: "The route answers in none of the types that accept names.",
    503: "The database is away or busy. Try again after retry-after.",
}
_WITH_BODY = {413: "The body is past the limit that the message names.", 415: "The body has another type."}


async def describe(runtime: Runtime, *, base: str = "", combined: bool = False) -> Json:
    paths: dict[str, Json] = {}
    definitions = {"Error": _ERROR}
    first_at: dict[tuple[str | None, ...], Route] = {}
    # What the manifest's own `authenticate` asks of a caller cannot be known.
    bearer = [] if runtime.admission.is_custom else [_BEARER]
    for route in runtime.endpoints:
        # OpenAPI allows no two paths that differ only in the names of their variables.
        first = first_at.setdefault(route.segments, route)
        path = re.sub(r"/:([^/]+)", r"/{\1}", first.path) + "/"
        operation = _operation(route, first.variables, await _described(route, runtime, definitions))
        operation["security"] = [] if route.access.anonymous else bearer
        paths.setdefault(path, {})[route.method.lower()] = operation
    several = {"feeds": describe_several_feeds(runtime.limits), "batch": describe_batch()}
    for name, described in several.items() if combined else ():
        own = {"operationId": f"_wakeline.{name}", "tags": ["_wakeline"], "security": [*bearer, {}]}
        paths[f"/_wakeline/{name}"] = {"post": own | _operation_of(described, 200)}
    _name_operations(paths)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Wakeline", "version": version("wakeline")},
        "servers": [{"url": base or "/"}],
        "paths": paths,
        "components": {
            "schemas": referred_to(paths, definitions),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}},
        },
    }


async def _described(route: Route, runtime: Runtime, definitions: dict[str, Json]) -> RouteDescription:
    endpoint = runtime.endpoints[route]
    if isinstance(endpoint, OperationEndpoint | FetchEndpoint):
        return describe_call(route, endpoint.target, definitions)
    try:
        if isinstance(endpoint, InheritedEndpoint):
            return describe_entity(route, await endpoint.target.plan(), definitions)
        assert isinstance(endpoint, FeedEndpoint)
        declared = endpoint.feed.declaration
        root = (await QueryResolver(declared, runtime.limits).now(runtime.changelog)).root
        return describe_feed(route, declared.grouping, root, runtime.limits, definitions)
    except SetupError:
        return RouteDescription(summary="Out of order, since it does not fit its table", value={})


def _operation(route: Route, names: tuple[str, ...], described: RouteDescription) -> Json:
    schemas = {variable: described.path.get(name) for name, variable in route.inputs.items()}
    described.parameters[:0] = (
        {"name": name, "in": "path", "required": True, "schema": schemas.get(variable) or STRING}
        for name, variable in zip(names, route.variables, strict=True)
    )
    described.statuses |= {} if route.access.anonymous else _GUARDED
    has_body = route.output is not False or bool(route.query.totals)
    return {
        "operationId": route.endpoint if route.fetch else f"{route.component}.{route.endpoint}",
        "tags": [route.component],
        "x-route": f"{route.method} {route.path}",
        **_operation_of(described, route.status if has_body else 204),
    }


def _name_operations(paths: dict[str, Json]) -> None:
    """Where routes share an operation, the later ones get a number."""
    uses: Counter[str] = Counter()
    for operation in (each for methods in paths.values() for each in methods.values()):
        name = operation["operationId"]
        uses[name] += 1
        operation["operationId"] = name if uses[name] == 1 else f"{name}.{uses[name]}"


def referred_to(paths: object, definitions: dict[str, Json]) -> dict[str, Json]:
    """Any other definition could give away properties that `io:output` hides."""
    found: dict[str, Json] = {}
    unread: list[object] = [paths]
    while unread:
        node = unread.pop()
        if isinstance(node, list):
            unread += node
        elif isinstance(node, dict):
            unread += node.values()
            name = str(node.get("$ref")).rpartition("/")[2]
            if name in definitions and name not in found:
                found[name] = definitions[name]
                unread.append(found[name])
    return found


def _operation_of(described: RouteDescription, success: int) -> Json:
    operation: Json = {
        "summary": described.summary,
        "description": described.text,
        "parameters": described.parameters,
    }
    if described.upload:
        operation["requestBody"] = {"required": True, "content": {each: {} for each in described.upload}}
    elif described.body is not None:
        operation["requestBody"] = {
            "required": bool(described.body["required"]),
            "content": _value(described.body),
        }
    statuses = _ALWAYS | (_WITH_BODY if "requestBody" in operation else {}) | described.statuses
    error = {"content": _value(ERROR)}
    responses = {
        status: {"description": text, **(error if status >= 400 else {})} for status, text in statuses.items()
    }
    headers = {name: {"schema": STRING, "description": text} for name, text in described.headers.items()}
    if success == 204:
        responses[204] = {"description": "Done."}
    else:
        text = "A stream." if described.streaming else "Done."
        sheet: Json = {CSV: {}} if described.sheet else {}
        responses[success] = {"description": text, "headers": headers, "content": _content(described) | sheet}
        offered = described.produces or (STREAM_TYPES if described.streaming else VALUE_TYPES)
        operation["x-accept"] = [*offered, *sheet]
        if described.chunk is not None:
            operation["x-chunk-schema"] = described.chunk
    operation["x-streaming"] = described.streaming and success != 204
    operation["responses"] = {str(status): responses[status] for status in sorted(responses)}
    operation["responses"]["default"] = {"description": "Another refusal or failure.", **error}
    return operation


def _content(described: RouteDescription) -> Json:
    if described.value is not None:
        return _value(described.value)
    # A page that tries the route asks for the first, so that is the most readable.
    framed = (media_type_of(framing_for(each).content_type) for each in (NDJSON, *STREAM_TYPES))
    return {media_type: {} for media_type in described.produces or framed}


def _value(schema: Json) -> Json:
    return {media_type: {"schema": schema} for media_type in VALUE_TYPES}
