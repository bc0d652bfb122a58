"""A database that was not made for Wakeline is migrated, moved and restored under one client."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.administration import psql
from tests.support.docs import ROOT
from tests.support.ports import free_port
from tests.support.postgres import run_tool
from tests.support.server import SECRET, WAKELINE, environment, running_server

NORTHWIND = ROOT.parent / "shared/data/northwind/northwind.sql"
MANIFEST = """
components:
  orders:
    entity: { table: orders }
    exposition:
      /feed:
        anonymous: true
        GET: { endpoint: stream, io:output: [id, ship_city, VERSION], query: { limit: { value: 500 } } }
"""


@pytest.mark.skipif(not NORTHWIND.exists(), reason="the Northwind sample database is not beside the checkout")
async def test_a_client_downloads_northwind_again_only_when_its_history_is_lost(
    empty_url, clusters, wakeline, tmp_path
):
    port = str(free_port())
    (tmp_path / "wakeline.yaml").write_text(MANIFEST)

    def serving(url):
        command = [WAKELINE, "serve", "wakeline.yaml", "--port", port]
        return running_server(tmp_path, command, environment(database_url=url, jwt_secret=SECRET))

    def pull(url):
        command = [WAKELINE, "pull", f"http://127.0.0.1:{port}/orders/feed/", "orders.db"]
        printed = subprocess.check_output(command, cwd=tmp_path, text=True)
        with closing(sqlite3.connect(tmp_path / "orders.db")) as copy:
            copied = {
                id: json.loads(data)["ship_city"] for id, data in copy.execute("select id, data from entries")
            }
        assert copied == json.loads(psql(url, "select json_object_agg(order_id, ship_city) from orders"))
        return printed

    psql(empty_url, f"begin; {NORTHWIND.read_text()}; commit")
    await wakeline("migrate", url=empty_url)
    await wakeline("track", "orders", "products", "order_details", url=empty_url)
    async with serving(empty_url):
        assert "Downloaded 830 changes" in pull(empty_url)
        psql(empty_url, "alter table orders add priority int default 3")
        assert "Downloaded 0 changes" in pull(empty_url)

    cluster = clusters.new()
    psql(cluster.url, run_tool("pg_dump", "--no-owner", "--no-acl", empty_url))
    async with serving(cluster.url):
        assert "Downloaded 0 changes" in pull(cluster.url)

        backup = clusters.backup(cluster)
        psql(cluster.url, "update orders set ship_city = 'Lost' where order_id = 10248")
        assert "Downloaded 1 change" in pull(cluster.url)
        clusters.restore(cluster, backup)
        psql(cluster.url, "update orders set ship_city = 'Köln' where order_id > 11000")
        assert "Downloaded 830 changes" in pull(cluster.url)

    await wakeline("prune", "--keep", "0s", url=cluster.url)
    for table in ("orders", "products", "order_details"):
        await wakeline("rebuild", table, "--into", f"{table}_again", url=cluster.url)
        rebuilt, original = (
            psql(cluster.url, f"select t::text from {each} t order by 1")
            for each in (f"{table}_again", table)
        )
        assert rebuilt == original != ""
