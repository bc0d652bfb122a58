"""Backups, dumps and failovers on real clusters (G8, G9)."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.support.administration import THREE, connected, equal, psql, until_true
from tests.support.feeds import ORDERS, Copy, make_feed, summary
from tests.support.postgres import run_tool
from wakeline.admin import migrate, track, verify
from wakeline.changelog import Changelog, tracked_tables
from wakeline.database import Database
from wakeline.protocol import SetupError, TokenExpired, Unavailable

PAST_EVERY_TOKEN = "".join(f"insert into orders (id) values ({id});" for id in range(100, 120))


@asynccontextmanager
async def served(url):
    async with Database(url) as database, Changelog(database) as changelog:
        yield make_feed(changelog)


async def install(url):
    await migrate(url)
    psql(url, f"{ORDERS}; {THREE}")
    async with Database(url) as database:
        await track(database, "orders")


async def caught_up(feed):
    copy = Copy(feed)
    await copy.pull()
    return copy


async def after_the_outage(feed):
    """A pooled connection may not yet know that its server is gone."""
    for _ in range(20):
        try:
            return await caught_up(feed)
        except Unavailable:
            continue
    raise AssertionError("The feed did not come back.")


async def test_a_restored_backup_refuses_the_tokens_that_it_lost_and_keeps_the_others(clusters):
    cluster = clusters.new()
    await install(cluster.url)
    async with served(cluster.url) as feed:
        older = await caught_up(feed)
        backup = clusters.backup(cluster)
        psql(cluster.url, "update orders set total = 0 where id = 1")
        newer, halfway = await caught_up(feed), Copy(feed, limit=1)
        await halfway.poll()

        clusters.restore(cluster, backup)
        await after_the_outage(feed)
        # Behind the token's position, exactly at it, and past it.
        for writes in ("", "update orders set total = 1 where id = 2", PAST_EVERY_TOKEN):
            psql(cluster.url, writes)
            for copy in (newer, halfway):
                with pytest.raises(TokenExpired, match="another history"):
                    await copy.poll()

        assert len(await older.pull()) == 21
        assert not await newer.recover()
        async with connected(cluster.url) as sql:
            assert await equal(older, sql) and await equal(newer, sql)


async def test_a_promoted_standby_refuses_only_the_tokens_whose_commits_it_never_got(clusters):
    primary = clusters.new()
    await install(primary.url)
    standby = clusters.backup(primary, standby=True)
    standby.start()
    async with served(primary.url) as feed:
        psql(primary.url, "update orders set total = 0 where id = 1")
        replicated = await caught_up(feed)
        psql(primary.url, "delete from orders where id = 2")
        written = psql(primary.url, "select pg_current_wal_lsn()").strip()
        async with connected(standby.url) as sql:
            await until_true(sql, "select pg_last_wal_replay_lsn() >= $1::text::pg_lsn", written)
        standby.stop()
        psql(primary.url, "update orders set total = 0 where id = 3")
        ahead = await caught_up(feed)
    clusters.crash(primary)
    standby.start()
    psql(standby.url, f"select pg_promote(); {PAST_EVERY_TOKEN}")

    async with served(standby.url) as feed, connected(standby.url) as sql:
        replicated.feed = ahead.feed = feed
        assert summary(await replicated.pull())[:2] == ["-2", "100@1"]
        assert not await ahead.recover()
        assert await equal(replicated, sql) and await equal(ahead, sql)


async def test_a_dump_into_a_new_cluster_keeps_its_tokens_and_its_unsealed_changes(
    database_url, database, sql, clusters
):
    await sql.execute(f"{ORDERS}; alter table orders drop customer; {THREE}")
    await track(database, "orders")
    async with served(database_url) as feed:
        copy = await caught_up(feed)
    for total in (1, 2):
        await sql.execute("update orders set total = $1 where id = 1", total)
    await sql.execute("delete from orders where id = 2")
    dump = run_tool("pg_dump", "--no-owner", database_url)
    url = clusters.new().url
    psql(url, dump)
    assert psql(url, "select count(*) from wakeline.inbox") == "3\n"
    # A new cluster hands out transaction ids again. Here a write draws that of the oldest unsealed one.
    psql(
        url,
        "update orders set total = 0 where id = 3;"
        "update wakeline.inbox set xid = (select xid from wakeline.inbox order by seq limit 1)"
        " where after ->> 'id' = '3'",
    )

    async with served(url) as copy.feed, connected(url) as restored:
        assert sorted(summary(await copy.pull())) == ["-2", "1@3", "3@2"]
        await restored.execute("insert into orders (id) values (2)")
        assert summary(await copy.pull()) == ["2@3"]
        assert await equal(copy, restored)


async def test_an_older_dump_restored_under_a_running_server_is_another_history(empty_url, tmp_path):
    await install(empty_url)
    async with served(empty_url) as feed, connected(empty_url) as sql:
        older = await caught_up(feed)
        run_tool("pg_dump", "--format=custom", "--file", tmp_path / "dump", empty_url)
        await sql.execute("delete from orders where id = 1")
        newer = await caught_up(feed)

        # The server's upkeep locks this table first. Dropping the others before it could deadlock.
        await sql.execute("lock table wakeline.tables; drop table orders; drop schema wakeline cascade")
        for section, complaint in {
            "pre-data": "migrate",
            "data": "not tracked",
            "post-data": "partly restored",
        }.items():
            with pytest.raises(SetupError, match=complaint):
                await older.poll()
            # In a thread, since it may wait for a lock that the server, on this event loop, has to give up.
            await asyncio.to_thread(
                run_tool, "pg_restore", "--section", section, "--dbname", empty_url, tmp_path / "dump"
            )

        assert await older.pull() == []
        psql(empty_url, PAST_EVERY_TOKEN)
        assert not await newer.recover()
        assert await older.recover()
        assert await equal(older, sql) and await equal(newer, sql)


@pytest.mark.parametrize("looked_at_midway", [False, True])
async def test_one_restored_table_converges_by_its_differences(
    orders, sql, copy_of, database, database_url, tmp_path, looked_at_midway
):
    await sql.execute(THREE)
    run_tool("pg_dump", "--format=custom", "--table=orders", "--file", tmp_path / "dump", database_url)
    await sql.execute("delete from orders where id = 1; insert into orders (id) values (4)")
    copy = copy_of()
    await copy.pull()

    script = run_tool("pg_restore", "--clean", "--file=-", tmp_path / "dump")
    rows, create, trigger = script.partition("CREATE TRIGGER")
    await asyncio.to_thread(psql, database_url, rows)
    sent = await copy.pull() if looked_at_midway else []
    await asyncio.to_thread(psql, database_url, create + trigger.partition("\\unrestrict")[0])
    await sql.execute("update orders set total = 0 where id = 2")

    assert sorted(summary(sent + await copy.pull())) == ["-4", "1@3", "2@2"]
    assert await equal(copy, sql)
    assert await sql.fetchval("select count(*) from pg_trigger where tgrelid = 'orders'::regclass") == 1
    assert (await verify(database, *await tracked_tables(database))).entities == 0
