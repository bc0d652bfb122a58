"""How the changelog finds the changed rows that have some values: by their key, or through `lookups`."""

from collections.abc import Sequence
from typing import NamedTuple

from wakeline.changelog import Column
from wakeline.query.shape import Shape
from wakeline.query.tree import TableNode

_SPELLINGS = {"integer": "bigint", **{kind: kind for kind in ("bigint", "text", "uuid", "date", "enum")}}


class Search(NamedTuple):
    shape: Shape
    pairs: Sequence[tuple[Column, Column]]
    """Each column of the table, with the column whose value it must have."""

    @property
    def textual(self) -> list[Column]:
        """The columns whose values are equal just where their texts are, which is what is indexed."""
        return [
            own
            for own, other in self.pairs
            if own.deterministic and other.deterministic and own.kind in _SPELLINGS
            if _SPELLINGS[own.kind] == _SPELLINGS.get(other.kind)
        ]

    @property
    def by_key(self) -> bool:
        return {column.name for column in self.textual} >= set(self.shape.table.key)

    @property
    def indexed(self) -> Column | None:
        """The last one, as the first of several tends to be a tenant's."""
        column = self.textual[-1] if self.textual else None
        return column if column and column.name in self.shape.table.lookups else None

    @property
    def is_quick(self) -> bool:
        return self.by_key or self.indexed is not None

    @property
    def lacking(self) -> Column | None:
        """The column that the changes should be indexed by, and are not."""
        return None if self.is_quick or not self.textual else self.textual[-1]


def searches_to(node: TableNode, column: Column) -> list[Search]:
    """Those that lead from a value of the column up to the entities."""
    upwards = [Search(each.parent.shape, each.by) for each in node.lineage() if each.parent]
    return [Search(node.shape, [(column, column)]), *upwards]
