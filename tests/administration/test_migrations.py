"""Migrations under a running changelog, with no operator's help (G8, G9)."""

import asyncio
import random

import pytest

from tests.support.administration import SHOWN, THREE, equal, until_one_waits, until_true
from tests.support.feeds import ORDERS, selected, summary
from wakeline.changelog import read_status, tracked_tables, verify
from wakeline.protocol import SetupError, TokenExpired, Unavailable

NARROW = ("id", "status", "VERSION")
WIDE = (*SHOWN, "VERSION")
MOODS = """
    create type mood as enum ('calm', 'cross');
    create type place as (street text, town text);
    create table people (id int primary key, name text, mood mood, moods mood[], home place);
    insert into people values (1, 'ann', 'calm', '{calm}', ('High St', 'Ely'))
"""
PARTITIONED = """
    create table orders (id int primary key, status text default 'pending', total numeric default 0) partition by range (id);
    create table low partition of orders for values from (0) to (10);
    create table high partition of orders for values from (10) to (20);
    insert into orders (id) values (1), (11)
"""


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
        "alter table orders add cents numeric; alter table orders drop total; alter table orders rename cents to total",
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
            "create table next (like orders including all); insert into next select * from orders where id < 3;"
            "update next set total = 1 where id = 1; alter table orders rename to old; alter table next rename to orders;"
            "insert into old (id) values (9); delete from old where id = 9",
            ["-3", "1@2"],
        ),
        (
            "create table next (like orders including all); insert into next select * from orders where id < 3;"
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


async def test_partitions_come_and_go_with_their_rows(sql, track, copy_of):
    await sql.execute(PARTITIONED)
    await track("orders")
    copy = copy_of()
    await copy.pull()
    for statements, sent in [
        (
            "create table more (total numeric, status text, id int not null); insert into more values (1, 'a', 21);"
            "alter table orders attach partition more for values from (20) to (30)",
            ["21@1"],
        ),
        ("update more set total = 2", ["21@2"]),
        ("alter table orders detach partition high; update high set total = 1", ["-11"]),
        ("alter table orders detach partition more concurrently", ["-21"]),
        ("alter table orders attach partition high for values from (10) to (20)", ["11@3"]),
        ("truncate low", ["-1"]),
        ("create table rest partition of orders default; insert into orders (id) values (50)", ["50@1"]),
        (
            "alter table rest disable trigger user; update rest set total = 3; alter table rest enable trigger user",
            ["50@2"],
        ),
        ("drop table high", ["-11"]),
    ]:
        await sql.execute(statements)
        assert summary(await copy.pull()) == sent, statements
    assert await equal(copy, sql)


async def test_a_partition_that_came_and_went_unseen_leaves_no_row_behind(sql, track, copy_of):
    await sql.execute(PARTITIONED)
    await track("orders")
    copy = copy_of()
    await copy.pull()
    await sql.execute(
        "create table rest partition of orders default; insert into orders (id) values (50); drop table rest"
    )
    await copy.pull()
    assert await equal(copy, sql)


async def test_an_enum_expires_its_tokens_when_a_label_is_renamed_and_not_when_one_is_added(
    sql, track, copy_of
):
    await sql.execute(MOODS)
    await track("people")
    names, moods = copy_of("people", output=("id", "name")), copy_of("people", output=("id", "mood"))
    await names.pull(), await moods.pull()

    await sql.execute("alter type mood add value 'glad' before 'cross'")
    assert await moods.pull() == []
    await sql.execute("update people set moods = null")
    await names.pull(), await moods.pull()
    await sql.execute("alter type mood rename value 'calm' to 'serene'")
    assert await names.pull() == []
    assert not await moods.recover()
    assert moods.rows("mood") == [("serene",)]


async def test_types_inside_other_types_are_followed(sql, track, copy_of):
    await sql.execute(MOODS)
    await track("people")
    copy = copy_of("people", output=("id", "moods", "home"))
    await copy.pull()
    await sql.execute(
        "alter type mood rename value 'calm' to 'serene'; alter type place rename attribute town to city"
    )
    await copy.recover()
    assert copy.entries["1"] == {"id": "1", "moods": ["serene"], "home": {"street": "High St", "city": "Ely"}}


async def test_a_write_that_was_open_while_its_enum_was_renamed_gets_the_new_label(
    sql, connect, track, copy_of
):
    await sql.execute(MOODS)
    await track("people")
    copy, slow = copy_of("people", output=("id", "mood")), await connect()
    await slow.execute("begin; savepoint s; insert into people (id, mood) values (2, 'cross')")
    await sql.execute("alter type mood rename value 'cross' to 'angry'")
    await copy.pull()
    await slow.execute("commit")
    await copy.recover()
    assert copy.rows("id", "mood") == [("1", "calm"), ("2", "angry")]


async def test_criteria_go_on_working_when_their_type_is_renamed(sql, track, copy_of):
    await sql.execute(MOODS)
    await track("people")
    copy = copy_of("people", output=("id",), criteria="mood==calm")
    await copy.pull()
    await sql.execute("alter type mood rename to temper; insert into people (id, mood) values (2, 'calm')")
    await copy.recover()
    assert copy.rows("id") == [("1",), ("2",)]


async def test_a_path_follows_its_column_to_a_type_whose_equal_values_differ_as_text(sql, track, copy_of):
    await sql.execute("create table prices (id int primary key, amount int)")
    await track("prices")
    copy = copy_of("prices", path={"amount": "5"})
    await copy.pull()
    await sql.execute("alter table prices alter amount type numeric")
    assert not await copy.recover()
    await sql.execute("insert into prices values (1, 5.00)")
    assert summary(await copy.pull()) == ["1@1"]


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
        ("alter table orders drop constraint orders_pkey", "no primary key", "alter table orders add primary key (id)"),
        ("alter table orders enable row level security", "--bypass-rls", "alter table orders disable row level security"),
    ],
)  # fmt: skip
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
    await until_one_waits(sql)

    await sql.execute("insert into notes values (1)")
    assert summary(await notes.pull()) == ["1@1"]
    await migrator.execute("insert into orders (id) values (7); commit")
    assert summary(await first_read) == ["7@1"]


@pytest.mark.parametrize("exclude", [(), ("placed_at",)], ids=["all columns", "one excluded"])
async def test_copies_converge_through_migrations_with_writers_and_readers_at_work(
    sql, connect, track, copy_of, database, exclude
):
    await sql.execute(ORDERS)
    await track("orders", exclude=exclude)
    narrow = copy_of(output=NARROW, criteria="status!=cancelled", query={"limit": 5})
    wide = copy_of(output=WIDE)
    migrated, rounds = asyncio.Event(), asyncio.Queue()

    async def write(seed):
        writer, chance = await connect(), random.Random(seed)
        while not migrated.is_set():
            id, status = chance.randrange(20), chance.choice(["pending", "shipped", "cancelled"])
            await writer.execute(
                f"delete from orders where id = {id}"
                if chance.random() < 0.2
                else f"insert into orders (id, status, total) values ({id}, '{status}', {chance.randrange(99)})"
                " on conflict (id) do update set status = excluded.status, total = excluded.total"
            )
            await asyncio.sleep(0.002)

    async def read(copy):
        while not migrated.is_set():
            try:
                assert await copy.recover() or copy is wide
            except (Unavailable, TokenExpired):  # A second migration met the recovery from the first.
                assert copy is wide or copy.token
            rounds.put_nowait(None)

    await narrow.pull()
    async with asyncio.TaskGroup() as group:
        for work in (write(1), write(2), read(narrow), read(wide)):
            group.create_task(work)
        for migration in [
            "alter table orders add note text default 'none'",
            "alter table orders rename customer to client",
            "alter table orders alter total type numeric using total + 1",
            "truncate orders",
            "vacuum full orders",
            "alter table orders disable trigger user; update orders set total = 0; alter table orders enable trigger user",
            "alter table orders drop note",
            "alter table orders rename placed_at to made_at",
        ]:
            await sql.execute(migration)
            rounds = asyncio.Queue()
            for _ in range(3):
                await rounds.get()
        migrated.set()

    await narrow.pull(), await wide.recover()
    assert await equal(wide, sql)
    assert narrow.rows("id", "status") == await selected(
        sql, "select id::text, status from orders where status <> 'cancelled'"
    )
    assert await drift(database) == [0]
