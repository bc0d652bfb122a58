import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.client.deployment import PATHS, TABLES, deployed
from tests.client.scripted import Scripted
from tests.support.postgres import run_tool
from wakeline.admin import track
from wakeline.client import Client, MemoryCopy, SqliteCopy
from wakeline.database import Database


@pytest.fixture
async def scripted():
    """Starts a `Scripted` server, with an open `client`."""
    async with AsyncExitStack() as exits:

        async def start(script, **options):
            server = Scripted(script)
            await server.start()
            exits.push_async_callback(server.stop)
            server.client = await exits.enter_async_context(Client(server.url, **options))
            return server

        yield start


@pytest.fixture
async def deployment(postgres_url, database_url, tmp_path):
    run_tool("psql", "--set=ON_ERROR_STOP=1", database_url, input=TABLES)
    async with Database(database_url) as database:
        for table in PATHS:
            await track(database, table)
    async with deployed(tmp_path, postgres_url, database_url) as running:
        yield running


@pytest.fixture(params=["memory", "sqlite"])
def copy(request, tmp_path):
    if request.param == "memory":
        yield MemoryCopy()
    else:
        with SqliteCopy(tmp_path / "copy.db") as made:
            yield made


@pytest.fixture
def pauses(monkeypatch):
    """The client's pauses, in seconds. They take no time."""
    asked = []

    async def note(seconds):
        asked.append(seconds)
        await asyncio.sleep(0)

    monkeypatch.setattr("wakeline.client.follower.sleep", note)
    return asked
