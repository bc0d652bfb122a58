"""One inherited operation at one route, kept in step with its tables."""

import asyncio

from wakeline.changelog import Changelog
from wakeline.entities.plan import EntityPlan, EntityRules
from wakeline.entities.statements import EntityQueries
from wakeline.protocol import InvalidInput, Limits, SetupError
from wakeline.query import Model, Scope, properties_of, relation_warnings


class Collection:
    def __init__(self, rules: EntityRules, changelog: Changelog, limits: Limits) -> None:
        self.database = changelog.database
        self.importing = asyncio.Lock()
        """Imports take turns, so that they leave connections for the table's feeds."""
        self._rules = rules
        self._changelog = changelog
        self._limits = limits
        names = (*rules.scope, *(rules.input or ()), *(rules.output or ()), *properties_of(rules.criteria))
        self._model = Model(rules.entity, rules.entities, names)
        self._plan: EntityPlan | None = None
        self._queries: dict[EntityPlan, EntityQueries] = {}

    async def plan(self, *, sealed: bool = False) -> EntityPlan:
        """Only with `sealed` does it wait for earlier commits to enter the changelog."""
        changelog, (own, *related) = self._changelog, self._model.entities
        if sealed:
            table = (await changelog.cut([own.table]))[own.table].table
        else:
            table = await changelog.current_table(own.table)
        node = self._model.root([table, *[await changelog.current_table(each.table) for each in related]])
        if self._plan is None or self._plan.node is not node:
            self._plan, self._queries = EntityPlan(self._rules, node), {}
        return self._plan

    async def check(self, plan: EntityPlan) -> list[str]:
        try:
            async with self.database.snapshot() as connection:
                await Scope(plan.node, self._rules.criteria).check(connection)
        except InvalidInput as error:
            raise SetupError(f"query.criteria: {error}") from None
        return [*plan.warnings(), *await relation_warnings(self.database, plan.node)]

    def queries(self, plan: EntityPlan, scope: Scope) -> EntityQueries:
        if plan not in self._queries:
            self._queries[plan] = EntityQueries(plan, scope, self._limits)
        return self._queries[plan]
