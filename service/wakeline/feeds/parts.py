"""The parts of a feed's reply, as lines of JSON."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

_encode_lines = msgspec.json.Encoder().encode_lines


class _Entry(Struct, gc=False):
    entry: object


class _Removed(Struct, gc=False):
    removed: str


@dataclass
class Parts:
    """Kept by column. A part is an object only while it is encoded, which spares the processor's cache."""

    entity: Callable[..., object] = dict
    """Makes one from a value of each column."""
    columns: list[list[Any]] = field(default_factory=list)
    removed: list[str | None] = field(default_factory=list)
    """For each part: its id if it is a removal, else `None`."""

    def __len__(self) -> int:
        return len(self.removed)

    def __getitem__(self, places: slice) -> "Parts":
        return Parts(self.entity, [column[places] for column in self.columns], self.removed[places])

    def add(self, columns: Iterable[list[Any]], removed: list[str | None] | None = None) -> None:
        if self.columns:
            for column, more in zip(self.columns, columns, strict=True):
                column += more
        else:
            self.columns = list(columns)
        self.removed += removed or [None] * (len(self.columns[0]) - len(self))

    def lines(self) -> bytes:
        if not self:
            return b""
        parts: Iterable[object] = map(_Entry, map(self.entity, *self.columns))
        if self.removed.count(None) < len(self):
            parts = (
                part if id is None else _Removed(id) for part, id in zip(parts, self.removed, strict=True)
            )
        return _encode_lines(parts)[:-1]
