"""Finding the rows that Postgres refuses, when it names only the first fault of a statement."""

import time
from collections.abc import Awaitable, Callable, Sequence, Set
from typing import TypeAlias, TypeVar

import asyncpg

from wakeline.database import Connection

T = TypeVar("T")


class OutOfTime(Exception):
    """So many rows are refused that finding them all would keep the others locked for too long."""


class BadRow(Exception):
    """One of the rows of an attempt is at fault, and nothing tells which."""

    def __init__(self, error: asyncpg.PostgresError | None = None) -> None:
        self.error = error
        """`None` where Postgres took the row, and it lies outside the scope."""


WriteRows: TypeAlias = Callable[[Sequence[T]], Awaitable[Set[T]]]
"""Writes rows. It raises `BadRow`, or returns the rows that it has rejected itself."""


class Bisection:
    def __init__(self, connection: Connection, max_seconds: float) -> None:
        self._connection = connection
        self._seconds_left = max_seconds

    async def write_good_rows(
        self, rows: list[T], attempt: WriteRows[T], reject: Callable[[T, BadRow], Awaitable[None]]
    ) -> int:
        """Returns how many rows were written. An attempt that rejects rows is redone without them.

        A run of rows halves when it fails and doubles when it passes, so a clean batch costs one
        attempt, a rare fault a few, and a batch of nothing but faults one for each row.
        """
        passed, size = 0, len(rows)
        while rows:
            began, run = time.monotonic(), rows[:size]
            outcome = await self._try(attempt, run)
            if not outcome:
                rows, passed, size = rows[size:], passed + len(run), size * 2
            elif not isinstance(outcome, BadRow):
                rows = [row for row in rows if row not in outcome]
            elif len(run) > 1:
                size = len(run) // 2
            else:
                await reject(run[0], outcome)
                rows = rows[1:]
                self._seconds_left -= time.monotonic() - began
                if self._seconds_left < 0:
                    raise OutOfTime
        return passed

    async def _try(self, attempt: WriteRows[T], run: Sequence[T]) -> Set[T] | BadRow:
        outcome: Set[T] | BadRow
        await self._connection.execute("savepoint run")
        try:
            outcome = await attempt(run)
        except BadRow as bad:
            outcome = bad
        await self._connection.execute("rollback to run; release run" if outcome else "release run")
        return outcome
