"""A feed's declaration applied to one revision of its table, and a client's query applied to that."""

from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakKeyDictionary

from wakeline.changelog import Head
from wakeline.database import Database
from wakeline.feeds.messages import FeedDeclaration, Query
from wakeline.feeds.order import WINDOW_ORDERS, Order, parse_order
from wakeline.feeds.plain.bookmark import Bookmark
from wakeline.feeds.plain.changes import ChangeReader
from wakeline.feeds.plain.concerned import ConcernFinder
from wakeline.feeds.plain.windows import WindowReader
from wakeline.feeds.query import client_criteria, operators_mistake, require_selectors, route_query
from wakeline.feeds.snapshots import Needs
from wakeline.feeds.tokens import Binding
from wakeline.protocol import Limits
from wakeline.query import Predicate, Shape, all_of, digest, equals, properties_of


@dataclass(eq=False, slots=True)
class Selection:
    """A collection in an order: what a token is bound to."""

    view: "View"
    predicate: Predicate
    order: Order
    binding: Binding
    checked: bool = False

    def needs(self, head: Head, start: Bookmark) -> Needs:
        windows = start.cursor is not None
        return Needs(
            [head],
            [start],
            [start.witness],
            of_token=start.cursor != (),
            past_states=bool(self.predicate.columns),
            rows=windows,
            sends_unsealed=windows,
        )


class View:
    def __init__(self, declaration: FeedDeclaration, shape: Shape, limits: Limits) -> None:
        self.shape = shape
        self.declaration = declaration
        self._limits = limits
        self.output = shape.properties if declaration.output is None else declaration.output
        self.selectors = self.output if declaration.selectors is None else declaration.selectors
        self.criteria, self.order = route_query(declaration, limits)
        shape.require(self.output, "io:output")
        shape.require(self.selectors, "query.selectors")
        shape.require(properties_of(self.criteria), "query.criteria")
        shape.require(dict(self.order), "query.sort")
        shape.require(declaration.variables, "The path")
        with operators_mistake("query.criteria"):
            self._predicate = Predicate(shape, self.criteria)
        self.collation = "".join(column.order_stamp for column in shape.key)
        self.windows = WindowReader(shape, self.output)
        self.changes = ChangeReader(shape, self.output, declaration.skip_unchanged)
        self.concerns = ConcernFinder(shape.table)
        self._recent = lru_cache(maxsize=256)(self._select)
        self._in_use: WeakKeyDictionary[Query, Selection] = WeakKeyDictionary()

    def select(self, query: Query) -> Selection:
        """Kept as long as the query is, since a client that waits comes back at every commit."""
        if (selection := self._in_use.get(query)) is None:
            selection = self._recent(query.path, query.variables, query.criteria, query.sort)
            self._in_use[query] = selection
        return selection

    async def check(self, database: Database, selection: Selection | None = None) -> None:
        """Has Postgres read the values in the criteria. A token shows that they were read before."""
        if selection and selection.checked:
            return
        async with database.snapshot() as connection:
            with operators_mistake("query.criteria"):
                await self._predicate.check(connection)
            if selection:
                await selection.predicate.check(connection)
                selection.checked = True

    def _select(
        self, path: tuple[str, ...], variables: tuple[tuple[str, str], ...], criteria: str, sort: str
    ) -> Selection:
        shape = self.shape
        asked = client_criteria(criteria, self.declaration, self._limits)
        require_selectors(properties_of(asked), self.selectors, shape, "criteria")
        order = parse_order(sort) if sort else self.order
        require_selectors(
            dict(order).keys() - {"id"} - dict(self.order).keys(), self.selectors, shape, "sort"
        )
        whole = all_of(*(equals(*each) for each in variables), self.criteria, asked)
        predicate = Predicate(shape, whole)
        bound = order if order in WINDOW_ORDERS else self.order
        # A column's stamp stands for its values: it outlives a rename, and not a rewrite (G8, G9).
        route = digest(
            shape.table.id,
            [(name, shape.columns_behind(name)[0].stamp) for name in sorted(self.output)],
            [column.stamp for column in (*shape.key, *predicate.columns)],
            sorted(variables),
            self.criteria,
            self.order,
            # What follows adds nothing where it does not apply, so that tokens issued without it live.
            *shape.order_stamps(whole),
            *["skip_unchanged"] * self.declaration.skip_unchanged,
        )
        created = digest(shape.moments["CREATED"].stamp) if "CREATED" in dict(bound) else b""
        binding = Binding(digest(path, asked), route, WINDOW_ORDERS.index(bound), created)
        return Selection(self, predicate, order, binding)
