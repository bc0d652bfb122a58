"""A route's declaration, held against the table as it is now."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from wakeline.changelog import Entity, Predicate, Shape
from wakeline.criteria import Criteria, all_of, equals, properties_of
from wakeline.entities.fields import Field, fields_of
from wakeline.entities.sheets import Layout
from wakeline.entities.values import checked, violation
from wakeline.protocol import InvalidInput, SetupError

Action: TypeAlias = Literal["get", "create", "replace", "update", "delete", "history", "import"]
Values: TypeAlias = dict[Field, Any]


class Declaration(Struct, frozen=True, kw_only=True):
    entity: Entity
    action: Action
    criteria: Criteria
    given: tuple[str, ...]
    """The properties that the path gives."""
    scope: tuple[str, ...]
    """Those of `given` that are also criteria."""
    input: tuple[str, ...]
    output: tuple[str, ...] | None
    """`None` is all."""


class Binding:
    """Raises `SetupError` where the two do not fit. It decides without I/O."""

    def __init__(self, declaration: Declaration, shape: Shape) -> None:
        self.shape = shape
        self.output = declaration.output
        self._declaration = declaration
        self.fields = fields_of(shape, declaration.input)
        self.key = tuple(next(f for f in self.fields.values() if f.column is part) for part in shape.key)
        self.selects_one = declaration.action not in ("create", "import")
        shape.require(declaration.scope, "the path")
        shape.require(declaration.input, "io:input")
        shape.require(declaration.output or (), "io:output")
        shape.require(properties_of(declaration.criteria), "query.criteria")
        self._scoped = self._behind(*declaration.scope)
        self._given = self._behind(*declaration.given)
        self.writable = tuple(field for field in self._behind(*declaration.input) if field not in self._given)
        self._required = {
            field: field.property if field.property in declaration.input else "id"
            for field in self.writable
            if declaration.action in ("create", "replace") and _is_required(field)
        }
        self.required = tuple(dict.fromkeys(self._required.values()))
        """The properties that a body must have."""
        self._check()

    @property
    def scope_in_words(self) -> str:
        names = sorted({*self._declaration.scope, *properties_of(self._declaration.criteria)} - {"id"})
        return "this route's scope" + (f", which is set by {' and '.join(names)}" if names else "")

    def warnings(self) -> list[str]:
        written = (*self.writable, *self._given)
        return [
            f"{name} needs a value, and no caller can give one. Add it to io:input, or give it a default."
            for name, field in self.fields.items()
            if self._declaration.action == "create" and _is_required(field) and field not in written
        ]

    def predicate(self, path: Mapping[str, str], *more: Criteria) -> Predicate:
        """The route's scope, for one request."""
        variables = (equals(name, path[name]) for name in self._declaration.scope)
        return Predicate(self.shape, all_of(*variables, self._declaration.criteria, *more))

    def path_values(self, path: Mapping[str, str]) -> Values:
        """As text, which Postgres reads into the column's type."""
        values: Values = {}
        for name, text in path.items():
            values |= zip(
                self._behind(name), self.shape.key_of(text) if name == "id" else [text], strict=False
            )
        return values

    def values(self, path: Mapping[str, str], body: Mapping[str, Any]) -> Values:
        """What to write. The path overrides the body, and what selected the row is not written again."""
        values: Values = {}
        for name, value in body.items():
            fields = self._behind(name)
            for field, part in zip(fields, self._parts(name, value, len(fields)), strict=True):
                if field in self.writable:
                    part = checked(name, part, field.column)
                    if str(values.setdefault(field, part)) != str(part):
                        raise violation(
                            field.property, "differs from id, which stands for it. Give one of them"
                        )
        for field, name in self._required.items():
            if field not in values:
                raise violation(name, "is missing")
        for field, text in self.path_values(path).items():
            if not (field.column.generated or (self.selects_one and field in self._scoped)):
                values[field] = text
        return values

    def layout(self) -> Layout:
        refused = (field for field in self.fields.values() if field not in (*self.writable, *self._given))
        return Layout(taken=self.writable, refused=tuple(refused), overridden=self._given)

    def _behind(self, *names: str) -> tuple[Field, ...]:
        found: list[Field] = []
        for name in names:
            found += self.key if name == "id" else [self.fields[name]] if name in self.fields else []
        return tuple(dict.fromkeys(found))

    def _parts(self, name: str, value: Any, count: int) -> list[Any]:
        if count == 1:
            return [value]
        try:
            return list(self.shape.key_of(value if isinstance(value, str) else ""))
        except InvalidInput:
            raise violation(name, "is not an id of this collection") from None

    def _check(self) -> None:
        action = self._declaration.action
        computed = [name for name in self._declaration.input if not self._behind(name)]
        computed += [
            f.property for f in self.writable if f.column.generated and not (f.key and action == "import")
        ]
        if computed:
            raise SetupError(f"io:input names {computed[0]}, which is computed. Remove it.")
        if self.selects_one and not set(self.key) <= set(self._scoped):
            raise SetupError(f"{action} needs one entity. Put :id in the path.")
        for field in self.key if action == "import" else ():
            if field not in (*self.writable, *self._given):
                raise SetupError(f"an import tells rows apart by {field.property}. Add it to io:input.")
        if action == "import" and not any(field.key for field in self.writable):
            raise SetupError("an import takes each row's key from the sheet. Take it out of the path.")


def _is_required(field: Field) -> bool:
    return not (field.column.nullable or field.column.has_default)
