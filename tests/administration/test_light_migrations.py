"""The usual migrations cost the same at any size, and hold nobody up (G4, G9)."""

import asyncio
from types import SimpleNamespace

import psycopg
import pytest

from tests.support.administration import HOLD_THE_SEAL_LOCK, THREE, equal, until_blocked, until_true
from tests.support.feeds import selected, summary
from tests.support.queries import recorded_queries
from wakeline.admin import rebuild, repair, verify
from wakeline.changelog import sealer, tracked_tables

TABLE = """
    create type mood as enum ('calm', 'cross');
    create table t (id int primary key, n int, a int, b int, mood mood, moods mood[], secret text)
        partition by range (id);
    create table low partition of t for values from (0) to (100000);
"""
ROWS_TOUCHED = """
    select sum(
        pg_stat_get_xact_tuples_returned(oid) + pg_stat_get_xact_tuples_fetched(oid)
        + pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)
    ) from pg_class where relname ~ '^(low|changes)'
"""
STEP = "select work from wakeline.seal_step(array(select id from wakeline.tables), 10000)"
LIGHT = [
    "alter table t add note text",
    "alter table t add rank int not null default 7",
    "alter table t rename a to c",
    "alter table t drop b",
    "alter table t drop n; alter table t rename c to n",
    "grant select (id, n) on t to public",
    "alter type mood add value 'glad'",
    "create table high partition of t for values from (100000) to (200000); insert into t values (100001)",
]


@pytest.mark.parametrize("exclude", [(), ("secret",)], ids=["all columns", "one excluded"])
async def test_the_work_before_a_feed_answers_does_not_grow_with_rows_or_history(
    sql, track, database, exclude
):
    async def rows_touched(migration):
        await sql.execute("update t set n = id where id = 1")
        await sql.execute(migration)
        await sql.execute("update t set n = n + 1 where id < 3")
        await sql.execute("select wakeline.mend_triggers(id) from wakeline.tables")
        async with sql.transaction():
            before = await sql.fetchval(ROWS_TOUCHED)
            await sql.execute("select wakeline.note_migration(id) from wakeline.tables")
            while await sql.fetchval(STEP) != "sealed":
                pass
            assert await sql.fetchval("select wakeline.is_settled(t) from wakeline.tables t")
            return await sql.fetchval(ROWS_TOUCHED) - before

    await sql.execute(f"{TABLE} insert into t select g, 0, g, 0 from generate_series(1, 2000) g")
    await track("t", exclude=exclude)
    await sql.execute("update t set b = 1")
    assert (await verify(database, *await tracked_tables(database))).entities == 0

    assert {migration: rows for migration in LIGHT if (rows := await rows_touched(migration)) > 100} == {}
    assert (await verify(database, *await tracked_tables(database))).entities == 0
    assert await rows_touched("alter table t alter n type bigint") > 2000


async def test_a_column_that_came_with_a_default_has_it_wherever_a_row_is_read(
    orders, sql, copy_of, database
):
    await sql.execute(THREE)
    await copy_of().pull()
    await sql.execute(
        "alter table orders add region text not null default 'north', add tags int[] default '{1}';"
        "alter table orders alter region set default 'south'; create index on orders (region)"
    )
    north = copy_of(path={"region": "north"})
    assert summary(await north.pull()) == ["1@1", "2@1", "3@1"]
    await sql.execute("update orders set region = 'east' where id = 1; delete from orders where id = 2")
    await sql.execute("insert into orders (id) values (4)")
    assert summary(await north.pull()) == ["-1", "-2"]
    await rebuild(database, "orders", "again")
    assert await selected(sql, "select x::text from again x") == await selected(
        sql, "select x::text from orders x"
    )


async def test_a_renamed_column_selects_by_its_history_under_the_old_name(orders, sql, copy_of, database):
    await sql.execute(THREE)
    copy = copy_of(output=("id", "VERSION"), path={"customer": "ann"})
    await copy.pull()
    await sql.execute(
        "alter table orders rename customer to client; update orders set client = 'bob' where id = 1"
    )
    assert summary(await copy.pull()) == ["-1"]
    await rebuild(database, "orders", "again")
    assert await selected(sql, "select id, client from again") == [(1, "bob"), (2, "ann"), (3, "ann")]


async def test_a_name_that_is_used_again_does_not_bring_back_the_old_values(orders, sql, copy_of):
    await sql.execute(THREE)
    await copy_of().pull()
    await sql.execute("alter table orders drop status; alter table orders add status int")
    unset = copy_of(criteria="status==null")
    await unset.pull()
    await sql.execute("update orders set status = 1 where id = 1")
    assert summary(await unset.pull()) == ["-1"]


@pytest.mark.usefixtures("upkeep")
async def test_a_dropped_column_is_erased_in_the_background(orders, sql, copy_of):
    await sql.execute(f"{THREE}; update orders set customer = 'private'")
    await copy_of(path={"customer": "private"}).pull()
    await sql.execute("update orders set total = 0")
    await copy_of().pull()
    await sql.execute("alter table orders drop customer")
    await until_true(
        sql,
        "select not exists (select from wakeline.changes c where c::text like '%private%')"
        " and not exists (select from wakeline.lookups) and retired = '{}' from wakeline.tables",
    )


async def test_a_dropped_value_is_not_kept_under_a_new_column_of_its_name(
    orders, sql, connect, copy_of, database
):
    await sql.execute(THREE)
    await copy_of().pull()
    sealer = await connect()
    await sealer.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
    for write in ("update orders set status = 'private'", "update orders set status = 'private too'"):
        await sql.execute(write)
    await sql.execute(
        "alter table orders drop status, add status text; update orders set status = 'new' where id = 1"
    )
    await sql.execute("select wakeline.note_migration(id) from wakeline.tables")
    await sql.execute("update orders set status = 'newer' where id = 2")
    await sql.execute("insert into orders (id, status) values (4, 'newest')")
    await sealer.execute("commit")
    await copy_of().pull()
    assert (await verify(database, *await tracked_tables(database))).entities == 0
    assert not await sql.fetchval("select count(*) from wakeline.changes c where c::text like '%private%'")


async def test_a_comparison_lets_a_migration_in_between_its_steps(
    orders, sql, database_url, database, small_steps
):
    await sql.execute("insert into orders (id) select generate_series(1, 300)")
    (table,), migrated = await tracked_tables(database), asyncio.Event()
    await verify(database, table)

    def after_a_step(_):
        """It blocks the event loop, so the comparison cannot be over before the migration has begun."""
        if not migrated.is_set():
            migrator.execute("set lock_timeout = '20s'; alter table orders add note text")
            migrated.set()

    with psycopg.connect(database_url) as migrator:
        comparing = asyncio.create_task(repair(database, table, after_a_step))
        await migrated.wait()
        assert await sql.fetchval("select comparison is not null from wakeline.tables")
    assert await comparing == 0


async def test_sealing_ends_though_a_migration_comes_in_each_of_its_pauses(
    orders, sql, database, small_steps, monkeypatch
):
    (table,), migrations = await tracked_tables(database), iter(range(20))

    async def migrate(seconds=None):
        await sql.execute(f"alter table orders alter total set default {next(migrations)}")

    monkeypatch.setattr(sealer, "asyncio", SimpleNamespace(Lock=asyncio.Lock, sleep=migrate))
    await sql.execute("insert into orders (id) select generate_series(1, 30)")
    await migrate()
    await sealer.Sealer(database).work_off(table.id)
    assert await sql.fetchval("select wakeline.head($1)", table.id) == 30


async def test_steps_with_little_to_do_do_not_make_the_next_too_large(orders, sql, database):
    """It would run out of time, and a table that is migrated often would see no other."""
    (table,), working = await tracked_tables(database), sealer.Sealer(database)
    with recorded_queries() as queries:
        for n in range(4):
            await sql.execute(f"insert into orders (id) values ({n}); alter table orders add c{n} text")
            await working.work_off(table.id)
    assert max(arguments[1] for text, arguments in queries if "seal_step" in text) <= 4000


async def test_a_migration_that_ends_with_track_waits_for_no_seal(orders, sql, connect, copy_of):
    sealer = await connect()
    await sealer.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
    await sql.execute(
        f"{THREE}; set local lock_timeout = '10s'; alter table orders add note text;"
        "select wakeline.track('orders', exclude => '{note}')"
    )
    await sealer.execute("commit")
    copy = copy_of()
    await copy.pull()
    assert await equal(copy, sql)


@pytest.mark.parametrize(
    ("exclude", "first"),
    [
        (("secret",), "alter table t add c int"),
        ((), "create table high partition of t for values from (100000) to (200000)"),
    ],
    ids=["new triggers", "a new partition"],
)
async def test_a_migration_that_ends_with_track_does_not_wait_for_a_server_that_waits_for_it(
    sql, connect, superuser_url, track, changelog, exclude, first
):
    """Neither Postgres's check for deadlocks nor a request's five seconds for a lock may be what ends it."""
    administrator, name = await connect(superuser_url), await sql.fetchval("select current_database()")
    await administrator.execute(f"alter database {name} set deadlock_timeout = '1min'")
    try:
        await sql.execute(TABLE)
        await track("t", exclude=exclude)
        migrator = await connect()
        await migrator.execute(
            f"{first}; commit; begin; alter table t add d int; set local lock_timeout = '4s'"
        )
        reading = asyncio.create_task(changelog.cut(["t"]))
        await until_blocked(sql)
        await migrator.execute("select wakeline.track('t'); commit")
        assert (await reading)["t"].table.columns[-1].name == "d"
    finally:
        await administrator.execute(f"alter database {name} reset deadlock_timeout")


async def test_a_write_over_http_waits_for_no_seal_or_comparison(orders, sql, connect, serve):
    server = await serve("""
        components:
          orders:
            entity: { table: orders }
            exposition:
              /:id:
                anonymous: true
                PATCH: { endpoint: update, io:input: [status], io:output: [VERSION] }
    """)
    await sql.execute(THREE)
    await server.service.runtime.changelog.cut(["orders"])
    sealer = await connect()
    await sealer.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
    await sql.execute(
        "alter table orders add note text, disable trigger user; update orders set total = 0 where id = 2;"
        "alter table orders enable trigger user"
    )

    async def patch(id, status, **headers):
        reply = await server.http.patch(f"/orders/{id}/", json={"status": status}, headers=headers)
        return reply.status, (await reply.json()).get("VERSION")

    assert await patch(1, "paid") == (200, 2)
    assert await patch(1, "shipped", **{"if-match": '"2"'}) == (200, 3)
    assert await patch(2, "paid", **{"if-match": '"1"'}) == (412, None)


@pytest.mark.usefixtures("upkeep")
async def test_a_swapped_table_is_served_while_a_reader_is_open_on_the_old_one(
    orders, sql, connect, copy_of, changelog, monkeypatch
):
    await sql.execute(THREE)
    copy, reader = copy_of(), await connect()
    await copy.pull()
    await sql.execute(
        "create table next (like orders including all); insert into next select * from orders where id < 3;"
        "alter table orders rename to old; alter table next rename to orders"
    )
    monkeypatch.setattr("wakeline.changelog.upkeep._TIDY_SECONDS", 0)
    await reader.execute("begin read only; select from old")
    assert summary(await copy.pull()) == ["-3"]
    await sql.execute("update old set total = 0")
    assert await copy.pull() == []

    await reader.execute("commit")
    await until_true(sql, "select not exists (select from pg_trigger where tgrelid = 'old'::regclass)")


async def test_a_transaction_that_is_open_after_the_key_was_renamed_holds_up_no_feed(
    orders, sql, connect, copy_of
):
    copy, slow = copy_of(output=("id", "VERSION")), await connect()
    await copy.pull()
    await sql.execute("alter table orders rename id to number")
    await slow.execute("begin; insert into orders (number) values (1)")
    await sql.execute("insert into orders (number) values (2)")
    assert summary(await copy.pull()) == ["2@1"]
    await slow.execute("commit")
    assert summary(await copy.pull()) == ["1@1"]


async def test_a_second_migration_that_holds_the_table_keeps_no_write_from_seeing_the_first(
    orders, sql, connect, changelog
):
    migrator = await connect()
    await sql.execute("alter table orders add note text")
    await migrator.execute("begin; alter table orders add rank int")
    assert (await changelog.current_table("orders")).columns[-1].name == "note"
