"""Installing the `wakeline` schema, and asking whether it is there."""

import asyncio
import io
import threading
from functools import cache
from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.script.revision import ResolutionError
from alembic.util import CommandError

from wakeline.database import AWAY, NOT_MIGRATED, Database
from wakeline.protocol import SetupError, Unavailable

_SCRIPTS = files("wakeline.migrations")
_ALEMBIC = threading.Lock()
"""Alembic keeps its context in module globals."""


async def migrate(url: str) -> None:
    """Installs or upgrades the `wakeline` schema. Any number of processes may call it at once."""
    await asyncio.to_thread(_upgrade, "head", url, None)


def migration_sql(installed: str | None = None) -> str:
    """The statements that lead from the `installed` version, or from nothing, to the newest."""
    if installed is not None and installed not in _versions():
        raise SetupError(f"There is no schema version {installed}. There are: {', '.join(_versions())}.")
    script = io.StringIO()
    _upgrade(f"{installed or 'base'}:head", None, script)
    return script.getvalue()


async def schema_version(database: Database) -> str:
    """Raises where it is older than this release needs. A newer one serves older releases too."""
    async with database.connection() as connection:
        version: str | None = await connection.fetchval("select version_num from wakeline.alembic_version")
    if version is None or version < _versions()[-1]:
        raise SetupError(NOT_MIGRATED)
    return version


async def check_ready(database: Database) -> None:
    await schema_version(database)
    async with database.connection() as connection:
        if await connection.fetchval("select current_setting('transaction_read_only')::boolean"):
            raise Unavailable(AWAY)


@cache
def _versions() -> list[str]:
    return sorted(each.name[:4] for each in (_SCRIPTS / "versions").iterdir() if each.name.endswith(".py"))


def _upgrade(target: str, url: str | None, script: io.StringIO | None) -> None:
    config = Config(output_buffer=script, attributes={"url": url})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    try:
        with _ALEMBIC:
            command.upgrade(config, target, sql=script is not None)
    except CommandError as error:
        # A version that this release does not know was installed by a newer one, and serves it too.
        if not isinstance(error.__cause__, ResolutionError):
            raise
