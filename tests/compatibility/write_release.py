"""Writes into a new folder what the users of this release store: a database, tokens, copies and replicas.

Run it once for each new format, on the oldest supported Postgres, whose dump every newer one reads.
"""

import asyncio
import gzip
import json
import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import asyncpg

from tests.compatibility import write_midway
from tests.support.chromium import page_at
from tests.support.database import create_database, drop_database
from tests.support.postgres import any_postgres, run_tool
from tests.support.server import serving
from tests.support.wire import multipart
from wakeline.admin import migrate, track
from wakeline.client import Client, SqliteCopy
from wakeline.database import Database

MANIFEST = """\
components:
  orders:
    entity:
      table: orders
      created: placed_at
      relations: { lines: { many: lines, by: { id: order_id } } }
    exposition:
      /:
        anonymous: true
        /feed:
          GET:
            endpoint: stream
            io:output: true
            query: { criteria: "status!=cancelled;", limit: { value: 4, range: [1, 100] } }
        /with-lines:
          GET:
            endpoint: stream
            io:output: [id, VERSION, total, lines.count]
            query: { limit: { value: 4 } }
        /of/:customer: { GET: { endpoint: stream, io:output: [id, total, VERSION] } }
        /:id/history: { GET: { endpoint: history, io:output: [id, status, VERSION] } }
  lines:
    entity: { table: lines }
    exposition:
      /feed: { anonymous: true, GET: { endpoint: stream, io:output: true, query: { limit: { value: 4 } } } }
  notes:
    entity: { table: notes }
    exposition:
      /:
        anonymous: true
        GET: { endpoint: stream, io:output: true }
        POST: { endpoint: create, io:input: [text], io:output: true }
        /:id: { PATCH: { endpoint: update, io:input: [text], io:output: true } }
"""
TABLES = """
    create type status as enum ('pending', 'approved', 'cancelled');
    create table orders (
        id integer primary key, customer text, status status, total numeric, placed_at timestamptz, note text
    );
    create table lines (order_id integer, product text, count bigint, primary key (order_id, product));
    insert into orders select n, 'customer ' || n % 2, 'pending', n * 1.50,
        timestamptz '2026-01-01Z' + n * interval '1.000001 s', 'excluded' from generate_series(1, 10) n;
    insert into lines select n, 'tea_é~' || n, n from generate_series(1, 10) n;
    create table notes (id serial primary key, text text);
    insert into notes (text) values ('synced')
"""
SEALED = """
    set wakeline.actor = 'a clerk';
    update orders set status = 'cancelled' where id = 9; delete from lines where order_id = 2
"""
UNSEALED = "update orders set total = 99 where id = 1; delete from orders where id = 3"
READERS = [
    ("/orders/feed", 4),
    ("/orders/feed", 1),
    ("/orders/feed?sort=CREATED:desc", 1),
    ("/orders/feed?sort=id:desc&criteria=total=gt=3;customer=in=('customer 1',x)", 3),
    ("/orders/of/customer 1", 2),
    ("/lines/feed", 1),
    ("/orders/with-lines", 2),
    ("/orders/with-lines", 4),
    ("/orders/feed?sort=total:desc&top=3&count=true", 1),
]
"""Each one's URL, and how many replies it has had."""
OPEN_BROWSER_FEED = """async () => {
    const { Client, IndexedDbCopy } = await import("/_wakeline/client/index.js");
    window.feed = new Client("/").feed("/orders/feed", { copy: new IndexedDbCopy("orders") });
}"""
OPEN_BROWSER_REPLICA = """async () => {
    const { Client, IndexedDbCopy } = await import("/_wakeline/client/index.js");
    const feeds = { orders: "/orders/with-lines", notes: "/notes" };
    const writes = { notes: "/notes/" };
    window.replica = new Client("/").replica(new IndexedDbCopy("replica"), feeds, { writes });
}"""
QUEUE_IN_BROWSER = """async () => {
    await replica.sync();
    await replica.write((write) => write.update("notes", 1, { text: "refused" }, { expect: { text: "" } }));
    await replica.sync();
    let id;
    await replica.write((write) => { id = write.create("notes", { text: "queued" }); });
    await replica.write((write) => write.update("notes", id, { text: "queued twice" }));
}"""
"""As `queue_in_python`: a write that was refused, a new row, and a write that needs that row's id."""


def open_replica(client, file):
    return client.replica(
        file, {"orders": "/orders/with-lines", "notes": "/notes"}, writes={"notes": "/notes/"}
    )


async def queue_in_python(replica):
    await replica.sync()
    with replica.write() as write:
        write.update("notes", "1", {"text": "refused"}, expect={"text": "other"})
    await replica.sync()
    with replica.write() as write:
        id = write.create("notes", {"text": "queued"})
    with replica.write() as write:
        write.update("notes", id, {"text": "queued twice"})


async def parts_of(server, url, token):
    reply = await server.http.get(url, params={"token": token} if token else {})
    assert reply.status == 200, (url, await reply.text())
    parts = await multipart(reply)
    assert parts[0] == "ACK" and parts[-1] == "FIN"
    return parts[1:-2], parts[-2]["token"]


async def read_on(server, url, entries, token, replies=10):
    """Applies the replies to `entries`. Returns how many parts they had, and the last token."""
    count = 0
    for _ in range(replies):
        parts, token = await parts_of(server, url, token)
        count += len(parts)
        for part in parts:
            if "entry" in part:
                entries[part["entry"]["id"]] = part["entry"]
            elif "removed" in part:
                entries.pop(part["removed"], None)
    return count, token


async def stored_by_clients(server, folder, scratch):
    readers = []
    for url, replies in READERS:
        entries = {}
        _, token = await read_on(server, url, entries, None, replies)
        readers.append({"url": url, "token": token, "entries": entries})
    (folder / "readers.json").write_text("[\n" + ",\n".join(map(json.dumps, readers)) + "\n]\n")
    async with Client(server.url) as client:
        with SqliteCopy(scratch / "copy.db") as copy:
            await client.feed("/orders/feed", copy=copy).sync()
        with open_replica(client, folder / "replica.sqlite") as replica:
            await queue_in_python(replica)
    with closing(sqlite3.connect(scratch / "copy.db")) as file:
        file.execute("update bookmark set source = replace(source, ?, 'SERVICE')", [server.url])
        file.commit()
        file.execute("vacuum into ?", [str(folder / "copy.sqlite")])


async def stored_by_a_browser(server, folder):
    async with page_at(f"{server.url}/health") as page:
        await page.evaluate(OPEN_BROWSER_FEED)
        await page.evaluate("feed.sync()")
        await page.evaluate(OPEN_BROWSER_REPLICA)
        await page.evaluate(QUEUE_IN_BROWSER)
        stored = json.dumps(await page.context.storage_state(indexed_db=True))
    (folder / "indexeddb.json").write_text(stored.replace(server.url, "SERVICE") + "\n")


async def write(folder, url, scratch):
    await migrate(url)
    sql = await asyncpg.connect(url)
    await sql.execute(TABLES)
    async with Database(url) as database:
        await track(database, "orders", retention="forever", exclude=["note"])
        for table in ("lines", "notes"):
            await track(database, table, retention="forever")
    async with serving(scratch, MANIFEST, url) as server:
        await stored_by_clients(server, folder, scratch)
        await stored_by_a_browser(server, folder)
        await sql.execute(SEALED)
        await parts_of(server, "/orders/feed", None)
    await sql.execute(UNSEALED)
    await sql.close()


def main(folder):
    parts = (folder, write, MANIFEST), (folder / "midway", write_midway.write, write_midway.MANIFEST)
    with any_postgres() as postgres_url:
        for target, writer, manifest in parts:
            target.mkdir()
            url = create_database(postgres_url)
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    asyncio.run(writer(target, url, Path(scratch)))
                dump = re.sub(r"(?m)^\\(un)?restrict .*$", "", run_tool("pg_dump", "--no-owner", url))
            finally:
                drop_database(postgres_url, url)
            (target / "database.sql.gz").write_bytes(gzip.compress(dump.encode(), mtime=0))
            (target / "wakeline.yaml").write_text(manifest)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
