"""Criteria and order: those that a route declares, and those that a client may add."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from wakeline.feeds.messages import FeedDeclaration, Query
from wakeline.feeds.order import WINDOW_ORDERS, Order, parse_order
from wakeline.protocol import InvalidInput, Limits, SetupError
from wakeline.query import EVERYTHING, Criteria, Shape, parse_criteria


def route_query(declaration: FeedDeclaration, limits: Limits) -> tuple[Criteria, Order]:
    """The route's own criteria and order. This needs no database."""
    with operators_mistake("query.criteria"):
        text = declaration.criteria.strip().removesuffix(";")
        criteria = parse_criteria(text, limits) if text else EVERYTHING
    with operators_mistake("query.sort"):
        order = parse_order(declaration.sort or "")
        if order not in WINDOW_ORDERS:
            raise InvalidInput("A feed's own order is id, id:desc, CREATED or CREATED:desc.")
    return criteria, order


def client_criteria(text: str, declaration: FeedDeclaration, limits: Limits) -> Criteria:
    """Its properties have yet to pass `require_selectors`."""
    if not text:
        return EVERYTHING
    if declaration.criteria.strip()[-1:] not in ("", ";"):
        raise InvalidInput("This feed takes no criteria.", details={"parameter": "criteria"})
    return parse_criteria(text, limits)


def require_selectors(names: set[str], selectors: Iterable[str], shape: Shape, parameter: str) -> None:
    allowed = {*selectors, *({"CREATED"} & shape.moments.keys())} - {"VERSION"}
    if "CREATED" in names - shape.moments.keys():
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


def require_window_order(order: Order, query: Query, token: str | None) -> None:
    """Any other order is for a collection that is read in one reply."""
    if order not in WINDOW_ORDERS and (token is not None or query.limit or query.live):
        raise InvalidInput(
            "Beside a limit or a token, sort takes only id or CREATED, which never change for an entity: "
            "id, id:desc, CREATED or CREATED:desc.",
            details={"parameter": "sort"},
        )


@contextmanager
def operators_mistake(key: str) -> Iterator[None]:
    """What would be a client's bad input is a mistake in the manifest, under this key."""
    try:
        yield
    except InvalidInput as error:
        raise SetupError(f"{key}: {error}") from None
