"""What migrations cost a feed that they do not concern, and a writer."""

import asyncio
import time
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from statistics import median

import asyncpg

from benchmarks.figures import medians, milliseconds, report, row, timed
from benchmarks.stage import ROWS, fetch
from tests.support.server import serving_process

_MANIFEST = """
    components:
      orders:
        entity: {{ table: {} }}
        exposition:
          /feed:
            anonymous: true
            GET:
              endpoint: stream
              io:output: [id, total, VERSION]
              query: {{ limit: {{ value: 1000, range: [1, 1000] }} }}
"""
_LIGHT = ("add c{n} integer default 7", "rename c{n} to d{n}", "drop d{n}")
_REWRITES = {
    "after VACUUM FULL": "vacuum full {table}",
    "after CLUSTER": "cluster {table} using {table}_pkey",
    "when a column that it does not use gets another type": "alter table {table} alter placed_at type {type}",
}
_BACKFILLS = {
    "A feed's pause after a backfill of 200,000 rows": "update {table} set total = total + 1",
    "The same, in the transaction that adds the column": (
        "alter table {table} add {name} integer; update {table} set {name} = total"
    ),
}
_SETTLED = "select wakeline.is_settled(t) from wakeline.tables t where table_name = $1"


async def run(stage):
    pauses, rewrites = [], []
    for rows in (ROWS, 10 * ROWS):
        table = f"migrated_{rows}"
        await stage.create(table, rows)
        async with (
            serving_process(stage.folder, _MANIFEST.format(table), stage.url) as server,
            _writing(stage, table) as waits,
        ):
            pauses.append(await _pause(stage, server, table))
            if rows > ROWS:
                compared = await timed(_comparison(stage, table))
                slowest = max(waits)  # A rewrite stops writers by itself.
            rewrites.append({name: await _rewrite(stage, server, table, name) for name in _REWRITES})
        await stage.sql.execute("select wakeline.untrack($1)", table)
        await stage.sql.execute(f"drop table {table}")
    work = "A feed's pause when a column is added, renamed or dropped, at 1,000,000 rows"
    report(work, pauses[1], "at 100,000", pauses[0], milliseconds)
    row("Its pause for a comparison of those rows", milliseconds(compared), "", "")
    row("The slowest write meanwhile, with a migration every second", milliseconds(slowest), "", "")
    for name in _REWRITES:
        work = f"A feed's pause {name}, at 1,000,000 rows"
        report(work, rewrites[1][name], "at 100,000", rewrites[0][name], milliseconds)
    await _backfill(stage)


async def _pause(stage, server, table):
    """The median for the slowest of the three."""
    _, token = await fetch(server, "/orders/feed", stop="")
    times = {migration: [] for migration in _LIGHT}
    for n in range(3):
        for migration in _LIGHT:
            await stage.sql.execute(f"alter table {table} {migration.format(n=n)}")
            began = time.perf_counter()
            _, token = await fetch(server, "/orders/feed", token)
            times[migration].append(time.perf_counter() - began)
        while await stage.sql.fetchval("select bool_or(retired <> '{}') from wakeline.tables"):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    return max(map(median, times.values()))


async def _rewrite(stage, server, table, name):
    """The median of three."""
    _, token = await fetch(server, "/orders/feed", stop="")
    times = []
    for type in ("timestamp(3)", "timestamptz(1)", "timestamp(0)"):
        await stage.sql.execute(_REWRITES[name].format(table=table, type=type))
        times.append(await timed(fetch(server, "/orders/feed", token, limit=1)))
        while not await stage.sql.fetchval(_SETTLED, table):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    return median(times)


async def _backfill(stage):
    await stage.create("filled", 2 * ROWS)
    await stage.create("untracked", 2 * ROWS, tracked=False)
    names = (f"c{n}" for n in count())

    async with serving_process(stage.folder, _MANIFEST.format("filled"), stage.url) as server:

        async def pause(statement):
            _, token = await fetch(server, "/orders/feed", stop="")
            await stage.rest()
            await stage.sql.execute(statement.format(table="filled", name=next(names)))
            return await timed(fetch(server, "/orders/feed", token, limit=1))

        async def untracked(statement):
            await stage.rest()
            return await timed(stage.sql.execute(statement.format(table="untracked", name=next(names))))

        for work, statement in _BACKFILLS.items():
            ours, limit = await medians(3, partial(pause, statement), partial(untracked, statement))
            report(work, ours, "the backfill, untracked", limit, milliseconds)


async def _comparison(stage, table):
    await stage.sql.execute(f"alter table {table} disable trigger user; select wakeline.track('{table}')")
    while not await stage.sql.fetchval(_SETTLED, table):
        await stage.sql.execute(f"alter table {table} alter status set default 'pending'")
        await asyncio.sleep(1)


@asynccontextmanager
async def _writing(stage, table):
    """How long each of 100 writes a second took."""
    waits, writer = [], await asyncpg.connect(stage.url)

    async def write():
        while True:
            update = f"update {table} set total = total + 1 where id = $1"
            waits.append(await timed(writer.execute(update, 1 + len(waits) % 1000)))
            await asyncio.sleep(0.01)

    task = asyncio.create_task(write())
    try:
        yield waits
    finally:
        task.cancel()
        await asyncio.wait((task,))
        writer.terminate()
