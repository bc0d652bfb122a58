"""What each release stored is opened by this one."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.compatibility.write_release import OPEN_BROWSER_FEED, OPEN_BROWSER_REPLICA, open_replica, read_on
from tests.support.chromium import page_at
from tests.support.database import create_database, drop_database
from tests.support.postgres import run_tool
from tests.support.wire import multipart
from wakeline.admin import migrate
from wakeline.client import Client, SqliteCopy

LIVE_ORDERS = {"1", "2", "4", "5", "6", "7", "8", "10"}
RELEASES = sorted(Path(__file__).parent.glob("release-*"))
with_a_replica = pytest.mark.parametrize("release", RELEASES[1:], ids=lambda folder: folder.name)


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def empty_url(postgres_url):
    """It orders texts as the stored database did. Otherwise a token inside a window would rightly expire."""
    url = create_database(postgres_url, options="locale 'C'")
    yield url
    drop_database(postgres_url, url)


@pytest.fixture
async def server(release, empty_url, serve):
    dump = gzip.decompress((release / "database.sql.gz").read_bytes()).decode()
    run_tool("psql", "--set=ON_ERROR_STOP=1", empty_url, input=dump)
    await migrate(empty_url)
    return await serve((release / "wakeline.yaml").read_text(), database_url=empty_url)


async def test_its_tokens_lead_to_right_copies_without_a_new_start(release, server):
    """G9"""
    for reader in json.loads((release / "readers.json").read_text()):
        fresh, kept = {}, reader["entries"]
        assert kept
        whole, _ = await read_on(server, reader["url"], fresh, None)
        sent, _ = await read_on(server, reader["url"], kept, reader["token"])
        assert kept == fresh and 0 < sent <= whole, reader["url"]


async def test_its_history_is_whole(server):
    states = (await multipart(await server.http.get("/orders/9/history")))[1:-1]
    assert [(state["entry"]["status"], state["actor"]) for state in states] == [
        ("pending", None),
        ("cancelled", "a clerk"),
    ]


async def test_its_sqlite_copy_downloads_only_the_changes(release, server, tmp_path):
    file = shutil.copy(release / "copy.sqlite", tmp_path)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("update bookmark set source = replace(source, 'SERVICE', ?)", [server.url])
    async with Client(server.url) as client:
        with SqliteCopy(file) as copy:
            feed = client.feed("/orders/feed", copy=copy)
            assert feed.count() == 10
            await feed.sync()
            assert {entry["id"] for entry in feed.entries()} == LIVE_ORDERS
            assert (feed.downloaded_parts, feed.get("1")["total"], feed.get("1")["VERSION"]) == (3, "99", 2)


async def test_its_browser_copy_opens_whole_and_goes_on_from_its_token(release, server):
    stored = (release / "indexeddb.json").read_text().replace("SERVICE", server.url)
    async with page_at(f"{server.url}/health", storage_state=json.loads(stored)) as page:
        await page.evaluate(OPEN_BROWSER_FEED)
        await page.evaluate("feed.sync({ signal: AbortSignal.abort() }).catch(() => {})")
        assert await page.evaluate("feed.getSnapshot().entries.length") == 10
        replies = []
        page.on("response", lambda reply: replies.append(("token=" in reply.url, reply.status)))
        await page.evaluate("feed.sync()")
        entries = await page.evaluate("feed.getSnapshot().entries")
    assert {entry["id"] for entry in entries} == LIVE_ORDERS
    assert set(replies) == {(True, 200)}


async def notes_of(server):
    entries = {}
    await read_on(server, "/notes", entries, None, 1)
    return sorted(entry["text"] for entry in entries.values())


@with_a_replica
async def test_its_replica_opens_whole_and_sends_its_outbox(release, server, tmp_path):
    """G15"""
    async with Client(server.url) as client:
        with open_replica(client, shutil.copy(release / "replica.sqlite", tmp_path)) as replica:
            assert [write.state for write in replica.writes()] == ["refused", "queued", "queued"]
            assert {row["text"] for row in replica.query("select text from notes")} == {
                "queued twice",
                "synced",
            }
            assert len(replica.query("select id from orders")) == 10
            await replica.sync()
            assert [write.state for write in replica.writes()] == ["refused"]
            assert len(replica.query("select id from orders")) == 9
    assert await notes_of(server) == ["queued twice", "synced"]


@with_a_replica
async def test_its_browser_replica_opens_whole_and_sends_its_outbox(release, server):
    """G15"""
    stored = (release / "indexeddb.json").read_text().replace("SERVICE", server.url)
    shown = """[
        replica.getSnapshot().writes.map((write) => write.state),
        replica.feed("notes").getSnapshot().entries.map((note) => note.text).sort(),
        replica.feed("orders").getSnapshot().entries.length,
    ]"""
    async with page_at(f"{server.url}/health", storage_state=json.loads(stored)) as page:
        await page.evaluate(OPEN_BROWSER_REPLICA)
        await page.evaluate("replica.sync({ signal: AbortSignal.abort() }).catch(() => {})")
        assert await page.evaluate(shown) == [["refused", "queued", "queued"], ["queued twice", "synced"], 10]
        await page.evaluate("replica.sync()")
        assert await page.evaluate(shown) == [["refused"], ["queued twice", "synced"], 9]
    assert await notes_of(server) == ["queued twice", "synced"]


async def test_its_routes_are_there(server):
    for path in ("/health", "/ready", "/metrics", "/openapi.json", "/docs", "/_wakeline/client/index.js"):
        assert (await server.http.get(path)).status == 200, path
