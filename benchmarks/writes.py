"""What tracking costs a writer."""

import re
from itertools import count
from statistics import median

from benchmarks.figures import medians, milliseconds, per_second, report, row, timed
from benchmarks.stage import ROWS, fetch, insert_orders, output_of
from wakeline.admin import track
from wakeline.changelog import Changelog
from wakeline.database import Database
from wakeline.embedded import find_binaries


async def run(stage):
    await stage.create("written", ROWS)
    await stage.create("untracked", ROWS, tracked=False)
    firsts = count(ROWS + 1, ROWS)
    async with stage.serve("written", by_customer=False) as server:
        await single_rows(stage, server, "Single-row writes, 16 writers, while the server seals")
        own, untracked = await bulk(stage, server, "A 100,000-row insert, until it can be synced", firsts)
        report("Its own transaction", own, "untracked", untracked, milliseconds)
    async with stage.serve("written") as server:
        await fetch(server, "/written/of/nobody")  # The first request for a feed makes its index.
        await bulk(stage, server, "The same, with changes indexed by customer", firsts)
    await wide_rows(stage)


async def single_rows(stage, server, work):
    def rate_on(table):
        script = stage.folder / f"{table}.sql"
        script.write_text(
            f"\\set id random(1, {ROWS})\nupdate {table} set total = total + 1 where id = :id;\n"
        )

        async def measure():
            await fetch(server, "/written/feed")  # What is left to seal would slow the next round.
            options = ("--no-vacuum", "--protocol=prepared", "--client=16", "--time=6", "--file", script)
            return float(
                re.search(
                    r"tps = ([\d.]+)", await output_of(find_binaries() / "pgbench", *options, stage.url)
                )[1]
            )

        return measure

    ours, limit = await medians(5, rate_on("written"), rate_on("untracked"))
    report(work, ours, "untracked", limit, per_second)


async def bulk(stage, server, work, firsts):
    async def until_synced(token):
        own.append(await timed(stage.sql.execute(insert_orders("written", ROWS, next(firsts)))))
        assert (await fetch(server, "/written/feed", token, limit=1))[0] == 1

    async def tracked():
        _, token = await fetch(server, "/written/feed", stop="")
        await stage.rest()
        return await timed(until_synced(token))

    async def untracked():
        await stage.rest()
        return await timed(stage.sql.execute(insert_orders("untracked", ROWS, next(firsts))))

    own = []
    ours, limit = await medians(5, tracked, untracked)
    report(work, ours, "untracked", limit, milliseconds)
    return median(own), limit


async def wide_rows(stage):
    """The inbox's share is given back by a vacuum, and the changelog's stays until it is pruned."""
    rows, width = 2000, 10_240
    await stage.sql.execute(
        f"""
        create table wide (id integer primary key, n integer, doc text);
        insert into wide select id, 0, string_agg(md5((id * 1000 + part)::text), '')
        from generate_series(1, {rows}) id, generate_series(1, {width // 32}) part group by id
        """
    )
    async with Database(stage.url) as database:
        await track(database, "wide")
    await stage.sql.execute("update wide set n = 1")
    of_wide = "where table_id = wakeline.tracked_id('wide')"
    inbox = await stage.sql.fetchval(
        f"select avg(pg_column_size(before) + pg_column_size(after)) from wakeline.inbox {of_wide}"
    )
    async with Database(stage.url) as database, Changelog(database) as changelog:
        await changelog.cut(["wide"], patient=True)
    changes = await stage.sql.fetchval(
        f"select avg(pg_column_size(image)) from wakeline.changes {of_wide} and version = 2"
    )
    disk = f"{inbox / 1000:.1f} kB in the inbox, {changes / 1000:.1f} kB kept"
    row("Disk for a small update of a wide row", disk, "the row: 10.2 kB", f"{(inbox + changes) / width:.2f}")
