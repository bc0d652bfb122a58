"""Reads from a real streaming standby."""

import asyncio
import random
import tempfile
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import pytest

from tests.scale.project import FEED, FILES, MANIFEST, read
from tests.support.database import create_database, drop_database
from tests.support.postgres import Clusters, run_tool
from tests.support.relay import Relay
from tests.support.timers import LONG, long_timers
from tests.support.wire import NDJSON, ndjson, until
from wakeline import admin
from wakeline import changelog as log

pytestmark = pytest.mark.usefixtures("orders")


@pytest.fixture(scope="module")
def pair():
    with tempfile.TemporaryDirectory() as folder:
        clusters = Clusters(Path(folder))
        try:
            primary = clusters.new()
            run_tool("psql", primary.url, "-c", "create database migrated")
            run_tool("psql", primary.url.removesuffix("postgres") + "migrated", input=admin.migration_sql())
            # With no delay, a read that is in the way of replay is cancelled at once.
            yield clusters, primary, clusters.backup(primary, standby=True, max_standby_streaming_delay="0")
        finally:
            clusters.close()


@pytest.fixture
def database_url(pair):
    url = create_database(pair[1].url, "migrated")
    yield url
    drop_database(pair[1].url, url)


class Standby:
    def __init__(self, url, primary, connection):
        self.url = url
        self.sql = connection
        self._primary = primary

    async def catch_up(self):
        await self.sql.execute("select pg_wal_replay_resume()")
        # A commit of its own flushes whatever was written before it.
        await self._primary.execute("select pg_logical_emit_message(true, '', '')")
        goal = await self._primary.fetchval("select pg_current_wal_flush_lsn()")
        await until(lambda: self.sql.fetchval("select pg_last_wal_replay_lsn() >= $1", goal))

    async def pause(self):
        await self.catch_up()
        await self.sql.execute("select pg_wal_replay_pause()")
        await until(lambda: self.sql.fetchval("select pg_get_wal_replay_pause_state() = 'paused'"))

    @asynccontextmanager
    async def alone(self):
        """Inside, a read of rows or changes that goes to the primary fails, because they are locked."""
        await self.pause()
        async with self._primary.transaction():
            await self._primary.execute("lock table orders, wakeline.changes")
            yield
        await self.catch_up()


@pytest.fixture
async def standby(pair, database_url, orders, sql, connect):
    _, _, cluster = pair
    if not cluster.running:
        cluster.start()
    standby = Standby(cluster.url, sql, await connect(cluster.url))
    await standby.catch_up()
    standby.url = cluster.url.removesuffix("postgres") + database_url.rpartition("/")[2]
    return standby


@pytest.fixture
async def server(serve, standby):
    return await serve(MANIFEST, FILES, standby_url=standby.url)


@pytest.fixture
async def http(server):
    return server.http


@pytest.fixture
def write(sql, changelog):
    """Commits a statement and seals it, which every server does within a second anyway."""

    async def commit(statement):
        await sql.execute(statement)
        await changelog.cut(["orders"])

    return commit


async def test_windows_and_changes_are_read_from_the_standby(http, standby, write):
    async with standby.alone():
        first, token = await read(http, limit=2)
        second, token = await read(http, token=token)
    await write("update orders set total = 1 where id = 1; delete from orders where id = 2")
    async with standby.alone():
        changes, _ = await read(http, token=token)

    assert (first, second, sorted(changes)) == (["1@1", "2@1"], ["3@1"], ["-2", "1@2"])


async def test_a_standby_that_lags_makes_no_reply_late(http, standby, sql):
    """G2"""
    _, token = await read(http)
    await standby.pause()

    await sql.execute("update orders set total = 1 where id = 1")

    assert (await read(http, token=token))[0] == ["1@2"]
    assert (await read(http))[0] == ["1@2", "2@1", "3@1"]


async def test_a_token_newer_than_the_standby_is_answered_from_the_primary(http, standby, sql, serve):
    """G9"""
    await standby.pause()
    await sql.execute("insert into orders (id) values (4)")
    other = await serve(MANIFEST, FILES)
    _, in_windows = await read(other.http, limit=2)
    _, in_changes = await read(other.http)
    await sql.execute("delete from orders where id = 1")

    assert (await read(http, token=in_windows))[0] == ["3@1", "4@1"]
    assert (await read(http, token=in_changes))[0] == ["-1"]


async def test_a_waiting_client_wakes_while_replay_is_paused(server, standby, sql):
    _, token = await read(server.http)
    await standby.pause()
    waiting = asyncio.create_task(read(server.http, token=token, wait=60))
    await until(lambda: server.service.runtime.changelog.waiting)

    await sql.execute("insert into orders (id) values (4)")

    assert (await waiting)[0] == ["4@1"]


async def test_a_write_that_the_standby_holds_unsealed_has_its_right_version(http, standby, sql):
    """G7"""
    await sql.execute("update orders set total = 1 where id = 1")
    await standby.pause()

    assert (await read(http))[0] == ["1@2", "2@1", "3@1"]


async def test_a_token_that_the_primary_has_pruned_is_refused_though_the_standby_lags(
    http, standby, write, database
):
    """G8"""
    _, token = await read(http)
    await write("delete from orders where id = 1")
    await standby.pause()

    await log.prune(database, (await log.tracked_tables(database))[0], timedelta(0))

    assert (await http.get(FEED, params={"token": token})).status == 410


async def test_a_column_that_changes_its_type_is_followed_on_the_standby(http, standby, write, monkeypatch):
    monkeypatch.setattr("wakeline.feeds.snapshots._STANDBY_REST_SECONDS", 0)

    async def first_total():
        return (await ndjson(await http.get(FEED, headers=NDJSON)))[0]["chunk"]["entry"]["total"]

    async with standby.alone():
        assert await first_total() == 0

    for type, value in (("smallint", 0), ("text", "0"), ("varchar(9)", "0")):
        await write(f"alter table orders alter total type {type}")
        assert await first_total() == value
        async with standby.alone():
            assert await first_total() == value


async def test_a_standby_that_goes_down_costs_no_error_and_is_used_again(
    pair, http, standby, write, connect, monkeypatch
):
    monkeypatch.setattr("wakeline.feeds.snapshots._STANDBY_REST_SECONDS", 0.2)
    clusters, _, cluster = pair
    async with standby.alone():
        _, token = await read(http)
    await asyncio.to_thread(clusters.crash, cluster)
    await write("delete from orders where id = 1")

    assert (await read(http, token=token))[0] == ["-1"]
    assert (await http.get("/ready")).status == 200

    await asyncio.to_thread(cluster.start)
    standby.sql = await connect(cluster.url)

    async def is_used():
        assert (await read(http, token=token))[0] == ["-1"]
        await asyncio.sleep(0.1)
        return await standby.sql.fetchval(
            "select true from pg_stat_activity where application_name = 'wakeline'"
        )

    await until(is_used)


async def test_a_standby_that_falls_silent_holds_no_reply_for_good(serve, standby, monkeypatch):
    """Its machine is gone, and nothing has closed the connections to it."""
    monkeypatch.setattr("wakeline.changelog.upkeep._UPKEEP_SECONDS", 3600)  # It would set timers too.
    async with Relay(standby.url) as network:
        server = await serve(MANIFEST, FILES, standby_url=network.url)
        async with standby.alone():
            await read(server.http)
        network.flowing.clear()
        monkeypatch.setattr("wakeline.database.pool._BEGIN_SECONDS", LONG)

        with long_timers() as timers:
            reading = asyncio.create_task(read(server.http))
            await timers.until_set(1)
            timers.let_pass(LONG)
        assert (await reading)[0] == ["1@1", "2@1", "3@1"]


async def test_copies_are_whole_and_current_while_replay_stops_and_starts(http, standby, sql):
    """G1 to G3, G7. Every transaction keeps the sum of the totals at 0."""
    chance = random.Random(1)
    await sql.execute("insert into orders (id) select generate_series(4, 12)")
    copies = {limit: ({}, None) for limit in (1, 3, 100)}

    async def catch_up(limit):
        entries, token = copies[limit]
        while True:
            query = {"limit": limit} | ({"token": token} if token else {})
            response = await http.get(FEED, params=query, headers=NDJSON)
            assert response.status == 200
            *parts, last = [line["chunk"] for line in (await ndjson(response))[:-1]]
            token = last["token"]
            for entry in (part["entry"] for part in parts):
                assert entry["VERSION"] >= entries.get(entry["id"], entry)["VERSION"]
                entries[entry["id"]] = entry
            if response.headers["wakeline-phase"] == "changes" and len(parts) < limit:
                copies[limit] = entries, token
                return {int(id): entry["total"] for id, entry in entries.items()}

    async def transfer():
        for _ in range(3):
            await sql.execute(
                "update orders set total = total + case id when $1 then 5 else -5 end where id in ($1, $2)",
                *chance.sample(range(1, 13), 2),
            )

    for _ in range(15):
        *racing, _ = await asyncio.gather(*map(catch_up, copies), transfer())
        assert [sum(totals.values()) for totals in racing] == [0, 0, 0]
        await chance.choice([standby.pause, standby.catch_up, transfer])()
        expected = dict(await sql.fetch("select id, total from orders"))
        assert await asyncio.gather(*map(catch_up, copies)) == [expected] * 3
