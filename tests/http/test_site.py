import asyncio
import json
from contextlib import closing

import pytest
import yaml
from yarl import URL

from tests.support.wire import NDJSON, ndjson
from wakeline import SetupError

MANIFEST = """
    pages: public
    components:
      orders:
        entity: { table: orders }
        exposition:
          /:
            anonymous: true
            /feed:
              GET: { endpoint: stream, io:output: [id, VERSION] }
            /:id:
              GET: { endpoint: stream, io:output: [id, VERSION] }
            /of/:customer:
              GET: { endpoint: stream, io:output: [id, VERSION] }
"""
PAGES = {
    "public/index.html": "<p>Home",
    "public/guide/index.html": "<p>Guide",
    "public/large.txt": "x" * 600_000,
    "public/.hidden": "hidden",
}
APP = "https://app.example.com"


@pytest.fixture(autouse=True)
async def orders(sql, track):
    await sql.execute("create table orders (id text primary key, customer text)")
    await sql.execute("insert into orders values ('a/b', 'zoë'), ('feed', 'bob'), ('of', 'null')")
    await track("orders")


@pytest.fixture
async def server(serve):
    return await serve(MANIFEST, PAGES, cors_origins=(APP,))


def get(server, path, **headers):
    return server.http.get(URL(path, encoded=True), headers=headers, allow_redirects=False)


async def test_a_word_wins_over_a_variable_and_a_variable_is_only_a_value(server):
    expected = {
        "/orders/feed": ["a/b", "feed", "of"],
        "/orders/feed/": ["a/b", "feed", "of"],
        "/orders/of": ["of"],
        "/orders/a%2Fb/": ["a/b"],
        "/orders/of/zo%C3%AB": ["a/b"],
        "/orders/of/null": ["of"],
        "/orders/of/bob,id==of": [],
    }

    for path, ids in expected.items():
        lines = await ndjson(await get(server, path, **NDJSON))
        assert [line["chunk"]["entry"]["id"] for line in lines[:-2]] == ids, path


async def test_a_malformed_request_is_told_what_is_wrong(server):
    expected = {
        "/nothing/here": (404, "nothing at this path"),
        "/orders/of//": (404, "nothing at this path"),
        "/orders/%ff": (400, "UTF-8"),
        "/orders/%00": (400, "NUL"),
        "/orders/feed?criteria=%ff": (400, "UTF-8"),
        "/orders/feed?limit=1&stop&limit=2": (400, "limit is given twice"),
        "/orders/feed?omit=1": (400, "omit"),
    }

    for path, (status, told) in expected.items():
        response = await get(server, path)
        assert (response.status, response.headers["content-type"]) == (status, "application/json"), path
        assert told in (await response.json())["message"], path


async def test_a_request_that_cannot_be_parsed_gets_an_error_like_any_other(server):
    expected = {
        b"criteria=" + b"x" * 70_000: "WAKELINE_MAX_CRITERIA_BYTES",
        b"criteria=a b": "Percent-encode",
    }

    for query, told in expected.items():
        reader, writer = await asyncio.open_connection(*server.listener.getsockname())
        with closing(writer):
            writer.write(b"GET /orders/feed?%b HTTP/1.1\r\nhost: localhost\r\n\r\n" % query)
            head, _, body = (await reader.read()).partition(b"\r\n\r\n")
        assert (head[:12], told in json.loads(body)["message"]) == (b"HTTP/1.1 400", True)


async def test_a_header_on_several_lines_is_one_list(server):
    lines = [("accept", "application/yaml"), ("accept", "text/html")]

    assert (await server.http.get("/orders/feed", headers=lines)).content_type == "multipart/yaml"


async def test_an_error_comes_in_the_type_that_was_asked_for(server):
    as_yaml = await get(server, "/nothing/here", accept="application/yaml")
    impossible = await get(server, "/orders/feed", accept="text/html, application/json;q=0")

    assert (as_yaml.content_type, yaml.safe_load(await as_yaml.read())["code"]) == (
        "application/yaml",
        "NOT_FOUND",
    )
    assert (impossible.status, (await impossible.json())["code"]) == (406, "NOT_ACCEPTABLE")


async def test_another_method_is_told_the_ones_there_are(server):
    for path in ("/orders/feed", "/health", "/openapi.json"):
        response = await server.http.delete(path)
        assert (response.status, response.headers["allow"]) == (405, "GET, HEAD, OPTIONS"), path
        assert (await response.json())["code"] == "METHOD_NOT_ALLOWED"
        assert (await server.http.request("PROPFIND", path)).headers["allow"] == "GET, HEAD, OPTIONS", path


async def test_only_a_listed_origin_may_read_replies_and_refusals(server):
    asking = {"access-control-request-method": "GET", "access-control-request-headers": "authorization"}
    preflight = await server.http.options("/orders/feed", headers={"origin": APP, **asking})
    refusal = await get(server, "/orders/feed?token=old", origin=APP)
    stranger = await get(server, "/orders/feed", origin="https://other.example.com")

    assert (preflight.status, preflight.headers["access-control-allow-headers"]) == (204, "authorization")
    assert (refusal.status, refusal.headers["access-control-allow-origin"]) == (410, APP)
    assert "wakeline-phase" in refusal.headers["access-control-expose-headers"]
    assert "access-control-allow-origin" not in stranger.headers
    assert stranger.headers["vary"] == "accept, origin"


async def test_every_origin_may_be_let_in(serve):
    server = await serve(MANIFEST, PAGES, cors_origins=("*",))

    response = await get(server, "/orders/feed", origin=APP)

    assert (response.headers["access-control-allow-origin"], response.headers["vary"]) == ("*", "accept")


async def test_pages_and_the_browser_client_are_served_and_revalidated(server):
    home = await get(server, "/")
    client = await get(server, "/_wakeline/client/index.js")

    assert (await home.text(), home.content_type) == ("<p>Home", "text/html")
    assert (client.status, client.content_type) == (200, "text/javascript")
    assert (await get(server, "/", **{"if-none-match": home.headers["etag"]})).status == 304
    assert (await get(server, "/guide")).headers["location"] == "./guide/"
    assert await (await get(server, "/large.txt")).text() == PAGES["public/large.txt"]


async def test_no_file_outside_the_pages_is_served(server, tmp_path):
    (tmp_path / "project0/public/link").symlink_to(tmp_path / "project0/wakeline.yaml")

    for path in ("/.hidden", "/../wakeline.yaml", "/%2e%2e/wakeline.yaml", "/guide%2F..%2F.hidden", "/link"):
        assert (await get(server, path)).status == 404, path
    for path, status in [("stores/copy.js", 200), ("%2e%2e/__init__.py", 404), ("stores/%2e%2e", 404)]:
        assert (await get(server, f"/_wakeline/client/{path}")).status == status, path


async def test_pages_may_not_be_the_manifests_own_folder(serve):
    with pytest.raises(SetupError, match="pages: it would publish the manifest"):
        await serve(MANIFEST.replace("pages: public", "pages: ."))
