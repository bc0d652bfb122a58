"""Work that grows with a table or a backlog, done in short transactions.

How much a step can do is not known beforehand: a row may hold ten bytes or ten million. So each step has a
time limit, and one that runs into it, or out of memory or temporary files, is tried again with fewer rows.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeAlias

import asyncpg

from wakeline.database import Connection, Database

Progress: TypeAlias = Callable[[str], None]

_FIRST_ROWS = 2000
_MOST_ROWS = 16_000
_FEW_ROWS = 16
_STEP_SECONDS = 0.6
"""The longest that a step keeps a migration, and so the writers behind that, waiting."""
_LOCK_SECONDS = 0.4
_RETRY_SECONDS = 0.02
_LOCKED = ("55P03", "40001", "40P01")
_TIMED_OUT = "57014"
_TOO_LARGE = ("53200", "53400", "54")


class RetryStep(Exception):
    """The step changed nothing, and may be tried again."""

    def __init__(self, *, locked: bool) -> None:
        self.locked = locked


class Pace:
    """The size of the steps of one kind of work on one table."""

    def __init__(self) -> None:
        self.rows = _FIRST_ROWS
        self._seconds = _STEP_SECONDS

    @property
    def quick_rows(self) -> int:
        """For a step that does not wait for a turn among the long work."""
        return min(self.rows, _FIRST_ROWS)

    def restart(self) -> None:
        """After steps that had little to do, whose speed says nothing of how much one can take."""
        self.rows = self.quick_rows

    @asynccontextmanager
    async def step(self, database: Database, *, grow: bool = True) -> AsyncIterator[Connection]:
        """A transaction in which to do at most `rows` of the work. Raises `RetryStep`."""
        async with database.transaction(seconds=self._seconds, lock_seconds=_LOCK_SECONDS) as connection:
            began = time.monotonic()
            try:
                yield connection
            except asyncpg.PostgresError as error:
                self._failed(error)
                raise RetryStep(locked=error.sqlstate in _LOCKED) from error
            if grow:
                self._succeeded(time.monotonic() - began)

    async def run(self, database: Database, query: str, *arguments: object) -> Any:
        """The row of one step, which is tried until it succeeds. The query's first parameter is its size."""
        while True:
            try:
                async with database.long_work, self.step(database) as connection:
                    return await connection.fetchrow(query, self.rows, *arguments)
            except RetryStep:
                await pause()

    def _succeeded(self, seconds: float) -> None:
        if seconds < self._seconds / 4 or self._seconds > _STEP_SECONDS:
            self.rows = min(2 * self.rows, _MOST_ROWS)
        elif seconds > self._seconds * 2 / 3:  # One that runs out of time is work lost.
            self.rows = max(1, self.rows // 2)
        if seconds < self._seconds / 4:
            self._seconds = max(_STEP_SECONDS, self._seconds / 2)

    def _failed(self, error: asyncpg.PostgresError) -> None:
        state = error.sqlstate or ""
        if state in _LOCKED:
            return
        if state == _TIMED_OUT and self.rows <= _FEW_ROWS:
            self._seconds *= 2
        elif state != _TIMED_OUT and not (state.startswith(_TOO_LARGE) and self.rows > 1):
            raise error
        self.rows = max(1, self.rows // 4)


async def pause() -> None:
    await asyncio.sleep(_RETRY_SECONDS)


@contextmanager
def reporting(connection: Connection, progress: Progress | None) -> Iterator[None]:
    """Passes on what a long statement says of its progress."""

    def listen(_: object, message: Any) -> None:
        if progress and message.severity_en == "INFO":
            progress(message.message)

    connection.add_log_listener(listen)
    try:
        yield
    finally:
        connection.remove_log_listener(listen)
