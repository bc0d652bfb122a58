"""The examples of the client's page, against the running demo."""

import ast
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.docs import example
from tests.support.postgres import run_tool
from tests.support.server import WAKELINE

PAGE = "docs/python-client.md"


@pytest.mark.parametrize(
    ("name", "printed"),
    [("sync", "acme\n"), ("follow", "Quay Café\n"), ("calls", "2026-01\n2026-02\n1\nSTALE_VERSION\n")],
)
async def test_a_python_example_does_what_the_page_says(demo, tmp_path, monkeypatch, capsys, name, printed):
    monkeypatch.chdir(tmp_path)
    code = compile(example(PAGE, name), PAGE, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    await eval(code, {"__name__": "__main__", "URL": demo.url, "CREDENTIAL": demo.credential})

    assert capsys.readouterr().out == printed


def test_a_pulled_copy_answers_a_query_as_the_table_does(demo, tmp_path):
    path = f"{Path(WAKELINE).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "URL": demo.url, "CREDENTIAL": demo.credential}
    subprocess.run(example(PAGE, "pull"), shell=True, cwd=tmp_path, env=env, check=True)
    with closing(sqlite3.connect(tmp_path / "orders.db")) as copy:
        counted = [f"{status}|{count}" for status, count in copy.execute(example(PAGE, "query"))]

    in_table = "select status, count(*) from orders where status <> 'cancelled' group by 1 order by 1"
    assert counted == run_tool("psql", demo.database_url, "-XAtc", in_table).splitlines()
