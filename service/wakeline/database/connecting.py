"""Opening a connection, directly or through a pooler such as PgBouncer."""

from typing import Any, TypeAlias
from urllib.parse import urlsplit

import asyncpg

from wakeline.protocol import SetupError

Connection: TypeAlias = "asyncpg.Connection[Any] | asyncpg.pool.PoolConnectionProxy[Any]"

_CONNECT_SECONDS = 5


class Connector:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            known = parts.scheme.partition("+")[0] in ("postgres", "postgresql")
        except ValueError:
            known = False
        if not known:
            raise SetupError("The database must be a URL such as postgres://user:password@host:5432/name.")
        self._url = "postgresql:" + url.partition(":")[2]
        self._pooled: bool | None = None

    async def __call__(self, *_: object, **__: object) -> "asyncpg.Connection[Any]":
        if self._pooled is None:
            # A pooler hands each transaction to any server connection, so nothing prepared may be kept.
            # It gives itself away by announcing a process id that is not the server's.
            probe = await self._connect(cached_statements=0)
            try:
                self._pooled = await probe.fetchval("select pg_backend_pid()") != probe.get_server_pid()
            finally:
                await probe.close()
        return await self._connect(cached_statements=0 if self._pooled else 256)

    async def _connect(self, *, cached_statements: int) -> "asyncpg.Connection[Any]":
        try:
            return await asyncpg.connect(
                self._url,
                timeout=_CONNECT_SECONDS,
                statement_cache_size=cached_statements,
                max_cacheable_statement_size=0,
                server_settings={"application_name": "wakeline"},
            )
        except ValueError as error:
            raise SetupError(f"The database URL is malformed: {error}.") from None
