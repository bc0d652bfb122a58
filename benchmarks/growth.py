"""Time at ten times the rows and changes, and the server's memory."""

import asyncio

from benchmarks.figures import medians, milliseconds, report, row, timed
from benchmarks.reads import seal
from benchmarks.sockets import sockets_to, until_waiting
from benchmarks.stage import ORDERS_A_CUSTOMER, ROWS, fetch, read_on
from benchmarks.streaming_memory import megabytes
from wakeline.admin import track
from wakeline.database import Database

SIZES = {"large": 10 * ROWS, "usual": ROWS}
CUSTOMER = "/of/customer 7"
STALLED = 20


async def run(stage):
    for table, rows in SIZES.items():
        await stage.create(table, rows)
    async with stage.serve(*SIZES) as server:
        await times(stage, server)
    async with stage.serve("large") as server:
        await memory_of_a_long_reply(server)
    async with stage.serve("large") as server:
        await memory_of_waiting(server)
    await memory_of_wide_rows(stage)


async def times(stage, server):
    tokens = {}
    for table in SIZES:
        _, tokens[table, "customer"] = await read_on(server, f"/{table}{CUSTOMER}")
        await stage.sql.execute(f"update {table} set total = total + 1")
        await seal(stage, table)
        _, tokens[table, "window"] = await fetch(server, f"/{table}/feed", limit=1)
        _, tokens[table, "poll"] = await fetch(server, f"/{table}/feed", stop="")
    await stage.rest()

    async def compare(work, path, kind, parts):
        async def ask(table):
            assert (await fetch(server, f"/{table}{path}", tokens[table, kind]))[0] == parts

        large, usual = await medians(101, *(lambda table=table: timed(ask(table)) for table in SIZES))
        report(f"{work}, at 1,000,000 rows and changes", large, "at 100,000", usual, milliseconds)

    await compare("A window", "/feed", "window", 1000)
    await compare("An empty poll", "/feed", "poll", 0)
    await compare("One customer's catch-up", CUSTOMER, "customer", ORDERS_A_CUSTOMER)


async def memory_of_a_long_reply(server):
    await fetch(server, "/large/feed", limit=1)
    idle, lines = megabytes(server.process.pid, "VmRSS"), 0
    async with server.http.get("/large/all", headers={"accept": "application/x-ndjson"}) as response:
        async for data in response.content.iter_any():
            lines += data.count(b"\n")
    assert lines == SIZES["large"] + 2
    growth = megabytes(server.process.pid, "VmHWM") - idle
    row("Memory through a 1,000,000-row reply", f"{growth:.1f} MB more", f"idle: {idle:.0f} MB", "")


async def memory_of_waiting(server):
    _, token = await fetch(server, "/large/feed", stop="", limit=1)
    idle = megabytes(server.process.pid, "VmRSS")
    async with sockets_to(server, 5000) as sockets:
        for each in sockets:
            each.get(f"/large/feed?wait=60&token={token}")
        await until_waiting(server, 5000)
        growth = megabytes(server.process.pid, "VmHWM") - idle
    row("Memory with 5,000 waiting clients", f"{growth / 5:.1f} KB a client", f"idle: {idle:.0f} MB", "")


async def memory_of_wide_rows(stage):
    await stage.sql.execute("create table wide (id int primary key, customer text)")
    async with Database(stage.url) as database:
        await track(database, "wide")
    async with stage.serve("wide", by_customer=False) as server:
        _, token = await fetch(server, "/wide/feed")
        await stage.sql.execute(
            "insert into wide select n, repeat(md5(n::text), 100000 / 32) from generate_series(1, 1000) n"
        )
        await seal(stage, "wide")
        idle = megabytes(server.process.pid, "VmRSS")
        assert [(await fetch(server, "/wide/feed", each))[0] for each in (None, token)] == [1000, 1000]
        growth = megabytes(server.process.pid, "VmHWM") - idle
        row(
            "Memory through replies of 1,000 rows of 100 kB",
            f"{growth:.1f} MB more",
            f"idle: {idle:.0f} MB",
            "",
        )
        plain = {"accept-encoding": "identity"}
        stalled = [await server.http.get("/wide/feed", headers=plain) for _ in range(STALLED)]
        await asyncio.sleep(5)
        growth = megabytes(server.process.pid, "VmHWM") - idle
        for response in stalled:
            response.close()
    work = f"Memory with {STALLED} clients that stall on those rows"
    row(work, f"{growth / STALLED:.1f} MB a client", f"idle: {idle:.0f} MB", "")
