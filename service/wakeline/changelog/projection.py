"""Entities as clients see them, selected from rows or from images.

Postgres hands over each property as a plain value or as finished JSON, and msgspec writes the
entities. That is nearly twice as fast as building each entity's JSON in Postgres.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import msgspec
from sqlalchemy import FromClause, Text, cast, func

from wakeline.changelog.expressions import (
    Sql,
    cast_to,
    epoch_milliseconds,
    iso_text,
    json_in,
    stored_text,
    text_in,
    value_in,
)
from wakeline.changelog.shape import Shape
from wakeline.changelog.tracked import Column
from wakeline.database import constant

_Selected = tuple[Sql, bool]
"""An expression, and whether it gives finished JSON."""


class Projection:
    """Put `columns` first in a statement, and hand its rows to `entities`. An output of `None` is all."""

    def __init__(
        self,
        shape: Shape,
        output: Sequence[str] | None,
        given: dict[str, Sql],
        moment: Callable[[Column], Sql],
        select: Callable[[Column], _Selected],
    ) -> None:
        def selected(name: str) -> _Selected:
            if name in given:
                return given[name], False
            if name in shape.moments:
                return epoch_milliseconds(moment(shape.moments[name])), False
            return select(shape.columns[name])

        names = {f"p{n}": name for n, name in enumerate(shape.properties if output is None else output)}
        chosen = [selected(name) for name in names.values()]
        self.columns = [value.label(label) for label, (value, _) in zip(names, chosen, strict=True)]
        self._finished = [finished for _, finished in chosen]
        self._entity = _builder(names)

    @classmethod
    def of_row(cls, shape: Shape, output: Sequence[str] | None, row: FromClause, version: Sql) -> Self:
        """`row` is `shape.rows`, or anything with its columns."""
        return cls(
            shape,
            output,
            {"id": shape.id_of(row), "VERSION": version},
            lambda column: row.c[column.name],
            lambda column: _from_row(row.c[column.name], column),
        )

    @classmethod
    def of_change(
        cls, shape: Shape, output: Sequence[str] | None, change: FromClause, *, current: Sql | None = None
    ) -> Self:
        """Where images may be older than a column's type, `current` tells which are not."""
        image = change.c.image
        return cls(
            shape,
            output,
            {"id": change.c.id, "VERSION": change.c.version},
            lambda column: value_in(image if current is None else current, column),
            lambda column: (
                _from_image(image, column) if current is None else _presented(json_in(image, column), column)
            ),
        )

    def entities(self, rows: Sequence[Any]) -> Iterator[object]:
        if not (rows and self._finished):
            return (self._entity() for _ in rows)
        columns: list[Iterable[Any]] = [
            [None if text is None else msgspec.Raw(text) for text in values] if finished else values
            for values, finished in zip(zip(*rows, strict=True), self._finished, strict=False)
        ]
        return map(self._entity, *columns)


def _builder(names: dict[str, str]) -> Callable[..., object]:
    try:
        return msgspec.defstruct("Entity", list(names), rename=names, gc=False)
    except ValueError:  # A struct takes no name that JSON must escape.
        return lambda *values: dict(zip(names.values(), values, strict=True))


def _from_row(value: Sql, column: Column) -> _Selected:
    match column.kind:
        case "integer" | "boolean":
            return cast_to(value, column.type), False
        case "timestamp":
            return iso_text(cast_to(value, "timestamptz")), False
        case "float":
            return cast(func.to_jsonb(value), Text), True
        case "json" | "array":
            return _presented(func.wakeline.jsonb_of(value), column)
    return stored_text(value, column), False


def _from_image(image: Sql, column: Column) -> _Selected:
    match column.kind:
        case "integer" | "boolean":
            return value_in(image, column), False
        case "timestamp":
            return iso_text(cast_to(text_in(image, column), "timestamptz")), False
        case "float" | "json" | "array":
            return _presented(json_in(image, column), column)
    return text_in(image, column), False


def _presented(value: Sql, column: Column) -> _Selected:
    if (kind := column.element or column.kind) in ("bigint", "decimal", "timestamp"):
        value = func.wakeline.presented(value, constant(kind))
    return cast(value, Text), True
