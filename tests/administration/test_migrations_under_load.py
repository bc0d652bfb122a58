"""Migrations among writers and readers (G4, G8, G9)."""

import asyncio
import random

import pytest

from tests.support.administration import SHOWN, equal
from tests.support.feeds import ORDERS, selected
from wakeline.admin import verify
from wakeline.changelog import tracked_tables
from wakeline.protocol import TokenExpired, Unavailable

NARROW = ("id", "status", "VERSION")
WIDE = (*SHOWN, "VERSION")


@pytest.mark.parametrize("exclude", [(), ("placed_at",)], ids=["all columns", "one excluded"])
@pytest.mark.usefixtures("upkeep")
async def test_copies_converge_through_migrations_with_writers_and_readers_at_work(
    sql, connect, track, copy_of, database, exclude
):
    await sql.execute(ORDERS)
    await track("orders", exclude=exclude)
    narrow = copy_of(output=NARROW, criteria="status!=cancelled", query={"limit": 5})
    wide = copy_of(output=WIDE)
    migrated, rounds = asyncio.Event(), asyncio.Queue()

    async def write(seed):
        writer, chance = await connect(), random.Random(seed)
        while not migrated.is_set():
            id, status = chance.randrange(20), chance.choice(["pending", "shipped", "cancelled"])
            await writer.execute(
                f"delete from orders where id = {id}"
                if chance.random() < 0.2
                else f"insert into orders (id, status, total)"
                f" values ({id}, '{status}', {chance.randrange(99)})"
                " on conflict (id) do update set status = excluded.status, total = excluded.total"
            )
            await asyncio.sleep(0.002)

    async def read(copy):
        while not migrated.is_set():
            try:
                assert await copy.recover() or copy is wide
            except (Unavailable, TokenExpired):  # A second migration met the recovery from the first.
                assert copy is wide or copy.token
            rounds.put_nowait(None)

    await narrow.pull()
    async with asyncio.TaskGroup() as group:
        for work in (write(1), write(2), read(narrow), read(wide)):
            group.create_task(work)
        for migration in [
            "alter table orders add note text default 'none'",
            "alter table orders rename customer to client",
            "alter table orders alter total type numeric using total + 1",
            "truncate orders",
            "vacuum full orders",
            "alter table orders disable trigger user; update orders set total = 0;"
            " alter table orders enable trigger user",
            "alter table orders drop note",
            "alter table orders rename placed_at to made_at",
        ]:
            await sql.execute(migration)
            rounds = asyncio.Queue()
            for _ in range(3):
                await rounds.get()
        migrated.set()

    await narrow.pull(), await wide.recover()
    assert await equal(wide, sql)
    assert narrow.rows("id", "status") == await selected(
        sql, "select id::text, status from orders where status <> 'cancelled'"
    )
    assert (await verify(database, *await tracked_tables(database))).entities == 0
