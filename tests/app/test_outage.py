import asyncio

import asyncpg

from tests.support.chromium import page_at
from tests.support.server import serving
from tests.support.wire import NDJSON, ndjson
from wakeline.admin import migrate, track
from wakeline.database import Database

MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        exposition:
          /feed: { anonymous: true, GET: { endpoint: stream, io:output: true } }
"""


async def execute(url, statement):
    connection = await asyncpg.connect(url)
    await connection.execute(statement)
    await connection.close()


async def test_a_server_answers_503_while_the_database_is_away_and_then_carries_on(
    clusters, tmp_path, caplog
):
    """G9"""
    cluster = clusters.new()
    await migrate(cluster.url)
    await execute(cluster.url, "create table orders (id int primary key)")
    async with Database(cluster.url) as database:
        await track(database, "orders")

    async with serving(tmp_path, MANIFEST, cluster.url) as server:
        token = (await ndjson(await server.http.get("/orders/feed", headers=NDJSON)))[0]["chunk"]
        await execute(cluster.url, "insert into orders values (1)")
        await asyncio.to_thread(clusters.crash, cluster)

        async with serving(tmp_path, MANIFEST, cluster.url, check=False) as replacement:
            for each in (server, replacement):
                for path, query in (("/orders/feed", {}), ("/orders/feed", token), ("/ready", {})):
                    refused = await each.http.get(path, params=query)
                    assert (refused.status, refused.headers["retry-after"]) == (503, "1")
                    assert (await refused.json())["code"] == "UNAVAILABLE"
                alive = await each.http.get("/health")
                assert (alive.status, alive.headers["vary"]) == (200, "accept")
            assert "Cause: " in caplog.text

            await asyncio.to_thread(cluster.start)

            for each in (server, replacement):
                assert (await each.http.get("/ready")).status == 200
                lines = await ndjson(await each.http.get("/orders/feed", params=token, headers=NDJSON))
                assert lines[0]["chunk"]["entry"]["id"] == "1"


async def test_a_server_is_not_ready_before_the_schema_is_installed(empty_url, tmp_path, caplog):
    async with serving(tmp_path, MANIFEST, empty_url, check=False) as server:
        assert (await server.http.get("/ready")).status == 503
        assert (await server.http.get("/orders/feed")).status == 503
        assert "wakeline migrate" in caplog.text

        await migrate(empty_url)

        assert (await server.http.get("/ready")).status == 200


async def test_an_event_source_resumes_after_the_database_was_away(clusters, tmp_path):
    cluster = clusters.new()
    await migrate(cluster.url)
    await execute(cluster.url, "create table orders (id int primary key); insert into orders values (1)")
    async with Database(cluster.url) as database:
        await track(database, "orders")
    listen = """() => {
        window.ids = [], window.opened = 0;
        const source = new EventSource("/orders/feed");
        source.onopen = () => opened++;
        source.onmessage = ({ data }) => ids.push(...[JSON.parse(data).entry?.id].filter(Boolean));
    }"""

    async with serving(tmp_path, MANIFEST, cluster.url) as server, page_at(f"{server.url}/health") as page:
        await page.evaluate(listen)
        await page.wait_for_function("ids.length")
        await asyncio.to_thread(clusters.crash, cluster)
        await page.wait_for_function("opened > 1", timeout=60_000)
        await asyncio.to_thread(cluster.start)
        await execute(cluster.url, "insert into orders values (2)")

        await page.wait_for_function("ids.length > 1")
        assert await page.evaluate("ids") == ["1", "2"]
        assert 'route="/orders/feed",status="503"' in await (await server.http.get("/metrics")).text()
