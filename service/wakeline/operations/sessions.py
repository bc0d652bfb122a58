"""The database as operations see it."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, event, exc, func, select
from sqlalchemy.ext.asyncio import AsyncEngine

from wakeline.database import driver_error
from wakeline.protocol import DuplicateKey, InvalidInput, Refusal, Unavailable

_ACTOR = "wakeline_actor"
_UNFIT_VALUES = ("22000", "22001", "22003", "22007", "22008", "22021", "22P02", "22P05")


class Sessions:
    """Settings are made for each transaction: behind a pooler, a session belongs to someone else."""

    def __init__(self, engine: AsyncEngine, max_query_seconds: float) -> None:
        self._engine = engine.execution_options()  # A view, so that the engine's other users are unaffected.
        self._timeout = str(round(max_query_seconds * 1000))
        event.listen(self._engine.sync_engine, "begin", self._prepare)

    def acting_as(self, actor: str) -> AsyncEngine:
        return self._engine.execution_options(**{_ACTOR: actor})

    def _prepare(self, connection: Connection) -> None:
        connection.execute(
            select(
                func.set_config("statement_timeout", self._timeout, True),
                func.set_config("wakeline.actor", connection.get_execution_options()[_ACTOR], True),
            )
        )


@contextmanager
def blaming_the_input() -> Iterator[None]:
    """What Postgres says of the values is left out, since the operation may have read them from any row."""
    try:
        yield
    except exc.TimeoutError as error:
        raise Unavailable(
            "Operations hold every connection of WAKELINE_POOL_SIZE. Try again shortly."
        ) from error
    except exc.DBAPIError as error:
        state = getattr(driver_error(error), "sqlstate", None) or ""
        if state == "23505":
            raise DuplicateKey("Another row already has this key or unique value.") from error
        if state.startswith("23"):
            raise Refusal("CONSTRAINT_VIOLATION", "The write would break a rule of the table.") from error
        if state in _UNFIT_VALUES:
            raise InvalidInput("A value is too long, out of range or malformed for its column.") from error
        raise
