"""Several tables at one instant, and many tables under one watch (G12)."""

import asyncio
import random

import pytest

from tests.support.queries import recorded_queries
from tests.support.wire import until
from wakeline.changelog import Changelog
from wakeline.database import Database

SUM_AT = """
    select sum((image ->> 'n')::int) from (
        select distinct on (entity) image from wakeline.changes where table_id = $1 and position <= $2
        order by entity, version desc
    ) last
"""


async def tracked(sql, names):
    for name in names:
        await sql.execute(
            f"create table {name} (id int primary key, n int);"
            f"insert into {name} select generate_series(1, 8), 0; select wakeline.track('{name}')"
        )


@pytest.mark.usefixtures("upkeep")
async def test_no_cut_is_torn_while_writers_and_another_server_are_at_work(
    small_steps, sql, connect, changelog, database_url
):
    """Each transaction moves an amount from one table to the other. Some are larger than a step."""
    await tracked(sql, "ab")

    async def write(seed):
        writer, chance = await connect(), random.Random(seed)
        while len(both) < 25:
            rows = "true" if chance.random() < 0.05 else f"id = {chance.randint(1, 8)}"
            await writer.execute(
                f"select from a where {rows} order by id for update; update a set n = n + 1 where {rows};"
                f"select pg_sleep({chance.random() / 100}); update b set n = n - 1 where {rows}"
            )
            await asyncio.sleep(0.02)

    async def cuts(of, tables, seen):
        while len(both) < 25:
            seen.add(await of.cut(tables, patient=True))

    both = set()
    async with Database(database_url) as database, Changelog(database) as other:
        await asyncio.gather(cuts(changelog, "ab", both), cuts(other, "a", set()), *map(write, range(2)))
    for cut in both:
        assert sum([await sql.fetchval(SUM_AT, head.table.id, head.seal.position) for head in cut.heads]) == 0


async def test_clients_that_wait_on_many_tables_share_one_repeated_query(sql, changelog):
    names = [f"t{n}" for n in range(12)]
    await tracked(sql, names)
    known = [await changelog.cut([name]) for name in names]
    waits = [asyncio.create_task(changelog.next_cut(cut, 60, None)) for cut in known]
    await until(lambda: changelog.waiting == len(names))

    with recorded_queries() as queries:
        await sql.execute("update t3 set n = 1")
        done, waiting = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waiting:
        wait.cancel()
    assert done == {waits[3]}
    asked = {id for query, arguments in queries if "table_state" in query for id in arguments[0]}
    assert asked == {known[3].heads[0].table.id}
