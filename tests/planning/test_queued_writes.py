"""`plan` says which queued writes of old apps are refused, and they are."""

import asyncio

import pytest

from tests.support.administration import psql

TABLES = """
    create type status as enum ('open', 'paid');
    create table orders (
        id serial primary key, status status, total numeric(10, 2), note varchar(10), uid uuid
    );
    insert into orders (status, total, note, uid) values ('open', 1, 'a', gen_random_uuid());
    create function stamp() returns trigger language plpgsql as $$ begin perform new.uid; return new; end $$;
    create trigger stamp before insert on orders for each row execute function stamp()
"""
MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        operations: operations.py
        exposition:
          /:
            anonymous: true
            POST: { endpoint: create, io:input: [status, total, note], io:output: true }
            /:id:
              GET: { endpoint: get, io:output: [total] }
              PATCH: { endpoint: update, io:input: [status, total, note], io:output: true }
              DELETE: { endpoint: delete }
            /count: { GET: { endpoint: count, io:output: true } }
"""
FILES = {
    "operations.py": """
        from wakeline import operation

        @operation
        async def count() -> dict[str, int]:
            raise AssertionError("No operation runs in a plan.")
    """
}
CREATE, UPDATE, DELETE = "POST /orders", "PATCH /orders/:id", "DELETE /orders/:id"
CHANGES = {
    "shorter": ("alter table orders alter note type varchar(3)", {"note": "four"}, "has a value of note"),
    "rounder": (
        "alter table orders alter total type numeric(10, 1)",
        {"total": "1.25"},
        "has a value of total",
    ),
    "required": ("alter table orders alter note set not null", {"note": None}, "sets note to null"),
    "label": (
        "alter type status rename value 'paid' to 'settled'",
        {"status": "paid"},
        "sets status to paid",
    ),
    "check": (
        "alter table orders add constraint small check (total < 5)",
        {"total": 7},
        "does not pass small",
    ),
    "unique": ("create unique index once on orders (note)", {"note": "a"}, "does not pass once"),
}


@pytest.fixture(autouse=True)
async def shop(sql, track):
    await sql.execute(TABLES)
    await track("orders")


@pytest.mark.parametrize("name", CHANGES)
async def test_a_write_that_a_migration_refuses_is_named(plan, serve, database_url, name):
    migration, body, condition = CHANGES[name]
    server = await serve(MANIFEST, FILES)

    planned = await plan(MANIFEST, migration, files=FILES)

    assert planned.exit_code == 0
    for route in CREATE, UPDATE:
        assert planned.routes[route]["refused"][0].startswith(f"A queued write is refused if it {condition}")
    assert planned.routes[DELETE]["refused"] == []
    await asyncio.to_thread(psql, database_url, migration)
    assert (await server.http.post("/orders", json=body)).status in (400, 409, 422)


async def test_a_migration_that_only_widens_refuses_none(plan):
    planned = await plan(
        MANIFEST,
        "alter table orders alter note type varchar(20), alter total type numeric(14, 2), add a int;"
        "alter type status add value 'held'; alter table orders rename note to remark",
        files=FILES,
    )

    assert {name: route["refused"] for name, route in planned.routes.items() if route["refused"]} == {
        UPDATE: ["A queued write is refused if it expects a value of note, as a replica's edit of it does."]
    }
    assert [name for name, route in planned.routes.items() if not route["certain"]] == ["GET /orders/count"]


async def test_a_route_that_can_take_no_write_is_broken(plan, serve, database_url):
    migration = "alter table orders add a int not null default 0; alter table orders alter a drop default"

    planned = await plan(MANIFEST, migration, files=FILES)

    assert [name for name, verdict in planned.verdicts.items() if verdict == "broken"] == [CREATE]
    psql(database_url, migration)
    assert (await (await serve(MANIFEST, FILES)).http.post("/orders", json={})).status >= 400
    dropped = await plan(MANIFEST, "alter table orders drop total", files=FILES)
    assert [name for name, verdict in dropped.verdicts.items() if verdict == "live"] == [
        DELETE,
        "GET /orders/count",
    ]


async def test_a_new_manifest_a_new_key_and_a_new_foreign_key_refuse_writes(plan):
    planned = await plan(
        MANIFEST,
        "alter table orders drop constraint orders_pkey, add primary key (uid),"
        "alter uid set default gen_random_uuid();"
        "create table lines (uid uuid constraint of_order references orders)",
        MANIFEST.replace("create, io:input: [status, total, note]", "create, io:input: [status, total]"),
        files=FILES,
    )

    assert "A queued write is refused if it has note." in planned.routes[CREATE]["refused"]
    assert planned.routes[DELETE]["refused"] == [
        "A queued write is refused if it names its row by the old key.",
        "A queued write is refused if it does not pass of_order.",
    ]


async def test_a_trigger_that_names_a_renamed_column_is_pointed_out(plan):
    route = (await plan(MANIFEST, "alter table orders rename uid to guid", files=FILES)).routes[CREATE]

    assert not route["certain"] and route["cause"].startswith("A trigger of orders mentions uid")
