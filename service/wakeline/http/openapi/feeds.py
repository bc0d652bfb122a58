"""Describing a feed, and the route that reads several."""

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
    list_of,
    map_of,
    object_of,
    parameter,
)
from wakeline.manifest import Route
from wakeline.protocol import Limits

_TEXT = (
    "Send the last token, apply the parts, and keep the new token. The first replies are windows of the "
    "collection; after a short one, replies carry changes. A reply without a token was cut: ask again."
)


def describe_feed(route: Route, entry: Json, limits: Limits) -> RouteDescription:
    top = {**INTEGER, "minimum": 1, "maximum": limits.max_top}
    parameters = [
        parameter("token", "query", STRING, "The one that the previous reply ended with."),
        parameter(
            "sort", "query", STRING, "id or CREATED, with :desc to reverse it. With top, any selectors."
        ),
        parameter("stop", "query", BOOLEAN, "Go on to changes after this window."),
        parameter("wait", "query", wait_seconds(limits), "Seconds to hold an empty reply until a change."),
        parameter("top", "query", top, "Keep only the first so many in sort. Not with limit or stop."),
        parameter("count", "query", BOOLEAN, "With top, also tell the size of the collection."),
        parameter("last-event-id", "header", STRING, "Stands for token when server-sent events resume."),
    ]
    criteria = route.query.criteria.strip()
    if not criteria or criteria.endswith(";"):
        parameters.insert(1, parameter("criteria", "query", STRING, "RSQL, such as status==open;total>100."))
    headers = {"wakeline-phase": "window or changes"}
    if (limit := route.query.limit) and limit.range:
        least, most = limit.range
        schema = {
            "anyOf": [{**INTEGER, "minimum": least, "maximum": most}, {"const": "all"}],
            "default": limit.value,
        }
        parameters.insert(
            1, parameter("limit", "query", schema, f"The most parts in a reply, {least} to {most}, or all.")
        )
        headers["wakeline-limit"] = "A reply with fewer parts than this is the last for now."
    return RouteDescription(
        summary="Keep a copy of the collection",
        text=_TEXT,
        parameters=parameters,
        chunk={"oneOf": feed_parts(entry)},
        streaming=True,
        headers=headers,
        statuses={410: "The token cannot be continued. Read again without one."},
    )


def feed_parts(entry: Json) -> list[Json]:
    listed = object_of({"ids": list_of(STRING), "more": BOOLEAN, "count": INTEGER}, ("ids", "more"))
    parts = {"entry": entry, "removed": STRING, "token": STRING, "list": listed}
    return [object_of({name: schema}) for name, schema in parts.items()]


def wait_seconds(limits: Limits) -> Json:
    return {"type": "number", "minimum": 0, "maximum": limits.max_wait_seconds}


def describe_several_feeds(limits: Limits) -> RouteDescription:
    heading = {
        "feed": STRING,
        "phase": {"enum": ["window", "changes"]},
        "limit": {"type": ["integer", "null"]},
        "properties": map_of(STRING),
        "key": list_of(STRING),
        "caller": CALLER,
    }
    last = {"consistent": BOOLEAN, "caller": CALLER, "idempotency_days": INTEGER, "writes": list_of(STRING)}
    parts = [
        object_of(heading, ("feed", "phase", "limit")),
        object_of({"feed": STRING, "status": INTEGER, "error": ERROR}),
        object_of(last, ("consistent",)),
    ]
    body = {
        "feeds": map_of(INNER_PATH),
        "wait": wait_seconds(limits),
        "describe": BOOLEAN,
        "writes": list_of(STRING),
    }
    return RouteDescription(
        summary="Read several feeds up to one instant",
        text="Each is admitted as if it were asked alone. It sends a heading, its parts and its token.",
        body=object_of(body, ("feeds",)),
        chunk={"oneOf": parts + feed_parts(OBJECT)},
        streaming=True,
    )
