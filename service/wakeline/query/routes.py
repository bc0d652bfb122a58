"""A route's names, resolved once for each revision of its tables. Feeds, reads and writes all begin here."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

from wakeline.changelog import Changelog, Cut, TrackedTable
from wakeline.database import Database, Statements
from wakeline.protocol import InvalidInput, Limits, SetupError
from wakeline.query.checks import check_route
from wakeline.query.criteria import EVERYTHING, WINDOW_ORDERS, parse_criteria, parse_order, properties_of
from wakeline.query.declarations import Entity, QueryDeclaration, manifest_key
from wakeline.query.expressions import is_json
from wakeline.query.formulas import Judgement, Objection, Question, Unjudged, judge
from wakeline.query.predicates import Predicate
from wakeline.query.selection import Selection
from wakeline.query.shape import Shape
from wakeline.query.tree import TableNode, TreeContext, entities_reached

_verdicts: WeakKeyDictionary[Database, dict[Question, Judgement | Objection]] = WeakKeyDictionary()
"""Routes that share a formula ask Postgres about it once."""


class QueryResolver:
    """Raises `SetupError`: at once for what the manifest alone tells, and later if a table does not fit."""

    def __init__(self, declaration: QueryDeclaration, limits: Limits) -> None:
        self.declaration = declaration
        self.limits = limits
        with manifest_key("query.criteria"):
            text = declaration.criteria.strip().removesuffix(";")
            self.criteria = parse_criteria(text, limits) if text else EVERYTHING
        with manifest_key("query.sort"):
            self.order = parse_order(declaration.sort or "")
            if self.order not in WINDOW_ORDERS:
                raise InvalidInput("A feed's own order is id, id:desc, CREATED or CREATED:desc.")
        self.names = {
            **declaration.output_by_key(),
            "query.selectors": declaration.selectors or (),
            "query.search": declaration.search,
            "query.criteria": sorted(properties_of(self.criteria)),
            "query.sort": tuple(dict(self.order)),
            "The path": declaration.variables,
        }
        """By the manifest's key that holds them."""
        entity, names = declaration.entity, [name for each in self.names.values() for name in each]
        reached = entities_reached(entity, declaration.entities, names)
        self.is_plain = not reached and not entity.computed.keys() & names
        """Whether it names only columns of its own table."""
        self._entities = tuple(dict.fromkeys((entity, *reached)))
        self.tables = tuple(dict.fromkeys(each.table for each in self._entities))
        """Named as in the manifest, its own first."""
        self._latest: tuple[Sequence[TrackedTable], RouteQuery] | None = None
        self._resolving = asyncio.Lock()

    async def at(self, database: Database, cut: Cut) -> "RouteQuery":
        return await self.over(database, [cut[name].table for name in self.tables])

    async def now(self, changelog: Changelog) -> "RouteQuery":
        """With the columns that the tables have now. It waits for no seal."""
        return await self.over(
            changelog.database, [await changelog.current_table(each) for each in self.tables]
        )

    async def over(self, database: Database, tables: Sequence[TrackedTable]) -> "RouteQuery":
        """Takes a record for each of `self.tables`, and gives the same query until one of them is another."""
        if self._latest is None or self._latest[0] != tables:
            async with self._resolving:
                if self._latest is None or self._latest[0] != tables:
                    self._latest = tables, await self._resolve(database, tables)
        return self._latest[1]

    async def _resolve(self, database: Database, tables: Sequence[TrackedTable]) -> "RouteQuery":
        by_name, verdicts = dict(zip(self.tables, tables, strict=True)), _verdicts.setdefault(database, {})
        shapes = {entity: Shape(entity, by_name[entity.table]) for entity in self._entities}
        while True:
            root = TableNode(
                self.declaration.entity, TreeContext(self.declaration.entities, shapes, verdicts)
            )
            try:
                route = RouteQuery(self, root)
            except Unjudged as formula:
                verdicts[formula.question] = await judge(database, formula.question)
            else:
                await check_route(database, route)
                return route


class RouteQuery:
    """What one route selects and shows. It holds for one revision of each table."""

    def __init__(self, resolver: QueryResolver, root: TableNode) -> None:
        self.declaration = declaration = resolver.declaration
        self.limits = resolver.limits
        self.criteria = resolver.criteria
        self.order = resolver.order
        self.is_plain = resolver.is_plain
        self.root = root
        self.shape = root.shape
        self.output = root.shape.properties if declaration.output is None else declaration.output
        self.selectors = self.output if declaration.selectors is None else declaration.selectors
        self.names = [name for each in resolver.names.values() for name in each]
        for key, names in resolver.names.items():
            root.require(names, key)
        _check_nesting(root, self.output)
        for name in declaration.search:
            if is_json(root.property(name).column) or root.find(name)[1] == "VERSION":
                raise SetupError(
                    f"query.search names {name}, which is JSON or a VERSION. To search a part of JSON, "
                    "name a formula such as colour: details ->> 'colour'."
                )
        with manifest_key("query.criteria"):
            self.predicate = Predicate(root, self.criteria)
        """Of the route's own criteria."""
        self.statements = Statements()
        self._selections = lru_cache(maxsize=4096)(Selection)

    def select(
        self,
        path: tuple[str, ...] = (),
        variables: tuple[tuple[str, str], ...] = (),
        criteria: str = "",
        sort: str = "",
        search: str = "",
    ) -> Selection:
        """Clients that ask alike get the same object, and so share their reads."""
        return self._selections(self, path, variables, criteria, sort, search)


async def check_computed(entities: Mapping[str, Entity], changelog: Changelog, limits: Limits) -> None:
    """Raises `SetupError` for a wrong definition, even if no route names it yet."""
    for entity in entities.values():
        if entity.computed:
            declaration = QueryDeclaration(entity=entity, entities=entities, output=tuple(entity.computed))
            await QueryResolver(declaration, limits).now(changelog)


def _check_nesting(node: TableNode, output: Iterable[str]) -> None:
    for branch in filter(None, node.nested(output).values()):
        _check_nesting(*branch)
