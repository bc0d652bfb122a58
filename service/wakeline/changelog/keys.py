"""The keys that sign tokens. The newest signs, and all verify. Servers see a change at their next check."""

from sqlalchemy import delete, func, insert, select

from wakeline.changelog.schema import keys
from wakeline.database import Database, Statement


async def rotate_keys(database: Database) -> int:
    """Adds a key, and returns how many there are."""
    async with database.transaction() as connection:
        await Statement(insert(keys).values(id=func.gen_random_uuid())).fetch(connection)
        return len(await Statement(select(keys.c.id)).fetch(connection))


async def retire_keys(database: Database) -> int:
    """Drops all but the newest, and returns how many that were."""
    newest = select(func.max(keys.c.created_at)).correlate(None).scalar_subquery()
    async with database.transaction() as connection:
        return len(
            await Statement(delete(keys).where(keys.c.created_at < newest).returning(keys.c.id)).fetch(
                connection
            )
        )
