"""What a writer must know about a table's columns."""

from typing import Literal, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal[
    "text", "integer", "decimal", "float", "boolean", "date", "timestamp", "enum", "json", "array", "other"
]


class Column(Struct, frozen=True, kw_only=True):
    name: str
    property: str
    type: str
    """As written in SQL, with its modifiers."""
    kind: Kind
    key: bool = False
    nullable: bool = True
    defaulted: bool = False
    generated: bool = False
    """Postgres computes the value and takes none from a writer."""
    bits: int | None = None
    scale: int | None = None
    labels: tuple[str, ...] = ()
