"""One inherited operation at one route, kept in step with its tables."""

import asyncio

from wakeline.changelog import Changelog
from wakeline.entities.plan import EntityPlan, EntityRules
from wakeline.entities.statements import EntityQueries
from wakeline.protocol import Limits
from wakeline.query import Predicate, QueryResolver


class Collection:
    def __init__(self, rules: EntityRules, changelog: Changelog, limits: Limits) -> None:
        self.database = changelog.database
        self.importing = asyncio.Lock()
        """Imports take turns, so that they leave connections for the table's feeds."""
        self._rules = rules
        self._changelog = changelog
        self._limits = limits
        self._resolver = QueryResolver(rules, limits)
        self._plan: EntityPlan | None = None
        self._queries: dict[EntityPlan, EntityQueries] = {}

    async def plan(self, *, sealed: bool = False) -> EntityPlan:
        """Only with `sealed` does it wait for earlier commits to enter the changelog."""
        if sealed:
            await self._changelog.cut([self._rules.entity.table])
        query = await self._resolver.now(self._changelog)
        if self._plan is None or self._plan.query is not query:
            self._plan, self._queries = EntityPlan(self._rules, query), {}
        return self._plan

    async def check(self, plan: EntityPlan) -> list[str]:
        inputs = *(self._rules.input or ()), *self._rules.given
        return [*plan.warnings(), *await plan.query.warnings(self.database, feed=False, inputs=inputs)]

    def queries(self, plan: EntityPlan, scope: Predicate) -> EntityQueries:
        if plan not in self._queries:
            self._queries[plan] = EntityQueries(plan, scope, self._limits)
        return self._queries[plan]
