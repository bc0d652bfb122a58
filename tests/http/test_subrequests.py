"""A part of a combined request is admitted as if it were asked alone."""

import pytest
from litestar import Litestar, get
from litestar.config.cors import CORSConfig
from litestar.exceptions import PermissionDeniedException, TooManyRequestsException

from tests.support.server import SECRET, bearer, serving_app, write_project
from tests.support.wire import NDJSON, ndjson
from wakeline import Settings, WakelinePlugin

MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        exposition:
          /:id: { anonymous: true, GET: { endpoint: stream, io:output: [id] } }
          /of/:customer: { auth:id: customer, GET: { endpoint: stream, io:output: [id] } }
          /new: { anonymous: true, POST: { endpoint: create, io:input: [id] } }
"""
pytestmark = pytest.mark.usefixtures("logging_left_alone")


@pytest.fixture(autouse=True)
async def orders(sql, track):
    await sql.execute("create table orders (id text primary key, customer text)")
    await sql.execute("insert into orders values ('a/b', 'ann'), ('of', 'bob'), ('zoë', 'ann')")
    await track("orders")


@pytest.fixture
def plugin(tmp_path, database_url):
    settings = Settings(database_url=database_url, jwt_secret=SECRET)
    return lambda **options: WakelinePlugin(write_project(tmp_path, MANIFEST), settings, **options)


async def outcomes(server, paths, base=""):
    """The ids of each feed, or its status."""
    body = {"feeds": {path: path for path in paths}}
    reply = await server.http.post(f"{base}/_wakeline/feeds", json=body, headers=NDJSON | bearer("ann"))
    found = {}
    for part in (line.get("chunk", {}) for line in await ndjson(reply)):
        if "feed" in part:
            ids = found[part["feed"]] = part.get("status", [])
        elif "entry" in part:
            ids.append(part["entry"]["id"])
    return found


async def test_each_is_routed_and_admitted_by_itself(serve):
    expected = {
        "/orders/a%2Fb": ["a/b"],
        "/orders/of": ["of"],
        "/orders/zoë": ["zoë"],
        "/orders/of/ann/?criteria=id!=zoë": ["a/b"],
        "/orders/of/bob": 403,
        "/orders/new": 405,
        "/orders/%ff": 400,
        "orders/of": 400,
        "/orders/of/../of/bob": 404,
        "/health": 404,
        "/docs": 404,
        "/_wakeline/client/index.js": 404,
    }

    assert await outcomes(await serve(MANIFEST), expected) == expected


async def test_a_mounted_manifest_takes_none_until_the_application_says_so(plugin):
    async with serving_app(Litestar(plugins=[plugin()])) as server:
        reply = await server.http.post("/_wakeline/feeds", json={"feeds": {}})

        assert (reply.status, "combined_requests=True" in (await reply.json())["message"]) == (404, True)


async def test_the_applications_middleware_and_guards_see_each_and_its_own_handlers_run_for_none(plugin):
    ran = []

    @get("/sync/orders/export")
    async def export() -> None:
        ran.append("export")

    def guard(connection, handler):
        if connection.path_params.get("id") == "a/b":
            raise PermissionDeniedException

    def limiter(app):
        async def limited(scope, receive, send):
            if scope["path"] == "/api/sync/orders/zoë":
                raise TooManyRequestsException
            await app(scope, receive, send)

        return limited

    plugins = [plugin(prefix="/sync", combined_requests=True)]
    app = Litestar([export], path="/api", plugins=plugins, guards=[guard], middleware=[limiter])
    expected = {"/orders/of": ["of"], "/orders/a%2Fb": 403, "/orders/zoë": 503, "/orders/export": 404}

    async with serving_app(app) as server:
        assert await outcomes(server, expected, "/api/sync") == expected
    assert not ran


async def test_a_guard_that_refuses_one_call_of_a_batch_refuses_it_whole(plugin, sql):
    async def no_gifts(connection, handler):
        if (await connection.json())["id"] == "gift":
            raise PermissionDeniedException

    plugins = [plugin(combined_requests=True, handler_options={"POST /orders/new": {"guards": [no_gifts]}})]
    calls = [{"method": "POST", "path": "/orders/new", "body": {"id": id}} for id in ("tea", "gift")]

    async with serving_app(Litestar(plugins=plugins)) as server:
        refused = await server.http.post("/_wakeline/batch", json={"calls": calls})

        assert (refused.status, (await refused.json())["details"]) == (403, {"call": 1})
        assert await sql.fetchval("select count(*) from orders") == 3
        assert (await server.http.post("/_wakeline/batch", json={"calls": calls[:1]})).status == 200


async def test_a_hosts_cors_leaves_a_cached_reply_varying_by_accept(tmp_path, database_url):
    cached = MANIFEST.replace("io:output: [id] } }", "io:output: [id], cache:seconds: 5 } }", 1)
    plugin = WakelinePlugin(write_project(tmp_path, cached), Settings(database_url=database_url))
    origin = "https://app.example.com"

    async with serving_app(Litestar(plugins=[plugin], cors_config=CORSConfig([origin]))) as server:
        reply = await server.http.get("/orders/of", headers={"origin": origin})

    assert sorted(reply.headers.getall("vary")) == ["Origin", "accept"]
