"""A back office's screen: orders by the sum of their lines, page 200 of that, and totals by status."""

import asyncio
import re
from itertools import count
from statistics import median

from benchmarks.figures import medians, milliseconds, report, row, timed
from benchmarks.relations import SIZES, TABLES, create
from benchmarks.stage import UNCOMPRESSED, fetch, output_of
from benchmarks.streaming_memory import megabytes
from tests.support.queries import recorded_queries
from tests.support.server import serving, serving_process
from tests.support.wire import until
from wakeline.changelog import Changelog
from wakeline.database import Database
from wakeline.embedded import find_binaries

_COMPONENTS = """
  {size}-customers: {{ entity: {{ table: {size}.customers }} }}
  {size}-lines: {{ entity: {{ table: {size}.lines }} }}
  {size}:
    entity:
      table: {size}.orders
      relations:
        customer: {{ one: {size}-customers, by: {{ customer_id: id }} }}
        lines: {{ many: {size}-lines, by: {{ id: order_id }} }}
      computed: {{ pieces: {{ sum: lines.quantity }}, status: total % 5, buyer: {{ from: customer.name }} }}
    exposition:
      /buyers:
        anonymous: true
        GET: {{ endpoint: stream, "io:output": [id, VERSION, buyer], query: {{ search: [id, buyer] }} }}
      /list: {{ anonymous: true, GET: {{ endpoint: stream, "io:output": [id, VERSION, placed_at, pieces] }} }}
      /totals:
        anonymous: true
        GET:
          endpoint: totals
          query:
            group: [status]
            totals: {{ orders: count, pieces: {{ sum: pieces }} }}
            selectors: [id]
"""
MANIFEST = "components:" + "".join(_COMPONENTS.format(size=size) for size in SIZES)
_PIECES = "(select coalesce(sum(quantity), 0) from {size}.lines where order_id = o.id)"
_LIST = (
    f"select id, placed_at, {_PIECES} pieces from {{size}}.orders o order by pieces desc, id desc limit 50"
)
_ORDERS_TO_GROW = count(1)
_TOP = {"top": 50, "sort": "pieces:desc"}
SCREENS = {
    "a `top=50` by a rollup": ("list", _TOP, _LIST),
    "page 200 of that list": ("list", _TOP | {"offset": 199 * 50}, f"{_LIST} offset {199 * 50}"),
    "totals by status": (
        "totals",
        {},
        f"select total % 5, count(*), sum({_PIECES}) from {{size}}.orders o group by 1",
    ),
}
_BUYERS = "from {size}.orders o left join {size}.customers c on c.id = o.customer_id"
_WORDS = " and ".join(f"(o.id::text ilike '%{word}%' or c.name ilike '%{word}%')" for word in ("12", "mer"))
LOOKUPS = {
    "a `top=50` by a lookup": (
        "buyers",
        {"top": 50, "sort": "buyer"},
        f"select o.id, c.name {_BUYERS} order by c.name nulls first, o.id limit 50",
    ),
    "a search for two words, with its count": (
        "buyers",
        {"top": 50, "search": "12 mer", "count": "true"},
        f"select o.id, c.name, count(*) over () {_BUYERS} where {_WORDS} order by o.id limit 50",
    ),
}


async def run(stage):
    for size, orders in SIZES.items():
        await create(stage, size, orders)
    async with serving_process(stage.folder, MANIFEST, stage.url, max_query_seconds=120) as server:
        server.http.headers.update(UNCOMPRESSED)
        for name, screen in SCREENS.items():
            await first_read(stage, server, name, *screen)
            await refresh(stage, server, name, *screen)
        for name, screen in LOOKUPS.items():
            await first_read(stage, server, name, *screen)
    await last_page(stage)
    for name in "a `top=50` by a rollup", "totals by status":
        await waiting_clients(stage, name, *SCREENS[name])


async def select_seconds(stage, select):
    """By psql's own clock."""
    commands = "-c", "set jit = off", "-c", r"\timing", "-c", select.format(size="normal")
    output = await output_of(find_binaries() / "psql", "-X", stage.url, "-o", "/dev/null", *commands)
    return float(re.search(r"Time: ([\d.]+) ms", output)[1]) / 1000


async def first_read(stage, server, name, path, query, select):
    """Each round has criteria of its own, which every order matches, so that nothing is cached."""
    rounds = count(1)

    def read():
        return timed(fetch(server, f"/normal/{path}", criteria=f"id>-{next(rounds)}", **query))

    ours, theirs = await medians(5, read, lambda: select_seconds(stage, select))
    report(f"The first read of {name}", ours, "its SELECT in psql", theirs, milliseconds)


async def refresh(stage, server, name, path, query, select):
    """Each time, a line of another order grows, which makes that order the first."""
    tokens = {size: (await fetch(server, f"/{size}/{path}", **query))[1] for size in SIZES}

    async def refreshed(size):
        await grow_a_line(stage, size)
        await changelog.cut([f"{size}.{table}" for table in TABLES], patient=True)
        request = asyncio.ensure_future(fetch(server, f"/{size}/{path}", tokens[size], **query))
        seconds = await timed(request)
        parts, tokens[size] = request.result()
        assert parts
        return seconds

    async with Database(stage.url) as database, Changelog(database) as changelog:
        big, normal = await medians(41, *(lambda size=size: refreshed(size) for size in SIZES))
    polled = median([await select_seconds(stage, select) for _ in range(5)])
    report(f"Refreshing {name}, at 10 times the rows", big, "the usual size", normal, milliseconds)
    work, against = f"Refreshing {name}", f"its SELECT again: {milliseconds(polled)}"
    row(work, milliseconds(normal), against, f"{polled / normal:.1f} times as fast")


async def grow_a_line(stage, size):
    number = next(_ORDERS_TO_GROW)
    await stage.sql.execute(
        f"update {size}.lines set quantity = {100 + number} where (order_id, n) = ({number}, 1)"
    )


async def last_page(stage):
    growth = {}
    for size, orders in SIZES.items():
        async with serving_process(stage.folder, MANIFEST, stage.url, max_query_seconds=120) as server:
            await fetch(server, f"/{size}/list", **_TOP)
            idle = megabytes(server.process.pid, "VmRSS")
            assert (await fetch(server, f"/{size}/list", offset=orders - 50, **_TOP))[0] == 51
            growth[size] = megabytes(server.process.pid, "VmHWM") - idle
    usual = f"the usual size: {growth['normal']:.1f} MB more"
    row("Memory through the last page, at 10 times the rows", f"{growth['big']:.1f} MB more", usual, "")


async def waiting_clients(stage, name, path, query, _):
    """The server runs in this process, where its queries can be counted."""
    async with serving(stage.folder, MANIFEST, stage.url) as server:
        _, token = await fetch(server, f"/normal/{path}", **query)
        polls = [
            asyncio.create_task(fetch(server, f"/normal/{path}", token, wait=60, **query))
            for _ in range(1000)
        ]
        await until(lambda: server.service.runtime.changelog.waiting == len(polls))
        with recorded_queries() as idle:
            await asyncio.sleep(1.5)
        await grow_a_line(stage, "normal")
        with recorded_queries() as queries:
            assert all(parts for parts, _ in await asyncio.gather(*polls))
    watching = max({text for text, _ in idle}, key=[text for text, _ in idle].count)
    caused = sum(text != watching for text, _ in queries)
    work = f"One commit, with {len(polls):,} clients waiting on {name}"
    row(work, f"{caused} queries", f"the watch, which goes on anyway: {len(queries) - caused} more", "")
