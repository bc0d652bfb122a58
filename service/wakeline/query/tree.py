"""The relations that a route follows, as a tree of tables with the route's own entity at its root."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from wakeline.changelog import Column, TrackedTable
from wakeline.protocol import InvalidInput, Limits, SetupError
from wakeline.query.criteria import EVERYTHING, Criteria, properties_of
from wakeline.query.rsql import parse_criteria
from wakeline.query.shape import Entity, Relation, Shape

_DEEPEST = 4

Uses: TypeAlias = "dict[TableNode, dict[str, Column]]"
"""The nodes that some names reach, parents first, each with the columns that are read there."""


class Model:
    """What the manifest alone tells. `names` are all the properties that the route names."""

    def __init__(self, entity: Entity, entities: Mapping[str, Entity], names: Iterable[str]) -> None:
        self._components = entities
        reached = [far for name in names for far in self._reached(entity, name, _DEEPEST)]
        self.entities = tuple(dict.fromkeys((entity, *reached)))
        self.related = bool(reached)
        self._tables: Sequence[TrackedTable] = ()

    def root(self, tables: Sequence[TrackedTable]) -> "TableNode":
        """Takes a table for each of `entities`, and gives the same node until one of them is another."""
        if list(tables) != self._tables:
            shapes = {each: Shape(each, table) for each, table in zip(self.entities, tables, strict=True)}
            self._root, self._tables = TableNode(self.entities[0], self._components, shapes), list(tables)
        return self._root

    def _reached(self, entity: Entity, name: str, depth: int) -> Iterator[Entity]:
        first, dot, rest = name.partition(".")
        if dot and depth and (relation := entity.relations.get(first)):
            far = self._components[relation.one or relation.many or ""]
            yield far
            for each in (rest, *properties_of(_criteria_of(first, relation))):
                yield from self._reached(far, each, depth - 1)


class Branch(NamedTuple):
    """A relation in an output, with the names below it."""

    node: "TableNode"
    output: list[str]


class TableNode:
    """One table at one place in the tree. It holds for one revision of each table."""

    def __init__(
        self, entity: Entity, components: Mapping[str, Entity], shapes: Mapping[Entity, Shape]
    ) -> None:
        self.shape = shapes[entity]
        self.parent: TableNode | None = None
        self.path: tuple[str, ...] = ()
        self.component = ""
        self.many = False
        self.by: tuple[tuple[Column, Column], ...] = ()
        """Each of the parent's columns, with the one here that equals it."""
        self.criteria: Criteria = EVERYTHING
        self._children: dict[str, TableNode] = {}
        self._relations = entity.relations
        self._components = components
        self._shapes = shapes

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def lineage(self) -> list["TableNode"]:
        """From the root down to here."""
        return [*self.parent.lineage(), self] if self.parent else [self]

    def below(self) -> list["TableNode"]:
        """The nodes that a name has reached so far."""
        return [each for child in self._children.values() for each in (child, *child.below())]

    def is_own(self, name: str) -> bool:
        """A column whose name holds a dot wins over a relation."""
        first, dot, _ = name.partition(".")
        return self.shape.has(name) or not (dot and first in self._relations)

    def find(self, name: str) -> tuple["TableNode", str]:
        """Where the name leads, and the property that it means there."""
        if self.is_own(name):
            return self, name
        first, _, rest = name.partition(".")
        return self._child(first).find(rest)

    def require(self, names: Iterable[str], where: str) -> None:
        """`where` is the manifest's key that holds them."""
        for name in names:
            node, own = self.find(name)
            said = f"{where}, in {name}," if node is not self else where
            node.shape.require([own], said)

    def renamed(self, names: Iterable[str]) -> list[str]:
        """As `Shape.renamed`, for every table that a name has reached."""
        found = list(map(self.find, names))
        warnings = []
        for node in self, *self.below():
            own = [name for each, name in found if each is node]
            warnings += [f"In {node.name}: " * (node is not self) + each for each in node.shape.renamed(own)]
            for key, child in node._children.items():
                for name, column in zip(node._relations[key].by.items(), child.by, strict=True):
                    warnings += [
                        f"relations.{key}.by names {was}, which has been renamed. Write {now.name} instead."
                        for was, now in zip(name, column, strict=True)
                        if was != now.name
                    ]
        return warnings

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

    def check_nesting(self, output: Iterable[str]) -> None:
        for branch in filter(None, self.nested(output).values()):
            branch.node.check_nesting(branch.output)

    def uses(self, names: Iterable[str]) -> Uses:
        found: Uses = {}

        def add(node: TableNode, columns: Iterable[Column]) -> None:
            if node not in found:
                if node.parent:
                    add(node.parent, (near for near, _ in node.by))
                found[node] = {each.name: each for each in (*node.shape.key, *(far for _, far in node.by))}
                follow(node, sorted(properties_of(node.criteria)))
            found[node] |= {column.name: column for column in columns}

        def follow(start: TableNode, names: Iterable[str]) -> None:
            for node, own in map(start.find, names):
                add(node, node.shape.columns_behind(own))

        add(self, ())
        follow(self, names)
        return found

    def _child(self, name: str) -> "TableNode":
        if name not in self._children:
            relation, path = self._relations[name], (*self.path, name)
            if len(path) > _DEEPEST:
                raise SetupError(
                    f"{'.'.join(path)} follows {len(path)} relations, and the limit is {_DEEPEST}. "
                    "Shorten the name, or the criteria of a relation on its way, or serve that table "
                    "in a feed of its own."
                )
            component = relation.one or relation.many or ""
            child = TableNode(self._components[component], self._components, self._shapes)
            child.parent, child.path, child.component, child.many = self, path, component, bool(relation.many)
            child.by = tuple(
                (_column(self.shape, near, name), _column(child.shape, far, name))
                for near, far in relation.by.items()
            )
            child.criteria = _criteria_of(name, relation)
            child.require(properties_of(child.criteria), f"relations.{name}.criteria")
            self._children[name] = child
        return self._children[name]


def _criteria_of(name: str, relation: Relation) -> Criteria:
    try:
        return parse_criteria(relation.criteria, Limits())
    except InvalidInput as error:
        raise SetupError(f"relations.{name}.criteria: {error}") from None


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
