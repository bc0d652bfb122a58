import asyncio
import json
import os
import signal

import pytest

from tests.scale.project import FEED, FILES, MANIFEST, read
from tests.support.daemons import PAGE
from tests.support.docs import example
from tests.support.wire import EVENTS, next_event, until

pytestmark = pytest.mark.usefixtures("orders")

UNTUNED = "server { listen 8080; location / { proxy_pass http://127.0.0.1:8001; } }"


async def next_part(response, marker):
    """Fails if a buffer on the way holds it back, since nothing more is sent until it has arrived."""
    async with asyncio.timeout(20):
        return await response.content.readuntil(marker)


async def test_every_worker_of_every_server_continues_any_token(nginx, serve_process, session, sql):
    """G9. Each worker is left the only one running in its server, so that it must take its turn."""
    arguments = ["--workers", "2", "--access-log"]
    servers = await asyncio.gather(*(serve_process(MANIFEST, FILES, arguments=arguments) for _ in range(2)))
    workers = await asyncio.gather(*map(worker_pids, servers))
    writes = (
        "insert into orders (id) select generate_series(4, 8)",
        "update orders set total = 1 where id = 1",
    )
    received, token = [], None

    for write, *resting in zip(writes, *workers, strict=True):
        for pid in resting:
            os.kill(pid, signal.SIGSTOP)
        try:
            await sql.execute(write)  # Not before, or a worker could be stopped while it seals this.
            # A new nginx, since an old one keeps connections to the workers that are stopped.
            http = session(nginx(example(PAGE, "nginx"), *servers))
            for _ in range(3):
                parts, token = await read(http, token=token, limit=2)
                received += parts
        finally:
            for pid in resting:
                os.kill(pid, signal.SIGCONT)

    assert received == [*(f"{id}@1" for id in range(1, 9)), "1@2"]
    for server, pids in zip(servers, workers, strict=True):
        await until(lambda server=server, pids=pids: answered_by(server, FEED) == pids)


async def worker_pids(server):
    async def both_have_answered():
        closing = {"connection": "close"}
        await asyncio.gather(*(server.http.post("/orders/tallies", headers=closing) for _ in range(8)))
        await asyncio.sleep(0.1)
        return len(answered_by(server, "/orders/tallies")) == 2

    await until(both_have_answered)
    return answered_by(server, "/orders/tallies")


def answered_by(server, route):
    return {
        line["pid"] for line in map(json.loads, server.log().split("\n")[:-1]) if line.get("route") == route
    }


async def test_a_server_that_stops_costs_its_clients_no_error(nginx, serve, session, sql):
    servers = [await serve(MANIFEST, FILES) for _ in range(2)]
    http = session(nginx(example(PAGE, "nginx"), *servers))
    _, token = await read(http)
    waits = [asyncio.create_task(read(http, token=token, wait=60)) for _ in servers]
    await until(lambda: all(server.service.runtime.changelog.waiting for server in servers))

    await servers[0].stop()
    await sql.execute("delete from orders where id = 2")

    replies = sorted(await asyncio.gather(*waits))
    assert [parts for parts, _ in replies] == [[], ["-2"]]
    for _ in servers:
        assert (await read(http, token=replies[0][1]))[0] == ["-2"]


async def test_a_stateful_call_finds_its_process_whichever_server_takes_it(nginx, serve, session):
    servers = [await serve(MANIFEST, FILES) for _ in range(2)]
    http = session(nginx(example(PAGE, "nginx"), *servers))
    instance = (await (await http.post("/orders/tallies")).json())["instance"]

    replies = [await (await http.post(f"/orders/tallies/{instance}")).json() for _ in range(4)]

    assert replies == [{"instance": instance, "calls": calls} for calls in (1, 2, 3, 4)]


async def test_the_documented_site_passes_large_uploads_and_hides_the_metrics(nginx, serve, session):
    servers = [await serve(MANIFEST, FILES) for _ in range(2)]
    http = session(nginx(example(PAGE, "nginx"), *servers))
    sheet = b"id,total\n" + b"".join(b"%d,%s7\n" % (id, b" " * 1000) for id in range(1, 2001))

    response = await http.post("/orders/imports", data=sheet, headers={"content-type": "text/csv"})

    assert (await response.json())["imported"] == 2000
    assert (await http.get("/metrics")).status == 404


@pytest.fixture
async def untuned(nginx, serve, session):
    server = await serve(MANIFEST, FILES, heartbeat_seconds=0.05)
    return server, session(nginx(UNTUNED, server))


async def test_untuned_nginx_passes_on_each_change_of_a_live_feed_at_once(untuned, sql):
    _, http = untuned
    _, token = await read(http)
    live = await http.get(FEED, params={"token": token}, headers=EVENTS)

    for total in (1, 2, 3):
        await sql.execute("update orders set total = $1 where id = 1", total)
        async with asyncio.timeout(20):
            while "entry" not in (event := await next_event(live))["data"]:
                pass
        assert event["data"]["entry"]["total"] == total

    for _ in range(3):
        await next_part(live, b":\n\n")


async def test_untuned_nginx_holds_a_wait_and_ends_it_when_its_client_leaves(untuned, sql):
    server, http = untuned
    changelog = server.service.runtime.changelog
    _, token = await read(http)
    staying, leaving = (asyncio.create_task(read(http, token=token, wait=60)) for _ in range(2))
    await until(lambda: changelog.waiting == 2)

    leaving.cancel()
    await until(lambda: changelog.waiting == 1)
    await sql.execute("update orders set status = 'cancelled' where id = 3")

    assert (await staying)[0] == ["-3"]


@pytest.mark.parametrize("accept", ["application/x-ndjson", "application/json", "text/event-stream"])
async def test_untuned_nginx_passes_on_each_part_of_a_reply_stream_at_once(untuned, sql, accept):
    _, http = untuned
    response = await http.post("/orders/shipments", json={"ids": [2, 1, 3]}, headers={"accept": accept})

    for id in (2, 1, 3):
        await sql.execute("update orders set status = 'shipped' where id = $1", id)
        assert (await next_part(response, b"}")).endswith(b"}")
        if id != 3:
            await next_part(response, b":\n\n:\n\n" if accept == "text/event-stream" else b"  ")

    assert response.status == 201
