"""The part of `write_release` that writes what users store in the middle of things.

That is a token of each kind of feed in each phase, a database whose sealing was interrupted, replicas whose
outboxes hold a write in each state, and replicas that two users have queued writes in.
"""

import asyncio
import gzip
import json
import re
import sqlite3
import subprocess
from contextlib import asynccontextmanager, closing, suppress

import asyncpg
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.chromium import page_at
from tests.support.server import WAKELINE, bearer, environment, serving
from tests.support.wire import multipart
from wakeline.client import Client

MANIFEST = """\
components:
  members:
    entity: { table: members }
    exposition:
      /: { anonymous: true, GET: { endpoint: stream, io:output: true, query: { limit: { value: 3 } } } }
  customers:
    entity:
      table: customers
      relations:
        members: { many: members, by: { code: customer }, criteria: "active==true;login!=null" }
    exposition:
      /: { anonymous: true, GET: { endpoint: stream, io:output: true, query: { limit: { value: 3 } } } }
  items:
    entity: { table: items }
  events:
    entity: { table: events }
    exposition:
      /: { anonymous: true, GET: { endpoint: stream, io:output: true, query: { limit: { value: 500 } } } }
  sales:
    entity:
      table: sales
      created: placed_at
      updated: changed_on
      properties: { amount: total }
      relations:
        buyer: { one: customers, by: { customer: code } }
        items: { many: items, by: { id: sale_id }, criteria: count>0 }
      computed:
        doubled: amount * 2
        city: { from: buyer.city }
        pieces: { sum: items.count }
        item_count: { count: items }
        least: { min: items.count }
        most: { max: items.count }
        usual: { avg: items.count }
        worth: doubled * pieces
    exposition:
      /:
        anonymous: true
        GET:
          endpoint: stream
          io:output: [id, VERSION, CREATED, UPDATED, customer, status, amount, tags, remark, rep]
          query: { limit: { value: 3 } }
        /open:
          GET:
            endpoint: stream
            io:output: [id, VERSION, status]
            query:
              criteria: "(status=out=(cancelled,null),amount<=3);"
              sort: "CREATED:desc"
              limit: { value: 3 }
        /quiet:
          GET:
            endpoint: stream
            io:output: [id, status]
            query: { skip_unchanged: true, limit: { value: 3 } }
        /of/:name:
          GET:
            endpoint: stream
            map:segments: { customer: name }
            io:output: [id, VERSION, amount]
            query: { limit: { value: 3 } }
        /nested:
          GET:
            endpoint: stream
            io:output: [id, VERSION, amount, status, buyer.name, buyer.members.login, items.count]
            query: { criteria: "status!=cancelled;", limit: { value: 3 } }
        /computed:
          GET:
            endpoint: stream
            io:output: [id, VERSION, doubled, city, pieces, item_count, least, most, usual, worth]
            query: { search: [remark, buyer.name], limit: { value: 3 } }
        /doubled:
          GET: { endpoint: stream, io:output: [id, VERSION, doubled], query: { limit: { value: 3 } } }
        /searched:
          GET:
            endpoint: stream
            io:output: [id, VERSION, remark]
            query: { search: [remark, rep], limit: { value: 3 } }
        /by-status:
          GET:
            endpoint: totals
            query:
              group: [status, city]
              totals:
                { sales: count, revenue: { sum: worth }, largest: { max: amount }, mean: { avg: amount } }
              selectors: [amount]
              search: [remark]
        /in/:city:
          GET:
            endpoint: stream
            map:segments: { buyer.city: city }
            io:output: [id, VERSION, amount]
            query: { limit: { value: 3 } }
      /mine:
        auth:anyone: true
        GET:
          endpoint: stream
          map:claims: { rep: sub }
          io:output: [id, VERSION, amount]
          query: { limit: { value: 3 } }
        /total:
          GET:
            endpoint: totals
            map:claims: { rep: sub }
            query: { group: [], totals: { revenue: { sum: amount } } }
      /ours:
        auth:anyone: true
        GET:
          endpoint: stream
          map:claims: { buyer.members.login: sub }
          io:output: [id, VERSION, amount, buyer.name]
          query: { limit: { value: 3 } }
  orders:
    entity: { table: orders }
    exposition:
      /:
        auth:anyone: true
        GET: { endpoint: stream, io:output: true }
        POST: { endpoint: create, io:input: [owner, title, price], io:output: true }
        /mine:
          GET: { endpoint: stream, map:claims: { owner: sub }, io:output: true }
          POST: { endpoint: create, map:claims: { owner: sub }, io:input: [title], io:output: true }
        /:id:
          PATCH: { endpoint: update, io:input: [title, price], io:output: true }
          DELETE: { endpoint: delete }
  lines:
    entity: { table: lines }
    exposition:
      /:
        auth:anyone: true
        GET: { endpoint: stream, io:output: true }
        POST: { endpoint: create, io:input: [order_id, product], io:output: true }
"""
# The collation "C" has no version, so these tokens are good on any machine.
TABLES = """
    create type status as enum ('pending', 'approved', 'cancelled');
    create table customers (code text collate "C" primary key, name text collate "C", city text collate "C");
    create table members (
        customer text collate "C", login text collate "C", active boolean, primary key (customer, login)
    );
    create table sales (
        id bigint primary key, customer text collate "C", status status, total numeric(10, 2),
        tags text[] collate "C", remark text collate "C", rep text collate "C",
        placed_at timestamptz, changed_on date
    );
    create table items (id uuid primary key, sale_id bigint, count integer);
    create table events (id integer primary key, text text) partition by range (id);
    create table early_events partition of events for values from (0) to (100);
    create table late_events partition of events default;
    create table orders (id serial primary key, owner text, title text, price numeric(10, 2));
    create table lines (order_id integer references orders, product text, primary key (order_id, product));
    insert into customers select 'c' || n, 'Café ' || n, (array['Oslo', 'Lima'])[n % 2 + 1]
        from generate_series(0, 7) n;
    insert into members select 'c' || n, login, n <> 2 from generate_series(0, 3) n,
        unnest(array['ann', 'bob']) login;
    insert into sales select n, 'c' || n % 3, enum_first(null::status), n * 1.5, array['t' || n % 2],
        'Note ' || n, (array['ann', 'bob'])[n % 2 + 1],
        timestamptz '2026-01-01Z' + n % 7 * interval '1.000001 s', date '2026-02-01' + n
        from generate_series(1, 14) n;
    insert into items select md5(n::text)::uuid, n % 14 + 1, n % 4 from generate_series(1, 20) n;
    insert into events values (1, 'first')
"""
WRITES = [
    """
    alter table sales rename remark to comment;
    update sales set total = total + 10, status = 'approved' where id < 12;
    update customers set name = name || '!'; update members set active = true; delete from sales where id = 2;
    update events set text = 'second'
    """,
    """
    update sales set status = 'cancelled', customer = 'c7' where id in (5, 6, 7);
    update customers set city = 'Oslo' where code = 'c1'; delete from items where count = 3
    """,
]
"""What happens between the three times at which the readers read."""
BULK = "insert into events select n, 'bulk' from generate_series(2, 300) n"
UNSEALED = """
    insert into sales (id, customer, status, total, rep) values
        (20, 'c0', 'pending', 7, 'ann'), (21, 'c1', 'approved', 8, 'ann');
    update sales set status = 'approved', customer = 'c0' where id = 6;
    update sales set id = 30 where id = 4; update events set id = 400 where id = 1;
    update customers set name = 'Renamed' where code = 'c0'; delete from members where customer = 'c3';
    alter table items add colour text default 'red'; update items set count = count + 1 where sale_id < 4
"""
FEEDS = [
    "/customers/",
    "/customers/?sort=id:desc&criteria=name>='Café 2'",
    "/members/",
    "/events/",
    "/sales/",
    "/sales/?sort=CREATED",
    "/sales/?criteria=(amount<5,amount=ge=9;amount!=12),remark==null",
    "/sales/?criteria=status=in=(pending,approved);customer=out=(c2);id>1;id=le=25",
    "/sales/?criteria=tags=contains=t1,remark=contains='OTE 1'",
    "/sales/?criteria=CREATED>1767225601000;UPDATED<1893456000000",
    "/sales/open",
    "/sales/open?criteria=status!=pending&sort=id",
    "/sales/quiet",
    "/sales/of/c0",
    "/sales/mine",
    "/sales/ours",
    "/sales/in/Oslo",
    "/sales/nested",
    "/sales/nested?sort=CREATED:desc",
    "/sales/nested?criteria=items.count>1,buyer.members.login==bob",
    "/sales/?top=4&sort=CREATED:desc",
    "/sales/?top=4&sort=status;amount:desc&count=true&criteria=customer!=c2",
    "/sales/nested?top=4&sort=amount:desc&count=true",
    "/sales/ours?top=2",
    "/sales/computed",
    "/sales/computed?criteria=worth>10;city==Oslo",
    "/sales/computed?search=note caf",
    "/sales/computed?top=3&offset=2&sort=city;worth:desc&count=true",
    "/sales/computed?top=0&count=true&criteria=item_count>0",
    "/sales/doubled?criteria=doubled>8",
    "/sales/searched?search=ann note",
    "/sales/?top=3&offset=3",
    "/sales/by-status",
    "/sales/by-status?criteria=amount>5&search=note",
    "/sales/mine/total",
]
PACES = [(1, 0, 0), (1, 1, 1), (9, 0, 0), (9, 1, 0), (9, 1, 1), (9, 1, 9), (9, 9, 9)]
"""The replies that a reader takes each time: it stops among the windows, among the changes, or at the end."""

SETTINGS = {"idempotency_days": 36_500}
"""A sent write stays safe to repeat, however old these files get."""
PATHS = {"orders": "/orders/", "lines": "/lines/"}
MISHAPS = ["lost-reply", "lost-request"]
"""What became of the write that a replica sent last."""
STATES = ["refused", "uncertain", "applied", "queued", "queued", "queued"]
OPEN_IN_BROWSER = """async ([name, paths, credential]) => {
    const { Client, IndexedDbCopy } = await import("/_wakeline/client/index.js");
    const client = new Client("/", { credential: () => credential });
    window.replica = client.replica(new IndexedDbCopy(name), paths, { writes: paths });
}"""
QUEUE_IN_BROWSER = """async ([owner, edited, deleted]) => {
    await replica.sync();
    const order = (write, title, price) => write.create("orders", { owner, title, price });
    let applied, sent;
    const expect = { title: "other" };
    await replica.write((write) => write.update("orders", edited, { title: "no" }, { expect }));
    await replica.write((write) => { order(write, "uncertain", "1.00"); });
    await replica.write((write) => { applied = order(write, "applied", "9.00"); });
    await replica.write((write) => {
        sent = order(write, "sent", "100.00");
        write.create("lines", { order_id: sent, product: "with its order" });
    });
    await replica.write((write) => {
        write.create("lines", { order_id: applied, product: "on the applied" });
        write.create("lines", { order_id: sent, product: "on the sent" });
        write.update("orders", sent, { title: "sent and renamed" });
    });
    await replica.write((write) => {
        write.update("orders", edited, { price: "24.50" });
        write.delete("orders", deleted);
        write.call("PATCH", `/orders/${applied}`, { title: "applied and renamed" });
    });
    replica.follow().catch(() => {});
}"""
"""As `queue_in_python`."""
USERS = ["ann", "bob"]
TWO_USERS_FEEDS = {"mine": "/orders/mine/", "lines": "/lines/"}
OPEN_FOR_A_USER = """async ([feeds, credential]) => {
    const { Client, IndexedDbCopy } = await import("/_wakeline/client/index.js");
    const client = new Client("/", { credential: () => credential });
    window.replica = client.replica(new IndexedDbCopy("users"), feeds, { writes: feeds, shared: ["lines"] });
}"""
USERS_OWN = """
    create index orders_by_price on orders (price);
    create view titles as select owner, title from orders;
    create table favourites (title text); insert into favourites values ('kept')
"""


def credential(user="ann"):
    return bearer(user)["authorization"].removeprefix("Bearer ")


def open_replica(client, file):
    return client.replica(file, PATHS, writes=PATHS)


def open_for_a_user(client, file):
    return client.replica(file, TWO_USERS_FEEDS, writes=TWO_USERS_FEEDS, shared=["lines"])


async def queue_in_python(replica, owner, edited, deleted):
    await replica.sync()

    def order(write, title, price):
        return write.create("orders", {"owner": owner, "title": title, "price": price})

    with replica.write() as write:
        write.update("orders", edited, {"title": "no"}, expect={"title": ""})
    with replica.write() as write:
        order(write, "uncertain", "1.00")
    with replica.write() as write:
        applied = order(write, "applied", "9.00")
    with replica.write() as write:
        sent = order(write, "sent", "100.00")
        write.create("lines", {"order_id": sent, "product": "with its order"})
    with replica.write() as write:
        write.create("lines", {"order_id": applied, "product": "on the applied"})
        write.create("lines", {"order_id": sent, "product": "on the sent"})
        write.update("orders", sent, {"title": "sent and renamed"})
    with replica.write() as write:
        write.update("orders", edited, {"price": "24.50"})
        write.delete("orders", deleted)
        write.call("PATCH", f"/orders/{applied}", body={"title": "applied and renamed"})


@asynccontextmanager
async def bad_network(server, mishap):
    """Yields a proxy's URL, and an event that is set once the outbox is in `STATES`."""
    fates, stuck, ended = (
        ["pass", "lost-reply", "forbidden", "pass", mishap],
        asyncio.Event(),
        asyncio.Event(),
    )

    async def forward(request):
        fate = fates.pop(0) if request.path.endswith("/batch") else "pass"
        if fate == "forbidden":
            return web.json_response({"code": "FORBIDDEN", "message": "Not admitted."}, status=403)
        headers = {**request.headers, "Accept-Encoding": "identity"}
        if fate != "lost-request":
            body = await request.read()
            reply = await server.http.request(request.method, request.path_qs, data=body, headers=headers)
            body = await reply.read()
        if fate == "pass":
            kept = {name: value for name, value in reply.headers.items() if name.startswith("wakeline")}
            return web.Response(status=reply.status, body=body, headers=kept, content_type=reply.content_type)
        if not fates:
            stuck.set()
            await ended.wait()
        return web.Response(status=502)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", forward)
    async with TestServer(app) as proxy:
        yield str(proxy.make_url("")), stuck
        ended.set()


async def two_orders(sql, owner):
    rows = await sql.fetch(
        "insert into orders (owner, title, price) values ($1, 'edited', 5), ($1, 'deleted', 5) returning id",
        owner,
    )
    return [str(row["id"]) for row in rows]


async def store_python_replica(server, sql, folder, mishap):
    file, owner = folder / f"{mishap}.sqlite", f"python {mishap}"
    async with (
        bad_network(server, mishap) as (url, stuck),
        Client(url, credential=lambda renew: credential()) as client,
    ):
        with open_replica(client, file) as replica:
            await queue_in_python(replica, owner, *await two_orders(sql, owner))
            following = asyncio.create_task(replica.follow())
            await stuck.wait()
            following.cancel()
            with suppress(asyncio.CancelledError):
                await following
            assert [write.state for write in replica.writes()] == STATES
    with closing(sqlite3.connect(file)) as database:
        database.executescript(USERS_OWN)


async def store_browser_replica(server, sql, folder, mishap):
    owner = f"browser {mishap}"
    async with bad_network(server, mishap) as (url, stuck), page_at(f"{url}/health") as page:
        await page.evaluate(OPEN_IN_BROWSER, [mishap, PATHS, credential()])
        await page.evaluate(QUEUE_IN_BROWSER, [owner, *await two_orders(sql, owner)])
        await stuck.wait()
        assert await page.evaluate("replica.getSnapshot().writes.map((write) => write.state)") == STATES
        stored = json.dumps(await page.context.storage_state(indexed_db=True))
    (folder / f"{mishap}.json").write_text(stored.replace(url, "SERVICE") + "\n")


async def store_two_users(server, sql, folder):
    """Each user reads a row of their own, and queues another."""
    await sql.execute("insert into orders (owner, title) select unnest($1::text[]), 'read'", USERS)
    for user in USERS:
        async with Client(server.url, credential=lambda renew, user=user: credential(user)) as client:
            with open_for_a_user(client, folder / "two-users.sqlite") as replica:
                await replica.sync()
                with replica.write() as write:
                    write.create("mine", {"title": f"{user} in SQLite"})
    async with page_at(f"{server.url}/health") as page:
        for user in USERS:
            await page.reload()
            await page.evaluate(OPEN_FOR_A_USER, [TWO_USERS_FEEDS, credential(user)])
            await page.evaluate("replica.sync()")
            queue = "(title) => replica.write((write) => { write.create('mine', { title }); })"
            await page.evaluate(queue, f"{user} in IndexedDB")
        stored = json.dumps(await page.context.storage_state(indexed_db=True))
    (folder / "two-users.json").write_text(stored.replace(server.url, "SERVICE") + "\n")


async def read_on(server, reader, replies):
    """Takes that many replies into the reader, or fewer if it catches up."""
    for _ in range(replies):
        params = {"token": reader["token"]} if "token" in reader else {}
        reply = await server.http.get(reader["url"], params=params, headers=bearer("ann"))
        assert reply.status == 200, (reader["url"], await reply.text())
        *parts, last = (await multipart(reply))[1:-1]
        reader |= last
        entries = reader.setdefault("entries", {})
        for part in parts:
            if "entry" in part:
                entries[part["entry"]["id"]] = part["entry"]
            elif "removed" in part:
                entries.pop(part["removed"], None)
            else:
                reader |= part
        if not parts and reply.headers["wakeline-phase"] == "changes":
            break
    return reader


async def store_tokens(server, sql, folder, wakeline):
    readers = [({"url": url}, pace) for url in FEEDS for pace in PACES]
    for time, writes in enumerate([*WRITES, None]):
        for reader, pace in readers:
            await read_on(server, reader, pace[time])
        if writes:
            await sql.execute(writes)
            wakeline("keys", "rotate")
    distinct = {(reader["url"], reader["token"]): reader for reader, _ in readers}.values()
    (folder / "readers.json.gz").write_bytes(gzip.compress(json.dumps(list(distinct)).encode(), mtime=0))


async def interrupt_sealing(sql):
    """Leaves a bulk write half moved, and other writes and a migration that no server has seen."""
    await sql.execute(BULK)
    staged = "select count(*) from wakeline.changes where table_id = wakeline.tracked_id('events')"
    before = await sql.fetchval(staged)
    while await sql.fetchval(staged) == before:
        await sql.execute("select wakeline.seal_step(array[wakeline.tracked_id('events')], 50)")
    assert await sql.fetchval("select count(*) from wakeline.backlog")
    await sql.execute(UNSEALED)


async def write(folder, url, scratch):
    def wakeline(*arguments):
        subprocess.run([WAKELINE, *arguments], env=environment(database_url=url), check=True)

    sql = await asyncpg.connect(url)
    await sql.execute(TABLES)
    wakeline("migrate")
    wakeline("track", "--retention=forever", *re.findall(r"create table (\w+) \(", TABLES))
    async with serving(scratch, MANIFEST, url, **SETTINGS) as server:
        await store_tokens(server, sql, folder, wakeline)
        for mishap in MISHAPS:
            await store_python_replica(server, sql, folder, mishap)
            await store_browser_replica(server, sql, folder, mishap)
        await store_two_users(server, sql, folder)
    await interrupt_sealing(sql)
    await sql.close()
