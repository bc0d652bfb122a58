"""A replica's tables order the floats that JSON has no number for as Postgres does."""

import asyncio
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.browser.in_a_file import run_on, shown_by
from tests.client.deployment import credential
from tests.support.release import release_0_2  # noqa: F401
from wakeline.client import Client

MANIFEST = """
    components:
      readings:
        entity: { table: readings }
        exposition:
          /: { auth:anyone: true, GET: { endpoint: stream, io:output: true } }
"""
FEEDS = {"readings": "/readings/"}
LEVELS = {"1": "-Infinity", "2": -1.5, "3": 1e300, "4": "Infinity", "5": "NaN"}


async def in_python(file, url):
    async with Client(url, credential=lambda _: credential("ann")) as client:
        with client.replica(file, FEEDS) as replica:
            await replica.sync()
            return shown_by(replica, FEEDS)


async def in_javascript(file, url):
    return await run_on(file, url, credential("ann"), FEEDS, {}, "await replica.sync()")


@pytest.mark.usefixtures("native_packages")
@pytest.mark.parametrize("begun_by_0_2", [False, True])
@pytest.mark.parametrize("sync", [in_python, in_javascript])
async def test_they_sort_and_compare_as_in_postgres(serve, sql, track, tmp_path, request, sync, begun_by_0_2):
    await sql.execute("create table readings (id int primary key, level float8)")
    await sql.executemany("insert into readings values ($1, $2)", enumerate(map(float, LEVELS.values()), 1))
    await track("readings")
    server, file = await serve(MANIFEST), tmp_path / "device.db"
    if begun_by_0_2:
        mirror = [*request.getfixturevalue("release_0_2"), "mirror", file, f"readings={server.url}/readings/"]
        signed_in = os.environ | {"WAKELINE_BEARER": credential("ann")}
        await asyncio.to_thread(subprocess.run, mirror, env=signed_in, check=True)

    shown = await sync(file, server.url)

    assert {id: entry["level"] for id, entry in shown["entries"]["readings"].items()} == LEVELS
    with closing(sqlite3.connect(file)) as database:
        for query in ("select id from readings order by level", "select id from readings where level < 0"):
            assert database.execute(query).fetchall() == list(map(tuple, await sql.fetch(query)))
