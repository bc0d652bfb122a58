"""An anonymous feed with `cache:seconds`, behind nginx's cache."""

import asyncio
import logging
import resource
import time
from datetime import timedelta

import pytest

from tests.scale.project import read
from tests.support.daemons import PAGE
from tests.support.docs import example
from tests.support.wire import EVENTS, NDJSON, next_event, until
from wakeline.changelog import prune, tracked_tables
from wakeline.client import Client

FEED = "/catalog/feed"
MANIFEST = example(PAGE, "cached-feed")
PATIENT = "proxy_cache_lock_timeout 60s; proxy_cache_lock_age 60s;"
"""By default, nginx lets a crowd through once the first of them has waited for five seconds."""


@pytest.fixture
async def behind_cache(nginx, serve, sql, track, caplog):
    """Starts the documented feed with another lifetime. Returns the server, and the cache's URL."""
    await sql.execute("create table products (id int primary key, name text)")
    await sql.execute("insert into products select n, 'kettle' from generate_series(1, 3) n")
    await track("products")
    caplog.set_level(logging.DEBUG, "wakeline.access")

    async def start(seconds, also=""):
        assert "cache:seconds: 5" in MANIFEST
        server = await serve(MANIFEST.replace("cache:seconds: 5", f"cache:seconds: {seconds}"))
        return server, nginx(also + example(PAGE, "nginx-cache"), server)

    return start


@pytest.fixture
def answered(caplog):
    """The statuses of the requests that reached the server."""
    return lambda: [record.status for record in caplog.records if record.name == "wakeline.access"]


@pytest.fixture
def many_files():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(before[0], 4096), before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.usefixtures("many_files")
async def test_a_thousand_equal_requests_reach_the_server_as_a_few(behind_cache, session, answered, sql):
    _, url = await behind_cache(60, PATIENT)
    http = session(url)
    _, token = await read(http, FEED)
    await sql.execute("update products set name = 'mug' where id = 2")

    replies = await asyncio.gather(*(read(http, FEED, token=token) for _ in range(1000)))

    assert [parts for parts, _ in replies] == [["2@2"]] * 1000
    assert len(answered()) <= 1 + 5


async def test_clients_that_wait_on_one_token_are_all_woken(behind_cache, session, sql):
    server, url = await behind_cache(60)
    http = session(url)
    _, token = await read(http, FEED)
    waits = asyncio.gather(*(read(http, FEED, token=token, wait=30) for _ in range(50)))
    await until(lambda: server.service.runtime.changelog.waiting)

    await sql.execute("delete from products where id = 1")

    assert [parts for parts, _ in await waits] == [["-1"]] * 50


async def test_a_reply_of_several_pages_is_stored_too(behind_cache, session, answered, sql):
    _, url = await behind_cache(60)
    http = session(url)
    _, token = await read(http, FEED)
    await sql.execute("insert into products select n, 'mug' from generate_series(4, 2503) n")

    first, second = [await read(http, FEED, token=token, limit=5000) for _ in range(2)]

    assert len(first[0]) == 2500
    assert second == first
    assert answered() == [200, 200]


async def test_each_framing_is_stored_apart_and_a_live_feed_never(behind_cache, session, answered, sql):
    _, url = await behind_cache(60)
    http = session(url)
    query = {"token": (await read(http, FEED))[1]}
    framings = {"application/x-ndjson": "application/x-ndjson", "application/yaml": "multipart/yaml"}
    for accept, content_type in [*framings.items()] * 2:
        assert (await http.get(FEED, params=query, headers={"accept": accept})).content_type == content_type
    assert len(answered()) == 1 + len(framings)

    live = await http.get(FEED, params=query, headers=EVENTS)
    await sql.execute("delete from products where id = 1")

    async with asyncio.timeout(20):
        while (await next_event(live))["data"] != {"removed": "1"}:
            pass


async def test_a_stored_reply_hides_a_change_for_its_lifetime_and_at_most_a_second_more(
    behind_cache, session, sql
):
    _, url = await behind_cache(2)
    http = session(url)
    _, token = await read(http, FEED)
    asked_at = time.monotonic()
    await read(http, FEED, token=token)
    stored_by = time.monotonic()
    await sql.execute("delete from products where id = 1")

    while True:
        began = time.monotonic()
        if (await read(http, FEED, token=token))[0] == ["-1"]:
            break
        assert began < stored_by + 2 + 1
        await asyncio.sleep(0.05)

    assert time.monotonic() > asked_at + 2


async def test_a_token_that_expires_behind_the_cache_costs_one_410(
    behind_cache, session, answered, sql, database
):
    """The cache holds a first reply that ends in the dead token, and ignores a client's no-cache."""
    _, url = await behind_cache(60)
    (table,) = await tracked_tables(database)
    async with Client(url) as client:
        feed = client.feed(FEED)
        await feed.next_window()
        await sql.execute("delete from products where id = 1")
        await prune(database, table, timedelta(0))

        await feed.sync()

    assert sorted(entry["id"] for entry in feed.entries()) == ["2", "3"]
    assert answered() == [200, 410, 200, 200]


async def test_a_crowd_with_one_dead_token_reaches_the_server_as_a_few(
    behind_cache, session, answered, sql, database, monkeypatch
):
    _, url = await behind_cache(60, PATIENT)
    http = session(url)
    (table,) = await tracked_tables(database)
    _, dead = await read(http, FEED)
    # So that the 410 is still stored when the last of the crowd looks for it.
    monkeypatch.setattr("wakeline.http.endpoints.feeds._FIRST_REPLY_SECONDS", 60)
    await sql.execute("delete from products where id = 1")
    await prune(database, table, timedelta(0))

    async def recover():
        assert (await http.get(FEED, params={"token": dead}, headers=NDJSON)).status == 410
        parts, token = await read(http, FEED)
        return parts + (await read(http, FEED, token=token))[0]

    assert await asyncio.gather(*(recover() for _ in range(100))) == [["2@1", "3@1"]] * 100
    assert answered().count(410) <= 5
