"""The settings that decide how Postgres reads and prints values.

Wakeline needs one spelling for each value, so that a row reads the same as its image in the changelog.
But the same settings decide what `current_date` is, and what a trigger makes of a time. So the user's
statements, with their defaults and triggers, run under the database's own (G16).

Each transaction makes its settings for itself: behind a pooler, a session belongs to someone else.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from wakeline.database.connecting import Connection

# The capture function has the same.
_SPELLING = {
    "timezone": "UTC",
    "datestyle": "ISO, YMD",
    "intervalstyle": "iso_8601",
    "extra_float_digits": "1",
    "bytea_output": "hex",
    "lc_monetary": "C",
}
# With these, Postgres reads back whatever it has printed, and prints definitions as we expect them.
_OURS = _SPELLING | {"array_nulls": "on", "xmloption": "content", "quote_all_identifiers": "off"}
OUR_SETTINGS = "".join(f"set local {name} = '{value}';" for name, value in _OURS.items())
DATABASES_SETTINGS = "".join(f"set local {name} to default;" for name in _OURS)


@asynccontextmanager
async def under_databases_settings(connection: Connection) -> AsyncIterator[None]:
    """After an error, it is the rollback that brings ours back."""
    await connection.execute(DATABASES_SETTINGS)
    yield
    await connection.execute(OUR_SETTINGS)


@asynccontextmanager
async def with_databases_money(connection: Connection) -> AsyncIterator[None]:
    """Callers write `money` as their database does, and only the changelog has our spelling of it."""
    await connection.execute("set local lc_monetary to default")
    yield
    await connection.execute(f"set local lc_monetary = '{_SPELLING['lc_monetary']}'")
