"""The order in which a collection is read."""

import re
from typing import TypeAlias

from wakeline.protocol import InvalidInput

Order: TypeAlias = tuple[tuple[str, bool], ...]
"""Properties, each with whether it descends. The last is always `id`."""

WINDOW_ORDERS: tuple[Order, ...] = (
    (("id", False),),
    (("id", True),),
    (("CREATED", False), ("id", False)),
    (("CREATED", True), ("id", True)),
)
"""Those that a token can continue. It stores the index, so none may move."""


def parse_order(text: str) -> Order:
    order: dict[str, bool] = {}
    for term in filter(None, map(str.strip, re.split("[;,]", text))):
        name, _, direction = term.partition(":")
        if direction.lower() not in ("", "asc", "desc") or name in order:
            raise InvalidInput(
                f"sort has {term[:100]!r}. Name each property once, as name, name:asc or name:desc.",
                details={"parameter": "sort"},
            )
        order[name] = direction.lower() == "desc"
        if name == "id":
            break
    order.setdefault("id", next(reversed(order.values()), False))
    return tuple(order.items())
