"""All that relies on asyncpg's private parts or on the words of its errors.

pyproject.toml allows only the versions on which tests/database/test_asyncpg_internals.py has passed.
"""

import socket
from typing import Any

import asyncpg


class PooledConnection(asyncpg.Connection):
    """asyncpg's query for types takes a second with `jit`, so it turns that off, but for the whole session.

    Behind a pooler that would reach the next borrower, so here it is done for one transaction.
    """

    async def _introspect_types(self, typeoids: Any, timeout: float | None) -> Any:
        self._server_caps: Any = self._server_caps._replace(jit=False)
        begin, end = ("", "") if self.is_in_transaction() else ("begin;", "rollback")
        await self.execute(f"{begin} set local jit = off", timeout=timeout)
        try:
            return await super()._introspect_types(typeoids, timeout)  # type: ignore[misc]
        finally:
            if end and not self.is_closed():
                await self.execute(end, timeout=timeout)


def _class_of_error(fields: dict[str, str]) -> type[asyncpg.PostgresError]:
    found = _class_of_message(fields)
    return found if issubclass(found, asyncpg.PostgresError) else asyncpg.UnknownPostgresError


# A trigger may raise an error under a code of the classes 01 and 02, such as `no_data`. asyncpg would raise
# a `Warning` for it, which no handler of its errors catches, and whose traceback cannot even be set.
_class_of_message = asyncpg.PostgresError._get_error_class  # type: ignore[attr-defined]
asyncpg.PostgresError._get_error_class = staticmethod(_class_of_error)  # type: ignore[attr-defined]


def socket_of(connection: "asyncpg.Connection[Any]") -> socket.socket:
    """asyncpg has no setting for TCP keepalives, and no public way to its socket."""
    found: socket.socket = connection._transport.get_extra_info("socket")  # type: ignore[attr-defined]
    return found


def is_connection_lost(error: BaseException) -> bool:
    """These errors have no class of their own."""
    if isinstance(error, asyncpg.InterfaceError):
        return "closed" in str(error) or "released back" in str(error)
    # Postgres has ended this idle connection, and the socket has yet to close.
    return isinstance(error, asyncpg.InternalClientError) and "cannot switch to state" in str(error)
