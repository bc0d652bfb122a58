"""JSON Schema: its common forms, and an entity's properties in it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from typing import Any, TypeAlias

from msgspec import Struct

from wakeline.changelog import Column, Kind
from wakeline.entities import BOUNDS, NUMBER
from wakeline.query import Branch, EntityNode

Json: TypeAlias = dict[str, Any]

STRING: Json = {"type": "string"}
INTEGER: Json = {"type": "integer"}
BOOLEAN: Json = {"type": "boolean"}
OBJECT: Json = {"type": "object"}
SCHEMAS = "#/components/schemas/"
INNER_PATH: Json = {**STRING, "pattern": "^/", "description": "Relative to where /_wakeline is."}
CALLER: Json = {"type": ["string", "null"]}
ERROR: Json = {"$ref": f"{SCHEMAS}Error"}
_FORMATS = {"uuid": "uuid", "date": "date", "timestamp": "date-time", "timestamptz": "date-time"}
_NOT_FINITE = ["NaN", "Infinity", "-Infinity"]


class RouteDescription(Struct, kw_only=True):
    summary: str
    text: str = ""
    path: Mapping[str, Json] = {}
    """The schemas of the properties that the path gives, where they are more than strings."""
    parameters: list[Json] = []
    body: Json | None = None
    upload: tuple[str, ...] = ()
    """The media types of a body that is not parsed."""
    value: Json | None = None
    """The reply is a value, a stream of `chunk`s, or bytes in one of `produces`."""
    chunk: Json | None = None
    produces: tuple[str, ...] = ()
    streaming: bool = False
    sheet: bool = False
    """Whether the stream can also be had as CSV."""
    headers: dict[str, str] = {}
    statuses: dict[int, str] = {}
    """Those that not every route has."""


def object_of(properties: Mapping[str, Json], required: Iterable[str] | None = None) -> Json:
    """Unless `required` says otherwise, it has all of the properties, and never any other."""
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(properties if required is None else required),
        "additionalProperties": False,
    }


def list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


def map_of(value: Json) -> Json:
    return {"type": "object", "additionalProperties": value}


def parameter(name: str, place: str, schema: Json, description: str) -> Json:
    return {"name": name, "in": place, "schema": schema, "description": description}


IDEMPOTENCY_KEY = parameter(
    "idempotency-key",
    "header",
    {**STRING, "minLength": 1, "maxLength": 255},
    "A repeat with the same key takes no effect, and gets the first reply.",
)


def entity_schema(node: EntityNode, output: Sequence[str] | bool, definitions: dict[str, Json]) -> Json:
    """A related entity's schema is added to `definitions`, under its component's name."""
    shape = node.shape

    def shown(name: str, branch: Branch | None) -> Json:
        if branch:
            related = _named(branch.node.component, entity_schema(*branch, definitions), definitions)
            return list_of(related) if branch.node.many else _or_null(related)
        if name == "id":
            return STRING
        if name == "VERSION":
            return {"type": "integer", "minimum": 1}
        if name in shape.moments:
            return {"type": ["integer", "null"], "description": "Epoch milliseconds"}
        return column_schema(node.property(name).column, written=False)

    names = shape.properties if isinstance(output, bool) else output
    node.require(names, "io:output")
    return object_of({name: shown(name, branch) for name, branch in node.nested(names).items()})


def _named(component: str, schema: Json, definitions: dict[str, Json]) -> Json:
    """Where routes show different properties of one component, the later ones get a number."""
    names = chain([component], (f"{component}.{number}" for number in count(2)))
    return {"$ref": SCHEMAS + next(name for name in names if definitions.setdefault(name, schema) == schema)}


def column_schema(column: Column, *, written: bool) -> Json:
    """A writer may also give a number where a reader gets its digits as a string."""
    schema = _of_kind(column.kind, column, written)
    return _or_null(schema) if column.nullable else schema


def _of_kind(kind: Kind, column: Column, written: bool) -> Json:
    match kind:
        case "integer":
            bound = BOUNDS.get(column.type)
            return {"type": "integer", **({"minimum": -bound, "maximum": bound - 1} if bound else {})}
        case "bigint" | "decimal":
            digits = {**STRING, "format": "int64" if kind == "bigint" else "decimal"}
            number = {"type": "integer" if kind == "bigint" else "number"}
            return {"anyOf": [{**digits, "pattern": NUMBER}, number]} if written else digits
        case "float":
            return {"anyOf": [{"type": "number"}, {"enum": _NOT_FINITE}]}
        case "boolean":
            return {"type": "boolean"}
        case "enum" if column.labels:
            return {"enum": list(column.labels)}
        case "array" if column.element:
            # A column's type does not fix how many dimensions its arrays have.
            item = _of_kind(column.element, column, written)
            return {"type": "array", "items": item and {"anyOf": [item, {"type": ["array", "null"]}]}}
        case "json":
            return {}
    if kind in _FORMATS:
        return {**STRING, "format": _FORMATS[kind]}
    length = re.match(r"character(?: varying)?\((\d+)\)", column.declared_type)
    return {**STRING, "maxLength": int(length[1])} if length else STRING


def _or_null(schema: Json) -> Json:
    if "type" in schema:
        return {**schema, "type": [schema["type"], "null"]}
    return schema and {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}
