import asyncio
from itertools import count, groupby

import asyncpg
import pytest

from tests.support.server import start_requests_at
from tests.support.wire import EVENTS, NDJSON, multipart, ndjson, next_event, until
from wakeline.feeds.plain.windows import WindowReader
from wakeline.protocol import Unavailable

MANIFEST = """
    components:
      store.orders:
        entity: { table: orders }
        exposition:
          /feed:
            anonymous: true
            GET:
              endpoint: stream
              io:output: [id, customer, VERSION]
              query: { limit: { value: 2, range: [1, 500] } }
          /all:
            auth:role: staff
            GET: { endpoint: stream, io:output: [id, VERSION] }
          /of/:name:
            auth:id: name
            GET: { endpoint: stream, io:output: [id, VERSION], map:segments: { customer: name } }
          /shared:
            anonymous: true
            GET: { endpoint: stream, io:output: [id, VERSION], cache:seconds: 30 }
          /paged:
            anonymous: true
            GET:
              endpoint: stream
              io:output: [id, VERSION]
              query: { limit: { value: 2, range: [1, 9] } }
              cache:seconds: 30
          /imports:
            anonymous: true
            POST: { endpoint: import, io:input: [id, customer] }
          /silent:
            anonymous: true
            GET: { endpoint: stream }
"""
FEED = "/store/orders/feed/"
FORGERY = 'no\r\n--cut\r\n\r\n"FIN"\r\n--cut--'


@pytest.fixture(autouse=True)
async def orders(sql, track):
    await sql.execute("create table orders (id int primary key, customer text)")
    await sql.execute("insert into orders values (1, $1)", FORGERY)
    await track("orders")


async def token_of(server, path=FEED, headers=None):
    lines = await ndjson(await server.http.get(path, headers=NDJSON | (headers or {})))
    return lines[-2]["chunk"]["token"]


@pytest.mark.parametrize(
    ("accept", "subtype"), [("*/*", "json"), ("application/json", "json"), ("application/yaml", "yaml")]
)
async def test_a_mime_parser_reads_a_reply_whatever_its_values_hold(serve, accept, subtype):
    server = await serve(MANIFEST)

    response = await server.http.get(FEED, headers={"accept": accept})

    ack, entry, token, fin = await multipart(response)
    assert (ack, fin, list(token)) == ("ACK", "FIN", ["token"])
    assert entry == {"entry": {"id": "1", "customer": FORGERY, "VERSION": 1}}
    assert response.headers["content-type"] == f"multipart/{subtype}; boundary=cut"
    told = [response.headers[name] for name in ("wakeline-phase", "wakeline-limit", "vary", "cache-control")]
    assert told == ["window", "2", "accept", "no-store"]


async def test_an_empty_poll_has_exactly_the_promised_bytes(serve):
    server = await serve(MANIFEST)

    response = await server.http.get(FEED, params={"token": await token_of(server)})

    token = (await multipart(response))[1]["token"]
    assert await response.read() == (
        b'--cut\r\n\r\n"ACK"\r\n--cut\r\n\r\n{"token":"%b"}\r\n--cut\r\n\r\n"FIN"\r\n--cut--' % token.encode()
    )
    assert response.headers["wakeline-phase"] == "changes"


async def test_a_reply_of_many_pages_is_one_multipart_message(serve, sql):
    await sql.execute("insert into orders select generate_series(2, 2500)")
    server = await serve(MANIFEST)

    response = await server.http.get("/store/orders/all", headers=server.bearer("ann", "staff"))

    parts = await multipart(response)
    assert [part["entry"]["id"] for part in parts[1:-2]] == [str(n) for n in range(1, 2501)]
    assert "token" in parts[-2]
    assert "wakeline-limit" not in response.headers


async def test_a_path_variable_selects_by_its_value_even_with_a_slash(serve, sql):
    name = "a/b;id>0"
    await sql.execute("insert into orders values (2, $1)", name)
    server = await serve(MANIFEST)

    response = await server.http.get("/store/orders/of/a%2Fb;id>0/", headers=server.bearer(name))

    assert (await multipart(response))[1:-2] == [{"entry": {"id": "2", "VERSION": 1}}]


async def test_a_feed_without_output_answers_nothing(serve):
    response = await (await serve(MANIFEST)).http.get("/store/orders/silent")

    assert (response.status, await response.read()) == (204, b"")


@pytest.mark.parametrize("headers", [{}, NDJSON, EVENTS])
async def test_a_refusal_comes_before_the_first_byte_in_every_framing(serve, headers):
    response = await (await serve(MANIFEST)).http.get(FEED, params={"token": "garbage"}, headers=headers)

    assert (response.status, (await response.json())["code"]) == (410, "TOKEN_EXPIRED")


async def waiting(server):
    query = {"token": await token_of(server), "wait": 60}
    reply = asyncio.ensure_future(server.http.get(FEED, params=query, headers=NDJSON))
    await until(lambda: server.service.runtime.changelog.waiting)
    return reply


async def test_a_wait_is_answered_by_a_commit(serve, sql):
    reply = await waiting(await serve(MANIFEST))

    await sql.execute("delete from orders")

    assert (await ndjson(await reply))[0] == {"chunk": {"removed": "1"}}


async def test_a_client_that_leaves_ends_its_wait(serve):
    """G11"""
    server = await serve(MANIFEST)

    (await waiting(server)).cancel()

    await until(lambda: not server.service.runtime.open_streams)
    assert server.service.runtime.changelog.waiting == 0


async def test_a_shutdown_answers_a_wait_with_a_token(serve):
    server = await serve(MANIFEST)
    reply = await waiting(server)

    await server.stop()

    token, done = await ndjson(await reply)
    assert (list(token["chunk"]), done) == (["token"], {"done": True})


async def test_a_wait_and_a_live_feed_end_when_the_credential_does(serve, monkeypatch):
    server = await serve(MANIFEST)
    expires_at = 2**33
    start_requests_at(monkeypatch, expires_at - 0.1)
    staff = server.bearer("ann", "staff", exp=expires_at)
    query = {"token": await token_of(server, "/store/orders/all", staff), "wait": 60}

    async with asyncio.timeout(30):
        waited = await ndjson(
            await server.http.get("/store/orders/all", params=query, headers=NDJSON | staff)
        )
        live = await (await server.http.get("/store/orders/all", headers=EVENTS | staff)).read()

    assert [list(line.get("chunk", line)) for line in waited] == [["token"], ["done"]]
    assert b'event: error\ndata: {"code":"UNAUTHENTICATED"' in live


async def test_past_the_cap_a_stream_a_wait_or_an_import_is_refused_and_a_poll_is_not(serve):
    server = await serve(MANIFEST, max_open_streams=1)
    token = await token_of(server)
    live = await server.http.get(FEED, headers=EVENTS)

    second = await server.http.get(FEED, headers=EVENTS)  # An EventSource would give up at a 503.
    assert "WAKELINE_MAX_OPEN_STREAMS" in (await next_event(second))["data"]["message"]
    for refused in (
        await server.http.get(FEED, params={"token": token, "wait": 5}),
        await server.http.post("/store/orders/imports", data="id\n2"),
    ):
        assert (refused.status, refused.headers["retry-after"]) == (503, "1")
        assert "WAKELINE_MAX_OPEN_STREAMS" in (await refused.json())["message"]
    assert (await server.http.get(FEED, params={"token": token})).status == 200

    live.close()
    await until(lambda: not server.service.runtime.open_streams)
    assert "event" not in await next_event(await server.http.get(FEED, headers=EVENTS))


async def test_a_live_feed_resumes_from_the_last_event_id(serve, sql):
    """G1"""
    server = await serve(MANIFEST)
    began_with = {"token": await token_of(server)}
    live = await server.http.get(FEED, params=began_with, headers=EVENTS)
    await sql.execute("insert into orders values (2, 'seen')")
    while "entry" not in (await next_event(live))["data"]:
        pass
    last = await next_event(live)
    assert last["id"] == last["data"]["token"]
    assert live.headers["x-accel-buffering"] == "no"
    live.close()
    await sql.execute("insert into orders values (3, 'missed')")

    resumed = await server.http.get(FEED, params=began_with, headers=EVENTS | {"last-event-id": last["id"]})

    assert (await next_event(resumed))["data"]["entry"]["customer"] == "missed"


async def test_an_idle_live_feed_has_a_heartbeat_and_ends_cleanly_at_shutdown(serve):
    server = await serve(MANIFEST, heartbeat_seconds=0.05)
    live = await server.http.get(FEED, headers=EVENTS)
    await live.content.readuntil(b":\n\n:\n\n")

    await server.stop()

    assert (await live.read()).endswith(b"event: done\ndata: true\n\n")


async def test_head_gives_a_live_feeds_headers_and_holds_nothing(serve):
    server = await serve(MANIFEST)

    response = await server.http.head(FEED, headers=EVENTS)

    assert (response.status, response.content_type) == (200, "text/event-stream")
    await until(lambda: not server.service.runtime.open_streams)


async def test_a_wait_and_a_live_feed_are_told_when_their_token_expires(serve, sql):
    """G8"""
    server = await serve(MANIFEST)
    reply = await waiting(server)
    live = await server.http.get(FEED, headers=EVENTS)
    await until(lambda: server.service.runtime.changelog.waiting == 2)

    # At once: between a rotation and a retirement, an open reply would move on to the new key.
    await sql.execute("delete from wakeline.keys; insert into wakeline.keys default values")

    assert (await reply).status == 410
    while "event" not in (event := await next_event(live)):
        pass
    assert (event["event"], event["data"]["code"]) == ("error", "TOKEN_EXPIRED")
    assert await next_event(live) is None


async def test_a_wait_that_finds_nothing_gives_a_token_and_one_past_the_limit_is_refused(serve):
    server = await serve(MANIFEST)
    token = await token_of(server)

    quiet = await server.http.get(FEED, params={"token": token, "wait": "0.05"}, headers=NDJSON)
    greedy = await server.http.get(FEED, params={"token": token, "wait": 61})

    assert [list(line.get("chunk", line)) for line in await ndjson(quiet)] == [["token"], ["done"]]
    assert (greedy.status, "WAKELINE_MAX_WAIT_SECONDS" in (await greedy.json())["message"]) == (400, True)


async def test_a_cached_feed_shares_only_replies_that_cannot_send_a_client_in_circles(serve, monkeypatch):
    monkeypatch.setattr("wakeline.http.endpoints.feeds._HOLD_BACK_SECONDS", 0)
    server = await serve(MANIFEST)
    token = await token_of(server, "/store/orders/shared")

    async def caching(**query):
        return (await server.http.get("/store/orders/shared", params=query)).headers["cache-control"]

    assert await caching(token=token) == "public, max-age=0, s-maxage=30"
    assert await caching() == await caching(token="dead") == "public, max-age=0, s-maxage=1"
    assert await caching(token=token, wait="0.01") == await caching(limit="x") == "no-store"


async def test_a_first_read_is_not_held_to_the_time_limit_of_a_servers_beat(serve, monkeypatch):
    """That is shorter than a busy pooler may keep any query waiting."""
    server = await serve(MANIFEST)
    monkeypatch.setattr("wakeline.feeds.deployment._PATIENCE_SECONDS", 0)

    assert (await server.http.get(FEED)).status == 200


async def test_a_window_past_the_time_limit_is_refused_by_name(serve, sql, monkeypatch):
    # The driver gives the small queries before a window as long, and a late answer would count as an outage.
    for name in ("fetch", "fetchval"):
        ask = getattr(asyncpg.Connection, name)
        monkeypatch.setattr(asyncpg.Connection, name, lambda *given, timeout=None, ask=ask: ask(*given))
    server = await serve(MANIFEST, check=False, max_query_seconds=0.3)

    async with sql.transaction():
        await sql.execute("lock table orders")
        response = await server.http.get(FEED)

    assert (response.status, "WAKELINE_MAX_QUERY_SECONDS" in await response.text()) == (504, True)


async def test_a_reply_with_tokens_along_the_way_ends_in_one_only_if_it_is_whole(serve, sql, monkeypatch):
    """G10. Multipart ends alike when it fails."""
    await sql.execute("insert into orders (id) select generate_series(101, 2600)")
    monkeypatch.setattr("wakeline.feeds.feed._LATER_PAGE", 1000)
    server = await serve(MANIFEST)

    async def kinds():
        parts = await multipart(await server.http.get(FEED, params={"limit": "all"}))
        return [kind for kind, _ in groupby(next(iter(part)) for part in parts[1:-1])]

    assert await kinds() == ["entry", "token"] * 3
    cached = await server.http.get("/store/orders/paged", params={"limit": "all"})
    assert cached.headers["wakeline-limit"] == "9"
    read, reads = WindowReader.read, count()

    async def failing_at_last(*arguments):
        if next(reads) == 2:
            raise Unavailable("Away")
        return await read(*arguments)

    monkeypatch.setattr(WindowReader, "read", failing_at_last)
    assert await kinds() == ["entry", "token", "entry"]
