"""Here Wakeline runs as a role that owns its database and is no superuser."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from tests.support.administration import connected, owned_database
from tests.support.database import with_database
from tests.support.server import environment
from wakeline.admin import migrate
from wakeline.cli import main

EMPTY_IT = """
    select pg_terminate_backend(pid) from pg_stat_activity
    where datname = current_database() and usename = current_user and pid <> pg_backend_pid();
    drop schema if exists public, kinds, sorts, "Odd ""Schema"" %s" cascade;
    create schema public;
    truncate wakeline.tables, wakeline.inbox, wakeline.changes, wakeline.seals, wakeline.lookups,
    wakeline.keys, wakeline.progress, wakeline.backlog, wakeline.problems, wakeline.route_use;
    insert into wakeline.keys default values
"""


@pytest.fixture(scope="session")
def shared_url(postgres_url):
    with owned_database(postgres_url) as url:
        with ThreadPoolExecutor() as thread:  # A test's own event loop may be running in this one.
            thread.submit(asyncio.run, migrate(url)).result()
        yield url


@pytest.fixture
async def database_url(shared_url):
    async with connected(shared_url) as sql:
        await sql.execute(EMPTY_IT)
    return shared_url


@pytest.fixture
def empty_url(postgres_url):
    with owned_database(postgres_url) as url:
        yield url


@pytest.fixture
def superuser_url(postgres_url, database_url):
    return with_database(postgres_url, urlsplit(database_url).path[1:])


@pytest.fixture
def wakeline(tmp_path, monkeypatch, shared_url):
    """Runs a command in this process, checks its exit code and returns what it wrote."""
    monkeypatch.chdir(tmp_path)

    async def run(*arguments, code=0, url=shared_url):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment(database_url=url))
            result = await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run
