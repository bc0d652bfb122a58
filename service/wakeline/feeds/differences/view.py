"""A feed's declaration applied to one revision of its tables, and a client's query applied to that."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse

from msgspec.structs import replace

from wakeline.changelog import TrackedTable, index_by
from wakeline.database import Database, Statements
from wakeline.feeds.differences.selection import Selection
from wakeline.feeds.indexes import missing_indexes
from wakeline.feeds.messages import FeedDeclaration, Query
from wakeline.feeds.order import WINDOW_ORDERS, Order, parse_order
from wakeline.feeds.query import client_criteria, operators_mistake, require_selectors, route_query
from wakeline.feeds.tokens import Binding
from wakeline.protocol import InvalidInput, Limits
from wakeline.query import (
    Criteria,
    Scope,
    Search,
    TableNode,
    all_of,
    check_relations,
    comparisons_of,
    digest,
    equals,
    missing_index,
    properties_of,
    relation_warnings,
    searches_to,
)


class View:
    def __init__(self, declaration: FeedDeclaration, root: TableNode, limits: Limits) -> None:
        self.root = root
        self._declaration = declaration
        self._limits = limits
        self._output = root.shape.properties if declaration.output is None else declaration.output
        self._selectors = self._output if declaration.selectors is None else declaration.selectors
        self._criteria, self._order = route_query(declaration, limits)
        root.require(self._output, "io:output")
        root.require(self._selectors, "query.selectors")
        root.require(properties_of(self._criteria), "query.criteria")
        root.shape.require(dict(self._order), "query.sort")
        root.require(declaration.variables, "The path")
        root.check_nesting(self._output)
        with operators_mistake("query.criteria"):
            self._scope = Scope(root, self._criteria)
        self._statements = Statements()
        self._select = lru_cache(maxsize=4096)(self._selection)

    def select(self, query: Query) -> Selection:
        return self._select(query.path, query.variables, query.criteria, query.sort, query.top is not None)

    async def check(self, database: Database) -> None:
        await check_relations(database, self.root)
        async with database.snapshot() as connection:
            with operators_mistake("query.criteria"):
                await self._scope.check(connection)

    async def warnings(self, database: Database) -> list[str]:
        found = await relation_warnings(database, self.root, both_ways=True)
        variables = self._declaration.variables
        found += await missing_indexes(database, self.root.shape, filter(self.root.is_own, variables))
        for name in filterfalse(self.root.is_own, variables):
            node, own = self.root.find(name)
            found += await missing_index(database, node.shape, node.shape.columns_behind(own), name)
        names = (
            *self._output,
            *self._selectors,
            *properties_of(self._criteria),
            *variables,
        )
        return list(dict.fromkeys([*found, *self.root.renamed(names)]))

    async def index_changes(self, database: Database) -> bool:
        """By what joins them, and by what leads from the path's values to the entities.

        Returns whether it added any, which gives the table a new revision.
        """
        searches = [Search(node.shape, [(far, near) for near, far in node.by]) for node in self.root.below()]
        for node, own in map(self.root.find, self._declaration.variables):
            searches += searches_to(node, node.shape.columns_behind(own)[0])
        lacking: defaultdict[TrackedTable, set[str]] = defaultdict(set)
        for search in searches:
            if column := search.lacking:
                lacking[search.shape.table].add(column.name)
        for table, names in lacking.items():
            await index_by(database, table, names)
        return bool(lacking)

    def _selection(
        self,
        path: tuple[str, ...],
        variables: tuple[tuple[str, str], ...],
        criteria: str,
        sort: str,
        top: bool,
    ) -> Selection:
        root, asked = self.root, client_criteria(criteria, self._declaration, self._limits)
        require_selectors(properties_of(asked), self._selectors, root.shape, "criteria")
        order = self._asked_order(sort) if sort else self._order
        scope = all_of(*(equals(*each) for each in variables), self._criteria)
        # After a whole collection in any other order, the token goes on without `sort`.
        bound = order if top or order in WINDOW_ORDERS else self._order
        sorted_by = (column for name, _ in bound for column in root.shape.columns_behind(name))
        return Selection(
            root=root,
            output=self._output,
            scope=Scope(root, scope),
            asked=Scope(root, asked, "c"),
            order=order,
            binding=Binding(
                digest(path, asked, *["top"] * top),
                digest(sorted(variables), self._criteria, self._order, self._stamps(all_of(scope, asked))),
                WINDOW_ORDERS.index(bound) if bound in WINDOW_ORDERS else int.from_bytes(digest(bound)),
                digest(*((column.stamp, column.order_stamp) for column in sorted_by)),
            ),
            skip_unchanged=self._declaration.skip_unchanged,
            max_related_rows=self._limits.max_related_rows,
            statements=self._statements,
        )

    def _asked_order(self, sort: str) -> Order:
        order, shape = parse_order(sort), self.root.shape
        names = dict(order).keys() - {"id"} - dict(self._order).keys()
        require_selectors(names, filter(self.root.is_own, self._selectors), shape, "sort")
        for name in names:
            if any("json" in (column.kind, column.element) for column in shape.columns_behind(name)):
                raise InvalidInput(
                    f"sort cannot use {name}, which holds JSON.", details={"parameter": "sort"}
                )
        return order

    def _stamps(self, criteria: Criteria) -> bytes:
        """A column's stamp stands for its values: it outlives a rename, and not a rewrite (G8, G9)."""
        root = self.root
        nodes = sorted(root.uses([*properties_of(criteria), *self._output]), key=lambda node: node.path)

        def stamps(start: TableNode, name: str) -> list[str]:
            node, own = start.find(name)
            return [column.stamp for column in node.shape.columns_behind(own)]

        def selecting(start: TableNode, terms: Criteria) -> Iterator[object]:
            for each in comparisons_of(terms):
                node, own = start.find(each.property)
                yield stamps(node, own), node.shape.order_stamps(replace(each, property=own))

        return digest(
            [(name, stamps(root, name)) for name in sorted(self._output)],
            [*selecting(root, criteria)],
            [(node.path, node.shape.table.id, node.many, stamps(node, "id")) for node in nodes],
            [(near.stamp, far.stamp) for node in nodes for near, far in node.by],
            [(node.criteria, *selecting(node, node.criteria)) for node in nodes],
            [column.order_stamp for node in nodes if node.many for column in node.shape.key],
            *["skip_unchanged"] * self._declaration.skip_unchanged,
        )
