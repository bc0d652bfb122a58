"""One Postgres with its default settings, the same orders in several tables, and a server on them."""

import asyncio
import re
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg

from tests.support.server import serving_process
from wakeline.admin import migrate, track
from wakeline.database import Database
from wakeline.embedded import embedded_postgres

ROWS = 100_000
ORDERS_A_CUSTOMER = 100
COLUMNS = "id, customer, status, total, placed_at"
UNCOMPRESSED = {"accept-encoding": "identity"}

_COMPONENT = """
  {table}:
    entity: {{ table: {table} }}
    exposition:
      /feed: {{ anonymous: true, GET: {{ endpoint: stream, io:output: true, query: {limit} }} }}
      /staff: {{ auth:role: staff, GET: {{ endpoint: stream, io:output: true, query: {limit} }} }}
      /all: {{ anonymous: true, GET: {{ endpoint: stream, io:output: true, query: {{ selectors: [] }} }} }}
"""
_BY_CUSTOMER = """\
      /of/:customer: {{ anonymous: true, GET: {{ endpoint: stream, io:output: true, query: {limit} }} }}
"""


def insert_orders(table, rows, first=1):
    return f"""
        insert into {table} ({COLUMNS})
        select n, 'customer ' || n % {rows // ORDERS_A_CUSTOMER},
            (array['pending', 'approved', 'shipped'])[1 + n % 3],
            n % 90000, timestamptz '2026-01-01' + n * interval '1.000001 seconds'
        from generate_series({first}, {first + rows - 1}) n
    """


class Stage:
    def __init__(self, folder, url, sql):
        self.folder, self.url, self.sql = folder, url, sql

    async def create(self, table, rows, *, tracked=True):
        await self.sql.execute(
            f"""
            create table {table} (
                id integer primary key, customer text not null, status text not null,
                total integer not null, placed_at timestamptz not null
            );
            create index on {table} (customer, id)
            """
        )
        if rows:
            await self.sql.execute(insert_orders(table, rows))
        if tracked:
            async with Database(self.url) as database:
                await track(database, table)
        await self.rest()

    async def rest(self):
        """Does now what Postgres would otherwise do in the middle of a measurement."""
        await self.sql.execute("vacuum analyze")
        await self.sql.execute("checkpoint")

    def serve(self, *tables, by_customer=True):
        limit = "{ limit: { value: 1000, range: [1, 1000] }, selectors: [] }"
        component = _COMPONENT + _BY_CUSTOMER * by_customer
        manifest = "components:" + "".join(component.format(table=table, limit=limit) for table in tables)
        return serving_process(self.folder, manifest, self.url)


@asynccontextmanager
async def new_stage():
    with tempfile.TemporaryDirectory() as name, embedded_postgres(Path(name) / "postgres") as url:
        await migrate(url)
        sql = await asyncpg.connect(url)
        try:
            yield Stage(Path(name), url, sql)
        finally:
            await sql.close()


async def fetch(server, path, token=None, **query):
    """One reply, unparsed: how many parts it has before its token, and the token."""
    async with server.http.get(path, params=query | ({"token": token} if token else {})) as response:
        body = await response.read()
    assert response.status == 200, body
    return body.count(b"\r\n--cut") - 3, re.search(rb'{"token":"(.+?)"', body[-400:])[1].decode()


async def read_on(server, path, token=None):
    """Replies up to the first short one: how many parts they have, and the last token."""
    total, count = 0, 1000
    while count == 1000:
        count, token = await fetch(server, path, token)
        total += count
    return total, token


async def output_of(*command):
    process = await asyncio.create_subprocess_exec(
        *map(str, command), stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0, output
    return output
