"""The entities that a route reads, as a tree with its own at the root. Names become properties here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wakeline.changelog import Column
from wakeline.protocol import Limits, SetupError
from wakeline.query.criteria import EVERYTHING, Criteria, parse_criteria, properties_of
from wakeline.query.declarations import Computed, Entity, Relation, functions_of, manifest_key
from wakeline.query.formulas import AcceptedFormula, RefusedFormula, TypedFormula, UnjudgedFormula, words_of
from wakeline.query.predicates import Predicate
from wakeline.query.properties import Formula, Id, Lookup, Moment, Property, Rollup, Stored, Version, operand
from wakeline.query.rows import TableNode, Uses
from wakeline.query.shape import Shape

_DEEPEST = 4


class Branch(NamedTuple):
    """A relation in an output, with the names below it."""

    node: EntityNode
    output: list[str]


@dataclass
class TreeContext:
    """What the nodes of one tree share."""

    entities: Mapping[str, Entity]
    shapes: Mapping[Entity, Shape]
    verdicts: Mapping[TypedFormula, AcceptedFormula | RefusedFormula]
    computing: list[tuple[Entity, str]] = field(default_factory=list)
    """The computed properties that are being resolved. One that is met again is in a circle."""


class _BadDefinition(SetupError):
    """Its message already names the computed property."""


class EntityNode(TableNode):
    """A table of the tree, with the names that the manifest gives its columns, relations and formulas."""

    predicate: Predicate

    def __init__(self, entity: Entity, context: TreeContext) -> None:
        super().__init__(context.shapes[entity])
        self.component = next((name for name, each in context.entities.items() if each is entity), "")
        self.criteria: Criteria = EVERYTHING
        """The relation's own. `predicate` is their SQL."""
        self.predicate = self.where(self.criteria)
        self.children: dict[str, EntityNode] = {}
        """The relations that a name has followed so far."""
        self.properties: dict[str, Property] = {}
        """Those that have been named so far."""
        self._entity = entity
        self._context = context

    def below(self) -> list[EntityNode]:
        return [each for child in self.children.values() for each in (child, *child.below())]

    def is_own(self, name: str) -> bool:
        """Whether it follows no relation. A column whose name holds a dot wins over a relation."""
        first, dot, _ = name.partition(".")
        return self.shape.has(name) or not (dot and first in self._entity.relations)

    def find(self, name: str) -> tuple[EntityNode, str]:
        """Where the name leads, and the property that it means there."""
        if self.is_own(name):
            return self, name
        first, _, rest = name.partition(".")
        return self._child(first).find(rest)

    def require(self, names: Iterable[str], where: str) -> None:
        """Raises `SetupError` unless each is a property. `where` is the manifest's key that holds them."""
        for name in names:
            node, own = self.find(name)
            if not node._has(own):
                raise SetupError(f"{where}{f', in {name},' * (node is not self)} {node._lacks(own)}")
            self.property(name)

    def property(self, name: str) -> Property:
        """The name has passed `require`."""
        if name not in self.properties:
            self.properties[name] = self._resolve(name)
        return self.properties[name]

    def nested(self, output: Iterable[str]) -> dict[str, Branch | None]:
        """The keys of the object, in order. `None` stands for a property of this table."""
        keys: dict[str, Branch | None] = {}
        for name in output:
            key, _, rest = (name, "", "") if self.is_own(name) else name.partition(".")
            branch = keys.setdefault(key, Branch(self._child(key), []) if rest else None)
            if bool(branch) != bool(rest):
                raise SetupError(
                    f"io:output has {'.'.join((*self.path, key))} as a property and as a relation. "
                    "Give the relation another name."
                )
            if branch:
                branch.output.append(rest)
        return keys

    def uses(self, names: Iterable[str]) -> Uses:
        return self.with_joins(read for name in names for read in self.property(name).reads())

    def reached(self, names: Iterable[str]) -> list[EntityNode]:
        """The nodes of `uses`, in its order."""
        uses = self.uses(names)
        by_path = {node.path: node for node in (self, *self.below())}
        return [by_path[node.path] for node in uses]

    def where(self, *groups: Criteria, variables: Sequence[str] = (), fixed: bool = False) -> Predicate:
        """The names have passed `require`. The arguments are those of `Predicate`."""
        names = sorted({*variables, *(name for group in groups for name in properties_of(group))})
        return Predicate(self, {name: self.property(name) for name in names}, groups, variables, fixed)

    def _has(self, name: str) -> bool:
        return self.shape.has(name) or name in self._entity.computed

    def _resolve(self, name: str) -> Property:
        node, own = self.find(name)
        if node is not self:
            return Lookup(self, node.property(own))
        if name in self._entity.computed:
            return self._computed(name)
        if name == "id":
            return Id(self)
        if name == "VERSION":
            return Version(self)
        if name in self.shape.moments:
            return Moment(self, self.shape.moments[name])
        return Stored(self, self.shape.columns[name])

    def _computed(self, name: str) -> Property:
        definition, computing = self._entity.computed[name], self._context.computing
        key = f"components.{self.component}." * bool(self.component) + f"entity.computed.{name}"
        if (self._entity, name) in computing:
            circle = [each for _, each in computing[computing.index((self._entity, name)) :]]
            raise _BadDefinition(
                f"{key}: it is defined in a circle: {' uses '.join([*circle, name])}. Compute one of these "
                "from columns. A computed property cannot have the name of a column that it reads."
            )
        computing.append((self._entity, name))
        try:
            return self._formula(definition) if isinstance(definition, str) else self._related(definition)
        except _BadDefinition:
            raise
        except SetupError as error:
            raise _BadDefinition(f"{key}: {error}") from None
        finally:
            computing.pop()

    def _formula(self, text: str) -> Property:
        """A word may only look like a property, as `year` does in `extract(year from due)`.

        So a mistake in that property is raised only if Postgres says that the formula needs it.
        """
        inputs, faults = {}, []
        for word in filter(self._has, words_of(text)):
            try:
                inputs[word] = operand(self.property(word))
            except SetupError as error:
                faults.append(error)
        question = TypedFormula(text, tuple((name, each.column) for name, each in inputs.items()))
        verdict = self._context.verdicts.get(question)
        if verdict is None:
            raise UnjudgedFormula(question)
        if isinstance(verdict, AcceptedFormula):
            return Formula(self, text, verdict, [inputs[name] for name in verdict.uses])
        if not verdict.unknown_name:
            raise SetupError(verdict.remedy)
        quoting = "Put a name that has capitals between double quotes."
        raise faults[0] if faults else SetupError(f"{verdict.remedy} {self._offer()} {quoting}")

    def _related(self, definition: Computed) -> Property:
        ((function, name),) = functions_of(definition).items()
        node, own = self.find(name)
        if function == "count" and own in node._entity.relations and not node._has(own):
            name += ".id"
        elif not node._has(own) and re.search(r"[-+*/(|]", own):
            raise SetupError(
                f"{function} takes one name. Give the related component a formula, as in "
                "amount: quantity * price, and name that here. To count rows, name the relation alone."
            )
        self.require([name], function)
        node, own = self.find(name)
        if node is self:
            raise SetupError(f"{function} takes a name that follows a relation. For {name}, write a formula.")
        source = node.property(own)
        if function != "from":
            return Rollup(self, function, source if (function, own) == ("count", "id") else operand(source))
        if (lookup := Lookup(self, operand(source))).many:
            raise SetupError(
                f"{name} has several values. Write sum, min, max, avg or count in place of from."
            )
        return lookup

    def _lacks(self, name: str) -> str:
        table, relations = self.shape.table.name, self._entity.relations
        if name in ("CREATED", "UPDATED"):
            return f"names {name}. Name the column behind it as entity.{name.lower()}."
        if name in relations:
            return f"names the relation {name}. Name its properties, such as {name}.id."
        if "." in name:
            known = f"It has: {', '.join(relations)}. " if relations else ""
            return (
                f"names {name}, and {table} has no relation {name.partition('.')[0]}. "
                f"{known}Declare it under entity.relations."
            )
        return f"names {name}, which {table} lacks or excludes. {self._offer()}"

    def _offer(self) -> str:
        return f"Its properties are: {', '.join([*self.shape.properties, *self._entity.computed])}."

    def _child(self, name: str) -> EntityNode:
        if name not in self.children:
            relation, path = self._entity.relations[name], (*self.path, name)
            if len(path) > _DEEPEST:
                raise SetupError(
                    f"{'.'.join(path)} follows {len(path)} relations, and the limit is {_DEEPEST}. "
                    "Shorten the name, or the criteria of a relation on its way, or serve that table "
                    "in a feed of its own."
                )
            component = relation.one or relation.many or ""
            child = EntityNode(self._context.entities[component], self._context)
            child.parent, child.path, child.component, child.many = self, path, component, bool(relation.many)
            child.by = tuple(
                (_column(self.shape, near, name), _column(child.shape, far, name))
                for near, far in relation.by.items()
            )
            child.criteria = _criteria_of(name, relation)
            child.require(properties_of(child.criteria), f"relations.{name}.criteria")
            with manifest_key(f"relations.{name}.criteria"):
                child.predicate = child.where(child.criteria, fixed=True)
            self.children[name] = child
        return self.children[name]


def entities_reached(entity: Entity, entities: Mapping[str, Entity], names: Iterable[str]) -> list[Entity]:
    """The related entities that the names may read, as far as the manifest alone tells."""
    reached: list[Entity] = []
    pending = [(entity, name, _DEEPEST) for name in names]
    seen = set()
    while pending:
        near, name, depth = step = pending.pop()
        if step in seen:
            continue
        seen.add(step)
        first, dot, rest = name.partition(".")
        if isinstance(definition := near.computed.get(name), str):
            pending += [(near, word, depth) for word in words_of(definition) if word in near.computed]
        elif definition:
            pending += [
                (near, each + end, depth) for each in functions_of(definition).values() for end in ("", ".id")
            ]
        elif dot and depth and (relation := near.relations.get(first)):
            reached.append(far := entities[relation.one or relation.many or ""])
            below = rest, *properties_of(_criteria_of(first, relation))
            pending += [(far, each, depth - 1) for each in below]
    return reached


def _criteria_of(name: str, relation: Relation) -> Criteria:
    with manifest_key(f"relations.{name}.criteria"):
        return parse_criteria(relation.criteria, Limits())


def _column(shape: Shape, name: str, relation: str) -> Column:
    columns = shape.by_column_name
    column = columns.get(name)
    if column is None:
        raise SetupError(
            f"relations.{relation}.by names {name}, which {shape.table.name} lacks or excludes. Write each "
            f"pair as this table's column: that table's. Its columns are: {', '.join(columns)}."
        )
    if column.kind in ("json", "array"):
        raise SetupError(
            f"relations.{relation}.by names {name}, which holds JSON or an array. "
            "Relate the tables by plain values, through a third table if there are several."
        )
    return column
