"""What one process has last seen of a tracked table."""

from typing import Any

from wakeline.changelog.heads import Head, head_from
from wakeline.changelog.tracked import TrackedTable, find_tracked
from wakeline.database import Connection


class KnownTable:
    def __init__(self, name: str) -> None:
        self._name = name
        self.table: TrackedTable | None = None
        self.head: Head | None = None
        self.mark: str | None = None
        """Of a snapshot in which `head` left nothing unsealed."""

    async def load(self, connection: Connection) -> TrackedTable:
        """One revision stays one object, since shapes and statements are cached by it."""
        found = await find_tracked(connection, self._name)
        if not self.table or (self.table.id, self.table.revision) != (found.id, found.revision):
            self.table, self.mark = found, None
        return self.table

    def saw(self, state: Any, table: TrackedTable, mark: str | None) -> Head:
        head = head_from(state, table)
        if head != self.head:
            self.head = head
        assert self.head
        self.mark = mark
        return self.head
