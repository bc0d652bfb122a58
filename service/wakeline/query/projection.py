"""Flat entities of stored columns, selected from rows or from images. This is the plain feed's fast way.

Postgres hands over all the values of each property at once, and msgspec deals them out into entities. Rows
would cost an object each, and whole entities in JSON are slow for Postgres to build.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import msgspec
from sqlalchemy import FromClause, func

from wakeline.changelog import Column
from wakeline.database import constant, unpacked
from wakeline.query.expressions import (
    Shown,
    Sql,
    epoch_milliseconds,
    json_in,
    shown_as_json,
    shown_in_image,
    shown_in_row,
    value_in,
)
from wakeline.query.shape import Shape

_NOTHING = ""
"""Stands in an empty output, so that there is still a column to count the entities by."""
_SHORT_BYTES = 16


class Projection:
    """Select `columns` first, `by_column`, and hand the row to `values`. An output of `None` is all."""

    def __init__(
        self,
        shape: Shape,
        output: Sequence[str] | None,
        given: dict[str, Sql],
        moment: Callable[[Column], Sql],
        select: Callable[[Column], Shown],
    ) -> None:
        def selected(name: str) -> Shown:
            if name == _NOTHING:
                return constant(0), False
            if name in given:
                return given[name], False
            if name in shape.moments:
                return epoch_milliseconds(moment(shape.moments[name])), False
            return select(shape.columns[name])

        wanted = dict.fromkeys(shape.properties if output is None else output or [_NOTHING])
        names = {f"p{n}": name for n, name in enumerate(wanted)}
        chosen = [selected(name) for name in names.values()]
        self.columns = [value.label(label) for label, (value, _) in zip(names, chosen, strict=True)]
        self._finished = [finished for _, finished in chosen]
        self.labels = {name: label for label, name in names.items()}
        """Those of `columns`, by property."""
        self.unbounded = [name for name in wanted if _is_unbounded(shape, name)]
        """The properties whose values are texts of any length."""
        self._entity = _builder(names)

    @classmethod
    def of_row(cls, shape: Shape, output: Sequence[str] | None, row: FromClause, version: Sql) -> Self:
        """`row` is `shape.rows`, or anything with its columns."""
        return cls(
            shape,
            output,
            {"id": shape.id_of(row), "VERSION": version},
            lambda column: row.c[column.name],
            lambda column: shown_in_row(row.c[column.name], column),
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
                shown_in_image(image, column)
                if current is None
                else shown_as_json(json_in(image, column), column)
            ),
        )

    def size(self, rows: FromClause) -> Sql:
        """About how many bytes an entity takes. `rows` has `columns`."""
        lengths = (
            func.coalesce(func.octet_length(rows.c[self.labels[n]]), constant(0)) for n in self.unbounded
        )
        return sum(lengths, constant(sum(len(name) + _SHORT_BYTES for name in self.labels)))

    def values(self, row: Sequence[Any], known: Mapping[str, list[Any]] = {}) -> list[list[Any]]:
        """A list for each property. `known` has some, by property, to take instead of those in the row."""
        return [
            known[name] if name in known else _values(column, finished)
            for name, column, finished in zip(self.labels, row, self._finished, strict=False)
        ]

    def entities(self, values: Iterable[Sequence[Any]]) -> Iterator[object]:
        return map(self._entity, *values)


def _is_unbounded(shape: Shape, name: str) -> bool:
    if name == "id":
        return not shape.has_short_ids
    return name in shape.columns and shape.columns[name].kind in ("decimal", "text", "array", "json", "other")


def _values(column: Any, finished: bool) -> list[Any]:
    values = unpacked(column)
    return [None if text is None else msgspec.Raw(text) for text in values] if finished else values


def _builder(names: dict[str, str]) -> Callable[..., object]:
    if _NOTHING in names.values():
        return lambda _: {}
    try:
        return msgspec.defstruct("Entity", list(names), rename=names, gc=False)
    except ValueError:  # A struct takes no name that JSON must escape.
        return lambda *values: dict(zip(names.values(), values, strict=True))
