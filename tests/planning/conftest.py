import asyncio
import json
import os

import pytest
from click.testing import CliRunner

from tests.support.server import SECRET, environment, write_project
from wakeline.cli import main


@pytest.fixture
def plan(tmp_path, monkeypatch, database_url, empty_url):
    """Runs `wakeline plan`. The result has `json`, and `routes` and `tables` by name, unless `text`.

    It rehearses in a database of the tests' server, which is quicker than a private Postgres.
    """

    async def run(
        manifest, sql=None, to=None, *options, text=False, scratch=empty_url, url=database_url, files=None
    ):
        arguments = ["plan", write_project(tmp_path / "old", manifest, files), *options]
        arguments += ["--to", write_project(tmp_path / "new", to, files)] if to else []
        arguments += ["--sql", "-"] * (sql is not None) + ["--json"] * (not text)
        arguments += ["--scratch", scratch] if scratch else []
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment(database_url=url, jwt_secret=SECRET))
            result = await asyncio.to_thread(
                CliRunner().invoke, main, list(map(str, arguments)), input=sql, catch_exceptions=False
            )
        print(" ".join(result.output.split()))
        if result.stdout and not text:
            result.json = json.loads(result.stdout)
            result.routes = {each["route"]: each for each in result.json["routes"]}
            result.tables = {each["table"]: each for each in result.json["tables"]}
            result.verdicts = {name: each["verdict"] for name, each in result.routes.items()}
        return result

    return run
