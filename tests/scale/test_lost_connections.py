"""Connections to the primary that end badly, staged one at a time. The soak meets them by chance."""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, suppress

import asyncpg
import pytest

from tests.support.feeds import ORDERS, Copy, make_feed, summary
from tests.support.relay import Relay
from tests.support.wire import until
from wakeline import admin
from wakeline import changelog as log
from wakeline.database import Database
from wakeline.protocol import Unavailable


@pytest.fixture
async def network(database_url):
    async with Relay(database_url) as relay:
        yield relay


@pytest.fixture
async def database(network):
    """With one connection, so that a place in the pool that is not given back is missed at once."""
    async with Database(network.url, pool_size=1) as opened:
        yield opened


async def backend(database):
    async with database.transaction() as connection:
        return await connection.fetchval("select pg_backend_pid()")


async def test_a_farewell_that_comes_ahead_of_the_close_costs_one_503(database, network, sql):
    pid = await backend(database)
    network.passes_closes = False
    await sql.execute("select pg_terminate_backend($1)", pid)
    await until(lambda: network.closes_held)
    await sql.execute("select")  # Gives the driver a turn to read the farewell.

    with pytest.raises(Unavailable):
        await backend(database)

    assert await backend(database) != pid


async def test_a_primary_that_falls_silent_costs_one_503(database, network, monkeypatch):
    pid = await backend(database)
    network.flowing.clear()

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr("wakeline.database.pool._BEGIN_SECONDS", 0.1)
        async with asyncio.timeout(20):
            await backend(database)

    network.flowing.set()
    assert await backend(database) != pid


async def test_a_write_is_not_late_for_reusing_a_transaction_id_that_a_crash_took_back(
    clusters, connect, monkeypatch
):
    """G2. When one backend dies, Postgres recovers without a new start time, and snapshots can repeat."""
    monkeypatch.setattr("wakeline.changelog.upkeep._UPKEEP_SECONDS", 3600)
    cluster = clusters.new(autovacuum="off")
    await admin.migrate(cluster.url)
    sql = await connect(cluster.url)
    await sql.execute(ORDERS)

    async def recovered():
        with suppress(asyncpg.PostgresError, OSError):
            return sql.is_closed() and await connect(cluster.url)

    async with Database(cluster.url) as database, log.Changelog(database) as changelog:
        await admin.track(database, "orders")
        copy = Copy(make_feed(changelog))
        await copy.pull()
        writer = await sql.fetchval("select pid from pg_stat_activity where backend_type = 'walwriter'")
        os.kill(writer, signal.SIGSTOP)
        lost = await sql.fetchval("select pg_current_xact_id()")
        await copy.pull()
        os.kill(writer, signal.SIGKILL)
        await until(recovered)

        again = await connect(cluster.url)
        assert await again.fetchval("insert into orders values (1) returning pg_current_xact_id()") == lost
        assert summary(await copy.pull()) == ["1@1"]


async def test_a_server_that_freezes_while_it_seals_holds_up_the_others_only_for_a_while(
    database, database_url, sql
):
    await sql.execute(ORDERS)
    await admin.track(database, "orders")
    await sql.execute("insert into orders (id) values (1)")

    async with Database(database_url) as other, log.Changelog(other) as changelog, AsyncExitStack() as held:
        frozen = await held.enter_async_context(database.transaction())
        await frozen.execute("select wakeline.seal_step(array[id], 100) from wakeline.tables")
        await frozen.execute(  # The transaction's own limit, made short now that it has no more to say.
            "select set_config(name, (setting::int / 100)::text, true) from pg_settings"
            " where name = 'idle_in_transaction_session_timeout'"
        )

        assert summary(await Copy(make_feed(changelog)).pull()) == ["1@1"]
        with pytest.raises(Unavailable):
            await held.aclose()
