"""Related and computed properties on several workers, through PgBouncer and from a standby."""

import asyncio
import random
from contextlib import AsyncExitStack

from tests.relations.computed import WithComputedColumns, with_computed
from tests.relations.trade import TABLES, RelatedCopy, install_trade, related_feed, select_entities, sent
from tests.scale.test_standby import Standby
from wakeline.admin import migrate
from wakeline.changelog import Changelog
from wakeline.database import Database

OUTPUT = ["id", "total", "buyer.name", "lines.quantity", "lines.item.name", "line_count", "lines.label"]


async def test_any_worker_goes_on_from_any_token_and_no_entry_is_torn(database_url, pgbouncer, sql, connect):
    """G12"""
    chance, url, stopped = random.Random(0), pgbouncer(database_url), asyncio.Event()

    async def write(connection, order):
        while not stopped.is_set():
            await connection.execute(f"""
                update lines set quantity = quantity + 1 where (order_id, n) = ({order}, 1);
                update orders set total = total + 1 where id = {order}
            """)
            await asyncio.sleep(0.003)

    async def read(copy):
        for _ in range(15):
            copy.feed = chance.choice(feeds)
            for entry in (part["entry"] for part in await copy.poll() if "entry" in part):
                assert entry["total"] == sum(line["quantity"] for line in entry["lines"])

    async with AsyncExitStack() as workers:
        databases = [await workers.enter_async_context(Database(url)) for _ in range(2)]
        feeds = [
            related_feed(await workers.enter_async_context(Changelog(each)), OUTPUT, entities=with_computed())
            for each in databases
        ]
        copies = [RelatedCopy(feeds[0], **query) for query in ({"limit": 1}, {"limit": 3}, {"top": 20})]
        writing = asyncio.gather(*[write(await connect(), order) for order in (1, 3)])
        try:
            await asyncio.gather(*map(read, copies))
        finally:
            stopped.set()
            await writing
        for copy in copies:
            await copy.pull()
            assert copy.entries == await select_entities(WithComputedColumns(sql), "orders", OUTPUT)


async def test_a_standby_answers_once_it_has_the_cut_and_else_the_primary_does(clusters, connect):
    primary = clusters.new()
    await migrate(primary.url)
    await install_trade(primary.url)
    replica = clusters.backup(primary, standby=True)
    replica.start()
    sql = await connect(primary.url)
    standby = Standby(replica.url, sql, await connect(replica.url))

    async with Database(primary.url, standby_url=replica.url) as database, Changelog(database) as changelog:
        feed = related_feed(changelog, OUTPUT, entities=with_computed())
        copies = RelatedCopy(feed), RelatedCopy(feed, top=3)
        for copy in copies:
            await copy.pull()
        await standby.pause()
        await sql.execute("update products set name = 'pot' where id = 1")
        assert [sent(await copy.pull()) for copy in copies] == [["1", "3"]] * 2

        await sql.execute("update lines set quantity = 7 where order_id = 2")
        cut = await changelog.cut(TABLES)
        await sql.execute("delete from lines where order_id = 2")  # The standby has this too, unsealed.
        async with standby.alone():
            for copy in copies:
                assert sent(await copy.poll(cut)) == ["2"]
                assert copy.entries["2"]["lines"] == [
                    {"quantity": 7, "item": {"name": "mug"}, "label": "mug x7"}
                ]
