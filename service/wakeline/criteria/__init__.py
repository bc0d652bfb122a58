"""Which entities belong to a collection."""

from wakeline.criteria.digests import digest
from wakeline.criteria.rsql import parse_criteria
from wakeline.criteria.tree import (
    EVERYTHING,
    AllOf,
    AnyOf,
    Comparison,
    Criteria,
    all_of,
    comparisons_of,
    equals,
    properties_of,
    required_of,
)

__all__ = [
    "EVERYTHING",
    "AllOf",
    "AnyOf",
    "Comparison",
    "Criteria",
    "all_of",
    "comparisons_of",
    "digest",
    "equals",
    "parse_criteria",
    "properties_of",
    "required_of",
]
