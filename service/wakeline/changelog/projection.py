"""Entities as clients see them, selected from rows or from images.

Postgres hands over one JSON array for each property, and msgspec deals them out into entities. Rows
would cost an object each, and whole entities in JSON are slow for Postgres to build.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import msgspec
from sqlalchemy import FromClause, Text, cast, func

from wakeline.changelog.expressions import (
    Sql,
    cast_to,
    epoch_milliseconds,
    json_in,
    stored_text,
    text_in,
    value_in,
)
from wakeline.changelog.shape import Shape
from wakeline.changelog.tracked import Column
from wakeline.database import constant

_Selected = tuple[Sql, bool]
"""An expression, and whether its text is JSON. That stays text, as it may nest too deep to decode."""

_decode_raw = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Projection:
    """Select `columns` first, `by_column`, and hand the row to `entities`. An output of `None` is all."""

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
        self._names = list(names.values())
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

    def entities(self, arrays: Sequence[str], versions: list[int] | None = None) -> Iterator[object]:
        """`versions` takes the place of those that were selected."""
        if not self._names:
            return (self._entity() for _ in _decode_raw(arrays[0]))
        columns = [
            versions if versions and name == "VERSION" else _values(array, finished)
            for name, finished, array in zip(self._names, self._finished, arrays, strict=False)
        ]
        return map(self._entity, *columns)


def _values(array: str, finished: bool) -> list[Any]:
    if finished:
        return [None if text is None else msgspec.Raw(text) for text in msgspec.json.decode(array)]
    return _decode_raw(array)


def _builder(names: dict[str, str]) -> Callable[..., object]:
    try:
        return msgspec.defstruct("Entity", list(names), rename=names, gc=False)
    except ValueError:  # A struct takes no name that JSON must escape.
        return lambda *values: dict(zip(names.values(), values, strict=True))


def _from_row(value: Sql, column: Column) -> _Selected:
    match column.kind:
        case "integer" | "boolean":
            return cast_to(value, column.type), False
        case "timestamp" | "timestamptz":
            return cast_to(value, "timestamptz"), False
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
            return cast_to(text_in(image, column), "timestamptz"), False
        case "float" | "json" | "array":
            return _presented(json_in(image, column), column)
    return text_in(image, column), False


def _presented(value: Sql, column: Column) -> _Selected:
    if (kind := column.element or column.kind) in ("bigint", "decimal", "timestamp"):
        value = func.wakeline.presented(value, constant(kind))
    return cast(value, Text), True
