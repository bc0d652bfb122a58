"""Describing a feed, and the route that reads several."""

from collections.abc import Iterator

from wakeline.feeds import Grouping, entry_columns
from wakeline.http.openapi.schemas import (
    BOOLEAN,
    CALLER,
    ERROR,
    INNER_PATH,
    INTEGER,
    OBJECT,
    STRING,
    Json,
    RouteDescription,
    column_schema,
    entity_schema,
    list_of,
    map_of,
    object_of,
    parameter,
)
from wakeline.manifest import Route
from wakeline.protocol import Limits
from wakeline.query import EntityNode

_TEXT = (
    "Send the last token, apply the parts, and keep the new token. The first replies are windows of the "
    "collection; after a short one, replies carry changes. A reply without a token was cut: ask again. "
    "With accept: text/csv, the reply is the whole collection as a sheet, with no token."
)


def describe_feed(
    route: Route, grouping: Grouping | None, root: EntityNode, limits: Limits, definitions: dict[str, Json]
) -> RouteDescription:
    """With a `grouping`, it is a feed of totals."""
    parameters = [parameter("token", "query", STRING, "The one that the previous reply ended with.")]
    criteria = route.query.criteria.strip()
    if not criteria or criteria.endswith(";"):
        parameters.append(parameter("criteria", "query", STRING, "RSQL, such as status==open;total>100."))
    if route.query.search:
        meaning = f"Words, each of which must be in {' or '.join(route.query.search)}, ignoring case."
        parameters.append(parameter("search", "query", STRING, meaning))
    headers = {"wakeline-phase": "window or changes"}
    if grouping:
        entry = _object_of_dotted(
            {"id": STRING, "VERSION": INTEGER}
            | {
                name: column_schema(column, written=False)
                for name, column in entry_columns(grouping, root).items()
            }
        )
    else:
        entry = entity_schema(root, route.output, definitions)
        parameters += _paging(route, limits)
        headers["wakeline-limit"] = "Where a limit applies, a reply with fewer parts is the last for now."
    parameters += [
        parameter("wait", "query", _wait_seconds(limits), "Seconds to hold an empty reply until a change."),
        parameter("last-event-id", "header", STRING, "Stands for token when server-sent events resume."),
    ]
    return RouteDescription(
        summary="Keep a copy of the totals" if grouping else "Keep a copy of the collection",
        text=_TEXT,
        parameters=parameters,
        chunk={"oneOf": _feed_parts(entry)},
        streaming=True,
        sheet=True,
        headers=headers,
        statuses={410: "The token cannot be continued. Read again without one."},
    )


def _paging(route: Route, limits: Limits) -> Iterator[Json]:
    if (limit := route.query.limit) and limit.range:
        least, most = limit.range
        # The schema names no default: a page would fill it in, and it cannot stand beside top.
        schema = {"anyOf": [{**INTEGER, "minimum": least, "maximum": most}, {"const": "all"}]}
        meaning = f"The most parts in a reply: {least} to {most}, or all. By default {limit.value}."
        yield parameter("limit", "query", schema, meaning)
    yield parameter("stop", "query", BOOLEAN, "Go on to changes after this window.")
    yield parameter(
        "sort", "query", STRING, "id or CREATED, with :desc to reverse it. With top, any selectors."
    )
    top = {**INTEGER, "minimum": 0, "maximum": limits.max_top}
    yield parameter("top", "query", top, "Keep only the first so many in sort. Not with limit or stop.")
    yield parameter("offset", "query", {**INTEGER, "minimum": 0}, "With top, how many to pass over first.")
    yield parameter("count", "query", BOOLEAN, "With top, also tell the size of the collection.")


def _object_of_dotted(properties: dict[str, Json]) -> Json:
    """`customer.country` is the property `country` of an object `customer`."""
    nested: dict[str, dict[str, Json]] = {}
    for name, schema in properties.items():
        first, _, rest = name.partition(".")
        nested.setdefault(first, {})[rest] = schema
    return object_of(
        {name: inner[""] if "" in inner else _object_of_dotted(inner) for name, inner in nested.items()}
    )


def _feed_parts(entry: Json) -> list[Json]:
    listed = object_of({"ids": list_of(STRING), "more": BOOLEAN, "count": INTEGER}, ("ids", "more"))
    parts = {"entry": entry, "removed": STRING, "token": STRING, "list": listed}
    return [object_of({name: schema}) for name, schema in parts.items()]


def _wait_seconds(limits: Limits) -> Json:
    return {"type": "number", "minimum": 0, "maximum": limits.max_wait_seconds}


def describe_several_feeds(limits: Limits) -> RouteDescription:
    caller = {"caller": CALLER, "caller_claim": STRING}
    heading = {
        "feed": STRING,
        "phase": {"enum": ["window", "changes"]},
        "limit": {"type": ["integer", "null"]},
        "properties": map_of(STRING),
        "key": list_of(STRING),
        "unique": list_of(list_of(STRING)),
        "types": map_of(STRING),
        "entity": STRING,
        "nested": map_of(OBJECT),
        "history": STRING,
        **caller,
    }
    last = {"consistent": BOOLEAN, **caller, "idempotency_days": INTEGER, "writes": list_of(STRING)}
    parts = [
        object_of(heading, ("feed", "phase", "limit")),
        object_of({"feed": STRING, "status": INTEGER, "error": ERROR}),
        object_of(last, ("consistent",)),
    ]
    body = {
        "feeds": map_of(INNER_PATH),
        "wait": _wait_seconds(limits),
        "describe": BOOLEAN,
        "writes": list_of(STRING),
    }
    return RouteDescription(
        summary="Read several feeds up to one instant",
        text="Each is admitted as if it were asked alone. It sends a heading, its parts and its token.",
        body=object_of(body, ("feeds",)),
        chunk={"oneOf": parts + _feed_parts(OBJECT)},
        streaming=True,
    )
