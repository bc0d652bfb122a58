"""A feed's declaration applied to one revision of its table, and a client's query applied to that."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from wakeline.changelog import Predicate, Shape
from wakeline.criteria import EVERYTHING, Criteria, all_of, equals, parse_criteria, properties_of
from wakeline.database import Database
from wakeline.feeds.changes import ChangeReader
from wakeline.feeds.messages import FeedDeclaration
from wakeline.feeds.order import WINDOW_ORDERS, Order, parse_order
from wakeline.feeds.tokens import Binding, digest
from wakeline.feeds.windows import WindowReader
from wakeline.protocol import InvalidInput, Limits, SetupError


@dataclass(eq=False, slots=True)
class Selection:
    """A collection in an order: what a token is bound to."""

    view: "View"
    predicate: Predicate
    order: Order
    binding: Binding
    checked: bool = False


class View:
    def __init__(self, declaration: FeedDeclaration, shape: Shape, limits: Limits) -> None:
        self.shape = shape
        self.declaration = declaration
        self._limits = limits
        self.output = shape.properties if declaration.output is None else declaration.output
        self.selectors = self.output if declaration.selectors is None else declaration.selectors
        self.criteria, self.order = read_query(declaration, limits)
        shape.require(self.output, "io:output")
        shape.require(self.selectors, "query.selectors")
        shape.require(properties_of(self.criteria), "query.criteria")
        shape.require(dict(self.order), "query.sort")
        shape.require(declaration.variables, "The path")
        with _operators_mistake("query.criteria"):
            self._predicate = Predicate(shape, self.criteria)
        self.windows = WindowReader(shape, self.output)
        self.changes = ChangeReader(shape, self.output)
        self.select = lru_cache(maxsize=256)(self._select)

    async def check(self, database: Database, selection: Selection | None = None) -> None:
        """Has Postgres read the values in the criteria. A token shows that they were read before."""
        if selection and selection.checked:
            return
        async with database.snapshot() as connection:
            with _operators_mistake("query.criteria"):
                await self._predicate.check(connection)
            if selection:
                await selection.predicate.check(connection)
                selection.checked = True

    def _select(
        self, path: tuple[str, ...], variables: tuple[tuple[str, str], ...], criteria: str, sort: str
    ) -> Selection:
        asked = self._asked(criteria)
        order = parse_order(sort) if sort else self.order
        self._require_selectors(dict(order).keys() - {"id"} - dict(self.order).keys(), "sort")
        predicate = Predicate(
            self.shape, all_of(*(equals(*each) for each in variables), self.criteria, asked)
        )
        bound = order if order in WINDOW_ORDERS else self.order
        # A column's stamp stands for its values: it outlives a rename, and not a rewrite (G8, G9).
        route = digest(
            self.shape.table.id,
            [(name, self.shape.columns_behind(name)[0].stamp) for name in sorted(self.output)],
            [column.stamp for column in (*self.shape.key, *predicate.columns)],
            sorted(variables),
            self.criteria,
            self.order,
        )
        created = digest(self.shape.moments["CREATED"].stamp) if "CREATED" in dict(bound) else b""
        binding = Binding(digest(path, asked), route, WINDOW_ORDERS.index(bound), created)
        return Selection(self, predicate, order, binding)

    def _asked(self, text: str) -> Criteria:
        if not text:
            return EVERYTHING
        if self.declaration.criteria.strip()[-1:] not in ("", ";"):
            raise InvalidInput("This feed takes no criteria.", details={"parameter": "criteria"})
        asked = parse_criteria(text, self._limits)
        self._require_selectors(properties_of(asked), "criteria")
        return asked

    def _require_selectors(self, names: set[str], parameter: str) -> None:
        allowed = {*self.selectors, *({"CREATED"} & self.shape.moments.keys())} - {"VERSION"}
        if "CREATED" in names - self.shape.moments.keys():
            raise InvalidInput(
                f"{parameter} cannot use CREATED, because the manifest names no entity.created.",
                details={"parameter": parameter},
            )
        if refused := names - allowed:
            usable = ", ".join(sorted(allowed)) or "nothing"
            raise InvalidInput(
                f"{parameter} cannot use {min(refused)[:100]}. It can use: {usable}.",
                details={"parameter": parameter},
            )


def read_query(declaration: FeedDeclaration, limits: Limits) -> tuple[Criteria, Order]:
    """The route's own criteria and order. This needs no database."""
    with _operators_mistake("query.criteria"):
        text = declaration.criteria.strip().removesuffix(";")
        criteria = parse_criteria(text, limits) if text else EVERYTHING
    with _operators_mistake("query.sort"):
        order = parse_order(declaration.sort or "")
        if order not in WINDOW_ORDERS:
            raise InvalidInput("A feed's own order is id, id:desc, CREATED or CREATED:desc.")
    return criteria, order


@contextmanager
def _operators_mistake(key: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise SetupError(f"{key}: {error}") from None
