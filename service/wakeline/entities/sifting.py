"""Finding the rows that Postgres refuses, when it names only the first fault of a statement."""

import time
from collections.abc import Awaitable, Callable, Sequence, Set
from typing import TypeVar

import asyncpg

from wakeline.database import Connection
from wakeline.entities.faults import is_fault_of_data

T = TypeVar("T")


class OutOfTime(Exception):
    """So many rows are refused that finding them all would keep the others locked for too long."""


class Sieve:
    def __init__(self, connection: Connection, max_seconds: float) -> None:
        self._connection = connection
        self._seconds_left = max_seconds

    async def sift(
        self,
        rows: list[T],
        attempt: Callable[[Sequence[T]], Awaitable[Set[T]]],
        refuse: Callable[[T, asyncpg.PostgresError], Awaitable[None]],
    ) -> int:
        """How many rows ended up in an `attempt` that stands. One that names rows is redone without them.

        A run of rows halves when it fails and doubles when it passes, so a clean batch costs one
        attempt, a rare fault a few, and a batch of nothing but faults one for each row.
        """
        passed, size = 0, len(rows)
        while rows:
            began, run = time.monotonic(), rows[:size]
            outcome = await self._try(attempt, run)
            if not outcome:
                rows, passed, size = rows[size:], passed + len(run), size * 2
            elif not isinstance(outcome, asyncpg.PostgresError):
                rows = [row for row in rows if row not in outcome]
            elif len(run) > 1:
                size = len(run) // 2
            else:
                await refuse(run[0], outcome)
                rows = rows[1:]
                self._seconds_left -= time.monotonic() - began
                if self._seconds_left < 0:
                    raise OutOfTime
        return passed

    async def _try(
        self, attempt: Callable[[Sequence[T]], Awaitable[Set[T]]], run: Sequence[T]
    ) -> Set[T] | asyncpg.PostgresError:
        outcome: Set[T] | asyncpg.PostgresError
        await self._connection.execute("savepoint run")
        try:
            outcome = await attempt(run)
        except asyncpg.PostgresError as error:
            if not is_fault_of_data(error):
                raise
            outcome = error
        await self._connection.execute("rollback to run; release run" if outcome else "release run")
        return outcome
