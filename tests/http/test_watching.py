"""What an operator sees of a server: its gauges and its log."""

import asyncio
import json
import logging

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.wire import NDJSON, ndjson, until
from wakeline import operation
from wakeline.app.server import JsonLines

MANIFEST = f"""
    components:
      orders:
        entity: {{ table: orders }}
        operations: {__name__}
        exposition:
          /:
            auth:anyone: true
            /feed: {{ GET: {{ endpoint: stream, io:output: true }} }}
            /:id: {{ GET: {{ endpoint: get, io:output: true }} }}
            /count: {{ GET: {{ endpoint: count, io:output: true }} }}
            /broken/:key: {{ GET: {{ endpoint: broken }} }}
"""


@operation
async def count(context):
    async with context.database.connect() as connection:
        total = (await connection.exec_driver_sql("select count(*) from orders")).scalar()
    yield {"begun": True}
    yield {"total": total}


@operation
async def broken():
    raise OSError("the disk is full")


@pytest.fixture
async def server(serve, sql, track):
    await sql.execute("create table orders (id int primary key); insert into orders values (7)")
    await track("orders")
    server = await serve(MANIFEST)
    server.http.headers.update(server.bearer("ann"))
    return server


async def metric(server, name):
    families = text_string_to_metric_families(await (await server.http.get("/metrics")).text())
    (value,) = (
        each.value for family in families for each in family.samples if each.name == f"wakeline_{name}"
    )
    return value


def reaches(server, name, holds):
    async def condition():
        return holds(await metric(server, name))

    return until(condition)


async def test_the_connections_of_both_pools_are_counted_and_so_are_an_operations_parts(server, sql):
    async with sql.transaction():
        await sql.execute("lock table orders")
        replies = asyncio.gather(*(server.http.get(f"/orders/{path}") for path in ("7", "count", "count")))
        await reaches(server, "pool_connections_in_use", lambda count: count == 3)

    for reply in await replies:
        await reply.read()
    await reaches(server, "pool_connections_in_use", lambda count: count == 0)
    assert await metric(server, "parts_total") == 4


async def test_the_sealing_lag_grows_while_sealing_is_held_up(server, sql, connect, monkeypatch):
    monkeypatch.setattr("wakeline.changelog.upkeep._UPKEEP_SECONDS", 0.01)
    async with sql.transaction():
        await sql.execute("select wakeline.take_seal_lock(id) from wakeline.tables")
        await (await connect()).execute("insert into orders values (8)")
        await reaches(server, "sealing_lag_seconds", lambda seconds: seconds > 0)

    await reaches(server, "sealing_lag_seconds", lambda seconds: seconds == 0)


async def test_the_log_tells_of_refusals_and_failures_without_a_token_or_a_credential(server, caplog):
    caplog.set_level(logging.DEBUG, "wakeline")
    token = (await ndjson(await server.http.get("/orders/feed", headers=NDJSON)))[-2]["chunk"]["token"]
    good, expired = server.http.headers["authorization"], server.bearer("ann", lifetime=-1)

    await server.http.get("/orders/feed", params={"token": token + "x"})
    await server.http.get("/orders/feed", params={"token": token}, headers=expired)
    await server.http.get(f"/nowhere/{token}")
    await server.http.get(f"/orders/broken/{token}")

    log = list(map(JsonLines().format, caplog.records))
    lines = list(map(json.loads, log))
    (failure,) = (line for line in lines if line["level"] == "error")
    assert [line["status"] for line in lines if "status" in line] == [200, 410, 401, 404, 500]
    assert (failure["route"], "the disk is full" in failure["exception"]) == ("/orders/broken/:key", True)
    for secret in (token, good.split()[1], expired["authorization"].split()[1]):
        assert secret not in "".join(log)


async def test_the_metrics_name_a_stalled_route_and_only_the_log_names_its_row(serve, sql, track, caplog):
    await sql.execute("""
        create table people (email text primary key);
        create table visits (id int primary key, email text references people);
        insert into people values ('ann@example.com');
        insert into visits select generate_series(1, 3), 'ann@example.com';
    """)
    for table in ("people", "visits"):
        await track(table)
    manifest = """
        components:
          visits: { entity: { table: visits } }
          people:
            entity: { table: people, relations: { visits: { many: visits, by: { email: email } } } }
            exposition:
              /: { auth:anyone: true, GET: { endpoint: stream, io:output: [id, visits.id] } }
    """
    server = await serve(manifest, max_related_rows=2)

    await (await server.http.get("/people/", headers=server.bearer("bob"))).read()

    assert (await metric(server, "stalled"), "ann@example.com" in caplog.text) == (1, True)
    for path in ("/metrics", "/ready", "/openapi.json", "/docs"):
        assert "ann@" not in await (await server.http.get(path)).text()
