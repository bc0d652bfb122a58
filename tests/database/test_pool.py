"""A connection goes back to the pool as it came, whenever its user gives up."""

import asyncio
import time

import pytest

from wakeline.database import Database


@pytest.mark.parametrize("cancellations", [1, 2])
@pytest.mark.parametrize("kind", ["autocommit", "snapshot", "transaction"])
async def test_a_cancelled_query_does_no_harm_to_the_next(database_url, sql, kind, cancellations):
    """G2. It is cancelled after each turn of the loop in turn, and again while it cleans up."""
    await sql.execute("create table notes ()")
    async with Database(database_url, pool_size=1) as database:
        for turns in range(40):
            began = asyncio.Event()

            async def query(text=f"select {turns} from notes", began=began):
                async with getattr(database, kind)() as connection:
                    began.set()
                    await connection.fetch(text)

            task = asyncio.create_task(query())
            await began.wait()
            for wait in (turns // 4, 1 + turns % 4)[:cancellations]:
                for _ in range(wait):
                    time.sleep(0.002)  # noqa: ASYNC251 (Postgres has then answered by the next turn.)
                    await asyncio.sleep(0)
                task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() or not task.exception()

            await sql.execute("insert into notes default values")
            async with database.snapshot() as connection:
                assert await connection.fetchval("select count(*) from notes") == turns + 1
