"""The examples of docs/guides/operations.md."""

import hashlib

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.docs import example
from tests.support.wire import NDJSON


def shown(name):
    return example("docs/guides/operations.md", name)


async def test_the_reports_stream_compose_and_take_an_upload(serve, sql):
    await sql.execute(
        "create table orders (total int, placed_at date);"
        "insert into orders values (4200, '2026-01-05'), (1800, '2026-02-05')"
    )
    server = await serve(shown("manifest"), {"reports.py": shown("code")})
    staff, months = server.bearer("ann", "staff"), {"months": ["2026-01", "2026-02"]}

    stream = await server.http.post("/reports/exports/", json=months, headers=staff | NDJSON)
    total = await server.http.post("/reports/exports/total/", json=months, headers=staff)
    checksum = await server.http.post("/reports/checksums/a.txt", data="text", headers=staff)

    assert await stream.text() == shown("reply")
    assert await total.json() == {"total": 6000}
    assert await checksum.json() == {"name": "a.txt", "sha256": hashlib.sha256(b"text").hexdigest()}


async def test_the_assistant_keeps_each_callers_conversation(serve):
    server = await serve(shown("stateful manifest"), {"assistant.py": shown("stateful code")})
    started = await (await server.http.post("/assistant/sessions/", headers=server.bearer("ann"))).json()

    def say(sub):
        path = f"/assistant/sessions/{started['instance']}/"
        return server.http.post(path, json={"message": "hi"}, headers=server.bearer(sub))

    assert await (await say("ann")).json() == ["hi"]
    assert (await say("bob")).status == 404


async def test_an_invoice_is_fetched_from_the_archive(serve):
    async def archive(request):
        return web.Response(text=request.path)

    async with RawTestServer(archive) as keeper:
        before, address, after = shown("fetch code").partition("https://billing.example")
        assert address, "The test would leave this machine."
        code = f"{before}http://127.0.0.1:{keeper.port}{after}"
        server = await serve(shown("fetch manifest"), {"invoices.py": code})

        response = await server.http.get("/invoices/7/pdf", headers=server.bearer("ann", "staff"))

        assert await response.text() == "/invoices/7.pdf"


def test_the_executor_runs_without_a_server(capsys):
    exec(shown("executor"), {})

    assert capsys.readouterr().out == "{'reached': 1}\n{'reached': 2}\ncount ended with {'reached': 2}\n"


async def test_an_order_is_placed_with_its_stock_or_not_at_all(serve, sql, track):
    await sql.execute(
        "create table orders (id serial primary key, item text, buyer text);"
        "create table stock (item text, units int); insert into stock values ('kettle', 1)"
    )
    await track("orders")
    server = await serve(shown("transaction manifest"), {"orders.py": shown("transaction code")})

    async def place():
        return await (
            await server.http.post("/orders/", json={"item": "kettle"}, headers=server.bearer("ann"))
        ).json()

    assert await place() == {"id": "1", "item": "kettle"}
    assert (await place())["code"] == "SOLD_OUT"
    assert await sql.fetchval("select array_agg(buyer) from orders") == ["ann"]
