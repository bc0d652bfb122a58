"""From a commit to the clients that wait for it."""

import asyncio
import random

from benchmarks.figures import medians, milliseconds, report, timed
from benchmarks.sockets import sockets_to, until_waiting
from benchmarks.stage import ROWS, fetch

FEED = "/watched/feed"
WRITE = "update watched set total = total + 1 where id = 1"


async def run(stage):
    await stage.create("watched", ROWS)
    async with stage.serve("watched") as server:
        await one_client(stage, server, "Commit to a waiting client, with a commit every 0.1 s", 100, 0.05)
        await one_client(stage, server, "The same, after 5 s with no commit", 9, 5)
        await many_clients(stage, server)


async def latest_token(server):
    return (await fetch(server, FEED, stop="", limit=1))[1]


async def one_client(stage, server, work, rounds, quiet_seconds):
    """Both sides begin with the write. The poll is the one that brings the change."""
    rng = random.Random(0)

    async def deliver(poll):
        await stage.sql.execute(WRITE)
        assert (await poll)[0] == 1

    async def waiting():
        poll = asyncio.create_task(fetch(server, FEED, await latest_token(server), wait=60))
        await asyncio.sleep(quiet_seconds + rng.random() * 0.05)
        return await timed(deliver(poll))

    async def polling():
        token = await latest_token(server)
        await asyncio.sleep(0.05)
        return await timed(deliver(fetch(server, FEED, token)))

    ours, limit = await medians(rounds, waiting, polling)
    report(work, ours, "a write and a poll", limit, milliseconds)


async def many_clients(stage, server):
    async def deliver(replies):
        await stage.sql.execute(WRITE)
        assert all(b'{"entry":' in body for body in await asyncio.gather(*replies))

    async def ask_health(sockets):
        await asyncio.gather(*(each.get("/health") for each in sockets))

    async def waiting():
        token = await latest_token(server)
        async with sockets_to(server, 1000) as sockets:
            await until_waiting(server, 0)
            replies = [each.get(f"{FEED}?wait=60&token={token}") for each in sockets]
            await until_waiting(server, 1000)
            return await timed(deliver(replies))

    async def health():
        async with sockets_to(server, 1000) as sockets:
            await ask_health(sockets)
            return await timed(ask_health(sockets))

    ours, limit = await medians(7, waiting, health)
    report("One commit to 1,000 waiting clients", ours, "1,000 of `/health`", limit, milliseconds)
