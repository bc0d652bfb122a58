"""Which orders a token can continue."""

from wakeline.feeds.messages import Query
from wakeline.protocol import InvalidInput
from wakeline.query import WINDOW_ORDERS, Order


def require_window_order(order: Order, query: Query, token: str | None) -> None:
    """Any other order is for a collection that is read in one reply."""
    if order not in WINDOW_ORDERS and (token is not None or query.limit or query.live):
        raise InvalidInput(
            "Beside a limit or a token, sort takes only id or CREATED, which never change for an entity: "
            "id, id:desc, CREATED or CREATED:desc.",
            details={"parameter": "sort"},
        )
