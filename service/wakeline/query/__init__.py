"""From the names in a manifest or a request to typed properties and SQL, for every kind of route."""

from wakeline.query.bindings import Binding, digest, plain_binding, related_binding
from wakeline.query.criteria import (
    WINDOW_ORDERS,
    AllOf,
    AnyOf,
    Comparison,
    Criteria,
    Order,
    all_of,
    equals,
    parse_criteria,
    parse_order,
    properties_of,
)
from wakeline.query.declarations import RESERVED, Computed, Entity, QueryDeclaration, Relation, functions_of
from wakeline.query.expressions import (
    Row,
    Sql,
    cast_to,
    chain,
    collated,
    comparable,
    fenced,
    from_text,
    inner,
    json_in,
    json_text,
    lookup_of,
    one_row,
    stored_text,
    value_in,
)
from wakeline.query.failures import FORMULA_ERRORS, failing_row
from wakeline.query.nesting import Nesting, nested_projection, too_many_rows
from wakeline.query.predicates import Equality, Predicate
from wakeline.query.projection import Projection
from wakeline.query.properties import Property, rollup_column
from wakeline.query.routes import QueryResolver, RouteQuery, check_computed
from wakeline.query.rows import LIVE, ImageRow, Rows, RowsAt, above, is_not_among
from wakeline.query.selection import Selection, SortTerms, order_by
from wakeline.query.shape import Shape
from wakeline.query.tree import Branch, TableNode, Uses

__all__ = [
    "FORMULA_ERRORS",
    "LIVE",
    "RESERVED",
    "WINDOW_ORDERS",
    "AllOf",
    "AnyOf",
    "Binding",
    "Branch",
    "Comparison",
    "Computed",
    "Criteria",
    "Entity",
    "Equality",
    "ImageRow",
    "Nesting",
    "Order",
    "Predicate",
    "Projection",
    "Property",
    "QueryDeclaration",
    "QueryResolver",
    "Relation",
    "RouteQuery",
    "Row",
    "Rows",
    "RowsAt",
    "Selection",
    "Shape",
    "SortTerms",
    "Sql",
    "TableNode",
    "Uses",
    "above",
    "all_of",
    "cast_to",
    "chain",
    "check_computed",
    "collated",
    "comparable",
    "digest",
    "equals",
    "failing_row",
    "fenced",
    "from_text",
    "functions_of",
    "inner",
    "is_not_among",
    "json_in",
    "json_text",
    "lookup_of",
    "nested_projection",
    "one_row",
    "order_by",
    "parse_criteria",
    "parse_order",
    "plain_binding",
    "properties_of",
    "related_binding",
    "rollup_column",
    "stored_text",
    "too_many_rows",
    "value_in",
]
