"""Orders with their customer and lines: the first read, catching up, live lists and waiting tenants."""

import asyncio
import re

from benchmarks.figures import medians, milliseconds, per_second, report, row, timed
from benchmarks.stage import ROWS, UNCOMPRESSED, fetch, output_of, read_on
from benchmarks.streaming_memory import megabytes
from tests.support.queries import recorded_queries
from tests.support.server import serving, serving_process
from tests.support.wire import until
from wakeline.admin import track
from wakeline.changelog import Changelog
from wakeline.database import Database
from wakeline.embedded import find_binaries

SIZES = {"big": 10 * ROWS, "normal": ROWS}
TABLES = ("customers", "orders", "lines")
ORDERS_A_TENANT, ORDERS_A_CUSTOMER, LINES_AN_ORDER = 100, 20, 5

_TABLES = """
    create schema {size};
    create table {size}.customers (id integer primary key, name text not null, rep integer not null);
    create table {size}.orders (
        id integer primary key, customer_id integer not null, total integer not null,
        placed_at timestamptz not null
    );
    create table {size}.lines (
        order_id integer, n integer, product text not null, quantity integer not null,
        primary key (order_id, n)
    );
    insert into {size}.customers
    select n, 'customer ' || n, n % {tenants} from generate_series(1, {customers}) n;
    insert into {size}.orders
    select n, 1 + n % {customers}, n % 90000, timestamptz '2026-01-01' + n * interval '1.000001 seconds'
    from generate_series(1, {orders}) n;
    insert into {size}.lines
    select id, n, 'product ' || (id * n) % 1000, n
    from generate_series(1, {orders}) id, generate_series(1, {lines}) n;
    create index on {size}.customers (rep);
    create index on {size}.orders (customer_id);
    create index on {size}.orders (placed_at, id);
"""
_COMPONENTS = """
  {size}-customers: {{ entity: {{ table: {size}.customers }} }}
  {size}-lines: {{ entity: {{ table: {size}.lines }} }}
  {size}:
    entity:
      table: {size}.orders
      created: placed_at
      relations:
        customer: {{ one: {size}-customers, by: {{ customer_id: id }} }}
        lines: {{ many: {size}-lines, by: {{ id: order_id }} }}
    exposition:
      /feed: {{ anonymous: true, GET: {{ {feed} }} }}
      /of/:rep: {{ anonymous: true, GET: {{ {feed}, "map:segments": {{ customer.rep: rep }} }} }}
"""
_FEED = (
    'endpoint: stream, "io:output": [id, VERSION, total, placed_at, customer.name, lines.product, '
    "lines.quantity], query: { limit: { value: 1000 } }"
)
MANIFEST = "components:" + "".join(_COMPONENTS.format(size=size, feed=_FEED) for size in SIZES)
_NESTED = """
    select row_to_json(t) from (
        select o.id, o.total, o.placed_at,
            (select row_to_json(c) from (
                select name from normal.customers where id = o.customer_id
            ) c) customer,
            (select json_agg(l) from (
                select product, quantity from normal.lines where order_id = o.id order by n
            ) l) lines
        from normal.orders o
    ) t
"""


async def run(stage):
    for size, orders in SIZES.items():
        await create(stage, size, orders)
    async with serving_process(stage.folder, MANIFEST, stage.url) as server:
        server.http.headers.update(UNCOMPRESSED)
        await first_read(stage, server)
        await live_list(stage, server)
        await catching_up(stage, server)
    await waiting_tenants(stage)
    await moving_a_parent(stage)


async def create(stage, size, orders):
    counts = {"tenants": orders // ORDERS_A_TENANT, "customers": orders // ORDERS_A_CUSTOMER}
    await stage.sql.execute(_TABLES.format(size=size, orders=orders, lines=LINES_AN_ORDER, **counts))
    async with Database(stage.url) as database:
        for table in TABLES:
            await track(database, f"{size}.{table}")
    await stage.rest()


async def write(stage, size, statement):
    """Seals it too, so that no measurement does."""
    await stage.sql.execute(statement.format(size=size))
    async with Database(stage.url) as database, Changelog(database) as changelog:
        await changelog.cut([f"{size}.{table}" for table in TABLES], patient=True)


async def first_read(stage, server):
    async def ours():
        assert (await read_on(server, "/normal/feed"))[0] == ROWS

    async def rate():
        return ROWS / await timed(ours())

    async def copy_rate():
        commands = "-c", "set jit = off", "-c", r"\timing", "-c", f"copy ({_NESTED}) to stdout"
        output = await output_of(find_binaries() / "psql", "-X", stage.url, "-o", "/dev/null", *commands)
        return ROWS / float(re.search(r"Time: ([\d.]+) ms", output)[1]) * 1000

    rates = await medians(5, rate, copy_rate)
    report("First read of orders with customer and lines", rates[0], "COPY", rates[1], per_second)


async def live_list(stage, server):
    """One order comes in, one is pushed out, and a line of a third changes."""
    query, tokens = {"top": 50, "sort": "CREATED:desc", "count": "true"}, {}
    for size, orders in SIZES.items():
        _, tokens[size] = await fetch(server, f"/{size}/feed", **query)
        await write(stage, size, "insert into {size}.orders values (0, 1, 0, '2030-01-01')")
        await write(
            stage, size, f"update {{size}}.lines set quantity = 0 where (order_id, n) = ({orders}, 1)"
        )

    async def refresh(size):
        assert (await fetch(server, f"/{size}/feed", tokens[size], **query))[0] == 4

    big, normal = await medians(101, *(lambda size=size: timed(refresh(size)) for size in SIZES))
    report("Refreshing a `top=50`, at 10 times the rows", big, "the usual size", normal, milliseconds)


async def catching_up(stage, server):
    tokens = {}
    for size in SIZES:
        _, tokens[size] = await read_on(server, f"/{size}/of/7")
        await write(stage, size, "update {size}.lines set quantity = quantity + 1 where n = 1")
    await stage.rest()

    async def catch_up(size):
        assert (await fetch(server, f"/{size}/of/7", tokens[size]))[0] == ORDERS_A_TENANT

    big, normal = await medians(51, *(lambda size=size: timed(catch_up(size)) for size in SIZES))
    work = "One tenant's catch-up with relations, at 10 times the others' rows and changes"
    report(work, big, "the usual size", normal, milliseconds)


async def waiting_tenants(stage):
    """The server runs in this process, where its queries can be counted."""
    paths = [f"/normal/of/{rep}" for rep in range(ROWS // ORDERS_A_TENANT)]
    async with serving(stage.folder, MANIFEST, stage.url) as server:
        tokens = [(await fetch(server, path, stop="", limit=1))[1] for path in paths]
        polls = [
            asyncio.create_task(fetch(server, *each, wait=60)) for each in zip(paths, tokens, strict=True)
        ]
        changelog = server.service.runtime.changelog
        await until(lambda: changelog.waiting == len(polls))
        with recorded_queries() as idle:
            await asyncio.sleep(1.5)
        await stage.sql.execute(
            "update normal.lines set quantity = quantity + 1 where (order_id, n) = (7, 1)"
        )
        with recorded_queries() as queries:
            (answered,), _ = await asyncio.wait(polls, return_when=asyncio.FIRST_COMPLETED)
            await until(lambda: changelog.waiting == len(polls) - 1)
        assert answered.result()[0] == 1
        for poll in polls:
            poll.cancel()
    watching = max({text for text, _ in idle}, key=[text for text, _ in idle].count)
    caused = sum(text != watching for text, _ in queries)
    work = f"One commit to a line, with {len(paths):,} tenants waiting"
    row(work, f"{caused} queries", f"the watch, which goes on anyway: {len(queries) - caused} more", "")


async def moving_a_parent(stage):
    seconds, growth = {}, {}
    for size, orders in SIZES.items():
        children = orders // 10
        await write(stage, size, "insert into {size}.customers values (0, 'large', -1)")
        await write(
            stage, size, f"update {{size}}.orders set customer_id = 0 where id between 1 and {children}"
        )
        await stage.rest()
        async with serving_process(stage.folder, MANIFEST, stage.url) as server:
            await fetch(server, f"/{size}/feed")
            _, token = await read_on(server, f"/{size}/of/-2")
            await write(stage, size, "update {size}.customers set rep = -2 where id = 0")
            idle = megabytes(server.process.pid, "VmRSS")

            async def move(size=size, token=token, server=server, children=children):
                assert (await read_on(server, f"/{size}/of/-2", token))[0] == children

            (seconds[size],) = await medians(3, lambda move=move: timed(move()))
            growth[size] = megabytes(server.process.pid, "VmHWM") - idle
    work, against = f"Moving in a parent with {ROWS:,} children", f"with {ROWS // 10:,}"
    report(work, seconds["big"], against, seconds["normal"], milliseconds)
    row(
        "Memory through that",
        f"{growth['big']:.1f} MB more",
        f"{against}: {growth['normal']:.1f} MB more",
        "",
    )
