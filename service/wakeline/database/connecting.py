"""Opening a connection, directly or through a pooler such as PgBouncer."""

import socket
import ssl
from collections import deque
from contextlib import suppress
from typing import Any, TypeAlias

import asyncpg

from wakeline.database.asyncpg_internals import PooledConnection, socket_of
from wakeline.database.urls import driver_urls
from wakeline.protocol import SetupError

Connection: TypeAlias = "asyncpg.Connection[Any] | asyncpg.pool.PoolConnectionProxy[Any]"

_CONNECT_SECONDS = 5
# The kernel gives up on a machine that has been silent for 20 seconds. Not every system has all four.
_PROBING = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 20_000}
# The schema's owner can rewrite the functions that a server calls, and would run code with its rights.
_MORE_RIGHTS_THAN_THE_OWNER = """
    select 'The wakeline schema belongs to ' || o.rolname || ', who would gain the rights of ' || s.rolname
        || '. Connect as ' || o.rolname || case when s.rolsuper then '.' else
            ', or run: ALTER ROLE ' || s.oid::regrole::text || ' SET role = ' || o.oid::regrole::text end
    from pg_namespace n join pg_roles o on o.oid = n.nspowner join pg_roles s on s.rolname = session_user
    where nspname = 'wakeline' and not o.rolsuper
        and (s.rolsuper or not pg_has_role(o.oid, current_user, 'usage'))
"""


class Connector:
    def __init__(self, url: str) -> None:
        self._urls = deque(driver_urls(url))
        self._pooled: bool | None = None
        self.serializable = True
        """Whether that is the default isolation level. Assumed until the first connection tells."""

    async def __call__(self, *_: object, **__: object) -> "asyncpg.Connection[Any]":
        if self._pooled is None:
            # A pooler hands each transaction to any server connection, so nothing prepared may be kept.
            # It gives itself away by announcing a process id that is not the server's.
            probe = await self._connect(cached_statements=0)
            try:
                ((pid, isolation),) = await probe.fetch(
                    "select pg_backend_pid(), current_setting('default_transaction_isolation')"
                )
                self._pooled, self.serializable = pid != probe.get_server_pid(), isolation == "serializable"
            finally:
                await probe.close()
        connection = await self._connect(cached_statements=0 if self._pooled else 256)
        try:
            if refusal := await connection.fetchval(_MORE_RIGHTS_THAN_THE_OWNER):
                raise SetupError(refusal)
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def _connect(self, *, cached_statements: int) -> "asyncpg.Connection[Any]":
        """asyncpg passes over a host that refuses, but spends all of its time on one that is silent."""
        for _ in range(len(self._urls) - 1):
            with suppress(TimeoutError):
                return await self._connect_by_first_url(cached_statements)
        return await self._connect_by_first_url(cached_statements)

    async def _connect_by_first_url(self, cached_statements: int) -> "asyncpg.Connection[Any]":
        url = self._urls[0]
        try:
            connection = await asyncpg.connect(
                url,
                timeout=_CONNECT_SECONDS,
                connection_class=PooledConnection if self._pooled else asyncpg.Connection,
                statement_cache_size=cached_statements,
                max_cacheable_statement_size=0,
                server_settings={"application_name": "wakeline"},
            )
        except TimeoutError:
            if url == self._urls[0]:  # Unless another attempt has moved on already.
                self._urls.rotate(-1)
            raise
        except ssl.SSLCertVerificationError as error:
            raise ConnectionError(
                f"its certificate is not trusted ({error.verify_message}). Use the host name "
                "that it was issued for, and name its authority's certificate in the URL, as sslrootcert=FILE"
            ) from None
        except ValueError as error:
            raise SetupError(f"The database URL is malformed: {error}.") from None
        _probe_when_silent(socket_of(connection))
        return connection


def _probe_when_silent(line: socket.socket) -> None:
    """Otherwise a query whose server has vanished, as in a failover, waits for good and keeps its place."""
    if line.family != socket.AF_UNIX:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _PROBING.items():
            if hasattr(socket, name):
                line.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
