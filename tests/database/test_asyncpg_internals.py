"""What a new version of asyncpg must still do before pyproject.toml allows it."""

import socket

import asyncpg
import pytest

from wakeline.database import Database
from wakeline.database.asyncpg_internals import is_connection_lost, socket_of
from wakeline.database.connecting import Connector


async def test_a_connection_probes_a_silent_server(database_url):
    connection = await Connector(database_url)()

    assert socket_of(connection).getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    await connection.close()


async def test_a_lost_connection_is_told_from_a_wrong_call(database, sql):
    async with database.connection() as released:
        with pytest.raises(asyncpg.InterfaceError) as wrong_call:
            await released.fetch("select $1::int")
    await sql.close()

    assert not is_connection_lost(wrong_call.value)
    for connection in released, sql:
        with pytest.raises(asyncpg.InterfaceError) as lost:
            await connection.fetch("select 1")
        assert is_connection_lost(lost.value)


async def test_looking_up_types_leaves_no_setting_on_a_poolers_connections(pgbouncer, database_url, connect):
    url = pgbouncer(database_url)
    async with Database(url) as database, database.transaction() as connection:
        await connection.fetch("select $1::bigint[]", [1])

    borrower = await connect(url)
    assert await borrower.fetchval("select source from pg_settings where name = 'jit'") != "session"
