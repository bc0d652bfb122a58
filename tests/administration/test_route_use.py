"""`status` tells when each route was last used, and how far behind its clients were."""

import json

from tests.support.administration import THREE, until_true
from tests.support.wire import multipart

MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        exposition:
          /new: { anonymous: true, GET: { endpoint: stream, io:output: true } }
          /old: { anonymous: true, GET: { endpoint: stream, io:output: true } }
          /staff: { auth:role: staff, GET: { endpoint: stream, io:output: true } }
          /:id: { anonymous: true, DELETE: { endpoint: delete } }
"""


async def read(server, path, **parameters):
    return (await multipart(await server.http.get(path, params=parameters)))[-2]["token"]


async def test_status_shows_each_routes_last_use_and_its_clients_lag(
    orders, sql, serve, wakeline, monkeypatch
):
    monkeypatch.setattr("wakeline.changelog.usage._LAST_STORE_SECONDS", 60)
    await sql.execute(THREE)
    server = await serve(MANIFEST)
    offline = await read(server, "/orders/old")
    batch = {"calls": [{"method": "DELETE", "path": "/orders/1"}]}
    assert (await server.http.post("/_wakeline/batch", json=batch)).status == 200
    current = await read(server, "/orders/new")
    await sql.execute("update wakeline.seals set at = at - interval '71 hours'")

    for _ in range(20):
        await read(server, "/orders/new", token=current)
    await read(server, "/orders/old", token=await read(server, "/orders/old", token=offline))
    assert (await server.http.get("/orders/staff")).status == 401
    await server.stop()

    routes = {each["route"]: each for each in json.loads(await wakeline("status", "--json"))["routes"]}
    assert {name: bool(route["last_used"]) for name, route in routes.items()} == {
        "DELETE /orders/:id": True,
        "GET /orders/new": True,
        "GET /orders/old": True,
        "GET /orders/staff": False,
    }
    assert routes["GET /orders/new"]["seconds_behind_in_90_days"] == 0
    printed = (await wakeline("status")).splitlines()
    assert printed[-2].split()[-2:] == ["3d", "3d"] and "not since" in printed[-1]
    assert await sql.fetchval("select count(distinct route) from wakeline.route_use") == 4


async def test_a_request_writes_nothing_and_a_running_server_reports(orders, sql, serve, monkeypatch):
    monkeypatch.setattr("wakeline.changelog.usage._STORE_SECONDS", 3600)
    await read(await serve(MANIFEST), "/orders/new")
    assert not await sql.fetch("select from wakeline.route_use")

    monkeypatch.setattr("wakeline.changelog.usage._STORE_SECONDS", 0.05)
    await read(await serve(MANIFEST), "/orders/old")

    await until_true(sql, "select used_at from wakeline.route_use where route = 'GET /orders/old'")
