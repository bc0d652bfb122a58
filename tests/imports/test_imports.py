"""A sheet's way from the upload into the table."""

import asyncio
import csv
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.docs import example
from tests.support.server import WAKELINE
from tests.support.wire import until
from wakeline.imports.bisection import Bisection

NORTHWIND = Path(__file__).parents[3] / "shared/data/northwind/products.csv"
MANIFEST = """
    components:
      parts:
        entity: { table: parts }
        exposition:
          /:
            auth:anyone: true
            POST:
              endpoint: import
              io:input: [id, name, price, code, parent, serial]
              io:output: true
              map:stream: { property: sheet, accept: [text/csv], limit: 1MB }
          /:id:
            auth:anyone: true
            GET: { endpoint: get, io:output: [VERSION] }
"""


@pytest.fixture
async def start(serve, sql, track):
    await sql.execute("""
        create table parts (
            part_no int primary key,
            name varchar(10) not null,
            price numeric(6, 2) not null default 1 check (price > 0),
            code text unique,
            parent int references parts deferrable initially deferred,
            serial uuid,
            touched int not null default 0
        );
        insert into parts (part_no, name, code) values (1, 'bolt', 'B'), (2, 'nut', 'N');
    """)
    await track("parts")

    async def start(**settings):
        server = await serve(MANIFEST, **settings)
        server.http.headers.update({**server.bearer("ann"), "content-type": "text/csv"})
        return server

    return start


async def imported(server, sheet):
    reply = await server.http.post("/parts/", data=sheet)
    assert reply.status == 201, await reply.text()
    report = await reply.json()
    return report["imported"], report["rejected"], {p["line"]: p["column"] for p in report["problems"]}


async def test_new_rows_are_inserted_and_old_ones_updated_in_the_sheets_columns(start, sql):
    server = await start()

    assert await imported(server, "id,name\n1,screw\n3,washer\n") == (2, 0, {})
    assert await imported(server, "Part No,price\n2,5\n4,5\n") == (1, 1, {3: "name"})
    assert await imported(server, "id\n1\n") == (1, 0, {})
    assert await imported(server, "id,name\n") == (0, 0, {})
    assert await sql.fetch("select part_no, name, price, code from parts order by 1") == [
        (1, "screw", 1, "B"),
        (2, "nut", 5, "N"),
        (3, "washer", 1, None),
    ]


async def test_a_row_that_is_already_right_is_not_written(start, sql):
    await sql.execute("""
        create function touch() returns trigger language plpgsql as $$
            begin new.touched := old.touched + 1; return new; end $$;
        create trigger touch before update on parts for each row execute function touch();
    """)

    assert await imported(await start(), "id,name,price\n1,bolt,1\n2,nut,2\n") == (2, 0, {})
    assert await sql.fetch("select part_no, touched from parts order by 1") == [(1, 0), (2, 1)]


async def test_each_row_that_postgres_refuses_is_reported_with_its_column(start, sql):
    sheet = """id,name,price,code,parent,serial
        10,good,1,,,
        11,a name too long,1,,,
        12,negative,-1,,,
        13,huge,99999,,,
        14,taken,1,B,,
        15,orphan,1,,99,
        16,odd,1,,,cell_1_
        17,first,1,,,
        17,second,1,,,
        18,good,1,X,,
        19,twin,1,X,,
    """
    problems = {
        3: "name",
        4: "price",
        5: "price",
        6: "code",
        7: "parent",
        8: "serial",
        9: "id",
        12: "code",
    }

    assert await imported(await start(), sheet) == (3, 8, problems)
    assert await sql.fetch("select part_no, name from parts where part_no > 2 order by 1") == [
        (10, "good"),
        (17, "second"),
        (18, "good"),
    ]


async def test_a_row_may_rest_on_one_further_down(start):
    sheet = "id,name,price,code,parent\n5,leaf,1,B,6\n6,twig,1,,7\n8,bad,0,,\n7,root,1,,\n1,bolt,1,freed,\n"

    assert await imported(await start(), sheet) == (4, 1, {4: "price"})


async def test_a_long_sheet_is_one_transaction_with_its_problems_capped(start, sql):
    rows = (f"{n},part,{'x' if n % 100 == 50 else int(n % 5000 != 1)}\n" for n in range(10, 12_010))

    count, rejected, problems = await imported(await start(), "id,name,price\n" + "".join(rows))

    assert (count, rejected, len(problems)) == (11_878, 122, 100)
    assert await sql.fetchval("select count(*) from parts") == 11_880


async def test_an_import_never_scans_the_table_even_one_that_postgres_takes_for_empty(start, sql):
    await sql.execute("""
        insert into parts select n, 'old' from generate_series(3, 4000) n;
        delete from parts;
        create table scans (rows_read bigint);
        create function note() returns trigger language plpgsql as $$
        begin
            insert into scans select seq_tup_read + idx_tup_fetch from pg_stat_xact_all_tables
            where relid = tg_relid;
            return null;
        end $$;
        create trigger note after insert on parts execute function note();
    """)
    await sql.execute("analyze parts")

    assert await imported(await start(), "id,name\n" + "".join(f"{n},new\n" for n in range(6000))) == (
        6000,
        0,
        {},
    )
    assert await sql.fetchval("select max(rows_read) from scans") <= 2 * 6000


@pytest.mark.parametrize(
    ("table", "node", "sheet", "counts", "rows"),
    [
        (
            "(region varchar(2), code code, price numeric, primary key (region, code))"
            "partition by list (region);"
            "create table eu partition of things for values in ('eu');"
            "insert into things values ('eu', 'a', 1.0)",
            "/:region: { POST: { endpoint: import, io:input: [code, price], io:output: true } }",
            "code,price\na,1.00\nb,2\nNO,3\n",
            (2, 1),
            ["(eu,a,1.00)", "(eu,b,2)"],
        ),
        (
            "(id int generated always as identity primary key, doc json);"
            "insert into things (doc) values ('1')",
            "/eu: { POST: { endpoint: import, io:input: [id, doc], io:output: true } }",
            "id,doc\n1,[2]\n2,[3]\n3,[\n",
            (1, 2),
            ["(1,[2])"],
        ),
    ],
    ids=["partitioned, with the path in its key", "making its own keys"],
)
async def test_other_kinds_of_table_take_a_sheet(serve, sql, track, table, node, sheet, counts, rows):
    await sql.execute(f"create domain code as text check (value = lower(value)); create table things {table}")
    await track("things")
    node = node.replace("{", "{ anonymous: true,", 1)
    server = await serve(
        f"components: {{ things: {{ entity: {{ table: things }}, exposition: {{ {node} }} }} }}"
    )

    report = await (await server.http.post("/things/eu/", data=sheet)).json()

    assert (report["imported"], report["rejected"]) == counts
    assert await sql.fetchval("select array(select t::text from things t order by 1)") == rows


@pytest.fixture
def things(serve, sql, track):
    """Serves an import into a new table, and returns a function that sends it a sheet."""

    async def start(table, input, criteria=""):
        await sql.execute(table)
        await track("things")
        method = {"endpoint": "import", "io:input": input, "io:output": True, "query": {"criteria": criteria}}
        things = {"entity": {"table": "things"}, "exposition": {"/": {"anonymous": True, "POST": method}}}
        server = await serve(json.dumps({"components": {"things": things}}))

        async def send(sheet):
            report = await (await server.http.post("/things/", data=sheet)).json()
            if "code" in report:
                return report["message"]
            return report["imported"], {each["line"]: each["column"] for each in report["problems"]}

        return send

    return start


@pytest.mark.parametrize("options", [{}, {"force_quote": True}])
async def test_postgress_own_csv_of_a_table_changes_no_row(things, sql, options):
    send = await things(
        r"""
        create extension hstore;
        create table things (
            id text primary key, note text, name text not null, fixed char(4), tags hstore, doc json,
            amount float, day date, list text[]
        );
        insert into things values
            ('a', '', '', '', '', ' {}', 'Infinity', 'infinity', '{}'),
            (' a ', null, '  indented ', ' b', 'a=>1', null, 1e-30, '2024-01-02', '{" a"}'),
            ('b ', E' "x", y\n', ' ', null, null, '"\\"', -0.5, null, null)
        """,
        ["id", "note", "name", "fixed", "tags", "doc", "amount", "day", "list"],
    )
    versions = "select array(select xmin::text from things order by id)"
    before, sheet = await sql.fetchval(versions), io.BytesIO()
    await sql.copy_from_table("things", output=sheet, format="csv", header=True, **options)

    assert await send(sheet.getvalue()) == (3, {})
    assert await sql.fetchval(versions) == before

    assert await send('id,note,name\na ,,new \n a ,"",indented\nc,, \n') == (2, {4: "name"})
    rows = await sql.fetch("select id, note, name from things where id ~ 'a' order by length(id)")
    assert rows == [("a", None, "new"), (" a ", "", "indented")]


async def test_a_cell_that_an_extensions_type_refuses_costs_one_row(things):
    send = await things(
        "create extension hstore; create extension ltree; create extension cube;"
        "create table things (id int primary key, tags hstore, path ltree, point cube, words tsquery)",
        ["id", "tags", "path", "point", "words"],
    )
    sheet = "id,tags,path,point,words\n1,a=>1,a.b,1,a\n2,a=>,,,\n3,,a..b,,\n4,,,(,\n5,,,,a &\n"

    assert await send(sheet) == (1, {3: "tags", 4: "path", 5: "point", 6: "words"})


@pytest.mark.parametrize("key", ["serial", "int generated always as identity"])
async def test_rows_without_a_key_are_new_where_the_table_makes_keys(things, sql, key):
    table = f"create table things (id {key} primary key, name text not null unique, size int default 1)"
    send = await things(table, ["id", "name", "size"], criteria="size<10")

    assert await send("name\na\nb\n") == (2, {})
    assert await send("id,name,size\n,c,2\n1,A,3\n,big,10\n,d,4\n,b,5\n") == (3, {4: None, 6: "name"})
    assert await send("id\n2\n") == (1, {})
    assert "lacks id" in await send("No.,name\n1,misnamed\n")
    rows = await sql.fetch("select name, size from things order by id")
    assert rows == [("A", 3), ("b", 1), ("c", 2), ("d", 4)]


async def test_rows_without_a_key_keep_to_a_scope_through_a_relation(serve_orders, sql):
    server = await serve_orders()

    reply = await server.http.post("/orders/mine/imports/", data="customer,total\nacme,1\nbolt,2\nacme,3\n")

    assert [problem["line"] for problem in (await reply.json())["problems"]] == [3]
    assert await sql.fetchval("select array_agg(total::int order by id) from orders") == [10, 20, 1, 3]


async def test_a_sheet_of_nothing_but_broken_constraints_is_given_up(start, sql, monkeypatch):
    # A lower WAKELINE_MAX_QUERY_SECONDS would also hurry each statement.
    monkeypatch.setattr(
        "wakeline.imports.importing.Bisection",
        lambda connection, seconds: Bisection(connection, seconds / 100),
    )
    server = await start()
    sheet = "id,name,price\n3,good,1\n" + "".join(f"{n},bad,0\n" for n in range(10, 50_000))

    reply = await server.http.post("/parts/", data=sheet.encode())
    error = await reply.json()

    assert (reply.status, error["code"]) == (422, "TOO_MANY_PROBLEMS")
    assert error["details"]["problems"][0]["line"] == 3
    assert await sql.fetchval("select count(*) from parts") == 2


async def test_an_upload_that_is_oversize_or_unreadable_at_its_end_changes_nothing(start, sql):
    server = await start()

    async def upload(ending):
        yield b"id,name\n3,good\n" + b"\n" * 100
        yield ending

    for ending, status in ((b"\n" * 1_000_000, 413), (b"4,caf\xe9\n", 400), (b'4,"open', 400)):
        assert (await server.http.post("/parts/", data=upload(ending))).status == status
    assert (await server.http.post("/parts/", json={}, headers={"content-type": "text/html"})).status == 415
    assert (await server.http.post("/parts/", data="id,touched\n1,1\n")).status == 400
    assert await sql.fetchval("select count(*) from parts") == 2

    latin = {"content-type": 'text/csv; Charset="windows-1252"'}
    await server.http.post("/parts/", data=b"id,name\n4,caf\xe9\n", headers=latin)
    assert await sql.fetchval("select name from parts where part_no = 4") == "café"


async def test_slow_uploads_hold_no_connection_and_cut_ones_change_nothing(start, sql):
    server = await start(pool_size=2)
    host, port = server.url.removeprefix("http://").split(":")
    head = (
        f"POST /parts/ HTTP/1.1\r\nhost: {host}\r\nauthorization: {server.http.headers['authorization']}\r\n"
        "content-type: text/csv\r\ncontent-length: 99999\r\nexpect: 100-continue\r\n\r\n"
    )
    uploads = [await asyncio.open_connection(host, port) for _ in range(6)]
    for reader, writer in uploads:
        writer.write(head.encode())
        assert b"100 Continue" in await reader.readline()
        writer.write(b"id,name\n" + b"3,cut\n" * 100)

    assert (await server.http.get("/parts/1/")).status == 200
    await until(lambda: server.service.runtime.database.connections_in_use == 0)
    for _, writer in uploads:
        writer.close()
    await server.stop()
    assert await sql.fetchval("select count(*) from parts") == 2


async def test_the_imports_page_runs_as_printed(serve, sql, track):
    await sql.execute(example("docs/guides/imports.md", "table"))
    await track("products")
    server = await serve(example("docs/guides/imports.md", "manifest"))
    sheet, acme = example("docs/guides/imports.md", "sheet"), server.bearer("ann", org_id="acme")

    report = await server.http.post("/products/of/acme/imports/", data=sheet, headers=acme)

    assert await report.json() == json.loads(example("docs/guides/imports.md", "report"))
    export = await server.http.get(
        "/products/of/acme/?sort=price:desc", headers=acme | {"accept": "text/csv"}
    )
    assert (await export.text("utf-8-sig")).splitlines() == example(
        "docs/guides/imports.md", "export"
    ).splitlines()


@pytest.mark.skipif(not NORTHWIND.exists(), reason="the Northwind files are not beside the checkout")
async def test_northwinds_products_are_imported_and_pulled(serve, sql, track, tmp_path):
    await sql.execute("""
        create table products (
            product_id int primary key, product_name text not null, supplier_id int, category_id int,
            quantity_per_unit text, unit_price numeric(10, 2), units_in_stock smallint,
            units_on_order smallint, reorder_level smallint, discontinued boolean
        )
    """)
    await track("products")
    names = [column.name for column in (await sql.prepare("table products")).get_attributes()]
    server = await serve(f"""
        components:
          products:
            entity: {{ table: products }}
            exposition:
              /:
                anonymous: true
                GET: {{ endpoint: stream, io:output: true }}
                POST: {{ endpoint: import, io:input: {json.dumps(names)}, io:output: true }}
    """)

    report = await (await server.http.post("/products/", data=NORTHWIND.read_bytes())).json()
    pull = await asyncio.create_subprocess_exec(
        WAKELINE, "pull", f"{server.url}/products/", tmp_path / "copy"
    )

    assert report == {"imported": 77, "rejected": 0, "problems": []}
    assert await pull.wait() == 0
    with closing(sqlite3.connect(tmp_path / "copy")) as copy:
        pulled = {id: json.loads(data) for id, data in copy.execute("select id, data from entries")}
    assert {
        id: (row["product_name"], row["unit_price"], row["discontinued"]) for id, row in pulled.items()
    } == {
        row["productID"]: (row["productName"], row["unitPrice"], row["discontinued"] == "1")
        for row in csv.DictReader(NORTHWIND.read_text("utf-8").splitlines())
    }


SERIAL_THINGS = """
    components:
      things:
        entity: { table: things }
        exposition:
          /:
            anonymous: true
            POST: { endpoint: create, io:input: [id, name], io:output: [id] }
            /imports: { POST: { endpoint: import, io:input: [id, name], io:output: true } }
"""


@pytest.mark.parametrize(
    ("key", "given", "made"),
    [
        ("serial", "1", ["2", "3"]),
        ("serial", "500000", ["500001", "500002"]),
        ("serial", "2147483647", ["1", "2"]),
        ("bigint generated by default as identity (start 10 increment 10)", "25", ["40", "50"]),
        ("int generated by default as identity (increment -1)", "-3", ["-4", "-5"]),
        ("int default nextval('shared')", "2", ["3", "4"]),
    ],
)
async def test_the_table_makes_no_key_that_a_sheet_gave(serve, sql, track, key, given, made):
    await sql.execute(f"create sequence shared; create table things (id {key} primary key, name text)")
    await track("things")
    server = await serve(SERIAL_THINGS)

    await server.http.post("/things/imports/", data=f"id,name\n,first\n{given},given\n")
    created = await server.http.post("/things/", json={"name": "later"})

    assert created.status == 201
    assert await sql.fetchval("select array_agg(id::text order by name) from things") == [
        made[0],
        given,
        made[1],
    ]


async def test_the_table_makes_no_key_that_a_create_gave(serve, sql, track):
    await sql.execute("create table things (id serial primary key, name text)")
    await track("things")
    server = await serve(SERIAL_THINGS)

    ids = [
        await (await server.http.post("/things/", json=body)).json()
        for body in ({"id": 1}, {}, {"id": "3"}, {})
    ]

    assert [each["id"] for each in ids] == ["1", "2", "3", "4"]


async def test_a_row_outside_the_scope_is_told_so_in_plain_words_also_if_a_trigger_moves_it(
    serve_orders, sql
):
    """G13"""
    server = await serve_orders()
    await sql.execute("""
        create function move() returns trigger language plpgsql as $$
            begin update orders set customer = 'bolt' where id = new.id and total = 7; return null; end $$;
        create trigger move after insert on orders for each row execute function move();
    """)

    reply = await server.http.post(
        "/orders/mine/imports/", data="id,customer,total\n2,acme,1\n,acme,7\n,acme,8\n"
    )

    reason = "The row belongs to another buyer's rep, or would. You cannot change it."
    assert [(each["line"], each["reason"]) for each in (await reply.json())["problems"]] == [
        (2, reason),
        (3, reason),
    ]


async def test_a_form_is_refused_with_how_to_send_its_file(serve, start, sql):
    server = await serve(MANIFEST.replace("accept: [text/csv], ", ""))
    form = '--cut\r\ncontent-disposition: form-data; name="file"\r\n\r\nid,name\n3,pin\n\r\n--cut--\r\n'
    headers = {**server.bearer("ann"), "content-type": "multipart/form-data; boundary=cut"}

    reply = await server.http.post("/parts/", data=form, headers=headers)

    assert (reply.status, "the file itself as the body" in await reply.text()) == (415, True)
    assert await sql.fetchval("select count(*) from parts") == 2
