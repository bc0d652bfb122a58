"""A login of one's own, and claims that select rows."""

import aiohttp
import pytest
from litestar.exceptions import NotAuthorizedException

from tests.support.daemons import PAGE
from tests.support.docs import example
from tests.support.server import start_requests_at
from tests.support.wire import EVENTS, NDJSON, ndjson
from wakeline import Identity
from wakeline.protocol import Unavailable

ROUTES = """
    components:
      notes:
        entity: { table: notes }
        exposition:
          /:
            auth:anyone: true
            GET: { endpoint: stream, map:claims: { team: team }, io:output: [id], io:framing: ndjson }
            POST: { endpoint: create, map:claims: { team: team }, io:input: [id], io:output: [team] }
            /:id:
              DELETE: { endpoint: delete, map:claims: { team: team } }
          /open: { anonymous: true, POST: { endpoint: create, io:input: [id] } }
"""
WITH_LOGIN = f"\n    authenticate: {__name__}:caller{ROUTES}"
ANN = {"cookie": "session=ann"}


def caller(request):
    match request.cookies.get("session"):
        case "ann":
            return Identity("ann", claims={"team": "red"})
        case "ending":
            return Identity("ann", claims={"team": "red"}, expires_at=2**33)
        case "ended":
            return Identity("ann", expires_at=1)
        case "forged":
            raise NotAuthorizedException
        case "away":
            raise Unavailable("The store of sessions is away.")
        case "flaky" if not request.url.path.endswith("/batch"):
            return Identity("ann")
        case "number":
            return Identity(7)
    return None


@pytest.fixture(autouse=True)
async def notes(sql, track):
    await sql.execute("create table notes (id int primary key, team text)")
    await sql.execute("insert into notes values (1, 'red'), (2, '7')")
    await track("notes")


async def test_a_claim_selects_rows_and_scopes_writes(serve):
    server = await serve(ROUTES)
    http, red, seven = server.http, server.bearer("ann", team="red"), server.bearer("bob", team=7)

    *entries, token, _ = await ndjson(await http.get("/notes/", headers=seven))

    assert entries == [{"chunk": {"entry": {"id": "2"}}}]
    assert (await http.get("/notes/", params=token["chunk"], headers=red)).status == 410
    assert await (await http.post("/notes/", json={"id": 3}, headers=red)).json() == {"team": "red"}
    assert (await http.delete("/notes/2", headers=red)).status == 404
    for method in ("GET", "POST"):
        assert (await http.request(method, "/notes/", headers=server.bearer("eve"))).status == 403


async def test_the_routes_framing_is_for_a_client_with_no_preference(serve):
    server = await serve(ROUTES)
    expected = {
        None: "application/x-ndjson",
        "*/*": "application/x-ndjson",
        "application/json": "multipart/json",
        "multipart/json": "multipart/json",
        "application/yaml, */*;q=0.1": "multipart/yaml",
    }

    for accept, media_type in expected.items():
        headers = server.bearer("ann", team="red") | ({"accept": accept} if accept else {})
        reply = await server.http.get("/notes/", headers=headers, skip_auto_headers=["accept"])
        assert reply.content_type == media_type, accept


async def test_the_manifests_function_takes_the_place_of_credentials(serve, caplog):
    server = await serve(WITH_LOGIN, jwt_secret=None)
    expected = {"ann": 200, "unknown": 401, "ended": 401, "forged": 401, "number": 500}

    for session, status in expected.items():
        assert (await server.http.get("/notes/", headers={"cookie": f"session={session}"})).status == status
    assert (await server.http.get("/notes/", headers=server.bearer("ann", team="red"))).status == 401
    assert "whose sub is a string" in caplog.text
    assert not [warning for warning in server.warnings if "credential" in warning]


async def test_a_stream_ends_with_its_session(serve, monkeypatch):
    server = await serve(WITH_LOGIN)
    start_requests_at(monkeypatch, 2**33)

    live = await server.http.get("/notes/", headers=EVENTS | {"cookie": "session=ending"})

    assert b'event: error\ndata: {"code":"UNAUTHENTICATED"' in await live.read()


async def test_a_page_of_another_origin_cannot_write_with_the_callers_cookie(serve, sql):
    server = await serve(WITH_LOGIN)
    http, elsewhere = server.http, {"origin": "https://other.example.com"}

    for path in ("/notes/", "/notes/open"):
        assert (await http.post(path, json={"id": 3}, headers=ANN | elsewhere)).status == 403
    batch = {"calls": [{"method": "POST", "path": "/notes/", "body": {"id": 3}}]}
    assert (await http.post("/_wakeline/batch", json=batch, headers=ANN | elsewhere)).status == 403
    assert (await http.post("/notes/", json={"id": 4}, headers=ANN | {"origin": server.url})).status == 201
    assert (await http.post("/notes/open", json={"id": 5}, headers=elsewhere)).status == 204
    assert await sql.fetchval("select array_agg(id order by id) from notes") == [1, 2, 4, 5]

    body = {"feeds": {"notes": "/notes/"}}
    read = await http.post("/_wakeline/feeds", json=body, headers=ANN | elsewhere | NDJSON)
    assert {"chunk": {"entry": {"id": "1"}}} in await ndjson(read)


async def test_a_batch_whose_caller_cannot_be_named_at_first_keeps_its_key_and_is_not_signed_out(serve):
    """G14"""
    server = await serve(WITH_LOGIN)

    async def status(session, **more):
        batch = {"calls": [{"method": "POST", "path": "/notes/open", "body": {"id": 3}}], **more}
        headers = {"cookie": f"session={session}", "idempotency-key": "one"}
        return (await server.http.post("/_wakeline/batch", json=batch, headers=headers)).status

    assert [await status("away", caller="ann"), await status("flaky"), await status("ann")] == [503, 200, 200]


async def test_a_page_behind_the_guides_nginx_writes_with_its_cookie_over_plain_http(serve, nginx):
    server = await serve(WITH_LOGIN)
    url = nginx(example(PAGE, "nginx"), server, server)

    for id, origin, status in ((3, url, 201), (4, "http://other.example", 403)):
        async with aiohttp.request(
            "POST", f"{url}/notes/", json={"id": id}, headers=ANN | {"origin": origin}
        ) as reply:
            assert (reply.status, reply.headers["wakeline-method"]) == (status, "POST")
