"""Whatever stays open asks `authenticate` again, and ends if the answer has changed."""

import asyncio
import time

import pytest
from litestar import Litestar

from tests.support.server import serving_app, write_project
from tests.support.wire import EVENTS, NDJSON, ndjson, next_event, until
from wakeline import Identity, Settings, Upload, WakelinePlugin, operation
from wakeline.http import subrequests

MANIFEST = f"""
    authenticate: {__name__}:caller
    components:
      notes:
        entity: {{ table: notes }}
        operations: {__name__}
        exposition:
          /:
            auth:anyone: true
            GET: {{ endpoint: stream, io:output: [id] }}
            /ticks: {{ GET: {{ endpoint: ticks, io:output: true }} }}
            /composed: {{ GET: {{ endpoint: ticks, io:output: true, flow:compose: $.length }} }}
            /sizes: {{ POST: {{ endpoint: size, io:output: true, map:stream: file }} }}
"""
ANN = Identity("ann", ("staff",), {"team": "red"})
session = {}


async def caller(request):
    session["asked"] += 1
    identity = request.scope.get("user") if session.get("by_middleware") else session["identity"]
    if isinstance(identity, Exception):
        raise identity
    return await identity() if callable(identity) else identity


@operation
async def ticks():
    yield {"tick": 1}
    await asyncio.Event().wait()


@operation(stream="file")
async def size(file: Upload) -> int:
    return sum([len(chunk) async for chunk in file.stream])


@pytest.fixture(autouse=True)
async def notes(sql, track, monkeypatch):
    await sql.execute("create table notes (id int primary key)")
    await track("notes")
    monkeypatch.setattr("wakeline.http.subrequests._CHECK_SECONDS", 0.02)
    session.clear()
    session.update(identity=ANN, asked=0)


async def asked_again():
    before = session["asked"]
    await until(lambda: session["asked"] > before + 2)


async def error_of(live):
    while (event := await next_event(live)).get("event") != "error":
        pass
    assert await next_event(live) is None
    return event["data"]["code"]


@pytest.mark.parametrize("path", ["/notes/", "/notes/ticks"])
async def test_a_stream_ends_when_the_answer_changes(serve, path):
    server = await serve(MANIFEST)
    answers = [
        (None, "UNAUTHENTICATED"),
        (Identity("bob", ANN.roles, ANN.claims), "UNAUTHENTICATED"),
        (Identity("ann", (), ANN.claims), "UNAUTHENTICATED"),
        (Identity("ann", ANN.roles, {"team": "blue"}), "UNAUTHENTICATED"),
        (OSError("the sessions are away"), "INTERNAL"),
    ]
    for answer, code in answers:
        session["identity"] = ANN
        live = await server.http.get(path, headers=EVENTS)
        await asked_again()

        session["identity"] = answer

        assert await error_of(live) == code


async def test_a_stream_ends_when_no_answer_comes(serve, monkeypatch):
    monkeypatch.setattr("wakeline.http.subrequests._ANSWER_SECONDS", 0.05)
    live = await (await serve(MANIFEST)).http.get("/notes/", headers=EVENTS)

    session["identity"] = asyncio.Event().wait

    assert await error_of(live) == "UNAVAILABLE"


def test_by_default_a_stream_outlasts_a_sign_out_by_at_most_30_seconds(monkeypatch):
    monkeypatch.undo()
    assert subrequests._CHECK_SECONDS + subrequests._ANSWER_SECONDS <= 30


async def test_a_session_that_renews_itself_keeps_its_stream(serve, sql):
    async def renewed():
        return Identity("ann", expires_at=time.time() + 60)

    session["identity"] = renewed
    live = await (await serve(MANIFEST)).http.get("/notes/", headers=EVENTS)
    await next_event(live)
    await asked_again()

    await sql.execute("insert into notes values (1)")

    while "entry" not in (await next_event(live))["data"]:
        pass


async def test_waits_compositions_and_uploads_end_too(serve):
    http = (await serve(MANIFEST)).http
    token = (await ndjson(await http.get("/notes/", headers=NDJSON)))[0]["chunk"]["token"]
    several = {"feeds": {"notes": f"/notes/?token={token}"}, "wait": 60}

    async def endless():
        while True:
            yield b"x"
            await asyncio.sleep(0.01)

    for start, status in [
        (lambda: http.get("/notes/", params={"token": token, "wait": 60}), 200),
        (lambda: http.post("/_wakeline/feeds", json=several), 200),
        (lambda: http.get("/notes/composed"), 401),
        (lambda: http.post("/notes/sizes", data=endless()), 401),
    ]:
        session["identity"] = ANN
        reply = asyncio.ensure_future(start())
        await asked_again()
        assert not reply.done()

        session["identity"] = None

        assert (await asyncio.wait_for(reply, 20)).status == status


async def test_a_hosts_middleware_is_asked_again_too(tmp_path, database_url, logging_left_alone):
    def signing_in(app):
        async def with_user(scope, receive, send):
            if session["identity"]:
                scope["user"] = session["identity"]
            await app(scope, receive, send)

        return with_user

    session["by_middleware"] = True
    plugin = WakelinePlugin(
        write_project(tmp_path, MANIFEST), Settings(database_url=database_url), prefix="/a"
    )
    async with serving_app(Litestar(middleware=[signing_in], plugins=[plugin])) as server:
        live = await server.http.get("/a/notes/", headers=EVENTS)
        await asked_again()

        session["identity"] = None

        assert await error_of(live) == "UNAUTHENTICATED"
