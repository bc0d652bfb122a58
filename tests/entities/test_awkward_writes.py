"""Writes that meet triggers, extensions, proxies and the changelog's own work."""

import asyncio

import pytest

from tests.support.administration import HOLD_THE_SEAL_LOCK, psql
from tests.support.database import drop_database, with_database
from tests.support.writes import batch, call, refusal, send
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


SOFT_DELETES = {
    "trigger": """
        create function hide() returns trigger language plpgsql as $$
            begin update orders set note = 'gone' where id = old.id; return null; end $$;
        create trigger hide before delete on orders for each row execute function hide();
    """,
    "rule": """
        create rule hide as on delete to orders do instead update orders set note = 'gone' where id = old.id
    """,
}


@pytest.mark.parametrize("way", SOFT_DELETES)
async def test_a_delete_that_the_table_turns_into_an_update_stands(serve_orders, sql, way):
    """G16"""
    server = await serve_orders()
    await sql.execute(SOFT_DELETES[way])

    assert (await send(server, "DELETE", "/orders/mine/1/"))[0] == 200
    assert await sql.fetchval("select note from orders where id = 1") == "gone"
    assert refusal(await send(server, "DELETE", "/orders/1/")) == (422, "CONSTRAINT_VIOLATION", None)


async def test_an_update_that_the_table_turns_into_another_stands(serve_orders, sql):
    """G16"""
    server = await serve_orders()
    await sql.execute("""
        create function propose() returns trigger language plpgsql as $$
            begin update orders set note = 'asked for ' || new.total where id = old.id; return null; end $$;
        create trigger propose before update of total on orders for each row execute function propose();
    """)

    status, order = await send(server, "PATCH", "/orders/1/", {"total": 5})
    report = await (await server.http.post("/orders/imports/", data="id,total\n2,6\n")).json()

    assert (status, order["total"], order["note"], report["imported"]) == (200, "10.00", "asked for 5.00", 1)


async def test_rules_apply_to_writes_and_to_sheets(serve_orders, sql):
    """G16"""
    server = await serve_orders()
    await sql.execute("""
        create table log (what text);
        create rule log_insert as on insert to orders do also insert into log values ('new ' || new.customer);
        create rule log_update as on update to orders do also insert into log values ('total ' || new.total);
        create rule frozen as on update to orders where old.id = 2 do instead nothing;
    """)
    sheet = "id,customer,total\n1,acme,2\n2,bolt,3\n9,bolt,4\n,acme,5\n"

    assert (await send(server, "PATCH", "/orders/1/", {"total": 1}))[0] == 200
    assert (await send(server, "PATCH", "/orders/2/", {"total": 1}))[0] == 422
    report = await (await server.http.post("/orders/imports/", data=sheet)).json()

    assert (report["imported"], [(each["line"], each["reason"]) for each in report["problems"]]) == (
        3,
        [(3, "The table turned the row away, and gave no reason.")],
    )
    logged = await sql.fetchval("select array_agg(what order by what) from log")
    assert logged == ["new acme", "new bolt", "total 1.00", "total 2.00"]


async def test_a_rule_that_inserts_instead_is_named_as_the_cause(serve_orders, sql):
    server = await serve_orders()
    await sql.execute("create rule ignore as on insert to orders where new.total = 0 do instead nothing")

    status, error = await send(server, "POST", "/orders/", {"customer": "acme"})

    assert (status, "INSERT RETURNING" in error["message"]) == (422, True)


async def test_expect_is_about_what_is_stored_however_it_is_spelled(serve, sql, track):
    key = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    await sql.execute(f"""
        create table things (
            id uuid primary key, opens time, other uuid, span interval, address inet, code char(4),
            ratio real, at timestamptz(0), slots time[], doc jsonb, stay daterange
        );
        insert into things values (
            '{key}', '09:00', '{key}', '1 day', '10.0.0.1', 'ab', 0.1, '2024-01-01 00:00+00', '{{09:00}}',
            '{{"n": 1234567890123456789}}', '[2024-01-01,2024-01-03)'
        )
    """)
    await track("things")
    same_and_other = {
        "id": (key.upper(), key.replace("11", "12")),
        "opens": ("09:00", "10:00"),
        "other": (key.upper(), "nonsense"),
        "span": ("1 day", "24 hours"),
        "address": ("10.0.0.1/32", "10.0.0.1/8"),
        "code": ("ab", "abcde"),
        "ratio": (0.10000000149011612, 0.2),
        "at": ("2024-01-01T02:00:00.2+02:00", None),
        "slots": (["9:00 am"], ["09:01"]),
        "doc": ({"n": 1234567890123456789}, {"n": 1234567890123456788}),
        "stay": ("[2024-01-01,2024-01-02]", 5),
    }
    server = await serve(THINGS.replace("NAMES", f"[{', '.join(same_and_other)}]"))

    for name, (same, other) in same_and_other.items():
        taken, stale = [
            await batch(server, call("PATCH", f"/things/{key}/", {}, expect={name: each}))
            for each in (same, other)
        ]

        assert (taken[0], refusal(stale)) == (200, (412, "STALE_VALUE", {"property": name, "call": 0})), name


async def test_computed_properties_are_shown_by_writes_and_never_written(serve, sql, track):
    await sql.execute("create table things (id int primary key, price numeric, size int)")
    await track("things")
    output = "io:output: [id, each]"
    server = await serve(f"""
        components:
          things:
            entity: {{ table: things, computed: {{ each: "round(price / size, 2)" }} }}
            exposition:
              /:
                anonymous: true
                POST: {{ endpoint: create, io:input: [id, price, size], {output} }}
                /imports: {{ POST: {{ endpoint: import, io:input: [id, price, size], io:output: true }} }}
                /:id:
                  GET: {{ endpoint: get, {output} }}
                  PATCH: {{ endpoint: update, io:input: [price, size], {output} }}
                  DELETE: {{ endpoint: delete, {output} }}
    """)
    half, third = {"id": "1", "each": "3.00"}, {"id": "1", "each": "2.00"}

    assert await send(server, "POST", "/things/", {"id": 1, "price": 6, "size": 2}) == (201, half)
    assert await send(server, "GET", "/things/1/") == (200, half)
    assert (await send(server, "PATCH", "/things/1/", {"each": 1}))[0] == 400
    assert (await batch(server, call("PATCH", "/things/1/", {"size": 3}, expect={"each": 3})))[0] == 200
    failing = await send(server, "PATCH", "/things/1/", {"size": 0})
    assert refusal(failing) == (422, "CONSTRAINT_VIOLATION", {"property": "each"})
    report = await (await server.http.post("/things/imports/", data="id,size,each\n1,3,9\n2,0,9\n")).json()
    assert (report["imported"], [each["column"] for each in report["problems"]]) == (2, ["each"])
    await sql.execute("update things set price = 1 where id = 2")
    assert refusal(await send(server, "GET", "/things/2/"))[::2] == (503, {"id": "2", "property": "each"})
    assert await send(server, "DELETE", "/things/1/") == (200, third)
