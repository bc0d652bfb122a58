"""No caller takes, gives away or sees another tenant's row."""

import asyncio

import pytest

from tests.support.administration import until_blocked
from tests.support.wire import multipart

MANIFEST = """
    components:
      notes:
        entity: { table: notes }
        exposition:
          /:tenant:
            auth:claim: { org_id: tenant }
            POST:
              endpoint: create
              io:input: [id, tenant, text, state]
              io:output: [id, tenant]
              query: { criteria: state!=locked }
            /imports:
              POST:
                endpoint: import
                io:input: [id, tenant, text, state]
                io:output: true
                query: { criteria: state!=locked }
            /:id:
              GET: { endpoint: get, io:output: true, query: { criteria: state!=locked } }
              PUT:
                endpoint: replace
                io:input: [id, tenant, text, state]
                query: { criteria: state!=locked }
              PATCH:
                endpoint: update
                io:input: [id, tenant, text, state]
                query: { criteria: state!=locked }
              DELETE: { endpoint: delete, query: { criteria: state!=locked } }
              /history:
                GET: { endpoint: history, io:output: [text], query: { criteria: state!=locked } }
"""


@pytest.fixture
async def http(serve, sql, track):
    await sql.execute("""
        create table notes (id text primary key, tenant text not null, text text, state text);
        insert into notes values
            ('mine', 'acme', 'a', null), ('locked', 'acme', 'b', 'locked'), ('theirs', 'rival', 'c', null);
    """)
    await track("notes")
    server = await serve(MANIFEST)
    server.http.headers.update(server.bearer("ann", org_id=["acme", "acme,tenant==rival"]))
    return server.http


async def notes(sql):
    return {id: tuple(rest) for id, *rest in await sql.fetch("table notes")}


async def test_a_row_outside_the_scope_looks_like_one_that_does_not_exist(http, sql):
    before = await notes(sql)
    missing = await (await http.get("/notes/acme/nothing/")).json()
    for path in ("acme/theirs", "acme/locked", "acme,tenant==rival/theirs"):
        for method in ("GET", "PUT", "PATCH", "DELETE"):
            for etag in ('"1"', '"9"'):
                body = {"tenant": "acme", "state": "open"}
                reply = await http.request(method, f"/notes/{path}/", json=body, headers={"if-match": etag})

                assert (reply.status, await reply.json()) == (404, missing)
        assert (await http.get(f"/notes/{path}/history/")).status == 404
    assert (await http.patch("/notes/rival/theirs/", json={"text": "x"})).status == 403
    assert (await http.post("/notes/acme/", json={"id": "theirs"})).status == 409
    assert await notes(sql) == before


async def test_the_path_overrides_the_body(http, sql):
    created = await http.post("/notes/acme/", json={"id": "new", "tenant": "rival"})
    await http.patch("/notes/acme/mine/", json={"id": "theirs", "tenant": "rival", "text": "patched"})
    await http.put("/notes/acme/new/", json={"text": "put"})
    await http.post("/notes/acme/imports/", data="id,tenant,text\nsheet,rival,imported\n")

    assert await created.json() == {"id": "new", "tenant": "acme"}
    assert await notes(sql) == {
        "mine": ("acme", "patched", None),
        "new": ("acme", "put", None),
        "sheet": ("acme", "imported", None),
        "locked": ("acme", "b", "locked"),
        "theirs": ("rival", "c", None),
    }


async def test_a_write_cannot_leave_the_scope_not_even_through_a_trigger(http, sql):
    await sql.execute("""
        create function give() returns trigger language plpgsql as $$ begin
            update notes set tenant = 'rival' where id = new.id; return null;
        end $$;
        create constraint trigger give after insert or update of text on notes initially deferred
            for each row when (new.text = 'gift') execute function give();
    """)
    before = await notes(sql)
    for body in ({"state": "locked"}, {"text": "gift"}):
        for method, path in (("POST", ""), ("PUT", "mine/"), ("PATCH", "mine/")):
            reply = await http.request(method, f"/notes/acme/{path}", json={"id": "new", **body})

            assert (reply.status, (await reply.json())["code"]) == (422, "OUT_OF_SCOPE")
    report = await (await http.post("/notes/acme/imports/", data="id,text\nmine,gift\nnew,gift\n")).json()

    assert (report["imported"], report["rejected"]) == (0, 2)
    assert await notes(sql) == before


async def test_an_import_rejects_the_rows_that_cross_the_scope_and_takes_the_rest(http, sql):
    before = await notes(sql)
    sheet = "id,text,state\ntheirs,x,\nlocked,x,open\nmine,x,locked\nnew,x,locked\ngood,x,\n"

    report = await (await http.post("/notes/acme/imports/", data=sheet)).json()

    assert (report["imported"], [problem["line"] for problem in report["problems"]]) == (1, [2, 3, 4, 5])
    assert await notes(sql) == {**before, "good": ("acme", "x", None)}


@pytest.mark.parametrize("write", ["update", "import"])
async def test_a_row_that_changes_hands_while_a_write_waits_is_left_alone(http, sql, connect, write):
    other = await connect()
    async with other.transaction():
        await other.execute("update notes set tenant = 'rival' where id = 'mine'")
        waiting = asyncio.ensure_future(
            http.patch("/notes/acme/mine/", json={"text": "x"})
            if write == "update"
            else http.post("/notes/acme/imports/", data="id,text\nmine,x\n")
        )
        await until_blocked(sql)
    reply = await waiting

    assert reply.status == 404 if write == "update" else (await reply.json())["rejected"] == 1
    assert (await notes(sql))["mine"] == ("rival", "a", None)


async def test_history_shows_nothing_of_the_time_that_a_row_was_anothers(http, sql):
    for statement in (
        "update notes set tenant = 'rival', text = 'hidden' where id = 'mine'",
        "delete from notes where id = 'mine'",
        "insert into notes values ('mine', 'rival', 'hidden')",
        "update notes set tenant = 'acme', text = 'back' where id = 'mine'",
        "delete from notes where id = 'mine'",
    ):
        await sql.execute(statement)

    _, *parts, _ = await multipart(await http.get("/notes/acme/mine/history/"))

    assert [(part["VERSION"], part.get("entry") or part["removed"]) for part in parts] == [
        (1, {"text": "a"}),
        (5, {"text": "back"}),
        (6, "mine"),
    ]
