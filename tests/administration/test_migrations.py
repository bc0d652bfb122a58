"""Migrations under a running changelog, with no operator's help (G8, G9)."""

import asyncio

import pytest

from tests.support.administration import HOLD_THE_SEAL_LOCK, SHOWN, THREE, equal, until_blocked, until_true
from tests.support.feeds import Copy, make_feed, selected, summary
from wakeline.admin import read_status, verify
from wakeline.changelog import Changelog, tracked_tables
from wakeline.database import Database
from wakeline.protocol import SetupError, TokenExpired

NARROW = ("id", "status", "VERSION")
WIDE = (*SHOWN, "VERSION")


@pytest.fixture
async def copies(orders, sql, copy_of):
    """Two that have caught up on three orders. Only the second shows `total`."""
    await sql.execute(THREE)
    both = copy_of(output=NARROW), copy_of(output=WIDE)
    for copy in both:
        await copy.pull()
    return both


async def drift(database):
    return [(await verify(database, table)).entities for table in await tracked_tables(database)]


async def test_a_migration_of_what_a_feed_does_not_use_sends_nothing_again(copies, sql, database):
    for total, migration in enumerate([
        "alter table orders add note text",
        "alter table orders add rank int not null default 7",
        "alter table orders add luck float default random()",
        "alter table orders add doubled int generated always as (id * 2) stored",
        "alter table orders rename customer to client",
        "alter table orders alter client type varchar(40)",
        "alter table orders alter rank type bigint using rank * 100",
        "alter table orders drop placed_at",
        "alter table orders alter status set not null, alter total set default 1",
        "create index on orders (status)",
        "vacuum full orders",
        "cluster orders using orders_pkey",
        "alter table orders rename id to number",
    ]):  # fmt: skip
        await sql.execute(migration)
        assert [await copy.pull() for copy in copies] == [[], []], migration
        await sql.execute("update orders set total = $1 where total not in (20, 30)", 100 + total)
        assert [summary(await copy.pull()) for copy in copies] == [[f"1@{total + 2}"]] * 2, migration
    assert await drift(database) == [0]


@pytest.mark.parametrize(
    "migration",
    [
        "alter table orders alter total type int using total * 100",
        "alter table orders alter total type numeric using total * 100",
        "alter table orders drop total; alter table orders add total numeric default 5",
        "alter table orders add cents numeric; alter table orders drop total;"
        " alter table orders rename cents to total",
    ],
)
async def test_a_rewritten_column_expires_only_the_tokens_that_use_it(copies, sql, copy_of, migration):
    narrow, wide = copies
    filtered = copy_of(output=NARROW, criteria="total>15")
    await filtered.pull()
    await sql.execute(migration)

    assert await narrow.pull() == []
    assert not await wide.recover()
    assert [(id, str(total)) for id, total in wide.rows("id", "total")] == await selected(
        sql, "select id::text, coalesce(total::text, 'None') from orders"
    )
    assert not await filtered.recover()
    assert filtered.rows("id") == await selected(sql, "select id::text from orders where total > 15")


@pytest.mark.parametrize(
    ("migration", "sent"),
    [
        ("truncate orders; insert into orders (id) values (2), (4)", ["-1", "-3", "2@2", "4@1"]),
        (
            "alter table orders disable trigger user; update orders set total = 1 where id = 1;"
            "delete from orders where id = 2; alter table orders enable trigger user",
            ["-2", "1@2"],
        ),
        (
            "create table next (like orders including all);"
            " insert into next select * from orders where id < 3;"
            "update next set total = 1 where id = 1; alter table orders rename to old;"
            " alter table next rename to orders;"
            "insert into old (id) values (9); delete from old where id = 9",
            ["-3", "1@2"],
        ),
        (
            "create table next (like orders including all);"
            " insert into next select * from orders where id < 3;"
            "drop table orders; alter table next rename to orders",
            ["-3"],
        ),
    ],
    ids=["truncate", "triggers off and on", "swap by renames", "drop and replace"],
)
async def test_rows_changed_behind_the_triggers_back_arrive_as_changes(copies, sql, migration, sent):
    await sql.execute(migration)
    for copy in copies:
        assert sorted(summary(await copy.pull())) == sent
    await sql.execute("insert into orders (id) values (5)")
    assert summary(await copies[1].pull()) == ["5@1"]
    assert await equal(copies[1], sql)


async def test_a_table_that_was_swapped_out_feeds_nobody(copies, sql):
    await sql.execute(
        "create table next (like orders including all); insert into next select * from orders;"
        "alter table orders rename to old; alter table next rename to orders; update old set total = 0"
    )
    await copies[1].pull()
    assert await equal(copies[1], sql)
    await sql.execute("delete from old")
    assert await copies[1].pull() == []


async def test_a_trigger_that_was_enabled_by_hand_fires_for_replication_again(
    copies, sql, connect, superuser_url
):
    replicator = await connect(superuser_url)
    await replicator.execute("set session_replication_role = replica")
    await sql.execute("alter table orders enable trigger wakeline")
    for id in (4, 5):
        await replicator.execute("insert into orders (id) values ($1)", id)
        assert summary(await copies[1].pull()) == [f"{id}@1"]


@pytest.mark.parametrize(
    ("there", "back"),
    [
        ("alter table orders rename status to state", "alter table orders rename state to status"),
        (
            "alter table orders rename status to old; alter table orders add status text",
            "alter table orders drop status; alter table orders rename old to status",
        ),
        (
            swap := "alter table orders rename status to x; alter table orders rename customer to status;"
            "alter table orders rename x to customer",
            swap,
        ),
    ],
    ids=["rename", "expand", "swap names"],
)
async def test_a_write_between_a_migration_and_its_rollback_is_not_served_wrong(copies, sql, there, back):
    await sql.execute(f"{there}; update orders set total = 1 where id = 1; {back}")
    await copies[1].recover()
    assert await equal(copies[1], sql)


@pytest.mark.parametrize(
    ("there", "back"),
    [
        ("add scratch_column int", "drop scratch_column"),
        ("rename customer to customer_name", "rename customer_name to customer"),
    ],
)
async def test_a_row_that_one_migration_writes_under_two_layouts_arrives_as_it_was_left(
    copies, sql, there, back
):
    await sql.execute(
        f"update orders set total = 1 where id = 1; alter table orders {there};"
        f"update orders set total = 2 where id = 1; alter table orders {back}"
    )
    await copies[1].pull()
    assert await equal(copies[1], sql)


async def test_a_migration_that_commits_between_a_check_and_its_seal_is_not_served_wrong(
    copies, sql, connect
):
    migrator = await connect()
    await migrator.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
    await sql.execute("update orders set total = 5 where id = 2")
    reading = asyncio.create_task(copies[1].recover())
    await until_blocked(sql)
    await migrator.execute(
        "alter table orders rename status to state; update orders set total = 1 where id = 1;"
        "alter table orders rename state to status; commit"
    )
    await reading
    assert await equal(copies[1], sql)


async def test_another_primary_key_expires_every_token(copies, sql):
    await sql.execute("alter table orders drop constraint orders_pkey, add primary key (total)")
    for copy in copies:
        assert not await copy.recover()
        assert sorted(copy.entries) == ["10", "20", "30"]


async def test_a_migration_between_two_windows_is_judged_in_the_same_way(orders, sql, copy_of):
    await sql.execute(THREE)
    narrow, wide = (copy_of(output=output, query={"limit": 1}) for output in (NARROW, WIDE))
    await narrow.poll(), await wide.poll()
    await sql.execute("alter table orders alter total type numeric using total * 100")
    assert summary(await narrow.pull()) == ["2@1", "3@1"]
    with pytest.raises(TokenExpired):
        await wide.poll()


@pytest.mark.parametrize(
    ("damage", "complaint", "remedy"),
    [
        ("alter table orders disable trigger wakeline", "is disabled", None),
        ("drop trigger wakeline on orders", "was dropped", None),
        ("alter table orders rename to sales", "does not exist", "alter table sales rename to orders"),
        ("alter table orders set unlogged", "SET LOGGED", "alter table orders set logged"),
        (
            "alter table orders drop constraint orders_pkey",
            "no primary key",
            "alter table orders add primary key (id)",
        ),
        (
            "alter table orders enable row level security",
            "--bypass-rls",
            "alter table orders disable row level security",
        ),
    ],
)
async def test_a_feed_refuses_while_capture_is_broken_and_its_tokens_outlive_that(
    copies, sql, track, database, damage, complaint, remedy
):
    await sql.execute(f"{damage}; delete from {'sales' if 'sales' in damage else 'orders'} where id = 1")
    with pytest.raises(SetupError, match=complaint):
        await copies[1].poll()
    assert complaint in (await read_status(database)).tables[0].problem

    await (sql.execute(remedy) if remedy else track("orders"))
    assert summary(await copies[1].pull()) == ["-1"]


async def test_a_renamed_table_keeps_its_tokens_under_its_new_name(copies, sql, track, copy_of):
    await sql.execute("alter table orders rename to sales; delete from sales where id = 1")
    await track("sales")
    renamed = copy_of("sales", output=WIDE)
    renamed.token = copies[1].token
    assert summary(await renamed.pull()) == ["-1"]


@pytest.mark.usefixtures("upkeep")
async def test_a_migration_is_noticed_while_no_client_asks(copies, sql):
    await sql.execute("truncate orders")
    await until_true(sql, "select count(*) = 3 from wakeline.changes where image is null")


async def test_a_migration_in_progress_delays_no_other_table(copies, sql, connect, track, copy_of):
    """G4"""
    await sql.execute("create table notes (id int primary key)")
    await track("notes")
    notes, migrator = copy_of("notes"), await connect()
    await notes.pull()
    await migrator.execute("begin; truncate orders")
    first_read = asyncio.create_task(copy_of().pull())
    await until_blocked(sql)

    await sql.execute("insert into notes values (1)")
    assert summary(await notes.pull()) == ["1@1"]
    await migrator.execute("insert into orders (id) values (7); commit")
    assert summary(await first_read) == ["7@1"]


async def test_comparisons_of_many_tables_leave_connections_to_the_others(sql, connect, track, database_url):
    """G4. The comparisons last for as long as the test holds their seal locks."""
    for table in ("a", "b", "notes"):
        await sql.execute(f"create table {table} (id int primary key); insert into {table} values (1)")
        await track(table)
    await sql.execute("alter table a add note text; alter table b add note text")
    slow = await connect()
    await slow.execute(f"begin; {HOLD_THE_SEAL_LOCK} where table_name <> 'notes'")
    async with Database(database_url, pool_size=2) as database, Changelog(database) as changelog:
        migrated = asyncio.gather(*(Copy(make_feed(changelog, table)).pull() for table in "ab"))
        await until_blocked(sql)
        for _ in range(3):
            await changelog.cut(["notes"])
        await slow.execute("commit")
        assert [summary(parts) for parts in await migrated] == [["1@1"], ["1@1"]]


async def test_over_http_a_feed_that_needs_its_operator_answers_503(orders, sql, serve):
    server = await serve("""
        components:
          orders:
            entity: { table: orders }
            exposition:
              /feed: { anonymous: true, GET: { endpoint: stream, io:output: [id, total, VERSION] } }
    """)
    for change, status in {
        "disable trigger wakeline": 503,
        "enable trigger wakeline": 200,
        "drop total": 503,
        "add total int": 200,
    }.items():
        await sql.execute(f"alter table orders {change}")
        assert (await server.http.get("/orders/feed/")).status == status, change
