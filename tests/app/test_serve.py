import json
import os
import signal

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.wire import EVENTS, NDJSON, ndjson, next_event, until

MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        exposition:
          /feed/:id: { auth:role: staff, GET: { endpoint: stream, io:output: true } }
"""
FEED = "/orders/feed/7"


@pytest.fixture(autouse=True)
async def orders(sql, track):
    await sql.execute("create table orders (id int primary key, note text); insert into orders values (7)")
    await track("orders")


async def metrics(server):
    families = text_string_to_metric_families(await (await server.http.get("/metrics")).text())
    return {
        (sample.name, *map(sample.labels.get, sorted(sample.labels))): sample.value
        for family in families
        for sample in family.samples
    }


def answers(server):
    lines = map(json.loads, server.log().split("\n")[:-1])
    return [line for line in lines if line["logger"] == "wakeline.access"]


async def test_metrics_count_requests_parts_expired_tokens_and_waiting_clients(serve):
    server = await serve(MANIFEST)
    staff = server.bearer("ann", "staff")
    await server.http.get(FEED, headers=staff)
    await server.http.get(FEED, headers=staff, params={"token": "old"})
    await server.http.get("/no/such/path")
    live = await server.http.get(FEED, headers=staff | EVENTS)
    await next_event(live)

    await until(lambda: server.service.runtime.changelog.waiting)

    figures = await metrics(server)

    assert {name[1:]: count for name, count in figures.items() if name[0] == "wakeline_requests_total"} == {
        ("GET", "/orders/feed/:id", "200"): 2,
        ("GET", "/orders/feed/:id", "410"): 1,
        ("", "", "404"): 1,
    }
    names = ("parts_total", "waiting_clients", "open_streams")
    assert [figures[f"wakeline_{name}",] for name in names] == [2, 1, 1]
    assert [set(name[1:]) for name in figures if name[0] == "wakeline_expired_tokens_total"] == [
        {"invalid", "/orders/feed/:id"}
    ]
    assert {("wakeline_sealing_lag_seconds",), ("wakeline_pool_connections_in_use",)} <= figures.keys()


async def test_workers_continue_each_others_tokens_and_sum_their_metrics(serve_process, sql):
    """G9. The log holds neither token nor credential, and SIGTERM ends a live feed in good order."""
    server = await serve_process(MANIFEST, arguments=["--workers", "2", "--access-log"])
    assert server.url.startswith("http://127.0.0.1:")
    headers = server.bearer("ann", "staff")
    token = (await ndjson(await server.http.get(FEED, headers=headers | NDJSON)))[-2]["chunk"]
    await until(lambda: answers(server))
    first_worker = answers(server)[0]["pid"]

    os.kill(first_worker, signal.SIGSTOP)  # So that the other one takes the next connection.
    try:
        async with aiohttp.ClientSession(server.url) as fresh:
            assert (await fresh.get(FEED, params=token, headers=headers)).status == 200
    finally:
        os.kill(first_worker, signal.SIGCONT)

    assert (await metrics(server))["wakeline_requests_total", "GET", "/orders/feed/:id", "200"] == 2
    live = await server.http.get(FEED, params=token, headers=headers | EVENTS)
    assert await server.stop() == 0
    assert (await live.read()).endswith(b"event: done\ndata: true\n\n")
    assert len({line["pid"] for line in answers(server)}) == 2
    assert {(line["route"], line["status"]) for line in answers(server)} == {("/orders/feed/:id", 200)}
    assert token["token"] not in server.log()
    assert headers["authorization"].split()[1] not in server.log()
