"""The keys that sign tokens. The newest signs, and all verify. Servers see a change at their next check."""

from datetime import timedelta

from sqlalchemy import delete, func, insert, select

from wakeline.changelog import keys
from wakeline.database import Database, Statement

_NEWEST = select(func.max(keys.c.created_at)).correlate(None).scalar_subquery()


async def rotate_keys(database: Database) -> int:
    """Adds a key, and returns how many there are."""
    # It must be the newest even where a restore or a failover has set the clock back.
    created_at = func.greatest(func.clock_timestamp(), _NEWEST + timedelta(microseconds=1))
    async with database.transaction() as connection:
        await Statement(insert(keys).values(id=func.gen_random_uuid(), created_at=created_at)).fetch(
            connection
        )
        return len(await Statement(select(keys.c.id)).fetch(connection))


async def retire_keys(database: Database) -> int:
    """Drops all but the newest, and returns how many that were."""
    older = Statement(delete(keys).where(keys.c.created_at < _NEWEST).returning(keys.c.id))
    async with database.transaction() as connection:
        return len(await older.fetch(connection))
