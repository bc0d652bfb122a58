"""What a token is bound to, as digests.

Clients store tokens, so what is hashed is a stored format. It is written out here as plain values, and no
name of a Python class or field is part of it. Whatever is added must add nothing where it does not apply,
so that the tokens that were issued without it go on.
"""

from collections.abc import Iterator

from msgspec import Struct

from wakeline.query.criteria import WINDOW_ORDERS, Criteria, comparisons_of
from wakeline.query.digests import digest
from wakeline.query.properties import Property
from wakeline.query.selection import Selection
from wakeline.query.tree import EntityNode


class Binding(Struct, frozen=True, array_like=True):
    """Who changed what decides between 400 and 410, so client and operator each have a digest."""

    client: bytes
    route: bytes
    order: int
    created: bytes
    """Stands for the columns that the order uses."""


def plain_binding(selection: Selection) -> Binding:
    """For a feed whose tokens hold a position in one table's changes."""
    route, root = selection.route, selection.root
    order = selection.order if selection.order in WINDOW_ORDERS else route.order
    return Binding(
        digest(selection.path, selection.asked, *_words(selection)),
        digest(
            root.shape.table.id,
            [(name, root.property(name).stamps[0]) for name in sorted(route.output)],
            [column.stamp for column in (*root.shape.key, *selection.predicate.columns)],
            sorted(selection.variables),
            route.criteria,
            route.order,
            *(stamp for _, stamps in _selecting(root, selection.criteria) for stamp in stamps),
            *["skip_unchanged"] * route.declaration.skip_unchanged,
        ),
        WINDOW_ORDERS.index(order),
        digest(*root.property("CREATED").stamps) if "CREATED" in dict(order) else b"",
    )


def related_binding(selection: Selection, top: bool) -> Binding:
    """For a feed whose tokens hold cuts: one with related or computed properties, or a list."""
    route, root = selection.route, selection.root
    # After a whole collection in any other order, the token goes on without `sort`.
    order = selection.order if top or selection.order in WINDOW_ORDERS else route.order
    nodes = sorted(root.reached([*selection.predicate.names, *route.output]), key=lambda node: node.path)
    stamps = digest(
        [(name, _own(root, name).stamps) for name in sorted(route.output)],
        [*_selecting(root, selection.criteria)],
        *_joins(nodes),
        *["skip_unchanged"] * route.declaration.skip_unchanged,
    )
    sorted_by = (part.column for name, _ in order for part in root.property(name).parts)
    sorted_through = [node for node in root.reached(dict(order)) if node.parent]
    return Binding(
        digest(selection.path, selection.asked, *["top"] * top, *_words(selection)),
        digest(sorted(selection.variables), route.criteria, route.order, stamps),
        WINDOW_ORDERS.index(order) if order in WINDOW_ORDERS else int.from_bytes(digest(order)),
        digest(
            *((column.stamp, column.order_stamp) for column in sorted_by),
            *(_joins(sorted_through) if sorted_through else ()),
        ),
    )


def _words(selection: Selection) -> list[object]:
    return [("search", selection.words)] if selection.words else []


def _own(start: EntityNode, name: str) -> Property:
    node, own = start.find(name)
    return node.property(own)


def _selecting(start: EntityNode, criteria: Criteria) -> Iterator[tuple[list[str], list[str]]]:
    """For each comparison, the stamps of its values, and those of the collations that decide what matches."""
    for each in comparisons_of(criteria):
        compared = _own(start, each.property)
        collations = [
            column.order_stamp
            for column in (part.column for part in compared.parts)
            if column.order_stamp  # One that never changed has none.
            and not (each.operator in ("in", "out") and column.kind == "text" and column.deterministic)
        ]
        yield compared.stamps, collations


def _joins(nodes: list[EntityNode]) -> list[object]:
    return [
        [(node.path, node.shape.table.id, node.many, node.property("id").stamps) for node in nodes],
        [(near.stamp, far.stamp) for node in nodes for near, far in node.by],
        [(node.criteria, *_selecting(node, node.criteria)) for node in nodes],
        [column.order_stamp for node in nodes if node.many for column in node.shape.key],
    ]
