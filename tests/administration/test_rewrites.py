"""A table that gets a new file is compared only where its values can have changed (G8, G9)."""

import asyncio

import pytest

from tests.support.administration import SHOWN, equal
from tests.support.feeds import ORDERS, selected, summary
from wakeline.admin import verify
from wakeline.changelog import tracked_tables
from wakeline.changelog.sealer import Sealer

FORTY = "insert into orders (id, total) select g, g from generate_series(1, 40) g"
WORK = """
    select case when settling then 'columns' when comparison is null then 'nothing' else 'table' end
    from wakeline.tables
"""
RETYPE = "alter table orders alter total type numeric(9, 2) using total * 2"
HALVES = """
    partition by range (id);
    create table low partition of orders for values from (0) to (20);
    create table high partition of orders default
"""
ONE_MORE = "insert into orders values (50)"
SAVE = "create temp table saved as table orders"


@pytest.mark.parametrize("partitions", ["", HALVES], ids=["plain", "partitioned"])
@pytest.mark.parametrize(
    ("statements", "compared"),
    [
        (["vacuum full orders"], "nothing"),
        (["delete from orders where id = 1", "vacuum full orders", ONE_MORE], "nothing"),
        (["alter table orders add rank int default 7", "vacuum full orders"], "columns"),
        (["alter table orders add luck float default random()"], "columns"),
        ([RETYPE], "columns"),
        (["update orders set total = 1", RETYPE, "update orders set total = 2 where id = 2"], "columns"),
        (["alter table orders alter status type text using upper(status)"], "columns"),
        (["truncate orders", "vacuum full orders"], "table"),
        ([SAVE, "truncate orders", "insert into orders select * from saved where id > 1"], "table"),
        ([SAVE, "truncate orders", "insert into orders table saved", ONE_MORE], "table"),
        (["truncate orders", "insert into orders values (2), (30)", RETYPE, "analyze orders"], "table"),
    ],
)  # fmt: skip
async def test_what_is_compared_after(sql, track, database, copy_of, partitions, statements, compared):
    await sql.execute(f"{ORDERS} {partitions}; {FORTY}")
    await track("orders")
    for statement in statements:
        await sql.execute(statement)
    (table,) = await tracked_tables(database)
    await sql.execute("select wakeline.note_migration($1)", table.id)
    assert await sql.fetchval(WORK) == compared
    assert (await verify(database, table)).entities == 0


async def test_one_truncated_partition_is_noticed_beside_others_that_were_only_rewritten(sql, track, copy_of):
    await sql.execute(f"{ORDERS} {HALVES}; {FORTY}")
    await track("orders")
    copy = copy_of()
    await copy.pull()
    await sql.execute("truncate low; update orders set id = 1 where id = 40")
    await sql.execute("vacuum full orders")
    await copy.pull()
    assert await equal(copy, sql)


async def test_another_expression_for_the_generated_column_of_a_partition_is_noticed(sql, track, copy_of):
    if sql.get_server_version().major < 17:
        pytest.skip("SET EXPRESSION came with PostgreSQL 17")
    await sql.execute(
        f"{ORDERS} {HALVES}; {FORTY}; alter table orders add n int generated always as (1) stored"
    )
    await track("orders")
    copy = copy_of(output=("id", "n"))
    await copy.pull()
    await sql.execute("alter table low alter n set expression as (2)")
    await copy.recover()
    assert copy.rows("id", "n") == await selected(sql, "select id::text, n from orders")


@pytest.fixture
def held_back(monkeypatch):
    """No column is compared until this event is set."""
    released, work = asyncio.Event(), Sealer._work

    async def after_release(self, id, progress, *, early, **options):
        if not early:
            await released.wait()
        return await work(self, id, progress, early=early, **options)

    monkeypatch.setattr(Sealer, "_work", after_release)
    return released


async def test_while_a_column_settles_only_the_feeds_that_use_it_wait(
    held_back, small_steps, orders, sql, copy_of, database
):
    await sql.execute(FORTY)
    narrow = copy_of(output=("id", "status", "VERSION"))
    users = [
        copy_of(output=(*SHOWN, "VERSION")),
        copy_of(),
        copy_of(output=("id",), criteria="total>40"),
        copy_of(output=("id",), query={"top": 3, "sort": "total:desc"}, selectors=("total",)),
        copy_of(output=("id",), created="placed_at", query={"sort": "CREATED"}),
    ]
    for copy in (narrow, *users):
        await copy.pull()
    await sql.execute(f"update orders set status = 'paid' where id = 1; {RETYPE}")
    await sql.execute("alter table orders alter placed_at type timestamp")
    waiting = [asyncio.create_task(copy.recover()) for copy in users]

    assert summary(await narrow.pull()) == ["1@2"]
    await sql.execute("update orders set status = 'paid' where id = 2; delete from orders where id = 3")
    assert sorted(summary(await narrow.pull())) == ["-3", "2@2"]
    assert len(await copy_of(output=("id", "status")).pull()) == 39
    assert not any(task.done() for task in waiting)

    held_back.set()
    assert await asyncio.gather(*waiting) == [False] * 5
    assert await equal(users[0], sql)
    assert users[2].rows("id") == await selected(sql, "select id::text from orders where total > 40")
    assert await narrow.pull() == []
    assert (await verify(database, *await tracked_tables(database))).entities == 0


async def test_a_truncate_while_a_column_settles_stops_every_feed_until_it_is_compared(
    held_back, orders, sql, copy_of
):
    await sql.execute(FORTY)
    narrow = copy_of(output=("id", "status", "VERSION"))
    await narrow.pull()
    await sql.execute(RETYPE)
    assert await narrow.pull() == []
    await sql.execute("truncate orders")
    assert len(await narrow.pull()) == 40 and not narrow.entries
