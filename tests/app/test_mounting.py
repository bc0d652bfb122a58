import asyncio
import signal
import sys
import types

import pytest
from litestar import Litestar
from litestar.exceptions import PermissionDeniedException
from yarl import URL

from tests.support.docs import example
from tests.support.server import SECRET, bearer, serving_app, write_project
from tests.support.wire import EVENTS, NDJSON, ndjson
from wakeline import Settings, SetupError, WakelinePlugin

MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        exposition:
          /:id: { anonymous: true, GET: { endpoint: stream, io:output: [id, VERSION] } }
          /of/:customer: { anonymous: true, GET: { endpoint: stream, io:output: [id, VERSION] } }
"""
pytestmark = pytest.mark.usefixtures("logging_left_alone")


def module_from(monkeypatch, name):
    module = types.ModuleType(f"mounting_{name}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(example("docs/guides/mounting.md", name), vars(module))
    return module


async def test_the_guides_application_serves_a_tracked_table(database_url, sql, track, monkeypatch):
    await sql.execute("create table orders (id int primary key, total int)")
    await track("orders")
    await sql.execute("insert into orders values (1, 42)")
    monkeypatch.setenv("WAKELINE_DATABASE_URL", database_url)
    monkeypatch.setenv("WAKELINE_JWT_SECRET", SECRET)

    async with serving_app(module_from(monkeypatch, "app").app) as server:
        http = server.http
        feed = await ndjson(await http.get("/sync/orders/feed/", headers=NDJSON | bearer("ann", "staff")))
        squares = await ndjson(await http.post("/sync/orders/squares", json={"count": 3}, headers=NDJSON))

        assert feed[0] == {"chunk": {"entry": {"id": "1", "total": 42, "VERSION": 1}}}
        assert squares == [*({"chunk": {"square": n}} for n in (0, 1, 4)), {"done": True}]
        assert (await http.get("/sync/orders/feed/")).status == 401
        assert await (await http.get("/hello")).text() == "Hello"
        assert (await (await http.get("/missing")).json())["detail"] == "Not Found"
        assert list((await (await http.get("/schema/openapi.json")).json())["paths"]) == ["/hello"]
        for own in ("openapi.json", "docs", "client/index.js"):
            assert (await http.get(f"/sync/_wakeline/{own}")).status == 200


@pytest.fixture
async def plugin(sql, track, tmp_path, database_url):
    await sql.execute("create table orders (id text primary key, customer text)")
    await sql.execute("insert into orders values ('of', 'ann'), ('a/b', 'bob')")
    await track("orders")
    return WakelinePlugin(write_project(tmp_path, MANIFEST), Settings(database_url=database_url))


async def test_mounted_paths_are_matched_as_the_server_matches_them(plugin):
    async with serving_app(Litestar(plugins=[plugin])) as server:
        for path, id in (("of", "of"), ("a%2Fb", "a/b"), ("of/bob/", "a/b")):
            lines = await ndjson(await server.http.get(URL(f"/orders/{path}", encoded=True), headers=NDJSON))
            assert [line["chunk"]["entry"]["id"] for line in lines[:-2]] == [id]


async def test_the_applications_guards_stand_before_the_routes(plugin):
    def office_only(connection, handler):
        if "x-office" not in connection.headers:
            raise PermissionDeniedException

    async with serving_app(Litestar(plugins=[plugin], guards=[office_only])) as server:
        assert (await server.http.get("/orders/of")).status == 403
        assert (await server.http.get("/orders/of", headers={"x-office": "1"})).status == 200


async def test_the_signal_that_stops_the_applications_server_ends_live_feeds(plugin):
    told = asyncio.Event()
    previous = signal.signal(signal.SIGTERM, lambda *_: told.set())
    try:
        async with serving_app(Litestar(plugins=[plugin])) as server:
            live = await server.http.get("/orders/of", headers=EVENTS)

            signal.raise_signal(signal.SIGTERM)

            assert (await live.read()).endswith(b"event: done\ndata: true\n\n")
            assert told.is_set()
    finally:
        signal.signal(signal.SIGTERM, previous)


async def test_a_mistake_stops_the_applications_start(tmp_path, database_url):
    plugin = WakelinePlugin(write_project(tmp_path, MANIFEST), Settings(database_url=database_url))

    with pytest.RaisesGroup(pytest.RaisesExc(SetupError, match="components.orders.* wakeline track")):
        async with Litestar(plugins=[plugin]).lifespan():
            pass
