"""`track` and `untrack`."""

import asyncio

import pytest

from tests.support.administration import HOLD_THE_SEAL_LOCK, THREE, connected, equal, psql, until_blocked
from tests.support.feeds import ORDERS, selected, summary
from wakeline.admin import current_tables, repair, track_sql, untrack
from wakeline.protocol import SetupError

UUID = "00000000-0000-0000-0000-00000000000a"
ODD = '"Odd ""Schema"" %s"."it\'s :a $1 \\ table; --"'


@pytest.mark.parametrize(
    ("name", "definition", "keys", "ids"),
    [
        ("t", "(k bigint primary key, v int)", ["(-1)", "(9007199254740993)"], ["-1", "9007199254740993"]),
        ("t", "(k uuid primary key, v int)", [f"('{UUID}')", f"('{UUID[:-1]}B')"], [UUID, UUID[:-1] + "b"]),
        ("t", "(k text primary key, v int)", ["('')", "('ü_/ \"')"], ["", 'ü_/ "']),
        (
            "t",
            "(a text, b date, v int, primary key (b, a))",
            ["('x_~', '2026-01-01')", "('', '2026-01-02')"],
            ["2026-01-01_x~1~0", "2026-01-02_"],
        ),
        (
            "t",
            "(a int, b int, v int, primary key (a, b)) partition by list (a);"
            "create table t1 partition of t for values in (1);"
            "create table t2 partition of t for values in (2) partition by hash (b);"
            "create table t20 partition of t2 for values with (modulus 1, remainder 0)",
            ["(1, 1)", "(2, 1)"],
            ["1_1", "2_1"],
        ),
        (
            ODD,
            '("The %s :key" int primary key, n int, image int, r int, "select" int, "$1" int,'
            ' "naïve, x" int, v int)',
            ["(1)", "(2)"],
            ["1", "2"],
        ),
    ],
    ids=["bigint", "uuid", "text", "composite", "partitioned", "odd names"],
)
async def test_a_table_is_tracked_verified_rebuilt_and_untracked(
    sql, wakeline, copy_of, name, definition, keys, ids
):
    await sql.execute(f'create schema "Odd ""Schema"" %s"; create table {name} {definition}')
    await sql.execute(f"insert into {name} values {keys[0]}")
    assert await wakeline("track", name) == f"{name} is tracked, with 1 row copied.\n"
    copy = copy_of(name)
    assert summary(await copy.pull()) == [f"{ids[0]}@1"]
    await sql.execute(f"update {name} set v = 1; insert into {name} values {keys[1]}")
    assert summary(await copy.pull()) == [f"{ids[0]}@2", f"{ids[1]}@1"]

    assert "equals the table" in await wakeline("verify", name)
    await wakeline("rebuild", name, "--into", '"Again %s"')
    assert await selected(sql, 'select x::text from "Again %s" x') == await selected(
        sql, f"select x::text from {name} x"
    )
    assert "1 past state" in await wakeline("forget", name, "--", ids[0])
    assert await wakeline("untrack", name) == f"{name} is no longer tracked.\n"
    assert not await sql.fetchval("select count(*) from pg_trigger where not tgisinternal")
    assert not await sql.fetchval("select count(*) from wakeline.changes")


async def test_a_table_that_cannot_be_tracked_is_refused_with_the_remedy(sql, wakeline):
    await sql.execute(f"""
        {ORDERS};
        create table keyless (id int);
        create table deferred (id int primary key deferrable);
        create view shown as select * from orders;
        create unlogged table fleeting (id int primary key);
        create table listed (id int[] primary key);
        create table parent (id int primary key); create table child () inherits (parent);
        create table parted (id int primary key) partition by range (id);
        create table part partition of parted default;
        create table guarded (id int primary key); alter table guarded enable row level security;
        create table forced (id int primary key);
        alter table forced enable row level security, force row level security;
        create table "Mixed" (id int primary key)
    """)
    for arguments, remedy in {
        "keyless": "ALTER TABLE public.keyless ADD PRIMARY KEY",
        "deferred": "without DEFERRABLE",
        "shown": "Track the tables that it reads",
        "fleeting": "SET LOGGED",
        "listed": "a key of plain values",
        "parent": "Use partitions",
        "part": "Track the partitioned table, public.parted",
        "guarded": "--bypass-rls",
        "forced --bypass-rls": "NO FORCE ROW LEVEL SECURITY",
        "wakeline.changes": "a table of your own",
        "pg_class": "Connect as that role",
        "Mixed": """Did you mean '"Mixed"'?""",
        "orders --exclude id": "cannot be excluded",
        "orders --exclude totl": "Its columns are: id, customer, status, total, placed_at",
        "orders --include totl": "has no column totl",
        "orders --include total --exclude total": "Name it once",
        "orders --retention soon": "like 0s, 90m, 12h or 30d",
    }.items():
        assert remedy in await wakeline("track", *arguments.split(), code=1)
    assert not await sql.fetchval("select count(*) from wakeline.tables")
    await wakeline("track", "guarded", "--bypass-rls")


async def test_tracking_again_changes_only_the_setting_that_is_named(orders, sql, wakeline, copy_of):
    await sql.execute(THREE)
    copy = copy_of(output=("id", "VERSION"))
    await copy.pull()
    for arguments in (["--retention", "90m"], ["--exclude", "customer"], []):
        assert await wakeline("track", "orders", *arguments) == "orders is tracked.\n"
    assert await selected(sql, "select retention::text, excluded from wakeline.tables") == [
        ("01:30:00", ["customer"])
    ]
    assert await copy.pull() == []


async def test_track_points_to_exclude_for_a_large_column(sql, wakeline):
    await sql.execute("create table t (id int primary key, n int, doc text)")
    await sql.execute("insert into t values (1, 1, repeat('x', 5000))")
    assert (await wakeline("track", "t")).splitlines()[1:] == [
        "Each change stores doc again, about 5.0 kB. If no feed shows it, run: wakeline track t --exclude doc"
    ]


async def test_tokens_from_before_an_untrack_get_410(orders, sql, wakeline, copy_of):
    copy = copy_of()
    await copy.pull()
    await wakeline("untrack", "orders")
    assert await wakeline("untrack", "orders") == "orders was not tracked.\n"
    with pytest.raises(SetupError, match="wakeline track orders"):
        await copy.poll()
    await sql.execute(THREE)
    await wakeline("track", "orders")
    assert not await copy.recover()
    assert await equal(copy, sql)


async def test_a_dropped_table_can_be_untracked(orders, sql, wakeline):
    await sql.execute("drop table orders")
    assert "wakeline untrack public.orders" in await wakeline("status", code=1)
    await wakeline("untrack", "public.orders")
    assert "No table is tracked" in await wakeline("status")


async def test_no_writer_queues_behind_a_command_that_waits_for_an_open_transaction(
    sql, connect, track, database, copy_of
):
    await sql.execute(f"{ORDERS}; set lock_timeout = '30s'")
    slow = await connect()

    async def in_spite_of_an_open_transaction(command, id):
        await slow.execute(f"begin; insert into orders (id) values ({id})")
        said = asyncio.Queue()
        running = asyncio.create_task(command(said.put_nowait))
        assert (
            await said.get()
            == f"waiting for a transaction on public.orders (process {slow.get_server_pid()})"
        )
        await until_blocked(sql)
        await sql.execute(f"insert into orders (id) values ({id + 1})")
        assert not running.done()
        await slow.execute("commit")
        await running

    await in_spite_of_an_open_transaction(lambda progress: track("orders", progress=progress), 1)
    assert summary(await copy_of().pull()) == ["1@1", "2@1"]
    await in_spite_of_an_open_transaction(lambda progress: untrack(database, "orders", progress), 3)


async def test_untrack_is_not_kept_out_by_a_server_that_waits_to_compare_the_table(
    orders, sql, connect, database
):
    operator = await connect()
    await operator.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
    comparing = asyncio.create_task(repair(database, *await current_tables(database)))
    await until_blocked(sql)
    await operator.execute("select wakeline.untrack('orders'); commit", timeout=30)
    with pytest.raises(SetupError, match="no longer tracked"):
        await comparing


async def test_rows_that_a_policy_has_come_to_hide_fail_a_read_instead_of_going_missing(
    sql, connect, superuser_url, track, copy_of
):
    administrator, role = await connect(superuser_url), await sql.fetchval("select current_user")
    await sql.execute(
        f"{ORDERS}; {THREE}; alter table orders enable row level security, force row level security"
    )
    await administrator.execute(f"alter role {role} bypassrls")
    await track("orders", bypass_rls=True)
    await administrator.execute(f"alter role {role} nobypassrls")
    with pytest.raises(SetupError, match="row-level security"):
        await copy_of().pull()


async def test_a_table_that_was_tracked_in_sql_has_its_columns_before_any_server_has_seen_it(sql, database):
    await sql.execute(f"create table notes (id int primary key, body text); {track_sql('notes')}")
    (table,) = await current_tables(database)
    assert [column.name for column in table.columns] == ["id", "body"]


async def test_track_gets_its_turn_among_short_transactions_that_always_overlap(sql, connect, track, copy_of):
    await sql.execute(f"{ORDERS}; {THREE}")
    writing = asyncio.Event()

    async def write(id):
        writer = await connect()
        await asyncio.sleep(id * 0.05)
        while True:
            await writer.execute(
                f"update orders set total = total + 1 where id = {id}; select pg_sleep(0.15)"
            )
            writing.set()

    writers = [asyncio.create_task(write(id)) for id in (1, 2, 3)]
    await writing.wait()
    await asyncio.wait_for(track("orders"), 60)
    for writer in writers:
        writer.cancel()
    await asyncio.wait(writers)
    await sql.execute("begin; lock table orders in share mode")
    copy = copy_of()
    await copy.pull()
    assert await equal(copy, sql)


async def test_printed_statements_run_in_psql(sql, wakeline, database_url, copy_of):
    await sql.execute(
        f'create schema "Odd ""Schema"" %s"; create table {ODD} (id int primary key, "a\'b" text)'
    )
    await sql.execute(f"insert into {ODD} values (1, 'secret')")
    psql(
        database_url,
        await wakeline("track", ODD, "--exclude", "a'b", "--retention", "forever", "--sql", url=None),
    )
    assert await copy_of(ODD).pull() == [{"entry": {"id": "1", "VERSION": 1}}]
    assert await sql.fetchval("select retention is null from wakeline.tables")
    psql(database_url, await wakeline("untrack", ODD, "--sql", url=None))
    assert not await sql.fetchval("select count(*) from wakeline.tables")


async def test_a_writer_needs_no_right_on_the_changelog_and_gets_none(orders, sql, superuser_url, copy_of):
    async with connected(superuser_url) as writer:
        await writer.execute(
            "begin; create role clerk; grant usage on schema public to clerk; grant insert on orders to clerk"
        )
        await writer.execute("set local role clerk; insert into orders (id) values (1)")
        assert not await writer.fetchval("select has_schema_privilege('wakeline', 'usage')")
        await writer.execute("reset role; drop owned by clerk; drop role clerk; commit")
    assert summary(await copy_of().pull()) == ["1@1"]


async def test_a_virtual_generated_column_is_not_served(sql, track, copy_of):
    if sql.get_server_version().major < 18:
        pytest.skip("virtual generated columns came with PostgreSQL 18")
    await sql.execute("create table t (id int primary key, n int); insert into t values (1, 1)")
    await track("t")
    copy = copy_of("t")
    await copy.pull()
    await sql.execute("alter table t add twice int generated always as (n * 2) virtual; update t set n = 2")
    assert await copy.pull() == [{"entry": {"id": "1", "n": 2, "VERSION": 2}}]
