"""Kinto on the same Postgres, with the same orders.

It gets what makes it fastest: one process, anonymous reads, no plugins and no request log.
"""

import asyncio
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import asyncpg
import msgspec

from benchmarks.stage import output_of
from tests.support.database import with_database

KINTO = Path(sys.executable).with_name("kinto")
RECORDS = "/v1/buckets/shop/collections/orders/records"

_SETTINGS = """
[server:main]
use = egg:waitress#main
host = 127.0.0.1
port = {port}

[app:main]
use = egg:kinto
kinto.storage_backend = kinto.core.storage.postgresql
kinto.storage_url = {url}
kinto.permission_backend = kinto.core.permission.postgresql
kinto.permission_url = {url}
kinto.cache_backend = kinto.core.cache.memory
kinto.userid_hmac_secret = unused
kinto.bucket_create_principals = system.Everyone
kinto.record_read_principals = system.Everyone
multiauth.policies = basicauth

[loggers]
keys = root
[handlers]
keys =
[formatters]
keys =
[logger_root]
level = ERROR
handlers =
"""


class Kinto:
    def __init__(self, url, http):
        self.url, self.http = url, http

    async def read_all(self):
        records, page = [], f"{self.url}{RECORDS}?_limit=1000"
        while page:
            async with self.http.get(page) as response:
                records += msgspec.json.decode(await response.read())["data"]
                page = response.headers.get("next-page")
        return records

    async def poll_url(self):
        async with self.http.get(f"{self.url}{RECORDS}?_limit=1") as response:
            return f"{self.url}{RECORDS}?_limit=1000&_since={response.headers['etag'].strip(chr(34))}"


@asynccontextmanager
async def kinto_with(stage, table):
    await stage.sql.execute("drop database if exists kinto")
    await stage.sql.execute("create database kinto")
    database = with_database(stage.url, "kinto")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = stage.folder / "kinto.ini"
    driver_url = "postgresql+psycopg2:" + database.partition(":")[2]
    settings.write_text(_SETTINGS.format(port=port, url=driver_url.replace("%", "%%")))
    await output_of(KINTO, "migrate", "--ini", settings)
    await _load(stage, table, database)
    quiet = asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        KINTO, "start", "--ini", settings, stdout=quiet, stderr=quiet
    )
    try:
        async with aiohttp.ClientSession() as http:
            url = f"http://127.0.0.1:{port}"
            await _create_collection(http, url)
            yield Kinto(url, http)
    finally:
        process.terminate()
        await process.wait()


async def _load(stage, table, database):
    rows = await stage.sql.fetch(f"select id::text, (to_jsonb(t) - 'id')::text from {table} t")
    sql = await asyncpg.connect(database)
    await sql.execute(
        """
        insert into objects (id, parent_id, resource_name, data, deleted, last_modified)
        select id, '/buckets/shop/collections/orders', 'record', data::jsonb, false,
            timestamp '2026-01-01' + n * interval '1s'
        from unnest($1::text[], $2::text[]) with ordinality given(id, data, n)
        """,
        *zip(*rows, strict=True),
    )
    await sql.execute("vacuum analyze")
    await sql.close()


async def _create_collection(http, url):
    async with asyncio.timeout(60):
        for path in ("/v1/buckets/shop", "/v1/buckets/shop/collections/orders"):
            while True:
                try:
                    await http.put(
                        url + path, json={}, headers={"authorization": "Basic YTpi"}, raise_for_status=True
                    )
                    break
                except aiohttp.ClientConnectionError:
                    await asyncio.sleep(0.2)
