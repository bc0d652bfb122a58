"""Unsealed writes to one entity are sealed in the order in which they were made (G1, G7)."""

import asyncio

import pytest

from tests.support.administration import connected, psql
from tests.support.feeds import ORDERS
from tests.support.postgres import run_tool
from tests.support.server import environment
from wakeline.admin import migrate, track
from wakeline.database import Database

HISTORY = "select array_agg((image ->> 'total')::int order by version) from wakeline.changes"
FAR_AHEAD = 10**15


def writes(*totals):
    return "".join(f"update orders set total = {total};\n" for total in totals)


async def sealed_history(url):
    async with Database(url) as database, connected(url) as sql:
        await track(database, "orders")
        return await sql.fetchval(HISTORY)


@pytest.fixture
async def one_order(orders, database_url):
    psql(database_url, "insert into orders (id) values (1)")
    await sealed_history(database_url)


@pytest.mark.parametrize("count", [3, 30], ids=["one step", "a backlog"])
async def test_a_clock_that_goes_back_changes_nothing(small_steps, one_order, database_url, count):
    psql(database_url, writes(*range(1, count)) + "update wakeline.inbox set at = now() - (at - now())")
    assert await sealed_history(database_url) == list(range(count))


async def test_an_older_transaction_that_writes_last_comes_last(one_order, database_url, connect):
    older = await connect()
    await older.execute("begin; select pg_current_xact_id()")
    psql(database_url, writes(1))
    await older.execute(writes(2) + "commit")
    assert await sealed_history(database_url) == [0, 1, 2]


@pytest.mark.parametrize("shift", [FAR_AHEAD, 0])
async def test_writes_after_a_restore_follow_those_that_the_dump_brought(
    small_steps, one_order, database_url, empty_url, shift
):
    """The log of the cluster that was dumped may have been further on."""
    psql(database_url, writes(*range(1, 9)) + f"update wakeline.inbox set seq = seq + {shift}")
    psql(empty_url, run_tool("pg_dump", "--no-owner", database_url))
    psql(empty_url, writes(9, 10))
    assert await sealed_history(empty_url) == list(range(11))


@pytest.mark.parametrize("sequence", [1000, FAR_AHEAD], ids=["behind the log", "ahead of the log"])
async def test_writes_after_an_upgrade_follow_those_that_release_0_2_left_unsealed(
    small_steps, release_0_2, empty_url, sequence
):
    psql(empty_url, f"{ORDERS}; insert into orders (id) values (1)")
    for command in (["migrate"], ["track", "orders"]):
        old = await asyncio.create_subprocess_exec(
            *release_0_2, *command, env=environment(database_url=empty_url)
        )
        assert await old.wait() == 0
    psql(empty_url, f"select setval('wakeline.inbox_seq_seq', {sequence});" + writes(*range(1, 9)))
    await migrate(empty_url)
    assert psql(empty_url, "select tgname, tgtype from pg_trigger where not tgisinternal") == "wakeline|29\n"
    psql(empty_url, writes(9, 10))
    assert await sealed_history(empty_url) == list(range(11))
