"""The first read, catching up, and polls that find nothing."""

import asyncio
import re
from contextlib import nullcontext
from subprocess import DEVNULL

from benchmarks.figures import medians, per_second, report, timed
from benchmarks.peer import KINTO, kinto_with
from benchmarks.stage import COLUMNS, ROWS, UNCOMPRESSED, output_of, read_on
from wakeline.changelog import Changelog
from wakeline.client import Client
from wakeline.database import Database
from wakeline.embedded import find_binaries

FEED = "/orders/feed"
_ENTRY = b'{"entry":'
_ROUNDS = 21  # COPY's rate varies by half from one round to the next.


async def run(stage):
    await stage.create("orders", ROWS)
    peer = kinto_with(stage, "orders") if KINTO.exists() else nullcontext()
    async with stage.serve("orders") as server, peer as kinto:
        server.http.headers.update(UNCOMPRESSED)
        await first_read(stage, server, kinto)
        await polls(server, kinto)
        await catching_up(stage, server)
    await first_read_of_a_busy_table(stage)


async def seal(stage, table):
    async with Database(stage.url) as database, Changelog(database) as changelog:
        await changelog.cut([table], patient=True)


async def copy_rate(stage, table="orders"):
    """By psql's own clock, which leaves out its start."""
    statement = f"copy (select row_to_json(t) from (select {COLUMNS} from {table}) t) to stdout"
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


async def whole_phase(server, path=FEED, token=None):
    """How many entries one reply with `limit=all` has."""
    parts, tail = 0, b""
    async with server.http.get(
        path, params={"limit": "all"} | ({"token": token} if token else {})
    ) as response:
        async for data in response.content.iter_any():
            data = tail + data
            parts, tail = parts + data.count(_ENTRY), data[1 - len(_ENTRY) :]
    return parts


async def first_read(stage, server, kinto):
    async def paged():
        return (await read_on(server, FEED))[0]

    async def parsed():
        async with Client(server.url) as client:
            feed = client.feed(FEED)
            await feed.sync()
            return len(feed.entries())

    async def from_kinto():
        return len(await kinto.read_all())

    whole = rate_of(lambda: whole_phase(server))
    ours, by_page, limit = await medians(_ROUNDS, whole, rate_of(paged), lambda: copy_rate(stage))
    report("First read, rows", ours, "COPY", limit, per_second)
    report("The same, with a request for each 1,000", by_page, "COPY", limit, per_second)
    if kinto:
        ours, theirs = await medians(5, rate_of(parsed), rate_of(from_kinto))
        report("First read into the Python client, rows", ours, "Kinto", theirs, per_second)


async def first_read_of_a_busy_table(stage):
    await stage.create("written_to", ROWS)
    script = stage.folder / "busy.sql"
    script.write_text(
        f"\\set id random(1, {ROWS})\nupdate written_to set total = total + 1 where id = :id;\n"
    )
    options = ("--no-vacuum", "--rate=100", "--time=600", "--file", script, stage.url)

    async def paged():
        return (await read_on(server, "/written_to/feed"))[0]

    async with stage.serve("written_to") as server:
        server.http.headers.update(UNCOMPRESSED)
        writer = await asyncio.create_subprocess_exec(find_binaries() / "pgbench", *options, stdout=DEVNULL)
        try:
            read = rate_of(lambda: whole_phase(server, "/written_to/feed"))
            ours, by_page, limit = await medians(
                _ROUNDS, read, rate_of(paged), lambda: copy_rate(stage, "written_to")
            )
            assert writer.returncode is None
        finally:
            writer.terminate()
            await writer.wait()
    report("First read under 100 writes a second", ours, "COPY", limit, per_second)
    report("The same under those writes, with a request for each 1,000", by_page, "COPY", limit, per_second)


async def catching_up(stage, server):
    _, token = await read_on(server, FEED)
    windows, changes = rate_of(lambda: whole_phase(server)), rate_of(lambda: whole_phase(server, token=token))

    async def update(*conditions):
        for condition in conditions:
            await stage.sql.execute(f"update orders set total = total + 1 where {condition}")
        await seal(stage, "orders")
        await stage.rest()

    await update("true")
    ours, limit = await medians(_ROUNDS, changes, lambda: copy_rate(stage))
    report("Catching up on 100,000 changed rows", ours, "COPY", limit, per_second)
    await update("true", "id % 2 = 0")
    first, later, limit = await medians(_ROUNDS, windows, changes, lambda: copy_rate(stage))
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
    del server.http.headers["authorization"]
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
        report("The same with no JWT, beside Kinto", anonymous, "Kinto", theirs, per_second)
