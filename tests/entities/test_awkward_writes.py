"""Writes that meet triggers, extensions, proxies and the changelog's own work."""

import asyncio

from tests.support.administration import HOLD_THE_SEAL_LOCK, psql
from tests.support.database import drop_database, with_database
from tests.support.writes import refusal, send
from wakeline import admin
from wakeline.database import Database

THINGS = """
    components:
      things:
        entity: { table: things }
        exposition:
          /:id:
            anonymous: true
            GET: { endpoint: get, io:output: NAMES }
            PATCH: { endpoint: update, io:input: NAMES, io:output: NAMES }
            PUT: { endpoint: replace, io:input: NAMES, io:output: NAMES }
            /history: { GET: { endpoint: history, io:output: NAMES } }
"""


async def test_a_write_that_a_trigger_skips_is_refused(serve_orders, sql):
    server = await serve_orders()
    await sql.execute("""
        create function skip() returns trigger language plpgsql as 'begin return null; end';
        create trigger skip before insert or update or delete on orders for each row execute function skip();
    """)
    writes = (
        ("POST", "/orders/", {"customer": "acme"}),
        ("PATCH", "/orders/1/", {"total": 1}),
        ("DELETE", "/orders/1/"),
    )

    for write in writes:
        assert refusal(await send(server, *write)) == (422, "CONSTRAINT_VIOLATION", None)


async def test_a_write_that_is_skipped_for_changing_nothing_succeeds(serve, sql, track):
    await sql.execute("""
        create table things (id int primary key, name text, size int default 1);
        insert into things values (1, 'box');
        create trigger same before update on things
            for each row execute function suppress_redundant_updates_trigger();
    """)
    await track("things")
    server = await serve(THINGS.replace("NAMES", "[name, size]"))

    for method in ("PATCH", "PUT"):
        assert await send(server, method, "/things/1/", {"name": "box"}) == (200, {"name": "box", "size": 1})


async def test_an_extensions_type_takes_what_a_feed_shows_and_refuses_the_rest_by_name(serve, sql, track):
    await sql.execute("""
        create extension hstore; create extension ltree;
        create table things (id int primary key, tags hstore, many hstore[], path ltree);
        insert into things values (1);
    """)
    await track("things")
    server = await serve(THINGS.replace("NAMES", "[tags, many, path]"))
    shown = {"tags": {'a "b", c=>\\': "NULL", "none": None}, "many": [{"a": "1"}, None, {}], "path": "a.b"}

    assert await send(server, "PATCH", "/things/1/", shown) == (200, shown)
    for name, value in (
        ("tags", "a=>"),
        ("tags", {"a": 1}),
        ("tags", [1]),
        ("many", ['"']),
        ("path", "a..b"),
    ):
        refused = await send(server, "PATCH", "/things/1/", {**shown, name: value})

        assert refusal(refused) == (400, "SCHEMA_VALIDATION_ERROR", {"property": name})


async def test_a_character_that_the_database_cannot_hold_is_the_callers_mistake(serve, postgres_url):
    url = with_database(postgres_url, "wakeline_test_latin1_writes")
    psql(
        postgres_url,
        "create database wakeline_test_latin1_writes template template0 encoding LATIN1 locale 'C'",
    )
    try:
        psql(url, "create table things (id text primary key, name text); insert into things values ('a')")
        await admin.migrate(url)
        async with Database(url) as database:
            await admin.track(database, "things")
        server = await serve(THINGS.replace("NAMES", "[name]"), database_url=url)

        assert (await send(server, "PATCH", "/things/a/", {"name": "日本"}))[1]["details"] == {
            "property": "name"
        }
        for method, path in (("GET", ""), ("PATCH", ""), ("GET", "history/")):
            assert (await send(server, method, f"/things/日本/{path}"))[0] in (400, 404)
    finally:
        drop_database(postgres_url, url)


async def test_etags_are_read_as_proxies_and_http_write_them(serve_orders):
    server = await serve_orders()
    cases = [
        ("if-match", '"1-gzip"', 200),
        ("if-match", 'W/"2-zstd"', 412),
        ("if-none-match", "*", 412),
        ("if-none-match", '"7", "1"', 412),
        ("if-none-match", '"7"', 200),
        ("if-none-match", "7", 400),
    ]
    for name, value, status in cases:
        assert (await send(server, "PATCH", "/orders/1/", {"total": 10}, headers={name: value}))[0] == status


async def test_writes_and_get_do_not_wait_for_a_seal_and_history_misses_no_commit(serve_orders, connect):
    """G2, G4"""
    server, sealer = await serve_orders(), await connect()

    async with sealer.transaction():
        await sealer.execute(HOLD_THE_SEAL_LOCK)
        for version in (1, 2):
            etag = {"if-match": f'"{version}"'}
            assert (await send(server, "PATCH", "/orders/1/", {"total": version}, headers=etag))[0] == 200
        assert (await server.http.get("/orders/1/")).headers["etag"] == '"3"'
        history = asyncio.ensure_future(server.http.get("/orders/1/history/"))

    assert '"VERSION":3' in await (await history).text()


async def test_an_etag_from_before_a_write_that_no_trigger_saw_is_stale(serve_orders, sql):
    server = await serve_orders()
    await sql.execute("""
        alter table orders disable trigger user;
        update orders set note = 'unseen' where id = 1;
        alter table orders enable trigger user;
    """)

    statuses = [
        (await send(server, "DELETE", f"/orders/{id}/", headers={"if-match": '"1"'}))[0] for id in (1, 2)
    ]

    assert statuses == [412, 204]
