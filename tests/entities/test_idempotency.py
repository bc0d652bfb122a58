"""G14: a write happens once."""

import asyncio
import hashlib
import hmac
import json
from urllib.parse import urlsplit

import pytest

from tests.support.administration import until_blocked, until_true
from tests.support.wire import NDJSON, ndjson
from tests.support.writes import MANIFEST, batch, call, refusal, send

NEW = {"customer": "acme", "total": 5}
ORDERS = "select count(*) from orders"


async def test_a_repeat_gets_the_first_reply_and_writes_nothing(serve_orders, sql):
    server = await serve_orders()
    writes = [
        ("POST", "/orders/", NEW),
        ("PATCH", "/orders/1/", {"total": 7}),
        ("POST", "/orders/1/discount/", {"by": 1}),
        ("DELETE", "/orders/2/", None),
        ("POST", "/_wakeline/batch", {"calls": [call("POST", "/orders/", NEW)] * 2}),
    ]

    async def replies():
        for key, (method, path, body) in enumerate(writes):
            reply = await server.http.request(method, path, json=body, headers={"idempotency-key": str(key)})
            yield reply.status, reply.headers.get("etag"), await reply.read()

    first = [each async for each in replies()]
    await sql.execute("update orders set total = 99")

    assert [each async for each in replies()] == first
    assert [each[:2] for each in first] == [(201, '"1"'), (200, '"2"'), (201, None), (204, None), (200, None)]
    assert await sql.fetchval("select array_agg(total::int) from orders") == [99] * 4


async def test_a_key_belongs_to_one_request_of_one_admitted_caller(serve_orders, sql):
    server = await serve_orders()
    created = await send(server, "POST", "/orders/", NEW, key="k")
    mismatch = (422, "IDEMPOTENCY_MISMATCH", None)

    assert await send(server, "POST", "/orders", dict(reversed(NEW.items())), key="k") == created
    assert refusal(await send(server, "POST", "/orders/", {**NEW, "total": 6}, key="k")) == mismatch
    assert refusal(await send(server, "DELETE", "/orders/1/", key="k")) == mismatch
    assert refusal(await batch(server, call("DELETE", "/orders/1/"), key="k")) == (
        *mismatch[:2],
        {"applied": True},
    )
    assert (await send(server, "POST", "/orders/", NEW, key="k", headers=server.bearer("bob")))[1][
        "id"
    ] == "4"
    expired = server.bearer("ann", lifetime=-100)
    for path in ("/orders/", "/orders/public/"):
        assert (await send(server, "POST", path, {"customer": "acme"}, key="k", headers=expired))[0] == 401
    assert await sql.fetchval(ORDERS) == 4


async def test_a_refusal_is_not_stored(serve_orders, sql):
    server = await serve_orders()

    refused = await send(server, "POST", "/orders/", {"customer": "late"}, key="k")
    await sql.execute("insert into customers values ('late')")

    assert (refused[0], (await send(server, "POST", "/orders/", {"customer": "late"}, key="k"))[0]) == (
        422,
        201,
    )


async def test_a_key_that_cannot_be_honoured_is_refused(serve_orders, sql):
    server = await serve_orders()
    asked = [
        ("/orders/loose/", {"statement": "delete from orders"}, "k"),
        ("/orders/imports/", None, "k"),
        ("/orders/", NEW, ""),
        ("/orders/", NEW, "k" * 256),
    ]
    for path, body, key in asked:
        status, error = await send(server, "POST", path, body, key=key)

        assert (status, "idempotency-key" in error["message"]) == (400, True)
    assert await sql.fetchval(ORDERS) == 2


@pytest.mark.parametrize("pooled", [False, True])
async def test_racing_repeats_on_two_servers_take_effect_once(
    serve_orders, sql, database_url, request, pooled
):
    url = request.getfixturevalue("pgbouncer")(database_url) if pooled else database_url
    servers = [await serve_orders(database_url=url) for _ in range(2)]
    line = call("POST", "/lines/", {"item": "tea"}, use={"order_id": [0, "id"]})
    inherited = call("POST", "/orders/", NEW), line
    batches = {"inherited": inherited, "own": (*inherited, call("POST", "/orders/1/discount/", {"by": 1}))}

    for key, calls in batches.items():
        first, *others = await asyncio.gather(*(batch(each, *calls, key=key) for each in servers * 3))

        assert (first[0], others) == (200, [first] * 5)
    assert await sql.fetchval(ORDERS) == 4
    assert await sql.fetchval("select total from orders where id = 1") == 9


@pytest.mark.parametrize("first_commits", [True, False])
async def test_a_repeat_after_a_cut_waits_for_the_first(serve_orders, sql, connect, first_commits):
    server, other, holder = await serve_orders(), await serve_orders(), await connect()
    calls = call("POST", "/orders/", NEW), call("PATCH", "/orders/1/", {"total": 1})
    body, address = json.dumps({"calls": calls}), urlsplit(server.url)

    async with holder.transaction():
        await holder.execute("select from orders for update")
        _, line = await asyncio.open_connection(address.hostname, address.port)
        line.write(
            f"POST /_wakeline/batch HTTP/1.1\r\nhost: shop\r\nidempotency-key: k\r\n"
            f"content-length: {len(body)}\r\n"
            f"authorization: {server.bearer('ann')['authorization']}\r\n\r\n{body}".encode()
        )
        await until_blocked(sql)
        line.transport.abort()
        repeat = asyncio.create_task(batch(other, *calls, key="k"))
        await until_blocked(sql, 2)
        if not first_commits:
            await sql.execute(
                "select pg_terminate_backend(pid) from pg_stat_activity"
                " where $1 = any(pg_blocking_pids(pid))",
                holder.get_server_pid(),
            )

    status, reply = await repeat
    assert (status, reply["results"][0]["body"]["id"]) == (200, "3" if first_commits else "4")
    assert await sql.fetchval(ORDERS) == 3


async def test_forget_erases_the_replies_that_hold_the_entity_and_keeps_their_keys(serve_orders, sql):
    server = await serve_orders()
    writes = {
        "own": ("PATCH", "/orders/1/", {"note": "hush"}),
        "nested": ("POST", "/orders/mine/", {"customer": "acme"}),
        "operation": ("POST", "/orders/2/discount/", {"by": 1}),
        "unrelated": ("PATCH", "/orders/2/", {"note": "fine"}),
    }

    async def statuses():
        return [(await send(server, *write, key=key))[0] for key, write in writes.items()]

    forget = "select wakeline.forget(wakeline.tracked_id($1), $2)"
    assert await statuses() == [200, 201, 201, 200]
    await sql.execute(forget, "customers", "acme")
    assert await statuses() == [200, 204, 204, 200]
    await sql.execute(forget, "orders", "1")

    assert await statuses() == [204, 204, 204, 200]
    assert not await sql.fetch("select from wakeline.replies where position('hush' in results) > 0")
    assert (await send(server, "DELETE", "/orders/1/", key="own"))[0] == 422
    assert await sql.fetchval("select array_agg(total::int order by id) from orders") == [10, 19, 0]


async def test_replies_are_pruned_once_their_days_have_passed(serve_orders, sql):
    await send(await serve_orders(idempotency_days=2), "POST", "/orders/", NEW, key="fresh")
    await sql.execute(
        "insert into wakeline.replies select int4send(n), 'yesterday' from generate_series(1, 2500) n"
    )

    await serve_orders()

    await until_true(sql, "select count(*) = 1 from wakeline.replies")
    assert (
        await sql.fetchval(
            "select round(extract(epoch from expires_at - now()) / 3600) from wakeline.replies"
        )
        == 48
    )


async def test_a_write_that_was_applied_is_not_refused_after_a_deploy(serve_orders, sql):
    order = call("POST", "/orders/", {**NEW, "note": "rush"})
    old = await serve_orders()
    replies = (
        await batch(old, order, key="batch"),
        await send(old, "POST", "/orders/", order["body"], key="one"),
    )
    taken = "endpoint: create, io:input: [customer, total, note]"

    narrowed = await serve_orders(manifest=MANIFEST.replace(taken, taken.replace(", note", "")))
    assert await batch(narrowed, order, key="batch") == replies[0]
    assert await send(narrowed, "POST", "/orders/", order["body"], key="one") == replies[1]
    details = {"property": "note", "call": 0, "applied": False}
    assert refusal(await batch(narrowed, order, key="new")) == (400, "SCHEMA_VALIDATION_ERROR", details)

    for status, deployed in [
        (403, await serve_orders(manifest=MANIFEST.replace(taken, f"auth:role: boss, {taken}"))),
        (404, await serve_orders(manifest=MANIFEST.replace("  orders:\n", "  sales:\n"))),
        (413, await serve_orders(max_body_bytes=10)),
    ]:
        for key, applied in (("batch", True), ("new", False)):
            refused, _, details = refusal(await batch(deployed, order, key=key))
            assert (refused, details["applied"]) == (status, applied)
    assert await sql.fetchval(ORDERS) == 4
    assert await sql.fetchval("select count(*) from wakeline.replies") == 2


async def test_a_reply_that_release_0_2_stored_answers_its_repeat(serve_orders, sql):
    server = await serve_orders()
    asked = (
        b'[["PATCH","/orders/:id",{"id":"1"},{"total":1.5},'
        b'{"expected":{},"other_than":[],"versions":null},{}]]'
    )
    await sql.execute(
        "insert into wakeline.replies values ($1, now() + '1 day', $2, $3)",
        hashlib.sha256(b'["ann","k"]').digest(),
        hmac.digest(b"k", asked, "sha256"),
        b'[{"status":200,"body":{"id":"stored"}}]',
    )

    assert await send(server, "PATCH", "/orders/1/", {"total": 1.5}, key="k") == (200, {"id": "stored"})


async def test_a_batch_that_builds_on_a_lost_write_is_refused(serve_orders, sql):
    server = await serve_orders()
    line = call("POST", "/lines/", {"order_id": 1, "item": "tea"})
    await batch(server, call("POST", "/orders/", NEW), key="mine")
    await batch(server, call("POST", "/orders/", NEW), key="bobs", headers=server.bearer("bob"))

    async def after(*keys):
        return await send(server, "POST", "/_wakeline/batch", {"calls": [line], "after": keys}, key="line")

    async def stored(*keys):
        body = {"feeds": {"orders": "/orders/"}, "describe": True, "writes": keys}
        heading, *_, last, _ = await ndjson(
            await server.http.post("/_wakeline/feeds", json=body, headers=NDJSON)
        )
        assert heading["chunk"]["caller"] == "ann"
        return last["chunk"]["writes"]

    details = {"keys": ["lost", "bobs"], "applied": False}
    assert refusal(await after("lost", "mine", "bobs")) == (409, "WRITE_LOST", details)
    assert await stored("lost", "mine", "bobs", "line") == ["mine"]
    applied = await after("mine")
    assert (applied[0], await after("lost")) == (200, applied)
    assert await sql.fetchval("select count(*) from lines") == 1
