"""The examples of the guide to computed properties, over HTTP."""

import json
import subprocess
import textwrap

import pytest

from tests.support.docs import example
from tests.support.server import WAKELINE, bearer, environment, write_project
from tests.support.wire import NDJSON, ndjson
from wakeline.protocol import SetupError

PAGE = "docs/guides/computed.md"
MANIFEST = example(PAGE, "manifest")
STAFF = bearer("ann", "staff")
ROWS = """
    insert into customers values (1, 'Acme'), (2, 'Other');
    insert into orders values (1, 1, 5, '2026-01-05'), (2, 1, 0, '2026-01-06'), (3, 2, 0, '2026-01-07');
    insert into lines values (1, 1, 2, 9.75), (1, 2, 1, 10), (2, 1, 1, 4), (3, 1, 9, 99)
"""
OUTSIDE_WAKELINE = """
    select type, identity from (
        select classid, objid, objsubid from pg_depend
        union select 'pg_class'::regclass, attrelid, attnum from pg_attribute where attnum > 0
    ) o, pg_identify_object(classid, objid, objsubid)
    where objid >= 16384 and identity !~ 'wakeline\\.|pg_toast|pg_temp' order by 1, 2
"""


@pytest.fixture(autouse=True)
async def tables(sql, track):
    await sql.execute(example(PAGE, "tables") + ROWS)
    for table in "customers", "orders", "lines":
        await track(table)


def also_defining(yaml):
    return MANIFEST.replace("        due: ", textwrap.indent(yaml, " " * 8) + "        due: ")


async def entries(server, request):
    reply = await server.http.get(request.strip().removeprefix("GET "), headers=STAFF | NDJSON)
    return [line["chunk"]["entry"] for line in await ndjson(reply) if "entry" in line.get("chunk", ())]


async def test_the_page_shows_what_is_answered_and_nothing_is_added_to_the_users_schema(serve, sql):
    schema = await sql.fetch(OUTSIDE_WAKELINE)
    server = await serve(MANIFEST)

    largest = await entries(server, example(PAGE, "request"))

    assert await sql.fetch(OUTSIDE_WAKELINE) == schema
    assert server.warnings == []
    assert [entry["id"] for entry in largest] == ["1", "2"]
    assert largest[0] == json.loads(example(PAGE, "entry"))
    assert [entry["id"] for entry in await entries(server, example(PAGE, "overdue"))] == ["1"]


async def test_reads_writes_and_openapi_have_computed_properties(serve):
    manifest = also_defining(example(PAGE, "quoting")).replace("[id, total]", "[number, total, line_count]")
    server = await serve(manifest)

    read = await server.http.get("/orders/1", headers=STAFF)
    written = await server.http.patch("/orders/1", json={"freight": 1}, headers=STAFF)
    described = await (await server.http.get("/openapi.json")).json()

    assert await read.json() == {"number": "Order #1", "total": "29.50", "line_count": 2}
    assert await written.json() == {"id": "1", "with_freight": "30.50"}
    content = described["paths"]["/orders/{id}/"]["get"]["responses"]["200"]["content"]
    shown = content["application/json"]["schema"]["properties"]
    assert [each["type"] for each in shown.values()] == [["string", "null"], "string", "integer"]


def test_types_has_computed_properties(tmp_path, database_url):
    command = WAKELINE, "types", write_project(tmp_path, MANIFEST)
    types = subprocess.check_output(command, env=environment(database_url=database_url), text=True)
    for line in "buyer: string | null;", "line_count: number;", "total: string;", "due: string | null;":
        assert line in types


async def test_a_computed_property_is_never_written_and_is_checked_even_if_no_route_names_it(serve):
    with pytest.raises(SetupError, match="io:input names total, which is computed"):
        await serve(MANIFEST.replace("[freight]", "[total]"))
    with pytest.raises(SetupError, match="components.orders.entity.computed.late: it depends on the clock"):
        await serve(also_defining("late: due < current_date\n"))


async def test_a_computed_scope_holds_for_reads_and_writes_and_all_output_leaves_it_out(serve):
    server = await serve(
        MANIFEST
        + """
        /small/:name/:id:
          GET:
            endpoint: get
            io:output: true
            map:segments: { buyer: name }
            query: { criteria: total<99 }
          PATCH:
            endpoint: update
            io:input: [customer_id, freight]
            map:segments: { buyer: name }
            query: { criteria: with_freight>1;with_freight<99 }
"""
    )

    async def status(method, path, **body):
        return (
            await server.http.request(method, f"/orders/small/{path}", json=body or None, headers=STAFF)
        ).status

    shown = await (await server.http.get("/orders/small/Acme/1", headers=STAFF)).json()
    assert set(shown) == {"id", "customer_id", "freight", "ordered", "shipped", "VERSION"}
    assert [await status("GET", path) for path in ("Other/1", "Other/3")] == [404, 404]
    assert await status("PATCH", "Acme/1", freight=9) == 204
    assert (
        await status("PATCH", "Acme/1", freight=90) == await status("PATCH", "Acme/1", customer_id=2) == 422
    )


SHARES = (
    also_defining("share: 12 / freight::integer\n")
    + """
        /share/:share/:id:
          GET: { endpoint: history, io:output: [id, freight, total] }
        /shares/:share:
          POST: { endpoint: import, io:input: [id, freight], io:output: true }
"""
)


async def test_history_leaves_out_rollups_and_the_versions_that_its_scope_fails_on(serve, sql):
    server = await serve(SHARES)
    for freight in 0, 6, 1:
        await sql.execute("update orders set freight = $1 where id = 1", freight)
        await server.http.get("/orders/share/2/1", headers=STAFF | NDJSON)

    shown = await entries(server, "/orders/share/2/1")
    described = await (await server.http.get("/openapi.json")).json()

    assert shown == [{"id": "1", "freight": "5"}, {"id": "1", "freight": "6"}]
    version = described["paths"]["/orders/share/{share}/{id}/"]["get"]["x-chunk-schema"]["oneOf"][0]
    assert list(version["properties"]["entry"]["properties"]) == ["id", "freight"]


async def test_an_import_rejects_only_the_rows_that_its_scope_fails_on(serve):
    server = await serve(SHARES)

    sheet, headers = "id,freight\n7,6\n8,0\n2,6\n", STAFF | {"content-type": "text/csv"}
    report = await (await server.http.post("/orders/shares/2", data=sheet, headers=headers)).json()

    assert (report["imported"], [each["line"] for each in report["problems"]]) == (1, [3, 4]), report


async def test_check_advises_only_what_a_route_of_that_kind_needs(serve):
    totals = """
        /by-buyer:
          GET: { endpoint: totals, query: { group: [buyer], totals: { orders: count } } }
"""
    manifest = SHARES.replace("table: orders\n", "table: orders\n      created: ordered\n") + totals
    warning, of_history = (await serve(manifest)).warnings
    assert "history leaves out total" in of_history
    assert "exposition./.GET: No index serves the order by CREATED" in warning


PAST = (
    also_defining("share: 12 / freight::integer\nlate: coalesce(shipped > due, false)\n")
    + """
        /:id/history:
          GET: { endpoint: history, io:output: [share, freight, due, late, with_freight, customer.name] }
"""
)


async def test_history_computes_a_formula_from_each_versions_own_values(serve, sql):
    server = await serve(PAST)
    for change in (
        "freight = 0",
        "freight = 6, ordered = null",
        "ordered = '2026-01-01', shipped = '2026-02-01'",
    ):
        await sql.execute(f"update orders set {change} where id = 1")
    await sql.execute("delete from orders where id = 1")
    described = await (await server.http.get("/openapi.json")).json()

    assert await entries(server, "/orders/1/history") == [
        {"share": 2, "freight": "5", "due": "2026-01-19", "late": False},
        {"freight": "0", "due": "2026-01-19", "late": False},
        {"share": 2, "freight": "6", "due": None, "late": False},
        {"share": 2, "freight": "6", "due": "2026-01-15", "late": True},
    ]
    version = described["paths"]["/orders/{id}/history/"]["get"]["x-chunk-schema"]["oneOf"][0]
    entry = version["properties"]["entry"]
    assert (list(entry["properties"]), entry["required"]) == (
        ["share", "freight", "due", "late"],
        ["freight"],
    )
    assert "history leaves out with_freight, customer.name" in server.warnings[-1]


async def test_history_computes_nothing_from_values_that_a_migration_has_since_rewritten(serve, sql):
    server = await serve(PAST)
    await sql.execute("update orders set shipped = '2026-02-01' where id = 1")
    await entries(server, "/orders/1/history")

    await sql.execute("alter table orders alter shipped type timestamp")

    first, *_, last = await entries(server, "/orders/1/history")
    assert first == {"share": 2, "freight": "5", "due": "2026-01-19"}
    assert last == first | {"late": True}
