"""Whatever writers do, copies follow."""

import asyncio
from datetime import timedelta

import asyncpg
import pytest
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from tests.support.feeds import ORDERS, selected, summary
from wakeline.admin import verify
from wakeline.changelog import prune, tracked_tables

STATE = "select id::text, status, total::text from orders"


async def converged(copy, sql, query=STATE):
    await copy.pull()
    return copy.rows("id", "status", "total") == await selected(sql, query)


async def test_an_open_transaction_delays_nobody_and_arrives_after_its_commit(orders, sql, connect, copy_of):
    """G1, G4"""
    copy, slow = copy_of(), await connect()
    await copy.pull()
    await slow.execute("begin; insert into orders (id) values (1)")
    await sql.execute("insert into orders (id) values (2)")
    assert summary(await copy.poll()) == ["2@1"]
    await slow.execute("commit")
    assert summary(await copy.poll()) == ["1@1"]


async def test_a_transaction_that_is_open_across_the_first_window_arrives(orders, sql, connect, copy_of):
    """G1"""
    copy, slow = copy_of(), await connect()
    await slow.execute("begin; insert into orders (id) values (1)")
    await sql.execute("insert into orders (id) values (2)")
    assert summary(await copy.pull()) == ["2@1"]
    await slow.execute("commit")
    assert summary(await copy.poll()) == ["1@1"]


async def test_an_orm_writes_as_before_and_its_writes_arrive(orders, connect, copy_of):
    class Base(DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id: Mapped[int] = mapped_column(primary_key=True)
        status: Mapped[str]

    copy, engine = copy_of(), create_async_engine("postgresql+asyncpg://", async_creator=connect)
    await copy.pull()
    async with AsyncSession(engine) as session:
        kept, dropped = Order(id=1, status="pending"), Order(id=2, status="pending")
        session.add_all([kept, dropped])
        await session.commit()
        assert sorted(summary(await copy.poll())) == ["1@1", "2@1"]
        kept.status = "approved"
        await session.delete(dropped)
        await session.commit()
    await engine.dispose()
    assert sorted(summary(await copy.poll())) == ["-2", "1@2"]


@pytest.mark.parametrize("poll_between", [True, False])
@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
async def test_version_rises_across_a_delete_and_a_new_insert(
    orders, sql, connect, copy_of, poll_between, isolation
):
    """G7"""
    copy, writer = copy_of(), await connect()
    await writer.execute(f"begin isolation level {isolation}; select 1")
    await sql.execute("insert into orders (id) values (1)")
    for total in range(1, 5):
        await sql.execute("update orders set total = $1", total)
    assert summary(await copy.pull()) == ["1@5"]
    await sql.execute("delete from orders")
    if poll_between:
        assert summary(await copy.poll()) == ["-1"]
    await writer.execute("insert into orders (id) values (1); commit")
    assert summary(await copy.poll()) == ["1@7"]


async def test_a_transaction_is_one_version_and_a_write_of_the_same_values_is_none(orders, sql, copy_of):
    """G7"""
    copy = copy_of()
    await sql.execute(
        "insert into orders (id) values (1); update orders set total = 1; update orders set total = 2"
    )
    assert summary(await copy.pull()) == ["1@1"]
    await sql.execute("update orders set total = 2")
    await sql.execute("update orders set total = 3; update orders set total = 2")
    assert await copy.poll() == []


async def test_a_key_that_moves_behind_the_cursor_is_removed_and_entered(orders, sql, copy_of):
    await sql.execute("insert into orders (id) values (10), (20), (30)")
    copy = copy_of(query={"limit": 2})
    assert summary(await copy.poll()) == ["10@1", "20@1"]
    await sql.execute("update orders set id = 5 where id = 30")
    assert sorted(summary(await copy.pull())) == ["-30", "5@1"]


async def test_a_removal_survives_a_later_change_at_any_limit(orders, sql, copy_of):
    """G5"""
    await sql.execute("insert into orders (id) values (1)")
    copy = copy_of(criteria="status!=cancelled", query={"limit": 1})
    await copy.pull()
    await sql.execute("update orders set status = 'cancelled'")
    await sql.execute("update orders set total = 9")
    assert summary(await copy.pull()) == ["-1"]


async def test_ids_that_never_matched_are_never_sent(orders, sql, copy_of):
    """G5"""
    await sql.execute("insert into orders (id, customer) values (1, 'bob'), (2, 'bob')")
    copy = copy_of(path={"customer": "ann"})
    await copy.pull()
    await sql.execute("delete from orders where id = 1")
    await sql.execute("update orders set customer = 'ann'; update orders set customer = 'cat'")
    await sql.execute("insert into orders (id) values (3); delete from orders where id = 3")
    await sql.execute("begin; insert into orders (id) values (4); rollback")
    assert await copy.pull() == []


async def test_catching_up_downloads_one_part_for_each_entity_in_the_order_of_last_changes(
    orders, sql, copy_of
):
    """G6"""
    await sql.execute("insert into orders (id) select generate_series(1, 10)")
    copy = copy_of(query={"limit": 3})
    await copy.pull()
    for round in range(1, 21):
        await sql.execute("update orders set total = $1", round)
    for id in (7, 2):
        await sql.execute("update orders set total = 0 where id = $1", id)
    parts = summary(await copy.pull())
    assert (len(parts), parts[-2:]) == (10, ["7@22", "2@22"])


OWN_TRIGGER = """
    create function follow_up() returns trigger language plpgsql as $$ begin {}; return null; end $$;
    create trigger a_first after update on orders for each row
        when (pg_trigger_depth() = 0) execute function follow_up();
    update orders set status = 'paid' where id <= 2
"""


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(
            OWN_TRIGGER.format("update orders set total = total + 1 where id = new.id"), id="own row"
        ),
        pytest.param(
            OWN_TRIGGER.format("update orders set total = total + 1 where id = new.id + 1"), id="sibling"
        ),
        pytest.param(OWN_TRIGGER.format("delete from orders where id = new.id"), id="trigger deletes"),
        "with gone as (delete from orders returning id)"
        " insert into orders (id, total) select id, 7 from gone",
        "merge into orders using (values (1), (2), (9)) v(id) on orders.id = v.id"
        " when matched and v.id = 1 then delete"
        " when matched then update set total = 5 when not matched then insert (id) values (v.id)",
        "begin; update orders set total = 1; savepoint s; delete from orders; rollback to s;"
        " savepoint t; insert into orders (id) values (8); release t; commit",
        "insert into orders (id) values (1), (7) on conflict (id) do update set total = 3",
        "set session_replication_role = replica; update orders set total = 4",
        "create table owners (id int primary key); insert into owners values (1), (2), (3);"
        " alter table orders add foreign key (id) references owners on delete cascade;"
        " delete from owners where id = 2",
        "update orders set id = -id; update orders set id = 4 + id",
    ],
)
async def test_the_copy_converges_after(orders, sql, database, copy_of, write):
    """G1"""
    if write.startswith("merge") and sql.get_server_version().major < 15:
        pytest.skip("MERGE came with PostgreSQL 15")
    await sql.execute("insert into orders (id, total) values (1, 10), (2, 20), (3, 30)")
    copy = copy_of()
    await copy.pull()
    before = copy.rows("id", "status", "total")
    await sql.execute(write)
    assert await converged(copy, sql)
    assert copy.rows("id", "status", "total") != before
    assert (await verify(database, *await tracked_tables(database))).entities == 0


async def test_rows_that_come_through_copy_arrive(orders, sql, copy_of):
    copy = copy_of()
    await copy.pull()
    await sql.copy_records_to_table("orders", records=[(1,), (2,)], columns=["id"])
    assert summary(await copy.poll()) == ["1@1", "2@1"]


async def test_serializable_writers_of_distinct_rows_neither_abort_nor_wait(orders, connect, copy_of):
    """G4. All sixteen are open at once, so a writer that waited for another would hit its lock timeout."""
    copy = copy_of()
    await copy.pull()
    writers = [await connect() for _ in range(16)]
    for round in range(3):
        for number, writer in enumerate(writers):
            await writer.execute(
                "begin isolation level serializable; set local lock_timeout = '1s';"
                f"insert into orders (id) values ({round * 16 + number})"
            )
        await asyncio.gather(copy.pull(), *(writer.execute("commit") for writer in writers))
    await copy.pull()
    assert len(copy.entries) == 48


async def test_a_poll_aborts_no_writer_where_the_database_is_serializable_by_default(
    sql, connect, track, copy_of
):
    """G4. The writer has a conflict of its own, which only a second one would turn into an abort."""
    name = await sql.fetchval("select current_database()")
    await sql.execute(
        f"{ORDERS}; create table rates as select 1 as rate;"
        f"alter database {name} set default_transaction_isolation = serializable"
    )
    await track("orders")
    copy, writer, other = copy_of(), await connect(), await connect()
    await copy.pull()
    await writer.execute("begin; select * from rates")
    await other.execute("update rates set rate = 2")
    await copy.poll()
    await writer.execute("insert into orders (id) values (1); commit")
    assert summary(await copy.poll()) == ["1@1"]


async def test_writes_to_partitions_and_moves_between_them_arrive(sql, track, copy_of):
    await sql.execute(
        ORDERS + " partition by range (id);"
        "create table low partition of orders for values from (0) to (100);"
        "create table high (placed_at timestamptz, total numeric, status text,"
        " customer text not null, id integer not null);"
        "alter table orders attach partition high for values from (100) to (200);"
        "insert into orders (id) values (1)"
    )
    await track("orders")
    copy = copy_of()
    await copy.pull()
    await sql.execute(
        "insert into high (id, customer) values (150, 'bob'); update orders set id = 101 where id = 1"
    )
    assert sorted(summary(await copy.pull())) == ["-1", "101@1", "150@1"]
    await sql.execute(
        "create table top partition of orders for values from (200) to (300);"
        "insert into top (id) values (250)"
    )
    assert summary(await copy.pull()) == ["250@1"]


async def test_a_change_of_scale_alone_is_a_change(orders, sql, copy_of):
    await sql.execute("insert into orders (id, total) values (1, 1.0)")
    copy = copy_of()
    await copy.pull()
    await sql.execute("update orders set total = 1.00")
    assert summary(await copy.poll()) == ["1@2"]
    assert copy.rows("total") == [("1.00",)]


async def test_json_that_jsonb_cannot_hold_fails_no_write_and_stalls_no_feed(sql, track, copy_of):
    """G4"""
    await sql.execute("create table notes (id int primary key, body json)")
    await track("notes")
    copy, fresh = copy_of("notes"), copy_of("notes")
    await copy.pull()
    await sql.execute(r"""insert into notes values (1, '{"a": "\u0000"}'), (2, '{"a": 1}')""")
    await copy.pull()
    await fresh.pull()
    assert copy.entries == fresh.entries
    assert [copy.entries[id]["body"] for id in "12"] == [r'{"a": "\u0000"}', {"a": 1}]


async def test_a_writer_needs_no_right_on_the_changelog_and_cannot_read_it(orders, sql, copy_of):
    copy = copy_of()
    await copy.pull()
    role = await sql.fetchval("select 'writer_' || current_database()")
    await sql.execute(f"create role {role}; grant insert on orders to {role}; set role {role}")
    try:
        await sql.execute("insert into orders (id) values (1)")
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await sql.execute("select * from wakeline.keys")
    finally:
        await sql.execute(f"reset role; drop owned by {role}; drop role {role}")
    assert summary(await copy.poll()) == ["1@1"]


async def test_a_filter_that_never_matches_outlives_any_pruning_behind_it(orders, sql, database, copy_of):
    """G9"""
    copy = copy_of(criteria="status==never")
    await copy.pull()
    (table,) = await tracked_tables(database)
    for id in range(3):
        await sql.execute("insert into orders (id) values ($1)", id)
        assert await copy.poll() == []
        assert await prune(database, table, timedelta(0)) == 1
    assert await copy.poll() == []


async def test_a_locked_table_delays_neither_its_changes_nor_another_table(
    orders, sql, connect, track, copy_of
):
    """G4"""
    await sql.execute("create table notes (id int primary key); insert into notes values (1)")
    await track("notes")
    copy, migration = copy_of(), await connect()
    await copy.pull()
    await sql.execute("insert into orders (id) values (1)")
    await migration.execute("begin; lock table orders")
    blocked = [asyncio.create_task(copy_of().pull()) for _ in range(20)]
    assert summary(await copy.poll()) == ["1@1"]
    assert summary(await copy_of("notes").pull()) == ["1@1"]
    assert not any(task.done() for task in blocked)
    await migration.execute("commit")
    assert {len(parts) for parts in await asyncio.gather(*blocked)} == {1}
