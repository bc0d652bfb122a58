"""The JavaScript client with its replica in SQLite. It needs Node, and the packages of tests/native."""

import asyncio
from itertools import count
from pathlib import Path

from benchmarks.figures import medians, milliseconds, report
from benchmarks.stage import ROWS

SCRIPT = Path(__file__).with_suffix(".js")


async def run(stage, rows=ROWS):
    sizes = {"first": rows, "many": rows * 5, "few": rows // 2}
    for table, size in sizes.items():
        await stage.create(table, size)
    files = count()

    async with stage.serve(*sizes, by_customer=False) as server:

        async def start(work, table, file):
            command = "node", SCRIPT, work, server.url, table, stage.folder / f"{file}.db"
            pipe = asyncio.subprocess.PIPE
            return await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)

        async def once(work, table, file):
            """Seconds and bytes."""
            printed, _ = await (await start(work, table, file)).communicate(b"")
            return tuple(map(float, printed.split()))

        def figure(index, work, table, file=None):
            async def measure():
                return (await once(work, table, file or next(files)))[index]

            return measure

        ours, halves = await medians(5, figure(0, "sync", "first"), figure(0, "halves", "first"))
        work = f"A first sync of {rows:,} rows into SQLite, in Node"
        report(work, ours, "read into memory, then insert", halves, milliseconds)

        watching = {table: await start("watch", table, table) for table in ("many", "few")}

        def one_change_in(table):
            async def measure():
                await stage.sql.execute(f"update {table} set total = total + 1 where id = 1")
                watching[table].stdin.write(b"\n")
                seconds = float((await watching[table].stdout.readline()).split()[0])
                assert seconds > 0
                return seconds

            return measure

        try:
            for process in watching.values():
                assert await process.stdout.readline() == b"ready\n"
            ours, limit = await medians(51, *map(one_change_in, watching))
        finally:
            for process in watching.values():
                await process.communicate(b"")
        many, among_few = f"among {sizes['many']:,} rows", f"among {sizes['few']:,}"
        report(
            f"One change {many} in SQLite, from its reply to a watch", ours, among_few, limit, milliseconds
        )

        for index, (what, unit) in enumerate([("Time", milliseconds), ("Memory", _megabytes)]):
            ours, limit = await medians(11, *(figure(index, "open", table, table) for table in watching))
            report(f"{what} to open that file and find a row {many}", ours, among_few, limit, unit)


def _megabytes(size):
    return f"{size / 1e6:,.0f} MB"
