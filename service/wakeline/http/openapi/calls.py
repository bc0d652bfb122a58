"""Describing the routes that are called: an entity's operations, a component's own, and batches."""

import re
from collections.abc import Container, Iterable

from msgspec import UNSET

from wakeline.calls import FetchRoute, OperationRoute
from wakeline.entities import EntityPlan
from wakeline.http.openapi.schemas import (
    CALLER,
    IDEMPOTENCY_KEY,
    INNER_PATH,
    INTEGER,
    OBJECT,
    SCHEMAS,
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
from wakeline.operations import Schema
from wakeline.protocol import OCTETS

_SUMMARIES = {
    "get": "Read one entity",
    "create": "Create an entity",
    "replace": "Replace an entity's properties",
    "update": "Change some of an entity's properties",
    "delete": "Delete an entity",
    "history": "Stream an entity's versions, oldest first",
    "import": "Insert or update the rows of a sheet, as CSV or .xlsx",
}
_SHEET_TYPES = ("text/csv", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet")
_OPTIONAL_TEXT: Json = {"type": ["string", "null"]}
_PROBLEM = object_of({"line": INTEGER, "column": _OPTIONAL_TEXT, "reason": STRING})
_REPORT = {"imported": INTEGER, "rejected": INTEGER, "problems": {"type": "array", "items": _PROBLEM}}


def describe_entity(route: Route, plan: EntityPlan, definitions: dict[str, Json]) -> RouteDescription:
    action, columns = route.endpoint, plan.shape.columns
    described = RouteDescription(
        summary=_SUMMARIES[action],
        path={
            name: column_schema(columns[name], written=False)
            for name in route.inputs
            if name != "id" and name in columns and not columns[name].nullable
        },
    )
    if plan.selects_one:
        described.statuses[404] = "There is no such entity inside the route's scope."
    if action not in ("get", "history"):
        described.statuses[409] = "Another row has this key or unique value."
        described.statuses[422] = "The write would break a constraint, or leave the route's scope."
    if action == "import":
        names = ", ".join(field.property for field in plan.writable)
        described.text = f"The sheet's header names its columns: the key, and any others out of {names}."
        described.upload = (route.upload and route.upload.accept) or _SHEET_TYPES
        listed = _REPORT if isinstance(route.output, bool) else route.output
        described.value = object_of({name: _REPORT[name] for name in listed})
    elif action == "history":
        facts = {
            "VERSION": INTEGER,
            "time": {**INTEGER, "description": "Epoch milliseconds"},
            "actor": _OPTIONAL_TEXT,
        }
        entry = entity_schema(plan.node, plan.own_output, definitions)
        entry["required"] = list(filter(plan.shape.has, plan.own_output))  # A formula may fail on a version.
        endings = {"entry": entry}, {"removed": STRING}
        described.chunk = {"oneOf": [object_of(facts | ending) for ending in endings]}
        described.streaming = True
    else:
        described.value = entity_schema(plan.node, route.output, definitions)
        if route.input is not None:
            properties = {name: _input_schema(name, plan) for name in route.input}
            described.body = object_of(properties, plan.required)
        if action != "get":
            described.parameters.append(IDEMPOTENCY_KEY)
        if action != "delete":
            described.headers["etag"] = "The entity's VERSION, in quotes."
        if action != "create":
            etag = {**STRING, "pattern": '^"[0-9]+"$'}
            described.parameters.append(
                parameter("if-match", "header", etag, 'The expected etag, such as "3".')
            )
            described.statuses[412] = "The entity is at another version than if-match names."
    return described


def _input_schema(name: str, plan: EntityPlan) -> Json:
    return STRING if name == "id" else column_schema(plan.shape.columns[name], written=True)


def describe_call(
    route: Route, target: OperationRoute | FetchRoute, definitions: dict[str, Json]
) -> RouteDescription:
    """The types that the schemas refer to are added to `definitions`."""
    operation = target.operation

    def json_of(schema: Schema | None, role: str) -> Json:
        if schema is None:
            return {}
        # Types of different operations may share a name.
        prefix = re.sub(r"[^\w.-]", "_", f"{operation.name}.{role}.", flags=re.ASCII)
        top, named = schema.describe(SCHEMAS + prefix + "{name}")
        definitions.update({prefix + name: each for name, each in named.items()})
        return top

    summary, _, text = operation.description.partition("\n\n")
    described = RouteDescription(summary=" ".join(summary.split()) or operation.name, text=text)
    if isinstance(target, FetchRoute):
        described.produces, described.streaming = ("*/*",), True
        described.statuses = {304: "The request carried if-none-match.", 404: "There is no such content."}
        return described
    inputs = json_of(operation.input, "input")
    described.path = inputs.get("properties", {})
    if route.upload:
        described.upload = route.upload.accept or ("*/*",)
    elif route.method != "GET":
        described.body = _body(inputs, route)
        described.parameters += [IDEMPOTENCY_KEY] if operation.options.transaction else []
    else:
        query = _body(inputs, route)
        described.parameters += (
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        )
    if target.answers_bytes:
        described.produces = (route.upload and route.upload.produces) or (OCTETS,)
        described.streaming = operation.streaming
    elif route.compose is not UNSET:
        described.value = {}
    elif operation.streaming:
        described.chunk = _shown(json_of(operation.chunk, "chunk"), route.output, definitions)
        described.streaming = True
    else:
        described.value = _shown(json_of(operation.output, "output"), route.output, definitions)
        described.statuses[204] = "The operation answered nothing."
    if errors := operation.options.errors:
        described.statuses[422] = f"The operation refused, with one of the codes {', '.join(errors)}."
    elif route.compose is not UNSET:
        described.statuses[422] = "The parts do not make up the reply."
    if route.instance:
        described.statuses[404] = "No process has this instance name."
    return described


def _body(inputs: Json, route: Route) -> Json:
    if route.input is not None:
        return {**_only(inputs, route.input, route.inputs), "additionalProperties": False}
    return _only(inputs, inputs.get("properties", ()), route.inputs)


def _shown(schema: Json, output: tuple[str, ...] | bool, definitions: dict[str, Json]) -> Json:
    """What passes through `io:output`."""
    if isinstance(output, bool):
        return schema
    if "$ref" in schema:
        return _shown(definitions[schema["$ref"].removeprefix(SCHEMAS)], output, definitions)
    if "anyOf" in schema:
        return {"anyOf": [_shown(each, output, definitions) for each in schema["anyOf"]]}
    if schema.get("type") == "array":
        return {"type": "array", "items": _shown(schema.get("items") or {}, output, definitions)}
    return _only(schema, output, ()) if schema.get("type") == "object" else {}


def _only(schema: Json, names: Iterable[str], but: Container[str]) -> Json:
    known = schema.get("properties", {})
    properties = {name: known.get(name, {}) for name in names if name not in but}
    required = [name for name in schema.get("required", ()) if name in properties]
    return {"type": "object", "properties": properties, "required": required}


def describe_batch() -> RouteDescription:
    source = {"type": "array", "prefixItems": [INTEGER, STRING], "minItems": 2, "maxItems": 2}
    call = {
        "method": {"enum": ["GET", "POST", "PUT", "PATCH", "DELETE"]},
        "path": INNER_PATH,
        "body": OBJECT,
        "use": {**map_of(source), "description": "Properties to take from an earlier call's output."},
        "substitute": {
            **map_of(source),
            "description": "Texts in body or expect that stand for such a property.",
        },
        "version": {**INTEGER, "description": "The VERSION that the entity must have."},
        "expect": {**OBJECT, "description": "Properties that must still have these values."},
    }
    after = {**list_of(STRING), "description": "The idempotency keys of earlier writes that this builds on."}
    seen = {**map_of(list_of(STRING)), "description": "The ids that it mentions, by their feed's history."}
    beside = {"caller": CALLER, "after": after, "seen": seen}
    result = object_of({"status": INTEGER, "body": {}}, ("status",))
    return RouteDescription(
        summary="Run several calls in one transaction",
        text="Each has its route's access, scope, input and output. A refusal names it in details.call.",
        parameters=[IDEMPOTENCY_KEY],
        body=object_of(
            {"calls": list_of(object_of(call, ("method", "path")))} | beside,
            ("calls",),
        ),
        value=object_of({"results": list_of(result)}),
        headers={"wakeline-idempotency-days": "For how long an idempotency-key is kept."},
        statuses={
            409: "Another row has this key or unique value, or a restore has undone what it needs.",
            412: "An entity does not have the version or the values that its call expects.",
            422: "A call was refused, or the idempotency-key was sent with another request.",
        },
    )
