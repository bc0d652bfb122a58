"""The cuts that one statement reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

from wakeline.changelog import Seal, SnapshotCheck
from wakeline.feeds.steps import Goal
from wakeline.query import RowsAt, Selection

Seals: TypeAlias = tuple[Seal, ...]
"""A cut as a token holds it: a seal for each of a selection's tables."""


@dataclass(frozen=True)
class Span:
    """From the cut that a copy is at, if it holds anything, to the one that it is brought to."""

    selection: Selection
    old: Seals | None
    new: Seals
    now: Seals
    """No earlier than the request."""

    @classmethod
    def towards(cls, goal: Goal, old: Seals | None, new: Seals | None = None) -> Self:
        now = tuple([head.seal for head in goal.heads])
        return cls(goal.selection, old, new or now, now)

    def between(self, old: Seals | None, new: Seals) -> Self:
        return type(self)(self.selection, old, new, self.now)

    @cached_property
    def values(self) -> dict[str, object]:
        """For the selection's statements."""
        cuts = {"old": self.old or self.new, "new": self.new, "now": self.now}
        return self.selection.values | {
            RowsAt.parameter(cut, table): seal.position
            for cut, seals in cuts.items()
            for table, seal in zip(self.selection.tables, seals, strict=True)
        }

    @property
    def changes(self) -> int:
        """How many there are since the older cut."""
        return sum(
            now.position - old.position for old, now in zip(self.old or self.new, self.now, strict=True)
        )

    @property
    def scope_has_moved(self) -> bool:
        seals = zip(self.selection.tables, self.new, self.now, strict=True)
        return any(new != now for table, new, now in seals if table.id in self.selection.scope_tables)

    def unchanged_tables(self, checks: Sequence[SnapshotCheck]) -> frozenset[int]:
        """The ids of those that a snapshot sees as they were at the newer cut."""
        tables = zip(self.selection.tables, self.new, checks, strict=True)
        return frozenset(table.id for table, seal, seen in tables if seen.seal == seal and not seen.unsealed)
