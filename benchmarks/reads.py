"""The first read, catching up, and polls that find nothing."""

import re
from contextlib import nullcontext

from benchmarks.figures import medians, per_second, report, timed
from benchmarks.peer import KINTO, kinto_with
from benchmarks.stage import COLUMNS, ROWS, output_of, read_on
from wakeline.client import Client
from wakeline.embedded import find_binaries

FEED = "/orders/feed"


async def run(stage):
    await stage.create("orders", ROWS)
    peer = kinto_with(stage, "orders") if KINTO.exists() else nullcontext()
    async with stage.serve("orders") as server, peer as kinto:
        await first_read(stage, server, kinto)
        await polls(server, kinto)
        await catching_up(stage, server)


async def copy_rate(stage):
    """By psql's own clock, which leaves out its start."""
    statement = f"copy (select row_to_json(t) from (select {COLUMNS} from orders) t) to stdout"
    output = await output_of(
        find_binaries() / "psql", "-X", stage.url, "-o", "/dev/null", "-c", r"\timing", "-c", statement
    )
    return ROWS / float(re.search(r"Time: ([\d.]+) ms", output)[1]) * 1000


def rate_of(read):
    """`read` returns how many rows it got."""

    async def checked():
        assert await read() == ROWS

    async def measure():
        return ROWS / await timed(checked())

    return measure


async def first_read(stage, server, kinto):
    async def unparsed():
        return (await read_on(server, FEED))[0]

    async def parsed():
        async with Client(server.url) as client:
            feed = client.feed(FEED)
            await feed.sync()
            return len(feed.entries())

    async def from_kinto():
        return len(await kinto.read_all())

    ours, limit = await medians(7, rate_of(unparsed), lambda: copy_rate(stage))
    report("First read, rows", ours, "COPY", limit, per_second)
    if kinto:
        ours, theirs = await medians(5, rate_of(parsed), rate_of(from_kinto))
        report("First read into the Python client, rows", ours, "Kinto", theirs, per_second)


async def catching_up(stage, server):
    _, token = await read_on(server, FEED)
    await stage.sql.execute("update orders set total = total + 1")

    async def windows():
        return (await read_on(server, FEED))[0]

    async def changes():
        return (await read_on(server, FEED, token))[0]

    await changes()
    await stage.rest()
    ours, limit = await medians(7, rate_of(changes), lambda: copy_rate(stage))
    report("Catching up on 100,000 changed rows", ours, "COPY", limit, per_second)
    await stage.sql.execute("update orders set total = total + 1")
    await stage.sql.execute("update orders set total = total + 1 where id % 2 = 0")
    await changes()
    await stage.rest()
    first, later, limit = await medians(7, rate_of(windows), rate_of(changes), lambda: copy_rate(stage))
    report("First read, where each row has 3 or 4 versions", first, "COPY", limit, per_second)
    report("Catching up on 250,000 changes to those rows", later, "COPY", limit, per_second)


def request_rate(url, *options):
    async def measure():
        output = await output_of("wrk", "-t1", "-c64", "-d2s", "--timeout", "10s", *options, url)
        assert "Non-2xx" not in output and "Socket errors" not in output, output
        return float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1])

    return measure


async def polls(server, kinto):
    _, token = await read_on(server, FEED)
    credential = server.bearer("ann", "staff")
    server.http.headers.update(credential)
    _, staff_token = await read_on(server, "/orders/staff")
    server.http.headers.clear()
    health, anonymous, signed_in, *peer = await medians(
        5,
        request_rate(f"{server.url}/health"),
        request_rate(f"{server.url}{FEED}?token={token}"),
        request_rate(
            f"{server.url}/orders/staff?token={staff_token}",
            "-H",
            f"authorization: {credential['authorization']}",
        ),
        *([request_rate(await kinto.poll_url())] if kinto else []),
    )
    report("Empty polls, 64 connections", anonymous, "`/health`", health, per_second)
    report("The same, with a JWT", signed_in, "`/health`", health, per_second)
    for theirs in peer:
        report("Empty polls, 64 connections", anonymous, "Kinto", theirs, per_second)
