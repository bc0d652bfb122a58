"""`verify` and `rebuild`: the changelog alone folds into the table."""

import asyncio

from tests.support.administration import THREE, equal, until_blocked
from tests.support.feeds import ORDERS, selected, summary
from wakeline.admin import rebuild, repair, verify
from wakeline.changelog import tracked_tables

EVERY_KIND = r"""
    create type mood as enum ('calm', 'cross');
    create type place as (street text, since timestamptz);
    create domain positive as int check (value > 0);
    create table things (
        id bigint generated always as identity primary key, a numeric, b float8, c float4,
        d text collate "C", e char(3),
        f bytea, g timestamptz, h timestamp, i date, j interval, k timetz, l int[], m jsonb, n mood, o place,
        p positive, q tstzrange, r inet, s money, t bit(3), u point, v mood[], w xml, x bool,
        y int generated always as (p * 2) stored
    )
"""
VALUES = r"""
    insert into things (a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x) values (
        1.500, 0.1::float8 + 0.2, 1.1, E'"\\\n😀', 'a', '\x00ff', '2026-01-01 00:00:00.000001+05',
        '0044-03-15 BC', 'infinity',
        '-1 mon 2 days -00:00:01.5', '10:00+02', '{{1,NULL},{2,3}}', '{"a": [1.0, null]}', 'cross',
        ('x,"', now()), 3, '[2026-01-01,)', '10.0.0.1/8', 12.34, '101', '(1.5,2)', '{calm}', '<a/>', true
    );
    insert into things (a, b, m, l) values ('NaN', '-Infinity', '"text"', '{}');
    insert into things default values
"""


async def rows(sql, table):
    return await selected(sql, f"select whole::text from {table} whole")


async def test_rebuild_gives_back_every_kind_of_value_also_after_pruning(sql, wakeline):
    await sql.execute(f"{EVERY_KIND}; {VALUES}")
    await wakeline("track", "things")
    await sql.execute(f"set timezone = 'Asia/Kolkata'; set intervalstyle = 'sql_standard'; {VALUES}")
    await sql.execute("update things set x = not x where id > 3; delete from things where id = 6")
    await wakeline("prune", "--keep", "0s")

    assert await wakeline("verify") == "things: the changelog equals the table.\n"
    assert await wakeline("rebuild", "things", "--into", "again") == "again has 5 rows.\n"
    assert await rows(sql, "again") == await rows(sql, "things")


async def test_a_rebuilt_table_is_its_owners_alone_and_keeps_a_json_null(sql, wakeline):
    await sql.execute(
        "create table t (id int primary key, j jsonb not null); insert into t values (1, 'null')"
    )
    await sql.execute("alter default privileges in schema public grant select on tables to public")
    await wakeline("track", "t")

    await wakeline("rebuild", "t", "--into", "again")

    assert not await sql.fetchval("select has_table_privilege('public', 'again', 'select')")
    assert await rows(sql, "again") == await rows(sql, "t")


async def test_rebuild_at_a_time_gives_the_table_as_it_was(sql, wakeline):
    await sql.execute(f"{ORDERS}; {THREE}")
    before = await sql.fetchval("select clock_timestamp()")
    await wakeline("track", "orders")
    past = {}
    for write in ("select", "update orders set total = 0 where id < 3", "delete from orders where id = 1"):
        await sql.execute(write)
        past[await sql.fetchval("select clock_timestamp()")] = await rows(sql, "orders")
    await sql.execute("insert into orders (id) values (1)")

    for number, (time, expected) in enumerate(past.items()):
        await wakeline("rebuild", "orders", "--into", f"past{number}", "--at", time.isoformat())
        assert await rows(sql, f"past{number}") == expected
    assert "reaches back to" in await wakeline(
        "rebuild", "orders", "--into", "x", "--at", str(before), code=1
    )
    await wakeline("prune", "--keep", "0s")
    assert "reaches back to" in await wakeline("rebuild", "orders", "--into", "x", "--at", str(time), code=1)
    assert await sql.fetchval("select to_regclass('x') is null")


async def test_rebuild_at_a_time_leaves_out_a_column_whose_values_then_are_unknown(orders, sql, wakeline):
    await sql.execute(THREE)
    time = await sql.fetchval("select clock_timestamp()")
    await sql.execute("alter table orders alter total type int using total * 100, drop placed_at")
    assert "rewrote them: total." in await wakeline("rebuild", "orders", "--into", "past", "--at", str(time))
    assert await rows(sql, "past") == [(f"({id},ann,pending)",) for id in (1, 2, 3)]


async def test_a_dropped_table_is_rebuilt_and_its_tokens_go_on(orders, sql, wakeline, copy_of):
    await sql.execute(THREE)
    copy = copy_of()
    await copy.pull()
    await sql.execute("update orders set total = 0 where id = 1")
    expected = await rows(sql, "orders")
    await sql.execute("drop table orders")

    await wakeline("rebuild", "orders", "--into", "orders")
    assert await rows(sql, "orders") == expected
    assert summary(await copy.pull()) == ["1@2"]


async def test_rebuild_overwrites_nothing(orders, sql, wakeline):
    await sql.execute(THREE)
    for into in ("orders", "nowhere.x", "two words", "a.b.c.d", "a.b.c", "pg_catalog.x", ""):
        assert "Pass --into the name of a new table" in await wakeline(
            "rebuild", "orders", "--into", into, code=1
        )
    assert await sql.fetchval("select count(*) from orders") == 3


async def test_verify_finds_drift_and_repair_sends_it_to_clients(orders, sql, wakeline, copy_of):
    await sql.execute(THREE)
    copy = copy_of()
    await copy.pull()
    await sql.execute(
        "update orders set total = 0 where id = 1; delete from orders where id = 2;"
        " insert into orders (id) values (4);"
        "delete from wakeline.inbox"
    )
    assert await copy.pull() == []

    assert "drift in 3 entities" in await wakeline("verify", code=1)
    assert "Repaired." in await wakeline("verify", "orders", "--repair")
    assert sorted(summary(await copy.pull())) == ["-2", "1@2", "4@1"]
    assert await equal(copy, sql)
    assert "equals the table" in await wakeline("verify")


async def test_verify_raises_no_alarm_for_other_columns_that_no_server_has_seen(orders, sql, wakeline):
    await sql.execute(THREE)
    for migration in (
        "alter table orders rename total to sum; alter table orders add note text",
        "select wakeline.track('orders', exclude => '{customer}')",
        "select wakeline.track('orders', include => '{customer}')",
    ):
        await sql.execute(migration)
        assert "equals the table" in await wakeline("verify"), migration


async def test_long_commands_hold_no_lock_that_a_writer_waits_for(orders, sql, connect, database):
    await sql.execute(f"{THREE}; set lock_timeout = '30s'")
    (table,), gate = await tracked_tables(database), await connect()
    await verify(database, table)
    for command in (
        lambda: verify(database, table),
        lambda: repair(database, table),
        lambda: rebuild(database, "orders", "again"),
    ):
        await gate.execute("begin; lock table wakeline.changes")  # Stops each in the middle of its work.
        running = asyncio.create_task(command())
        await until_blocked(sql)
        await sql.execute("update orders set total = total + 1")
        await gate.execute("commit")
        await running
    assert (await verify(database, table)).entities == 0


async def test_long_commands_tell_of_their_progress(sql, track, database):
    await sql.execute(
        "create table many as select generate_series(1, 10000) id; alter table many add primary key (id)"
    )
    tracking, verifying, rebuilding = [], [], []
    await track("many", progress=tracking.append)
    await verify(database, *await tracked_tables(database), verifying.append)
    await rebuild(database, "many", "again", progress=rebuilding.append)
    assert [said[-1] for said in (tracking, verifying, rebuilding)] == ["10,000 rows"] * 3
