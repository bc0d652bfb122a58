"""The `--database` option: from its text to an open database."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import asyncpg
import rich_click as click

from wakeline.database import Database
from wakeline.embedded import embedded_postgres
from wakeline.protocol import SetupError

T = TypeVar("T")

database_flag = click.option(
    "--database",
    envvar="WAKELINE_DATABASE_URL",
    show_envvar=True,
    metavar="URL",
    help="A postgres:// URL, or embedded:DIR for a private Postgres in that folder.",
)


@contextmanager
def database_url(setting: str | None) -> Iterator[str]:
    """A plain URL, which lasts as long as the block where the database is embedded."""
    if not setting or setting == "embedded:":
        raise SetupError(
            "No database is named. Pass --database or set WAKELINE_DATABASE_URL, "
            "as postgres://user:password@host/name or embedded:DIR."
        )
    if setting.startswith("embedded:"):
        with embedded_postgres(Path(setting.removeprefix("embedded:")).expanduser()) as url:
            yield url
    else:
        yield setting


def database_option(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--database`, and passes it on as a plain URL."""

    @database_flag
    @wraps(command)
    def with_url(*arguments: Any, database: str | None, **options: Any) -> None:
        with database_url(database) as url:
            command(*arguments, database=url, **options)

    return with_url


def run_on(url: str, work: Callable[[Database], Awaitable[T]]) -> T:
    async def run() -> T:
        async with Database(url) as database:
            return await work(database)

    try:
        return asyncio.run(run())
    except asyncpg.PostgresError as error:
        # The operator's database may hold anything, such as event triggers.
        raise SetupError(f"Postgres says: {error}") from None
