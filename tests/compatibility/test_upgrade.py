"""From release 0.2, installed from its commit, to this one, with its server and writers at work."""

import asyncio
import random
from contextlib import asynccontextmanager

from tests.support.administration import connected, until_blocked, until_true
from tests.support.feeds import ORDERS, selected
from tests.support.server import SECRET, environment, running_server, write_project
from tests.support.wire import NDJSON, ndjson
from wakeline.admin import migrate

MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        exposition:
          /:
            anonymous: true
            /of/:customer:
              GET:
                endpoint: stream
                io:output: [id, total, VERSION]
                query: { limit: { value: 100, range: [1, 100] } }
            /:id:
              PATCH: { endpoint: update, io:input: [total], io:output: [VERSION] }
"""
COMPARISON = "select comparison from wakeline.progress"


class Reader:
    def __init__(self):
        self.entries, self.token = {}, None

    async def poll(self, server, limit=100):
        """Whether it has caught up. No VERSION may fall, and no token be refused."""
        query = {"limit": limit, **({"token": self.token} if self.token else {})}
        reply = await server.http.get("/orders/of/ann/", params=query, headers=NDJSON)
        if reply.status == 503:
            return False
        assert reply.status == 200, await reply.text()
        *parts, last, _ = [line.get("chunk") for line in await ndjson(reply)]
        for part in parts:
            if entry := part.get("entry"):
                known = self.entries.get(entry["id"], entry)
                assert entry["VERSION"] > known["VERSION"] or entry == known
                self.entries[entry["id"]] = entry
            else:
                self.entries.pop(part["removed"], None)
        self.token = last["token"]
        return reply.headers["wakeline-phase"] == "changes" and len(parts) < limit

    async def converges(self, server, sql):
        while not await self.poll(server):
            pass
        held = sorted(((id, entry["total"]) for id, entry in self.entries.items()), key=repr)
        return held == await selected(sql, "select id::text, total::text from orders where customer = 'ann'")


@asynccontextmanager
async def writing(url):
    stopped, chance = asyncio.Event(), random.Random(1)

    async def write():
        async with connected(url) as writer:
            while not stopped.is_set():
                await writer.execute(
                    "insert into orders (id, customer) values ($1, $2) on conflict (id)"
                    " do update set total = orders.total + 1, customer = $2",
                    *(chance.randint(1, 50), chance.choice(["ann", "bob"])),
                )

    task = asyncio.create_task(write())
    try:
        yield
    finally:
        stopped.set()
        await task


async def test_tokens_live_and_the_old_server_serves_beside_the_new(
    release_0_2, empty_url, connect, serve, tmp_path
):
    """G8, G9"""
    env, sql, slow = (
        environment(database_url=empty_url, jwt_secret=SECRET),
        *[await connect(empty_url) for _ in "ab"],
    )
    await sql.execute(f"{ORDERS}; insert into orders (id) select generate_series(1, 40)")
    assert await (await asyncio.create_subprocess_exec(*release_0_2, "migrate", env=env)).wait() == 0
    await sql.execute("select wakeline.track('orders')")
    command = [*release_0_2, "serve", write_project(tmp_path, MANIFEST), "--port", "0"]
    async with running_server(tmp_path, command, env) as old:
        in_windows, caught_up, in_changes, busy = readers = [Reader() for _ in range(4)]
        await in_windows.poll(old, limit=5)
        assert await caught_up.converges(old, sql) and await in_changes.converges(old, sql)
        await sql.execute("update orders set total = 1")
        await in_changes.poll(old, limit=5)

        compared_before = await sql.fetchval(COMPARISON)
        async with writing(empty_url):
            await slow.execute("begin; insert into orders (id) select generate_series(100, 2500)")
            await slow.execute("update orders set id = -id where id > 2490")
            upgrade = asyncio.create_task(migrate(empty_url))
            await until_blocked(sql)
            await slow.execute("commit")
            while not upgrade.done():
                await busy.poll(old)
            await upgrade
            for reader in readers:
                await reader.poll(old, limit=5)
            assert await (await old.http.patch("/orders/100/", json={"total": "5"})).json() == {"VERSION": 2}

            new = await serve(MANIFEST, database_url=empty_url)
            await until_true(sql, "select wakeline.trigger_state(t) = 'current' from wakeline.tables t")
            for server in (new, old, new):
                await busy.poll(server)
            assert await sql.fetchval(COMPARISON) == compared_before
        for reader, server in zip(readers, (old, new, old, new), strict=True):
            assert await reader.converges(server, sql)

        await sql.execute("alter table orders add note text, drop status; delete from orders where id > 50")
        assert await busy.converges(old, sql)
        await sql.execute("alter table orders alter placed_at type date; update orders set total = 7")
        assert await caught_up.converges(old, sql) and await in_changes.converges(new, sql)
        await sql.execute("alter table orders rename placed_at to made_at; update orders set total = 0")
        assert await busy.converges(old, sql)
        assert await busy.converges(new, sql)
