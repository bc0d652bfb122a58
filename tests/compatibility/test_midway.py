"""What each release stored in the middle of things is carried on by this one."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from tests.compatibility.write_midway import (
    MISHAPS,
    OPEN_FOR_A_USER,
    OPEN_IN_BROWSER,
    PATHS,
    SETTINGS,
    STATES,
    TWO_USERS_FEEDS,
    USERS,
    credential,
    open_for_a_user,
    open_replica,
    read_on,
)
from tests.support.administration import connected
from tests.support.chromium import page_at
from tests.support.postgres import run_tool
from wakeline.admin import migrate
from wakeline.client import Client

FOLDERS = sorted(Path(__file__).parent.glob("release-*/midway"))
SHOWN_OFFLINE = {"edited", "applied", "sent and renamed"}
ORDERS = """
    select title, price::text, array(select product from lines where order_id = id order by 1)
    from orders where owner = $1 order by id
"""
EACH_APPLIED_ONCE = [
    ("edited", "24.50", []),
    ("uncertain", "1.00", []),
    ("applied and renamed", "9.00", ["on the applied"]),
    ("sent and renamed", "100.00", ["on the sent", "with its order"]),
]


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.parent.name)
def folder(request):
    return request.param


@pytest.fixture
async def server(folder, empty_url, serve):
    dump = gzip.decompress((folder / "database.sql.gz").read_bytes()).decode()
    run_tool("psql", "--set=ON_ERROR_STOP=1", empty_url, input=dump)
    await migrate(empty_url)
    return await serve((folder / "wakeline.yaml").read_text(), database_url=empty_url, **SETTINGS)


async def orders_of(url, owner):
    async with connected(url) as sql:
        return [tuple(row) for row in await sql.fetch(ORDERS, owner)]


async def test_a_token_of_each_kind_and_phase_leads_to_the_right_copy(folder, server):
    """G9"""
    fresh = {}
    for reader in json.loads(gzip.decompress((folder / "readers.json.gz").read_bytes())):
        url = reader["url"]
        fresh[url] = fresh.get(url) or await read_on(server, {"url": url}, 20)
        await read_on(server, reader, 20)
        assert reader["entries"] == fresh[url]["entries"], url
        assert reader["entries"] or reader["list"]["count"], url
        assert reader.get("list") == fresh[url].get("list"), url


async def test_writes_that_were_unsealed_or_half_sealed_count_once(server):
    """G1, G7"""
    events = await read_on(server, {"url": "/events/"}, 20)
    assert {id: entry["VERSION"] for id, entry in events["entries"].items()} == {
        str(id): 1 for id in [*range(2, 301), 400]
    }
    sales = (await read_on(server, {"url": "/sales/"}, 20))["entries"]
    assert {id: sales[id]["VERSION"] for id in ("6", "20", "30")} == {"6": 4, "20": 1, "30": 1}


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_a_replica_in_sqlite_applies_each_write_once(folder, server, empty_url, tmp_path, mishap):
    """G14, G15"""
    owner = f"python {mishap}"
    async with Client(server.url, credential=lambda renew: credential()) as client:
        with open_replica(client, shutil.copy(folder / f"{mishap}.sqlite", tmp_path)) as replica:

            def titles():
                return {
                    row["title"] for row in replica.query("select * from titles where owner = ?", [owner])
                }

            assert [write.state for write in replica.writes()] == STATES
            assert titles() - {"uncertain"} == SHOWN_OFFLINE
            await replica.sync()
            handed_back = [(write.state, write.error.code) for write in replica.writes()]
            assert handed_back[0] == ("refused", "STALE_VALUE")
            assert [state for state, _ in handed_back] == STATES[:2]
            assert titles() == {title for title, *_ in EACH_APPLIED_ONCE}
            assert replica.query("select title from favourites")[0]["title"] == "kept"
            assert replica.query("select name from sqlite_master where name = 'orders_by_price'")
    assert await orders_of(empty_url, owner) == EACH_APPLIED_ONCE


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_a_replica_in_indexeddb_applies_each_write_once(folder, server, empty_url, mishap):
    """G14, G15"""
    owner = f"browser {mishap}"
    stored = json.loads((folder / f"{mishap}.json").read_text().replace("SERVICE", server.url))
    async with page_at(f"{server.url}/health", storage_state=stored) as page:

        async def shown():
            orders = await page.evaluate("replica.feed('orders').getSnapshot().entries")
            states = await page.evaluate("replica.getSnapshot().writes.map((write) => write.state)")
            return states, {order["title"] for order in orders if order["owner"] == owner} - {"uncertain"}

        await page.evaluate(OPEN_IN_BROWSER, [mishap, PATHS, credential()])
        await page.evaluate("replica.sync({ signal: AbortSignal.abort() }).catch(() => {})")
        assert await shown() == (STATES, SHOWN_OFFLINE)
        await page.evaluate("replica.sync()")
        assert await shown() == (STATES[:2], {"edited", "applied and renamed", "sent and renamed"})
    assert await orders_of(empty_url, owner) == EACH_APPLIED_ONCE


with_two_users = pytest.mark.parametrize("folder", FOLDERS[1:], ids=lambda folder: folder.parent.name)


async def titles_by_owner(url):
    async with connected(url) as sql:
        rows = await sql.fetch("select owner, title from orders where title like '% in %' order by 1")
    return [tuple(row) for row in rows]


@with_two_users
async def test_each_user_of_a_replica_in_sqlite_has_their_own_rows_and_writes(
    folder, server, empty_url, tmp_path
):
    """G15, G17"""
    file = shutil.copy(folder / "two-users.sqlite", tmp_path)
    for user in USERS:
        async with Client(server.url, credential=lambda renew, user=user: credential(user)) as client:
            with open_for_a_user(client, file) as replica:
                assert [write.state for write in replica.writes()] == ["queued"]
                assert {row["title"] for row in replica.query("select title from mine")} == {
                    "read",
                    f"{user} in SQLite",
                }
                assert replica.query("select 1 from lines")
                await replica.sync()
                assert {row["owner"] for row in replica.query("select owner from mine")} == {user}
    assert await titles_by_owner(empty_url) == [(user, f"{user} in SQLite") for user in USERS]


@with_two_users
async def test_each_user_of_a_replica_in_indexeddb_has_their_own_rows_and_writes(folder, server, empty_url):
    """G15, G17"""
    stored = json.loads((folder / "two-users.json").read_text().replace("SERVICE", server.url))
    async with page_at(f"{server.url}/health", storage_state=stored) as page:
        for user in USERS:
            await page.reload()
            await page.evaluate(OPEN_FOR_A_USER, [TWO_USERS_FEEDS, credential(user)])
            await page.evaluate("replica.sync({ signal: AbortSignal.abort() }).catch(() => {})")
            entries = await page.evaluate("replica.feed('mine').getSnapshot().entries")
            assert {entry["title"] for entry in entries} == {"read", f"{user} in IndexedDB"}
            assert await page.evaluate("replica.getSnapshot().writes.length") == 1
            await page.evaluate("replica.sync()")
    assert await titles_by_owner(empty_url) == [(user, f"{user} in IndexedDB") for user in USERS]
