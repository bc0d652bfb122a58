"""Declared types: checking values against them, and describing them as JSON Schema."""

from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from wakeline.protocol import SchemaViolation

JsonSchema = dict[str, Any]


class Schema(ABC):
    def __init__(self, declared: Any) -> None:
        self._declared = declared
        described, _ = self.describe("{name}")
        self.properties: tuple[str, ...] = tuple(described.get("properties", ()))
        self.required: tuple[str, ...] = tuple(described.get("required", ()))

    def describe(self, reference: str) -> tuple[JsonSchema, dict[str, JsonSchema]]:
        """The schema, and the definitions that it refers to by `reference`, a template with `{name}`."""
        schema, definitions = self._describe(reference)
        named = (
            each for name, each in definitions.items() if reference.format(name=name) == schema.get("$ref")
        )
        return next(named, schema), definitions

    @abstractmethod
    def check(self, value: Any) -> Any:
        """The value as the declared type, or `SchemaViolation`."""

    def from_text(self, name: str, text: str) -> Any:
        """A property that came as text, as it would have come in JSON."""
        return text

    @abstractmethod
    def _describe(self, reference: str) -> tuple[JsonSchema, dict[str, JsonSchema]]: ...


class _MsgspecSchema(Schema):
    def check(self, value: Any) -> Any:
        try:
            return msgspec.convert(value, self._declared, str_keys=True)
        except msgspec.ValidationError as error:
            raise SchemaViolation(f"{error}.") from None

    def from_text(self, name: str, text: str) -> Any:
        for scalar in self._scalars.get(name, ()):
            with suppress(msgspec.ValidationError):
                return msgspec.convert(text, scalar, strict=False)
        return text

    @cached_property
    def _scalars(self) -> dict[str, list[type]]:
        """The types of each property that JSON writes without quotes."""
        return {
            field.encode_name: list(filter(None, map(_scalar_of, alternatives(field.type))))
            for field in getattr(msgspec.inspect.type_info(self._declared), "fields", ())
        }

    def _describe(self, reference: str) -> tuple[JsonSchema, dict[str, JsonSchema]]:
        (schema,), definitions = msgspec.json.schema_components(
            [self._declared], ref_template=reference, schema_hook=_describe_other
        )
        return schema, definitions


class _PydanticSchema(Schema):
    """A pydantic model. It is known by its methods, since pydantic is no dependency."""

    def check(self, value: Any) -> Any:
        try:
            return self._declared.model_validate(value)
        except ValueError as error:
            first = error.errors()[0]  # type: ignore[attr-defined]
            raise SchemaViolation(
                f"{first['msg']} - at `{'.'.join(map(str, ('$', *first['loc'])))}`."
            ) from None

    def _describe(self, reference: str) -> tuple[JsonSchema, dict[str, JsonSchema]]:
        schema = self._declared.model_json_schema(ref_template=reference.format(name="{model}"))
        return schema, schema.pop("$defs", {})


_SCALARS: dict[type, type] = {
    msgspec.inspect.IntType: int,
    msgspec.inspect.FloatType: float,
    msgspec.inspect.BoolType: bool,
}


def schema_of(declared: Any) -> Schema | None:
    """`None` where anything goes. Raises `TypeError` for a type that JSON cannot carry."""
    if declared is Any:
        return None
    return _PydanticSchema(declared) if hasattr(declared, "model_json_schema") else _MsgspecSchema(declared)


def _scalar_of(kind: msgspec.inspect.Type) -> type | None:
    if isinstance(kind, msgspec.inspect.LiteralType | msgspec.inspect.EnumType):
        members = (
            kind.values
            if isinstance(kind, msgspec.inspect.LiteralType)
            else [each.value for each in kind.cls]
        )
        return int if all(type(member) is int for member in members) else None
    return _SCALARS.get(type(kind))


def _describe_other(declared: type) -> JsonSchema:
    if declared is object:
        return {"description": "Any value."}
    raise TypeError(
        f"JSON cannot carry {declared.__name__}. Use a msgspec Struct, a dataclass or a TypedDict."
    )


def alternatives(kind: msgspec.inspect.Type) -> list[msgspec.inspect.Type]:
    if isinstance(kind, msgspec.inspect.Metadata):
        return alternatives(kind.type)
    if isinstance(kind, msgspec.inspect.UnionType):
        return [each for member in kind.types for each in alternatives(member)]
    return [kind]
