"""A database that was not made for Wakeline, with nothing but the commands and psql."""

import json
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.docs import ROOT
from tests.support.postgres import run_tool
from tests.support.server import SECRET, WAKELINE, environment, running_server

NORTHWIND = ROOT.parent / "shared/data/northwind/northwind.sql"
TABLES = ("orders", "products", "order_details")
COMPONENT = """
  {0}:
    entity: {{ table: {0} }}
    exposition:
      /feed:
        auth:role: staff
        GET: {{ endpoint: stream, io:output: true, query: {{ limit: {{ value: 500 }} }} }}
"""
WRITES = """
    insert into orders (order_id, customer_id, order_date, ship_city)
        values (20000, 'ALFKI', '2026-01-31', 'Köln');
    insert into order_details values (20000, 1, 18, 2, 0.05), (20000, 2, 19, 1, 0);
    update orders set freight = freight + 0.1 where order_id between 10250 and 10259;
    update products set unit_price = unit_price * 1.1 where category_id = 1;
    update order_details set product_id = 1 where (order_id, product_id) = (10249, 14);
    delete from order_details where order_id = 10248;
    delete from orders where order_id = 10248;
"""


@pytest.mark.skipif(not NORTHWIND.exists(), reason="the Northwind sample database is not beside the checkout")
async def test_northwinds_copies_follow_psql_across_a_restart_by_downloading_only_changes(
    empty_url, tmp_path
):
    env = environment(database_url=empty_url, jwt_secret=SECRET)
    with socket.create_server(("127.0.0.1", 0)) as free:
        serve = [WAKELINE, "serve", "wakeline.yaml", "--port", str(free.getsockname()[1])]

    def wakeline(*arguments):
        done = subprocess.run([WAKELINE, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def pull_each(*expected_changes):
        async with running_server(tmp_path, serve, env) as server:
            for table, count in zip(TABLES, expected_changes, strict=True):
                printed = wakeline("pull", f"{server.url}/{table}/feed/", f"{table}.db")
                assert f"Downloaded {count:,} changes" in printed
                assert in_order(copied_rows(tmp_path / f"{table}.db")) == in_order(rows(empty_url, table))

    run_tool("psql", empty_url, "--set", "ON_ERROR_STOP=1", "--single-transaction", "--file", NORTHWIND)
    wakeline("migrate")
    wakeline("track", *TABLES)
    (tmp_path / "wakeline.yaml").write_text("components:" + "".join(map(COMPONENT.format, TABLES)))
    env["WAKELINE_BEARER"] = wakeline("credential", "--sub", "clerk", "--role", "staff")

    await pull_each(830, 77, 2155)
    run_tool("psql", empty_url, "--set", "ON_ERROR_STOP=1", input=WRITES)
    await pull_each(12, 12, 7)


def rows(url, table):
    return map(json.loads, run_tool("psql", url, "-XAtc", f"select to_json(t) from {table} t").splitlines())


def copied_rows(file):
    with closing(sqlite3.connect(file)) as copy:
        stored = copy.execute("select json_remove(data, '$.id', '$.VERSION') from entries").fetchall()
    return [json.loads(data) for (data,) in stored]


def in_order(found):
    return sorted(json.dumps(row, sort_keys=True) for row in found)
