"""Requests that outlast the time that a stopping server gives them."""

import asyncio

import aiohttp
import pytest

from tests.support.administration import HOLD_THE_SEAL_LOCK, connected
from tests.support.wire import NDJSON, ndjson, until

MANIFEST = """
    authenticate: slow.py:note_arrival
    components:
      orders:
        entity: { table: orders }
        operations: slow.py
        exposition:
          /:
            anonymous: true
            /feed/:id: { GET: { endpoint: stream, io:output: true } }
            /slow: { POST: { endpoint: slow, io:output: true } }
            /slow-to-end: { POST: { endpoint: slow_to_end, io:output: true } }
"""
FEED = "/orders/feed/1"
FILES = {
    "slow.py": """
        import asyncio
        from collections.abc import AsyncIterator
        from pathlib import Path
        from uuid import uuid4

        from sqlalchemy import text

        from wakeline import Context, operation

        async def note_arrival(request):
            Path(f"{uuid4()}.underway").touch()

        @operation
        async def slow(context: Context) -> int:
            try:
                async with context.database.begin() as connection:
                    await connection.execute(text("insert into notes values (1)"))
                    Path("insert.underway").touch()
                    await asyncio.sleep(25)
            finally:
                await asyncio.sleep(0.5)
            return 1

        @operation
        async def slow_to_end() -> AsyncIterator[int]:
            try:
                yield 1
                await asyncio.sleep(25)
            finally:
                await asyncio.sleep(25)
    """
}


@pytest.mark.parametrize("workers", ["1", "2"])
async def test_they_are_told_to_try_again_and_leave_no_traceback(
    serve_process, sql, track, database_url, tmp_path, workers
):
    await sql.execute("create table orders (id int primary key); create table notes (id int)")
    await track("orders")
    server = await serve_process(MANIFEST, FILES, arguments=["--workers", workers])
    token = (await ndjson(await server.http.get(FEED, headers=NDJSON)))[-2]["chunk"]

    async with connected(database_url) as holder:
        stream = await server.http.post("/orders/slow-to-end", headers=NDJSON)
        await holder.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
        await sql.execute("insert into orders values (1)")
        asked = [
            asyncio.ensure_future(request)
            for request in (
                server.http.get(FEED),
                server.http.get(FEED, params=token | {"wait": 20}),
                server.http.post("/orders/slow"),
            )
        ]
        await until(lambda: len(list(tmp_path.rglob("*.underway"))) == 6)  # Five requests and an insert.
        assert await server.stop() == 0

    for response in await asyncio.gather(*asked):
        assert (response.status, "retry-after" in response.headers) == (503, True)
    with pytest.raises(aiohttp.ClientPayloadError):
        await stream.read()
    assert await sql.fetchval("select count(*) from notes") == 0
    assert "Traceback" not in server.log()
