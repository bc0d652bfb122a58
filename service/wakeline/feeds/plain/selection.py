"""A feed's declaration applied to one revision of its table, and a client's query applied to that."""

from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakKeyDictionary

from wakeline.changelog import Head
from wakeline.feeds.messages import Query
from wakeline.feeds.plain.bookmark import Bookmark
from wakeline.feeds.plain.changes import ChangeReader
from wakeline.feeds.plain.concerned import ConcernFinder
from wakeline.feeds.plain.windows import WindowReader
from wakeline.feeds.snapshots import Needs
from wakeline.query import Binding, Order, Predicate, RouteQuery, plain_binding


@dataclass(eq=False, slots=True)
class Selection:
    """A collection in an order: what a token is bound to."""

    view: "View"
    predicate: Predicate
    order: Order
    binding: Binding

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
    def __init__(self, route: RouteQuery) -> None:
        self.route, shape = route, route.shape
        self.collation = "".join(column.order_stamp for column in shape.key)
        self.windows = WindowReader(shape, route.output)
        self.changes = ChangeReader(shape, route.output, route.declaration.skip_unchanged)
        self.concerns = ConcernFinder(shape.table)
        self._recent = lru_cache(maxsize=256)(self._select)
        self._in_use: WeakKeyDictionary[Query, Selection] = WeakKeyDictionary()

    def select(self, query: Query) -> Selection:
        """Kept as long as the query is, since a client that waits comes back at every commit."""
        if (selection := self._in_use.get(query)) is None:
            selection = self._recent(query.path, query.variables, query.criteria, query.sort)
            self._in_use[query] = selection
        return selection

    def _select(
        self, path: tuple[str, ...], variables: tuple[tuple[str, str], ...], criteria: str, sort: str
    ) -> Selection:
        selected = self.route.select(path, variables, criteria, sort)
        return Selection(self, selected.predicate, selected.order, plain_binding(selected))
