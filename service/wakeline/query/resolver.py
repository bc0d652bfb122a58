"""A route's names, resolved once for each revision of its tables. Feeds, reads and writes all begin here."""

import asyncio
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

from wakeline.changelog import Changelog, Cut, TrackedTable
from wakeline.database import Database
from wakeline.protocol import Limits
from wakeline.query.checks import check_route
from wakeline.query.declarations import Entity, QueryDeclaration
from wakeline.query.formulas import AcceptedFormula, RefusedFormula, TypedFormula, UnjudgedFormula, judge
from wakeline.query.selection import ParsedQuery, RouteQuery
from wakeline.query.shape import Shape
from wakeline.query.tree import EntityNode, TreeContext

_verdicts: WeakKeyDictionary[Database, dict[TypedFormula, AcceptedFormula | RefusedFormula]] = (
    WeakKeyDictionary()
)
"""Routes that share a formula ask Postgres about it once."""


class QueryResolver:
    """Raises `SetupError`: at once for what the manifest alone tells, and later if a table does not fit."""

    def __init__(self, declaration: QueryDeclaration, limits: Limits) -> None:
        self.parsed = ParsedQuery(declaration, limits)
        self.tables = tuple(dict.fromkeys(each.table for each in self.parsed.entities))
        """Named as in the manifest, its own first."""
        self._latest: tuple[Sequence[TrackedTable], RouteQuery] | None = None
        self._resolving = asyncio.Lock()

    async def at(self, database: Database, cut: Cut) -> RouteQuery:
        return await self.over(database, [cut[name].table for name in self.tables])

    async def now(self, changelog: Changelog) -> RouteQuery:
        """With the columns that the tables have now. It waits for no seal."""
        return await self.over(
            changelog.database, [await changelog.current_table(each) for each in self.tables]
        )

    async def over(self, database: Database, tables: Sequence[TrackedTable]) -> RouteQuery:
        """Takes a record for each of `self.tables`, and gives the same query until one of them is another."""
        if self._latest is None or self._latest[0] != tables:
            async with self._resolving:
                if self._latest is None or self._latest[0] != tables:
                    self._latest = tables, await self._resolve(database, tables)
        return self._latest[1]

    async def _resolve(self, database: Database, tables: Sequence[TrackedTable]) -> RouteQuery:
        by_name, verdicts = dict(zip(self.tables, tables, strict=True)), _verdicts.setdefault(database, {})
        shapes = {entity: Shape(entity, by_name[entity.table]) for entity in self.parsed.entities}
        declaration = self.parsed.declaration
        while True:
            root = EntityNode(declaration.entity, TreeContext(declaration.entities, shapes, verdicts))
            try:
                route = RouteQuery(self.parsed, root)
            except UnjudgedFormula as formula:
                verdicts[formula.question] = await judge(database, formula.question)
            else:
                await check_route(database, route)
                return route


async def check_computed(entities: Mapping[str, Entity], changelog: Changelog, limits: Limits) -> None:
    """Raises `SetupError` for a wrong definition, even if no route names it yet."""
    for entity in entities.values():
        if entity.computed:
            declaration = QueryDeclaration(entity=entity, entities=entities, output=tuple(entity.computed))
            await QueryResolver(declaration, limits).now(changelog)
