"""From the names in a manifest or a request to typed properties and SQL, for every kind of route."""

from wakeline.query.bindings import digest
from wakeline.query.checks import check_relations, missing_index, relation_warnings
from wakeline.query.criteria import (
    EVERYTHING,
    AllOf,
    AnyOf,
    Comparison,
    Criteria,
    all_of,
    comparisons_of,
    equals,
    properties_of,
)
from wakeline.query.expressions import (
    Sql,
    cast_to,
    comparable,
    from_text,
    json_in,
    lookup_of,
    stored_text,
    value_in,
)
from wakeline.query.lookups import Search, searches_to
from wakeline.query.nesting import Nesting, nested_projection, too_many_rows
from wakeline.query.predicates import Predicate
from wakeline.query.projection import Projection
from wakeline.query.rows import LIVE, Rows, RowsAt, above, is_not_among
from wakeline.query.rsql import parse_criteria
from wakeline.query.scope import Equality, Scope, rows_along
from wakeline.query.shape import Entity, Relation, Shape
from wakeline.query.subqueries import chain, fenced, inner, one_row
from wakeline.query.tree import Branch, Model, TableNode, Uses

__all__ = [
    "EVERYTHING",
    "LIVE",
    "AllOf",
    "AnyOf",
    "Branch",
    "Comparison",
    "Criteria",
    "Entity",
    "Equality",
    "Model",
    "Nesting",
    "Predicate",
    "Projection",
    "Relation",
    "Rows",
    "RowsAt",
    "Scope",
    "Search",
    "Shape",
    "Sql",
    "TableNode",
    "Uses",
    "above",
    "all_of",
    "cast_to",
    "chain",
    "check_relations",
    "comparable",
    "comparisons_of",
    "digest",
    "equals",
    "fenced",
    "from_text",
    "inner",
    "is_not_among",
    "json_in",
    "lookup_of",
    "missing_index",
    "nested_projection",
    "one_row",
    "parse_criteria",
    "properties_of",
    "relation_warnings",
    "rows_along",
    "searches_to",
    "stored_text",
    "too_many_rows",
    "value_in",
]
