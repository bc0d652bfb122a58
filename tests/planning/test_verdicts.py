"""Each verdict of `plan` is what then happens to real tokens, and planning changes nothing."""

import asyncio
import os
import random
import re

import pytest

from tests.feeds.test_oracle import ON_THE_KEY, Admin
from tests.support.administration import psql
from tests.support.postgres import run_tool
from tests.support.wire import multipart

TABLES = """
    create type status as enum ('open', 'paid');
    create type place as (street text);
    create table customers (id integer primary key, name varchar(20), city text);
    create table orders (
        id integer primary key, customer_id integer references customers on delete cascade, status status,
        total numeric(10, 2), note varchar(10), count smallint, address place, spare text, uid uuid not null
    );
    create table events (id integer primary key, text text) partition by range (id);
    create table early partition of events for values from (0) to (10);
    create table few (like events); create table many (like events);
    insert into customers values (1, 'Ann', 'Oslo'), (2, 'Bob', 'Lima');
    insert into orders select n, n % 2 + 1, 'open', n * 1.25, 'note', n, row('High St')::place,
        'x', gen_random_uuid() from generate_series(1, 4) n;
    insert into events values (1, 'first'); insert into few values (11, 'few')
"""
MANIFEST = """
    components:
      customers:
        entity: { table: customers }
      events:
        entity: { table: events }
        exposition:
          /: { anonymous: true, GET: { endpoint: stream, io:output: true } }
      orders:
        entity:
          table: orders
          relations: { customer: { one: customers, by: { customer_id: id } } }
        exposition:
          /:
            anonymous: true
            /all: { GET: { endpoint: stream, io:output: true } }
            /listed: { GET: { endpoint: stream, io:output: [id, VERSION, total, note, count, address] } }
            /in/:status: { GET: { endpoint: stream, io:output: [id, VERSION] } }
            /nested: { GET: { endpoint: stream, io:output: [id, VERSION, customer.name] } }
"""
FEEDS = {
    "all": "/orders/all",
    "listed": "/orders/listed",
    "in": "/orders/in/:status",
    "nested": "/orders/nested",
    "events": "/events",
}
ORDERS = "all listed in nested"
SWAP = """
    create table next (like orders including all); insert into next select * from orders where id > 1;
    drop table orders; alter table next rename to orders
"""
MIGRATIONS = {
    # The migration, the feeds that read again, and those that break.
    "index": ("create index concurrently on orders (total); grant select on orders to public", "", ""),
    "constraints": ("alter table orders alter note set default '', alter total set not null", "", ""),
    "add": ("alter table orders add a int, add b int not null default 7", "all", ""),
    "add by row": ("alter table orders add a float default random()", "all", ""),
    "add generated": ("alter table orders add a int generated always as (id * 2) stored", "all", ""),
    "rename": (
        "alter table orders rename total to amount; alter table customers rename name to n",
        "all",
        "",
    ),
    "trade names": (
        "begin; alter table orders rename note to x; alter table orders rename spare to note;"
        "alter table orders rename x to spare; commit",
        "all listed",
        "",
    ),
    "drop": ("alter table orders drop note", "all", "listed"),
    "drop and add": ("alter table customers drop name; alter table customers add name text", "nested", ""),
    "exclude": ("select wakeline.track('orders', exclude => '{note}')", "all", "listed"),
    "collation": ('alter table orders alter note type varchar(10) collate "C"', "all listed", ""),
    "longer": ("alter table orders alter note type text; alter type status add value 'held'", "", ""),
    "wider": ('alter table orders alter count type integer using "count"::integer', "", ""),
    "bigint": ("alter table orders alter count type bigint", "all listed", ""),
    "more digits": ("alter table orders alter total type numeric(12, 2)", "", ""),
    "rounded": ("alter table orders alter total type numeric(10, 1)", "all listed", ""),
    "using": ("alter table customers alter name type varchar(20) using upper(name)", "nested", ""),
    "using an integer": ("alter table orders alter count type integer using count + 1", "all listed", ""),
    "using beside": (
        "alter table orders alter spare type text using spare || '!', alter total set not null",
        "all",
        "",
    ),
    "label": ("alter type status rename value 'paid' to 'settled'", "all in", ""),
    "enum": ("alter type status rename to state", "all in", ""),
    "composite": ("alter type place add attribute city text", "", ""),
    "vacuum": ("alter table orders alter total set not null; vacuum full orders", "", ""),
    "cluster": ("cluster orders using orders_pkey", "", ""),
    "truncate": ("truncate orders", "", ""),
    "backfill": ("update orders set total = total + 1", "", ""),
    "cascade": ("delete from customers where id = 1", "", ""),
    "triggers off": (
        "begin; alter table orders disable trigger user; update orders set total = 0;"
        "alter table orders enable trigger user; commit",
        "",
        "",
    ),
    "triggers left off": ("alter table orders disable trigger user", "", ORDERS),
    "swap": (f"begin; {SWAP}; select wakeline.track('orders'); commit", "", ""),
    "key": ("alter table orders drop constraint orders_pkey, add primary key (uid)", ORDERS, ""),
    "key's type": ("alter table orders alter id type numeric(6, 1) using 8 - id", ORDERS, ""),
    "key by a block": (
        ON_THE_KEY.format("alter table orders drop constraint %I")
        + "; alter table orders add a uuid primary key default gen_random_uuid()",
        ORDERS,
        "",
    ),
    "narrower": ("alter table orders alter customer_id type smallint", "all nested", ""),
    "no key": ("alter table orders drop constraint orders_pkey", "", ORDERS),
    "track anew": ("select wakeline.untrack('customers'); select wakeline.track('customers')", "nested", ""),
    "rename a table": ("alter table customers rename to clients", "", "nested"),
    "policies": ("alter table customers enable row level security", "", "nested"),
    "partition": ("create table late partition of events for values from (10) to (20)", "", ""),
    "attach": ("alter table events attach partition few for values from (10) to (20)", "", ""),
    "detach": ("alter table events detach partition early", "", ""),
}
WRITTEN = {
    "truncate": ["orders"],
    "backfill": ["orders"],
    "cascade": ["customers", "orders"],
    "triggers off": ["orders"],
    "swap": ["orders"],
    "attach": ["events"],
    "detach": ["events"],
}


@pytest.fixture
async def shop(sql, track):
    await sql.execute(TABLES)
    for table in "customers", "orders", "events":
        await track(table)


def url_of(route):
    return route.replace(":status", "open")


async def token_of(server, route):
    return (await multipart(await server.http.get(url_of(route))))[-2]["token"]


async def what_happens(serve, database_url, manifest, routes, migration, to=None):
    """By route, as `plan` says it."""
    server = await serve(manifest)
    tokens = {route: await token_of(server, route) for route in routes}
    # In a thread, since it may wait for a lock that a server, on this event loop, has to give up.
    await asyncio.to_thread(psql, database_url, migration)
    server = await serve(to) if to else server
    outcomes = {}
    for route, token in tokens.items():
        reply = await server.http.get(url_of(route), params={"token": token})
        await reply.read()
        outcomes[f"GET {route}"] = {200: "live", 410: "reread", 503: "broken", 404: "broken"}[reply.status]
    return outcomes


def dump_of(url):
    return re.sub(r"(?m)^\\(un)?restrict .*$", "", run_tool("pg_dump", url))


@pytest.mark.parametrize("name", MIGRATIONS)
async def test_the_verdict_comes_true(shop, plan, serve, database_url, name):
    migration, reread, broken = MIGRATIONS[name]
    expected = dict.fromkeys(FEEDS, "live") | dict.fromkeys(reread.split(), "reread")
    expected = {
        f"GET {FEEDS[feed]}": each
        for feed, each in (expected | dict.fromkeys(broken.split(), "broken")).items()
    }
    before = dump_of(database_url)

    planned = await plan(MANIFEST, migration)

    assert dump_of(database_url) == before
    assert planned.verdicts == await what_happens(serve, database_url, MANIFEST, FEEDS.values(), migration)
    assert planned.verdicts == expected
    assert planned.exit_code == bool(broken)
    assert all(
        route["cause"] and route["remedy"] for route in planned.routes.values() if route["verdict"] != "live"
    )
    written = [table.removeprefix("public.") for table, each in planned.tables.items() if each["written"]]
    assert written == WRITTEN.get(name, [])


class Recorder:
    async def execute(self, statements):
        self.statements = statements


@pytest.mark.parametrize("seed", range(int(os.environ.get("WAKELINE_TEST_SEEDS", 1))))
async def test_the_verdict_comes_true_for_the_oracles_migrations(
    orders, sql, plan, serve, database_url, seed
):
    manifest = """
        components:
          orders:
            entity: { table: orders }
            exposition:
              /all: { anonymous: true, GET: { endpoint: stream, io:output: true } }
              /listed: { anonymous: true, GET: { endpoint: stream, io:output: [id, VERSION, total] } }
              /ids: { anonymous: true, GET: { endpoint: stream, io:output: [id, VERSION] } }
    """
    await sql.execute("insert into orders (id, total) select n, n from generate_series(1, 7) n")
    routes, recorder = ["/orders/all", "/orders/listed", "/orders/ids"], Recorder()
    admin = Admin(random.Random(seed), recorder, None)
    for _ in range(5):
        await admin.migrate([])
        migration = f"begin; {recorder.statements}; commit"

        planned = await plan(manifest, migration)

        happened = await what_happens(serve, database_url, manifest, routes, migration)
        for name, route in planned.routes.items():
            assert happened[name] in (route["verdict"], None if route["certain"] else "live"), migration


async def test_a_cause_names_the_column_and_says_what_only_the_rows_can_tell(shop, plan):
    planned = await plan(
        MANIFEST,
        "alter table orders add a int, alter count type bigint;\n"
        "alter table customers alter name type text using trim(name)",
        None,
        "--strict",
    )

    rewritten = "The column count of orders is rewritten, from smallint to bigint."
    assert {name: (each["cause"], each["certain"]) for name, each in planned.routes.items()} == {
        "GET /events": (None, True),
        "GET /orders/all": (f"Its output gains a. {rewritten}", True),
        "GET /orders/listed": (rewritten, True),
        "GET /orders/in/:status": (None, True),
        "GET /orders/nested": (
            "The schema alone cannot tell whether line 2 changes a value of the column name. "
            "Assume that clients read again.",
            False,
        ),
    }
    assert planned.exit_code == 1


@pytest.mark.parametrize(
    ("migration", "table", "rows", "compared"),
    [
        ("alter table orders add a int default 1", "orders", 4, False),
        ("alter table orders add a float default random()", "orders", 4, True),
        ("vacuum full orders", "orders", 4, False),
        ("truncate orders", "orders", 4, True),
        ("alter table events attach partition few for values from (10) to (20)", "events", 2, False),
        ("alter table events attach partition many default", "events", 20_002, True),
    ],
)
async def test_a_comparison_is_foreseen(shop, sql, plan, migration, table, rows, compared):
    await sql.execute("insert into many select generate_series(100, 20100)")

    planned = (await plan(MANIFEST, migration)).tables[f"public.{table}"]

    await sql.execute(migration)
    for function in "mend_triggers", "note_migration":
        await sql.execute(
            f"select wakeline.{function}($1)", await sql.fetchval("select wakeline.tracked_id($1)", table)
        )
    due = await sql.fetchval(
        "select comparison is not null from wakeline.tables where table_name = $1", table
    )
    assert (planned["rows"], planned["compared"]) == (rows, compared) == (rows, due)


async def test_a_pause_is_estimated_from_the_statistics(shop, sql, plan, monkeypatch):
    monkeypatch.setattr("wakeline.planning.tables._COUNTED_BYTES", 0)

    async def pause_at(rows):
        await sql.execute("analyze orders")
        await sql.execute("update pg_class set reltuples = $1 where oid = 'orders'::regclass", rows)
        return (await plan(MANIFEST, migration)).tables["public.orders"]["pause_seconds"]

    migration = "alter table orders alter count type bigint"
    small, large = await pause_at(1e6), await pause_at(1e7)

    assert large == pytest.approx(10 * small, rel=0.01) and small > 0
    table = (await plan(MANIFEST, migration, text=True)).stdout
    assert re.search(r"public.orders +10,000,000 +compared +about \d+m, if they use a changed column", table)


async def test_a_new_manifest_is_judged_by_the_old_tokens(shop, plan, serve, database_url):
    to = (
        MANIFEST.replace("[id, VERSION, total, note,", "[id, VERSION, spare, note,")
        .replace("/all:", "/every:")
        .replace("/in/:status: { GET: {", "/in/:state: { GET: { map:segments: { status: state },")
        .replace("by: { customer_id: id }", "by: { customer_id: id }, criteria: city==Oslo")
    )

    planned = await plan(MANIFEST, None, to)

    assert {name: (each["verdict"], each["cause"]) for name, each in planned.routes.items()} == {
        "GET /events": ("live", None),
        "GET /orders/all": ("broken", "The route is gone."),
        "GET /orders/every": ("live", "The route is new."),
        "GET /orders/listed": ("reread", "Its output gains spare and loses total."),
        "GET /orders/in/:state": ("live", None),
        "GET /orders/nested": ("reread", "The manifest changes the relation customer."),
    }
    assert planned.routes["GET /orders/listed"]["refused"] == [
        "Clients that filter or sort by total are refused."
    ]
    happened = await what_happens(serve, database_url, MANIFEST, FEEDS.values(), "select", to)
    assert list(happened.values()) == ["broken", "reread", "live", "reread", "live"]


@pytest.mark.parametrize(
    ("migration", "output", "advice"),
    [
        ("alter table orders add a int", "a, note", "Migrate first"),
        ("alter table orders drop note", "spare", "Deploy first"),
        ("alter table orders drop note, add a int", "a", "No order is without a 503"),
    ],
)
async def test_it_says_in_which_order_to_migrate_and_deploy(shop, plan, migration, output, advice):
    planned = await plan(MANIFEST, migration, MANIFEST.replace("total, note,", f"total, {output},"))

    assert planned.verdicts["GET /orders/listed"] == "reread"
    assert planned.json["notes"][-1].startswith(advice)


async def test_computed_properties_totals_and_claims_are_covered(shop, plan, serve, database_url):
    manifest = """
        components:
          orders:
            entity: { table: orders, computed: { worth: total * count, shout: upper(note) } }
          customers:
            entity:
              table: customers
              relations: { orders: { many: orders, by: { id: customer_id } } }
              computed: { spent: { sum: orders.worth }, placed: { count: orders } }
            exposition:
              /:
                anonymous: true
                /spent: { GET: { endpoint: stream, io:output: [id, VERSION, spent] } }
                /placed: { GET: { endpoint: stream, io:output: [id, VERSION, placed] } }
                /loud: { GET: { endpoint: stream, io:output: [id, VERSION, orders.shout] } }
                /revenue:
                  GET: { endpoint: totals, query: { group: [city], totals: { a: { sum: spent } } } }
                /many: { GET: { endpoint: totals, query: { group: [city], totals: { a: count } } } }
              /mine:
                auth:anyone: true
                GET: { endpoint: stream, map:claims: { orders.uid: sub }, io:output: [id, VERSION] }
    """
    routes = [f"/customers/{name}" for name in ("spent", "placed", "loud", "revenue", "many")]
    migration = "alter table orders alter count type bigint, drop note"

    planned = await plan(manifest, migration)
    redefined = await plan(manifest, None, manifest.replace("total * count", "total * count * 2"))

    assert planned.verdicts.pop("GET /customers/mine") == "live"
    assert list(planned.verdicts.values()) == ["reread", "live", "broken", "reread", "live"]
    assert planned.verdicts == await what_happens(serve, database_url, manifest, routes, migration)
    assert planned.routes["GET /customers/revenue"]["cause"].startswith("The column count of orders")
    assert {name: each["cause"] for name, each in redefined.routes.items() if each["cause"]} == dict.fromkeys(
        ["GET /customers/spent", "GET /customers/revenue"],
        "The manifest changes what orders.worth stands for.",
    )


async def test_a_column_that_only_some_clients_filter_by_counts(shop, plan):
    manifest = MANIFEST.replace(
        "io:output: [id, VERSION] }", "io:output: [id], query: { selectors: [count] } }"
    )

    route = (await plan(manifest, "alter table orders alter count type bigint")).routes[
        "GET /orders/in/:status"
    ]

    assert route["verdict"] == "reread"
    assert route["cause"].startswith("Only for clients that filter by count: The column count")


async def test_including_a_column_again_is_foreseen(shop, track, plan, serve, database_url):
    await track("orders", exclude=["spare"])
    migration = "select wakeline.track('orders', include => '{spare}')"

    planned = await plan(MANIFEST, migration)

    assert planned.routes["GET /orders/all"]["cause"] == "Its output gains spare."
    assert planned.verdicts == await what_happens(serve, database_url, MANIFEST, FEEDS.values(), migration)


async def test_earlier_renames_and_exclusions_carry_over(shop, sql, track, plan):
    await sql.execute("alter table orders rename total to amount")
    await track("orders", exclude=["spare"])

    planned = await plan(MANIFEST, "alter table orders rename amount to sum; alter table orders drop spare")

    assert planned.verdicts["GET /orders/listed"] == "live"
    assert planned.routes["GET /orders/all"]["cause"] == "Its output gains sum and loses amount."


async def test_a_migration_that_adds_a_served_table_is_told_to_track_it(shop, plan):
    migration = 'create table "Tags" (id int primary key);'
    manifest = f"""{MANIFEST}
      tags:
        entity: {{ table: '"Tags"' }}
        exposition: {{ /: {{ anonymous: true, GET: {{ endpoint: stream, io:output: true }} }} }}
    """

    untracked = await plan(MANIFEST, migration, manifest)
    ending = untracked.routes["GET /tags"]["remedy"].partition("migration with: ")[2]
    tracked = await plan(MANIFEST, migration + ending, manifest)

    assert (untracked.exit_code, untracked.json["notes"]) == (1, [])
    assert (tracked.exit_code, tracked.verdicts["GET /tags"]) == (0, "live")
    assert tracked.json["notes"][-1].startswith("Migrate first")
