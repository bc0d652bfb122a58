"""Exporting a feed as a CSV sheet."""

import re

from benchmarks import relations
from benchmarks.figures import medians, per_second, report, row, timed
from benchmarks.stage import UNCOMPRESSED, output_of
from benchmarks.streaming_memory import megabytes
from tests.support.server import serving_process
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
      computed: {{ items: {{ sum: lines.quantity }} }}
    exposition:
      /:
        anonymous: true
        /plain: {{ GET: {{ endpoint: stream, io:output: [id, VERSION, customer_id, total, placed_at] }} }}
        /list: {{ GET: {{ endpoint: stream, io:output: [id, VERSION, customer.name, items, placed_at] }} }}
"""
MANIFEST = "components:" + "".join(_COMPONENTS.format(size=size) for size in relations.SIZES)
_EXPORTS = {
    "An export as CSV": ("plain", "select id, customer_id, total, placed_at from normal.orders order by id"),
    "The same with the customer and a rollup, sorted by that": (
        "list?sort=items:desc",
        """
        select o.id, c.name, (select sum(quantity) from normal.lines where order_id = o.id) items, o.placed_at
        from normal.orders o left join normal.customers c on c.id = o.customer_id
        order by items desc, o.id desc
        """,
    ),
}


async def run(stage):
    for size, orders in relations.SIZES.items():
        await relations.create(stage, size, orders)
    async with serving_process(stage.folder, MANIFEST, stage.url) as server:
        for work, (path, query) in _EXPORTS.items():
            await beside_copy(stage, server, work, path, query)
    await memory(stage)


async def export(server, size, path):
    async with server.http.get(f"/{size}/{path}", headers=UNCOMPRESSED | {"accept": "text/csv"}) as reply:
        lines = sum([chunk.count(b"\n") async for chunk in reply.content.iter_any()])
    assert lines == relations.SIZES[size] + 1


async def beside_copy(stage, server, work, path, query):
    rows = relations.SIZES["normal"]

    async def rate():
        return rows / await timed(export(server, "normal", path))

    async def copy_rate():
        commands = "-c", "set jit = off", "-c", r"\timing", "-c", f"copy ({query}) to stdout csv"
        output = await output_of(find_binaries() / "psql", "-X", stage.url, "-o", "/dev/null", *commands)
        return rows / float(re.search(r"Time: ([\d.]+) ms", output)[1]) * 1000

    ours, limit = await medians(5, rate, copy_rate)
    report(work, ours, "COPY", limit, per_second)


async def memory(stage):
    growth = {}
    for size in relations.SIZES:
        async with serving_process(stage.folder, MANIFEST, stage.url) as server:
            await server.http.get(f"/{size}/plain?top=1", headers={"accept": "text/csv"})
            idle = megabytes(server.process.pid, "VmRSS")
            await export(server, size, "plain")
            growth[size] = megabytes(server.process.pid, "VmHWM") - idle
    usual = f"the usual size: {growth['normal']:.1f} MB more"
    row("Memory through an export of 10 times the rows", f"{growth['big']:.1f} MB more", usual, "")
