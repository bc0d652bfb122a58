"""Criteria as values: comparisons joined by AND and OR."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from msgspec import Struct

Operator: TypeAlias = Literal["in", "out", "lt", "le", "gt", "ge", "contains"]


class Comparison(Struct, frozen=True):
    """`==` is `in` with one value and `!=` is `out`. A value of `None` is NULL."""

    property: str
    operator: Operator
    values: tuple[str | None, ...]


class AllOf(Struct, frozen=True):
    terms: "tuple[Criteria, ...]"


class AnyOf(Struct, frozen=True):
    terms: "tuple[Criteria, ...]"


Criteria: TypeAlias = Comparison | AllOf | AnyOf

EVERYTHING = AllOf(())


def equals(property: str, value: str) -> Comparison:
    return Comparison(property, "in", (value,))


def all_of(*criteria: Criteria) -> AllOf:
    return AllOf(
        tuple(term for each in criteria for term in (each.terms if isinstance(each, AllOf) else (each,)))
    )


def comparisons_of(criteria: Criteria) -> Iterator[Comparison]:
    if isinstance(criteria, Comparison):
        yield criteria
    else:
        for term in criteria.terms:
            yield from comparisons_of(term)


def required_of(criteria: Criteria) -> Iterator[Comparison]:
    """The comparisons that hold for whatever matches."""
    if isinstance(criteria, Comparison):
        yield criteria
    elif isinstance(criteria, AllOf) or len(criteria.terms) == 1:
        for term in criteria.terms:
            yield from required_of(term)


def properties_of(criteria: Criteria) -> set[str]:
    return {comparison.property for comparison in comparisons_of(criteria)}
