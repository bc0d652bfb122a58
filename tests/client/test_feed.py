import asyncio
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal

import pytest

from tests.client.scripted import (
    DONE,
    GONE,
    Answer,
    changes,
    entry,
    follow_for,
    following,
    held,
    lines,
    removed,
    value,
    window,
)
from wakeline.client import Client, MemoryCopy, SetupError

A, B, C = map(entry, "abc")


def one_entry(request):
    return changes([], "2") if "token" in request.query else window([A], "1")


async def test_entries_are_read_as_dicts_or_as_a_type_of_the_users(scripted, copy):
    @dataclass
    class Product:
        id: str
        price: Decimal

    server = await scripted([window([entry("a", price="1.10")], "1"), changes([], "2")])
    feed = server.client.feed("/feed/", copy=copy)
    assert (feed.count(), feed.synced_at) == (0, None)
    await feed.sync()

    assert feed.entries() == [feed.get("a")] == [{"id": "a", "VERSION": 1, "price": "1.10"}]
    assert feed.entries(Product) == [feed.get("a", Product)] == [Product("a", Decimal("1.10"))]
    assert (feed.count(), feed.get("b"), feed.downloaded_parts) == (1, None, 1)
    assert feed.synced_at.tzinfo


async def test_an_entry_with_an_equal_version_or_with_none_replaces(scripted, copy):
    later = [entry("a", 1, note="added"), {"entry": {"id": "b"}}]
    server = await scripted([window([A, B], "1"), changes(later, "2"), changes([], "3")])
    feed = server.client.feed("/feed/", copy=copy)
    await feed.sync()

    assert [feed.get("a"), feed.get("b")] == [part["entry"] for part in later]


async def test_follow_waits_only_once_it_has_caught_up_and_lets_go_when_cancelled(scripted):
    server = await scripted([window([A], "1"), changes([], "2"), changes([B, C], "3"), changes([], "4")])
    feed = server.client.feed("/feed/")

    assert await follow_for(feed, server, 5) == ("live", None)
    await server.requests[4].left.wait()
    assert server.sent("wait") == [None, None, "25", None, "25"]
    assert (feed.status, held(feed)) == ("idle", ["a@1", "b@1", "c@1"])


async def test_a_wait_that_another_read_has_overtaken_is_dropped(scripted, copy):
    late = asyncio.Event()
    overtaken = changes([entry("a", 2)], "3", gate=late)
    server = await scripted([window([A], "1"), changes([], "2"), overtaken, changes([removed("a")], "4")])
    feed = server.client.feed("/feed/", copy=copy)
    follower = asyncio.create_task(follow_for(feed, server, 5))
    await server.asked(3)
    await feed.sync()
    late.set()
    await follower

    assert (held(feed), server.sent("token")[4]) == ([], "4")


@pytest.mark.parametrize(
    ("path", "options", "resumed"),
    [
        ("/feed/", {"limit": 7}, True),
        ("/feed?stop=false", {}, True),
        ("/feed/", {"criteria": "status==open"}, False),
        ("/feed/?sort=id:desc", {}, False),
        ("/feed/?stop", {}, False),
        ("/other/", {}, False),
    ],
)
async def test_a_copy_is_resumed_only_under_its_own_url_and_query(scripted, copy, path, options, resumed):
    server = await scripted([window([B], "1"), changes([], "2")])
    await server.client.feed("/feed/", copy=copy).sync()
    server.script = one_entry
    feed = server.client.feed(path, copy=copy, **options)
    assert (feed.count(), bool(feed.get("b")), held(feed)) == (resumed, resumed, ["b@1"] * resumed)
    await feed.sync()

    assert (server.sent("token")[2], held(feed)) == (("2", ["b@1"]) if resumed else (None, ["a@1"]))


async def test_a_copy_is_not_resumed_at_another_service(scripted, copy):
    for server in (await scripted(one_entry), await scripted(one_entry)):
        await server.client.feed("/feed/", copy=copy).sync()
        assert server.sent("token") == [None, "1"]


async def test_two_feeds_that_share_a_copy_are_told_so_instead_of_overwriting_each_other(scripted):
    server, copy = await scripted(one_entry), MemoryCopy()
    reads = [server.client.feed(path, copy=copy).sync() for path in ("/one/", "/two/")]
    (refused,) = filter(None, await asyncio.gather(*reads, return_exceptions=True))

    assert "a copy of its own" in str(refused)


async def test_after_410_readers_see_the_old_copy_and_then_the_whole_new_one(scripted, copy, pauses):
    """G8"""
    anew = [GONE, window([A, B], "3"), window([C], "4"), changes([removed("b")], "5")]
    server = await scripted([window([entry("a", 9)], "1"), changes([], "2"), *anew])
    feed = server.client.feed("/feed/", copy=copy)
    await feed.sync()
    seen = set()
    feed.subscribe(lambda: seen.add(tuple(held(feed))))
    await feed.sync()

    assert (seen, pauses) == ({("a@9",), ("a@1", "c@1")}, [])


async def test_a_list_that_is_followed_waits_anew_once_it_has_grown(scripted, copy):
    def listed(*ids):
        return changes([entry(ids[-1]), {"list": {"ids": ids, "more": True}}], ids[-1])

    server = await scripted([listed("a"), None, listed("a", "b")])
    feed = server.client.feed("/feed/", copy=copy, top=1)
    async with following(feed):
        await server.asked(2)
        assert await feed.load_more()
        await server.asked(4)

    assert (server.sent("top"), server.sent("wait")) == (["1", "1", "2", "2"], [None, "25", None, "25"])


async def test_listeners_are_called_until_they_unsubscribe_and_a_faulty_one_stops_nothing(scripted, caplog):
    feed, seen = (await scripted(one_entry)).client.feed("/feed/"), []
    feed.subscribe(lambda: 1 / 0)
    unsubscribe = feed.subscribe(lambda: seen.append((feed.status, feed.count())))
    await feed.sync()
    unsubscribe()
    await feed.sync()

    assert seen == [("syncing", 0), ("syncing", 1), ("idle", 1)]
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        (window([{"entry": {"name": "no id"}}], "1"), "id in its io:output"),
        (window([{"month": "2026-01"}], "1"), "must be a feed"),
        (Answer(lines([{"token": "1"}]) + DONE), "wakeline-phase"),
        (value({"id": "1"}), "instead of a stream"),
    ],
)
async def test_a_route_that_is_no_feed_with_ids_fails_at_once_with_the_remedy(scripted, answer, remedy):
    feed = (await scripted([answer])).client.feed("/feed/")
    with pytest.raises(SetupError, match=remedy) as raised:
        await feed.follow()

    assert (feed.status, feed.error) == ("failed", raised.value)


@pytest.mark.parametrize(
    "url", ["", "127.0.0.1:1", "ftp://127.0.0.1", "http://127.0.0.1:x", "http://a:b@127.0.0.1"]
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(SetupError, match="must look like"):
        Client(url)


def test_a_credential_that_is_no_function_is_refused():
    """Else a copy would take it for one that cannot be had, and show the last user's rows (G17)."""
    with pytest.raises(SetupError, match="must be a function"):
        Client("http://127.0.0.1:1", credential="a.b.c")


async def test_mistakes_in_a_path_and_a_closed_client_are_named(scripted):
    server = await scripted([])
    with pytest.raises(SetupError, match="begins with a slash"):
        server.client.feed("feed/")
    with pytest.raises(SetupError, match="Take token out"):
        server.client.feed("/feed/?token=1")
    with pytest.raises(SetupError, match="from 1 up"):
        server.client.feed("/feed/", top=0)
    with pytest.raises(SetupError, match="async with"):
        await Client(server.url).feed("/feed/").sync()


def test_importing_the_client_loads_no_server_code():
    program = "import sys, wakeline.client; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert {name.split(".")[1] for name in modules if name.startswith("wakeline.")} == {"client", "protocol"}
    assert not {"litestar", "sqlalchemy", "asyncpg"} & set(modules)
