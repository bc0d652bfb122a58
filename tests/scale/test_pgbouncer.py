"""Everything through PgBouncer in transaction mode, with 2 server connections."""

import asyncio
from datetime import timedelta

import pytest

from tests.scale.project import FEED, FILES, MANIFEST, TABLE, read
from tests.support.wire import EVENTS, NDJSON, ndjson, next_event, until
from wakeline import admin
from wakeline import changelog as log
from wakeline.client import Client
from wakeline.database import Database

CSV = {"content-type": "text/csv"}


@pytest.fixture
def pooled_url(pgbouncer, database_url):
    return pgbouncer(database_url)


@pytest.fixture
async def servers(pooled_url, serve, orders):
    """Each with a pool of ten, so that they compete for the two."""
    return [await serve(MANIFEST, FILES, database_url=pooled_url) for _ in range(2)]


async def test_a_database_is_set_up_and_administered_through_it(pgbouncer, empty_url, connect):
    url, sql = pgbouncer(empty_url), await connect(empty_url)
    await sql.execute(f"{TABLE}; insert into orders (id) select generate_series(1, 50)")

    await admin.migrate(url)
    async with Database(url) as database:
        assert await admin.track(database, "orders") == 50
        (table,) = await log.tracked_tables(database)
        await sql.execute("update orders set total = 1 where id <= 5")
        assert await log.prune(database, table, timedelta(0))
        await admin.rotate_keys(database)
        await admin.rebuild(database, "orders", "rebuilt")
        assert await admin.untrack(database, "orders")

    assert await sql.fetch("table rebuilt order by id") == await sql.fetch("table orders order by id")
    assert not await sql.fetch(
        "select from pg_locks l join pg_database d on d.oid = l.database"
        " where locktype = 'advisory' and datname = current_database()"
    )


async def test_crowds_of_readers_and_writers_share_two_connections(servers, pooled_url, sql, connect):
    async def write(server, id):
        async with Client(server.url) as client:
            await client.call("POST", "/orders", body={"id": id})
            await client.call("PATCH", f"/orders/{id}", body={"total": id}, version=1)
            if id % 3 == 0:
                await client.call("DELETE", f"/orders/{id}")
            elif id % 3 == 1:
                await client.call("PATCH", f"/orders/{id}", body={"status": "cancelled"})
            else:
                assert (await client.call("GET", f"/orders/{id}"))["total"] == id
                assert len([part async for part in client.stream("GET", f"/orders/{id}/history")]) == 2

    async def copy(server, limit):
        # Without the client library, which would hide a failure by asking again.
        versions, token, empty_replies = {}, None, 0
        while empty_replies < 2:  # The first may be the last window.
            written = writing.done()
            parts, token = await read(server.http, token=token, limit=limit, criteria="status=in=(pending)")
            for id, _, version in (part.partition("@") for part in parts):
                versions[int(id.lstrip("-"))] = version
            empty_replies += written and not parts
        return sorted(id for id, version in versions.items() if version)

    writing = asyncio.gather(*(write(servers[id % 2], id) for id in range(10, 40)))
    copies = await asyncio.gather(*(copy(servers[limit % 2], limit) for limit in range(1, 9)))

    await writing
    expected = await sql.fetchval("select array_agg(id order by id) from orders where status = 'pending'")
    assert copies == [expected] * 8
    borrowers = [await connect(pooled_url) for _ in range(8)]
    async with borrowers[0].transaction():
        pids = await asyncio.gather(
            *(b.fetchval("select pg_backend_pid(), pg_sleep(0.02)") for b in borrowers)
        )
    assert len(set(pids)) == 2


async def test_waiting_clients_wake_and_hold_no_connection(servers, sql):
    _, token = await read(servers[0].http)
    waits = asyncio.gather(*(read(server.http, token=token, wait=60) for server in servers * 25))
    live = await servers[1].http.get(FEED, params={"token": token}, headers=EVENTS)
    await until(lambda: sum(server.service.runtime.changelog.waiting for server in servers) == 51)

    assert (await servers[0].http.patch("/orders/2", json={"total": 5})).status == 200

    assert [parts for parts, _ in await waits] == [["2@2"]] * 50
    while "entry" not in (event := await next_event(live))["data"]:
        pass
    assert event["data"]["entry"]["total"] == 5


async def test_slow_imports_leave_the_connections_to_feeds(servers, sql):
    begun, go_on = asyncio.Barrier(5), asyncio.Event()

    async def sheet(start):
        yield b"id,status,total\n" + b"".join(b"%d,shipped,1\n" % id for id in range(start, start + 500))
        await begun.wait()
        await go_on.wait()
        yield b"%d,lost,1\n" % (start + 500)

    imports = asyncio.gather(
        *(
            servers[n % 2].http.post("/orders/imports", data=sheet(n * 1000), headers=CSV)
            for n in (1, 2, 3, 4)
        )
    )
    await begun.wait()
    parts, token = await read(servers[0].http)
    assert parts == ["1@1", "2@1", "3@1"]
    go_on.set()

    for response in await imports:
        report = await response.json()
        assert (report["imported"], report["rejected"]) == (500, 1)
    assert len((await read(servers[1].http, token=token, limit=5000))[0]) == 2000


async def test_operations_query_and_stateful_calls_cross_servers(servers, sql):
    await sql.execute("update orders set status = 'shipped'")
    instance = (await (await servers[0].http.post("/orders/tallies")).json())["instance"]

    async def shipments(server):
        return await ndjson(await server.http.post("/orders/shipments", json={"ids": [3, 1]}, headers=NDJSON))

    async def tally():
        return (await (await servers[1].http.post(f"/orders/tallies/{instance}")).json())["calls"]

    streams, tallies = await asyncio.gather(
        asyncio.gather(*map(shipments, servers * 5)), asyncio.gather(*(tally() for _ in range(10)))
    )

    assert streams == [[{"chunk": {"shipped": 3}}, {"chunk": {"shipped": 1}}, {"done": True}]] * 10
    assert sorted(tallies) == list(range(1, 11))


async def test_a_migration_under_the_servers_is_followed(servers, sql):
    for server in servers:
        await read(server.http)

    await sql.execute("alter table orders alter total type text using total || ' euro'")

    for server in servers:
        lines = await ndjson(await server.http.get(FEED, headers=NDJSON))
        assert lines[0]["chunk"]["entry"]["total"] == "0 euro"


async def test_nothing_is_left_behind_for_the_next_borrower(servers, pooled_url, sql, connect):
    _, token = await read(servers[0].http)
    await servers[0].http.patch("/orders/2", json={"total": 5}, headers=servers[0].bearer("ann"))
    await servers[1].http.post("/orders/imports", data=b"id,total\n9,9\n", headers=CSV)
    assert (await read(servers[1].http, token=token))[0] == ["2@2", "9@1"]
    for server in servers:
        await server.stop()

    for borrower in [await connect(pooled_url) for _ in range(2)]:
        await borrower.execute("begin")  # So that the second gets the other connection.
        left = await borrower.fetch(
            """
            select name from pg_settings where source = 'session' and name <> all($1)
            union all select name from pg_prepared_statements
            union all select relname from pg_class where relnamespace = pg_my_temp_schema()
            union all select actor from current_setting('wakeline.actor', true) actor where actor <> ''
        """,
            ["application_name", "client_encoding", "jit"],
        )  # PgBouncer sets two itself, and asyncpg the third.
        assert left == []
