"""Subqueries that read the rows of the queries around them."""

from typing import Any

from sqlalchemy import FromClause, Select, SelectBase, select, true

from wakeline.database import constant
from wakeline.query.expressions import Sql


def inner(*columns: Sql | FromClause) -> Select[Any]:
    """It takes whatever an enclosing query has, however far out, from there."""
    return select(*columns).correlate_except(None)


def fenced(query: Any) -> FromClause:
    """Run once for each row before it. OFFSET keeps the planner, whose statistics are stale, from joining."""
    whole: SelectBase = query.offset(constant(0))
    return whole.lateral()


def chain(first: FromClause, *rest: FromClause) -> FromClause:
    for each in rest:
        first = first.join(each, true())
    return first


def one_row() -> FromClause:
    """For the left side of an outer join."""
    return select(constant(1)).subquery()
