"""An entity's properties as JSON Schema."""

import re
from collections.abc import Sequence
from itertools import chain, count

from wakeline.changelog import Column, Kind
from wakeline.entities import BOUNDS, NUMBER
from wakeline.http.openapi.description import SCHEMAS, STRING, Json, list_of, object_of
from wakeline.query import Branch, TableNode

_FORMATS = {"uuid": "uuid", "date": "date", "timestamp": "date-time", "timestamptz": "date-time"}
_NOT_FINITE = ["NaN", "Infinity", "-Infinity"]


def entity_schema(node: TableNode, output: Sequence[str] | bool, definitions: dict[str, Json]) -> Json:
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
        return column_schema(shape.columns[name], written=False)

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
