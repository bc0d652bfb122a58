"""Tables that come from another database, and a Postgres that lacks a function."""

from tests.support.administration import THREE, connected, equal, psql, until_true
from tests.support.database import create_database
from tests.support.feeds import ORDERS, Copy, make_feed, selected, summary
from tests.support.postgres import run_tool
from wakeline.admin import migrate, track, verify
from wakeline.changelog import Changelog, forget, tracked_tables
from wakeline.database import Database

SECRETS = """
    select (select count(*) from wakeline.changes c where c::text like '%secret%')
        + (select count(*) from wakeline.inbox i where i::text like '%secret%')
"""


async def replicating(clusters, published):
    """The URLs of a publisher with tracked orders, and of an empty database."""
    source, target = clusters.new(wal_level="logical").url, clusters.new().url
    await migrate(source)
    psql(source, f"{ORDERS}; {THREE}; select wakeline.track('orders'); create publication p for {published}")
    return source, target


async def test_what_was_forgotten_stays_forgotten_after_a_cut_over_to_a_subscriber(clusters):
    """G9"""
    source, target = await replicating(clusters, "all tables")
    psql(target, run_tool("pg_dump", "--schema-only", "--no-publications", source))
    psql(target, f"create subscription s connection '{source}' publication p")
    async with Database(source) as database, Changelog(database) as changelog:
        copy = Copy(make_feed(changelog))
        await copy.pull()
        psql(
            source,
            "update orders set status = 'secret' where id = 1; update orders set status = '' where id = 1",
        )
        await forget(database, "orders", "1")
    psql(source, "update orders set total = 0 where id = 2; update orders set total = 1 where id = 2")

    async with connected(target) as sql:
        await until_true(sql, "select bool_and(srsubstate = 'r') from pg_subscription_rel")
        await until_true(sql, "select exists (select from orders where total = 1)")
        await sql.execute("drop subscription s")
        assert await sql.fetchval(SECRETS) == 0
        async with Database(target) as database, Changelog(database) as changelog:
            copy.feed = make_feed(changelog)
            assert summary(await copy.pull()) == ["1@3", "2@3"]
            await sql.execute("update orders set total = 2 where id = 2")
            assert summary(await copy.pull()) == ["2@4"]
            assert await equal(copy, sql)
        assert await sql.fetchval(SECRETS) == 0


async def test_a_subscriber_with_a_changelog_of_its_own_captures_each_replicated_write_once(clusters):
    """G1"""
    source, target = await replicating(clusters, "table orders")
    await migrate(target)
    psql(target, f"{ORDERS}; select wakeline.track('orders')")
    psql(target, f"create subscription s connection '{source}' publication p")
    async with connected(target) as sql:
        await until_true(sql, "select bool_and(srsubstate = 'r') from pg_subscription_rel")
        psql(source, "insert into orders (id) values (4); delete from orders where id = 1")
        await until_true(sql, "select min(id) = 2 from orders")
        assert await selected(sql, "select short_id from wakeline.inbox") == [(id,) for id in "11234"]


async def test_a_table_that_was_restored_with_the_trigger_of_another_changelog_is_tracked(
    sql, database, database_url, empty_url, wakeline
):
    await sql.execute(f"create table other (id int primary key); {ORDERS}; {THREE}")
    await track(database, "other"), await track(database, "orders")
    await migrate(empty_url)
    psql(empty_url, run_tool("pg_dump", "--no-owner", "--table=orders", database_url))
    psql(empty_url, "update orders set total = 0")

    assert await wakeline("track", "orders", url=empty_url) == "orders is tracked, with 3 rows copied.\n"
    psql(empty_url, "insert into orders (id) values (4)")
    assert psql(empty_url, "select table_id, short_id from wakeline.inbox") == "1|4\n"


async def test_it_serves_where_positions_in_the_log_cannot_be_read(clusters):
    """As is reported of Aurora."""
    url = create_database(clusters.new().url)
    await migrate(url)
    psql(
        url,
        f"""{ORDERS}; {THREE}; select wakeline.track('orders');
        update pg_proc set prolang = (select oid from pg_language where lanname = 'sql'), prosrc = 'refused'
        where proname ~ '_wal_.*lsn'""",
    )
    async with Database(url) as database, Changelog(database) as changelog:
        copy = Copy(make_feed(changelog))
        assert len(await copy.pull()) == 3
        psql(url, "update orders set total = 1 where id = 1; update orders set total = 2 where id = 1")
        assert summary(await copy.pull()) == ["1@3"] and copy.entries["1"]["total"] == "2"
        assert (await verify(database, *await tracked_tables(database))).entities == 0
