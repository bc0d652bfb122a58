"""The database as operations see it."""

from sqlalchemy import Connection, event, func, select
from sqlalchemy.ext.asyncio import AsyncEngine

_ACTOR = "wakeline_actor"


class Engines:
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
