"""Several calls in one transaction."""

import tracemalloc
from io import BytesIO

from tests.support.wire import multipart
from tests.support.writes import batch, call, refusal, send

ORDER = call("POST", "/orders/", {"customer": "acme", "total": 5})
STATE = "select (select array_agg(o::text order by id) from orders o), (select count(*) from lines)"


async def test_an_order_and_its_lines_are_written_together(serve_orders, sql):
    """G14"""
    server = await serve_orders()

    outcome = await batch(
        server,
        ORDER,
        call("POST", "/lines/", {"item": "tea"}, use={"order_id": [0, "id"]}),
        call("PATCH", "/orders/1/", {"note": "rush"}, expect={"note": None}),
        call("DELETE", "/orders/2/", version=1),
        call("GET", "/orders/3/"),
    )

    line = {"id": "3_tea", "order_id": 3, "item": "tea", "quantity": None, "VERSION": 1}
    changed = {"id": "1", "total": "10.00", "note": "rush", "placed_at": None, "doc": None}
    results = [
        {"status": 201, "body": {"id": "3", "total": "5.00", "VERSION": 1}},
        {"status": 201, "body": line},
        {"status": 200, "body": changed},
        {"status": 204},
        {"status": 200, "body": {"id": "3", "total": "5.00", "doc": None}},
    ]
    assert outcome == (200, {"results": results})
    writers = (
        "select count(distinct xmin::text) from (select xmin from orders union all select xmin from lines) t"
    )
    assert await sql.fetchval(writers) == 1
    assert (await multipart(await server.http.get("/orders/3/history/")))[1]["actor"] == "ann"


async def test_the_first_refusal_names_its_call_and_undoes_all(serve_orders, sql):
    """G14"""
    server, before = await serve_orders(), await sql.fetchrow(STATE)
    invalid, schema = (400, "GENERAL_INVALID_INPUT"), (400, "SCHEMA_VALIDATION_ERROR")
    cases = [
        (call("PATCH", "/orders/1/", {"total": -1}), (422, "CONSTRAINT_VIOLATION"), "total"),
        (call("PATCH", "/orders/1/", {"total": "lots"}), schema, "total"),
        (call("PATCH", "/orders/1/", {"id": "4"}), schema, "id"),
        (call("PATCH", "/orders/1/", use={"id": [0, "id"]}), schema, "id"),
        (call("PATCH", "/orders/1/", use={"note": [0, "customer"]}), invalid, None),
        (call("PATCH", "/orders/1/", use={"note": [1, "id"]}), invalid, None),
        (call("PATCH", "/orders/1/", version=2), (412, "STALE_VERSION"), None),
        (call("PATCH", "/orders/1/", expect={"total": 11}), (412, "STALE_VALUE"), "total"),
        (call("PATCH", "/orders/1/", expect={"customer": "acme"}), invalid, "customer"),
        (call("PATCH", "/orders/99/"), (404, "NOT_FOUND"), None),
        (call("PATCH", "/orders/mine/2/"), (404, "NOT_FOUND"), None),
        (call("POST", "/orders/mine/", {"customer": "bolt"}), (422, "OUT_OF_SCOPE"), None),
        (call("POST", "/customers/", {"id": "new"}), (403, "FORBIDDEN"), None),
        (call("POST", "/nowhere/"), (404, "NOT_FOUND"), None),
        (call("PUT", "/orders/1/"), (405, "METHOD_NOT_ALLOWED"), None),
        (call("GET", "/orders/"), invalid, None),
        (call("PATCH", "/orders/1/", [1]), schema, None),
        (call("PATCH", "/orders/1/", expect=[1]), schema, None),
        (call("GET", "/orders/" + "1" * 70_000), invalid, None),
        (call("POST", "/orders/loose/", {"statement": "delete from lines"}), invalid, None),
        (call("POST", "/orders/1/discount/", {"by": 6}), (422, "TOO_GENEROUS"), None),
        (
            call("POST", "/orders/sql/", {"statement": "update orders set total = -1"}),
            (422, "CONSTRAINT_VIOLATION"),
            "total",
        ),
        ({**ORDER, "version": 1}, invalid, None),
        ({**ORDER, "colour": "red"}, schema, None),
    ]
    for refused, expected, name in cases:
        details = {"call": 1} | ({"property": name} if name else {})

        assert refusal(await batch(server, ORDER, refused, ORDER)) == (*expected, details), refused
    assert await sql.fetchrow(STATE) == before


async def test_a_batch_is_bounded_and_bound_to_its_caller(serve_orders):
    server = await serve_orders()

    async def as_caller(caller):
        return (await send(server, "POST", "/_wakeline/batch", {"calls": [ORDER], "caller": caller}))[0]

    assert [await as_caller(each) for each in ("bob", None, "ann")] == [401, 401, 200]
    assert (await batch(server, *[ORDER] * 1001))[0] == 413
    empty = await server.http.post("/_wakeline/batch", json={"calls": []})
    assert (await empty.json(), empty.headers["wakeline-idempotency-days"]) == ({"results": []}, "30")


async def test_two_people_who_edit_different_properties_do_not_conflict(serve_orders, sql):
    server = await serve_orders()
    await sql.execute("""update orders set placed_at = '2026-01-01 12:00Z', doc = '{"a": [1.0], "b": 1}'""")
    same = {"id": "1", "total": 10, "placed_at": "2026-01-01T13:00:00+01:00", "doc": {"b": 1, "a": [1]}}

    async def edit(body, expect):
        return (await batch(server, call("PATCH", "/orders/1/", body, expect=expect)))[0]

    assert await edit({"note": "mine"}, {"note": None, **same}) == 200
    assert await edit({"total": 11}, {"total": "10.0"}) == 200
    assert await edit({"note": "theirs"}, {"note": None}) == 412
    assert await edit({}, {"doc": {"a": [1], "b": True}}) == 412
    assert tuple(await sql.fetchrow("select note, total from orders where id = 1")) == ("mine", 11)


async def test_deferred_constraints_are_checked_at_the_end(serve_orders):
    server = await serve_orders()
    server.http.headers.update(server.bearer("ann", "manager"))
    order = call("POST", "/orders/", {"customer": "new"})

    broken = await batch(server, order, call("POST", "/customers/", {"id": "other"}))
    mended = await batch(server, order, call("POST", "/customers/", {"id": "new"}))

    assert refusal(broken) == (422, "CONSTRAINT_VIOLATION", {"property": "customer", "call": 0})
    assert mended[0] == 200


async def test_a_deferred_trigger_cannot_take_an_earlier_call_out_of_its_scope(serve_orders, sql):
    server = await serve_orders()
    await sql.execute("""
        create function hand_over() returns trigger language plpgsql as $$ begin
            update orders set customer = 'bolt' where id = new.id and total = 13 and customer = 'acme';
            return null;
        end $$;
        create constraint trigger hand_over after update on orders initially deferred
            for each row execute function hand_over();
    """)

    moved = await batch(server, call("PATCH", "/orders/mine/1/", {"total": 13}), ORDER)
    deleted = await batch(
        server, call("PATCH", "/orders/mine/1/", {"total": 12}), call("DELETE", "/orders/1/")
    )

    assert refusal(moved) == (422, "OUT_OF_SCOPE", {"call": 0})
    assert deleted[0] == 200


async def test_an_own_operation_works_in_the_calls_transaction(serve_orders, sql):
    """G14"""
    server = await serve_orders()
    line = call("POST", "/lines/", {"order_id": 1, "item": "tea"})

    status, reply = await batch(
        server,
        line,
        call("POST", "/orders/1/restock/", {"items": ["tea", "jam"]}),
        call("POST", "/orders/1/discount/", {"by": 0.25}),
        call("POST", "/orders/", {"customer": "acme"}, use={"total": [2, "total"]}),
    )

    _, restocked, discounted, copied = (each["body"] for each in reply["results"])
    assert (status, restocked["added"], restocked["order"]["total"]) == (200, ["jam"], "1.50")
    assert discounted["total"] == copied["total"] == "1.25"
    assert (await send(server, "POST", "/orders/2/discount/", {"by": 6}))[0] == 422
    assert (await send(server, "POST", "/orders/99/restock/", {"items": ["tea"]}))[0] == 422
    assert await sql.fetchval("select total from orders where id = 2") == 20


async def test_a_refusal_that_an_operation_handles_undoes_only_the_refused_call(serve_orders, sql):
    assert (await send(await serve_orders(), "POST", "/orders/1/haggle/"))[0] == 204
    assert await sql.fetchval("select total from orders where id = 1") == 7


async def test_an_own_operation_cannot_end_the_batchs_transaction(serve_orders, sql, caplog):
    """G14"""
    server, before = await serve_orders(), await sql.fetchrow(STATE)

    for ending in ("commit", "rollback"):
        ends = call("POST", "/orders/sql/", {"statement": "select 1", "ending": ending})

        assert ((await batch(server, ORDER, ends, ORDER))[0], await sql.fetchrow(STATE)) == (500, before)
    assert "Return to commit it" in caplog.text
    assert (await send(server, "POST", "/orders/1/discount/", {"by": 1}))[0] == 201
    assert await sql.fetchval("select count(*) from orders") == 2


async def test_a_mark_stands_for_an_earlier_output_at_any_depth(serve_orders):
    server = await serve_orders(max_body_bytes=3000)
    marks = {"new:a": [0, "id"], "new:ab": [0, "VERSION"]}
    doc = {"new:a": ["new:a", {"v": "new:ab"}], "link": "/orders/new:a?v=new:ab", "n": 1}

    status, reply = await batch(
        server,
        ORDER,
        call("PATCH", "/orders/1/", {"doc": doc, "note": "new:a"}, substitute=marks),
        call("PATCH", "/orders/1/", {}, expect={"note": "new:a", "doc": doc}, substitute=marks),
        call("POST", "/lines/", {"order_id": "new:a", "item": "tea"}, substitute=marks),
    )

    _, changed, _, line = (each["body"] for each in reply["results"])
    assert (status, changed["note"], line["order_id"]) == (200, "3", 3)
    assert changed["doc"] == {"3": [3, {"v": 1}], "link": "/orders/3?v=1", "n": 1}
    for substitute, expected in (
        ({"x": [1, "id"]}, 400),
        ({"x": [0, "none"]}, 400),
        ({"x": [0, "total"]}, 413),
    ):
        outcome = await batch(
            server, ORDER, call("PATCH", "/orders/1/", {"note": "x" * 1000}, substitute=substitute)
        )
        assert refusal(outcome)[::2] == (expected, {"call": 1})


async def test_a_batch_reads_the_same_as_yaml_and_with_blank_space(serve_orders):
    server = await serve_orders()
    text = """{"calls": [ {"method": "GET", "path": "/orders/2/", "body": { } },
        {"method": "PATCH", "path": "/orders/1/", "body": { "total": 1.10 , "note": "x" },
         "use": {"note": [0, "id"]}}
    ]}"""

    for media_type in ("application/json", "application/yaml"):
        reply = await server.http.post("/_wakeline/batch", data=text, headers={"content-type": media_type})
        changed = (await reply.json())["results"][1]["body"]
        assert (changed["total"], changed["note"]) == ("1.10", "2")


async def test_the_body_of_a_call_that_is_not_admitted_is_never_built(serve_orders):
    server = await serve_orders()
    text = b'{"calls":[{"method":"POST","path":"/customers/","body":{"rep":[%b1]}}]}' % (
        b'{"":1.5},' * 200_000
    )

    tracemalloc.start()
    try:
        reply = await server.http.post(
            "/_wakeline/batch", data=BytesIO(text), headers={"content-type": "application/json"}
        )
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert (reply.status, peak < 8 * len(text)) == (403, True)
