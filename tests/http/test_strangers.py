"""Nothing that is served without a credential holds a value or an id of a row that needs one."""

import json

import pytest

from tests.support.wire import EVENTS, NDJSON

MANIFEST = """
    components:
      visits: { entity: { table: visits } }
      people:
        entity:
          table: people
          relations: { visits: { many: visits, by: { email: email } } }
          computed: { number: "note::integer" }
        exposition:
          /:
            auth:role: staff
            /plain: { GET: { endpoint: stream, io:output: true } }
            /crowded: { GET: { endpoint: stream, io:output: [id, visits.id] } }
            /failing: { GET: { endpoint: stream, io:output: [id, number] } }
            /dropped: { GET: { endpoint: stream, io:output: [id, spare] } }
            /totals: { GET: { endpoint: totals, query: { group: [number], totals: { all: count } } } }
            /one/:id: { GET: { endpoint: get, io:output: [id, number] } }
            /past/:id: { GET: { endpoint: history, io:output: true } }
      open:
        entity: { table: people, computed: { number: "note::integer" } }
        exposition:
          /:
            anonymous: true
            POST: { endpoint: create, io:input: [email, room, stay] }
            /sheet: { POST: { endpoint: import, io:input: [email, room, stay], io:output: true } }
            /sum: { GET: { endpoint: totals, query: { group: [], totals: { all: { sum: number } } } } }
            /:id: { PATCH: { endpoint: update, io:input: [stay] } }
"""
CLOSED = ["plain", "crowded", "failing", "dropped", "totals", "one/private-address", "past/private-address"]
OWN_PAGES = ["/health", "/ready", "/metrics", "/openapi.json", "/docs", "/_wakeline/openapi.json"]


@pytest.fixture
async def server(serve, sql, track):
    """Staff have met each trouble that names a row, so the server knows of them all."""
    await sql.execute("""
        create table people (
            email text primary key, note text, phone text, spare text, room int unique,
            stay int4range check (lower(stay) > 0), exclude using gist (stay with &&)
        );
        create table visits (id int primary key, email text references people);
        insert into people values ('private-address', 'private-note', null, null, 1, '[5,987654321)');
        insert into people values ('known', null, 'private-phone', null, 2, null);
        insert into visits select generate_series(1, 3), 'private-address';
    """)
    for table in ("people", "visits"):
        await track(table)
    server = await serve(MANIFEST, max_related_rows=2)
    await sql.execute("alter table people drop spare")
    told = {}
    for path in CLOSED:
        reply = await server.http.get(f"/people/{path}", headers=server.bearer("ann", "staff") | NDJSON)
        told[path] = reply.status, "private" in await reply.text()
    assert [told[path] for path in CLOSED[1:4]] == [(413, True), (503, True), (503, False)]
    return server


async def status_and_body(reply):
    body = await reply.text()
    for private in ("private", "987654321"):
        assert private not in f"{body} {list(reply.headers.values())}", reply.url
    return reply.status, body


async def test_the_servers_own_pages_name_no_row(server):
    for path in OWN_PAGES:
        assert (await status_and_body(await server.http.get(path)))[0] == 200, path


async def test_a_closed_route_tells_a_stranger_nothing_of_its_trouble(server):
    for caller, status in (({}, 401), ({"authorization": "Bearer x"}, 401), (server.bearer("eve"), 403)):
        for path in CLOSED:
            for accept in ({}, NDJSON, EVENTS, {"accept": "text/csv"}):
                reply = await server.http.get(f"/people/{path}", headers=caller | accept)
                assert (await status_and_body(reply))[0] == status, (path, accept)

        feeds = {path: f"/people/{path}" for path in CLOSED[:5]}
        reply = await server.http.post(
            "/_wakeline/feeds", json={"feeds": feeds, "describe": True}, headers=caller | NDJSON
        )
        parts = [json.loads(line).get("chunk", {}) for line in (await status_and_body(reply))[1].splitlines()]
        assert [part["status"] for part in parts if "feed" in part] == [status] * len(feeds)


async def test_an_open_routes_refusal_quotes_nothing_that_the_route_does_not_show(server):
    for method, path, body, status in [
        ("POST", "/open/", {"email": "new", "room": 1}, 409),
        ("POST", "/open/", {"email": "new", "stay": "[6,7)"}, 422),
        ("PATCH", "/open/known", {"stay": "[0,1)"}, 422),
        ("GET", "/open/sum", None, 503),
    ]:
        assert (await status_and_body(await server.http.request(method, path, json=body)))[0] == status, body

    sheet = 'email,room,stay\nnew,1,\nnewer,3,"[6,7)"\nknown,2,"[0,1)"\n'
    _, report = await status_and_body(await server.http.post("/open/sheet", data=sheet))
    assert json.loads(report)["rejected"] == 3
