"""Removing past states: by age, or those of one entity."""

from datetime import datetime, timedelta

from wakeline.changelog.follower import current_table
from wakeline.changelog.heads import Progress
from wakeline.changelog.tracked import TrackedTable
from wakeline.database import Database
from wakeline.protocol import SetupError

_STEP = 5000


async def prune_step(database: Database, table_id: int, cutoff: datetime) -> int:
    """By how many changes the horizon moved. A step is short, because it holds up sealing."""
    async with database.transaction(limited=False) as connection:
        passed: int = await connection.fetchval("select wakeline.prune($1, $2, $3)", table_id, cutoff, _STEP)
    return passed


async def prune(
    database: Database, table: TrackedTable, keep: timedelta | None = None, progress: Progress | None = None
) -> int:
    """Prunes to `keep`, or else to the table's retention."""
    await current_table(database, table.quoted)
    async with database.connection() as connection:
        cutoff = await connection.fetchval(
            "select clock_timestamp() - coalesce($2, retention) from wakeline.tables where id = $1",
            table.id,
            keep,
        )
    total = 0
    while cutoff and (passed := await prune_step(database, table.id, cutoff)):
        total += passed
        if progress:
            progress(f"{total:,} changes")
    return total


async def forget(database: Database, name: str, id: str) -> int:
    """Returns how many past states it erased."""
    table = await current_table(database, name)
    async with database.transaction(limited=False) as connection:
        erased: int | None = await connection.fetchval("select wakeline.forget($1, $2)", table.id, id)
    if erased is None:
        raise SetupError(
            f"The changelog of {table.name} has no entity {id!r}. Write the id as a feed shows it."
        )
    return erased
