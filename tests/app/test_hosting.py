"""A Litestar application's own means, applied to the mounted routes."""

import types

import pytest
import schemathesis
from litestar import Litestar, Response
from litestar.config.compression import CompressionConfig
from litestar.datastructures import CacheControlHeader
from litestar.di import Provide
from litestar.middleware import AbstractAuthenticationMiddleware, AuthenticationResult
from litestar.testing import TestClient

from tests.support.docs import example
from tests.support.server import serving_app, write_project
from tests.support.wire import NDJSON, ndjson
from wakeline import NotFound, Settings, SetupError, WakelinePlugin, operation

MANIFEST = f"""
    components:
      orders:
        entity: {{ table: orders }}
        operations: {__name__}
        exposition:
          /:
            anonymous: true
            POST: {{ endpoint: create, io:input: [id, customer], io:output: [id] }}
            /feed: {{ GET: {{ endpoint: stream, io:output: true, query: {{ limit: {{ value: 2 }} }} }} }}
            /:id: {{ GET: {{ endpoint: get, io:output: [id] }} }}
            /of/:customer: {{ GET: {{ endpoint: stream, io:output: true }} }}
            /in/:state: {{ GET: {{ endpoint: stream, io:output: [id, VERSION] }} }}
            /pack: {{ POST: {{ endpoint: pack }} }}
"""
pytestmark = pytest.mark.usefixtures("logging_left_alone")


class OutOfBoxes(Exception):
    pass


@operation
async def pack():
    raise OutOfBoxes


@pytest.fixture
async def mounted(sql, track, tmp_path, database_url):
    await sql.execute("""
        create table orders (id text primary key, customer text, state text);
        insert into orders values ('1', 'ann', 'open'), ('of', repeat('x', 2000), null), ('a/b', 'bob', null)
    """)
    await track("orders")

    def plugin(manifest=MANIFEST, files=None, **options):
        path = write_project(tmp_path, manifest, files)
        return [WakelinePlugin(path, Settings(database_url=database_url), **options)]

    return plugin


def test_they_answer_under_the_test_client_and_the_applications_path(mounted):
    with TestClient(Litestar(path="/api", plugins=mounted(prefix="/sync"))) as client:
        feed = client.get("/api/sync/orders/feed/?limit=2", headers=NDJSON)
        created = client.post("/api/sync/orders/", json={"id": "2"})

        assert (feed.status_code, feed.text.count('"entry"')) == (200, 2)
        assert (created.status_code, created.json()) == (201, {"id": "2"})
        assert client.get("/api/sync/orders/of/ann", headers=NDJSON).text.count('"entry"') == 1
        assert client.get("/api/sync/orders/a%2Fb").json() == {"id": "a/b"}
        assert client.get("/api/sync/_wakeline/openapi.json").json()["servers"] == [{"url": "/api/sync"}]


async def test_the_guide_guards_one_route_by_its_opt_and_lists_it_in_the_applications_schema(
    mounted, tmp_path, database_url, monkeypatch
):
    mounted()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WAKELINE_DATABASE_URL", database_url)
    guide = {}
    exec(example("docs/guides/mounting.md", "guarded"), guide)

    async with serving_app(guide["app"]) as server:
        http = server.http
        refused = await http.get("/orders/of/ann")
        schema = await (await http.get("/schema/openapi.json")).json()

        assert (refused.status, (await refused.json())["detail"]) == (403, "This needs the business plan.")
        assert (await http.head("/orders/of/ann")).status == 403
        assert (await http.get("/orders/of/ann", headers={"x-plan": "business"})).status == 200
        assert (await http.get("/orders/feed")).status == 200

    schemathesis.openapi.from_dict(schema).validate()
    listed = {f"{method} {path}" for path, methods in schema["paths"].items() for method in methods}
    assert listed == {
        *("get /orders/feed", "get /orders/{id}", "get /orders/of/{customer}", "get /orders/in/{state_0}"),
        *("post /orders", "post /orders/pack"),
    }
    names = [each["name"] for each in schema["paths"]["/orders/of/{customer}"]["get"]["parameters"]]
    assert names[:2] == ["customer", "token"]
    assert "wakeline.Error" in schema["components"]["schemas"]


def test_options_for_no_route_are_a_mistake_and_guards_add_up(mounted):
    seen = []
    first, second = ({"guards": [lambda connection, handler, n=n: seen.append(n)]} for n in (1, 2))

    with pytest.raises(SetupError, match="no route is named GET /orders/fed. .*GET /orders/feed"):
        Litestar(plugins=mounted(handler_options={"GET /orders/fed": first}))
    with TestClient(
        Litestar(plugins=mounted(handler_options={"*": first, "GET /orders/:id": second}))
    ) as client:
        client.get("/orders/of")

    assert seen == [1, 2]


def test_a_guard_sees_the_values_that_the_route_uses_and_may_read_the_body(mounted):
    seen = []

    async def guard(connection, handler):
        seen.append((handler.opt["wakeline_route"], connection.path_params, await connection.body()))

    async def customer() -> str:
        return "a dependency with the name of a path variable"

    app = Litestar(plugins=mounted(), guards=[guard], dependencies={"customer": Provide(customer)})
    with TestClient(app) as client:
        for path in ("of", "a%2Fb", "of/ann", "in/open"):
            assert client.get(f"/orders/{path}").status_code == 200
        assert client.post("/orders", content=b'{"id": "2"}').json() == {"id": "2"}

    assert seen == [
        ("GET /orders/:id", {"id": "of"}, b""),
        ("GET /orders/:id", {"id": "a/b"}, b""),
        ("GET /orders/of/:customer", {"customer_0": "ann", "customer": "ann"}, b""),
        ("GET /orders/in/:state", {"state_0": "open", "state": "open"}, b""),
        ("POST /orders", {}, b'{"id": "2"}'),
    ]


def test_the_applications_headers_cookies_and_hooks_apply_but_it_cannot_have_a_feed_cached(mounted):
    async def stamped(response):
        response.set_header("X-Stamp", "seen")
        return response

    app = Litestar(
        plugins=mounted(),
        response_headers={"X-Frame-Options": "DENY"},
        response_cookies={"visit": "1"},
        cache_control=CacheControlHeader(max_age=600),
        after_request=stamped,
    )
    with TestClient(app) as client:
        for path in ("/orders/feed", "/orders/of/ann", "/orders/missing"):
            headers = client.get(path).headers
            assert (headers["x-frame-options"], headers["x-stamp"]) == ("DENY", "seen")
            assert (headers["set-cookie"][:7], headers["cache-control"]) == ("visit=1", "no-store")


@pytest.mark.parametrize(
    ("handled", "refusal", "failure"),
    [
        (KeyError, 404, 500),
        (Exception, 404, 418),
        (500, 404, 418),
        (OutOfBoxes, 404, 418),
        (NotFound, 418, 500),
    ],
)
def test_a_refusal_keeps_its_form_unless_the_application_handles_our_exception(
    mounted, handled, refusal, failure
):
    handlers = {handled: lambda request, error: Response({"code": "THEIRS"}, status_code=418)}
    codes = {404: "NOT_FOUND", 418: "THEIRS", 500: "INTERNAL"}

    with TestClient(Litestar(plugins=mounted(), exception_handlers=handlers)) as client:
        for reply, status in (
            (client.get("/orders/missing"), refusal),
            (client.post("/orders/pack"), failure),
        ):
            assert (reply.status_code, reply.json()["code"]) == (status, codes[status])


def test_the_applications_compression_takes_the_place_of_ours(mounted):
    with TestClient(Litestar(plugins=mounted(), compression_config=CompressionConfig("gzip"))) as client:
        reply = client.get("/orders/feed?sort=id:desc", headers=NDJSON | {"accept-encoding": "gzip"})

    assert (reply.headers["content-encoding"], reply.text.count('"entry"')) == ("gzip", 2)


async def test_the_guides_function_makes_a_caller_of_the_applications_user(mounted):
    class Login(AbstractAuthenticationMiddleware):
        async def authenticate_request(self, connection):
            company = connection.cookies.get("company")
            return AuthenticationResult(
                company and types.SimpleNamespace(id=7, roles=[], company=company), None
            )

    manifest = """
        authenticate: login.py:caller
        components:
          orders:
            entity: { table: orders }
            exposition:
              /:
                auth:anyone: true
                GET: { endpoint: stream, map:claims: { customer: company }, io:output: [id] }
    """
    plugins = mounted(manifest, {"login.py": example("docs/guides/mounting.md", "authenticate")})

    async with serving_app(Litestar(plugins=plugins, middleware=[Login])) as server:
        lines = await ndjson(await server.http.get("/orders/", headers=NDJSON | {"cookie": "company=bob"}))

        assert lines[:-2] == [{"chunk": {"entry": {"id": "a/b"}}}]
        assert (await server.http.get("/orders/")).status == 401
