"""Time at ten times the rows and changes, and the server's memory."""

from benchmarks.figures import medians, milliseconds, report, row, timed
from benchmarks.sockets import sockets_to, until_waiting
from benchmarks.stage import ORDERS_A_CUSTOMER, ROWS, fetch, read_on
from benchmarks.streaming_memory import megabytes

SIZES = {"large": 10 * ROWS, "usual": ROWS}
CUSTOMER = "/of/customer 7"


async def run(stage):
    for table, rows in SIZES.items():
        await stage.create(table, rows)
    async with stage.serve(*SIZES) as server:
        await times(stage, server)
    async with stage.serve("large") as server:
        await memory_of_a_long_reply(server)
    async with stage.serve("large") as server:
        await memory_of_waiting(server)


async def times(stage, server):
    tokens = {}
    for table in SIZES:
        _, tokens[table, "customer"] = await read_on(server, f"/{table}{CUSTOMER}")
        await stage.sql.execute(f"update {table} set total = total + 1")
        await stage.sql.execute("select wakeline.seal(wakeline.tracked_id($1))", table)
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
