"""What is used of Litestar's private parts, and why a few things are not left to it."""

from litestar import Litestar, Request, Response, get, post
from litestar.config.cors import CORSConfig
from litestar.params import FromPath
from litestar.static_files import create_static_files_router
from litestar.testing import TestClient

from wakeline.http import litestar_internals as internals

APP = "https://app.example.com"


def client_of(*handlers, **options):
    return TestClient(Litestar(handlers, logging_config=None, **options))


def test_a_hook_ahead_of_the_router_can_look_a_handler_up_and_change_the_path():
    @get("/new", opt={"mine": True})
    async def new() -> Response[bytes]:
        return internals.BareResponse(b"here", 200, {})

    def moving(rest, scope, receive, send):
        return rest(scope | {"path": "/new"}, receive, send)

    with client_of(internals.UncopiedRouter("/", route_handlers=[new])) as client:
        with internals.ahead_of_router(client.app, moving):
            assert client.get("/old").text == "here"
        assert client.get("/old").status_code == 404
        assert [internals.handler_opt(client.app, "GET", path) for path in ("/new/", "/old")] == [
            {"mine": True},
            {},
        ]


def test_a_bare_response_has_every_attribute_of_a_whole_one():
    bare = internals.BareResponse(b"", 200, {})

    assert [name for name in Response.__slots__ if not hasattr(bare, name)] == []


def test_a_body_that_was_read_is_found_and_can_be_replaced():
    @post("/")
    async def read(request: Request) -> list[str | None]:
        before = internals.body_already_read(request.scope)
        await request.body()
        other = await Request(internals.with_body(request.scope, b"other")).body()
        return [before, internals.body_already_read(request.scope).decode(), other.decode()]

    with client_of(read) as client:
        assert client.post("/", content=b"sent").json() == [None, "sent", "other"]
    assert "request" in internals.RESERVED_NAMES


def test_its_cors_drops_accept_from_vary():
    @get("/feed")
    async def feed() -> Response[bytes]:
        return Response(b"", headers={"vary": "accept"})

    with client_of(feed, cors_config=CORSConfig(allow_origins=[APP])) as client:
        assert client.get("/feed", headers={"origin": APP}).headers["vary"] == "Origin"


def test_its_static_files_include_hidden_ones_and_links_and_are_never_304(tmp_path):
    (pages := tmp_path / "pages").mkdir()
    (pages / ".env").write_text("hidden")
    (tmp_path / "outside").write_text("outside")
    (pages / "link").symlink_to(tmp_path / "outside")

    with client_of(create_static_files_router("/", [pages])) as client:
        hidden = client.get("/.env")

        assert (hidden.text, client.get("/link").text) == ("hidden", "outside")
        assert client.get("/.env", headers={"if-none-match": hidden.headers["etag"]}).status_code == 200


def test_its_router_misses_an_id_with_a_slash_and_one_that_is_a_neighbours_word():
    @get(["/orders/{id:str}", "/orders/of/{id:str}"])
    async def order(id: FromPath[str]) -> str:
        return id

    with client_of(order) as client:
        assert [client.get(f"/orders/{id}").status_code for id in ("1", "a%2Fb", "of")] == [200, 404, 404]
