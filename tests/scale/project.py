"""One small service that uses every kind of route, to be put behind other things."""

from tests.support.feeds import summary
from tests.support.wire import NDJSON, ndjson

TABLE = """
    create type stage as enum ('pending', 'shipped', 'cancelled');
    create table orders (
        id integer primary key, status stage not null default 'pending', total integer not null default 0
    )
"""
FEED = "/orders/feed"
MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        operations: operations.py
        exposition:
          /:
            anonymous: true
            POST: { endpoint: create, io:input: [id, status, total], io:output: true }
            /feed:
              GET:
                endpoint: stream
                io:output: true
                query: { criteria: status!=cancelled;, limit: { value: 100, range: [1, 5000] } }
            /imports:
              POST: { endpoint: import, io:input: [id, status, total], io:output: true }
            /shipments:
              POST: { endpoint: shipments, io:output: true }
            /lengths:
              POST: { endpoint: lengths, io:output: true, map:stream: source }
            /tallies:
              POST: { endpoint: locate, io:output: true }
              /:instance:
                POST: { endpoint: tally, io:output: true, map:instance: instance }
            /:id:
              GET: { endpoint: get, io:output: true }
              PATCH: { endpoint: update, io:input: [status, total], io:output: true }
              DELETE: { endpoint: delete }
              /history:
                GET: { endpoint: history, io:output: true }
"""
FILES = {
    "operations.py": """
        import asyncio
        import itertools
        import os
        from collections.abc import AsyncIterator

        from sqlalchemy import text

        from wakeline import Context, Upload, operation

        calls = itertools.count(1)

        @operation
        async def shipments(ids: list[int], context: Context) -> AsyncIterator[dict]:
            "Yields each order once it has been shipped, so a test decides when."
            shipped = text("select true from orders where id = :id and status = 'shipped'")
            for id in ids:
                while True:
                    async with context.database.connect() as connection:
                        if await connection.scalar(shipped, {"id": id}):
                            break
                    await asyncio.sleep(0.01)
                yield {"shipped": id}

        @operation(stream="source")
        async def lengths(source: Upload) -> AsyncIterator[dict]:
            async for piece in source.stream:
                yield {"bytes": len(piece)}

        @operation
        async def locate(context: Context) -> dict:
            return {"instance": context.instance, "pid": os.getpid()}

        @operation(stateful=True)
        async def tally(context: Context) -> dict:
            return {"instance": context.instance, "calls": next(calls)}
    """
}


async def read(http, path=FEED, **query):
    """One reply of a feed, as its parts in brief and its token. `1@2` is an entry, and `-1` a removal."""
    response = await http.get(path, params={name: v for name, v in query.items() if v}, headers=NDJSON)
    assert response.status == 200, await response.text()
    *lines, end = await ndjson(response)
    assert end == {"done": True}
    *parts, last = (line["chunk"] for line in lines)
    return summary(parts), last["token"]
