"""A feed as a CSV sheet."""

import asyncio
import csv
import io
import re

import pytest

from tests.support.administration import until_blocked

SHEET = {"accept": "text/csv"}
TABLES = """
    create table customers (id text primary key, name text, rep text);
    create table orders (id int primary key, customer_id text, status text, "fee $1" numeric, share int);
    create table lines (order_id int, item text, amount numeric(8, 2), primary key (order_id, item));
    create index on orders (customer_id);
    insert into customers values ('a', 'Ærø & Co', 'ann'), ('b', '=Bolt', 'bob');
    insert into orders values (1, 'a', 'open', 1.5, 1), (2, 'b', 'open', -2, 1), (3, null, 'held', null, 1),
        (10, 'a', 'held', 0, 1);
    insert into lines values (1, 'tea', 4), (1, 'jam', 6), (2, 'tea', 30);
"""
MANIFEST = """
    components:
      customers: { entity: { table: customers } }
      lines:
        entity: { table: lines }
        exposition:
          /:
            anonymous: true
            GET: { endpoint: stream, io:output: [id, amount] }
            POST: { endpoint: import, io:input: [id, amount], io:output: true }
      orders:
        entity:
          table: orders
          relations:
            customer: { one: customers, by: { customer_id: id } }
            lines: { many: lines, by: { id: order_id } }
          computed:
            total: { sum: lines.amount }
            each: round(total / share)
        exposition:
          /:
            anonymous: true
            GET:
              endpoint: stream
              io:output: [id, VERSION, customer.id, customer.name, status, fee $1, total, lines.item]
              query: { search: [customer.name], limit: { value: 1 } }
            POST: { endpoint: import, io:input: [id, customer_id, status, fee $1], io:output: true }
            /each: { GET: { endpoint: stream, io:output: [id, each] } }
            /totals:
              GET: { endpoint: totals, query: { group: [customer.name], totals: { sum: { sum: total } } } }
          /mine:
            auth:anyone: true
            GET: { endpoint: stream, map:claims: { customer.rep: sub }, io:output: [id, VERSION] }
"""


@pytest.fixture
async def server(serve, sql, track):
    await sql.execute(TABLES)
    for table in ("customers", "orders", "lines"):
        await track(table)
    return await serve(MANIFEST, pool_size=2)


async def exported(server, path, headers=None, **query):
    reply = await server.http.get(path, params=query, headers=SHEET | (headers or {}))
    assert reply.status == 200, await reply.text()
    return await reply.read()


def rows_of(sheet):
    return list(csv.reader(io.StringIO(sheet.decode("utf-8-sig"), newline="")))


def formulas_where_split(sheet):
    """By a spreadsheet that expects another separator, and so takes no notice of most quotes."""
    pieces = re.split("[;\t\r\n]", sheet.decode("utf-8-sig"))
    return [piece for piece in pieces if re.match('[ "]*[-=+@]', piece)]


async def ids(server, path="/orders/", **query):
    return [row[0] for row in rows_of(await exported(server, path, **query))[1:]]


async def test_a_feed_is_a_whole_sheet_with_its_relations_and_computed_properties(server, sql):
    await sql.execute("update orders set share = 2 where id = 2")

    reply = await server.http.get("/orders/", headers=SHEET)

    assert reply.headers["content-type"] == "text/csv; charset=utf-8"
    assert reply.headers["content-disposition"] == 'attachment; filename="orders.csv"'
    assert (await reply.read()).decode().split("\r\n") == [
        "\ufeffid,VERSION,customer.id,customer.name,status,fee $1,total,lines.item",
        '1,1,"a","Ærø & Co","open",1.5,10.00,"jam; tea"',
        '2,2,"b","\'=Bolt","open",-2,30.00,"tea"',
        '3,1,,,"held",,0,',
        '10,1,"a","Ærø & Co","held",0,0,',
        "",
    ]


async def test_a_sheet_has_the_feeds_scope_criteria_search_sort_and_page(server):
    """G13"""
    assert await ids(server, sort="total:desc") == ["2", "1", "10", "3"]
    assert (await ids(server, sort="customer.name"))[0] == "3"
    assert await ids(server, criteria="status=in=(held,'it\\'s $2')", sort="id:desc") == ["10", "3"]
    assert await ids(server, search="co") == ["1", "10"]
    assert await ids(server, top=2, offset=1, sort="id") == ["2", "3"]
    assert await ids(server, criteria="status==none") == []
    assert await ids(server, "/orders/mine/", headers=server.bearer("bob")) == ["2"]
    assert (await server.http.get("/orders/mine/", headers=SHEET)).status == 401
    for query in ("token=x", "limit=1", "wait=1", "sort=share", "criteria=share==1", "criteria=total==x"):
        assert (await server.http.get(f"/orders/?{query}", headers=SHEET)).status == 400, query


async def test_versions_are_the_feeds_whether_or_not_they_are_sealed(server, sql):
    for share in range(2, 13):
        await sql.execute(f"update orders set share = {share} where id = 1")
    await server.http.get("/orders/")
    await sql.execute("update orders set share = 2 where id = 10")

    for query in ({}, {"criteria": "status!=none"}):
        assert [row[1] for row in rows_of(await exported(server, "/orders/", **query))[1:]] == [
            "12",
            "1",
            "1",
            "2",
        ]


async def test_totals_are_a_row_for_each_group(server):
    header, *rows = rows_of(await exported(server, "/orders/totals/"))

    assert (header, sorted(rows)) == (
        ["customer.name", "sum"],
        [["", "0"], ["'=Bolt", "30.00"], ["Ærø & Co", "10.00"]],
    )


async def test_no_piece_of_a_group_or_of_a_list_is_a_formula(server, sql):
    await sql.execute("update customers set name = 'a;=1+1;'; update lines set item = '=' || item")

    for path in ("/orders/", "/orders/totals/", "/lines/"):
        assert formulas_where_split(await exported(server, path)) == []


async def test_a_row_whose_formula_fails_is_named(server, sql):
    await sql.execute("update orders set share = 0 where id = 2")

    reply = await server.http.get("/orders/each/", headers=SHEET)

    assert (reply.status, (await reply.json())["details"]["id"]) == (503, "2")


async def test_a_sheet_is_of_one_instant(server, sql, connect):
    """G12"""
    other = await connect()
    async with other.transaction():
        await other.execute(
            "lock table lines; update lines set amount = 1; update orders set status = 'cheap'"
        )
        waiting = asyncio.create_task(exported(server, "/orders/"))
        await until_blocked(sql)

    assert [(row[4], row[6]) for row in rows_of(await waiting)[1:3]] == [("cheap", "2.00"), ("cheap", "1.00")]


async def test_slow_readers_hold_no_connection_and_only_so_much_disk(server, sql, monkeypatch):
    """G11"""
    await sql.execute("insert into orders select n, 'a', repeat('x', 200000) from generate_series(11, 70) n")
    headers = SHEET | {"accept-encoding": "identity"}
    replies = [await server.http.get("/orders/", headers=headers) for _ in range(3)]
    monkeypatch.setattr("wakeline.imports.export._MOST_UNREAD_BYTES", 10_000_000)

    assert not await sql.fetchval(
        "select count(*) from pg_stat_activity where datname = current_database() and query like 'COPY%'"
    )
    assert (await server.http.get("/orders/", headers=headers)).status == 503
    assert {(await reply.read()).count(b"\r\n") for reply in replies} == {65}
    assert await ids(server, criteria="status==held") == ["3", "10"]


async def test_sheets_with_related_columns_or_a_composite_id_go_back_in(server, sql):
    await sql.execute("insert into lines values (-3, ' a_b ', 1)")
    orders, lines = await exported(server, "/orders/"), await exported(server, "/lines/")

    report = await (await server.http.post("/orders/", data=orders.replace(b'"held",,', b'"sent",,'))).json()
    await server.http.post("/lines/", data=lines.replace(b"1.00", b"2.00"))

    assert (report["imported"], report["rejected"]) == (4, 0)
    assert [each["column"] for each in report["problems"]] == [
        "customer.id",
        "customer.name",
        "total",
        "lines.item",
    ]
    assert [row[1] for row in rows_of(await exported(server, "/orders/"))[1:]] == ["1", "1", "2", "1"]
    assert await sql.fetch("select item, amount from lines where order_id < 0") == [(" a_b ", 2)]


TEXTS = [
    *(
        "=1+1",
        "+49 30",
        "-5",
        "@a",
        "\t=1",
        "\r=1",
        " =1",
        "'=1",
        "''=1",
        "'a",
        "",
        " ",
        " a ",
        "NULL",
        "\\N",
    ),
    *('a"b', "a\nb", "a\r\nb", "a,b", "Total", "007", "4.00638E+12", "\\.", "日本"),
    *("a;=1+1;", "a; @b", "a;'=1", 'a;"=1";', "a\n=1", "a\r\n-1", "a\t+1", ";=;=", "a;'b", "'\xa0=1"),
]


async def test_no_cell_is_a_formula_and_importing_the_sheet_changes_no_row(serve, sql, track):
    await sql.execute("""
        create extension citext; create extension hstore;
        create type mood as enum ('-', 'NULL'); create type pair as (a timestamptz, b text);
        create table things (
            code text primary key, name text, version int, loose citext, fixed char(15), mood mood,
            exact numeric, ratio float8, cost money, yes bool, day date, at timestamptz, naive timestamp,
            span interval, doc json, docb jsonb, tags text[], pair pair, map hstore, address inet, bytes bytea
        )
    """)
    await sql.executemany("insert into things values ($1 || '#', $1, 7, $1, $1)", [[text] for text in TEXTS])
    await sql.execute("""
        insert into things values
            ('a', null, null, null, null, '-', 1.234, 1e-300, -1234.5, true, '0044-03-15 BC', 'infinity',
                '2024-01-02 03:04:05.000006', '-1 day', '{ "a" : 1 }', '-5', '{"=a",NULL}',
                '("2024-01-02",x)', 'a=>b', '10.0.0.1', '\\x00'),
            ('b', null, null, null, null, 'NULL', 'NaN', '-0', 0, false, '12024-01-02',
                '2024-01-02 03:04+05', null, null, 'null', 'null', '{}', null, '', null, '')
    """)
    await sql.execute("update things set tags = array[name], docb = to_jsonb(name) where name like '%;%'")
    await track("things")
    names = ", ".join(dict(await sql.fetchrow("table things")))
    server = await serve(f"""
        components:
          things:
            entity: {{ table: things }}
            exposition:
              /:
                anonymous: true
                GET: {{ endpoint: stream, io:output: true }}
                POST: {{ endpoint: import, io:input: [{names}], io:output: true }}
    """)
    state = "select xmin, t::text from things t order by code"
    sheet, before = await exported(server, "/things/"), await sql.fetch(state)

    report = await (await server.http.post("/things/", data=sheet)).json()

    cells = [cell for row in rows_of(sheet) for cell in row]
    assert {cell for cell in cells if re.match(r"\s*[-=+@]|[\t\r]", cell)} == {"-0", "-$1,234.50"}
    assert formulas_where_split(sheet) == []
    assert report == {"imported": len(before), "rejected": 0, "problems": []}
    assert await sql.fetch(state) == before


@pytest.mark.parametrize("type", ["text", "varchar(9)", "citext", "char(9)"])
async def test_a_stored_key_with_spaces_is_found_though_the_sheet_does_not_quote_it(serve, sql, track, type):
    await sql.execute(f"""
        create extension citext; create table tags (name {type} primary key, uses int);
        insert into tags values (' a ', 1), ('b', 1)
    """)
    await track("tags")
    route = "{ anonymous: true, POST: { endpoint: import, io:input: [name, uses] } }"
    server = await serve(
        f"components: {{ tags: {{ entity: {{ table: tags }}, exposition: {{ /: {route} }} }} }}"
    )

    await server.http.post("/tags/", data="name,uses\n a ,2\n b ,2\n")

    assert await sql.fetch("select uses from tags") == [(2,), (2,)]


async def test_a_sheet_that_needs_more_than_temp_file_limit_names_that_setting(serve, sql, server):
    await sql.execute("insert into orders select n, 'a', md5(n::text) from generate_series(11, 3000) n")
    await ids(server)  # Seals them.
    for setting in ("temp_file_limit = 0", "work_mem = '64kB'"):
        await sql.execute(f"alter database {await sql.fetchval('select current_database()')} set {setting}")
    limited = await serve(MANIFEST)

    reply = await limited.http.get("/orders/?sort=status", headers=SHEET)

    assert reply.status == 503
    assert "temp_file_limit" in (await reply.json())["message"]
