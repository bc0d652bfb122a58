"""The kinds of property. Each says what type it has, which columns it reads, and what it is in SQL.

That is all that criteria, sorts, output, tokens and the search for changed entities ask of a property. So
a new kind is one more class here, and a case in `EntityNode.property`, which picks the class for a name.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace
from sqlalchemy import FromClause, Function, Select, case, func
from sqlalchemy.dialects.postgresql import aggregate_order_by

from wakeline.changelog import Column, Kind
from wakeline.database import constant
from wakeline.protocol import SetupError
from wakeline.query.digests import digest
from wakeline.query.expressions import (
    Row,
    Sql,
    as_jsonb,
    cast_to,
    comparable,
    epoch_milliseconds,
    has_spellings,
    is_json,
    json_text,
    spelling,
)
from wakeline.query.formulas import AcceptedFormula
from wakeline.query.rows import LIVE, Rows, TableNode, WideRow


class Property:
    """A value that each row of `node` has. `column` describes it, whether or not a table stores it."""

    stored: Column | None = None
    """The column of the node's table that holds the value as it is, so that an index can serve it."""
    many = False
    """It follows a `many` relation, and so has no single `value`."""
    can_fail = False
    """Computing it can raise an error, as a division by zero does."""

    def __init__(self, node: TableNode, column: Column) -> None:
        self.node = node
        self.column = column

    def value(self, row: Row, rows: Rows = LIVE) -> Sql:
        """Of the type of `column`. `rows` says where related rows come from."""
        raise NotImplementedError

    def reads(self) -> Iterator[tuple[TableNode, Column]]:
        """The stored columns that its value is made of."""
        for part in self.parts:
            yield from part.reads()

    @property
    def source(self) -> Property:
        """The same value, at the table that it comes from. Only for a lookup is that another property."""
        return self

    @property
    def parts(self) -> Sequence[Property]:
        """What it is sorted by."""
        return [self]

    @property
    def stamps(self) -> list[str]:
        """They stand for its values in a token. They outlive a rename, and not a rewrite (G8, G9)."""
        return [self.column.stamp] if self.column.stamp else [part.column.stamp for part in self.parts]

    def outer_value(self, row: Row, rows: Rows = LIVE) -> Sql:
        """Of a row that a left join may not have found. Then even a count is NULL."""
        value, is_there = self.value(row, rows), row.c[self.node.shape.key[0].name].is_not(None)
        return value if self.stored else case((is_there, value))

    def as_json(self, row: Row, rows: Rows = LIVE) -> Sql:
        return json_text(self.value(row, rows), self.column)


class Stored(Property):
    """A column."""

    stored: Column

    def __init__(self, node: TableNode, column: Column) -> None:
        super().__init__(node, _as_read(column))
        self.stored = column

    def value(self, row: Row, rows: Rows = LIVE) -> Sql:
        return _read(row.c[self.stored.name], self.stored)

    def reads(self) -> Iterator[tuple[TableNode, Column]]:
        yield self.node, self.stored


class Id(Property):
    """`id`: the key as one text."""

    def __init__(self, node: TableNode) -> None:
        super().__init__(node, replace(_column("text", "text"), collation='pg_catalog."C"'))

    def value(self, row: Row, rows: Rows = LIVE) -> Sql:
        return self.node.shape.id_of(row)

    @cached_property
    def parts(self) -> Sequence[Property]:
        return [Stored(self.node, column) for column in self.node.shape.key]


class Version(Property):
    """`VERSION`, which the changelog counts."""

    def __init__(self, node: TableNode) -> None:
        super().__init__(node, _WHOLE_NUMBER)

    def value(self, row: Row, rows: Rows = LIVE) -> Sql:
        return rows.version(self.node, row)

    @property
    def parts(self) -> Sequence[Property]:
        return Id(self.node).parts


class Moment(Property):
    """`CREATED` or `UPDATED`: a column of times, as milliseconds since 1970."""

    def __init__(self, node: TableNode, column: Column) -> None:
        super().__init__(node, replace(_WHOLE_NUMBER, nullable=True))
        self._time = Stored(node, column)

    def value(self, row: Row, rows: Rows = LIVE) -> Sql:
        return epoch_milliseconds(self._time.value(row))

    @property
    def parts(self) -> Sequence[Property]:
        return [self._time]


class OfRelatedRows(Property):
    """It is worked out from the values that the property `of` has in the rows of a relation."""

    def __init__(self, node: TableNode, column: Column, of: Property) -> None:
        super().__init__(node, column)
        self.of = of

    def value(self, row: Row, rows: Rows = LIVE) -> Sql:
        if isinstance(row, JoinedRow) and self in row.values:
            return row.values[self]
        return _read_together([self], row, rows).scalar_subquery()

    def over(self, far: Row, rows: Rows) -> Sql:
        """Its value, as a column of a query whose rows are `far`."""
        raise NotImplementedError

    def reads(self) -> Iterator[tuple[TableNode, Column]]:
        return self.of.reads()


class Lookup(OfRelatedRows):
    """A property of a related row: a dotted name, or `from`. It is NULL where there is no such row."""

    def __init__(self, node: TableNode, of: Property) -> None:
        of = of.source
        stamp = digest(of.node.path[len(node.path) :], of.column.kind, of.stamps).hex()
        super().__init__(node, replace(of.column, nullable=True, stamp=stamp), of)
        steps = of.node.lineage(node)
        self.many = any(step.many for step in steps)
        self.can_fail = of.can_fail or any(step.predicate.can_fail for step in steps)

    def value(self, row: Row, rows: Rows = LIVE) -> Sql:
        if isinstance(row, WideRow) and self.of.node in row.rows:
            return self.of.outer_value(row.rows[self.of.node])
        return super().value(row, rows)

    def over(self, far: Row, rows: Rows) -> Sql:
        return self.of.value(far, rows)

    @property
    def source(self) -> Property:
        return self.of

    @cached_property
    def parts(self) -> Sequence[Property]:
        return [Lookup(self.node, part) for part in self.of.parts]


class Rollup(OfRelatedRows):
    """`count`, `sum`, `min`, `max` or `avg` of a property of the related rows."""

    can_fail = True

    def __init__(self, node: TableNode, function: str, of: Property) -> None:
        column = replace(rollup_column(function, of.column), stamp=_stamp(function, node, [of]))
        super().__init__(node, column, of)
        self.function = function

    def over(self, far: Row, rows: Rows) -> Sql:
        return cast_to(self._aggregate(self.of.value(far, rows)), self.column.type)

    def _aggregate(self, value: Sql) -> Sql:
        """Rows come in one order from a table and in another from the changelog, and both must agree."""
        function, of = self.function, self.of.column
        if function == "count":
            return func.count() if isinstance(self.of, Id) else func.count(value)
        if function in ("min", "max"):
            return extreme(function, value, of)
        # A sum of floats depends on their order.
        result: Sql = getattr(func, function)(
            aggregate_order_by(value, value) if of.kind == "float" else value
        )
        return func.coalesce(result, constant("0")) if function == "sum" else result


class Formula(Property):
    """An SQL expression over other properties of the same row."""

    can_fail = True

    def __init__(
        self, node: TableNode, text: str, judgement: AcceptedFormula, inputs: Sequence[Property]
    ) -> None:
        stamp = _stamp(text.strip(), node, inputs)
        super().__init__(node, replace(_as_read(judgement.column), stamp=stamp))
        self._judgement = judgement
        self._inputs = inputs

    def value(self, row: Row, rows: Rows = LIVE) -> Sql:
        values = [cast_to(each.value(row, rows), each.column.type) for each in self._inputs]
        return _read(self._judgement.over(values), self._judgement.column)

    def reads(self) -> Iterator[tuple[TableNode, Column]]:
        yield self.node, self.node.shape.key[0]  # Even a constant tells whether a related row is there.
        for each in self._inputs:
            yield from each.reads()


class JoinedRow:
    """A row with the lookups and rollups among `shown` joined to it, so that each relation is read once."""

    def __init__(self, row: Row, shown: Iterable[Property], rows: Rows) -> None:
        self.c = row.c
        self.values: dict[Property, Sql] = {}
        self.joins: list[FromClause] = []
        alike: defaultdict[object, list[OfRelatedRows]] = defaultdict(list)
        for each in shown:
            if isinstance(each, OfRelatedRows):
                alike[type(each), each.of.node].append(each)
        for group in alike.values():
            self.joins.append(joined := _read_together(group, row, rows).lateral())
            self.values |= zip(group, joined.c, strict=True)


def _read_together(group: Sequence[OfRelatedRows], row: Row, rows: Rows) -> Select[Any]:
    """One row at most. All are of one kind, and follow the same relations."""
    far, found = group[0].of.node.rows_from(row, rows, group[0].node)
    values = (each.over(far, rows).label(f"v{n}") for n, each in enumerate(group))
    return found.with_only_columns(*values).limit(constant(1))


def operand(of: Property) -> Property:
    """What a computed property takes a name for. An `id` of one column has that column's type."""
    if isinstance(of, Version):
        raise SetupError("VERSION counts writes, and nothing can be computed from it. Use a column.")
    return of.parts[0] if isinstance(of, Id) and len(of.parts) == 1 else of


def extreme(function: str, value: Sql, of: Column) -> Function[Any]:
    """`min` or `max`. Which of 1.0 and 1.00 that is must not depend on the order of the rows."""
    return Function(function, aggregate_order_by(value, spelling(value, of)) if has_spellings(of) else value)


def _read(value: Sql, column: Column) -> Sql:
    """An image cannot tell JSON's null from SQL's, so a row must not either."""
    if is_json(column):
        return func.nullif(as_jsonb(value, column), constant("null"))
    return comparable(value, column)


def _as_read(column: Column) -> Column:
    """It describes what `_read` gives."""
    if not is_json(column):
        return column
    return replace(column, type="jsonb", nullable=column.nullable or column.kind == "json")


def _stamp(definition: str, node: TableNode, inputs: Sequence[Property]) -> str:
    """A collation can decide the value of a formula or a minimum, so its stamp counts too."""
    used = [
        (each.node.path[len(node.path) :], each.column.kind, each.stamps, each.column.order_stamp)
        for each in inputs
    ]
    return digest(definition, used).hex()


def _column(kind: Kind, type: str, *, nullable: bool = False) -> Column:
    return Column(
        name="", slot="", kind=kind, element=None, type=type, declared_type=type, collation=None,
        deterministic=True, labels=(), nullable=nullable, has_default=False, generated=True,
        stamp="", since=0, since_at=None,
    )  # fmt: skip


_WHOLE_NUMBER = _column("integer", "bigint")
"""A bigint that stays so small that clients get it as a JSON number."""

_NUMERIC: tuple[Kind, str] = "decimal", "numeric"
_DOUBLE: tuple[Kind, str] = "float", "double precision"
_RESULTS: dict[str, dict[str, tuple[Kind, str]]] = {
    "smallint": {"sum": ("bigint", "bigint"), "avg": _NUMERIC},
    "integer": {"sum": ("bigint", "bigint"), "avg": _NUMERIC},
    "bigint": {"sum": _NUMERIC, "avg": _NUMERIC},
    "numeric": {"sum": _NUMERIC, "avg": _NUMERIC},
    "real": {"sum": ("float", "real"), "avg": _DOUBLE},
    "double precision": {"sum": _DOUBLE, "avg": _DOUBLE},
    "interval": {"sum": ("other", "interval"), "avg": ("other", "interval")},
    "money": {"sum": ("other", "money")},
}
"""The kind and type that Postgres gives a sum or an average of each type."""


def rollup_column(function: str, of: Column) -> Column:
    """Describes the result. Raises `SetupError` where the function does not take the type."""
    if function == "count":
        return _WHOLE_NUMBER
    if function in ("min", "max") and of.kind not in ("boolean", "uuid", "json", "array"):
        return replace(of, nullable=True)
    if result := _RESULTS.get(of.type, {}).get(function):
        return replace(_column(*result, nullable=function != "sum"), monetary=of.monetary)
    raise SetupError(
        f"{function} does not take a value of the type {of.type}. "
        "Give the related component a formula that casts it, and name that formula here."
    )
