"""A real service for a program in Node or a browser, which can have it redeployed and restored."""

import asyncio
import json
from contextlib import asynccontextmanager, closing
from urllib.parse import urlsplit

import psycopg
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.database import create_database, drop_database
from tests.support.postgres import run_tool
from tests.support.server import bearer

TRACKED = ("customers", "orders", "lines", "shifts")
TABLES = """
    create table customers (id uuid primary key, name text not null, visits integer not null default 0);
    create table orders (
        id serial primary key, rep text not null, mark text not null, note text, due timestamptz,
        customer_id uuid references customers, price numeric(10, 2) check (price >= 0),
        related integer[], details jsonb
    );
    create table lines (
        id serial primary key, rep text not null, order_id integer not null references orders,
        mark text not null, meant text, quantity integer
    );
    create table shifts (
        code text primary key, starts time, settings jsonb, big bigint, pay numeric, desk character(3),
        hours numeric(4, 1)[], staff uuid[], since timestamp
    );
    create function shout() returns trigger language plpgsql
        as 'begin new.code := upper(new.code); return new; end';
    create trigger shout before insert on shifts for each row execute function shout();
    create function shout_desk() returns trigger language plpgsql
        as 'begin new.desk := upper(new.desk); return new; end';
    create trigger shout_desk before update of desk on shifts for each row execute function shout_desk();
"""
MANIFEST = """
    components:
      customers:
        entity: { table: customers }
        exposition:
          /:
            auth:anyone: true
            GET: { endpoint: stream, io:output: true }
            POST: { endpoint: create, io:input: [id, name], io:output: true }
            /:id: { PATCH: { endpoint: update, io:input: [name, visits], io:output: true } }
          /guests:
            anonymous: true
            GET: { endpoint: stream, io:output: true }
            POST: { endpoint: create, io:input: [id, name], io:output: true }
      orders:
        entity:
          table: orders
          relations:
            lines: { many: lines, by: { id: order_id } }
            customer: { one: customers, by: { customer_id: id } }
        exposition:
          /:
            auth:anyone: true
            GET: { endpoint: stream, MINE, io:output: true }
            POST: { endpoint: create, MINE, io:input: [ORDER_INPUT], io:output: true }
            /:id: { PATCH: { endpoint: update, MINE, io:input: [ORDER_INPUT], io:output: true } }
            /nested:
              GET:
                endpoint: stream
                MINE
                io:output: [id, mark, customer_id, customer.name, lines.id, lines.quantity]
      lines:
        entity: { table: lines }
        exposition:
          /:
            auth:anyone: true
            GET: { endpoint: stream, MINE, io:output: true }
            POST: { endpoint: create, MINE, io:input: [order_id, mark, meant, quantity], io:output: true }
            /:id:
              PATCH: { endpoint: update, MINE, io:input: [order_id, quantity], io:output: true }
              DELETE: { endpoint: delete, MINE }
      shifts:
        entity: { table: shifts }
        exposition:
          /:
            auth:role: planner
            GET: { endpoint: stream, io:output: true }
            POST:
              endpoint: create
              io:input: [code, starts, settings, big, pay, desk, hours, staff, since]
              io:output: true
            /:id:
              GET: { endpoint: get, io:output: true }
              PATCH: { endpoint: update, io:input: [starts, settings, desk], io:output: true }
""".replace("MINE", "map:claims: { rep: sub }")
ORDER_INPUT = "mark, customer_id, price, due, related, details"


def credential(*who, **options):
    return bearer(*who, **options)["authorization"].split()[1]


class Stage:
    """`url` serves the manifest. `narrower` serves one in which an order's `note` cannot be written."""

    def __init__(self, postgres_url, database_url, url, narrower):
        self._postgres_url, self._database_url = postgres_url, database_url
        self.url, self.narrower = url, narrower
        self._dump = None

    def sql(self, statement):
        with closing(psycopg.connect(self._database_url, autocommit=True)) as connection:
            cursor = connection.execute(statement)
            return [list(row) for row in cursor] if cursor.description else []

    def back_up(self):
        self._dump = run_tool("pg_dump", self._database_url)

    def restore(self):
        restored = create_database(self._postgres_url)
        run_tool("psql", "--set=ON_ERROR_STOP=1", "--single-transaction", restored, input=self._dump)
        drop_database(self._postgres_url, self._database_url)
        names = [urlsplit(url).path[1:] for url in (restored, self._database_url)]
        with closing(psycopg.connect(self._postgres_url, autocommit=True)) as connection:
            connection.execute("alter database {} rename to {}".format(*names))

    @asynccontextmanager
    async def variables(self):
        """The environment for `stage.js`, through which a program calls the methods above."""

        async def call(request):
            method = getattr(self, request.match_info["method"])
            return web.json_response(await asyncio.to_thread(method, *await request.json()))

        app = web.Application()
        app.router.add_post("/{method}", call)
        credentials = {
            "ann": credential("ann"),
            "bob": credential("bob"),
            "ann, a planner": credential("ann", "planner"),
            **{f"{name}, expired": credential(name, lifetime=-3600) for name in ("ann", "bob")},
        }
        async with TestServer(app) as server:
            yield {
                "STAGE": str(server.make_url("/")),
                "SERVICE": self.url,
                "NARROWER": self.narrower,
                "CREDENTIALS": json.dumps(credentials),
            }


async def set_up(postgres_url, database_url, sql, track, serve):
    await sql.execute(TABLES)
    for table in TRACKED:
        await track(table)
    servers = [
        await serve(MANIFEST.replace("ORDER_INPUT", each)) for each in (f"{ORDER_INPUT}, note", ORDER_INPUT)
    ]
    return Stage(postgres_url, database_url, *(server.url for server in servers))
