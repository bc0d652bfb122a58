"""The client against the service itself, on Postgres."""

import asyncio
from datetime import timedelta

import pytest

from tests.client.scripted import following
from tests.support.server import bearer
from tests.support.wire import until
from wakeline.changelog import prune, tracked_tables
from wakeline.client import Client, Rejection

MANIFEST = """
components:
  notes:
    entity: { table: notes }
    exposition:
      /feed:
        auth:role: staff
        GET: { endpoint: stream, io:output: [id, VERSION], query: { limit: { value: 3 } } }
"""


def credential(user="reader", lifetime=3600):
    return bearer(user, "staff", lifetime=lifetime)["authorization"].removeprefix("Bearer ")


async def test_a_followed_copy_outlasts_an_expired_credential_and_an_expired_token(
    serve, sql, database, track, copy
):
    """G8"""
    await sql.execute(
        "create table notes (id int primary key); insert into notes select generate_series(1, 7)"
    )
    await track("notes")
    (table,) = await tracked_tables(database)
    server = await serve(MANIFEST)
    current = [credential(lifetime=-60)]

    def renewing(renew):
        if renew:
            current.append(credential())
        return current[-1]

    async with Client(server.url, credential=renewing) as client:
        feed = client.feed("/notes/feed/", copy=copy)
        await feed.sync()
        await sql.execute("delete from notes where id = 1; insert into notes values (8), (9)")
        await prune(database, table, timedelta(0))
        counts = set()
        feed.subscribe(lambda: counts.add(feed.count()))
        async with following(feed):
            await until(lambda: feed.status == "live")
            await sql.execute("insert into notes values (10)")
            await until(lambda: feed.get("10"))

    assert sorted(int(entry["id"]) for entry in feed.entries()) == list(range(2, 11))
    assert (counts, feed.downloaded_parts, len(current)) == ({7, 8, 9}, 7 + 8 + 1, 2)


async def test_an_upload_that_is_refused_midway_raises_the_refusal(demo):
    async def endless():
        while True:
            yield bytes(65536)
            await asyncio.sleep(0)

    async with Client(demo.url) as client:
        with pytest.raises(Rejection) as raised:
            await client.upload("/pictures/thumbnails/", endless(), type="image/png")

    assert raised.value.code == "TOO_LARGE"


TRADE = """
components:
  customers:
    entity: { table: customers }
  orders:
    entity:
      table: orders
      relations:
        customer: { one: customers, by: { customer_id: id } }
    exposition:
      /:
        auth:role: staff
        GET: { endpoint: stream, io:output: true }
        POST: { endpoint: create, io:input: [total], io:output: true }
      /list:
        auth:role: staff
        GET: { endpoint: stream, io:output: [id, total, customer.name], query: { selectors: [total] } }
"""


@pytest.fixture
async def trade(serve, sql, track):
    await sql.execute(
        """
        create table customers (id int primary key, name text);
        create table orders (id bigserial primary key, customer_id int, total numeric, version int);
        insert into customers values (1, 'Ann');
        insert into orders (customer_id, total) select 1, n + 1e-21 from generate_series(1, 9) n
        """
    )
    await track("customers")
    await track("orders")
    return await serve(TRADE)


async def test_live_lists_refill_and_grow_alone_and_in_a_replica(trade, sql, tmp_path):
    """G12"""
    path = "/orders/list/?top=3&sort=total:desc&count=true"
    async with Client(trade.url, credential=lambda _: credential()) as client:
        with client.replica(tmp_path / "replica.db", {"largest": path}) as replica:
            feed = client.feed(path)
            lists = [feed, replica.feed("largest")]

            def all_show(*expected):
                return all(
                    ("".join(e["id"] for e in x.entries()), x.more, x.total) == expected for x in lists
                )

            async with following(feed), following(replica):
                await until(lambda: all_show("987", True, 9))
                await sql.execute("delete from orders where id = 8")
                await until(lambda: all_show("976", True, 8))
                for each in lists:
                    await each.load_more(10)
                assert all_show("97654321", False, 8)
                assert feed.downloaded_parts == replica.downloaded_parts == 3 + 2 + 5
                await sql.execute(
                    "update customers set name = 'Bea'; update orders set total = 0 where id = 2"
                )
                await until(lambda: all_show("97654312", False, 8))

            assert feed.entries() == lists[1].entries()
            first = replica.query("select total_text, customer ->> 'name' from largest where id = 9")
            assert tuple(first[0]) == ("9.000000000000000000001", "Bea")


async def test_a_users_view_follows_a_table_through_migrations(trade, sql, tmp_path):
    """G8"""
    async with Client(trade.url, credential=lambda _: credential()) as client:
        with client.replica(tmp_path / "replica.db", {"orders": "/orders/"}) as replica:
            await replica.sync()
            replica.query("create index mine on orders (total)")
            replica.query("create view totals as select id, total from orders indexed by mine")
            for migration, select in [
                ("add column paid boolean default true", "select id, paid from orders"),
                ("alter column total type integer", "select id, total from orders"),
                ("drop column customer_id", "select id, version from orders"),
            ]:
                await sql.execute(f"alter table orders {migration}")
                await replica.sync()
                assert set(map(tuple, replica.query(select))) == set(map(tuple, await sql.fetch(select)))

            assert set(map(tuple, replica.query("select * from totals"))) == {(n, n) for n in range(1, 10)}


async def test_a_queue_is_not_sent_as_whoever_signs_in_next(trade, sql, tmp_path):
    """G15"""
    signed_in = ["ann"]
    async with Client(trade.url, credential=lambda _: credential(signed_in[-1])) as client:
        with client.replica(tmp_path / "replica.db", {"orders": "/orders/"}) as replica:
            await replica.sync()
            with replica.write() as write:
                write.create("orders", {"total": "10"}, path="/orders/")
            counts = []
            for user in ("bob", "ann"):
                signed_in.append(user)
                await replica.sync()
                counts.append(
                    (replica.feed("orders").count(), await sql.fetchval("select count(*) from orders"))
                )

    assert counts == [(9, 9), (10, 10)]
