"""A database for each test, and ways into it."""

import asyncio
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import AsyncMock
from urllib.parse import urlsplit

import asyncpg
import psycopg
import pytest

from wakeline import admin
from wakeline import changelog as log
from wakeline.database import Database

_numbers = itertools.count()
_PATIENCE_SECONDS = 120
"""Some tests work on a gigabyte, beside other tests."""


def with_database(url, name):
    return urlsplit(url)._replace(path=f"/{name}").geturl()


def create_database(server_url, template="template0", options=""):
    name = f"wakeline_test_{os.getpid()}_{next(_numbers)}"
    _administer(server_url, f"create database {name} template {template} {options}")
    return with_database(server_url, name)


def drop_database(server_url, url):
    _administer(server_url, f"drop database {urlsplit(url).path[1:]} with (force)")


def _administer(server_url, statement):
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(statement)


@pytest.fixture(scope="session")
def migrated_template(postgres_url):
    url = create_database(postgres_url)
    with ThreadPoolExecutor() as thread:  # A test's own event loop may be running in this one.
        thread.submit(asyncio.run, admin.migrate(url)).result()
    yield urlsplit(url).path[1:]
    drop_database(postgres_url, url)


@pytest.fixture
def empty_url(postgres_url):
    url = create_database(postgres_url)
    yield url
    drop_database(postgres_url, url)


@pytest.fixture
def database_url(postgres_url, migrated_template):
    """Migrated."""
    url = create_database(postgres_url, migrated_template)
    yield url
    drop_database(postgres_url, url)


@pytest.fixture
async def connect(database_url):
    """Opens one more connection, as any other program would."""
    opened = []

    async def open_one(url=database_url):
        opened.append(await asyncpg.connect(url, statement_cache_size=0))
        return opened[-1]

    yield open_one
    for connection in opened:
        connection.terminate()


@pytest.fixture
async def sql(connect):
    return await connect()


@pytest.fixture
async def database(database_url):
    async with Database(database_url, max_query_seconds=_PATIENCE_SECONDS) as opened:
        yield opened


@pytest.fixture
async def changelog(database, request, monkeypatch):
    """Only its readers seal, unless the test uses `upkeep`."""
    for module in ("checker", "changelog"):
        monkeypatch.setattr(f"wakeline.changelog.{module}.PATIENCE_SECONDS", _PATIENCE_SECONDS)
    async with log.Changelog(database) as opened:
        if "upkeep" not in request.fixturenames:
            opened._upkeep._start_chores = AsyncMock()
        yield opened


@pytest.fixture
def upkeep():
    """Lets `changelog` seal, prune and tidy in the background, at moments that no test can foresee."""


@pytest.fixture
def track(database):
    return partial(admin.track, database)
