"""The examples of the client's pages, against the service."""

import ast
import asyncio
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.docs import example
from tests.support.postgres import run_tool
from tests.support.server import WAKELINE, bearer

PAGE = "docs/reference/python-client.md"
REPLICA_PAGE = "docs/guides/python-replica.md"


async def run_python(page, name, **names):
    code = compile(example(page, name), page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    await eval(code, names)


def run_shell(page, name, folder, **variables):
    path = f"{Path(WAKELINE).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(example(page, name), shell=True, cwd=folder, env={"PATH": path, **variables}, check=True)


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("sync", "acme\n"),
        ("criteria", "1\n"),
        ("follow", "Quay Café\n100 True True\n"),
        ("calls", "2026-01\n2026-02\n1\nSTALE_VERSION\n"),
    ],
)
async def test_a_python_example_does_what_the_page_says(demo, tmp_path, monkeypatch, capsys, name, printed):
    monkeypatch.chdir(tmp_path)
    await run_python(PAGE, name, __name__="__main__", URL=demo.url, CREDENTIAL=demo.credential)

    assert capsys.readouterr().out == printed


def test_a_pulled_copy_answers_a_query_as_the_table_does(demo, tmp_path):
    run_shell(PAGE, "pull", tmp_path, URL=demo.url, CREDENTIAL=demo.credential)
    with closing(sqlite3.connect(tmp_path / "orders.db")) as copy:
        counted = [f"{status}|{count}" for status, count in copy.execute(example(PAGE, "query"))]

    in_table = "select status, count(*) from orders where status <> 'cancelled' group by 1 order by 1"
    assert counted == run_tool("psql", demo.database_url, "-XAtc", in_table).splitlines()


async def test_the_replicas_page_places_an_order_and_mirrors_it(
    serve, sql, track, tmp_path, monkeypatch, capsys
):
    await sql.execute(example(REPLICA_PAGE, "tables"))
    for table in ("products", "orders", "lines"):
        await track(table)
    server = await serve(example(REPLICA_PAGE, "manifest"))
    names = {"URL": server.url, "CREDENTIAL": bearer("ann", "staff")["authorization"].split()[1]}
    monkeypatch.chdir(tmp_path)
    await run_python(REPLICA_PAGE, "replica", **names)
    assert capsys.readouterr().out == example(REPLICA_PAGE, "printed")

    await asyncio.to_thread(run_shell, REPLICA_PAGE, "mirror", tmp_path, **names)
    with closing(sqlite3.connect(tmp_path / "reports.db")) as mirror:
        mirror.executescript(example(REPLICA_PAGE, "view"))
        assert mirror.execute("select * from sales").fetchall() == [("Kettle", 49.0), ("Mug", 4.0)]

    await run_python(REPLICA_PAGE, "retry", **names)
    assert capsys.readouterr().out == "STALE_VALUE {'price': '24.50'}\n22.00\n"
