"""get, create, replace, update and delete, over HTTP."""

import asyncio
import json

import pytest

from tests.support.administration import until_blocked
from tests.support.wire import multipart, ndjson
from wakeline.protocol import SetupError

TABLES = """
    create table customers (id text primary key);
    insert into customers values ('ann'), ('bob');
    create table orders (
        order_no serial primary key,
        customer text not null references customers deferrable initially deferred,
        code varchar(5) unique,
        email text,
        total numeric(8, 2) not null default 0 constraint positive check (total >= 0),
        doubled numeric generated always as (total * 2) stored,
        secret text default 'classified'
    );
    create unique index on orders (lower(email));
    create table lines (
        order_no int references orders, item text, quantity int, primary key (order_no, item)
    );
    insert into orders (customer, code, email, total) values ('ann', 'A', 'ann@example.com', 10);
"""
MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        exposition:
          /:
            auth:anyone: true
            POST:
              endpoint: create
              io:input: [id, customer, code, email, total]
              io:output: [id, customer, code, total, doubled, VERSION]
          /:id:
            auth:anyone: true
            GET: { endpoint: get, io:output: [id, customer, code, total, VERSION] }
            PUT: { endpoint: replace, io:input: [id, customer, code, total], io:output: true }
            PATCH: { endpoint: update, io:input: [customer, code, total], io:output: [total, VERSION] }
            DELETE: { endpoint: delete }
            /history:
              GET: { endpoint: history, io:output: [total] }
      lines:
        entity: { table: lines }
        exposition:
          /:
            auth:anyone: true
            POST: { endpoint: create, io:input: [order_no, item, quantity], io:output: true }
          /:id:
            auth:anyone: true
            GET: { endpoint: get, io:output: [quantity] }
            DELETE: { endpoint: delete, io:output: [item, quantity] }
          /:order_no/:item:
            auth:anyone: true
            PATCH: { endpoint: update, io:input: [item, quantity], io:output: [item, quantity] }
"""


@pytest.fixture
async def http(serve, sql, track):
    await sql.execute(TABLES)
    await track("orders")
    await track("lines")
    server = await serve(MANIFEST)
    server.http.headers.update(server.bearer("ann"))
    return server.http


async def test_an_entity_is_created_read_changed_replaced_and_deleted(http, sql):
    created = await http.post("/orders/", json={"customer": "bob", "code": "B", "total": 12.5})
    entity = {"id": "2", "customer": "bob", "code": "B", "total": "12.50", "VERSION": 1}
    assert (created.status, created.headers["etag"]) == (201, '"1"')
    assert await created.json() == {**entity, "doubled": "25.00"}
    read = await http.get("/orders/2/")
    assert (read.headers["etag"], await read.json()) == ('"1"', entity)

    yaml = {"content-type": "application/yaml", "accept": "application/yaml"}
    changed = await http.patch("/orders/2/", data="total: 7", headers=yaml)
    assert (changed.headers["etag"], await changed.text()) == ('"2"', 'total: "7.00"\nVERSION: 2\n')

    await sql.execute("update orders set secret = 'kept' where order_no = 2")
    replaced = await (await http.put("/orders/2/", json={"id": "9", "customer": "ann"})).json()
    expected = {"id": "2", "customer": "ann", "code": None, "total": "0.00", "secret": "kept", "VERSION": 4}
    assert expected.items() <= replaced.items()

    assert (await http.delete("/orders/2/")).status == 204
    for method in ("GET", "PUT", "PATCH", "DELETE"):
        for id in ("2", "two", "99999999999"):
            assert (await http.request(method, f"/orders/{id}/", json={"customer": "ann"})).status == 404

    again = await http.post("/orders/", json={"id": "2", "customer": "ann"})
    assert (await again.json())["VERSION"] == 6


@pytest.mark.parametrize(
    ("type", "largest", "beyond"),
    [
        ("smallint", 2**15 - 1, 2**15),
        ("integer", 2**31 - 1, 2**31),
        ("bigint", 2**63 - 1, 2**63),
        ("uuid", "ffffffff-ffff-ffff-ffff-ffffffffffff", "ffffffff-ffff-ffff-ffff-fffffffffffg"),
    ],
)
async def test_an_id_just_beyond_its_type_is_not_found(serve, sql, track, type, largest, beyond):
    await sql.execute(f"create table things (id {type} primary key); insert into things values ('{largest}')")
    await track("things")
    server = await serve("""
        components:
          things:
            entity: { table: things }
            exposition: { /:id: { anonymous: true, GET: { endpoint: get, io:output: [id] } } }
    """)

    assert await (await server.http.get(f"/things/{largest}/")).json() == {"id": str(largest)}
    assert (await server.http.get(f"/things/{beyond}/")).status == 404


async def test_a_composite_key_is_reached_by_its_id_or_by_its_columns(http):
    line = await (await http.post("/lines/", json={"order_no": 1, "item": "a_b~c", "quantity": 1})).json()
    changed = await http.patch("/lines/1/a_b~c/", json={"item": "other", "quantity": 2})

    assert await changed.json() == {"item": "a_b~c", "quantity": 2}
    assert await (await http.get(f"/lines/{line['id']}/")).json() == {"quantity": 2}
    assert await (await http.delete(f"/lines/{line['id']}/")).json() == {"item": "a_b~c", "quantity": 2}
    assert (await http.get("/lines/1/")).status == 404


async def test_a_refused_write_names_the_property_and_changes_nothing(http, sql):
    await sql.execute("insert into lines values (1, 'tea', 1)")
    before = await sql.fetch("table orders")
    cases = [
        ({"total": "lots"}, 400, "total"),
        ({"total": True}, 400, "total"),
        ({"total": 1.005}, 400, "total"),
        ({"total": 1e9}, 400, "total"),
        ({"total": None}, 400, "total"),
        ({"code": 5}, 400, "code"),
        ({"code": "too long"}, 400, "code"),
        ({"email": "a\0b"}, 400, "email"),
        ({"secret": "mine"}, 400, "secret"),
        ({"colour": "red"}, 400, "colour"),
        ({"id": "x"}, 400, "id"),
        ({"id": "1"}, 409, "id"),
        ({"code": "A"}, 409, "code"),
        ({"email": "ANN@example.com"}, 409, "email"),
        ({"total": -1}, 422, "total"),
        ({"customer": "nobody"}, 422, "customer"),
    ]
    for body, status, name in cases:
        response = await http.post("/orders/", json={"customer": "bob", **body})
        error = await response.json()

        assert (response.status, error.get("details")) == (status, {"property": name}), (body, error)
        assert name in error["message"]
        assert "classified" not in error["message"]

    for method, path in (("POST", "/orders/"), ("PUT", "/orders/1/")):
        lacking = await http.request(method, path, json={"total": 1})
        assert (lacking.status, (await lacking.json())["details"]) == (400, {"property": "customer"})
    assert (await http.patch("/orders/1/", json={"code": "B", "total": -1})).status == 422
    assert (await http.patch("/orders/1/", json=[])).status == 400
    assert (await http.patch("/orders/1/?total=1", json={})).status == 400
    assert (await http.patch("/orders/1/", json={"total": 1}, headers={"accept": "text/html"})).status == 406
    referred_to = await http.delete("/orders/1/")
    assert referred_to.status == 422
    assert "Other rows refer" in (await referred_to.json())["message"]
    assert await sql.fetch("table orders") == before
    assert (await http.get("/orders/1/")).headers["etag"] == '"1"'


async def test_the_reply_shows_what_the_tables_triggers_made_of_the_write(http, sql):
    await sql.execute("""
        create function cap() returns trigger language plpgsql as $$ begin
            if new.total = 13 then raise 'That is unlucky'; end if;
            update orders set total = 100 where order_no = new.order_no and total > 100;
            return null;
        end $$;
        create trigger cap after update on orders for each row execute function cap();
    """)
    capped = await http.patch("/orders/1/", json={"total": 500})
    refused = await http.patch("/orders/1/", json={"total": 13})

    assert await capped.json() == {"total": "100.00", "VERSION": 2}
    assert refused.status == 422
    assert "That is unlucky" in (await refused.json())["message"]
    assert (await refused.json())["details"] == {"reason": "That is unlucky"}


async def test_of_racing_writes_with_one_etag_exactly_one_wins(http, sql):
    for version in (1, 2, 3):
        etag = {"if-match": f'"{version}"'}
        replies = await asyncio.gather(
            *(http.patch("/orders/1/", json={"total": version * 100 + n}, headers=etag) for n in range(12))
        )
        statuses = [reply.status for reply in replies]

        assert sorted(statuses) == [200] + [412] * 11
        assert await sql.fetchval("select total from orders") == version * 100 + statuses.index(200)


async def test_a_write_that_waited_for_a_sql_writer_is_stale(http, sql, connect):
    other = await connect()
    async with other.transaction():
        await other.execute("update orders set total = 11")
        waiting = asyncio.ensure_future(http.delete("/orders/1/", headers={"if-match": '"1"'}))
        await until_blocked(sql)

    assert (await waiting).status == 412
    assert await sql.fetchval("select total from orders") == 11


async def test_if_match_is_read_as_http_defines_it(http):
    for header, status in {'"1"': 200, '"7", "1"': 200, "*": 200, 'W/"1"': 200, '"2"': 412, "1": 400}.items():
        for method in ("GET", "PATCH"):
            reply = await http.request(method, "/orders/1/", json={"total": 10}, headers={"if-match": header})

            assert reply.status == status, header


async def test_history_gives_each_version_with_its_time_and_actor(http, sql):
    await http.patch("/orders/1/", json={"total": 11})
    await sql.execute("begin; set local wakeline.actor = 'billing'; update orders set total = 12; commit")
    await sql.execute("update orders set total = 13")
    await http.delete("/orders/1/")

    *lines, end = await ndjson(
        await http.get("/orders/1/history/", headers={"accept": "application/x-ndjson"})
    )
    parts = [line["chunk"] for line in lines]
    times = [part.pop("time") for part in parts]

    assert parts == [
        {"VERSION": 1, "actor": None, "entry": {"total": "10.00"}},
        {"VERSION": 2, "actor": "ann", "entry": {"total": "11.00"}},
        {"VERSION": 3, "actor": "billing", "entry": {"total": "12.00"}},
        {"VERSION": 4, "actor": None, "entry": {"total": "13.00"}},
        {"VERSION": 5, "actor": "ann", "removed": "1"},
    ]
    assert end == {"done": True}
    assert times == sorted(times)
    assert abs(times[-1] - await sql.fetchval("select extract(epoch from now()) * 1000")) < 600_000
    assert (await http.get("/orders/7/history/")).status == 404


async def test_a_long_history_comes_whole(http, sql):
    await sql.execute(
        "do $$ begin for n in 1..600 loop update orders set total = n; commit; end loop; end $$"
    )

    _, *parts, _ = await multipart(await http.get("/orders/1/history/"))

    assert [part["VERSION"] for part in parts] == list(range(1, 602))


async def test_a_write_that_a_migration_overtakes_is_asked_for_again(http, sql, connect):
    other = await connect()
    async with other.transaction():
        await other.execute("alter table orders drop column secret")
        waiting = asyncio.ensure_future(http.put("/orders/1/", json={"customer": "bob"}))
        await until_blocked(sql)

    assert (await waiting).status in (200, 503)
    entity = await (await http.put("/orders/1/", json={"customer": "bob"})).json()
    assert (entity["customer"], "secret" in entity) == ("bob", False)


async def test_what_get_answers_can_be_written_back_for_every_type(serve, sql, track):
    await sql.execute("""
        create type mood as enum ('calm', 'cross');
        create type pair as (a int, b text);
        create domain percent as int check (value between 0 and 100);
        create table "Odd %s: table" (
            key uuid primary key, id int, "a ':b $1%" text, big bigint, exact numeric, ratio float8, yes bool,
            day date, naive timestamp, zoned timestamptz, span interval, bytes bytea, mood mood,
            doc jsonb, tags text[], grid bigint[], pair pair, share percent, fixed char(3), address inet
        );
        insert into "Odd %s: table" values (
            gen_random_uuid(), 7, e'\\';--', 9007199254740993, 0.10000000000000000001, 'NaN', true,
            'infinity', '2024-02-29 23:59:59.000001', '2024-01-01 00:30+05', '1 mon 2 days', '\\x00ff',
            'cross', '{"n": [1.10, null]}', '{a,"b,c",NULL}', '{{1,2},{3,4}}', '(1,x)', 50, 'ab', '10.0.0.0/8'
        );
    """)
    await track('"Odd %s: table"')
    names = ["_id" if name == "id" else name for name in dict(await sql.fetchrow('table "Odd %s: table"'))]
    server = await serve(f"""
        components:
          odd:
            entity: {{ table: '"Odd %s: table"' }}
            exposition:
              /:id:
                anonymous: true
                GET: {{ endpoint: get, io:output: {json.dumps(names)} }}
                PUT: {{ endpoint: replace, io:input: {json.dumps(names)} }}
                PATCH: {{ endpoint: update, io:input: {json.dumps(names)} }}
    """)
    path = "/odd/{}/".format(await sql.fetchval('select key from "Odd %s: table"'))
    as_text = 'select t::text from "Odd %s: table" t'
    stored, body = await sql.fetchval(as_text), await (await server.http.get(path)).read()

    assert (await server.http.put(path, json={})).status == 204
    assert await sql.fetchval(as_text) != stored
    reply = await server.http.put(path, data=body, headers={"content-type": "application/json"})
    assert reply.status == 204, await reply.text()
    assert await sql.fetchval(as_text) == stored

    await server.http.patch(path, json={"naive": "2024-01-01T02:00:00+02:00"})
    assert await sql.fetchval('select naive::text from "Odd %s: table"') == "2024-01-01 00:00:00"
    wrong = {
        "big": 2**63,
        "ratio": "1",
        "yes": "yes",
        "day": "01/02/2024",
        "zoned": "tomorrow",
        "span": "a while",
        "mood": "happy",
        "tags": [1],
        "grid": [[1], [2, 3]],
        "pair": {"a": "x"},
        "share": 101,
    }
    for name, value in wrong.items():
        reply = await server.http.patch(path, json={"exact": 1, name: value})

        assert reply.status == (422 if name == "share" else 400)
        assert (await reply.json())["details"] == {"property": name}


async def test_a_route_that_cannot_work_stops_start_up_with_the_remedy(serve, sql, track):
    await sql.execute(TABLES)
    await track("orders")
    mistakes = {
        "/:id: { PATCH: { endpoint: update } }": "io:input",
        "/:id: { PATCH: { endpoint: update, io:input: [totl] } }": "totl.*total",
        "/:id: { PATCH: { endpoint: update, io:input: [doubled] } }": "doubled.*Remove",
        "/:id: { GET: { endpoint: get, io:output: [totl] } }": "totl.*total",
        "/:id: { GET: { endpoint: delete } }": "GET",
        "/:id: { GET: { endpoint: get, query: { criteria: totl==1 } } }": "totl",
        "/:id: { GET: { endpoint: get, query: { criteria: total==lots } } }": "lots",
        "/:id: { GET: { endpoint: get, query: { sort: id } } }": "sort",
        "/:tenant/:id: { GET: { endpoint: get } }": "tenant",
        "/all: { DELETE: { endpoint: delete } }": ":id",
        "/:id/all: { POST: { endpoint: import, io:input: [total] } }": "out of the path",
    }
    for node, remedy in mistakes.items():
        manifest = f"components: {{ orders: {{ entity: {{ table: orders }}, exposition: {{ {node} }} }} }}"
        with pytest.raises(SetupError, match=rf"components\.orders\.exposition.*{remedy}"):
            await serve(manifest)

    server = await serve(manifest.replace("import", "create").replace("/:id", ""))
    assert any("customer needs a value" in warning for warning in server.warnings)
