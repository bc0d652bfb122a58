"""The queries that this process sends to Postgres."""

import json
from contextlib import asynccontextmanager, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import asyncpg


@contextmanager
def recorded_queries():
    """A list of each one's text and arguments. `begin` and `commit` count too."""
    queries = []

    def recording(method):
        async def send(connection, query, *arguments, **options):
            queries.append((query, arguments))
            return await method(connection, query, *arguments, **options)

        return send

    names = ("execute", "fetch", "fetchrow", "fetchval", "copy_from_query")
    methods = {name: recording(getattr(asyncpg.Connection, name)) for name in names}
    with patch.multiple(asyncpg.Connection, **methods):
        yield queries


@asynccontextmanager
async def buffers_read(database):
    """Afterwards, `total` is how many buffers the statements that SQLAlchemy built touch, by EXPLAIN."""
    counted = SimpleNamespace(total=0)
    with recorded_queries() as queries:
        yield counted
    async with database.snapshot('"pg_class"') as connection:
        for text, arguments in queries:
            if text.startswith(("WITH", "SELECT")):
                plan = await connection.fetchval(
                    f"explain (analyze, buffers, timing off, format json) {text}", *arguments
                )
                root = json.loads(plan)[0]["Plan"]
                counted.total += root["Shared Hit Blocks"] + root["Shared Read Blocks"]
