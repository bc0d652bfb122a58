"""No value, transaction or backlog stops sealing, or takes the server with it (G3, G4)."""

import asyncio
from itertools import pairwise

import pytest

from tests.support.administration import HOLD_THE_SEAL_LOCK, THREE, equal, until_blocked
from tests.support.feeds import ORDERS, Copy, make_feed, selected, summary
from wakeline.admin import check_ready, migrate, rebuild, repair, track, verify
from wakeline.changelog import Changelog, tracked_tables
from wakeline.database import Database
from wakeline.protocol import SetupError, Unavailable

STEP = "select work from wakeline.tables t, wakeline.seal_step(array[t.id], 5)"
COUNTS = (
    "select (select count(*) from wakeline.inbox), count(*), (select wakeline.head(id) from wakeline.tables)"
)
HUGE_AS_TEXT = "(select jsonb_agg(1e131071) from generate_series(1, 8300))"


async def drift(database):
    return [(await verify(database, table)).entities for table in await tracked_tables(database)]


async def test_a_large_transaction_is_staged_in_steps_and_seen_whole(orders, sql, database, copy_of):
    await sql.execute("insert into orders (id) select generate_series(1, 30); update orders set total = id")
    async with sql.transaction():  # Keeps the server's own sealing out.
        counts = []
        while await sql.fetchval(STEP) != "sealed":
            counts.append(tuple(await sql.fetchrow(f"{COUNTS} from wakeline.changes")))
    assert {head for _, _, head in counts} == {0}
    assert max(later[1] - earlier[1] for earlier, later in pairwise(counts)) <= 5
    assert summary(await copy_of().pull()) == [f"{id}@1" for id in range(1, 31)]
    assert await drift(database) == [0]


async def test_steps_that_were_taken_are_kept_when_the_server_or_postgres_stops(clusters, connect):
    cluster = clusters.new()
    await migrate(cluster.url)
    sql = await connect(cluster.url)
    await sql.execute(f"{ORDERS}; insert into orders (id) select generate_series(1, 20)")
    await sql.execute("select wakeline.track('orders')")
    await sql.execute("select wakeline.note_migration(1)")
    for stage, write in (("comparing", "select"), ("backlog", "update orders set total = 1")):
        await sql.execute(write)
        assert [await sql.fetchval(STEP) for _ in range(3)] == [stage] * 3
        done = await selected(sql, "select position, xmin::text from wakeline.changes")
        clusters.crash(cluster)
        cluster.start()
        sql = await connect(cluster.url)
        async with Database(cluster.url) as database:
            assert await drift(database) == [0]
        assert set(done) < set(await selected(sql, "select position, xmin::text from wakeline.changes"))
    assert await selected(sql, "select version, count(*) from wakeline.changes group by 1") == [
        (1, 20),
        (2, 20),
    ]


async def test_a_backlog_keeps_the_order_of_its_transactions(small_steps, orders, sql, connect, copy_of):
    """G6. The transaction with the lowest id is the last to write."""
    copy, sealer, early = copy_of(), await connect(), await connect()
    await copy.pull()
    await sealer.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
    await early.execute("begin; select pg_current_xact_id()")
    for id in range(60, 0, -1):
        await sql.execute("insert into orders (id) values ($1)", id)
    await early.execute("update orders set total = 1 where id = 60; commit")
    await sealer.execute("commit")
    assert summary(await copy.pull()) == [*(f"{id}@1" for id in range(59, 0, -1)), "60@2"]


@pytest.mark.parametrize(
    "write",
    [
        "update orders set id = -id; update orders set id = -id where id < -10",
        "update orders set total = 1; update orders set total = 0 where id > 10",
        "delete from orders; insert into orders (id, placed_at) select generate_series(10, 40), null",
        "alter table orders rename id to k; update orders set total = 1; alter table orders rename k to id",
    ],
)
async def test_a_large_transaction_nets_out_across_its_steps(
    small_steps, orders, sql, copy_of, database, write
):
    """G7"""
    await sql.execute("insert into orders (id) select generate_series(1, 30)")
    copy = copy_of()
    await copy.pull()
    before = dict(copy.entries)
    await sql.execute(write)
    sent = [part["entry"] for part in await copy.pull() if "entry" in part]
    assert await equal(copy, sql)
    assert await drift(database) == [0]
    assert await sql.fetchval("select max(version) from wakeline.changes") == 2
    assert all({**entry, "VERSION": 1} != before.get(entry["id"]) for entry in sent)


async def test_ids_that_begin_alike_for_longer_than_the_inbox_indexes_are_told_apart(
    small_steps, sql, track, copy_of
):
    await sql.execute("create table t (id text primary key, n int)")
    await track("t")
    await sql.execute("insert into t select repeat('x', 300) || g, 0 from generate_series(10, 29) g")
    await sql.execute("update t set n = 1 where id like '%10'")
    versions = "select wakeline.version_of(o.id, t.id) from wakeline.tables o, t where t.id ~ '1[01]$'"
    assert await selected(sql, versions) == [(1,), (2,)]
    assert [part["entry"]["VERSION"] for part in await copy_of("t").pull()] == [2, *[1] * 19]


async def test_a_value_too_long_to_write_out_stops_no_seal(sql, track, copy_of, database, changelog):
    await sql.execute("create table t (id int primary key, n numeric, doc jsonb)")
    await sql.execute(f"insert into t values (1, 1.0, {HUGE_AS_TEXT})")
    await track("t")
    copy = copy_of("t", output=("id", "n", "VERSION"))
    await copy.pull()
    for write, sent in {
        "update t set n = n": [],
        "update t set n = 2; update t set n = 1.00": ["1@2"],
        "delete from t": ["-1"],
    }.items():
        await sql.execute(write)
        await changelog.cut(["t"], patient=True)
        assert summary(await copy.pull()) == sent
        assert await drift(database) == [0]


async def test_a_value_too_large_to_store_stops_only_the_feeds_that_show_it(
    sql, track, copy_of, database, changelog
):
    methods = await sql.fetchval("select enumvals from pg_settings where name = 'default_toast_compression'")
    quickest = "lz4" if "lz4" in methods else "pglz"
    await sql.execute(f"create table t (id int primary key, n int, doc text compression {quickest})")
    await track("t")
    narrow, wide = copy_of("t", output=("id", "n", "VERSION")), copy_of("t")
    await narrow.pull(), await wide.pull()
    await sql.execute("insert into t values (1, 1, repeat(repeat('x', 1000), 269000))")
    await changelog.cut(["t"], patient=True)  # On a slow machine this takes longer than a request waits.

    assert summary(await narrow.pull()) == ["1@1"]
    with pytest.raises(Unavailable, match=r"entity 1 .* doc"):
        await wide.pull()
    with pytest.raises(SetupError, match="250 MB"):
        await rebuild(database, "t", "again")
    await sql.execute("update t set doc = 'small'")
    await changelog.cut(["t"], patient=True)
    assert await wide.pull() == [{"entry": {"id": "1", "n": 1, "doc": "small", "VERSION": 2}}]


async def test_wide_rows_that_are_written_twice_need_no_temporary_file(
    sql, connect, superuser_url, database_url
):
    administrator, role = await connect(superuser_url), await sql.fetchval("select current_user")
    await sql.execute(
        "create table t (id int primary key, n int, doc text);"
        "insert into t select g, 0, repeat(md5(g::text), 3200) from generate_series(1, 300) g"
    )
    await administrator.execute(f"alter role {role} set temp_file_limit = 0")
    try:
        async with Database(database_url) as database, Changelog(database) as changelog:
            await track(database, "t")
            copy = Copy(make_feed(changelog, "t", output=("id", "n")))
            await copy.pull()
            await sql.execute("update t set n = 1; update t set n = 2")
            await copy.pull()
            assert {n for (n,) in copy.rows("n")} == {2}
            async with database.transaction() as writer:  # A trigger by statement would spill these rows.
                rows = ", ".join(f"({id}, 0, repeat('x', 1000))" for id in range(1000, 1100))
                await writer.execute(f"set local work_mem = '64kB'; insert into t values {rows}")
    finally:
        await administrator.execute(f"alter role {role} reset temp_file_limit")


async def test_a_small_update_of_a_wide_row_captures_its_long_values_once(sql, copy_of):
    await sql.execute(
        "create table t (id int primary key, n int, doc text); select wakeline.track('t');"
        "alter table t disable trigger user;"
        "insert into t select generate_series(1, 3), 0, repeat('x', 2000);"
        "select wakeline.track('t'); update t set n = id - 1; update t set n = 0 where id = 2"
    )
    assert await sql.fetchval("select count(*) from wakeline.inbox where before ? 'doc'") == 0
    assert summary(await copy_of("t").pull()) == ["1@1", "2@1", "3@2"]
    assert await sql.fetchval("select bool_and(length(image ->> 'doc') = 2000) from wakeline.changes")


async def test_bulk_writes_to_many_tables_leave_the_pool_to_the_others(
    small_steps, sql, connect, track, database_url
):
    tables = [f"t{n}" for n in range(4)]
    for table in (*tables, "notes"):
        await sql.execute(f"create table {table} (id int primary key)")
        await track(table)
    slow = await connect()
    await slow.execute(f"begin; {HOLD_THE_SEAL_LOCK} where table_name <> 'notes'")
    await sql.execute(";".join(f"insert into {table} select generate_series(1, 20)" for table in tables))
    async with Database(database_url, pool_size=2) as database, Changelog(database) as changelog:
        bulk = asyncio.gather(*(Copy(make_feed(changelog, table)).pull() for table in tables))
        await until_blocked(sql)
        notes = Copy(make_feed(changelog, "notes"))
        for id in (1, 2):
            await sql.execute("insert into notes values ($1)", id)
            assert summary(await notes.pull()) == [f"{id}@1"]
            await check_ready(database)
        await slow.execute("commit")
        assert [len(parts) for parts in await bulk] == [20] * 4


async def test_a_poll_reads_no_dead_write_after_a_comparison_under_an_old_snapshot(
    orders, sql, connect, database
):
    old = await connect()
    await old.execute("begin isolation level repeatable read; select 1")
    await sql.execute("insert into orders (id) select generate_series(1, 5000)")
    await repair(database, *await tracked_tables(database))
    read = "select pg_stat_get_xact_tuples_returned('wakeline.inbox_transaction'::regclass)"
    async with sql.transaction():
        before = await sql.fetchval(read)
        assert not await sql.fetchval("select wakeline.has_unsealed(id) from wakeline.tables")
        assert await sql.fetchval(read) == before


async def test_a_step_that_runs_out_of_time_is_tried_again_with_fewer_rows(orders, sql, copy_of, monkeypatch):
    await sql.execute("""
        create function slowly() returns trigger language plpgsql
        as 'begin perform pg_sleep(0.002); return new; end';
        create trigger slowly before insert on wakeline.changes for each row execute function slowly()
    """)
    monkeypatch.setattr("wakeline.changelog.steps._STEP_SECONDS", 0.1)
    await sql.execute("insert into orders (id) select generate_series(1, 200)")
    assert len(await copy_of().pull()) == 200
    assert await sql.fetchval("select count(distinct xmin::text) from wakeline.changes") > 4


async def test_track_outlasts_a_transaction_timeout(sql, database_url):
    if sql.get_server_version().major < 17:
        pytest.skip("transaction_timeout came with PostgreSQL 17")
    await sql.execute(f"{ORDERS}; {THREE}; alter role current_user set transaction_timeout = '200ms'")
    try:
        async with Database(database_url) as database:
            await sql.execute("begin; lock table orders in row exclusive mode")
            tracking = asyncio.create_task(track(database, "orders"))
            await sql.execute("select pg_sleep(0.5); commit")
            assert await tracking == 3
    finally:
        await sql.execute("alter role current_user reset transaction_timeout")


async def test_a_long_array_that_grows_by_one_item_is_sealed_in_one_step(sql, track):
    await sql.execute("create table t (id int primary key, items int[])")
    await sql.execute("insert into t select 1, array(select generate_series(1, 300000))")
    await track("t")
    await sql.execute("update t set items = items || 0; set statement_timeout = '20s'")
    step = "select work from wakeline.seal_step(array(select id from wakeline.tables), 10)"
    assert await sql.fetchval(step) == "sealed"


@pytest.mark.parametrize(
    "migration", ["", "alter table orders add note text;"], ids=["alone", "in a migration"]
)
async def test_a_backfill_with_every_kind_of_write_among_it_counts_each_once(
    small_steps, orders, sql, database, copy_of, migration
):
    """G7"""
    await sql.execute("alter table orders rename status to state")
    await sql.execute("insert into orders (id) select generate_series(1, 30)")
    copy = copy_of(output=("id", "total", "VERSION"), path={"customer": "ann"})
    await copy.pull()
    await sql.execute("delete from orders where id = 30")
    await copy.pull()
    await sql.execute(f"""{migration}
        update orders set total = case when id > 3 then 1 else total end;
        update orders set total = 2 where id = 4; update orders set total = 0 where id = 5;
        delete from orders where id = 6; update orders set id = 70 where id = 7;
        insert into orders (id) values (30), (31); update orders set customer = 'bob' where id = 8
    """)
    changed = [f"{id}@2" for id in (4, *range(9, 30))]
    assert sorted(summary(await copy.pull())) == sorted([*changed, "-6", "-7", "-8", "70@1", "30@3", "31@1"])
    assert (await verify(database, *await tracked_tables(database))).entities == 0
