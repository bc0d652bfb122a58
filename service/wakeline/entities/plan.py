"""What a route may read and write, held against the table as it is now."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, TypeAlias

from wakeline.entities.statements import EntityQueries
from wakeline.entities.values import Field, Values, checked_value, fields_of, wrong_property
from wakeline.protocol import InvalidInput, SetupError
from wakeline.query import (
    Predicate,
    QueryDeclaration,
    RouteQuery,
    properties_of,
)

Action: TypeAlias = Literal["get", "create", "replace", "update", "delete", "history", "import"]


class EntityRules(QueryDeclaration, frozen=True, kw_only=True):
    """What the manifest says of one inherited operation at one route."""

    action: Action
    given: tuple[str, ...]
    """The properties that the path or a claim gives. Those that are also criteria are the `variables`."""
    input: tuple[str, ...] | None = None
    """`None` is all."""


class EntityPlan:
    """Raises `SetupError` where the rules do not fit the table. It decides without I/O."""

    def __init__(self, rules: EntityRules, query: RouteQuery) -> None:
        self.rules = rules
        self.query = query
        self.node = node = query.root
        self.shape = shape = node.shape
        every = tuple(name for name, column in shape.columns.items() if not column.generated)
        self._input = every if rules.input is None else rules.input
        node.require(
            filter(node.is_own, (n for n in self._input if n not in rules.entity.computed)), "io:input"
        )
        self.tables = [each.shape.table.quoted for each in (node, *node.below())]
        self._fields = fields_of(shape, self._input)
        self.fields = tuple(self._fields.values())
        self.properties = {name: field.property for name, field in self._fields.items()}
        """By column."""
        self.key = tuple(self._fields[part.name] for part in shape.key)
        self.selects_one = rules.action not in ("create", "import")
        self.scoped = self._fields_behind(*rules.variables)
        self.given = self._fields_behind(*rules.given)
        self.writable = tuple(field for field in self._fields_behind(*self._input) if field not in self.given)
        self._required = {
            field: field.property if field.property in self._input else "id"
            for field in self.writable
            if rules.action in ("create", "replace") and _is_required(field)
        }
        self.required = tuple(dict.fromkeys(self._required.values()))
        """The properties that a body must have."""
        self.scope_names = sorted({*rules.variables, *properties_of(query.criteria)} - {"id"})
        """The properties that decide whether a row is in the scope."""
        self._check()

    @property
    def unfilled(self) -> tuple[str, ...]:
        """The columns that a new row needs, and that no caller can give."""
        written = (*self.writable, *self.given)
        return tuple(
            name
            for name, field in self._fields.items()
            if self.rules.action == "create" and _is_required(field) and field not in written
        )

    @cached_property
    def own_output(self) -> list[str]:
        """The part of the output that reads no related row, which is what a history shows."""
        node = self.node
        return [
            name for name in self.query.output if all(at is node for at, _ in node.property(name).reads())
        ]

    def warnings(self) -> list[str]:
        warnings = [
            f"{name} needs a value, and no caller can give one. Add it to io:input, or give it a default."
            for name in self.unfilled
        ]
        related = [name for name in self.query.output if name not in self.own_output]
        if self.rules.action == "history" and related:
            warnings.append(
                f"history leaves out {', '.join(related)}, because a version holds no related rows. "
                "Give their table a history route of its own."
            )
        return warnings

    def scope(self, inputs: Mapping[str, Any]) -> Predicate:
        """The route's scope, with one call's values."""
        return self._scope.bound([_text(inputs, name) for name in self.rules.variables])

    def scope_with_id(self, inputs: Mapping[str, Any], id: str) -> Predicate:
        """As `scope`, narrowed to an entity that the call has created."""
        return self._scope_with_id.bound([*(_text(inputs, name) for name in self.rules.variables), id])

    @cached_property
    def queries(self) -> EntityQueries:
        return EntityQueries(
            self.query, self._scope_with_id if self.rules.action == "create" else self._scope
        )

    @cached_property
    def _scope(self) -> Predicate:
        return self.node.where(self.query.criteria, variables=self.rules.variables)

    @cached_property
    def _scope_with_id(self) -> Predicate:
        return self.node.where(self.query.criteria, variables=(*self.rules.variables, "id"))

    def is_of_key(self, name: str) -> bool:
        return any(field.key for field in self._fields_behind(name))

    def path_values(self, inputs: Mapping[str, Any]) -> Values:
        """As text, which Postgres reads into the column's type. A name that follows a relation has none."""
        values: Values = {}
        for name in self.rules.given:
            text = _text(inputs, name)
            values |= zip(
                self._fields_behind(name), self.shape.key_of(text) if name == "id" else [text], strict=False
            )
        return values

    def values(self, inputs: Mapping[str, Any]) -> Values:
        """What to write. The path overrides the body, and what selected the row is not written again.

        `io:input` has been applied to what a client sent. Middleware may add other properties, and also
        values that it gives to every operation, and which mean nothing here.
        """
        values: Values = {}
        for name, value in inputs.items():
            if name in self.rules.given:
                continue
            if not (fields := self._fields_behind(name)):
                if self.rules.input is None:
                    raise wrong_property(name, "is not one that can be written")
                continue
            for field, part in zip(fields, self._parts(name, value, len(fields)), strict=True):
                if field not in self.given:
                    part = checked_value(name, part, field.column)
                    if str(values.setdefault(field, part)) != str(part):
                        raise wrong_property(field.property, "is given under two names. Give one of them")
        for field, name in self._required.items():
            if field not in values:
                raise wrong_property(name, "is missing")
        for field, text in self.path_values(inputs).items():
            if not (field.column.generated or (self.selects_one and field in self.scoped)):
                values[field] = text
        return values

    def _fields_behind(self, *names: str) -> tuple[Field, ...]:
        found: list[Field] = []
        for name in names:
            column = self.shape.columns.get(name)
            found += self.key if name == "id" else [self._fields[column.name]] if column else []
        return tuple(dict.fromkeys(found))

    def _parts(self, name: str, value: Any, count: int) -> list[Any]:
        if count == 1:
            return [value]
        try:
            return list(self.shape.key_of(value if isinstance(value, str) else ""))
        except InvalidInput:
            raise wrong_property(name, "is not an id of this collection") from None

    def _check(self) -> None:
        action = self.rules.action
        for name in self._input:
            if not self.node.is_own(name):
                raise SetupError(f"io:input names {name}, of another table. Write related rows in a batch.")
        computed = [name for name in self._input if not self._fields_behind(name)]
        computed += [
            f.property for f in self.writable if f.column.generated and not (f.key and action == "import")
        ]
        if computed:
            raise SetupError(f"io:input names {computed[0]}, which is computed. Remove it.")
        needed = self.key[:1] if action == "history" else self.key
        if self.selects_one and not set(needed) <= set(self.scoped):
            raise SetupError(f"{action} needs one entity. Put :id in the path.")
        if action == "import":
            self._check_import_key()

    def _check_import_key(self) -> None:
        """A route whose sheets have no key only inserts, so the table must make what the path lacks."""
        from_sheet = [field for field in self.key if field not in self.given]
        if not from_sheet:
            raise SetupError("an import takes each row's key from the sheet. Take it out of the path.")
        only_inserts = not any(field in self.writable for field in from_sheet)
        for field in from_sheet:
            made = field.column.has_default or field.column.generated
            if field not in self.writable and not (only_inserts and made):
                raise SetupError(f"an import tells rows apart by {field.property}. Add it to io:input.")


def _text(inputs: Mapping[str, Any], name: str) -> str:
    if inputs.get(name) is None:
        raise wrong_property(name, "is missing")
    return str(inputs[name])


def _is_required(field: Field) -> bool:
    return not (field.column.nullable or field.column.has_default)
