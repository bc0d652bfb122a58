"""Describing a feed."""

from wakeline.changelog import Shape
from wakeline.http.openapi.columns import entity_schema
from wakeline.http.openapi.description import STRING, Description, object_of, parameter
from wakeline.manifest import Route
from wakeline.protocol import Limits

_TEXT = (
    "Send the last token, apply the parts, and keep the new token. The first replies are windows of the "
    "collection; after a short one, replies carry changes. A reply without a token was cut: ask again."
)


def describe_feed(route: Route, shape: Shape, limits: Limits) -> Description:
    orders = [
        name + way for name in ("id", "CREATED") if name in shape.properties for way in ("", ":asc", ":desc")
    ]
    seconds = {"type": "number", "minimum": 0, "maximum": limits.max_wait_seconds}
    parameters = [
        parameter("token", "query", STRING, "The one that the previous reply ended with."),
        parameter("sort", "query", {"enum": orders}, "The order of the windows."),
        parameter("stop", "query", {"type": "boolean"}, "Go on to changes after this window."),
        parameter(
            "wait", "query", seconds, "Seconds to hold an empty reply of changes until something changes."
        ),
        parameter("last-event-id", "header", STRING, "Stands for token when server-sent events resume."),
    ]
    criteria = route.query.criteria.strip()
    if not criteria or criteria.endswith(";"):
        parameters.insert(1, parameter("criteria", "query", STRING, "RSQL, such as status==open;total>100."))
    headers = {"wakeline-phase": "window or changes"}
    if (limit := route.query.limit) and limit.range:
        least, most = limit.range
        schema = {"type": "integer", "minimum": least, "maximum": most, "default": limit.value}
        parameters.insert(
            1, parameter("limit", "query", schema, f"The most parts in a reply, {least} to {most}.")
        )
        headers["wakeline-limit"] = "A reply with fewer parts than this is the last for now."
    parts = {"entry": entity_schema(shape, route.output), "removed": STRING, "token": STRING}
    return Description(
        summary="Keep a copy of the collection",
        text=_TEXT,
        parameters=parameters,
        chunk={"oneOf": [object_of({name: schema}) for name, schema in parts.items()]},
        streaming=True,
        headers=headers,
        statuses={410: "The token cannot be continued. Read again without one."},
    )
