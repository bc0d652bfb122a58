"""An OpenAPI description as TypeScript types."""

import json
import re
from collections.abc import Iterable, Mapping
from textwrap import indent
from typing import Any, TypeAlias

Json: TypeAlias = Mapping[str, Any]

_JSON = "application/json"
_SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}


def declarations_of(description: Json) -> str:
    entries, inputs, outputs = {}, {}, {}
    for template, methods in description["paths"].items():
        path = re.sub(r"\{(.+?)\}", r":\1", template)
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            if body := operation.get("requestBody", {}).get("content", {}).get(_JSON):
                inputs[route] = _type_of(body["schema"])
            if entry := _entry_of(operation):
                entries[path] = _type_of(entry)
            else:
                outputs[route] = _output_of(operation)
    named = {name: _type_of(schema) for name, schema in description["components"]["schemas"].items()}
    return "\n".join(
        [
            "// Written by `wakeline types`. Run it again when the manifest or a table changes.\n",
            _interface("Entries", "An entry of each feed.", entries),
            _interface("Inputs", "The body that each route takes.", inputs),
            _interface("Outputs", "What each other route answers, or each part of its stream.", outputs),
            _interface("Schemas", "The types that have names.", named),
        ]
    )


def _entry_of(operation: Json) -> Json | None:
    """A feed is the stream that has tokens among its parts."""
    parts = operation.get("x-chunk-schema", {}).get("oneOf", ())
    schemas = {name: schema for part in parts for name, schema in part.get("properties", {}).items()}
    return schemas.get("entry") if "token" in schemas else None


def _output_of(operation: Json) -> str:
    if "x-chunk-schema" in operation:
        return _type_of(operation["x-chunk-schema"])
    successes = [reply for status, reply in operation["responses"].items() if status.startswith("2")]
    return _union(map(_reply_type, successes))


def _reply_type(reply: Json) -> str:
    if "content" not in reply:
        return "undefined"
    value = reply["content"].get(_JSON)
    return _type_of(value.get("schema", {})) if value is not None else "Blob"


def _interface(name: str, comment: str, members: Mapping[str, str]) -> str:
    lines = (f"{_key(member)}: {type_};" for member, type_ in members.items())
    return f"/** {comment} */\nexport interface {name} {_block(lines)}\n"


def _type_of(schema: Json | bool) -> str:
    if isinstance(schema, bool):
        return "unknown" if schema else "never"
    match schema:
        case {"$ref": str(reference)}:
            return f"Schemas[{json.dumps(reference.rpartition('/')[2])}]"
        case {"const": value}:
            return json.dumps(value)
        case {"enum": values}:
            return _union(map(json.dumps, values))
        case {"anyOf": choices} | {"oneOf": choices}:
            return _union(map(_type_of, choices))
        case {"type": list(kinds)}:
            return _union(_type_of({**schema, "type": kind}) for kind in kinds)
        case {"type": "array", "prefixItems": items}:
            return f"[{', '.join(map(_type_of, items))}]"
        case {"type": "array", "items": {"anyOf": [item, {"type": ["array", "null"]}]}}:
            # Postgres lets any array hold NULL or further arrays. Few do, and every reader would have to ask.
            return f"Array<{_type_of(item)}>"
        case {"type": "array"}:
            return f"Array<{_type_of(schema.get('items', {}))}>"
        case {"type": "object"}:
            return _object(schema)
        case {"type": str(kind)}:
            return _SCALARS[kind]
    return "unknown"


def _object(schema: Json) -> str:
    if not (properties := schema.get("properties")):
        return f"Record<string, {_type_of(schema.get('additionalProperties', True))}>"
    required = schema.get("required", ())
    return _block(
        f"{_key(name)}{'' if name in required else '?'}: {_type_of(each)};"
        for name, each in properties.items()
    )


def _union(types: Iterable[str]) -> str:
    return " | ".join(dict.fromkeys(types)) or "never"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else json.dumps(name)


def _block(lines: Iterable[str]) -> str:
    return "{\n" + "".join(indent(line, "  ") + "\n" for line in lines) + "}"
